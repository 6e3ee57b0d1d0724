//! Gives incidents that begin together, and share a server or a change, one group.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::GROUP_PREFIX;
use super::{Engine, Event, EventKind, Severity, Upgrade};
use crate::drift::{ChangeKind, ToolKey};
use crate::shape::time::{MINUTE, Timestamp};

/// Tools are called and probed at different rates, so one cause reaches them minutes apart.
const TOGETHER: Duration = MINUTE.saturating_mul(10);

/// How a tool's latest incident began. It outlasts the incident, so that a group is the same
/// however the calls were batched.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Onset {
    incident: String,
    group: String,
    at: Timestamp,
    /// Whether it was more than info. An outage has nothing to do with yesterday's new field.
    is_grave: bool,
    /// Keyed hashes, since a probe's address may be a secret.
    causes: BTreeSet<String>,
}

impl Onset {
    fn is_with(&self, other: &Self) -> bool {
        self.at.since(other.at).max(other.at.since(self.at)) <= TOGETHER
            && self.is_grave == other.is_grave
            && !self.causes.is_disjoint(&other.causes)
    }
}

impl Engine {
    /// Sets the group of each event. They are taken in the order of their times.
    pub(super) fn group<'a>(&mut self, events: impl IntoIterator<Item = &'a mut Event>) {
        let mut events = Vec::from_iter(events);
        events.sort_by_key(|event| event.at);
        for event in events {
            let key = ToolKey::new(&event.tool, &event.env);
            let onset = self.onset(&key, event);
            let (Some(onset), Some(tool)) = (onset, self.tools.get_mut(&key)) else {
                continue;
            };
            event.group.clone_from(&onset.group);
            let open = tool.record.incident.as_mut().map(|it| &mut it.latest);
            if let Some(open) = open.filter(|open| open.id == event.id) {
                open.group.clone_from(&onset.group);
            }
            (tool.record.onset, tool.unsaved.record) = (Some(onset), true);
        }
    }

    /// An incident finds its group when it opens, and again when it first becomes more than info.
    fn onset(&self, key: &ToolKey, event: &Event) -> Option<Onset> {
        let is_grave = event.severity > Severity::Info;
        let known = self.tools.get(key)?.record.onset.as_ref();
        let known = known.filter(|onset| onset.incident == event.id);
        let begins = match event.event {
            EventKind::Opened => true,
            EventKind::Escalated => known.is_some_and(|onset| !onset.is_grave),
            EventKind::Updated | EventKind::Resolved => false,
        };
        if !begins {
            return known.cloned();
        }
        let mut onset = Onset {
            incident: event.id.clone(),
            group: format!("{GROUP_PREFIX}{}", event.id),
            at: event.at,
            is_grave,
            causes: self.causes(key, event),
        };
        let others = || {
            let others = self.tools.values().filter(|tool| tool.key != *key);
            others.filter_map(|tool| tool.record.onset.as_ref())
        };
        let fellows = others().filter(|other| other.is_with(&onset));
        if let Some(first) = fellows.min_by_key(|other| other.at) {
            onset.group.clone_from(&first.group);
        } else if known.is_some() && others().any(|other| other.group == onset.group) {
            // The group that it founded while it was harmless stays with the others.
            onset.group += &format!("-{}", event.sequence);
        }
        Some(onset)
    }

    fn causes(&self, key: &ToolKey, event: &Event) -> BTreeSet<String> {
        let probed = self.settings.servers.get(key).into_iter().flatten();
        let heard = self.tools[key].record.probes.servers();
        let servers = probed.map(String::as_str).chain(heard);
        let servers = servers.chain(host_in(&key.tool));
        let gravest = event.changes.iter().find(|it| !Upgrade::is(it));
        let change = gravest.map(|change| match change.kind {
            ChangeKind::Failing => format!("failing with {:?}", event.commonest_error()),
            ChangeKind::Silent => "silent".into(),
            _ => change.to_string(),
        });
        let hashed = |cause: String| {
            let cause = format!("{}\n{cause}", key.env);
            blake3::keyed_hash(&self.settings.secret, cause.as_bytes()).to_hex()[..12].to_owned()
        };
        let servers = servers.map(|server| format!("server {server}"));
        servers.chain(change).map(hashed).collect()
    }
}

/// The host in a name such as `GET api.example.com/items`.
fn host_in(tool: &str) -> Option<&str> {
    let (host, _) = tool.split_once(' ')?.1.split_once('/')?;
    host.contains(['.', ':']).then_some(host)
}
