//! One tool's entries in one sink's queue, and what silences and flapping do to them.
//!
//! While a thread is held, only each incident's latest event waits. So the end of a hold tells
//! the sink how things stand, and not all that happened meanwhile.

use std::collections::BTreeSet;
use std::time::Duration;

use super::entry::elapsed;
use super::mutes::has_new_change;
use super::{Alert, Entry, Mutes, State};
use crate::incident::Event;
use crate::shape::time::{HOUR, Timestamp};

/// A tool that got better this often within an hour is flapping.
const FLAPS: usize = 3;
/// A flapping tool has to keep its state this long before a sink hears of it.
const CALM: Duration = Duration::from_secs(15 * 60);
const LONGEST_DAMPING: Duration = Duration::from_secs(4 * 3600);
/// Alertmanager asks for the end of an alert to be repeated this long, in case it restarts.
const ENDS_REPEATED: Duration = Duration::from_secs(5 * 60);

/// Oldest first, and never empty.
pub(super) struct Thread(pub Vec<Entry>);

#[derive(Clone, Copy)]
enum Hold {
    Silenced,
    Flapping,
}

impl Thread {
    pub(crate) fn latest(&self) -> &Entry {
        &self.0[self.0.len() - 1]
    }

    pub(crate) fn last_delivered(&self) -> Option<&Entry> {
        self.0.iter().rfind(|entry| entry.is_delivered())
    }

    fn pending(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let entries = self.0.iter().enumerate();
        entries.filter(|(_, entry)| entry.is_pending())
    }

    /// What the sink may last have heard of the same incident, before the entry at `index`.
    fn heard_before(&self, index: usize) -> Option<&Entry> {
        let incident = &self.0[index].event.id;
        let mut earlier = self.0[..index].iter();
        earlier.rfind(|entry| entry.event.id == *incident && entry.was_tried())
    }

    fn hold(&self, mutes: &Mutes, now: Timestamp) -> Option<Hold> {
        let Event { tool, env, .. } = &self.latest().event;
        match mutes.silence(tool, env, now) {
            Some(_) => Some(Hold::Silenced),
            None => self.is_damped(now).then_some(Hold::Flapping),
        }
    }

    /// Only good news and repeats are damped: a sink is never left thinking that all is well.
    fn is_damped(&self, now: Timestamp) -> bool {
        let latest = &self.latest().event;
        let Some(told) = self.last_delivered().filter(|told| !told.resolves()) else {
            return false;
        };
        let recoveries = self.0.array_windows().filter(|[before, entry]| {
            let fell =
                entry.event.id == before.event.id && entry.event.severity < before.event.severity;
            (entry.resolves() || fell) && latest.at.since(entry.event.at) < HOUR
        });
        !latest.drill
            && elapsed(latest.at, now) < CALM
            && elapsed(told.at, now) < LONGEST_DAMPING
            && recoveries.count() >= FLAPS
            && !self
                .pending()
                .any(|(_, entry)| entry.reminder > 0 || is_worse(entry, told))
    }

    /// The entries that nothing holds back, in order, unless the first one waits for a retry.
    pub(crate) fn ready(&self, mutes: &Mutes, now: Timestamp) -> Vec<usize> {
        if self.pending().next().is_none() {
            return Vec::new();
        }
        let hold = self.hold(mutes, now);
        let free = self.pending().filter(|(index, entry)| match hold {
            None => true,
            // What a sink has opened, it gets to close.
            Some(Hold::Silenced) => entry.resolves() && self.heard_before(*index).is_some(),
            Some(Hold::Flapping) => false,
        });
        let free: Vec<_> = free.map(|(index, _)| index).collect();
        match free.first() {
            Some(&first) if self.0[first].is_due(now) => free,
            _ => Vec::new(),
        }
    }

