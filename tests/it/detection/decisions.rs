//! Accepting a change, taking that back, retiring its old side, and written baselines.

use Severity::Warning;
use shapewatch::shape::{Path, Shape};

use super::*;

impl Tool {
    fn accept(&mut self, only: &[Path]) -> &mut Self {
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
