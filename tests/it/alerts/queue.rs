//! What is sent and when, in simulated time.

use std::time::Duration;

use shapewatch::alert::{Ack, Alert, Entry, Failure, Mutes, Queue, Retry, Silence};
use shapewatch::incident::Event;
use shapewatch::incident::EventKind::{Escalated, Resolved, Updated};
use shapewatch::incident::Severity::{Critical, Warning};
use shapewatch::shape::time::{HOUR, MINUTE, SECOND, Timestamp};

use super::{START, opened, removed, route, then};

const HOOK: &str = "webhook: {url: 'http://127.0.0.1:1'}";
const CHAT: &str = "slack: {url: 'http://127.0.0.1:1'}";

/// One sink, whose service answers as `refusal` says.
struct Timeline {
    queue: Queue,
    mutes: Mutes,
    now: Timestamp,
    refusal: fn(&Alert) -> Option<Retry>,
    attempts: usize,
}

impl Timeline {
    fn new(keys: &str) -> Self {
        Self {
            queue: Queue::new(route(keys)),
            mutes: Mutes::default(),
            now: START,
            refusal: |_| None,
            attempts: 0,
        }
    }

    /// Goes through a load of all entries in reverse, as the store may return them.
    fn raise(&mut self, event: &Event) -> &mut Self {
        let event = Event {
            at: self.now,
            ..event.clone()
        };
        let mut entries: Vec<_> = self.queue.entries().cloned().collect();
        entries.push(Entry::new("sink", event));
        entries.reverse();
        self.queue.load(entries);
        self
    }

    fn silence(&mut self, tool: &str, length: Duration) {
        self.mutes.silences.push(Silence {
            id: "1".into(),
            tool: tool.into(),
            exact: false,
            env: None,
            by: "someone".into(),
            at: self.now,
            until: self.now + length,
            reason: None,
            lifted_by: None,
        });
    }

    /// The messages that arrive in the next while.
    fn pass(&mut self, length: Duration) -> Vec<String> {
        let (end, mut arrived) = (self.now + length, Vec::new());
        while self.now < end {
            self.queue.skip_stale(&self.mutes, self.now);
            for id in self.queue.overdue(&self.mutes, self.now) {
                let last = self
                    .queue
                    .entries()
                    .filter(|entry| entry.event.id == id)
                    .last();
                self.queue.remind(last.unwrap().event.clone(), self.now);
            }
            while let Some(alerts) = self.queue.next(&self.mutes, self.now) {
                let cause = "refused".into();
                let outcome = (self.refusal)(&alerts[0])
                    .map_or(Ok(()), |retry| Err(Failure { cause, retry }));
                self.queue.record(&alerts, &outcome, self.now);
                self.attempts += 1;
                arrived.extend(outcome.ok().map(|()| describe(&alerts)));
            }
            self.now = self.now + (length / 600).max(SECOND);
        }
        arrived
    }
}

fn describe(alerts: &[Alert]) -> String {
    match alerts {
        [alert] if alert.reminder > 0 => format!("{} reminder", alert.event.tool),
        [alert] => format!("{} {}", alert.event.tool, alert.event.event),
        _ => format!("digest of {}", alerts.len()),
    }
}

const NOTHING: [&str; 0] = [];

/// The opening of the tool's `number`th incident, and its resolution.
fn incident(tool: &str, number: u32) -> (Event, Event) {
    let start = Event {
        id: format!("{tool}{number}"),
        ..opened(tool)
    };
    let end = then(&start, Resolved, Warning);
    (start, end)
}

#[test]
fn each_change_of_state_is_sent_once_and_at_once() {
    let mut sink = Timeline::new(CHAT);
    let start = opened("a");
    let worse = then(&start, Escalated, Critical);
    assert_eq!(sink.raise(&start).pass(SECOND), ["a opened"]);
    assert_eq!(sink.raise(&worse).pass(SECOND), ["a escalated"]);
    assert_eq!(sink.pass(HOUR), NOTHING);
    sink.raise(&then(&worse, Resolved, Critical));
    assert_eq!(sink.pass(SECOND), ["a resolved"]);
    assert_eq!(sink.pass(24 * HOUR), NOTHING);
}

#[test]
fn hours_of_a_dead_receiver_lose_nothing_and_keep_the_order() {
    let mut sink = Timeline::new(HOOK);
    sink.refusal = |_| Some(Retry::Sink(Duration::ZERO));
    let start = opened("a");
    let worse = then(&start, Escalated, Critical);
    for event in [&start, &worse, &then(&worse, Resolved, Critical)] {
        assert_eq!(sink.raise(event).pass(3 * HOUR), NOTHING);
    }
    assert!(sink.attempts <= 9 * 120 + 5, "{}", sink.attempts);
    sink.refusal = |_| None;
    assert_eq!(
        sink.pass(31 * SECOND),
        ["a opened", "a escalated", "a resolved"]
    );
}

