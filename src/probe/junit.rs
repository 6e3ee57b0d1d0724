//! Runs as JUnit XML, which CI systems show test by test.

use std::fmt::Write;

use super::Run;
use crate::incident::ProbeOutcome;

pub fn junit(runs: &[Run]) -> String {
    let count = |outcome| runs.iter().filter(|r| r.status.outcome == outcome).count();
    let (failures, errors) = (
        count(ProbeOutcome::Failed),
        count(ProbeOutcome::Unreachable),
    );
    let totals = format!(
        r#"tests="{}" failures="{failures}" errors="{errors}""#,
        runs.len()
    );
    let cases: String = runs.iter().map(case).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  \
         <testsuite name=\"shapewatch probes\" {totals}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

fn case(run: &Run) -> String {
    let (name, tool) = (escape(&run.status.name), escape(&run.tool));
    let seconds = run.latency_ms.unwrap_or_default() / 1e3;
    let mut case =
        format!(r#"    <testcase name="{name}" classname="{tool}" time="{seconds:.3}">"#);
    let element = match run.status.outcome {
        ProbeOutcome::Passed => return case + "</testcase>\n",
        ProbeOutcome::Failed => "failure",
        ProbeOutcome::Unreachable => "error",
    };
    let lines: Vec<_> = run.status.failures.iter().map(|why| escape(why)).collect();
    let (first, all) = (lines.first().map_or("", String::as_str), lines.join("\n"));
    let _ = writeln!(
        case,
        r#"<{element} message="{first}">{all}</{element}></testcase>"#
    );
    case
}

/// XML has no way to write most control characters.
fn escape(text: &str) -> String {
    let is_illegal = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_illegal, " ");
    maud::html!((text)).into_string()
}
