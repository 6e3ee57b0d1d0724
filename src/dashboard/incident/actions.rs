//! What a person can do about an incident: the buttons, and the routes that they post to.

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Redirect;
use axum::routing::post;
use maud::{Markup, html};

use super::Dossier;
use crate::alert::Silence;
use crate::api::ApiError;
use crate::api::decisions::Accept;
use crate::chaos::rehearse::{Rehearsal, to_rehearse};
use crate::daemon::Daemon;
use crate::dashboard::form::{Done, Form, button, confirmed};
use crate::dashboard::parts::{Tone, card, counted, notice, prose, tool_link, when};
use crate::drift::ChangeKind;
use crate::incident::{EventKind, ProbeOutcome};

const SILENCES: [(&str, &str); 5] = [
    ("1h", "1 hour"),
    ("4h", "4 hours"),
    ("12h", "12 hours"),
    ("1d", "1 day"),
    ("7d", "7 days"),
];

pub(crate) fn routes() -> Router<Daemon> {
    Router::new().route("/incidents/{id}/{action}", post(act))
}

async fn act(
    State(daemon): State<Daemon>,
    Path((id, action)): Path<(String, String)>,
    form: Form,
) -> Done {
    form.once(carry_out(&daemon, &id, &action, &form)).await
}

async fn carry_out(daemon: &Daemon, id: &str, action: &str, form: &Form) -> Done {
    let (incident, _) = daemon.find_incident(id).await?;
    // Otherwise this would reach whichever incident its tool has now.
    if action != "lift" && (incident.drill || incident.event == EventKind::Resolved) {
        return Err(ApiError::conflict("This incident is over, or is only a drill.").into());
    }
    let (env, by) = (Some(incident.env.clone()), form.by.clone());
    match action {
        "ack" => drop(daemon.ack(vec![incident.clone()], by).await?),
        "silence" => {
            let duration = form.required::<humantime::Duration>("duration")?.into();
            let (tool, reason) = (incident.tool, form.text("reason"));
            daemon.silence(tool, env, duration, reason, by).await?;
        }
        "lift" => drop(daemon.lift(form.required("silence")?, None, by).await?),
        "accept" => {
            // Naming the changes keeps one that came after the page was read from being accepted.
            let only = form.all("only")?;
            if only.is_empty() {
                return Err(ApiError::bad_request("Tick at least one change to accept.").into());
            }
            let accept = Accept {
                env,
                by,
                only,
                ..Accept::default()
            };
            accept.apply(daemon, &incident.tool).await?;
        }
        _ => return Err(ApiError::not_found("An incident has no such action.").into()),
    }
    Ok(Redirect::to(&format!("incidents/{}", incident.id)))
}

impl Dossier {
    fn route(&self, action: &str) -> String {
        format!("incidents/{}/{action}", self.latest.id)
    }

