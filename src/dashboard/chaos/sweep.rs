//! A sweep's field map: what the agent did when each field was broken.

use maud::{Markup, html};

use crate::chaos::sweep::SweepVerdict;
use crate::chaos::{Dependence, FieldMap};
use crate::dashboard::parts::{Tone, capitalized, card, prose, stat, table};

const VERDICTS: [(Dependence, Tone, &str); 4] = [
    (
        Dependence::SilentlyWrong,
        Tone::Bad,
        "the output changed and nothing complained",
    ),
    (
        Dependence::FailedLoudly,
        Tone::Warn,
        "the agent stopped with an error",
    ),
    (
        Dependence::Unaffected,
        Tone::Good,
        "the agent does not need them",
    ),
    (
        Dependence::Untested,
        Tone::Plain,
        "beyond the budget, or never received",
    ),
];

pub(crate) fn outcome(map: &FieldMap) -> (Tone, String) {
    match map.verdict() {
        SweepVerdict::NoneSilent => (Tone::Good, "none silently wrong".into()),
        SweepVerdict::Untested(untested) => (Tone::Warn, format!("{untested} untested")),
        SweepVerdict::SilentlyWrong(wrong) => (Tone::Bad, format!("{wrong} silently wrong")),
    }
}

pub(crate) fn field_map(map: &FieldMap) -> Markup {
    html! {
        dl.stats {
            @for (verdict, tone, meaning) in VERDICTS {
                (stat(&capitalized(&verdict.to_string()), tone.mark(map.count(verdict)), meaning))
            }
        }
        @for fields in map.fields.chunk_by(|a, b| a.tool == b.tool) {
            (card(&fields[0].tool, table("Fields", &["Field", "When it is broken", "How~"], html! {
                @for field in fields {
                    @let tone = VERDICTS.iter().find(|known| known.0 == field.verdict).map_or(Tone::Plain, |known| known.1);
                    tr { th scope="row" { code { (field.path) } } td { (tone.mark(field.verdict.to_string())) } td.wide.muted { (prose(&field.how)) } }
                }
            })))
        }
    }
}
