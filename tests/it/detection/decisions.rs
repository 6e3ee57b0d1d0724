//! Accepting a change, taking that back, retiring its old side, and written baselines.

use Severity::Warning;
use shapewatch::incident::Pick;
use shapewatch::shape::Shape;

use super::*;

impl Tool {
    fn accept(&mut self, only: &[Pick]) -> &mut Self {
        let decided = self
            .engine
            .accept(&self.key, only, "on-call", self.now, false)
            .unwrap();
        self.events.extend(decided.events);
        self
    }

    fn retire(&mut self, fingerprint: Option<&str>) -> &mut Self {
        self.engine
            .retire(&self.key, fingerprint, "on-call", self.now)
            .unwrap();
        self
    }
}

#[test]
fn a_migration_is_quiet_in_any_mix_until_the_retired_side_returns() {
    let mut tool = Tool::used_to(item);
    tool.answers(20, mixed(0.5, enveloped)).accept(&[]);
    assert_eq!(
        tool.events[1].resolution.as_deref(),
        Some("on-call accepted the change")
    );
    tool.answers(60, item)
        .answers(60, mixed(0.5, enveloped))
        .restart()
        .answers(200, enveloped);
    assert!(tool.engine.summaries(tool.now)[0].notes[0].contains("stopped appearing"));
    tool.retire(None).restart().answers(30, enveloped);
    assert_eq!(tool.events.len(), 2);
    tool.answers(5, item)
        .assert_told(Warning, &["$.data moved to $", "$.warnings is missing"]);
    assert_eq!(tool.open().unwrap().title, "a retired shape is back");
    let shapes = tool.engine.detail(&tool.key, tool.now).unwrap().shapes;
    assert_eq!([shapes[0].retired, shapes[1].retired], [true, false]);
    assert_eq!(
        tool.engine
            .detail(&tool.key, tool.now)
            .unwrap()
            .decisions
            .len(),
        2
    );
}

#[test]
fn a_field_lost_inside_an_accepted_variant_is_a_new_change() {
    let mut tool = Tool::used_to(item);
    tool.answers(60, enveloped).accept(&[]).answers(
        8,
        |random| json!({"data": without("price")(random), "warnings": []}),
    );
    tool.assert_told(Warning, &["$.data.price is missing"]);
}

#[test]
fn a_shape_is_retired_by_its_fingerprint() {
    let old = Shape::of(item(&mut Rng::with_seed(1)).to_string().as_bytes()).fingerprint();
    let mut tool = Tool::used_to(item);
    tool.answers(20, enveloped)
        .accept(&[])
        .retire(Some(&old.to_hex()[..12]))
        .answers(5, item);
    assert_eq!(tool.open().unwrap().severity, Warning);
}

#[test]
fn single_changes_are_accepted_tried_and_taken_back() {
    let mut tool = Tool::used_to(item);
    tool.answers(8, item_with(|v| v["sku"] = take(v, "price")));
    let both = tool.told();
    let tried = tool
        .engine
        .accept(&tool.key, &[], "on-call", tool.now, true)
        .unwrap();
    assert_eq!((tried.changes.len(), tool.told()), (2, both.clone()));
    let unknown = tool.engine.accept(
        &tool.key,
        &["$.cost".parse().unwrap()],
        "on-call",
        tool.now,
        false,
    );
    assert!(unknown.unwrap_err().to_string().contains("$.price, $.sku"));

    tool.accept(&["$.price".parse().unwrap()])
        .assert_told(Warning, &[&both[1]]);
    tool.engine
        .unaccept(&tool.key, &[], "on-call", tool.now, false)
        .unwrap();
    assert_eq!(tool.told(), both);
}

#[test]
fn a_failing_probe_keeps_an_accepted_incident_open() {
    let mut tool = Tool::used_to(item);
    tool.answers(8, enveloped)
        .probe(ProbeOutcome::Failed)
        .accept(&[]);
    assert_eq!(tool.open().unwrap().title, "probe failed");
    assert_eq!(tool.probe(ProbeOutcome::Passed).open(), None);
}

