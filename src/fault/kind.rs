//! A fault as users write it, checked and turned into what it does.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Drift, Edit};
use crate::shape::{Path, Step};

const MOST_BYTES: usize = 256 << 20;
const MOST_MS: u64 = 3_600_000;
const PAGE: &str = "<!DOCTYPE html>\n<html><head><title>Maintenance</title></head>\
    <body><h1>We will be back soon</h1></body></html>\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "FaultKind")]
pub enum Kind {
    #[default]
    HttpError,
    Latency,
    Timeout,
    ConnectionReset,
    EmptyResponse,
    InvalidJson,
    SchemaViolation,
    WrongContent,
    LargeResponse,
    StreamCut,
    StreamStall,
    StreamError,
    Remove,
    Rename,
    Move,
    Add,
    Set,
    Null,
    Retype,
    Envelope,
    EmptyList,
    Scale,
    Respell,
    DateFormat,
    Truncate,
    Html,
    ErrorBody,
    /// Several of the kinds from `remove` on, listed in `changes`.
    Drift,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A fault's settings. Each kind reads only its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Fault")]
pub struct Spec {
    #[serde(deserialize_with = "kind_or_null")]
    pub kind: Kind,
    /// The status of `http_error` and `stream_error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_code: Option<u16>,
    /// Seconds for the Retry-After header of `http_error`. A 429 has 1 unless told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u32>,
    /// The shortest wait of `latency`, `timeout` and `stream_stall`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ms: Option<u64>,
    /// The longest wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ms: Option<u64>,
    /// The size of `large_response`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<usize>,
    /// The text of `wrong_content`, `html` and `error_body`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// How many events a stream fault lets through first. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_events: Option<usize>,
    /// Where a drift applies, as in `$.items[].sku`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<Path>,
    /// The new key, path, type or date format.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The key of an `envelope`. Defaults to `data`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// What `add` and `set` write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    /// What `scale` multiplies by. Defaults to 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub factor: Option<f64>,
    /// How much `truncate` keeps of a list or string. Defaults to half.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
    /// The parts of a `drift`, applied in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Spec>,
}

/// YAML reads `kind: null` as no value at all.
fn kind_or_null<'de, D: serde::Deserializer<'de>>(kind: D) -> Result<Kind, D::Error> {
    Ok(Option::deserialize(kind)?.unwrap_or(Kind::Null))
}

/// A checked [`Spec`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Spec", into = "Spec")]
#[schemars(with = "Spec", inline)]
pub struct Fault {
    pub spec: Spec,
    pub effect: Effect,
    /// The wait that belongs to the effect, in milliseconds.
    pub wait: RangeInclusive<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// The call is only late.
    Delay,
    /// The call is refused, and the upstream never sees it.
    Error {
        status: u16,
        retry_after: Option<u32>,
    },
    Timeout,
    Reset,
    /// The upstream answers, and the caller gets something else under the same status.
    Corrupt(Corruption),
    Stream {
        after: usize,
        fault: StreamFault,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Corruption {
    Empty,
    InvalidJson,
    SchemaViolation,
    WrongContent(Option<String>),
    Large(usize),
    Drift(Vec<Drift>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamFault {
    Cut,
    Stall,
    Error(u16),
}

impl Effect {
    /// Whether the call fails without reaching the upstream.
    pub(crate) fn refuses(&self) -> bool {
        matches!(self, Self::Error { .. } | Self::Timeout | Self::Reset)
    }

    pub fn drifts(&self) -> Option<&[Drift]> {
        match self {
            Self::Corrupt(Corruption::Drift(drifts)) => Some(drifts),
            _ => None,
        }
    }

    pub(crate) fn alters_response(&self) -> bool {
        matches!(self, Self::Corrupt(_) | Self::Stream { .. })
    }
}

impl From<Fault> for Spec {
    fn from(fault: Fault) -> Self {
        fault.spec
    }
}

impl TryFrom<Spec> for Fault {
    type Error = String;

    fn try_from(spec: Spec) -> Result<Self, String> {
        let (effect, wait) = (spec.effect()?, spec.wait()?);
        Ok(Self { spec, effect, wait })
    }
}

impl Spec {
    pub fn at(kind: Kind, path: &Path) -> Self {
        Self {
            kind,
            path: Some(path.clone()),
            ..Self::default()
        }
    }

    /// The error of a fault that lacks `what`, in the form that the config loader splits.
    fn needs(&self, what: &str, example: &str) -> String {
        format!(
            "`{}` needs {what}\n  fix: write it as in `{example}`",
            self.kind
        )
    }

    fn status(&self, default: Option<u16>) -> Result<u16, String> {
        let status = self.status_code.or(default);
        (status.filter(|status| (200..600).contains(status)))
            .ok_or_else(|| self.needs("a `status_code` from 200 to 599", "status_code: 503"))
    }

    fn wait(&self) -> Result<RangeInclusive<u64>, String> {
        match (self.kind, self.min_ms, self.max_ms) {
            (Kind::StreamStall, None, None) => Ok(MOST_MS..=MOST_MS),
            (Kind::Latency | Kind::Timeout | Kind::StreamStall, least, most) => (least.zip(most))
                .filter(|&(least, most)| least <= most && most <= MOST_MS)
                .map(|(least, most)| least..=most)
                .ok_or_else(|| {
                    let what = "`min_ms` and `max_ms`, in that order and within an hour";
                    self.needs(what, "min_ms: 500, max_ms: 2000")
                }),
            _ => Ok(0..=0),
        }
    }

    fn effect(&self) -> Result<Effect, String> {
        let stream = |fault| Effect::Stream {
            after: self.after_events.unwrap_or(1),
            fault,
        };
        Ok(match self.kind {
            Kind::HttpError => {
                let status = self.status(None)?;
                let retry_after = self.retry_after.or((status == 429).then_some(1));
                Effect::Error {
                    status,
                    retry_after,
                }
            }
            Kind::Latency => Effect::Delay,
            Kind::Timeout => Effect::Timeout,
            Kind::ConnectionReset => Effect::Reset,
            Kind::StreamCut => stream(StreamFault::Cut),
            Kind::StreamStall => stream(StreamFault::Stall),
            Kind::StreamError => stream(StreamFault::Error(self.status(Some(500))?)),
            Kind::EmptyResponse => Effect::Corrupt(Corruption::Empty),
            Kind::InvalidJson => Effect::Corrupt(Corruption::InvalidJson),
            Kind::SchemaViolation => Effect::Corrupt(Corruption::SchemaViolation),
            Kind::WrongContent => Effect::Corrupt(Corruption::WrongContent(self.body.clone())),
            Kind::LargeResponse => {
                let size = self.size_bytes.filter(|it| (1..=MOST_BYTES).contains(it));
                let needs = || self.needs("`size_bytes`, up to 256 MiB", "size_bytes: 100000");
                Effect::Corrupt(Corruption::Large(size.ok_or_else(needs)?))
            }
            Kind::Drift if self.changes.is_empty() => {
                return Err(self.needs("`changes`", "changes: [{kind: envelope}]"));
            }
            Kind::Drift => {
                let drifts = self.changes.iter().map(Self::drift);
                Effect::Corrupt(Corruption::Drift(drifts.collect::<Result<_, _>>()?))
            }
            _ => Effect::Corrupt(Corruption::Drift(vec![self.drift()?])),
        })
    }

    fn drift(&self) -> Result<Drift, String> {
        let body = |default: &str| Drift::Replace(self.body.clone().unwrap_or(default.into()));
        let path = match (self.kind, &self.path) {
            (Kind::Html, _) => return Ok(body(PAGE)),
            (Kind::ErrorBody, _) => {
                let error = json!({"error": {"code": "internal", "message": "Try again later."}});
                return Ok(body(&error.to_string()));
            }
            (Kind::Truncate, None) => return Ok(Drift::CutOff),
            (Kind::Envelope, None) => Path::root(),
            (_, path) => (path.clone()).ok_or_else(|| self.needs("a `path`", "path: $.sku"))?,
        };
        let edit = self.edit(path.steps().last())?;
        Ok(Drift::At(path, edit))
    }

    fn edit(&self, last: Option<&Step>) -> Result<Edit, String> {
        let to = |example| self.to.as_ref().ok_or_else(|| self.needs("`to`", example));
        let value = || (self.value.clone()).ok_or_else(|| self.needs("a `value`", "value: 0"));
        let is_field = matches!(last, Some(Step::Key(_)));
        Ok(match self.kind {
            Kind::Remove if last.is_some() => Edit::Remove,
            Kind::Rename if is_field && !to("to: in_stock")?.starts_with("$.") => {
                Edit::Rename(to("to: in_stock")?.clone())
            }
            Kind::Remove | Kind::Rename if !is_field => {
                return Err(self.needs("the `path` of a field", "path: $.sku"));
            }
            Kind::Move | Kind::Rename => {
                let path = to("to: $.stock.available")?.parse::<Path>();
                Edit::Move(path.map_err(|error| error.to_string())?)
            }
            Kind::Add => Edit::Add(self.value.clone().unwrap_or_default()),
            Kind::Set => Edit::Set(value()?),
            Kind::Null => Edit::Set(Value::Null),
            Kind::Retype => Edit::Retype(self.choice()?),
            Kind::Envelope => Edit::Envelope(self.key.clone().unwrap_or("data".into())),
            Kind::EmptyList => Edit::Shorten(Some(0)),
            Kind::Truncate => Edit::Shorten(self.length),
            Kind::Scale => Edit::Scale(self.factor.unwrap_or(100.0)),
            Kind::Respell => Edit::Respell,
            Kind::DateFormat => Edit::Redate(self.choice()?),
            kind => return Err(format!("`{kind}` cannot be one of a drift's `changes`")),
        })
    }

    fn choice<T: DeserializeOwned>(&self) -> Result<Option<T>, String> {
        let read = |word: &str| T::deserialize(word.into_deserializer());
        let choice: Result<_, value::Error> = self.to.as_deref().map(read).transpose();
        choice.map_err(|error| format!("in `to`: {error}"))
    }
}
