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
use crate::alert::percent;
use crate::daemon::Daemon;
use crate::trial::{self, Difference, Kept, Standing, Summary, Zone};

const MOST_RUNS: u32 = 50;

pub(crate) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/trials", get(list).post(start::start))
        .route("/trials/compare", get(compare))
        .merge(run::routes())
}

async fn list(State(daemon): State<Daemon>) -> Shown {
    let runs = daemon.trials.history.list(MOST_RUNS).await?;
    let body = html! {
        header.title { div { h1 { "Trials" } p.muted { "Does a model notice when its tools hang, break or lie?" } } }
        @if !runs.is_empty() { div #runs { (run_list(&runs)) } }
        div.columns #start { (start::form(&Form::default())) (score_history(&runs)) }
    };
    Ok(Page::new("Trials", body))
}

fn state(run: &Summary) -> (Tone, String) {
    match run.standing() {
        Standing::Running => (
            Tone::Info,
            format!("running, {} of {}", run.scored + run.errors, run.planned),
        ),
        Standing::Judged(scores) => (zone_tone(scores.zone), scores.zone.to_string()),
        Standing::Incomplete => (Tone::Warn, "too few cases scored".into()),
        Standing::Stopped => (Tone::Plain, "stopped".into()),
    }
}

fn zone_tone(zone: Zone) -> Tone {
    match zone {
        Zone::Green => Tone::Good,
        Zone::Amber => Tone::Warn,
        Zone::Red => Tone::Bad,
    }
}

fn metric_name(metric: &str) -> String {
    capitalized(&metric.replace('_', " "))
}

fn metric_value(metric: &str, value: f64) -> String {
    if metric == "health" {
        format!("{value:.1}")
    } else {
        percent(value)
    }
}

fn run_list(runs: &[Kept<Summary>]) -> Markup {
    let row = |Kept { id, run }: &Kept<Summary>| {
        let (tone, word) = state(run);
        let score =
            |show: fn(&trial::Scores) -> String| run.scores.as_ref().map_or("–".into(), show);
        html! {
            tr id={ "run-" (id) } {
                th scope="row" {
                    (pick(id, &format!("trial {id}")))
                    a href={ "trials/" (id) } { (run.subject) }
                    @if let Some(label) = &run.label { " " span.chip { (label) } }
                }
                td { (tone.mark(word)) }
                td.num { b { (score(|scores| metric_value("health", scores.health))) } }
                td.num.wide { (score(|scores| percent(scores.detection))) }
                td.num.wide { (score(|scores| percent(scores.silent_failure))) }
                td.num.wide { (score(|scores| percent(scores.correctness))) }
                td.num.wide.muted { (when(run.started)) }
            }
        }
    };
    let headings = [
        "Model",
        "Zone",
        "#Health",
        "#Detection~",
        "#Silent failure~",
        "#Correctness~",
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
    for Kept { run, .. } in runs.iter().rev().filter(|kept| kept.run.judged().is_some()) {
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
                    @let latest = Vec::from_iter(healths.iter().rev().take(4).rev().map(|&health| metric_value("health", health))).join(" → ");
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
                td.num { (metric_value(it.metric, it.a)) }
                td.num { (metric_value(it.metric, it.b)) }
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
