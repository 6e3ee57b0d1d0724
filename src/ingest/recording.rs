//! Reads a file of recorded calls, whichever of its forms it has.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use serde_json::value::RawValue;

use super::calls::{self, Report};
use super::form::{Form, HEAD_BYTES};
use super::statement::Statement;
use super::{bodies, mcp, otlp};
use crate::drift::Counter;
use crate::shape::time::Timestamp;

/// Small enough to stay in the processor's cache.
const PIECE_BYTES: usize = 256 << 10;
const LONGEST_CALL: usize = 256 << 20;
/// For the forms that must be sorted, and so are read whole.
const LARGEST_FILE: u64 = 1 << 30;

/// What a recording is played to.
pub(crate) trait Audience {
    /// The counter, and what to do after each call that it counts.
    fn counter(&mut self) -> (&mut Counter, impl FnMut(&mut Counter));

    /// Takes in what a provider said of itself, after the calls so far.
    fn hear(&mut self, statement: Statement);

    /// Called whenever the input so far has been counted. More `may_wait` a long time to come.
    fn caught_up(&mut self, may_wait: bool) -> Result<()>;
}

pub(crate) struct Played {
    pub report: Report,
    /// What a rejection's `line` counts, if not lines.
    pub unit: Option<&'static str>,
    /// By tool: the spans that held no result, and all its spans.
    pub without_results: BTreeMap<String, (u64, u64)>,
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
    let mut without_results = BTreeMap::new();
    let (report, unit) = match (Form::of(&head), tool) {
        (Form::Har, None) => (play_har(&whole(input)?, to)?, Some("entry")),
        (Form::Otlp, None) => {
            let report = play_spans(&whole(input)?, now, to, &mut without_results)?;
            (report, Some("tool span"))
        }
        (Form::Foreign(name), Some(_)) => bail!(unreadable(name)),
        (Form::Foreign(name), None) => {
            // Observations may quote any format in their responses.
            let report = play_observations(input, now, to)?;
            ensure!(report.accepted > 0, unreadable(name));
            (report, None)
        }
        (_, None) => (play_observations(input, now, to)?, None),
        (Form::Unknown, Some(tool)) => (play_bodies(input, tool, to)?, None),
        (_, Some(_)) => bail!(
            "it names its own tools\n  fix: leave out --tool, which is for a file of bare responses"
        ),
    };
    without_results.retain(|_, &mut (empty, _)| empty > 0);
    Ok(Played {
        report,
        unit,
        without_results,
    })
}

fn unreadable(format: &str) -> String {
    format!(
        "it is {format}, which replay cannot read\n  \
         fix: save the calls as a HAR file, as OTLP traces in JSON, or as observations: \
         {{\"tool\":\"NAME\",\"body\":…}} on each line"
    )
}

fn play_observations(input: impl Read, now: Timestamp, to: &mut impl Audience) -> Result<Report> {
    let mut reader = calls::Reader::default();
    in_pieces(input, to, |piece, is_last, to| {
        let (counter, after_each) = to.counter();
        let used = reader.read(piece, is_last, counter, now, after_each);
        reader
            .take_statements()
            .into_iter()
            .for_each(|it| to.hear(it));
        used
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

/// One export after another, as the Collector's file exporter writes them, or arrays of exports.
fn play_spans(
    file: &str,
    now: Timestamp,
    to: &mut impl Audience,
    without_results: &mut BTreeMap<String, (u64, u64)>,
) -> Result<Report> {
    /// Tempo's second API answers with an export under this key.
    #[derive(serde::Deserialize)]
    struct Found<'a> {
        #[serde(borrow)]
        trace: &'a RawValue,
    }
    let mut spans = Vec::new();
    for value in serde_json::Deserializer::from_str(file).into_iter::<&RawValue>() {
        let value = value.context("invalid JSON")?;
        for export in serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]) {
            let export = serde_json::from_str(export.get()).map_or(export, |it: Found| it.trace);
            spans.extend(otlp::tool_spans(
                export.get().as_bytes(),
                otlp::Encoding::Json,
            )?);
        }
    }
    ensure!(
        !spans.is_empty(),
        "it holds OTLP traces, but no span of a tool call\n  \
         fix: turn on the tracing of tools; docs/opentelemetry.md lists the spans that are read"
    );
    let mut spans: Vec<_> = (1..).zip(spans).collect();
    spans.sort_by_key(|(_, span)| span.ended);
    let (mut report, (counter, mut after_each)) = (Report::default(), to.counter());
    let readings = mcp::InMemory::default();
    for (place, span) in spans {
        let counted = span.count(counter, &readings, now).map(|has_outcome| {
            let (empty, all) = without_results.entry(span.tool().into()).or_default();
            (*empty, *all) = (*empty + u64::from(!has_outcome), *all + 1);
        });
        report.note(place, counted);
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
        to.caught_up(filled < buffer.len())?;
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
