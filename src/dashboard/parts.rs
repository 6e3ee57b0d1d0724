//! The small pieces that pages are made of. Whatever has a colour also has a sign or a word.

use maud::{Markup, Render, html};
use url::form_urlencoded::Serializer;

use crate::alert::{clock_time, percent, span};
use crate::incident::{Event, EventKind, ProbeOutcome, Severity, ToolState, ToolSummary};
use crate::shape::time::{MINUTE, Timestamp};
use crate::wire::clock;

const UNFOLDED_LINES: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Good,
    Info,
    Warn,
    Bad,
    Plain,
}

impl Tone {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Bad => "bad",
            Self::Plain => "plain",
        }
    }

    pub(crate) fn sign(self) -> &'static str {
        match self {
            Self::Good => "✓",
            Self::Info => "●",
            Self::Warn => "▲",
            Self::Bad => "✕",
            Self::Plain => "○",
        }
    }

    pub(crate) fn badge(self, label: impl Render) -> Markup {
        html! { span.badge.(self.class()) { span aria-hidden="true" { (self.sign()) } span { (label) } } }
    }

    /// A badge without its background, for tables and sentences.
    pub(crate) fn mark(self, label: impl Render) -> Markup {
        html! { span.mark.(self.class()) { span aria-hidden="true" { (self.sign()) } (label) } }
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Info => Self::Info,
            Severity::Warning => Self::Warn,
            Severity::Critical => Self::Bad,
        }
    }
}

pub(crate) fn incident_state(event: &Event) -> (Tone, String) {
    match event.event {
        EventKind::Resolved => (Tone::Good, "resolved".into()),
        _ => (event.severity.into(), event.severity.to_string()),
    }
}

pub(crate) fn tool_state(tool: &ToolSummary) -> (Tone, String) {
    match (tool.severity, tool.state) {
        (Some(severity), _) => (severity.into(), severity.to_string()),
        (None, ToolState::Learning) => (Tone::Plain, "learning".into()),
        (None, _) => (Tone::Good, "healthy".into()),
    }
}

pub(crate) fn probe_state(outcome: ProbeOutcome) -> (Tone, &'static str) {
    match outcome {
        ProbeOutcome::Passed => (Tone::Good, "passing"),
        ProbeOutcome::Failed => (Tone::Bad, "failing"),
        ProbeOutcome::Unreachable => (Tone::Warn, "no answer"),
    }
}

/// A page's address with a query. Empty values are left out.
pub(crate) fn link(page: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    format!(
        "{page}?{}",
        Serializer::new(String::new()).extend_pairs(given).finish()
    )
}

/// The name is in the query, where `..` and `/` mean nothing.
pub(crate) fn tool_link(tool: &str, env: &str) -> String {
    link("tools", &[("name", tool), ("env", env)])
}

pub(crate) fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

/// One figure in a `dl.stats`.
pub(crate) fn stat(name: &str, value: impl Render, detail: impl Render) -> Markup {
    html! { div { dt { (name) } dd.value { (value) } dd { (detail) } } }
}

/// A heading that starts with `#` is over numbers, and one that ends with `~` goes on a phone.
pub(crate) fn table(name: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" role="group" aria-label=(name) {
            table {
                thead { tr {
                    @for heading in headings {
                        th.num[heading.starts_with('#')].wide[heading.ends_with('~')] scope="col" {
                            (heading.trim_matches(['#', '~']))
                        }
                    }
                } }
                tbody { (rows) }
            }
        }
    }
}

pub(crate) fn notice(tone: Tone, body: impl Render) -> Markup {
    html! { div.notice.(tone.class()) { span aria-hidden="true" { (tone.sign()) } div { (body) } } }
}

/// A sentence, with its paths and what it has in backticks set as code.
pub(crate) fn prose(text: &str) -> Markup {
    let is_balanced = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, part) in text.split(|c| is_balanced && c == '`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else {
                @for word in part.split_inclusive(' ') {
                    @let path = word.trim_end_matches([' ', ':', ',', ';']);
                    @if path.starts_with('$') { code { (path) } (word[path.len()..]) } @else { (word) }
                }
            }
        }
    }
}

pub(crate) fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// A long one is folded, so that it pushes nothing else out of sight.
pub(crate) fn diff(lines: &[String]) -> Markup {
    let block = |lines: &[String]| {
        html! {
            div.diff {
                @for line in lines {
                    @if let Some(rest) = line.strip_prefix('-') { del { b { "−" } (rest) } }
                    @else if let Some(rest) = line.strip_prefix('+') { ins { b { "+" } (rest) } }
                    @else { span { (line) } }
                }
            }
        }
    };
    let (first, rest) = lines.split_at(lines.len().min(UNFOLDED_LINES));
    html! {
        (block(first))
        @if !rest.is_empty() { details { summary { (counted(rest.len() as u64, "more line")) } (block(rest)) } }
    }
}

/// A share as a bar and as a number.
pub(crate) fn meter(share: f64) -> Markup {
    html! {
        span.meter {
            svg aria-hidden="true" { rect height="100%" width=(format!("{:.1}%", share.clamp(0.0, 1.0) * 100.0)) {} }
            span { (percent(share)) }
        }
    }
}

/// `3m ago` or `in 2h`, with the exact time under the pointer.
pub(crate) fn when(time: Timestamp) -> Markup {
    let now = clock::now();
    let text = match (now.since(time), time.since(now)) {
        (_, ahead) if ahead.as_secs() > 1 => format!("in {}", span(ahead)),
        (past, _) if past.as_secs() < 2 => "just now".into(),
        (past, _) if past < MINUTE => format!("{} ago", span(past)),
        (past, _) => format!("{} ago", span(MINUTE * (past.as_secs() / 60) as u32)),
    };
    html! { time datetime=(time) title=(clock_time(time)) { (text) } }
}

/// `12,345`
pub(crate) fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `1 call`, `2 calls`
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

pub(crate) fn millis(latency: Option<f64>) -> String {
    match latency {
        None => "–".into(),
        Some(ms @ ..10.0) => format!("{ms:.1} ms"),
        Some(ms @ ..1000.0) => format!("{ms:.0} ms"),
        Some(ms) => format!("{:.1} s", ms / 1000.0),
    }
}
