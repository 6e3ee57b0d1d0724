//! Reads a file of one tool's bare responses: one after another, or as the elements of one array.
//!
//! They say nothing of time, so they are taken to be a second apart.

use jiter::{Jiter, JiterError};

use super::calls::{Report, is_cut_short, next_start};
use crate::drift::{Counter, Observation, Reply};
use crate::shape::time::{SECOND, Timestamp};

/// The time of the first response: 2000-01-01.
const FIRST: Timestamp = Timestamp::from_secs(946_684_800);

const REMARKS: [&str; 3] = ["#", "//", "```"];

pub(crate) struct Reader {
    pub report: Report,
    /// How many of the responses were JSON.
    pub documents: u64,
    tool: String,
    lines_before: u64,
    at: Timestamp,
}

/// What the rest of the input starts with.
enum Next {
    Document,
    /// A line of something else, such as an error page.
    Text,
    Broken(JiterError),
}

impl Reader {
    pub(crate) fn new(tool: &str) -> Self {
        Self {
            report: Report::default(),
            documents: 0,
            tool: tool.into(),
            lines_before: 0,
            at: FIRST,
        }
    }

    /// Works as [`super::calls::Reader::read`] does.
    pub(crate) fn read(
        &mut self,
        data: &[u8],
        is_last: bool,
        counter: &mut Counter,
        mut after_each: impl FnMut(&mut Counter),
    ) -> usize {
        let mut used = 0;
        loop {
            let rest = without_separators(&data[used..]);
            let start = data.len() - rest.len();
            let Some((next, length)) = next(rest, is_last) else {
                return used;
            };
            let (item, after) = rest.split_at(length);
            let is_only =
                self.at == FIRST && item[0] == b'[' && without_separators(after).is_empty();
            if is_only && !is_last {
                return used;
            }
            self.lines_before += lines(&data[used..start]);
            match next {
                Next::Document if is_only => {
                    for element in elements(item).unwrap_or_default() {
                        self.documents += 1;
                        self.count(element, counter, &mut after_each);
                    }
                }
                Next::Document => {
                    self.documents += 1;
                    self.count(item, counter, &mut after_each);
                }
                Next::Text if REMARKS.iter().any(|mark| item.starts_with(mark.as_bytes())) => {
                    let problem = "this is a comment or a code fence, and no response: remove it";
                    self.report.note(self.lines_before + 1, Err(problem));
                }
                Next::Text => self.count(item.trim_ascii_end(), counter, &mut after_each),
                Next::Broken(error) => {
                    let problem = format!(
                        "invalid JSON: {} at byte {}",
                        error.error_type,
                        error.index + 1
                    );
                    self.report.note(self.lines_before + 1, Err(problem));
                }
            }
            self.lines_before += lines(item);
            used = start + length;
        }
    }

    fn count(
        &mut self,
        response: &[u8],
        counter: &mut Counter,
        after: &mut impl FnMut(&mut Counter),
    ) {
        let call = Observation {
            tool: &self.tool,
            reply: Reply::Bytes(response),
            ..Observation::default()
        };
        self.report
            .note(self.lines_before + 1, counter.count(&call, self.at));
        self.at = self.at + SECOND;
        after(counter);
    }
}

/// `None` if `rest` is empty, or more input is needed to tell.
fn next(rest: &[u8], is_last: bool) -> Option<(Next, usize)> {
    let or_the_end = |length: Option<usize>| length.or(is_last.then_some(rest.len()));
    if !matches!(rest.first()?, b'{' | b'[') {
        let length = or_the_end(memchr::memchr(b'\n', rest))?;
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&rest[..length]).is_ok();
        return Some((if is_json { Next::Document } else { Next::Text }, length));
    }
    let mut json = Jiter::new(rest);
    match json.next_skip() {
        Ok(()) => Some((Next::Document, json.current_index())),
        Err(error) if !is_last && is_cut_short(&error, rest) => None,
        Err(error) => Some((Next::Broken(error), or_the_end(next_start(rest))?)),
    }
}

fn elements(array: &[u8]) -> Result<Vec<&[u8]>, JiterError> {
    let (mut json, mut found) = (Jiter::new(array), Vec::new());
    let mut next = json.next_array()?;
    while let Some(first) = next {
        let start = json.current_index();
        json.known_skip(first)?;
        found.push(&array[start..json.current_index()]);
        next = json.array_step()?;
    }
    Ok(found)
}

/// Files that were joined have a byte order mark in the middle.
fn without_separators(mut rest: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | b'\r' | b'\n' | b',', tail @ ..] | [0xef, 0xbb, 0xbf, tail @ ..] =
        rest
    {
        rest = tail;
    }
    rest
}

fn lines(data: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', data).count() as u64
}
