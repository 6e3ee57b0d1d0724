//! Reads a file of recorded calls, whichever of its forms it has.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use regex::bytes::Regex;

use super::calls::{self, Report};
use super::{bodies, otlp};
use crate::drift::Counter;
use crate::shape::time::Timestamp;

/// Small enough to stay in the processor's cache.
const PIECE_BYTES: usize = 256 << 10;
const LONGEST_CALL: usize = 256 << 20;
/// For the forms that must be sorted, and so are read whole.
const LARGEST_FILE: u64 = 1 << 30;
/// Enough of a file to tell its form by.
const HEAD_BYTES: u64 = 256;

/// What a recording is played to.
pub(crate) trait Audience {
    /// The counter, and what to do after each call that it counts.
    fn counter(&mut self) -> (&mut Counter, impl FnMut(&mut Counter));

    /// Called whenever the input so far has been counted.
    fn caught_up(&mut self) -> Result<()>;
}

pub(crate) struct Played {
    pub report: Report,
    /// What a rejection's `line` counts, if not lines.
    pub unit: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Har,
    Otlp,
    Observations,
    Unknown,
}

impl Form {
    fn of(head: &[u8]) -> Self {
        let matches = |pattern| Regex::new(pattern).is_ok_and(|it| it.is_match(head));
        let has = |word: &str| memchr::memmem::find(head, word.as_bytes()).is_some();
        if has("\"log\"")
            && matches(
                r#"^\s*\{\s*"log"\s*:\s*\{\s*"(version|creator|browser|pages|entries|comment|_\w*)""#,
            )
        {
            Self::Har
        } else if has("\"resourceSpans\"") && matches(r#"^\s*\{\s*"resourceSpans""#) {
            Self::Otlp
        } else if has("\"tool\"") && (has("\"body\"") || has("\"text\"")) {
            Self::Observations
        } else {
            Self::Unknown
        }
    }
}

/// `tool` is given for a file of that tool's bare responses.
/// `play_har` is `proxy::play_har`, since a HAR file's calls are named as the proxy names them.
pub(crate) fn play<A: Audience>(
    mut input: impl Read,
    tool: Option<&str>,
    now: Timestamp,
    to: &mut A,
    play_har: impl FnOnce(&str, &mut A) -> Result<Report>,
) -> Result<Played> {
    let mut head = Vec::new();
    (&mut input).take(HEAD_BYTES).read_to_end(&mut head)?;
    let input = head.chain(input);
    let (report, unit) = match (Form::of(&head), tool) {
        (Form::Har, None) => (play_har(&whole(input)?, to)?, Some("entry")),
        (Form::Otlp, None) => (play_spans(&whole(input)?, now, to)?, Some("tool span")),
        (_, None) => (play_observations(input, now, to)?, None),
        (Form::Unknown, Some(tool)) => (play_bodies(input, tool, to)?, None),
        (_, Some(_)) => bail!(
            "it names its own tools\n  fix: leave out --tool, which is for a file of bare responses"
        ),
    };
    Ok(Played { report, unit })
}

fn play_observations(input: impl Read, now: Timestamp, to: &mut impl Audience) -> Result<Report> {
    let mut reader = calls::Reader::default();
    in_pieces(input, to, |piece, is_last, to| {
        let (counter, after_each) = to.counter();
        reader.read(piece, is_last, counter, now, after_each)
    })?;
    Ok(reader.report)
}

fn play_bodies(input: impl Read, tool: &str, to: &mut impl Audience) -> Result<Report> {
    let mut reader = bodies::Reader::new(tool);
    in_pieces(input, to, |piece, is_last, to| {
        let (counter, after_each) = to.counter();
        reader.read(piece, is_last, counter, after_each)
    })?;
    ensure!(
        reader.documents > 0 || reader.report.accepted == 0,
        "it holds no JSON"
    );
    Ok(reader.report)
}

/// One export after another, as the Collector's file exporter writes them.
fn play_spans(file: &str, now: Timestamp, to: &mut impl Audience) -> Result<Report> {
    let mut spans = Vec::new();
    for export in
        serde_json::Deserializer::from_str(file).into_iter::<&serde_json::value::RawValue>()
    {
        let export = export.context("invalid JSON")?.get().as_bytes();
        spans.extend(otlp::tool_spans(export, otlp::Encoding::Json)?);
    }
    let mut spans: Vec<_> = (1..).zip(spans).collect();
    spans.sort_by_key(|(_, span)| span.ended);
    let (mut report, (counter, mut after_each)) = (Report::default(), to.counter());
    for (place, span) in spans {
        report.note(place, span.count(counter, now));
        after_each(counter);
    }
    Ok(report)
}

fn whole(input: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    let length = input.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(
        length as u64 <= LARGEST_FILE,
        "it is larger than the limit of {} GiB",
        LARGEST_FILE >> 30
    );
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
}

/// `read` is told whether its piece is the last, and returns how much of it was used.
fn in_pieces<A: Audience>(
    mut input: impl Read,
    to: &mut A,
    mut read: impl FnMut(&[u8], bool, &mut A) -> usize,
) -> Result<()> {
    let (mut buffer, mut filled) = (vec![0; PIECE_BYTES], 0);
    // An unfinished call is tried again only once it has doubled, which keeps the cost linear.
    let mut try_at = 0;
    loop {
        let length = input.read(&mut buffer[filled..])?;
        filled += length;
        if length > 0 && filled < try_at {
            continue;
        }
        let used = read(&buffer[..filled], length == 0, to);
        to.caught_up()?;
        if length == 0 {
            return Ok(());
        }
        buffer.copy_within(used..filled, 0);
        filled -= used;
        ensure!(
            filled < LONGEST_CALL,
            "one value is longer than the limit of {} MiB",
            LONGEST_CALL >> 20
        );
        try_at = if filled > 4096 { 2 * filled } else { 0 };
        buffer.resize(buffer.len().max(8 * filled.min(1 << 20)).max(2 * filled), 0);
    }
}
