//! The page that an alert links to: what changed, since when, for how many calls, whether it is
//! confirmed, and what to do now.

mod actions;
mod history;
mod shares;

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use maud::{Markup, html};

use super::frame::{Page, Shown};
use super::parts::{
    self, Tone, capitalized, card, count, counted, notice, prose, stat, tool_link, when,
};
use super::verdicts::verdicts;
use crate::alert::{Ack, Entry, Mutes, Silence, clock_time, errors, mutes, outbox, percent, span};
use crate::api::ApiError;
use crate::daemon::Daemon;
use crate::drift::{Change, Explanation, ToolKey};
use crate::incident::{Event, EventKind, ProbeOutcome, ProbeStatus, ToolDetail};
use crate::shape::time::Timestamp;
use crate::store::events;
use crate::wire::clock;

/// How many resolved incidents are searched for a newer one of the same tool.
const LATER_INCIDENTS: u32 = 200;

pub(crate) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/incidents/{id}", get(show))
        .merge(actions::routes())
}

/// All that is known of one incident.
struct Dossier {
    latest: Event,
    events: Vec<Event>,
    /// `None` once the tool has expired, and for a drill, whose calls are not among the tool's.
    tool: Option<ToolDetail>,
    /// The verdicts on its tool, while it is open.
    reasons: Option<Vec<Explanation>>,
    /// Whether its tool has had a newer incident.
    is_overtaken: bool,
    deliveries: Vec<Entry>,
    acks: Vec<Ack>,
    /// Those that covered its tool while it was open.
    silences: Vec<Silence>,
    /// The other open incidents of its group.
    fellows: usize,
    mutes: Mutes,
    now: Timestamp,
}

async fn show(State(daemon): State<Daemon>, Path(id): Path<String>) -> Shown {
    let dossier = Dossier::gather(&daemon, id).await?;
    let event = &dossier.latest;
    let (tone, state) = parts::incident_state(event);
    let body = html! {
        header.title #title {
            div {
                p.row {
                    (tone.badge(&state))
                    span.chip { (event.env) }
                    @if event.drill { span.chip { "drill: caused on purpose" } }
                }
                h1 { a href=(tool_link(&event.tool, &event.env)) { (event.tool) } ": " (dossier.title()) }
            }
        }
        @if let Some(why) = &event.resolution {
            (notice(Tone::Good, html! { "Resolved " (when(event.at)) ": " (prose(why)) }))
        }
        dl.stats #answers { (dossier.since()) (dossier.reach()) (dossier.confirmation()) (dossier.status()) }
        div.columns.mixed #details {
            div.stack { (dossier.changes()) (dossier.chart()) div #history { (dossier.history()) } @if let Some(reasons) = &dossier.reasons { (verdicts(reasons)) } }
            div.stack { (dossier.actions()) div #delivery { (dossier.deliveries()) } (dossier.callers()) }
        }
    };
    Ok(Page::new(
        format!("{}: {}", capitalized(&state), event.tool),
        body,
    ))
}

impl Dossier {
    async fn gather(daemon: &Daemon, id: String) -> Result<Self, ApiError> {
        let (latest, events) = daemon.find_incident(&id).await?;
        let (key, now) = (ToolKey::new(&latest.tool, &latest.env), clock::now());
        let known = daemon.view_of(key.clone(), move |engine, now| {
            engine
                .detail(&key, now)
                .zip(engine.explain(&key, &Default::default()))
        });
        let (tool, reasons) = known.await?.filter(|_| !latest.drill).unzip();
        let reasons = reasons.filter(|_| latest.event != EventKind::Resolved);
        let open = tool
            .as_ref()
            .and_then(|tool| tool.summary.incident.as_ref());
        let has_newer_open = open.is_some_and(|open| *open != id);
        let group = daemon
            .find_open(&latest.group_name(), None)
            .await
            .unwrap_or_default();
        let fellows = group.iter().filter(|other| other.id != id).count();
        let read = daemon.store.read(move |db| {
            let end = if latest.resolution.is_some() {
                latest.at
            } else {
                now
            };
            let mut silences = mutes::silences(db, latest.first_seen)?;
            silences.retain(|it| it.at <= end && it.covers(&latest.tool, &latest.env));
            let is_newer = |other: &Event| {
                (&other.tool, &other.env) == (&latest.tool, &latest.env)
                    && other.at > latest.at
                    && !other.drill
            };
            Ok(Self {
                is_overtaken: has_newer_open
                    || events::resolved(db, LATER_INCIDENTS)?.iter().any(is_newer),
                deliveries: outbox::of_incident(db, &id)?,
                acks: mutes::acks(db, &id)?,
                mutes: mutes::active(db, now)?,
                silences,
                fellows,
                latest,
                events,
                tool,
                reasons,
                now,
            })
        });
        Ok(read.await?)
    }

