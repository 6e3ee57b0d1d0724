//! Chaos: the daemon's experiments, and the runs and sweeps that were published to it.

mod scorecard;
mod sweep;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Redirect;
use axum::routing::{get, post};
use maud::{Markup, html};

use super::form::{Done, Form, button, pick};
use super::frame::{Page, Shown};
use super::parts::{Tone, capitalized, card, count, counted, notice, table, when};
use crate::api::ApiError;
use crate::chaos::{DrillReport, ExperimentView, FieldMap, Overall, Published};
use crate::daemon::Daemon;
use crate::shape::time::Timestamp;

pub(crate) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/chaos", get(list))
        .route("/chaos/compare", get(compare))
        .route("/chaos/{id}", get(show))
        .route("/chaos/{id}/stop", post(stop))
}

/// An experiment, a run or a sweep.
struct ListedRun {
    id: String,
    kind: &'static str,
    name: String,
    at: Timestamp,
    /// When it will end, if it is running.
    ends: Option<Timestamp>,
    about: Vec<String>,
    score: Option<Overall>,
    drill: Option<DrillReport>,
    sweep: Option<FieldMap>,
}

impl From<ExperimentView> for ListedRun {
    fn from(view: ExperimentView) -> Self {
        let it = view.experiment;
        let mut about = vec![
            format!("in {}", it.env),
            format!("by {}", it.by),
            format!("seed {}", it.seed),
        ];
        about.extend(it.stopped_by.map(|by| format!("stopped by {by}")));
        Self {
            id: it.id,
            kind: if it.is_drill { "drill" } else { "experiment" },
            name: it.name,
            at: it.started,
            ends: view.running.then_some(it.ends),
            about,
            score: Some(view.scorecard),
            drill: view.drill,
            sweep: None,
        }
    }
}

impl From<Published> for ListedRun {
    fn from(it: Published) -> Self {
        let kind = if it.sweep.is_some() { "sweep" } else { "run" };
        Self {
            id: format!("{kind}-{}", it.at.millis()),
            kind,
            name: it.label.unwrap_or_else(|| format!("Unlabelled {kind}")),
            at: it.at,
            ends: None,
            about: Vec::from_iter(it.seed.map(|seed| format!("seed {seed}"))),
            score: it.run,
            drill: None,
            sweep: it.sweep,
        }
    }
}

/// Newest first.
async fn runs(daemon: &Daemon) -> Result<Vec<ListedRun>, ApiError> {
    let mut runs: Vec<ListedRun> = daemon
        .experiments()
        .await?
        .into_iter()
        .map(ListedRun::from)
        .collect();
    runs.extend(
        daemon
            .chaos_reports()
            .await?
            .into_iter()
            .map(ListedRun::from),
    );
    runs.sort_by_key(|run| std::cmp::Reverse(run.at));
    Ok(runs)
}

fn find<'a>(runs: &'a [ListedRun], id: &str) -> Result<&'a ListedRun, ApiError> {
    let found = runs.iter().find(|run| run.id == id);
    found.ok_or_else(|| ApiError::not_found(format!("No chaos run has the id {id:?}.")))
}

async fn list(State(daemon): State<Daemon>) -> Shown {
    let (running, ended): (Vec<_>, Vec<_>) = runs(&daemon)
        .await?
        .into_iter()
        .partition(|run| run.ends.is_some());
    let open_envs = daemon.config().file.chaos.environments.join(", ");
    let body = html! {
        header.title #title { div {
            h1 { "Chaos" }
            p.muted { @if open_envs.is_empty() {
                "Experiments are off: " code { "chaos.environments" } " in " code { "shapewatch.yaml" } " opens an environment to them."
            } @else {
                "Experiments may touch: " (open_envs)
            } }
        } }
        @for run in &running {
            div id={ "running-" (run.id) } { (notice(Tone::Warn, html! {
                div.row.apart { div { p { a href={ "chaos/" (run.id) } { b { (run.name) } } " is injecting faults" } (run.facts()) } (run.stop_button()) }
            })) }
        }
        div #runs { (card("Runs", html! {
            @if ended.is_empty() {
                p { "See what your agent does when a tool fails, and which fields it silently depends on:" }
                pre { "shapewatch chaos run --publish -- python agent.py\nshapewatch chaos sweep --publish -- python agent.py" }
            } @else {
                form.stack action="chaos/compare" {
                    (table("Runs", &["Run", "Outcome", "#Score", "#Faults~", "#When~"], html! { @for run in &ended { (run.row()) } }))
                    @if ended.len() > 1 { button { "Compare the two ticked" } }
                }
            }
        })) }
    };
    Ok(Page::new("Chaos", body))
}

