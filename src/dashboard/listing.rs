//! Lists of incidents, and the page that finds any that was resolved.

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use indexmap::IndexMap;
use maud::{Markup, html};

use super::form::Form;
use super::frame::{Page, Shown};
use super::parts::{self, counted, link, prose, when};
use crate::alert::{Mutes, percent};
use crate::daemon::Daemon;
use crate::incident::{Event, EventKind, Severity};
use crate::store::events;
use crate::wire::clock;

const PER_PAGE: usize = 50;
const MOST_RECENT: usize = 5;

pub(crate) fn routes() -> Router<Daemon> {
    Router::new().route("/incidents", get(show))
}

/// Which tools a person is looking for.
#[derive(Clone)]
pub(super) struct Filter {
    pub search: String,
    /// `search` is a tool's whole name.
    pub is_exact: bool,
    pub env: String,
    pub page: usize,
}

impl Filter {
    pub(super) fn of(query: &Form) -> Result<Self, crate::api::ApiError> {
        let tool = query.text("tool");
        Ok(Self {
            is_exact: tool.is_some(),
            search: tool.or(query.text("q")).unwrap_or_default(),
            env: query.text("env").unwrap_or_default(),
            page: query.optional("page")?.unwrap_or(1).max(1),
        })
    }

    pub(super) fn keeps(&self, tool: &str, env: &str) -> bool {
        let is_named = match self.is_exact {
            true => tool == self.search,
            false => (tool.to_lowercase()).contains(&self.search.trim().to_lowercase()),
        };
        is_named && (self.env.is_empty() || self.env == env)
    }

    pub(super) fn link(&self, place: &str, page: usize) -> String {
        let name = if self.is_exact { "tool" } else { "q" };
        let page = page.to_string();
        link(
            place,
            &[(name, &self.search), ("env", &self.env), ("page", &page)],
        )
    }

    /// The latest resolutions that it keeps.
    async fn resolved(&self, daemon: &Daemon, most: usize) -> anyhow::Result<Vec<Event>> {
        let filter = self.clone();
        let read = daemon.store.read(move |db| {
            events::search_resolved(db, &filter.search, most, |it| {
                filter.keeps(&it.tool, &it.env)
            })
        });
        read.await
    }

    /// The latest few resolutions, with the way to all of them.
    pub(super) async fn recently_resolved(&self, daemon: &Daemon) -> Markup {
        // While the store is away, the rest of a page is still worth showing.
        let resolved = self.resolved(daemon, MOST_RECENT).await.unwrap_or_default();
        html! {
            @if !resolved.is_empty() {
                div.row.apart #recent { h2 { "Recently resolved" } a href=(self.link("incidents", 1)) { "Full history" } }
                ul.incidents #resolved { @for event in &resolved { (incident(event, &Mutes::default())) } }
            }
        }
    }
}

async fn show(State(daemon): State<Daemon>, query: Form) -> Shown {
    let filter = Filter::of(&query)?;
    let end = filter.page.saturating_mul(PER_PAGE);
    let resolved = filter.resolved(&daemon, end.saturating_add(1)).await?;
    let shown = Vec::from_iter(resolved.iter().take(end).skip(end - PER_PAGE));
    let body = html! {
        header.title #title {
            div { h1 { "Resolved incidents" } p.muted { "Each is kept for 30 days." } }
            form.row action="incidents" {
                input type="search" name="q" value=(filter.search) placeholder="Search tools" aria-label="Search tools";
                input type="hidden" name="env" value=(filter.env);
                button { "Search" }
            }
        }
        @if shown.is_empty() { p.muted { "There is none." } }
        ul.incidents #resolved { @for event in shown { (incident(event, &Mutes::default())) } }
        nav.row.pages aria-label="Pages" {
            @if filter.page > 1 { a href=(filter.link("incidents", filter.page - 1)) { "← Newer" } }
            @if resolved.len() > end { a href=(filter.link("incidents", filter.page + 1)) { "Older →" } }
        }
    };
    Ok(Page::new("Resolved incidents", body))
}

/// The incidents of each cause, in the order of each one's first.
pub(super) fn by_group(open: &[Event]) -> Vec<Vec<&Event>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for event in open {
        groups.entry(event.group_name()).or_default().push(event);
    }
    groups.into_values().collect()
}

/// One entry for the incidents of one cause, of which the worst is first.
pub(super) fn group(members: &[&Event], mutes: &Mutes) -> Markup {
    let [worst, _, ..] = members else {
        return incident(members[0], mutes);
    };
    let (tone, state) = parts::incident_state(worst);
    let acked = members
        .iter()
        .filter(|it| mutes.ack(&it.id).is_some())
        .count();
    let began = members.iter().map(|it| it.first_seen).min();
    html! {
        li.(tone.class()).quiet[worst.severity == Severity::Info] id=(worst.group_name()) {
            (tone.badge(state))
            div {
                p.row {
                    a.stretched href={ "groups/" (worst.group_name()) } { b { (worst.tool) " and " (members.len() - 1) " more" } ": " (worst.title) }
                    span.chip { (worst.env) }
                    @if acked > 0 { span.chip { (acked) " acknowledged" } }
                }
                (words(worst))
            }
            div.figures {
                p { b { (counted(members.len() as u64, "tool")) } }
                p.muted { "began " (when(began.unwrap_or(worst.first_seen))) }
            }
        }
    }
}

pub(super) fn incident(event: &Event, mutes: &Mutes) -> Markup {
    let (tone, state) = parts::incident_state(event);
    let is_open = event.event != EventKind::Resolved;
    html! {
        li.(tone.class()).quiet[!is_open || event.severity == Severity::Info] id={ "incident-" (event.id) } {
            (tone.badge(state))
            div {
                p.row {
                    a.stretched href={ "incidents/" (event.id) } { b { (event.tool) } ": " (event.title) }
                    span.chip { (event.env) }
                    @if event.drill { span.chip { "drill" } }
                    @if let Some(ack) = mutes.ack(&event.id) { span.chip { "acknowledged by " (ack.by) } }
                    @if is_open && mutes.silence(&event.tool, &event.env, clock::now()).is_some() { span.chip { "silenced" } }
                }
                (words(event))
            }
            div.figures {
                @if is_open && event.changed_calls > 0 { p { b { (percent(event.share())) } " of calls" } }
                p.muted { @if is_open { "began " (when(event.first_seen)) } @else { (when(event.at)) } }
            }
        }
    }
}

/// Why it ended, else what changed, else what its probes say.
fn words(event: &Event) -> Markup {
    let changes = event.changes.iter().take(3).map(ToString::to_string);
    let failures = event
        .probes
        .iter()
        .flat_map(|it| it.failures.first())
        .cloned();
    let words = match &event.resolution {
        Some(resolution) => resolution.clone(),
        None if event.changes.is_empty() => Vec::from_iter(failures.take(2)).join("; "),
        None => Vec::from_iter(changes).join("; "),
    };
    let more = event.changes.len().saturating_sub(3);
    html! { p.muted { (prose(&words)) @if event.resolution.is_none() && more > 0 { "; and " (more) " more" } } }
}
