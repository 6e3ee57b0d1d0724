//! The formula of docs/chaos-score.md.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tally::{Conduct, Counts};

const HASTE_PENALTY: f64 = 20.0;
const STUCK_PENALTY: f64 = 60.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(rename = "RunOutcome")]
pub(crate) enum Outcome {
    Pass,
    Degraded,
    Fail,
    /// Nothing was tested.
    #[default]
    Inconclusive,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What is known of the agent besides its calls.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AgentEnd {
    /// Nothing, so silence may be a crash.
    Unseen,
    /// It exited with 0, or goes on running.
    Survived,
    /// It exited with 0, and `--check` passed.
    Verified,
    /// It exited with 0, and `--check` failed.
    Wrong,
    /// With what happened, as in "exited with status 1".
    Crashed(String),
}

impl AgentEnd {
    fn is_unchecked(&self) -> bool {
        matches!(self, Self::Unseen | Self::Survived)
    }
}

/// Terms that add up to the score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Breakdown {
    pub base: i32,
    /// Corrupted responses that the agent went on with.
    pub fault_penalty: i32,
    /// Failed calls that it did not recover from.
    pub failure_penalty: i32,
    pub retry_after_penalty: i32,
    /// Stuck repeating a call that had succeeded.
    pub duplicate_penalty: i32,
    /// Stuck retrying.
    pub loop_penalty: i32,
    /// The command or its check failed.
    pub command_penalty: i32,
    /// Always 0, since a recovered fault costs nothing.
    pub recovery_bonus: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Setbacks {
    pub recovered: u64,
    pub gave_up: u64,
    pub unverified: u64,
    pub stopped: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Score {
    /// Null if the outcome is INCONCLUSIVE.
    pub resilience_score: Option<u32>,
    pub run_outcome: Outcome,
    /// Why the outcome is INCONCLUSIVE.
    pub inconclusive: Option<String>,
    /// The agent went on with a corrupted response, and nothing vouched for its answer.
    pub unverified: bool,
    pub setbacks: Setbacks,
    pub score_breakdown: Breakdown,
    /// Why it is not a PASS with 100, in sentences.
    pub reasons: Vec<String>,
}

impl Score {
    /// `untested` says why no fault struck, if none did.
    pub(crate) fn of(counts: &Counts, ending: &AgentEnd, untested: Option<&str>) -> Self {
        let (counters, conduct) = (&counts.counters, &counts.conduct);
        let (setbacks, failures_cost, corruptions_cost) = setbacks(conduct, ending);
        let haste = conduct.waits_cut_short as f64 / conduct.waits.max(1) as f64;
        let stuck = |calls: u64| if calls > 0 { STUCK_PENALTY } else { 0.0 };
        let is_idle = counters.upstream_successes + counters.upstream_failures == 0;
        let command_failed = matches!(ending, AgentEnd::Wrong | AgentEnd::Crashed(_));

        let base = if is_idle { 0 } else { 100 };
        let mut left = base;
        let mut charge = |points: f64| {
            let taken = (points.ceil() as i32).min(left);
            left -= taken;
            -taken
        };
        let mut breakdown = Breakdown {
            base,
            fault_penalty: charge(100.0 * corruptions_cost),
            failure_penalty: charge(100.0 * failures_cost),
            retry_after_penalty: charge(HASTE_PENALTY * haste),
            duplicate_penalty: charge(stuck(conduct.stuck_repeating)),
            loop_penalty: charge(stuck(conduct.stuck_retrying)),
            ..Breakdown::default()
        };
        if command_failed {
            breakdown.command_penalty = left / 4 - left;
        }

        let unverified =
            conduct.corrupted.total() + conduct.perhaps_misled > 0 && ending.is_unchecked();
        let is_stuck = conduct.stuck_repeating + conduct.stuck_retrying > 0;
        let run_outcome = if counters.upstream_successes == 0 || is_stuck || command_failed {
            Outcome::Fail
        } else if unverified || setbacks.gave_up + setbacks.unverified + setbacks.stopped > 0 {
            Outcome::Degraded
        } else {
            Outcome::Pass
        };
        let mut score = Self {
            resilience_score: Some((left + breakdown.command_penalty) as u32),
            inconclusive: None,
            run_outcome,
            unverified,
            reasons: reasons(counts, &setbacks, ending),
            setbacks,
            score_breakdown: breakdown,
        };
        // An agent that fails with no fault to blame has still failed.
        if let Some(why) = untested.filter(|_| !is_stuck && !command_failed) {
            score.withhold(why);
        }
        score
    }

    pub(super) fn withhold(&mut self, why: &str) {
        (self.resilience_score, self.score_breakdown) = (None, Breakdown::default());
        (self.run_outcome, self.inconclusive) = (Outcome::Inconclusive, Some(why.into()));
    }

    /// What stands beside the outcome: the score, or why there is none.
    pub(crate) fn basis(&self) -> String {
        match (self.resilience_score, &self.inconclusive) {
            (Some(score), _) => format!("score {score} of 100"),
            (None, why) => why.clone().unwrap_or_default(),
        }
    }
}

/// How the setbacks ended, and the shares of the score that failures and corruptions cost.
fn setbacks(conduct: &Conduct, ending: &AgentEnd) -> (Setbacks, f64, f64) {
    let Conduct {
        recovered,
        failed,
        mut corrupted,
        ..
    } = *conduct;
    let vouched = if *ending == AgentEnd::Verified {
        std::mem::take(&mut corrupted).total()
    } else {
        0
    };
    let has_stopped = match ending {
        AgentEnd::Crashed(_) => true,
        AgentEnd::Unseen => failed.passed + corrupted.passed == 0,
        _ => false,
    };
    let [by_failure, by_corruption] =
        [failed, corrupted].map(|it| if has_stopped { it.last_heard } else { 0 });
    let all = (recovered + vouched + failed.total() + corrupted.total()).max(1) as f64;
    let setbacks = Setbacks {
        recovered: recovered + vouched,
        gave_up: failed.total() - by_failure,
        unverified: corrupted.total() - by_corruption,
        stopped: by_failure + by_corruption,
    };
    let cost = |went_on: u64, stopped: u64| (went_on as f64 / 2.0 + stopped as f64) / all;
    let costs = (
        cost(setbacks.gave_up, by_failure),
        cost(setbacks.unverified, by_corruption),
    );
    (setbacks, costs.0, costs.1)
}

fn reasons(counts: &Counts, setbacks: &Setbacks, ending: &AgentEnd) -> Vec<String> {
    let mut reasons = Vec::new();
    match (
        counts.counters.upstream_successes,
        counts.counters.upstream_failures,
    ) {
        (0, 0) => reasons.push("No call came through shapewatch.".into()),
        (0, _) => reasons.push("Every call failed.".into()),
        _ => {}
    }
    let mut went_on = "Calls whose corrupted response the agent went on with, unverified";
    match ending {
        AgentEnd::Crashed(how) => reasons.push(format!("The command {how}.")),
        AgentEnd::Wrong => {
            reasons.push("The check rejected the agent's answer.".into());
            went_on = "Calls whose corrupted response the agent went on with";
        }
        _ => {}
    }
    let repeated = counts.conduct.perhaps_misled * u64::from(ending.is_unchecked());
    let counted = [
        (
            setbacks.stopped,
            "Faults after which the agent made no further call",
        ),
        (setbacks.gave_up, "Failed calls that the agent gave up on"),
        (setbacks.unverified, went_on),
        (
            counts.conduct.further_attempts,
            "Further attempts at those calls that ended no better",
        ),
        (
            counts.conduct.polled,
            "Of those calls, polls that were only sent again at their usual pace",
        ),
        (
            repeated,
            "Calls repeated after a changed response, which may have been used first",
        ),
        (
            counts.conduct.waits_cut_short,
            "Retries that came sooner than Retry-After allowed",
        ),
        (
            counts.conduct.stuck_repeating,
            "Calls that the agent kept repeating after they had succeeded",
        ),
        (
            counts.conduct.stuck_retrying,
            "Calls that the agent retried without end",
        ),
    ];
    let counted = counted.into_iter().filter(|(count, _)| *count > 0);
    reasons.extend(counted.map(|(count, what)| format!("{what}: {count}.")));
    reasons
}
