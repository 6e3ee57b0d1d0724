//! The one spelling of a place in a response, shared by shapes, probes, settings and faults.
//!
//! `$.items[].sku` is in every element of a list, `$.users.*.name` in every value of a map,
//! `$["a.b"]` has a key that is no plain word, and `$.text(json).id` is inside a string.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Step {
    Key(Box<str>),
    /// Every value of a map: `.*`.
    AnyKey,
    /// Every element of a list: `[]`.
    Each,
    /// The JSON that a string holds: `(json)`.
    Inside,
    /// One element of a list: `[0]`. Probes and faults use it; shapes never do.
    Index(usize),
}

#[derive(
    Clone,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Path(Vec<Step>);

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a path: {problem}")]
pub struct PathError {
    text: String,
    problem: &'static str,
}

impl Path {
    pub fn root() -> Self {
        Self::default()
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn join(&self, step: Step) -> Self {
        self.0.iter().cloned().chain([step]).collect()
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, rest)| Self(rest.to_vec()))
    }

    /// Whether this path is `ancestor` or lies below it.
    pub(crate) fn is_within(&self, ancestor: &Self) -> bool {
        self.0.starts_with(&ancestor.0)
    }

    /// Whether a path that a user wrote names `other`: `.*` stands for any key, and an index
    /// for the list's elements.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let agree = |(mine, theirs): (&Step, &Step)| {
            mine == theirs
                || matches!(
                    (mine, theirs),
                    (Step::AnyKey, Step::Key(_)) | (Step::Index(_), Step::Each)
                )
        };
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(agree)
    }
}

impl FromIterator<Step> for Path {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-')
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) if !key.is_empty() && key.chars().all(is_word_char) => {
                write!(f, ".{key}")
            }
            Self::Key(key) => {
                f.write_char('[')?;
                // JSON leaves some control characters bare, and a terminal would obey them.
                for c in serde_json::Value::from(&**key).to_string().chars() {
                    if c.is_control() {
                        write!(f, "\\u{:04x}", u32::from(c))?;
                    } else {
                        f.write_char(c)?;
                    }
                }
                f.write_char(']')
            }
            Self::AnyKey => f.write_str(".*"),
            Self::Each => f.write_str("[]"),
            Self::Inside => f.write_str("(json)"),
            Self::Index(index) => write!(f, "[{index}]"),
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('$')?;
        self.0.iter().try_for_each(|step| step.fmt(f))
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let fail = |problem| PathError {
            text: text.to_owned(),
            problem,
        };
        let mut rest = text
            .strip_prefix('$')
            .ok_or_else(|| fail("it must start with `$`, as in `$.sku`"))?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, after) = first_step(rest).map_err(fail)?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }
}

fn first_step(text: &str) -> Result<(Step, &str), &'static str> {
    let fixed = [
        (".*", Step::AnyKey),
        ("[]", Step::Each),
        ("[*]", Step::Each),
        ("(json)", Step::Inside),
    ];
    for (spelling, step) in fixed {
        if let Some(rest) = text.strip_prefix(spelling) {
            return Ok((step, rest));
        }
    }
    if let Some(rest) = text.strip_prefix('.') {
        let (word, rest) = rest.split_at(rest.find(|c| !is_word_char(c)).unwrap_or(rest.len()));
        if !word.is_empty() {
            return Ok((Step::Key(word.into()), rest));
        }
    }
    let inner = text
        .strip_prefix('[')
        .ok_or("write a key that is no plain word as [\"a key\"]")?;
    if inner.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(inner).into_iter::<Box<str>>();
        let key = strings
            .next()
            .and_then(Result::ok)
            .ok_or("a quoted key must be a JSON string")?;
        let rest = inner[strings.byte_offset()..]
            .strip_prefix(']')
            .ok_or("a `]` is missing")?;
        return Ok((Step::Key(key), rest));
    }
    let (index, rest) = inner.split_once(']').ok_or("a `]` is missing")?;
    let index = index
        .parse()
        .map_err(|_| "brackets hold nothing, an index or a key in double quotes")?;
    Ok((Step::Index(index), rest))
}

impl TryFrom<String> for Path {
    type Error = PathError;

    fn try_from(text: String) -> Result<Self, PathError> {
        text.parse()
    }
}

impl From<Path> for String {
    fn from(path: Path) -> Self {
        path.to_string()
    }
}
