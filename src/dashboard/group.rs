//! The open incidents of one cause, with one ack and one accept for all that the page shows.

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Redirect;
use axum::routing::{get, post};
use maud::{Markup, html};

use super::form::{Done, Form, button, confirmed};
use super::frame::{Page, Shown};
use super::listing;
use super::parts::{card, counted, prose};
use crate::api::ApiError;
use crate::daemon::Daemon;
use crate::drift::ToolKey;
use crate::incident::{Event, Pick, ProbeOutcome};

pub(crate) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/groups/{group}", get(show))
        .route("/groups/{group}/{action}", post(act))
}

async fn members(daemon: &Daemon, group: &str) -> anyhow::Result<Vec<Event>> {
    let mut open = daemon.view(|engine, now| engine.incidents(now)).await?;
    open.retain(|event| event.group_name() == group);
    Ok(open)
}

async fn show(State(daemon): State<Daemon>, Path(group): Path<String>) -> Shown {
    let open = members(&daemon, &group).await?;
    let (_, mutes) = daemon.alerting().await?;
    let title = match open.len() {
        0 => "This group has no open incident".into(),
        many => format!("{} with one cause", counted(many as u64, "incident")),
    };
    let unacked = open.iter().filter(|it| mutes.ack(&it.id).is_none());
    let unacked = Vec::from_iter(unacked.map(|it| ("incident", it.id.as_str())));
    let actions = html! {
        ul.steps #steps {
            li #ack {
                @if unacked.is_empty() { p { "All are acknowledged." } }
                @else { (button("Acknowledge all", &format!("groups/{group}/ack"), &unacked)) }
            }
            @if open.iter().any(|it| !it.changes.is_empty()) { li #accept { (accept_control(&group, &open)) } }
        }
    };
    let body = html! {
        header.title #title { div {
            h1 { (title) }
            p.muted { "Incidents are grouped when they begin together and share a server or a change. " a href="incidents" { "See the resolved ones" } "." }
        } }
        @if !open.is_empty() { (card("What to do", actions)) }
        ul.incidents #open { @for event in &open { (listing::incident(event, &mutes)) } }
    };
    Ok(Page::new(title, body))
}

fn accept_control(group: &str, open: &[Event]) -> Markup {
    let mut changes = indexmap::IndexMap::<_, (_, u64)>::new();
    for change in open.iter().flat_map(|event| &event.changes) {
        changes.entry(change.id()).or_insert((change, 0)).1 += 1;
    }
    let mut probes = open.iter().flat_map(|event| &event.probes);
    let form = html! {
        form.stack method="post" action={ "groups/" (group) "/accept" } {
            @for event in open { input type="hidden" name="incident" value=(event.id); }
            @for (id, (change, tools)) in changes {
                label.check { input type="checkbox" name="only" value=(id) checked; span { (prose(&change.to_string())) " (" (counted(tools, "tool")) ")" } }
            }
            @if probes.any(|it| it.outcome == ProbeOutcome::Failed) { p.muted { "A failing probe keeps its incident open." } }
            button.primary { "Accept these" }
        }
    };
    confirmed("Accept for all", form)
}

async fn act(
    State(daemon): State<Daemon>,
    Path((group, action)): Path<(String, String)>,
    form: Form,
) -> Done {
    form.once(async {
        // An incident that joined after the page was read is left alone.
        let seen: Vec<String> = form.all("incident")?;
        let mut open = members(&daemon, &group).await?;
        open.retain(|event| seen.contains(&event.id));
        match action.as_str() {
            "ack" => drop(daemon.ack(open, form.by.clone()).await?),
            "accept" => accept(&daemon, &open, &form).await?,
            _ => return Err(ApiError::not_found("A group has no such action.").into()),
        }
        Ok(Redirect::to(&format!("groups/{group}")))
    })
    .await
}

async fn accept(daemon: &Daemon, open: &[Event], form: &Form) -> Result<(), ApiError> {
    let ticked: Vec<String> = form.all("only")?;
    let picks = |event: &Event| {
        let ids = event.changes.iter().map(|change| change.id());
        let picks = Vec::from_iter(ids.filter(|id| ticked.contains(id)).map(Pick::Id));
        (!picks.is_empty()).then(|| (ToolKey::new(&event.tool, &event.env), picks))
    };
    let picks = std::collections::BTreeMap::from_iter(open.iter().filter_map(picks));
    if picks.is_empty() {
        return Err(ApiError::bad_request(
            "Tick at least one change that is still open.",
        ));
    }
    let keys = picks.keys().cloned().collect();
    let decided = daemon.decide(keys, form.by.clone(), move |engine, key, by, now| {
        engine.accept(key, &picks[key], by, now, false)
    });
    Ok(decided.await.map(drop)?)
}
