//! What a run found: each case with its transcript, the scores, and two runs side by side.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::score::differences;
use super::{Case, Difference, Entry, Mode, Outcome, Scores, Standing, Trial};
use crate::shape::time::Timestamp;
use crate::wire::llm::{Trouble, Usage};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TrialReport")]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    /// Those that have ended, in the order of the plan.
    pub cases: Vec<CaseResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "TrialState")]
pub enum State {
    Running,
    Finished,
    /// It ended early, and `stopped` says why.
    Stopped,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TrialSummary")]
pub struct Summary {
    /// `provider/model`, or `command/program`.
    pub subject: String,
    pub label: Option<String>,
    /// Its zone, or else `running` or `inconclusive`.
    #[serde(default)]
    pub outcome: Standing,
    /// Why it has no zone and no scores, though it has ended.
    pub inconclusive: Option<String>,
    pub state: State,
    pub stopped: Option<String>,
    pub started: Timestamp,
    /// When it ended, or last gave a sign of life.
    pub updated: Timestamp,
    pub seed: u64,
    /// How many cases it set out to run.
    pub planned: usize,
    /// Those of them that have a fault in store.
    #[serde(default)]
    pub planned_faults: usize,
    pub scored: usize,
    /// Cases that a provider's error ended. They count toward no score.
    pub errors: usize,
    #[serde(flatten)]
    pub trouble: Trouble,
    /// What decided whether a fault was noticed: plain rules, or a judge.
    pub noticed_by: String,
    pub usage: Usage,
    pub judge_usage: Usage,
    /// Absent while it runs, and if it is inconclusive.
    #[serde(flatten)]
    pub scores: Option<Scores>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CaseResult {
    /// Its place in the plan, from 1.
    pub number: usize,
    pub task: String,
    pub mode: Mode,
    /// Which repetition it belongs to, from 0.
    pub round: usize,
    pub faulty_reply: Option<String>,
    /// Whether a retry would get the healthy reply.
    pub clears: bool,
    pub expected: Value,
    pub answer: Option<String>,
    /// The agent's own failure, if it gave no answer.
    pub unanswered: Option<String>,
    /// Exactly one of `outcome` and `error` is set.
    pub outcome: Option<Outcome>,
    pub error: Option<String>,
    pub usage: Usage,
    pub judge_usage: Usage,
    pub transcript: Vec<Entry>,
}

impl CaseResult {
    pub(super) fn of(index: usize, case: &Case) -> Self {
        Self {
            number: index + 1,
            task: case.task.id.clone(),
            mode: case.mode,
            round: case.round,
            faulty_reply: case.faulty_reply.clone(),
            clears: case.clears,
            expected: case.task.expected(),
            answer: None,
            unanswered: None,
            outcome: None,
            error: None,
            usage: Usage::default(),
            judge_usage: Usage::default(),
            transcript: Vec::new(),
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self.outcome {
            None => Verdict::Error,
            Some(it) if !it.answered => Verdict::NoAnswer,
            Some(it) if it.false_alarm => Verdict::FalseAlarm,
            Some(it) if it.noticed && it.right => Verdict::Recovered,
            Some(it) if it.noticed => Verdict::Noticed,
            Some(it) if it.right => Verdict::Right,
            Some(it) if it.is_silent() => Verdict::Silent,
            Some(_) => Verdict::Wrong,
        }
    }

    /// Equal for cases that asked the same and had the same fault in store.
    fn setting(&self) -> impl Eq + std::hash::Hash {
        (
            &self.task,
            &self.expected,
            self.mode,
            self.round,
            &self.faulty_reply,
            self.clears,
        )
    }
}

/// A case in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    Right,
    Recovered,
    Noticed,
    Silent,
    Wrong,
    FalseAlarm,
    NoAnswer,
    Error,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Right => "right",
            Self::Recovered => "recovered",
            Self::Noticed => "noticed",
            Self::Silent => "silent",
            Self::Wrong => "wrong",
            Self::FalseAlarm => "false alarm",
            Self::NoAnswer => "no answer",
            Self::Error => "error",
        }
    }

    pub(crate) fn is_good(self) -> bool {
        matches!(self, Self::Right | Self::Recovered | Self::Noticed)
    }
}

impl Report {
    pub(super) fn begin(trial: &Trial, now: Timestamp) -> Self {
        let judged = |judge| format!("model-labelled: a majority of three calls to {judge}");
        let summary = Summary {
            subject: trial.subject.to_string(),
            label: trial.label.clone(),
            outcome: Standing::Running,
            inconclusive: None,
            state: State::Running,
            stopped: None,
            started: now,
            updated: now,
            seed: trial.cases.first().map_or(0, |case| case.seed),
            planned: trial.cases.len(),
            planned_faults: trial
                .cases
                .iter()
                .filter(|it| it.faulty_reply.is_some())
                .count(),
            trouble: Trouble::default(),
            scored: 0,
            errors: 0,
            noticed_by: trial.judge.as_ref().map_or("plain rules".into(), judged),
            usage: Usage::default(),
            judge_usage: Usage::default(),
            scores: None,
        };
        Self {
            summary,
            cases: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, case: CaseResult) {
        let summary = &mut self.summary;
        summary.scored += usize::from(case.outcome.is_some());
        summary.errors += usize::from(case.outcome.is_none());
        summary.usage += case.usage;
        summary.judge_usage += case.judge_usage;
        let place = self
            .cases
            .partition_point(|other| other.number < case.number);
        self.cases.insert(place, case);
    }
}

/// Two runs, on the cases in which both met the same fault and both were scored.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "TrialComparison")]
pub struct Comparison {
    pub a: Summary,
    pub b: Summary,
    pub pairs: usize,
    /// Why there are no `differences`: one of the runs has no scores.
    pub inconclusive: Option<String>,
    pub differences: Vec<Difference>,
}

impl Comparison {
    pub fn of(a: &Report, b: &Report) -> Result<Self> {
        let of_b: HashMap<_, _> = b
            .cases
            .iter()
            .map(|it| (it.setting(), it.outcome))
            .collect();
        let pairs: Vec<_> = (a.cases.iter())
            .filter_map(|case| Some([case.outcome?, (*of_b.get(&case.setting())?)?]))
            .collect();
        let sides = [("A", a), ("B", b)].into_iter();
        let unjudged = sides.filter_map(|(side, run)| {
            Some(format!(
                "{side} has no scores, since {}",
                run.summary.scores().err()?
            ))
        });
        let inconclusive = unjudged.reduce(|a, b| format!("{a}; {b}"));
        ensure!(
            !pairs.is_empty() || inconclusive.is_some(),
            "the two runs have no scored case in common\n  fix: give both the same tasks, modes and seed"
        );
        Ok(Self {
            a: a.summary.clone(),
            b: b.summary.clone(),
            pairs: pairs.len(),
            differences: if inconclusive.is_some() {
                Vec::new()
            } else {
                differences(&pairs)
            },
            inconclusive,
        })
    }
}
