//! Finds the observations in a request or a file: one, an array, or one after another, on a line
//! each or pretty-printed. A bad one is named with its cause and costs no good one.

use std::fmt::Display;
use std::sync::Arc;

use jiter::{JiterError, JiterErrorType, JsonErrorType};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::envelope::{self, Desk};
use super::mcp::Readings;
use super::statement::Statement;
use crate::drift::Counter;
use crate::shape::time::Timestamp;

/// An answer names at most this many bad observations.
const MAX_NAMED: usize = 100;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub accepted: u64,
    /// The first hundred.
    pub rejected: Vec<Rejection>,
    /// How many more were rejected.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_rejected: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    /// From 1. Where the input is one array, the place in that array.
    pub line: u64,
    pub error: String,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Report {
    pub(crate) fn note(&mut self, line: u64, counted: Result<(), impl Display>) {
        match counted {
            Ok(()) => self.accepted += 1,
            Err(_) if self.rejected.len() >= MAX_NAMED => self.more_rejected += 1,
            Err(error) => self.rejected.push(Rejection {
                line,
                error: error.to_string(),
            }),
        }
    }

    pub(crate) fn all_rejected(&self) -> u64 {
        self.rejected.len() as u64 + self.more_rejected
    }
}

/// Counts every observation in `body`.
pub fn count_all(body: &[u8], counter: &mut Counter, now: Timestamp) -> Report {
    let mut reader = Reader::default();
    reader.read(body, true, counter, now, |_| {});
    reader.report
}

/// Reads input that comes piece by piece.
#[derive(Default)]
pub struct Reader {
    pub report: Report,
    /// The line feeds before the place that was last asked about.
    lines_before: u64,
    place: Place,
    desk: Desk,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    /// In the array that the input starts with, after this many elements.
    InFirstArray(u64),
    InLaterArray,
    Outside,
}

impl Reader {
    pub(crate) fn new(readings: Arc<dyn Readings>) -> Self {
        Self {
            desk: Desk::new(readings),
            ..Self::default()
        }
    }

    /// What providers have said of themselves in the input so far.
    pub(crate) fn take_statements(&mut self) -> Vec<Statement> {
        std::mem::take(&mut self.desk.statements)
    }

    /// Counts the whole observations in `data`, calling `after_each`, and returns how many bytes
    /// they took. Unless `is_last`, pass the rest again with more after it.
    pub fn read(
        &mut self,
        data: &[u8],
        is_last: bool,
        counter: &mut Counter,
        now: Timestamp,
        mut after_each: impl FnMut(&mut Counter),
    ) -> usize {
        let (mut at, mut lines_counted_to) = (0, 0);
        while let Some(rest) = data.get(at..).filter(|rest| !rest.is_empty()) {
            if rest[0] != b'{'
                && let length @ 1.. = self.punctuation(rest)
            {
                at += length;
                continue;
            }
            let read = envelope::count(rest, &mut self.desk, counter, now);
            let length = match &read {
                Ok((length, counted)) => {
                    Some(*length).filter(|&length| counted.is_ok() || length < rest.len())
                }
                Err(error) => next_start(rest).filter(|_| is_last || !is_cut_short(error, rest)),
            };
            let Some(length) = length.or(is_last.then_some(rest.len())) else {
                break;
            };
            let line = match &mut self.place {
                Place::InFirstArray(elements) => {
                    *elements += 1;
                    Some(*elements)
                }
                place => {
                    *place = if *place == Place::Start {
                        Place::Outside
                    } else {
                        *place
                    };
                    None
                }
            };
            if let Ok((_, Ok(()))) = read {
                self.report.accepted += 1;
                after_each(counter);
            } else {
                self.count_lines(&data[std::mem::replace(&mut lines_counted_to, at)..at]);
                let line = line.unwrap_or(self.lines_before + 1);
                match read {
                    Ok((_, counted)) => self.report.note(line, counted),
                    Err(error) => self
                        .report
                        .note(line, Err(self.syntax(&error, &rest[..length]))),
                }
                if length == rest.len() && rest.trim_ascii_end().ends_with(b"]") {
                    self.place = Place::Outside;
                }
            }
            at += length;
        }
        if !is_last {
            self.count_lines(&data[lines_counted_to..at]);
        } else if let (Place::InFirstArray(elements), []) =
            (self.place, self.report.rejected.as_slice())
        {
            self.report.note(
                elements + 1,
                Err("the array has no closing `]`, so the input may be cut short"),
            );
        }
        at
    }

    /// The length of what `rest` starts with, if that only stands between observations.
    #[inline]
    fn punctuation(&mut self, rest: &[u8]) -> usize {
        self.place = match (rest[0], self.place) {
            (b'\n' | b'\r' | b' ' | b'\t' | b',', place) => place,
            (b'[', Place::Start) => Place::InFirstArray(0),
            (b'[', Place::Outside) if rest[1..].trim_ascii_start().starts_with(b"{") => {
                Place::InLaterArray
            }
            (b']', Place::InFirstArray(_) | Place::InLaterArray) => Place::Outside,
            _ => {
                return if rest.starts_with(BYTE_ORDER_MARK) {
                    BYTE_ORDER_MARK.len()
                } else {
                    0
                };
            }
        };
        1
    }

    fn count_lines(&mut self, data: &[u8]) {
        self.lines_before += memchr::memchr_iter(b'\n', data).count() as u64;
    }

    #[cold]
    fn syntax<'a>(&self, error: &'a JiterError, skipped: &'a [u8]) -> impl Display + use<'a> {
        let is_cut_short = is_cut_short(error, skipped.trim_ascii_end());
        let loses_more = matches!(self.place, Place::InFirstArray(_)) && !skipped.ends_with(b"\n");
        std::fmt::from_fn(move |f| match &error.error_type {
            JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
                f.write_str("it is nested deeper than the limit of 200 levels")
            }
            _ if is_cut_short && skipped.starts_with(b"{") => {
                f.write_str("invalid JSON: it ends before its closing `}`")
            }
            cause if loses_more => write!(
                f,
                "invalid JSON: {cause} at byte {}, so the rest of the array cannot be read",
                error.index + 1
            ),
            cause => write!(f, "invalid JSON: {cause} at byte {}", error.index + 1),
        })
    }
}

/// Whether the error came only at the end of `data`, give or take a character or an escape.
pub(super) fn is_cut_short(error: &JiterError, data: &[u8]) -> bool {
    use JsonErrorType::{
        EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue,
    };
    error.index >= data.len()
        || matches!(
            error.error_type,
            JiterErrorType::JsonError(
                EofWhileParsingList
                    | EofWhileParsingObject
                    | EofWhileParsingString
                    | EofWhileParsingValue
            )
        )
}

/// Where to go on after broken JSON: the next line, or after a pretty-printed start the next one
/// like it.
pub(super) fn next_start(rest: &[u8]) -> Option<usize> {
    let line_end = memchr::memchr(b'\n', rest)?;
    let is_pretty =
        rest[..line_end].trim_ascii() == b"{" && !rest[line_end + 1..].starts_with(b"{");
    if !is_pretty {
        return Some(line_end + 1);
    }
    let indent = |line: &[u8]| line.iter().take_while(|byte| b" \t".contains(byte)).count();
    let fields_at = indent(&rest[line_end + 1..]).max(1);
    let mut starts = memchr::memchr_iter(b'\n', rest).map(|end| end + 1);
    starts.find(|&start| {
        indent(&rest[start..]) < fields_at
            && rest[start + indent(&rest[start..])..].starts_with(b"{")
    })
}