async fn show(State(daemon): State<Daemon>, Path(id): Path<String>) -> Shown {
    let runs = runs(&daemon).await?;
    let run = find(&runs, &id)?;
    let body = html! {
        header.title #title { div { (run.badges()) h1 { (run.name) } (run.facts()) } (run.stop_button()) }
        (run.results())
    };
    Ok(Page::new(&run.name, body))
}

async fn compare(State(daemon): State<Daemon>, query: Form) -> Shown {
    let ([a, b], runs) = (query.picked::<String>()?, runs(&daemon).await?);
    let mut pair = [find(&runs, &a)?, find(&runs, &b)?];
    pair.sort_by_key(|run| run.at);
    let body = html! {
        header.title { div {
            h1 { "Two chaos runs" }
            @if let [Some(before), Some(after)] = pair.map(|run| run.score.as_ref()) {
                p.muted { @match [before, after].map(|run| run.score.resilience_score) {
                    [Some(before), Some(after)] => { "The score went from " (before) " to " (after) "." }
                    _ => "The comparison is inconclusive: a run that tested nothing has no score.",
                } }
            }
        } }
        div.columns.even.pair {
            @for run in pair {
                div.stack { (run.badges()) div { h2 { a href={ "chaos/" (run.id) } { (run.name) } } (run.facts()) } (run.results()) }
            }
        }
    };
    Ok(Page::new("Two chaos runs", body))
}

async fn stop(State(daemon): State<Daemon>, Path(id): Path<String>, form: Form) -> Done {
    let stopped = daemon
        .stop_experiment(&id, &form.by.unwrap_or_default())
        .await?;
    Ok(Redirect::to(&format!("chaos/{}", stopped.id)))
}

impl ListedRun {
    fn outcome(&self) -> (Tone, String) {
        match (&self.drill, &self.sweep, &self.score) {
            _ if self.ends.is_some() => (Tone::Info, "running".into()),
            (Some(drill), ..) if drill.passed => (Tone::Good, "passed".into()),
            (Some(_), ..) => (Tone::Bad, "failed".into()),
            (_, Some(map), _) => scorecard::outcome(map.outcome),
            (.., Some(run)) => scorecard::outcome(run.score.run_outcome),
            _ => (Tone::Plain, "empty".into()),
        }
    }

    /// What a list says of the outcome, where no score explains it.
    fn reason(&self) -> Option<&String> {
        let run = self.score.as_ref().filter(|_| self.drill.is_none());
        let inconclusive = run.and_then(|it| it.score.inconclusive.as_ref());
        inconclusive.or(self.sweep.as_ref().map(|it| &it.reason))
    }

    fn badges(&self) -> Markup {
        let (tone, word) = self.outcome();
        html! { p.row { (tone.badge(word)) span.chip { (self.kind) } } }
    }

    fn facts(&self) -> Markup {
        html! { p.muted {
            (when(self.at)) @for fact in &self.about { ", " (fact) }
            @if let Some(ends) = self.ends { ", ends " (when(ends)) }
            @if let Some(map) = &self.sweep { ", " (counted(map.runs as u64, "run")) }
        } }
    }

    fn stop_button(&self) -> Markup {
        html! { @if self.ends.is_some() { (button("Stop", &format!("chaos/{}/stop", self.id), &[])) } }
    }

    fn results(&self) -> Markup {
        html! {
            @if let Some(drill) = &self.drill { (scorecard::drill(drill, self.ends.is_some())) }
            @if let Some(score) = &self.score { (scorecard::show(score)) }
            @if let Some(map) = &self.sweep { (sweep::field_map(map)) }
        }
    }

    fn row(&self) -> Markup {
        let (tone, word) = self.outcome();
        html! {
            tr id={ "run-" (self.id) } {
                th scope="row" { (pick(&self.id, &self.name)) a href={ "chaos/" (self.id) } { (self.name) } " " span.chip { (self.kind) } }
                td { (tone.mark(word)) @if let Some(reason) = self.reason() { p.muted { small { (capitalized(reason)) } } } }
                td.num { @match &self.score { Some(run) => b { (scorecard::points(run)) }, None => "–" } }
                td.num.wide { @match &self.score { Some(score) => (count(score.injected_faults)), None => "–" } }
                td.num.wide.muted { (when(self.at)) }
            }
        }
    }
}