    /// Skips the entries that are no longer worth sending, and returns them.
    pub(crate) fn skip_stale(&mut self, mutes: &Mutes, now: Timestamp) -> Vec<Entry> {
        let pending: Vec<_> = self.pending().map(|(index, _)| index).collect();
        let hold = pending.first().and_then(|_| self.hold(mutes, now));
        let mut skipped = Vec::new();
        for index in pending {
            if let Some(why) = self.why_stale(index, hold, mutes) {
                let entry = &mut self.0[index];
                (entry.state, entry.at, entry.note) = (State::Skipped, now, Some(why.into()));
                skipped.push(entry.clone());
            }
        }
        skipped
    }

    fn why_stale(&self, index: usize, hold: Option<Hold>, mutes: &Mutes) -> Option<&'static str> {
        let entry = &self.0[index];
        let next = self.0.get(index + 1);
        let overtaken = next.is_some_and(|next| next.event.id == entry.event.id);
        if entry.reminder > 0 && (overtaken || mutes.ack(&entry.event.id).is_some()) {
            return Some("no longer needed");
        }
        let why = match hold? {
            Hold::Silenced => "silenced",
            Hold::Flapping => "flapping",
        };
        let says_nothing = match self.heard_before(index) {
            None => entry.resolves(),
            Some(heard) => {
                heard.is_delivered()
                    && !entry.resolves()
                    && entry.event.severity == heard.event.severity
                    && !is_worse(entry, heard)
            }
        };
        (overtaken || says_nothing).then_some(why)
    }

    /// The open incident's last entry, if the sink has heard nothing of it for `every`.
    pub(crate) fn overdue(&self, every: Duration, mutes: &Mutes, now: Timestamp) -> Option<&Entry> {
        let latest = self.latest();
        let heard = self.0.iter().rfind(|entry| entry.was_tried())?;
        let is_overdue = elapsed(heard.at, now) >= every
            && !latest.resolves()
            && !latest.event.drill
            && self.pending().next().is_none()
            && mutes.ack(&latest.event.id).is_none()
            && self.hold(mutes, now).is_none();
        is_overdue.then_some(latest)
    }

    pub(crate) fn alert(&self, index: usize) -> Alert {
        Alert {
            event: self.0[index].event.clone(),
            reminder: self.0[index].reminder,
            previous: self.heard_before(index).map(|heard| heard.event.severity),
            page: self.page(index).into(),
            beside: Vec::new(),
        }
    }

    /// The group that the incident of the entry at `index` had in its first entry.
    pub(crate) fn page(&self, index: usize) -> &str {
        let event = &self.0[index].event;
        let first = self.0.iter().find(|entry| entry.event.id == event.id);
        first.map_or(event, |entry| &entry.event).group_key()
    }

    /// What the sink last heard of this tool, if that is an open incident on this page.
    pub(crate) fn open_on(&self, page: &str) -> Option<&Event> {
        let index = self.0.iter().rposition(Entry::is_delivered)?;
        let entry = &self.0[index];
        (!entry.resolves() && self.page(index) == page).then_some(&entry.event)
    }

    /// How each incident stands for the sink, once for every severity that it lately left.
    pub(crate) fn repeats(&self, now: Timestamp) -> Vec<Alert> {
        let delivered = (0..self.0.len()).filter(|&index| self.0[index].is_delivered());
        let delivered: Vec<_> = delivered.collect();
        let mut repeats = Vec::new();
        for incident in delivered.chunk_by(|&a, &b| self.0[a].event.id == self.0[b].event.id) {
            let last = &self.0[incident[incident.len() - 1]];
            let mut left: BTreeSet<_> = (incident.iter())
                .filter(|&&index| elapsed(self.0[index].at, now) <= ENDS_REPEATED)
                .filter_map(|&index| Some(self.heard_before(index)?.event.severity))
                .collect();
            if left.is_empty() && !last.resolves() {
                left.insert(last.event.severity);
            }
            repeats.extend(left.into_iter().map(|severity| Alert {
                previous: Some(severity),
                page: self.page(incident[0]).into(),
                ..last.event.clone().into()
            }));
        }
        repeats
    }
}

fn is_worse(entry: &Entry, than: &Entry) -> bool {
    entry.event.severity > than.event.severity || has_new_change(&entry.event, &than.event.changes)
}
