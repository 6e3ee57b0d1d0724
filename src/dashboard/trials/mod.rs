//! Trials: starting one, the runs so far, and two of them side by side.

mod run;
mod start;

use std::collections::BTreeMap;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use maud::{Markup, html};

use super::chart::sparkline;
use super::form::{Form, pick};
use super::frame::{Page, Shown};
use super::parts::{Tone, capitalized, card, counted, notice, prose, table, when};
use crate::daemon::Daemon;
use crate::trial::{Comparison, Difference, Kept, Standing, Summary, Zone, amount};

const RUNS_PER_PAGE: u32 = 50;

pub(crate) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/trials", get(list).post(start::start))
        .route("/trials/compare", get(compare))
        .merge(run::routes())
}

async fn list(State(daemon): State<Daemon>, query: Form) -> Shown {
    let page: u32 = query.optional("page")?.unwrap_or(1).max(1);
    let skip = (page - 1).saturating_mul(RUNS_PER_PAGE);
    let mut runs = daemon.trials.history.list(RUNS_PER_PAGE + 1, skip).await?;
    let has_older = runs.len() > RUNS_PER_PAGE as usize;
    runs.truncate(RUNS_PER_PAGE as usize);
    let body = html! {
        header.title { div { h1 { "Trials" } p.muted { "Does a model notice when its tools hang, break or lie?" } } }
        @if !runs.is_empty() { div #runs { (run_list(&runs)) } }
        @if page > 1 || has_older {
            nav.row.pages #pages aria-label="Pages" {
                @if page > 1 { a href={ "trials?page=" (page - 1) } { "← Newer" } }
                span.muted { "Page " (page) }
                @if has_older { a href={ "trials?page=" (page + 1) } { "Older →" } }
            }
        }
        div.columns #start { (start::empty_form()) (score_history(&runs)) }
    };
    Ok(Page::new("Trials", body))
}

fn state(run: &Summary) -> (Tone, String) {
    let tone = match run.outcome {
        Standing::Running => {
            let done = run.scored + run.errors;
            return (
                Tone::Info,
                format!("{}, {done} of {}", run.outcome, run.planned),
            );
        }
        Standing::Inconclusive => Tone::Plain,
        Standing::Judged(Zone::Green) => Tone::Good,
        Standing::Judged(Zone::Amber) => Tone::Warn,
        Standing::Judged(Zone::Red) => Tone::Bad,
    };
    (tone, run.outcome.to_string())
}

/// Why it is inconclusive, or what holds it up.
fn remark(run: &Summary) -> Option<String> {
    let trouble = run
        .trouble
        .words()
        .filter(|_| run.outcome == Standing::Running);
    Some(capitalized(&run.inconclusive.clone().or(trouble)?))
}

fn metric_name(metric: &str) -> String {
    capitalized(&metric.replace('_', " "))
}

fn run_list(runs: &[Kept<Summary>]) -> Markup {
    let row = |Kept { id, run }: &Kept<Summary>| {
        let (tone, word) = state(run);
        let score = |metric| {
            let found = run.scores.as_ref().and_then(|it| it.of_metric(metric));
            found.map_or("–".into(), |(value, _)| amount(metric, value))
        };
        html! {
            tr id={ "run-" (id) } {
                th scope="row" {
                    (pick(id, &format!("trial {id}")))
                    a href={ "trials/" (id) } { (id) ": " (run.subject) }
                    @if let Some(label) = &run.label { " " span.chip { (label) } }
                }
                td { (tone.mark(word)) @if let Some(remark) = remark(run) { p.muted { small { (remark) } } } }
                td.num { b { (score("health")) } }
                @for metric in ["detection", "silent_failure", "correctness"] { td.num.wide { (score(metric)) } }
                td.num.wide.muted { (run.seed) }
                td.num.wide.muted { (when(run.started)) }
            }
        }
    };
    let headings = [
        "Trial",
        "Outcome",
        "#Health",
        "#Detection~",
        "#Silent failure~",
        "#Correctness~",
        "#Seed~",
        "#Started~",
    ];
    card(
        "Runs",
        html! {
            form.stack action="trials/compare" {
                (table("Runs", &headings, html! { @for run in runs { (row(run)) } }))
                @if runs.len() > 1 { button { "Compare the two ticked" } }
            }
        },
    )
}

fn score_history(runs: &[Kept<Summary>]) -> Markup {
    let mut by_subject = BTreeMap::<&str, Vec<f64>>::new();
    for Kept { run, .. } in runs.iter().rev().filter(|kept| kept.run.scores.is_some()) {
        by_subject
            .entry(&run.subject)
            .or_default()
            .extend(run.scores.iter().map(|scores| scores.health));
    }
    card(
        "Health in each run",
        html! {
            @if by_subject.is_empty() { p.muted { "Each model's finished runs appear here, also those of " code { "shapewatch trial run" } " in the daemon's folder." } }
            ul.list {
                @for (subject, healths) in by_subject {
                    @let latest = Vec::from_iter(healths.iter().rev().take(4).rev().map(|&health| amount("health", health))).join(" → ");
                    li {
                        div { p { (subject) } p.muted { (latest) } }
                        (sparkline(&Vec::from_iter(healths.iter().map(|health| health.round() as u64)), 100, &format!("Health in {}", counted(healths.len() as u64, "run"))))
                    }
                }
            }
        },
    )
}

async fn compare(State(daemon): State<Daemon>, query: Form) -> Shown {
    let [a, b] = query.picked()?;
    let runs = [daemon.trials.get(a).await?, daemon.trials.get(b).await?];
    let names = runs
        .each_ref()
        .map(|kept| format!("{} (trial {})", kept.run.summary.subject, kept.id));
    let comparison = daemon.trials.compare(a, b).await;
    let row = |it: &Difference| {
        html! {
            tr {
                th scope="row" { (metric_name(it.metric)) }
                td.num { (amount(it.metric, it.a)) }
                td.num { (amount(it.metric, it.b)) }
                td { @if let Some(winner) = it.winner() { (Tone::Info.mark(format!("{winner} is better"))) } @else { span.muted { "within noise" } } }
                td.num.wide.muted { @if it.p < 0.001 { "<0.001" } @else { (format!("{:.3}", it.p)) } }
            }
        }
    };
    let body = html! {
        header.title { div {
            h1 { "Two trials" }
            @for (letter, (Kept { id, run }, name)) in ["A", "B"].iter().zip(runs.iter().zip(&names)) {
                @let (tone, word) = state(&run.summary);
                p.row { b { (letter) } a href={ "trials/" (id) } { (name) } (tone.badge(word)) }
            }
        } }
        @match &comparison {
            Ok(Comparison { inconclusive: Some(why), .. }) => (notice(Tone::Warn, html! { "The comparison is inconclusive: " (why) })),
            Ok(comparison) => (card(&format!("On {} with the same fault", counted(comparison.pairs as u64, "case")), table(
                "Differences",
                &["Metric", "#A", "#B", "Difference", "#p~"],
                html! { @for difference in &comparison.differences { (row(difference)) } },
            ))),
            Err(problem) => (notice(Tone::Info, html! { span.lines { (prose(&capitalized(&problem.to_string()))) } })),
        }
    };
    Ok(Page::new("Two trials", body))
}