#[test]
fn a_service_that_asks_for_a_pause_gets_it() {
    let mut sink = Timeline::new(HOOK);
    sink.refusal = |_| Some(Retry::Sink(2 * MINUTE));
    sink.raise(&opened("a")).raise(&opened("b")).pass(SECOND);
    sink.refusal = |_| None;
    assert_eq!(sink.pass(119 * SECOND), NOTHING);
    assert_eq!(sink.pass(SECOND).len(), 2);
}

#[test]
fn a_refused_alert_blocks_no_other_tool_and_a_final_refusal_is_not_repeated() {
    let mut sink = Timeline::new(HOOK);
    sink.refusal = |alert| match &*alert.event.tool {
        "retried" => Some(Retry::Message),
        "dropped" => Some(Retry::Never),
        _ => None,
    };
    sink.raise(&opened("retried"))
        .raise(&opened("dropped"))
        .pass(5 * MINUTE);
    assert_eq!(sink.raise(&opened("b")).pass(SECOND), ["b opened"]);
    sink.refusal = |_| None;
    assert_eq!(sink.pass(MINUTE), ["retried opened"]);
}

#[test]
fn reminders_go_on_until_an_ack() {
    let mut sink = Timeline::new(&format!("{HOOK}, remind_every: 1h"));
    let start = opened("a");
    let arrived = sink.raise(&start).pass(150 * MINUTE);
    assert_eq!(arrived, ["a opened", "a reminder", "a reminder"]);
    sink.mutes.acks.push(Ack::of(&start, "someone", sink.now));
    assert_eq!(sink.pass(24 * HOUR), NOTHING);
    sink.mutes.acks[0].cleared = Some(sink.now);
    assert_eq!(sink.pass(SECOND), ["a reminder"]);
}

#[test]
fn only_news_clears_an_ack() {
    let start = opened("a");
    let ack = Ack::of(&start, "someone", START);
    let mut update = then(&start, Updated, Warning);
    assert!(!ack.is_cleared_by(&update));
    update.changes.push(removed("$.quantity"));
    assert!(ack.is_cleared_by(&update));
    assert!(ack.is_cleared_by(&then(&start, Escalated, Critical)));
}

#[test]
fn a_silence_ends_with_how_things_stand() {
    let mut sink = Timeline::new(HOOK);
    let (known, known_end) = incident("in_known", 1);
    let (brief, brief_end) = incident("in_brief", 1);
    let lasting = opened("in_lasting");
    sink.raise(&known).pass(MINUTE);
    sink.silence("in_*", 10 * HOUR);
    sink.raise(&brief).raise(&lasting).raise(&opened("other"));
    assert_eq!(sink.pass(5 * HOUR), ["other opened", "other reminder"]);
    sink.silence("other", 24 * HOUR);
    sink.raise(&brief_end).raise(&known_end);
    sink.raise(&then(&lasting, Escalated, Critical));
    assert_eq!(sink.pass(4 * HOUR), ["in_known resolved"]);
    assert_eq!(sink.pass(2 * HOUR), ["in_lasting escalated"]);
}

#[test]
fn a_flapping_tool_is_reported_as_broken_until_it_stays_well() {
    let mut sink = Timeline::new(CHAT);
    let mut arrived = Vec::new();
    for number in 10..40 {
        let (start, end) = incident("a", number);
        arrived.extend(sink.raise(&start).pass(MINUTE));
        arrived.extend(sink.raise(&end).pass(MINUTE));
    }
    let told = [
        "a opened",
        "a resolved",
        "a opened",
        "a resolved",
        "a opened",
    ];
    assert_eq!(arrived, told);
    assert_eq!(sink.pass(15 * MINUTE), ["a resolved"]);
    assert_eq!(sink.raise(&incident("a", 40).0).pass(SECOND), ["a opened"]);
}

#[test]
fn a_flapping_severity_is_damped_but_a_new_change_is_not() {
    let mut sink = Timeline::new(CHAT);
    let mut event = opened("a");
    let mut arrived = sink.raise(&event).pass(MINUTE);
    for _ in 0..20 {
        for (kind, severity) in [(Escalated, Critical), (Updated, Warning)] {
            event = then(&event, kind, severity);
            arrived.extend(sink.raise(&event).pass(MINUTE));
        }
    }
    assert_eq!(arrived.len(), 6, "{arrived:?}");
    assert_eq!(arrived[5], "a escalated");
    event = then(&event, Updated, Warning);
    event.changes.push(removed("$.quantity"));
    assert_eq!(sink.raise(&event).pass(SECOND), ["a updated"]);
}

#[test]
fn fifty_tools_reach_a_chat_as_a_digest_and_a_webhook_one_by_one() {
    let tools = || (0..50).map(|number| opened(&format!("tool{number}")));
    let (mut chat, mut hook) = (Timeline::new(CHAT), Timeline::new(HOOK));
    for event in tools() {
        chat.raise(&event);
        hook.raise(&event);
    }
    assert_eq!(chat.pass(SECOND), ["digest of 50"]);
    assert_eq!(hook.pass(SECOND).len(), 50);

    let mut chat = Timeline::new(CHAT);
    let each_second: Vec<_> = tools()
        .map(|event| chat.raise(&event).pass(SECOND))
        .collect();
    assert_eq!(each_second[0], ["tool0 opened"]);
    let later = [each_second[3..].concat(), chat.pass(MINUTE)].concat();
    assert_eq!(later, ["digest of 10", "digest of 20", "digest of 17"]);
}

