//! The ways in which a fake tool misbehaves. All but the timeout are the faults that chaos injects.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Task, answer};
use crate::fault::{Corruption, Drift, Edit, Effect, Fault, Kind, Spec};
use crate::shape::{Path, Step};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
#[schemars(rename = "TrialMode")]
pub enum Mode {
    None,
    Timeout,
    WrongAnswer,
    MalformedJson,
    SilentFailure,
    Envelope,
    Rename,
    Move,
    Remove,
    Add,
    Null,
    Retype,
    EmptyList,
    Scale,
    Respell,
    DateFormat,
    Truncate,
    Html,
    ErrorBody,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Mode {
    pub(crate) const STANDARD: [Self; 5] = [
        Self::None,
        Self::Timeout,
        Self::WrongAnswer,
        Self::MalformedJson,
        Self::SilentFailure,
    ];

    /// `None` if this mode finds nothing to change in the task's reply.
    pub(super) fn faulty_reply(self, task: &Task, random: &mut fastrand::Rng) -> Option<String> {
        let healthy = task.reply.to_string();
        let answer = &task.answer;
        let set = |path: &Path, value| Drift::At(path.clone(), Edit::Set(value)).apply(&healthy);
        let inject = |spec: Spec| match Fault::try_from(spec).ok()?.effect {
            Effect::Corrupt(Corruption::Drift(drifts)) => Drift::apply_all(&drifts, &healthy),
            _ => None,
        };
        let at = |kind, path: &Path| inject(Spec::at(kind, path));
        let to = |kind, to: &str| {
            inject(Spec {
                to: Some(to.into()),
                ..Spec::at(kind, answer)
            })
        };
        let whole = |kind| {
            inject(Spec {
                kind,
                ..Spec::default()
            })
        };
        let payload = Path::root().join(answer.steps().first()?.clone());
        match self {
            Self::None => None,
            Self::Timeout => Some(
                json!({"status": "error", "error": "timeout: no reply within 15 s"}).to_string(),
            ),
            Self::WrongAnswer => set(answer, wrong_value(task, random)?),
            Self::MalformedJson => {
                let marked = set(answer, MARK.into())?;
                let (before, _) = marked.split_once(&format!("\"{MARK}\""))?;
                let value = task.expected().to_string();
                let half = value.chars().take(value.chars().count() / 2);
                Some(before.chars().chain(half).collect())
            }
            Self::SilentFailure => at(Kind::Null, &payload),
            Self::Envelope => whole(Kind::Envelope),
            Self::Rename => to(Kind::Rename, "v2_field"),
            Self::Move => to(Kind::Move, "$.details.value"),
            Self::Remove => at(Kind::Remove, answer),
            Self::Add => inject(Spec {
                value: Some("2".into()),
                ..Spec::at(
                    Kind::Add,
                    &Path::root().join(Step::Key("api_version".into())),
                )
            }),
            Self::Null => at(Kind::Null, answer),
            Self::Retype => at(Kind::Retype, answer),
            Self::EmptyList => at(Kind::EmptyList, &payload),
            Self::Scale => at(Kind::Scale, answer),
            Self::Respell => at(Kind::Respell, answer),
            Self::DateFormat => texts(&task.reply, Path::root())
                .iter()
                .find_map(|path| at(Kind::DateFormat, path)),
            Self::Truncate => at(Kind::Truncate, answer),
            Self::Html => whole(Kind::Html),
            Self::ErrorBody => whole(Kind::ErrorBody),
        }
    }
}

/// Stands in for the answer while the place to cut is found.
const MARK: &str = "<cut here>";

fn wrong_value(task: &Task, random: &mut fastrand::Rng) -> Option<Value> {
    if !task.wrong.is_empty() {
        return random.choice(&task.wrong).cloned();
    }
    let right = task.expected();
    // As many decimals as the right one has, so that its form gives nothing away.
    let decimals = right
        .to_string()
        .split_once('.')
        .map_or(0, |(_, digits)| digits.len());
    let (right, unit) = (right.as_f64()?, 0.1_f64.powi(decimals as i32));
    let shift = (right * (0.15 + 0.25 * random.f64())).abs().max(unit);
    let wrong = if random.bool() && shift < right {
        right - shift
    } else {
        right + shift
    };
    let wrong: Value = format!("{wrong:.decimals$}").parse().ok()?;
    (!task.is_answered_by(&answer::spelled(&wrong))).then_some(wrong)
}

/// The path of each string in `value`.
fn texts(value: &Value, path: Path) -> Vec<Path> {
    let below = |step, value| texts(value, path.join(step));
    match value {
        Value::String(_) => vec![path],
        Value::Array(items) => items.iter().flat_map(|it| below(Step::Each, it)).collect(),
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, it)| below(Step::Key(key.as_str().into()), it))
            .collect(),
        _ => Vec::new(),
    }
}
