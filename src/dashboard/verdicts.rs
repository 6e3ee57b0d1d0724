//! Why a tool alerted or did not: what is open, what is under suspicion, and what is watched.

use maud::{Markup, html};

use super::parts::{Tone, card, counted, prose};
use crate::drift::{Explanation, Level};

const MOST_SHOWN: usize = 20;
const MOST_WATCHED: usize = 300;

pub(super) fn verdicts(rows: &[Explanation]) -> Markup {
    let (moving, watched): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.first_seen.is_some());
    let list = |rows: &[&Explanation], most: usize| {
        html! {
            ul.list { @for row in rows.iter().take(most) { (item(row)) } }
            @if rows.len() > most {
                p.muted { code { "shapewatch explain" } " lists the other " (rows.len() - most) "." }
            }
        }
    };
    let body = html! {
        @if moving.is_empty() { p.muted { "Nothing is under suspicion." } } @else { (list(&moving, MOST_SHOWN)) }
        details.action {
            summary { (counted(watched.len() as u64, "symptom")) " watched, and what each would take" }
            (list(&watched, MOST_WATCHED))
        }
    };
    html! { div #verdicts { (card("Verdicts and their reasons", body)) } }
}

fn item(row: &Explanation) -> Markup {
    let mark = match row.verdict {
        Level::Warning => Tone::Warn.mark("warning"),
        Level::Info => Tone::Info.mark("info"),
        Level::Quiet if row.since.is_some() => html! { span.chip { "under suspicion" } },
        Level::Quiet => html! {},
    };
    html! {
        li { div { p { code { (row.path.to_string()) } " " (row.symptom) " " (mark) } p.muted { (prose(&row.reason)) } } }
    }
}
