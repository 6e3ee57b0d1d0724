//! How an agent coped with faults, and whether monitoring followed a drill.

use maud::{Markup, html};

use crate::chaos::{DrillReport, Outcome, Overall};
use crate::dashboard::parts::{Tone, capitalized, card, count, prose, stat, table};

pub(crate) fn outcome(outcome: Outcome) -> (Tone, String) {
    let tone = match outcome {
        Outcome::Pass => Tone::Good,
        Outcome::Degraded => Tone::Warn,
        Outcome::Fail => Tone::Bad,
        Outcome::Inconclusive => Tone::Plain,
    };
    (tone, outcome.to_string())
}

pub(crate) fn points(run: &Overall) -> String {
    (run.score.resilience_score).map_or("–".into(), |it| it.to_string())
}

pub(crate) fn show(run: &Overall) -> Markup {
    let (score, (tone, word)) = (&run.score, outcome(run.score.run_outcome));
    let basis = match &score.inconclusive {
        Some(why) => why,
        None if score.unverified => "unverified: nothing checked its answer",
        None => "by what the agent did",
    };
    let rows = html! {
        @for scenario in &run.scenarios {
            tr {
                th scope="row" { (scenario.name) " " span.chip { (scenario.kind) } @if scenario.is_idle() { " " (Tone::Warn.mark("had no effect")) } }
                td.num { (count(scenario.matched)) }
                td.num { (count(scenario.triggered)) }
            }
        }
    };
    html! {
        dl.stats {
            (stat("Resilience", points(run), "out of 100"))
            (stat("Outcome", tone.mark(word), basis))
            (stat("Requests", count(run.requests_seen), "seen"))
            (stat("Faults", count(run.injected_faults), "injected"))
        }
        @if !score.reasons.is_empty() {
            (card("Why", html! { ul.list { @for reason in &score.reasons { li { span { (prose(&capitalized(reason))) } } } } }))
        }
        (card("Scenarios", table("Scenarios", &["Scenario", "#Matched", "#Fired"], rows)))
    }
}

pub(crate) fn drill(report: &DrillReport, is_running: bool) -> Markup {
    card(
        "Did monitoring follow?",
        html! {
            ul.list {
                @for step in &report.steps {
                    li {
                        div { p { (capitalized(&step.what)) } p.muted { (prose(&step.note)) } }
                        @match (step.followed, step.after_secs) {
                            (true, Some(seconds)) => (Tone::Good.mark(format!("after {seconds:.1} s"))),
                            (true, None) => (Tone::Good.mark("yes")),
                            (false, _) if !step.expected => (Tone::Plain.mark("not set up")),
                            (false, _) if is_running => (Tone::Info.mark("waiting")),
                            (false, _) => (Tone::Bad.mark("no")),
                        }
                    }
                }
            }
            @for event in &report.incidents { p { a href={ "incidents/" (event.id) } { (event.tool) ": " (event.title) } } }
        },
    )
}