    fn is_open(&self) -> bool {
        self.latest.event != EventKind::Resolved
    }

    fn end(&self) -> Timestamp {
        if self.is_open() {
            self.now
        } else {
            self.latest.at
        }
    }

    /// An incident that is over goes by what it was at its worst.
    fn title(&self) -> &str {
        let alerts = self
            .events
            .iter()
            .filter(|event| event.event != EventKind::Resolved);
        let worst = alerts
            .rev()
            .max_by_key(|event| event.severity)
            .filter(|_| !self.is_open());
        &worst.unwrap_or(&self.latest).title
    }

    /// The latest event that describes the drift, which an accepted or ended incident no longer does.
    fn drift(&self) -> &Event {
        let mut newest_first = [&self.latest].into_iter().chain(self.events.iter().rev());
        newest_first
            .find(|event| !event.changes.is_empty())
            .unwrap_or(&self.latest)
    }

    fn failing_probes(&self) -> impl Iterator<Item = &ProbeStatus> {
        self.latest
            .probes
            .iter()
            .filter(|probe| self.is_open() && probe.outcome != ProbeOutcome::Passed)
    }

    /// The runs that its events report as not passing, oldest first.
    fn probe_failures(&self) -> impl Iterator<Item = &ProbeStatus> {
        let probes = self
            .events
            .iter()
            .chain([&self.latest])
            .flat_map(|event| &event.probes);
        probes.filter(|probe| probe.outcome != ProbeOutcome::Passed)
    }

    fn since(&self) -> Markup {
        let began = self.latest.first_seen;
        match self.is_open() {
            true => stat("Began", when(began), clock_time(began)),
            false => stat(
                "Lasted",
                span(self.end().since(began)),
                format!("from {}", clock_time(began)),
            ),
        }
    }

    fn reach(&self) -> Markup {
        let drift = self.drift();
        match drift.changed_calls {
            0 => stat("Affected", "No calls", "no changed response was seen"),
            calls if self.is_open() && !self.latest.changes.is_empty() => stat(
                "Affected",
                percent(drift.share()),
                format!("since it began, {} so far", counted(calls, "call")),
            ),
            calls if drift.resolution.is_some() && drift.share_since > 0.0 => stat(
                "Affected",
                counted(calls, "call"),
                format!("{} while it lasted", percent(drift.share_since)),
            ),
            calls => stat(
                "Affected",
                format!("{}+ calls", count(calls)),
                format!("as counted at {}", clock_time(drift.at)),
            ),
        }
    }

    fn confirmation(&self) -> Markup {
        let failed = self
            .probe_failures()
            .filter(|probe| probe.outcome == ProbeOutcome::Failed)
            .last();
        let mut probes = self.latest.probes.iter();
        let failing = probes.find(|probe| probe.outcome == ProbeOutcome::Failed);
        let (answer, why) = match (failing.or(failed), self.latest.probes.first()) {
            (Some(probe), _) if failing.is_none() => (
                html! { "Earlier" },
                html! { "probe " (probe.name) " failed " (when(probe.at)) ", but not in its last run" },
            ),
            (Some(probe), _) => (
                html! { span.mark.bad { "Yes" } },
                html! { "probe " (probe.name) " failed " (when(probe.at)) },
            ),
            (None, Some(probe)) if probe.outcome == ProbeOutcome::Passed => (
                html! { "No" },
                html! { "probe " (probe.name) " passed " (when(probe.at)) },
            ),
            (None, Some(probe)) => (
                html! { "No" },
                html! { "probe " (probe.name) " gets no answer" },
            ),
            (None, None) => (html! { "No" }, html! { "no probe has checked this tool" }),
        };
        stat("Confirmed", answer, why)
    }

