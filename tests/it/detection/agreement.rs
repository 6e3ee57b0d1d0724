//! A daemon and `replay` give the same events for the same calls.

use std::collections::BTreeSet;

use shapewatch::incident::Replay;
use shapewatch::ingest::calls::Reader;
use shapewatch::shape::time::MINUTE;
use shapewatch::wire::clock;

use super::traffic::*;
use super::*;
use crate::support::{Folder, rounds, wait_until};

/// A tool's calls over about four days, in which each kind of change comes and goes.
fn eventful(tool: &str, random: &mut Rng, start: Timestamp) -> Vec<(Timestamp, Value)> {
    let in_cents = parcel_with("fee", |asked| asked.random.u32(1000..3000));
    let (stuck, added) = (parcel_with("grams", |_| 0), parcel_with("depot", |_| 7));
    let partly_feeless = feeless(0.3 + 0.7 * random.f64());
    let mut changes: [&dyn Answers; 4] = [&in_cents, &stuck, &partly_feeless, &wrapped_parcel];
    random.shuffle(&mut changes);
    let mut phases: Vec<(u32, Duration, &dyn Answers)> = vec![(300, 4 * MINUTE, &parcel)];
    for change in changes {
        // At the short gap the calls come too fast for all to be sampled.
        let gap = random.choice([SECOND, 2 * MINUTE]).unwrap();
        phases.push((random.u32(60..150), gap, change));
        phases.push((150, 2 * MINUTE, &parcel));
    }
    phases.push((300, 6 * MINUTE, &added));

    let (mut at, mut calls) = (start, Vec::new());
    let has_requests = random.bool();
    for (count, gap, answer) in phases {
        for _ in 0..count {
            at = at + gap.mul_f64(0.5 + random.f64());
            let about = random.u32(..60);
            let body = answer(&mut Asked { random, about, at });
            let mut call = json!({"tool": tool, "at": at, "latency_ms": 20 + about, "body": body});
            if has_requests {
                call["request"] = format!("thing {about}").into();
            }
            calls.push((at, call));
        }
    }
    calls
}

fn lines(calls: &[(Timestamp, Value)]) -> String {
    calls.iter().map(|(_, call)| format!("{call}\n")).collect()
}

fn in_batches<'a, T>(mut rest: &'a [T], random: &mut Rng) -> Vec<&'a [T]> {
    let mut batches = Vec::new();
    while !rest.is_empty() {
        let most = random.choice([1, 10, 200]).unwrap();
        batches.extend(rest.split_off(..random.usize(1..=most).min(rest.len())));
    }
    batches
}

fn replayed(calls: &[(Timestamp, Value)]) -> Vec<Event> {
    let (mut replay, mut counter) = Replay::new(Arc::default());
    let follow = |counter: &mut Counter| replay.follow(counter);
    Reader::default().read(lines(calls).as_bytes(), true, &mut counter, START, follow);
    replay.catch_up(&mut counter);
    replay.take_events()
}

/// Through the journal's format, and now and then through the stored one.
fn judged_live(calls: &[(Timestamp, Value)], random: &mut Rng) -> Vec<Event> {
    let (mut counter, mut engine) = (Counter::new(Arc::default()), Engine::new(Arc::default()));
    let mut events = Vec::new();
    for batch in in_batches(calls, random) {
        let now = batch.last().unwrap().0;
        count_all(lines(batch).as_bytes(), &mut counter, now);
        engine.apply(&Delta::decode(&counter.take().encode()).unwrap());
        events.extend(engine.judge(now));
        if random.u32(..8) == 0 {
            for key in Vec::from_iter(engine.keys().cloned()) {
                let (history, record) = engine.snapshot(&key).unwrap();
                engine.restore(key, Some(&history), Some(&record)).unwrap();
            }
        }
    }
    events
}

#[test]
fn any_split_into_batches_gives_the_events_of_a_replay() {
    let mut told = BTreeSet::new();
    for seed in 0..rounds(8) as u64 {
        let mut random = Rng::with_seed(seed);
        let calls = eventful("t", &mut random, START);
        let (live, replayed) = (judged_live(&calls, &mut random), replayed(&calls));
        for (live, replayed) in live.iter().zip(&replayed) {
            assert_eq!(live, replayed, "seed {seed}");
        }
        assert_eq!(live.len(), replayed.len(), "seed {seed}");
        for event in live {
            let kinds = event.changes.iter().map(|change| change.kind);
            told.extend(kinds.map(|kind| format!("{kind:?} {} {}", event.severity, event.event)));
        }
    }
    let expected = [
        "Rescaled warning resolved",
        "Stuck warning resolved",
        "Removed warning opened",
        "Moved warning opened",
        "Added info opened",
        "Added info resolved",
    ];
    for expected in expected {
        assert!(told.contains(expected), "{expected} is not in {told:?}");
    }
}

#[tokio::test]
async fn a_real_daemon_tells_its_webhook_what_replay_prints() {
    let mut random = Rng::with_seed(11);
    let calls = eventful("t", &mut random, clock::now() - 5 * DAY);
    let (folder, hook) = (Folder::new(), crate::support::Receiver::start().await);
    let replayed = folder
        .run_with_input(&["replay", "-", "--json"], lines(&calls))
        .await;
    // An incident's id, and so its group's name, depends on its store's secret.
    let without_id = |mut event: Event| {
        event.id.clear();
        event.group.clear();
        event
    };
    let replayed = replayed.stdout.lines();
    let replayed = Vec::from_iter(replayed.map(|it| without_id(serde_json::from_str(it).unwrap())));
    assert!(replayed.len() >= 8, "{replayed:?}");

    let sink = "name: hook\nmin_severity: info\nwebhook:\n  url: ";
    folder.write("alerts/hook.yaml", format!("{sink}{}", hook.url));
    let daemon = folder.serve(&[]).await;
    for batch in in_batches(&calls, &mut random) {
        daemon.send(batch.iter().map(|it| it.1.clone())).await;
    }
    let mut live = Vec::new();
    wait_until("every event", async || {
        let received = hook.received(1).await;
        let events = received.iter().map(|it| serde_json::from_value(it.json()));
        live = Vec::from_iter(events.map(|event| without_id(event.unwrap())));
        live.len() >= replayed.len()
    })
    .await;
    live.sort_by_key(|event| (event.at, event.sequence));
    assert_eq!(live, replayed);
}