    pub(super) fn actions(&self) -> Markup {
        let event = &self.latest;
        if event.drill {
            return card(
                "What to do",
                html! { p { "Nothing: this is a drill. Its results are under " a href="chaos" { "Chaos" } "." } },
            );
        }
        let step = |id: &str, control: Markup, why: &str| html! { li id=(id) { (control) p.muted { (why) } } };
        let silence = self.mutes.silence(&event.tool, &event.env, self.now);
        card(
            "What to do",
            html! {
                (self.advice())
                ul.steps #steps {
                    @if self.is_open() {
                        (step("ack", self.ack_control(), "Say that you are on it. Reminders stop until it gets worse."))
                    }
                    @if self.is_open() || silence.is_some() {
                        (step("silence", self.silence_control(silence), "Hold back this tool's alerts for a while."))
                    }
                    @if self.is_open() && !event.changes.is_empty() {
                        (step("accept", self.accept_control(), match self.failing_probes().next() {
                            Some(_) => "This alone will not end it: a probe does not pass.",
                            None => "If it is intended, and your agents cope with it.",
                        }))
                }
                @if Rehearsal::of(&to_rehearse(event, &self.events)).is_ok() {
                    @let download = html! { a.button href={ "v1/incidents/" (event.id) "/scenario" } download { "Download the scenario" } };
                    @let download = html! { (download) p { code.copy { "shapewatch chaos rehearse " (event.id) " --out scenario.yaml" } } p { code.copy { "shapewatch chaos run --scenarios scenario.yaml -- YOUR_AGENT" } } };
                    (step("rehearse", download, "Prove a fix: it injects this same change in staging."))
                }
                }
            },
        )
    }

    /// Says what is left to do once the changes are accepted.
    fn advice(&self) -> Markup {
        let mut accepted = self.tool.iter().flat_map(|tool| &tool.accepted);
        let accepted =
            accepted.rfind(|rule| (self.latest.first_seen..=self.end()).contains(&rule.at));
        let tool = tool_link(&self.latest.tool, &self.latest.env);
        let is_address = |text: &str| text.starts_with("https://") || text.starts_with("http://");
        html! {
            @if let Some(owner) = &self.latest.owner { p { "Owner: " b { (owner) } } }
            @if let Some(runbook) = &self.latest.runbook {
                p { "Runbook: " @if is_address(runbook) { a href=(runbook) { (runbook) } } @else { (runbook) } }
            }
            @if self.fellows > 0 {
                p { a href={ "groups/" (self.latest.group_name()) } { (counted(self.fellows as u64, "other open incident")) " with the same cause" } }
            }
            @if let Some(rule) = accepted {
                (notice(Tone::Good, html! {
                    "Accepted by " (rule.by) " " (when(rule.at)) ". Undo that, or retire the old shape, on "
                    a href=(tool) { "the tool's page" } "."
                }))
            } @else if !self.is_open() {
                p { "It is over." }
            }
            @if let (Some(probe), true) = (self.failing_probes().next(), self.latest.changes.is_empty()) {
                (notice(Tone::Warn, html! {
                    "It stays open until probe " b { (probe.name) } " passes."
                    @if probe.outcome == ProbeOutcome::Failed {
                        " If the tool is right, edit the probe. With " code { "any_of" } " both shapes pass."
                    }
                }))
            }
        }
    }

    fn ack_control(&self) -> Markup {
        match self.mutes.ack(&self.latest.id) {
            Some(ack) => Tone::Good.mark(html! { "Acknowledged by " (ack.by) " " (when(ack.at)) }),
            None => {
                html! { form method="post" action=(self.route("ack")) { button.primary { "Acknowledge" } } }
            }
        }
    }

    fn silence_control(&self, silence: Option<&Silence>) -> Markup {
        if let Some(silence) = silence {
            return html! {
                div.row {
                    (Tone::Info.mark(html! { "Silenced by " (silence.by) ", ends " (when(silence.until)) }))
                    @let lift = |label| button(label, &self.route("lift"), &[("silence", &silence.id)]);
                    @if silence.tool == self.latest.tool && silence.env.is_some() { (lift("Lift")) } @else {
                        (confirmed("Lift", html! {
                            p { "This silence covers " b { (silence.scope()) } ". Lifting it ends it for all of that." }
                            (lift("Lift it for all"))
                        }))
                    }
                }
            };
        }
        confirmed(
            "Silence",
            html! {
                form.stack method="post" action=(self.route("silence")) {
                    label { "For" select name="duration" { @for (value, name) in SILENCES { option value=(value) { (name) } } } }
                    label { "Reason (optional)" input name="reason" maxlength="120" autocomplete="off"; }
                    button.primary { "Start the silence" }
                }
            },
        )
    }

    fn accept_control(&self) -> Markup {
        let changes = &self.latest.changes;
        let is_of_calls = |kind| matches!(kind, ChangeKind::Failing | ChangeKind::Silent);
        confirmed(
            "Accept the change",
            html! {
                form.stack method="post" action=(self.route("accept")) {
                    @for change in changes {
                        label.check { input type="checkbox" name="only" value=(change.id()) checked; span { (prose(&change.to_string())) } }
                    }
                    p.muted {
                        @if changes.iter().any(|it| !is_of_calls(it.kind)) { "Old and new responses may then come in any mix. You can undo that." }
                        @if changes.iter().any(|it| is_of_calls(it.kind)) { " Failures or silence become the new normal, which cannot be undone." }
                        @if self.failing_probes().next().is_some() { " A failing probe keeps the incident open." }
                    }
                    button.primary { "Accept these" }
                }
            },
        )
    }
}