    fn status(&self) -> Markup {
        let event = self.drift();
        let latency = event
            .latency_delta
            .map(|delta| format!("median latency {:+.1}%", delta * 100.0));
        let latency = latency.unwrap_or("no latency to compare".into());
        let causes = errors(&self.latest);
        if self.is_open() {
            let detail = Vec::from_iter(causes.into_iter().chain([latency])).join("; ");
            return stat("Failed calls", percent(self.latest.error_rate), detail);
        }
        match (causes, self.latest.group.is_empty()) {
            // Release 0.1 kept only the share at its last alert.
            (None, true) => stat("Failed calls", percent(event.error_rate), latency),
            (causes, _) => stat(
                "Failed calls",
                count(self.latest.errors.values().sum()),
                causes.unwrap_or("while it lasted".into()),
            ),
        }
    }

    fn changes(&self) -> Markup {
        let shown = &self.latest.changes;
        let mut ended: Vec<&Change> = Vec::new();
        for change in self.events.iter().flat_map(|event| &event.changes) {
            if !shown
                .iter()
                .chain(ended.iter().copied())
                .any(|it| it.is_same(change))
            {
                ended.push(change);
            }
        }
        let mut recovered = indexmap::IndexMap::new();
        recovered.extend(self.probe_failures().map(|probe| (&probe.name, probe)));
        recovered.retain(|name, _| self.failing_probes().all(|it| it.name != **name));
        let mut newest_first = [&self.latest].into_iter().chain(self.events.iter().rev());
        let drift = newest_first
            .find(|it| !it.diff.is_empty())
            .unwrap_or(&self.latest);
        card(
            "What changed",
            html! {
                ul.changes {
                    @for change in shown { li { (prose(&change.to_string())) (evidence(change)) } }
                    @for change in &ended { li { (prose(&change.to_string())) " " span.chip { "ended" } } }
                    @for probe in recovered.values() {
                        li {
                            "probe " b { (probe.name) } " did not pass " (when(probe.at))
                            @for failure in &probe.failures { small { (prose(failure)) } }
                        }
                    }
                    @for probe in self.failing_probes() {
                        li {
                            "probe " b { (probe.name) } @if probe.outcome == ProbeOutcome::Failed { " fails" } @else { " gets no answer" }
                            @for failure in &probe.failures { small { (prose(failure)) } }
                        }
                    }
                }
                @if shown.is_empty() && ended.is_empty() { p.muted { "Only a probe has seen this so far." } }
                @if !drift.diff.is_empty() {
                    (parts::diff(&drift.diff))
                    p.muted { small {
                        "− the old shape"
                        @if drift.baseline_share > 0.0 { ", " (percent(drift.baseline_share)) " of the baseline" }
                        " · + the commonest changed one"
                    } }
                }
            },
        )
    }

    fn callers(&self) -> Markup {
        let drift = self.drift();
        card(
            "Affected agents and traces",
            html! {
                dl.facts {
                    @for (name, field, items) in [("Agents", "agent", &drift.agents), ("Traces", "trace_id", &drift.trace_ids)] {
                        dt { (name) }
                        dd.row {
                            @for item in items { code.copy { (item) } }
                            @if items.is_empty() { span.muted { "No changed call came with " code { (field) } "." } }
                        }
                    }
                }
            },
        )
    }
}

fn evidence(change: &Change) -> Markup {
    html! {
        @if !change.breaking { " " span.chip { "harmless" } }
        @if let Some(seen) = change.evidence {
            small {
                (count(seen.since.count)) " of " (count(seen.since.of)) " checked since it began; "
                (count(seen.before.count)) " of " (count(seen.before.of)) " before"
            }
        }
    }
}