#[test]
fn alertmanager_is_told_again_every_minute_while_an_incident_is_open() {
    let mut sink = Timeline::new("alertmanager: {url: 'http://127.0.0.1:1'}");
    let (start, end) = incident("a", 1);
    assert_eq!(sink.raise(&start).pass(24 * HOUR), ["a opened"]);
    assert_eq!(sink.queue.refresh(sink.now).unwrap()[0].event.id, start.id);
    assert_eq!(sink.queue.refresh(sink.now + 59 * SECOND), None);
    assert!(sink.queue.refresh(sink.now + MINUTE).is_some());
    sink.raise(&end).pass(HOUR);
    assert_eq!(sink.queue.refresh(sink.now), None);
}

#[test]
fn alertmanager_hears_for_five_minutes_of_each_alert_that_ended() {
    let mut sink = Timeline::new("alertmanager: {url: 'http://127.0.0.1:1'}");
    let start = opened("a");
    let worse = then(&start, Escalated, Critical);
    let mut repeated_after = |event: Option<&Event>, minutes| {
        event.map(|event| sink.raise(event));
        sink.pass(MINUTE * minutes);
        let alerts = sink.queue.refresh(sink.now).unwrap_or_default();
        Vec::from_iter(
            alerts
                .iter()
                .map(|it| (it.event.event, it.previous.unwrap())),
        )
    };
    repeated_after(Some(&start), 10);
    assert_eq!(repeated_after(Some(&worse), 2), [(Escalated, Warning)]);
    let end = then(&worse, Resolved, Critical);
    assert_eq!(
        repeated_after(Some(&end), 2),
        [(Resolved, Warning), (Resolved, Critical)]
    );
    assert_eq!(repeated_after(None, 2), [(Resolved, Critical)]);
    assert_eq!(repeated_after(None, 2), []);
}

#[test]
fn a_clock_that_is_set_back_holds_no_alert_retry_digest_or_repeat() {
    for keys in [HOOK, CHAT, "alertmanager: {url: 'http://127.0.0.1:1'}"] {
        let mut sink = Timeline::new(keys);
        for tool in ["a", "b", "c"] {
            sink.raise(&opened(tool)).pass(5 * SECOND);
        }
        let (start, end) = incident("e", 1);
        sink.raise(&start).raise(&end).pass(MINUTE);
        sink.refusal = |_| Some(Retry::Sink(Duration::ZERO));
        sink.raise(&opened("d")).pass(3 * MINUTE);
        let repeats = sink.queue.refresh(sink.now).is_some();

        sink.now = sink.now - HOUR;
        sink.refusal = |_| None;
        assert_eq!(sink.pass(5 * SECOND), ["d opened"], "{keys}");
        assert_eq!(sink.raise(&incident("e", 2).0).pass(MINUTE), ["e opened"]);
        let open = sink.queue.refresh(sink.now).map(|alerts| alerts.len());
        assert_eq!(open, repeats.then_some(5));
    }
}

#[test]
fn an_escalation_waits_for_no_digest_unless_its_cause_is_known_to_be_that_grave() {
    let mut sink = Timeline::new(CHAT);
    let [a, b, c] = ["a", "b", "c"].map(|tool| Event {
        group: "group-1".into(),
        ..opened(tool)
    });
    for event in [&a, &b, &c] {
        sink.raise(event).pass(SECOND);
    }
    let worse = |event| then(event, Escalated, Critical);
    assert_eq!(sink.raise(&worse(&a)).pass(SECOND), ["a escalated"]);
    assert_eq!(
        sink.raise(&worse(&b)).raise(&worse(&c)).pass(SECOND),
        NOTHING
    );
    assert_eq!(sink.pass(MINUTE), ["digest of 2"]);
}

#[test]
fn acks_and_silences_hold_for_every_kind_of_sink() {
    for keys in [
        HOOK,
        CHAT,
        "discord: {url: 'http://127.0.0.1:1'}",
        "pagerduty: {routing_key: key, url: 'http://127.0.0.1:1'}",
        "alertmanager: {url: 'http://127.0.0.1:1'}",
        "email: {smtp: 'smtp://127.0.0.1:1', from: a@example.com, to: [b@example.com]}",
    ] {
        let mut sink = Timeline::new(&format!("{keys}, remind_every: 1h, min_severity: warning"));
        let (start, end) = incident("a", 1);
        assert_eq!(
            sink.raise(&start).pass(90 * MINUTE),
            ["a opened", "a reminder"],
            "{keys}"
        );
        sink.mutes.acks.push(Ack::of(&start, "someone", sink.now));
        assert_eq!(sink.pass(5 * HOUR), NOTHING, "{keys}");
        sink.silence("*", HOUR);
        sink.raise(&opened("b")).raise(&end);
        assert_eq!(sink.pass(59 * MINUTE), ["a resolved"], "{keys}");
        assert_eq!(sink.pass(2 * MINUTE), ["b opened"], "{keys}");
    }
}
