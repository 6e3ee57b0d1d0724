//! The engine, on invented traffic and in simulated time.

mod agreement;
mod budget;
mod callers;
mod clocks;
mod conventions;
mod decisions;
mod explain;
mod figures;
mod incidents;
mod ingest;
mod properties;
mod requests;
mod shapes;
mod steady;
mod structure;
mod text;
mod traffic;
mod values;
mod volume;
mod weeks;

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use shapewatch::drift::{Counter, Delta, Settings, ToolKey, ToolSettings};
use shapewatch::incident::{
    Engine, Event, EventKind, ProbeOutcome, ProbeStatus, Severity, Verdict,
};
use shapewatch::ingest::calls::count_all;
use shapewatch::shape::time::{DAY, SECOND, Timestamp};

const START: Timestamp = Timestamp::from_secs(1_784_000_000);

/// One tool, counted and judged as a daemon does it.
struct Tool {
    counter: Counter,
    engine: Engine,
    key: ToolKey,
    now: Timestamp,
    /// The time between two calls.
    gap: Duration,
    random: Rng,
    events: Vec<Event>,
}

impl Tool {
    fn new() -> Self {
        Self::with(ToolSettings::default())
    }

    fn with(tool: ToolSettings) -> Self {
        Self::under(Settings {
            tools: [("t".into(), tool)].into(),
            ..Settings::default()
        })
    }

    fn under(settings: Settings) -> Self {
        let settings = Arc::new(settings);
        Self {
            counter: Counter::new(settings.clone()),
            engine: Engine::new(settings),
            key: ToolKey::new("t", "production"),
            now: START,
            gap: 6 * SECOND,
            random: Rng::with_seed(7),
            events: Vec::new(),
        }
    }

    /// A tool with two quiet days of `usual` behind it.
    fn used_to(usual: impl FnMut(&mut Rng) -> Value) -> Self {
        Self::new().having_seen(usual)
    }

    fn having_seen(mut self, mut usual: impl FnMut(&mut Rng) -> Value) -> Self {
        self.learn(|random| json!({"body": usual(random)}));
        self
    }

    fn learn(&mut self, mut call: impl FnMut(&mut Rng) -> Value) {
        for _ in 0..20 {
            for _ in 0..20 {
                self.now = self.now + 2 * DAY / 400;
                let call = call(&mut self.random);
                self.count(call);
            }
            self.judge();
        }
        assert_eq!(self.loud(), [] as [&Event; 0], "an alarm while learning");
        self.events.clear();
    }

    fn count(&mut self, mut call: Value) {
        call["tool"] = "t".into();
        let report = count_all(call.to_string().as_bytes(), &mut self.counter, self.now);
        assert_eq!(report.accepted, 1, "{report:?}");
    }

    fn judge(&mut self) {
        let delta = Delta::decode(&self.counter.take().encode()).unwrap();
        self.engine.apply(&delta);
        self.events.extend(self.engine.judge(self.now));
    }

    /// Sends whole observations, and judges after each.
    fn calls(&mut self, count: usize, mut call: impl FnMut(&mut Rng) -> Value) -> &mut Self {
        for _ in 0..count {
            self.now = self.now + self.gap;
            let call = call(&mut self.random);
            self.count(call);
            self.judge();
        }
        self
    }

    fn answers(&mut self, count: usize, mut body: impl FnMut(&mut Rng) -> Value) -> &mut Self {
        self.calls(count, |random| json!({"body": body(random)}))
    }

    /// Lets time pass with the daemon running.
    fn wait(&mut self, time: Duration) -> &mut Self {
        let end = self.now + time;
        while self.now < end {
            self.now = end.min(self.now + 600 * SECOND);
            self.judge();
        }
        self
    }

    fn probe(&mut self, outcome: ProbeOutcome) -> &mut Self {
        let status = ProbeStatus {
            name: "contract".into(),
            at: self.now,
            outcome,
            failures: Vec::new(),
        };
        let verdict = Verdict {
            key: self.key.clone(),
            status,
            declared: Vec::new(),
        };
        self.events.extend(self.engine.record_probe(verdict));
        self
    }

    /// Keeps only what a store keeps.
    fn restart(&mut self) -> &mut Self {
        let (history, record) = self.engine.snapshot(&self.key).unwrap();
        let settings = self.engine.settings().clone();
        (self.counter, self.engine) = (Counter::new(settings.clone()), Engine::new(settings));
        self.engine
            .restore(self.key.clone(), Some(&history), Some(&record))
            .unwrap();
        self
    }

    fn open(&self) -> Option<Event> {
        self.engine.incident(&self.key, self.now)
    }

    /// The open changes, in words.
    fn told(&self) -> Vec<String> {
        self.open()
            .iter()
            .flat_map(|open| &open.changes)
            .map(ToString::to_string)
            .collect()
    }

    fn loud(&self) -> Vec<&Event> {
        self.events
            .iter()
            .filter(|event| event.severity > Severity::Info)
            .collect()
    }

    fn story(&self) -> Vec<(EventKind, Severity)> {
        self.events
            .iter()
            .map(|event| (event.event, event.severity))
            .collect()
    }

    #[track_caller]
    fn assert_quiet(&self) {
        assert_eq!(self.loud(), [] as [&Event; 0]);
    }

    #[track_caller]
    fn assert_told(&self, severity: Severity, changes: &[&str]) {
        assert_eq!(self.told(), changes);
        assert_eq!(self.open().unwrap().severity, severity);
    }
}

fn item(random: &mut Rng) -> Value {
    json!({
        "sku": format!("A-{}", random.u32(100..100_000)),
        "available": random.bool(),
        "quantity": random.u32(10..90),
        "price": f64::from(random.u32(1000..9000)) / 100.0,
        "state": random.choice(["in_stock", "sold_out", "on_order"]),
        "updated_at": format!("2026-07-{}T03:{}:07Z", random.u32(10..28), random.u32(10..60)),
        "tags": [format!("tag {}!", random.u32(..))],
    })
}

/// An item after `edit`.
fn item_with(edit: impl Fn(&mut Value)) -> impl Fn(&mut Rng) -> Value {
    move |random| {
        let mut item = item(random);
        edit(&mut item);
        item
    }
}

fn take(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().unwrap().remove(key).unwrap()
}

fn without(key: &str) -> impl Fn(&mut Rng) -> Value {
    item_with(move |item| drop(take(item, key)))
}

fn enveloped(random: &mut Rng) -> Value {
    json!({"data": item(random), "warnings": []})
}

/// `new` for a share of the calls, else an item.
fn mixed(share: f64, new: impl Fn(&mut Rng) -> Value) -> impl Fn(&mut Rng) -> Value {
    move |random| {
        if random.f64() < share {
            new(random)
        } else {
            item(random)
        }
    }
}

fn word(random: &mut Rng) -> String {
    (0..7).map(|_| random.lowercase()).collect()
}
