//! Decides what one sink is sent, and when: order, retries, reminders and digests.
//!
//! No I/O and no clock. All that must outlive a daemon is in the entries, so any daemon that
//! loads them carries on where another stopped.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::entry::{backoff, elapsed};
use super::thread::Thread;
use super::{Alert, Entry, Failure, Mutes, Retry, Route, State};
use crate::incident::{Event, EventKind, Severity};
use crate::shape::time::Timestamp;

/// So many tools may each have a message of their own before digests begin.
const BURST: usize = 3;
const BURST_PERIOD: Duration = Duration::from_secs(600);
/// The wait for a first digest. It doubles with each further one, four times.
const GATHER: Duration = Duration::from_secs(10);

pub struct Queue {
    route: Route,
    threads: BTreeMap<ThreadKey, Thread>,
    last_attempt: Timestamp,
    /// How long nothing is sent after the last attempt.
    pause: Duration,
    failures: u32,
    refreshed: Timestamp,
}

type ThreadKey = (String, String, bool);

fn thread_key(event: &Event) -> ThreadKey {
    (event.tool.clone(), event.env.clone(), event.drill)
}

impl Queue {
    pub fn new(route: Route) -> Self {
        Self {
            route,
            threads: BTreeMap::new(),
            last_attempt: Timestamp::default(),
            pause: Duration::ZERO,
            failures: 0,
            refreshed: Timestamp::default(),
        }
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    /// Replaces all entries with these, which may come in any order.
    pub fn load(&mut self, mut entries: Vec<Entry>) {
        let mut began = HashMap::new();
        for Entry { event, .. } in &entries {
            let earliest = began.entry(event.id.clone()).or_insert(event.at);
            *earliest = event.at.min(*earliest);
        }
        // An open incident is its tool's latest, even if the clock was set back before it began.
        let ended = entries.iter().filter(|entry| entry.resolves());
        let ended: BTreeSet<_> = ended.map(|entry| entry.event.id.clone()).collect();
        entries.sort_by_cached_key(|entry| {
            let Event { id, sequence, .. } = &entry.event;
            (
                !ended.contains(id),
                began[id],
                id.clone(),
                *sequence,
                entry.reminder,
            )
        });
        self.threads.clear();
        entries.into_iter().for_each(|entry| self.push(entry));
    }

    /// Adds an entry that is later than its tool's others.
    fn push(&mut self, entry: Entry) {
        let thread = self.threads.entry(thread_key(&entry.event));
        thread.or_insert(Thread(Vec::new())).0.push(entry);
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.threads.values().flat_map(|thread| &thread.0)
    }

    /// Skips the entries that are no longer worth sending. Returns them, to be stored.
    pub fn skip_stale(&mut self, mutes: &Mutes, now: Timestamp) -> Vec<Entry> {
        let threads = self.threads.values_mut();
        threads
            .flat_map(|thread| thread.skip_stale(mutes, now))
            .collect()
    }

    /// The ids of the incidents that are due a reminder.
    pub fn overdue(&self, mutes: &Mutes, now: Timestamp) -> BTreeSet<String> {
        let least = self.route.min_severity.max(Severity::Warning);
        let overdue = |thread: &Thread| {
            let event = &thread.overdue(self.route.remind_every?, mutes, now)?.event;
            (event.severity >= least).then(|| event.id.clone())
        };
        self.threads.values().filter_map(overdue).collect()
    }

    /// Adds a reminder with an overdue incident's latest figures. Returns it, to be stored.
    pub fn remind(&mut self, figures: Event, now: Timestamp) -> Option<Entry> {
        let last = self.threads.get(&thread_key(&figures))?.latest();
        let event = Event {
            event: EventKind::Updated,
            sequence: last.event.sequence,
            at: now,
            ..figures
        };
        let entry = Entry {
            reminder: last.reminder + 1,
            ..Entry::new(&last.sink, event)
        };
        self.push(entry.clone());
        Some(entry)
    }

    /// What to send now as one message. Follow it with [`Queue::record`].
    pub fn next(&self, mutes: &Mutes, now: Timestamp) -> Option<Vec<Alert>> {
        if elapsed(self.last_attempt, now) < self.pause {
            return None;
        }
        let threads = self.threads.values();
        let ready = threads.map(|thread| (thread, thread.ready(mutes, now)));
        let ready: Vec<_> = ready.filter(|(_, free)| !free.is_empty()).collect();
        if self.route.sink.habits().digests {
            let (tools_told, is_gathering) = self.burst(now);
            let mut waiting = (ready.iter())
                .flat_map(|(thread, free)| free.iter().map(|&index| &thread.0[index].event));
            if tools_told >= BURST && is_gathering && !waiting.any(|it| self.is_urgent(it)) {
                return None;
            }
            if ready.len() > BURST || (ready.len() > 1 && tools_told >= BURST) {
                let alerts = ready
                    .iter()
                    .flat_map(|(thread, free)| free.iter().map(|&index| thread.alert(index)));
                return Some(alerts.collect());
            }
        }
        // Whatever was tried longest ago goes first, so one refused alert blocks no other tool.
        let (thread, free) = ready.iter().min_by_key(|(thread, free)| {
            let entry = &thread.0[free[0]];
            (entry.was_tried(), entry.at)
        })?;
        if !self.route.sink.habits().groups {
            return Some(vec![thread.alert(free[0])]);
        }
        let page = thread.page(free[0]);
        let on_page = ready.iter().filter(|(it, free)| it.page(free[0]) == page);
        let mut alerts = Vec::from_iter(on_page.map(|(it, free)| it.alert(free[0])));
        let sent: BTreeSet<_> = alerts.iter().map(|it| it.event.id.clone()).collect();
        let open = self.threads.values().filter_map(|it| it.open_on(page));
        alerts[0].beside = open.filter(|it| !sent.contains(&it.id)).cloned().collect();
        Some(alerts)
    }

    /// An escalation or a critical alert waits for no digest, unless the sink already knows its
    /// cause to be that grave.
    fn is_urgent(&self, event: &Event) -> bool {
        let is_grave = event.event == EventKind::Escalated
            || event.event == EventKind::Opened && event.severity == Severity::Critical;
        let mut told = self.threads.values().filter_map(Thread::last_delivered);
        is_grave
            && !told.any(|it| {
                !it.resolves()
                    && it.event.id != event.id
                    && it.event.group_key() == event.group_key()
                    && it.event.severity >= event.severity
            })
    }

    /// How many tools the sink heard of lately, and whether the next digest is still gathering.
    fn burst(&self, now: Timestamp) -> (usize, bool) {
        let is_recent = |entry: &&Entry| elapsed(entry.at, now) < BURST_PERIOD;
        let told = self.threads.values().filter_map(Thread::last_delivered);
        let told: Vec<_> = told.filter(is_recent).map(|entry| entry.at).collect();
        let digested = self
            .entries()
            .filter(|entry| entry.state == State::Digested);
        let digests: BTreeSet<_> = digested.filter(is_recent).map(|entry| entry.at).collect();
        let gather = GATHER * (1 << digests.len().min(4));
        (told.len(), told.iter().any(|&at| elapsed(at, now) < gather))
    }

    /// Notes how sending `alerts` went. Returns the entries to store.
    pub fn record(
        &mut self,
        alerts: &[Alert],
        outcome: &Result<(), Failure>,
        now: Timestamp,
    ) -> Vec<Entry> {
        self.pause(outcome, now);
        let state = match outcome {
            Ok(()) if alerts.len() > 1 && self.route.sink.habits().digests => State::Digested,
            Ok(()) => State::Sent,
            Err(failure) if failure.retry == Retry::Never => State::Failed,
            Err(_) => State::Pending,
        };
        let record = |alert: &Alert| {
            let entries = &mut self.threads.get_mut(&thread_key(&alert.event))?.0;
            let entry = entries.iter_mut().find(|entry| entry.carries(alert))?;
            (entry.state, entry.at) = (state, now);
            entry.attempts += 1;
            entry.note = outcome.as_ref().err().map(Failure::to_string);
            Some(entry.clone())
        };
        alerts.iter().filter_map(record).collect()
    }

    fn pause(&mut self, outcome: &Result<(), Failure>, now: Timestamp) {
        let pace = self.route.sink.habits().pace;
        let wait = match outcome.as_ref().map_err(|failure| failure.retry) {
            Err(Retry::Sink(least)) => {
                self.failures += 1;
                backoff(self.failures).max(least)
            }
            _ => {
                self.failures = 0;
                pace
            }
        };
        (self.last_attempt, self.pause) = (now, wait);
    }

    /// What is open or has just ended, for a sink that forgets unless it is told again.
    pub fn refresh(&mut self, now: Timestamp) -> Option<Vec<Alert>> {
        let every = self.route.sink.habits().refresh_every?;
        if elapsed(self.refreshed, now) < every {
            return None;
        }
        self.refreshed = now;
        let threads = self.threads.values();
        let alerts: Vec<_> = threads.flat_map(|thread| thread.repeats(now)).collect();
        Some(alerts).filter(|alerts| !alerts.is_empty())
    }
}
