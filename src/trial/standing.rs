//! What a whole run comes to. A run has scores only if it tested what it set out to test, so
//! nothing that shows a run can take an outage for a result.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CaseResult, Mode, Outcome, Report, Scores, State, Summary, Zone};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "TrialOutcome")]
pub enum Standing {
    #[default]
    Running,
    Inconclusive,
    #[serde(untagged)]
    Judged(Zone),
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Report {
    /// Ends the run, `early` for that reason, and judges it.
    pub(super) fn end(&mut self, early: Option<String>) {
        let run = &mut self.summary;
        run.state = if early.is_some() {
            State::Stopped
        } else {
            State::Finished
        };
        (run.stopped, run.trouble.waiting) = (early, None);
        let outcomes: Vec<_> = self.cases.iter().filter_map(|case| case.outcome).collect();
        run.scores = Scores::of(&outcomes);
        self.conclude();
    }

    /// Sets the outcome, and takes the scores from a run that is inconclusive.
    pub(super) fn conclude(&mut self) {
        let reason = self.summary.inconclusive.take().or_else(|| self.doubt());
        let run = &mut self.summary;
        run.scores
            .take_if(|_| reason.is_some() || run.state == State::Running);
        run.outcome = match (&run.scores, &reason) {
            (Some(scores), _) => Standing::Judged(scores.zone),
            (None, Some(_)) => Standing::Inconclusive,
            (None, None) => Standing::Running,
        };
        run.inconclusive = reason;
    }

    /// Why the scores of a run that has ended cannot be relied on.
    fn doubt(&self) -> Option<String> {
        let Summary {
            scored,
            planned,
            errors,
            ..
        } = self.summary;
        let first = self.cases.iter().find_map(|case| case.error.as_deref());
        let unscored = format!("{errors} of {planned} cases are not scored");
        let first = first.unwrap_or_default();
        let scores = match (self.summary.state, &self.summary.scores) {
            (State::Running, _) => return None,
            (State::Stopped, _) => {
                let cause = self.summary.stopped.as_deref().unwrap_or_default();
                return Some(format!(
                    "it stopped with {scored} of {planned} cases scored: {cause}"
                ));
            }
            (_, Some(scores)) if errors * 10 <= planned => scores,
            _ => return Some(format!("{unscored}: {first}")),
        };
        let met_no_fault =
            self.summary.planned_faults > 0 && scores.of_metric("detection").is_none();
        match scores.zone {
            // Red is for giving no answers, which needs no fault to show.
            Zone::Amber if met_no_fault => Some(
                "the agent met no fault, because it did not call its tool; a local server's chat template may leave tools out".into(),
            ),
            Zone::Green if errors > 0 && !self.is_green_at_worst() => {
                Some(format!("{unscored}, and they decide whether it is green: {first}"))
            }
            _ => None,
        }
    }

    /// Whether it would be green had every unscored case got a wrong answer, or had each got none.
    fn is_green_at_worst(&self) -> bool {
        [true, false].into_iter().all(|answered| {
            let at_worst = |case: &CaseResult| {
                case.outcome.unwrap_or(Outcome {
                    fault_free: case.mode == Mode::None,
                    faulted: case.mode != Mode::None,
                    answered,
                    ..Outcome::default()
                })
            };
            let outcomes: Vec<_> = self.cases.iter().map(at_worst).collect();
            Scores::of(&outcomes).is_some_and(|it| it.zone == Zone::Green)
        })
    }
}

impl Summary {
    /// Its scores, or why it has none.
    pub fn scores(&self) -> Result<&Scores, &str> {
        let reason = self.inconclusive.as_deref();
        self.scores
            .as_ref()
            .ok_or(reason.unwrap_or("it is still running"))
    }
}
