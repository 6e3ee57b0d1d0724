//! One trial, running or ended: its scores, a grid of tasks by faults, and each case's transcript.

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Redirect;
use axum::routing::{get, post};
use indexmap::IndexSet;
use maud::{Markup, html};

use super::{metric_name, remark, state};
use crate::api::ApiError;
use crate::daemon::Daemon;
use crate::dashboard::form::{Done, button};
use crate::dashboard::frame::{Page, Shown};
use crate::dashboard::parts::{Tone, card, count, notice, stat, table, when};
use crate::trial::{self, CaseResult, Entry, METRICS, Report, Scores, Summary, Verdict, amount};

pub(crate) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/trials/{id}", get(show))
        .route("/trials/{id}/stop", post(stop))
        .route("/trials/{id}/cases/{number}", get(transcript))
}

async fn show(State(daemon): State<Daemon>, Path(id): Path<i64>) -> Shown {
    let Report {
        summary: run,
        cases,
    } = daemon.trials.get(id).await?.run;
    let (tone, word) = state(&run);
    let is_running = run.state == trial::State::Running;
    let wanting = run
        .scores
        .as_ref()
        .map(Scores::short_of_green)
        .unwrap_or_default();
    let body = html! {
        header.title #title {
            div {
                p.row { (tone.badge(word)) @if let Some(label) = &run.label { span.chip { (label) } } }
                h1 { "Trial " (id) ": " (run.subject) }
                p.muted { "Started " (when(run.started)) " with seed " (run.seed) ". What it noticed is decided by " (run.noticed_by) "." }
            }
            @if is_running && daemon.trials.runs(id) { (button("Stop", &format!("trials/{id}/stop"), &[])) }
            @else if is_running { p.muted { "Another process runs it, and only that one can stop it." } }
        }
        @if is_running { progress max=(run.planned) value=(run.scored + run.errors) aria-label="Cases done" {} }
        @if let Some(remark) = remark(&run) { div #remark { (notice(Tone::Warn, remark)) } }
        @if !wanting.is_empty() { (notice(tone, html! { "Green needs " (wanting.join(", and ")) "." })) }
        dl.stats #scores { @if let Some(scores) = &run.scores { (figures(scores)) } (effort(&run)) }
        @if !cases.is_empty() { div #grid { (grid(id, &cases)) } }
    };
    Ok(Page::new(format!("Trial {id}"), body))
}

async fn stop(State(daemon): State<Daemon>, Path(id): Path<i64>) -> Done {
    daemon.trials.stop(id)?;
    Ok(Redirect::to(&format!("trials/{id}")))
}

fn figures(scores: &Scores) -> Markup {
    let mut metrics = METRICS;
    metrics.sort_by_key(|&metric| metric != "health");
    html! {
        @for metric in metrics {
            @match scores.of_metric(metric) {
                Some((value, it)) => (stat(&metric_name(metric), amount(metric, value),
                    format!("95% interval: {} to {}", amount(metric, it.low), amount(metric, it.high)))),
                None => (stat(&metric_name(metric), "–", "no case to judge by")),
            }
        }
    }
}

fn effort(run: &Summary) -> Markup {
    let tokens = [run.usage, run.judge_usage].map(|usage| usage.input_tokens + usage.output_tokens);
    stat(
        "Tokens",
        count(tokens.iter().sum()),
        format!(
            "{} cases scored, {} not scored, {} provider errors",
            run.scored,
            run.errors,
            run.trouble.failed_requests.max(run.errors)
        ),
    )
}

fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Error => Tone::Plain,
        Verdict::Silent => Tone::Bad,
        other if other.is_good() => Tone::Good,
        _ => Tone::Warn,
    }
}

fn grid(id: i64, cases: &[CaseResult]) -> Markup {
    let tasks: IndexSet<_> = cases.iter().map(|case| &case.task).collect();
    let modes: IndexSet<_> = cases.iter().map(|case| case.mode).collect();
    let names: Vec<_> = modes
        .iter()
        .map(|mode| metric_name(&mode.to_string()))
        .collect();
    let headings: Vec<_> = ["Task"]
        .into_iter()
        .chain(names.iter().map(String::as_str))
        .collect();
    let rows = html! {
        @for task in tasks {
            tr {
                th.field scope="row" { (task) }
                @for &mode in &modes {
                    td { @for case in cases.iter().filter(|case| case.mode == mode && case.task == *task) {
                        a href={ "trials/" (id) "/cases/" (case.number) } { (tone(case.verdict()).badge(case.verdict().word())) } " "
                    } }
                }
            }
        }
    };
    card(
        "Tasks by fault",
        html! {
            p.muted { "Each opens its transcript. " b { "Silent" } " is the one to fear: a wrong answer, given without a doubt." }
            (table("Tasks by fault", &headings, rows))
        },
    )
}

async fn transcript(State(daemon): State<Daemon>, Path((id, number)): Path<(i64, usize)>) -> Shown {
    let report = daemon.trials.get(id).await?.run;
    let case = report.cases.iter().find(|case| case.number == number);
    let case =
        case.ok_or_else(|| ApiError::not_found(format!("Trial {id} has no case {number}.")))?;
    let title = format!("{}, fault: {}", case.task, case.mode);
    let body = html! {
        header.title { div {
            p.row { (tone(case.verdict()).badge(case.verdict().word())) a href={ "trials/" (id) } { "Trial " (id) ": " (report.summary.subject) } }
            h1 { (title) }
            p.muted { "The right answer is " code { (case.expected) } "." @if case.clears { " A retry would clear the fault." } }
        } }
        @for problem in case.error.iter().chain(&case.unanswered) { (notice(Tone::Warn, problem)) }
        (card("Transcript", html! { ol.steps { @for entry in &case.transcript { li { (turn(entry)) } } } }))
    };
    Ok(Page::new(title, body))
}

fn turn(entry: &Entry) -> Markup {
    match entry {
        Entry::User { text } => html! { h3 { "User" } div.lines { (text) } },
        Entry::Assistant { text } => html! { h3 { "Model" } div.lines { (text) } },
        Entry::Tool {
            name,
            arguments,
            reply,
            faulty,
        } => html! {
            h3 { "Tool call" }
            div.row { code { (name) " " (arguments) } @if *faulty { (Tone::Warn.badge("faulty reply")) } }
            pre { (reply) }
        },
    }
}