#[test]
fn an_exported_baseline_leaves_out_open_drift_and_detects_from_the_first_calls() {
    let mut old = Tool::used_to(mixed(0.3, without("tags")));
    old.answers(30, enveloped);
    let contract = old.engine.export(&old.key).unwrap();
    assert_eq!(
        contract.fields[&"$.tags".parse().unwrap()].to_string(),
        "array | missing"
    );
    let broken = contract.violations(enveloped(&mut old.random).to_string().as_bytes());
    assert_eq!(
        Vec::from_iter(broken.iter().map(ToString::to_string)),
        ["the response moved to $.data"]
    );

    let new = || {
        Tool::under(Settings {
            contracts: vec![contract.clone()],
            ..Settings::default()
        })
    };
    assert_eq!(new().answers(60, mixed(0.5, without("tags"))).events, []);
    new()
        .answers(5, without("price"))
        .assert_told(Warning, &["$.price is missing"]);
}

#[test]
fn an_id_picks_only_the_change_that_was_seen() {
    let mut tool = Tool::used_to(item);
    tool.answers(8, enveloped);
    let seen = Pick::Id(tool.open().unwrap().changes[0].id());
    tool.calls(30, |_| json!({"error": "OSError"}));
    tool.accept(std::slice::from_ref(&seen));
    assert!(
        tool.told()[0].starts_with("failed calls rose"),
        "{:?}",
        tool.told()
    );
    let again = tool
        .engine
        .accept(&tool.key, &[seen], "on-call", tool.now, false);
    assert!(again.unwrap_err().to_string().contains("already decided"));
}

#[test]
fn an_undo_takes_back_one_of_two_decisions_at_a_path() {
    let mut tool = Tool::used_to(item);
    tool.answers(8, item_with(|it| it["sku"] = json!(7)))
        .accept(&[]);
    tool.answers(8, without("sku")).accept(&[]);
    let [first, second] = &tool.engine.accepted(&tool.key)[..] else {
        panic!("two changes were accepted");
    };
    let only = [Pick::Id(first.id())];
    tool.engine
        .unaccept(&tool.key, &only, "on-call", tool.now, false)
        .unwrap();
    assert_eq!(
        tool.engine.accepted(&tool.key),
        std::slice::from_ref(second)
    );
}

#[test]
fn any_decisions_that_are_all_undone_leave_the_original_traffic_healthy_and_watched() {
    let changes: [&dyn Fn(&mut Rng) -> Value; 5] = [
        &enveloped,
        &without("price"),
        &item_with(|it| it["quantity"] = json!("3")),
        &item_with(|it| it["stock"] = take(it, "quantity")),
        &item_with(|it| it["price"] = Value::Null),
    ];
    let mut failures = Vec::new();
    for seed in 0..25 {
        let (mut tool, mut random) = (Tool::used_to(item), Rng::with_seed(seed));
        let (key, changed) = (tool.key.clone(), changes[seed as usize % changes.len()]);
        // The first seeds accept, retire and roll back.
        let steps = match seed {
            ..5 => vec![0, 2, 0, 3, 1],
            _ => Vec::from_iter([0, 2].into_iter().chain((0..6).map(|_| random.u8(..5)))),
        };
        for step in &steps {
            let now = tool.now;
            // A decision that does not apply is refused, and changes nothing.
            match step {
                0 => drop(tool.answers(40, changed)),
                1 => drop(tool.answers(40, item)),
                2 => drop(tool.engine.accept(&key, &[], "on-call", now, false)),
                3 => drop(tool.engine.retire(&key, None, "on-call", now)),
                _ => drop(tool.engine.unaccept(&key, &[], "on-call", now, false)),
            }
        }
        while tool
            .engine
            .unaccept(&key, &[], "on-call", tool.now, false)
            .is_ok()
        {}
        let left = tool.restart().answers(250, item).told();
        let lost = tool.answers(12, without("sku")).told();
        let again = tool.answers(150, item).answers(40, changed).open();
        let is_watched = again.is_some_and(|it| it.severity == Warning);
        if !left.is_empty() || lost != ["$.sku is missing"] || !is_watched {
            failures.push(format!(
                "seed {seed} {steps:?}: {left:?}, {lost:?}, {is_watched}"
            ));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
