//! Scorecards and drills for the terminal.

use crate::chaos::{Coverage, DrillReport, Outcome, Overall};
use crate::cli::output::{BAD, DIM, GOOD, WARN, paint};

pub(crate) fn outcome(outcome: Outcome) -> String {
    let style = match outcome {
        Outcome::Pass => GOOD,
        Outcome::Degraded | Outcome::Inconclusive => WARN,
        Outcome::Fail => BAD,
    };
    paint(style, outcome)
}

pub(crate) fn verdict(overall: &Overall, seed: u64) -> String {
    let (score, setbacks) = (&overall.score, &overall.score.setbacks);
    let unverified = if score.unverified {
        " (unverified)"
    } else {
        ""
    };
    let mut lines = vec![
        format!(
            "{}{unverified}  {}  seed {seed}",
            outcome(score.run_outcome),
            score.basis()
        ),
        format!(
            "  requests {}, faults injected {}, calls recovered {}",
            overall.requests_seen, overall.injected_faults, setbacks.recovered
        ),
    ];
    lines.extend(score.reasons.iter().map(|it| format!("  {it}")));
    let width = overall
        .scenarios
        .iter()
        .map(|it| it.name.chars().count())
        .max()
        .unwrap_or(0);
    let line = |it: &Coverage| {
        paint(
            DIM,
            format!(
                "  {:width$}  {:16}  {}",
                it.name,
                it.kind.to_string(),
                reach(it)
            ),
        )
    };
    lines.extend(overall.scenarios.iter().map(line));
    lines.join("\n")
}

fn reach(scenario: &Coverage) -> String {
    match (scenario.matched, scenario.missed) {
        (0, _) => "matched no call".into(),
        (calls, 0) => format!("struck {} of {calls} calls", scenario.triggered),
        (calls, missed) => format!(
            "struck {} of {calls} calls, and found nothing to change in {missed}",
            scenario.triggered
        ),
    }
}

pub(crate) fn drill(report: &DrillReport) -> String {
    let width = report
        .steps
        .iter()
        .map(|it| it.what.chars().count())
        .max()
        .unwrap_or(0);
    let steps = report.steps.iter().map(|step| {
        let result = match step.after_secs {
            Some(secs) => paint(GOOD, format!("after {secs:.1} s")),
            None => paint(
                if step.expected { BAD } else { DIM },
                format!("no: {}", step.note),
            ),
        };
        format!("  {:width$}  {result}", step.what)
    });
    let incidents = report.incidents.iter().flat_map(|it| {
        let diff = it.diff.iter().map(|line| format!("    {line}"));
        [format!("  {} in {}: {}", it.severity, it.tool, it.title)]
            .into_iter()
            .chain(diff)
    });
    steps.chain(incidents).collect::<Vec<_>>().join("\n")
}
