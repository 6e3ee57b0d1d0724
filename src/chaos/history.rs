//! The figures of saved runs, AgentBreak's included, and how two runs differ.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Overall;
use crate::store::runs::SavedRun;

/// One scorecard's main figures. Each is absent where the program that saved it had no such figure.
#[derive(Default, Deserialize)]
pub(crate) struct Figures {
    pub resilience_score: Option<Figure>,
    pub run_outcome: Option<Figure>,
    pub requests_seen: Option<Figure>,
    pub injected_faults: Option<Figure>,
    latency_injections: Option<Figure>,
    upstream_successes: Option<Figure>,
    upstream_failures: Option<Figure>,
    duplicate_requests: Option<Figure>,
    suspected_loops: Option<Figure>,
    fault_recoveries: Option<Figure>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Figure {
    Number(serde_json::Number),
    Word(String),
}

/// One figure in two runs.
#[derive(Serialize)]
pub(crate) struct Contrast {
    /// As in `llm.requests_seen`.
    #[serde(skip)]
    pub name: String,
    pub a: Option<Figure>,
    pub b: Option<Figure>,
    /// `b` less `a`, if both are whole numbers.
    pub delta: Option<i64>,
}

fn whole(figure: &Option<Figure>) -> Option<i64> {
    match figure {
        Some(Figure::Number(number)) => number.as_i64(),
        _ => None,
    }
}

impl Figures {
    /// Those that stand for the run: of its first scorecard that saw a request.
    pub(crate) fn of(run: &SavedRun) -> Self {
        let [(_, overall), targets @ ..] = scorecards(run);
        let mut targets = targets.into_iter().map(|(_, figures)| figures);
        (targets.find(|it| it.has_traffic() && !overall.has_traffic())).unwrap_or(overall)
    }

    fn has_traffic(&self) -> bool {
        whole(&self.requests_seen) > Some(0)
    }

    fn named(self) -> [(&'static str, Option<Figure>); 10] {
        [
            ("resilience_score", self.resilience_score),
            ("run_outcome", self.run_outcome),
            ("requests_seen", self.requests_seen),
            ("injected_faults", self.injected_faults),
            ("latency_injections", self.latency_injections),
            ("upstream_successes", self.upstream_successes),
            ("upstream_failures", self.upstream_failures),
            ("duplicate_requests", self.duplicate_requests),
            ("suspected_loops", self.suspected_loops),
            ("fault_recoveries", self.fault_recoveries),
        ]
    }
}

/// Applies today's rules to a run that an earlier release may have saved.
pub(crate) fn restated(mut run: SavedRun) -> SavedRun {
    if let Ok(mut overall) = Overall::deserialize(&run.report) {
        overall.restate();
        if let (Value::Object(report), Value::Object(overall)) = (&mut run.report, json!(overall)) {
            report.extend(overall);
        }
    }
    run
}

/// The whole run's scorecard, then each target's.
fn scorecards(run: &SavedRun) -> [(&'static str, Figures); 5] {
    let read = |scorecard: &Value| Figures::deserialize(scorecard).unwrap_or_default();
    [
        ("overall", read(&run.report)),
        ("llm", read(&run.scorecards["llm_scorecard"])),
        ("mcp", read(&run.scorecards["mcp_scorecard"])),
        ("rest", read(&run.report["rest"])),
        ("in_process", read(&run.report["in_process"])),
    ]
}

/// Every figure that either run has, in the scorecards in which either saw a request.
pub(crate) fn compare(a: &SavedRun, b: &SavedRun) -> Vec<Contrast> {
    let pairs = scorecards(a).into_iter().zip(scorecards(b));
    let used = pairs.filter(|((_, a), (_, b))| a.has_traffic() || b.has_traffic());
    let contrasts = used.flat_map(|((part, a), (_, b))| {
        let figures = a.named().into_iter().zip(b.named());
        figures.map(move |((name, a), (_, b))| Contrast {
            name: format!("{part}.{name}"),
            delta: whole(&a).zip(whole(&b)).map(|(a, b)| b - a),
            a,
            b,
        })
    });
    contrasts
        .filter(|it| it.a.is_some() || it.b.is_some())
        .collect()
}
