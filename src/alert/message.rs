//! What a sink is handed: one alert, or several as a digest.

use super::Wording;
use crate::drift::{Change, ChangeKind};
use crate::incident::{Event, EventKind, Severity};
use crate::shape::time::Timestamp;
use crate::shape::{Path, Step};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alert {
    pub event: Event,
    /// 0 for the event itself, then 1, 2, ... for its reminders.
    pub reminder: u32,
    /// The severity that this sink last heard for the incident.
    pub previous: Option<Severity>,
    /// The incident's group when this sink first heard of it, which names its page there for good.
    pub page: String,
    /// For a sink with one page for each group: the other open incidents that it has heard of.
    pub beside: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// Never empty, and in order within each tool.
    pub alerts: Vec<Alert>,
    /// The time of this attempt.
    pub at: Timestamp,
    /// The dashboard's address, for links.
    pub dashboard: Option<String>,
}

impl From<Event> for Alert {
    fn from(event: Event) -> Self {
        Self {
            page: event.group_key().into(),
            event,
            ..Self::default()
        }
    }
}

impl Alert {
    /// The same on every attempt, from any daemon.
    pub fn id(&self) -> String {
        let Event { id, sequence, .. } = &self.event;
        match self.reminder {
            0 => format!("{id}-{sequence}"),
            reminder => format!("{id}-{sequence}-r{reminder}"),
        }
    }

    /// A made-up incident, for trying a sink: its opening and its resolution.
    pub(crate) fn samples(env: &str, now: Timestamp) -> [Self; 2] {
        let field = |name: &str| Path::root().join(Step::Key(name.into()));
        let opened = Event {
            id: format!("{:016x}", now.millis()),
            sequence: 1,
            tool: "sample_tool".into(),
            env: env.into(),
            at: now,
            first_seen: now,
            title: "test alert, nothing is wrong".into(),
            baseline_share: 1.0,
            window_share: 0.5,
            share_since: 0.5,
            changed_calls: 5,
            status: "success".into(),
            changes: vec![Change {
                to: Some(field("stock")),
                ..Change::new(ChangeKind::Renamed, field("quantity"))
            }],
            diff: vec!["-$.quantity:number".into(), "+$.stock:number".into()],
            drill: true,
            ..Event::default()
        };
        let resolved = Event {
            event: EventKind::Resolved,
            sequence: 2,
            resolution: Some("the test is over".into()),
            ..opened.clone()
        };
        [opened.into(), resolved.into()]
    }
}

impl Message {
    /// The only alert, for sinks that take no digests.
    pub fn first(&self) -> &Alert {
        &self.alerts[0]
    }

    pub fn id(&self) -> String {
        match self.alerts.as_slice() {
            [alert] => alert.id(),
            alerts => {
                let ids: Vec<_> = alerts.iter().map(Alert::id).collect();
                let hash = blake3::hash(ids.join(" ").as_bytes());
                format!("digest-{}", &hash.to_hex()[..24])
            }
        }
    }

    /// How the page of a group reads after this message. It is resolved with its last incident.
    pub(crate) fn page(&self) -> (&Event, Wording) {
        let news = self.alerts.iter().map(|alert| &alert.event);
        let all = news.chain(&self.first().beside);
        let mut open = Vec::from_iter(all.filter(|it| it.event != EventKind::Resolved));
        open.sort_by_key(|it| (std::cmp::Reverse(it.severity), it.first_seen));
        let dashboard = self.dashboard.as_deref();
        let alone = |event: &Event| {
            let alert = self.alerts.iter().find(|alert| alert.event.id == event.id);
            Wording::of_alert(alert.unwrap_or(&event.clone().into()), dashboard)
        };
        match open.as_slice() {
            [] => (&self.first().event, alone(&self.first().event)),
            [only] => (only, alone(only)),
            [worst, ..] => (worst, Wording::of_group(&open, dashboard)),
        }
    }

    pub fn wording(&self) -> Wording {
        let dashboard = self.dashboard.as_deref();
        match self.alerts.as_slice() {
            [alert] => Wording::of_alert(alert, dashboard),
            alerts => Wording::of_digest(alerts, dashboard),
        }
    }
}
