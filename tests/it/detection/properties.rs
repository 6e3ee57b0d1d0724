//! What holds for any input, tried on seeded random ones.

use std::collections::BTreeSet;

use shapewatch::incident::ToolDetail;
use shapewatch::shape::{Path, Shape, Step, Type, Walker, is_data_key};

use super::*;
use crate::support::rounds;

fn any_value(random: &mut Rng, depth: u32) -> Value {
    const KEYS: [&str; 9] = [
        "a",
        "b",
        "ab",
        "a.b",
        "",
        "é\"\\",
        "20240",
        "x@example.com",
        "type",
    ];
    match random.u32(..if depth == 0 { 5 } else { 10 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => (random.f64() * 1e4).into(),
        3 => word(random).into(),
        4 => random.choice(["", "{", "[x]", " {\"a\":}", "\n"]).into(),
        5 => any_value(random, depth - 1).to_string().into(),
        6 => Value::from_iter((0..random.u32(..4)).map(|_| any_value(random, depth - 1))),
        _ => Value::from_iter((0..random.u32(..5)).map(|_| {
            (
                KEYS[random.usize(..KEYS.len())],
                any_value(random, depth - 1),
            )
        })),
    }
}

fn naive_lines(value: &Value, path: &Path, lines: &mut BTreeSet<String>) {
    lines.insert(format!("{path}:{}", Type::of(value)));
    let mut below = |step, value: &Value| naive_lines(value, &path.join(step), lines);
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                below(
                    if is_data_key(key) {
                        Step::AnyKey
                    } else {
                        Step::Key(key.as_str().into())
                    },
                    value,
                );
            }
        }
        Value::Array(elements) => elements.iter().for_each(|value| below(Step::Each, value)),
        Value::String(text) => {
            if let Ok(inner @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
                below(Step::Inside, &inner);
            }
        }
        _ => {}
    }
}

#[test]
fn the_walk_agrees_with_a_naive_one_whatever_it_walked_before() {
    let (mut random, mut walker) = (Rng::with_seed(1), Walker::new(Default::default()));
    for _ in 0..rounds(2000) {
        let value = any_value(&mut random, 4);
        let mut expected = BTreeSet::new();
        naive_lines(&value, &Path::root(), &mut expected);
        walker.walk(value.to_string().as_bytes(), &mut ());
        assert_eq!(
            Shape::last_walked(&walker).lines(),
            Vec::from_iter(expected),
            "{value}"
        );
    }
}

/// The same shape, with other key order, spaces, values and list lengths.
fn rewritten(value: &Value, random: &mut Rng) -> String {
    let (open, mut parts, close) = match value {
        Value::Object(fields) => (
            '{',
            Vec::from_iter(
                fields
                    .iter()
                    .map(|(key, value)| format!("{} :\t{}", json!(key), rewritten(value, random))),
            ),
            '}',
        ),
        Value::Array(elements) => (
            '[',
            Vec::from_iter(
                elements
                    .iter()
                    .chain(elements.first())
                    .map(|value| rewritten(value, random)),
            ),
            ']',
        ),
        Value::Number(_) => return random.i32(..).to_string(),
        Value::Bool(truth) => return (!truth).to_string(),
        Value::String(text) if !text.starts_with(['{', '[']) => {
            return json!(word(random)).to_string();
        }
        other => return other.to_string(),
    };
    random.shuffle(&mut parts);
    format!("{open}\r\n{} {close}", parts.join(" , "))
}

#[test]
fn key_order_whitespace_and_values_never_change_a_fingerprint() {
    let mut random = Rng::with_seed(2);
    for _ in 0..rounds(1000) {
        let value = any_value(&mut random, 4);
        let [a, b] = [value.to_string(), rewritten(&value, &mut random)];
        assert_eq!(
            Shape::of(a.as_bytes()).fingerprint(),
            Shape::of(b.as_bytes()).fingerprint(),
            "{a} {b}"
        );
    }
}

#[test]
fn any_split_into_batches_and_daemons_gives_the_same_counts() {
    for seed in 0..rounds(10) as u64 {
        let mut random = Rng::with_seed(seed);
        let bodies = Vec::from_iter((0..20).map(|_| any_value(&mut random, 3)));
        let line = |index: u32| {
            let (at, body, status) = (
                START + index * SECOND,
                &bodies[random.usize(..20)],
                [200, 200, 500][random.usize(..3)],
            );
            format!(
                r#"{{"tool":"t","at":"{at}","status":{status},"latency_ms":{index},"body":{body}}}"#
            )
        };
        let (lines, now) = (Vec::from_iter((0..200).map(line)), START + 200 * SECOND);
        let mut counts = |daemons: usize, takes: f64| {
            let Tool {
                mut engine, key, ..
            } = Tool::new();
            let mut counters =
                Vec::from_iter((0..daemons).map(|_| Counter::new(engine.settings().clone())));
            let mut merged = Delta::default();
            for line in &lines {
                let counter = &mut counters[random.usize(..daemons)];
                count_all(line.as_bytes(), counter, now);
                if random.f64() < takes {
                    merged.merge(counter.take());
                }
                if random.f64() < takes {
                    engine.apply(&std::mem::take(&mut merged));
                }
            }
            counters
                .iter_mut()
                .for_each(|counter| merged.merge(counter.take()));
            engine.apply(&merged);
            let ToolDetail {
                summary,
                paths,
                shapes,
                ..
            } = engine.detail(&key, now).unwrap();
            (
                summary,
                paths,
                BTreeSet::from_iter(
                    shapes
                        .into_iter()
                        .map(|shape| (shape.fingerprint, shape.calls)),
                ),
            )
        };
        assert_eq!(counts(1, 0.0), counts(4, 0.2), "seed {seed}");
    }
}

#[test]
fn mangled_observations_never_panic_and_never_cost_the_next_lines() {
    let mut random = Rng::with_seed(3);
    let mut tool = Tool::new();
    for _ in 0..rounds(1000) {
        let mut line = format!(
            r#"{{"tool":"t","at":1784000000,"body":{}}}"#,
            any_value(&mut random, 3)
        )
        .into_bytes();
        for _ in 0..random.u32(1..4) {
            let place = random.usize(..line.len());
            line[place] = *random.choice(b"{}[]\",:\\ 0e-\xff").unwrap();
        }
        line.extend(b"\n{\"tool\":\"good\",\"body\":1}\n");
        count_all(&line, &mut tool.counter, START);
        let delta = tool.counter.take();
        let good = delta.totals().find(|(key, ..)| &*key.tool == "good");
        assert_eq!(
            good.map(|(_, calls, _)| calls),
            Some(1),
            "{}",
            String::from_utf8_lossy(&line)
        );
        tool.engine.apply(&delta);
        tool.engine.judge(START);
    }
}
