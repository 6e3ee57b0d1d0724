//! A sweep's field map: what the agent did when each field was broken.

use maud::{Markup, html};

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
        "the agent or its hook raised an error",
    ),
    (
        Dependence::Unaffected,
        Tone::Good,
        "the agent does not need them",
    ),
    (
        Dependence::Untested,
        Tone::Plain,
        "beyond the budget, or no rerun could tell",
    ),
];

pub(crate) fn field_map(map: &FieldMap) -> Markup {
    html! {
        dl.stats {
            @for (verdict, tone, meaning) in VERDICTS {
                (stat(&capitalized(&verdict.to_string()), tone.mark(map.count(verdict)), meaning))
            }
        }
        (card(&capitalized(&map.reason), table("Fields", &["Field", "When it is broken", "How~"], html! {
                @for field in map.worst_first() {
                    @let tone = VERDICTS.iter().find(|known| known.0 == field.verdict).map_or(Tone::Plain, |known| known.1);
                    tr { th scope="row" { code { (field.path) } p.muted { small { (field.tool) } } } td { (tone.mark(field.verdict.to_string())) } td.wide.muted { (prose(&field.how)) } }
                }
        })))
    }
}
