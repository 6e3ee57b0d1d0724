//! What happened in an incident, and whether people were told.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};

use super::Dossier;
use crate::alert::{Entry, State, clock_time};
use crate::dashboard::parts::{Tone, capitalized, card, counted, incident_state, prose, when};
use crate::shape::time::Timestamp;

const MOST_STEPS: usize = 30;

impl Dossier {
    pub(super) fn history(&self) -> Markup {
        let began = self.latest.first_seen;
        let mut steps: Vec<(Timestamp, Tone, String)> =
            vec![(began, Tone::Plain, "first seen".into())];
        let decisions = self.tool.iter().flat_map(|tool| &tool.decisions);
        let decisions = decisions.filter(|decision| (began..=self.end()).contains(&decision.at));
        steps.extend(decisions.map(|decision| {
            (
                decision.at,
                Tone::Plain,
                format!("{} ({})", decision.what, decision.by),
            )
        }));
        steps.extend(
            self.acks
                .iter()
                .map(|ack| (ack.at, Tone::Plain, format!("acknowledged by {}", ack.by))),
        );
        for silence in &self.silences {
            let why = silence.reason.as_ref().map(|it| format!(": {it}"));
            let words = format!(
                "silenced by {}, for {}{}",
                silence.by,
                silence.scope(),
                why.unwrap_or_default()
            );
            steps.push((silence.at, Tone::Plain, words));
            let end = match &silence.lifted_by {
                Some(by) => format!("silence lifted by {by}"),
                None => "silence ended".into(),
            };
            steps.extend((silence.until <= self.end()).then_some((
                silence.until,
                Tone::Plain,
                end,
            )));
        }
        steps.extend(self.events.iter().map(|event| {
            let (tone, state) = incident_state(event);
            let words = match &event.resolution {
                Some(why) => format!("resolved: {why}"),
                None => format!("{}, {state}: {}", event.event, event.title),
            };
            (event.at, tone, words)
        }));
        steps.reverse();
        steps.sort_by_key(|(at, ..)| Reverse(*at));
        card(
            "Timeline",
            html! {
                ol.timeline {
                    @for (at, tone, words) in steps.iter().take(MOST_STEPS) {
                        li {
                            span.(tone.class()) aria-hidden="true" { (tone.sign()) }
                            span { (prose(&capitalized(words))) }
                            time.muted datetime=(at) { (clock_time(*at)) }
                        }
                    }
                }
                @if steps.len() > MOST_STEPS { p.muted { "and " (steps.len() - MOST_STEPS) " earlier" } }
            },
        )
    }

    pub(super) fn deliveries(&self) -> Markup {
        let mut by_sink = BTreeMap::<&str, Vec<&Entry>>::new();
        for entry in &self.deliveries {
            by_sink.entry(&entry.sink).or_default().push(entry);
        }
        card(
            "Delivery",
            html! {
                @if by_sink.is_empty() { p.muted { "No sink in " code { "alerts/" } " takes this incident. It is in the daemon's log." } }
                ul.list { @for (sink, entries) in by_sink { li { b { (sink) } (delivery(&entries)) } } }
            },
        )
    }
}

/// The entry that holds up the others, else the latest.
fn delivery(entries: &[&Entry]) -> Markup {
    let entry = entries
        .iter()
        .find(|entry| entry.is_pending())
        .unwrap_or(&entries[entries.len() - 1]);
    let what = if entry.reminder > 0 {
        "reminder".into()
    } else {
        incident_state(&entry.event).1
    };
    let (tone, how) = match entry.state {
        State::Sent => (Tone::Good, "sent".into()),
        State::Digested => (Tone::Good, "sent in a digest".into()),
        State::Pending if entry.was_tried() => (
            Tone::Bad,
            format!(
                "not sent after {}, the last",
                counted(entry.attempts.into(), "attempt")
            ),
        ),
        State::Pending => (Tone::Info, "waiting, queued".into()),
        State::Skipped => (Tone::Plain, "skipped".into()),
        State::Failed => (Tone::Bad, "refused".into()),
    };
    html! {
        div {
            (tone.mark(html! { span { (what) ": " (how) " " (when(entry.at)) } }))
            @if let Some(note) = &entry.note { small { (note) } }
        }
    }
}
