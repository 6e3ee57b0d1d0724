//! Results as JUnit XML, which CI systems show test by test.

use std::path::Path;

use anyhow::{Context, Result};

pub(crate) struct Case {
    pub name: String,
    pub class: String,
    pub seconds: f64,
    /// What went wrong, with a line for each reason.
    pub problem: Option<(Problem, Vec<String>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Problem {
    /// The thing under test did wrong.
    Failure,
    /// It could not be tested.
    Error,
}

pub(crate) fn write(file: &Path, suite: &str, cases: &[Case]) -> Result<()> {
    let written = std::fs::write(file, document(suite, cases));
    written.with_context(|| format!("cannot write {}", file.display()))
}

pub(crate) fn document(suite: &str, cases: &[Case]) -> String {
    let problems = || cases.iter().filter_map(|case| case.problem.as_ref());
    let [failures, errors] = [Problem::Failure, Problem::Error]
        .map(|kind| problems().filter(|problem| problem.0 == kind).count());
    let (suite, tests) = (escape(suite), cases.len());
    let totals = format!(r#"tests="{tests}" failures="{failures}" errors="{errors}""#);
    let cases: String = cases.iter().map(Case::xml).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  \
         <testsuite name=\"{suite}\" {totals}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

impl Case {
    fn xml(&self) -> String {
        let (name, class, seconds) = (escape(&self.name), escape(&self.class), self.seconds);
        let problem = self.problem.as_ref().map(|(kind, reasons)| {
            let element = match kind {
                Problem::Failure => "failure",
                Problem::Error => "error",
            };
            let lines: Vec<_> = reasons.iter().map(|why| escape(why)).collect();
            let (first, all) = (lines.first().map_or("", String::as_str), lines.join("\n"));
            format!(r#"<{element} message="{first}">{all}</{element}>"#)
        });
        let attributes = format!(r#"name="{name}" classname="{class}" time="{seconds:.3}""#);
        format!(
            "    <testcase {attributes}>{}</testcase>\n",
            problem.unwrap_or_default()
        )
    }
}

/// XML has no way to write most control characters.
fn escape(text: &str) -> String {
    let is_illegal = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_illegal, " ");
    maud::html!((text)).into_string()
}
