//! All that the released daemon showed is still shown.

use shapewatch::drift::ToolKey;
use shapewatch::incident::ProbeOutcome;
use shapewatch::store::probes;

use super::*;

const INCIDENT: &[&str] = &["id", "tool", "env", "severity", "title", "first_seen"];

fn sorted(items: Value, key: &str) -> Value {
    let mut items = list(&items).to_vec();
    items.sort_by_key(|item| item[key].to_string());
    items.into()
}

/// The parts of a tool's page that neither the passing of a minute nor a new wording changes.
fn lasting(tool: &Value) -> Value {
    let total = |key| -> u64 {
        let slices = list(&tool["timeline"]).iter();
        slices.map(|slice| slice[key].as_u64().unwrap()).sum()
    };
    let accepted = list(&tool["accepted"])
        .iter()
        .map(|it| it["change"].clone());
    // The shapes of a learned map differed by its keys alone, and are now one.
    let shapes = list(&tool["shapes"]);
    let has_map = list(&tool["paths"])
        .iter()
        .any(|it| it["path"] == "$.dependencies.*");
    let in_shapes: u64 = shapes.iter().map(|it| it["calls"].as_u64().unwrap()).sum();
    let shapes = sorted(
        only(&tool["shapes"], &["fingerprint", "calls", "share"]),
        "fingerprint",
    );
    json!({
        "summary": only(&json!([tool]), &["calls", "state", "incident", "severity", "last_seen"]),
        "timeline": {"calls": total("calls"), "errors": total("errors")},
        "paths": sorted(only(&tool["paths"], &["path", "calls", "rate", "types"]), "path"),
        "shapes": if has_map { json!(in_shapes) } else { shapes },
        "accepted": only(&tool["accepted"], &["at", "by", "retired"]),
        "accepted_changes": only(&accepted.collect(), &["kind", "path", "to"]),
        "decisions": tool["decisions"],
    })
}

async fn assert_whole(site: &Site, daemon: &Daemon) {
    let (seen, names) = (&site.seen, &["tool", "env"]);
    let tools = daemon.get("/v1/tools").await;
    assert_eq!(only(&tools, names), only(&seen["tools"], names));
    for was in list(&seen["tools"]) {
        let [tool, env] = names.map(|key| was[key].as_str().unwrap());
        let now = daemon.get(&format!("/v1/tools/{tool}?env={env}")).await;
        assert_keeps(&lasting(&now), &lasting(was), tool);
    }

    let open = daemon.get("/v1/incidents").await;
    assert_eq!(only(&open, INCIDENT), only(&seen["open"], INCIDENT));
    for (now, was) in list(&open).iter().zip(list(&seen["open"])) {
        let changes = |it: &Value| only(&it["changes"], &["kind", "path", "to", "breaking"]);
        assert_eq!((changes(now), &now["diff"]), (changes(was), &was["diff"]));
    }
    let resolved = daemon.get("/v1/incidents?resolved=true").await;
    assert_keeps(&resolved, &seen["resolved"], "resolved");
    for was in list(&seen["incidents"]) {
        let id = was["id"].as_str().unwrap();
        let now = daemon.get(&format!("/v1/incidents/{id}")).await;
        assert_keeps(&now["events"], &was["events"], "events");
    }

    let alerts = daemon.get("/v1/alerts").await;
    for key in ["acks", "silences"] {
        assert_keeps(&alerts[key], &seen["alerts"][key], key);
    }
    assert_keeps(
        &daemon.get("/v1/chaos/reports").await,
        &seen["reports"],
        "reports",
    );
    // This experiment matched no call, which 0.1.0 scored as the agent's failure.
    let mut experiments = seen["experiments"].clone();
    let scorecard = &mut experiments[0]["scorecard"];
    (scorecard["run_outcome"], scorecard["resilience_score"]) =
        ("INCONCLUSIVE".into(), Value::Null);
    assert_keeps(
        &daemon.get("/v1/chaos/experiments").await,
        &experiments,
        "experiments",
    );
    daemon.get("/health").await;
}

#[tokio::test]
async fn everything_is_there_and_survives_being_saved_again() {
    let site = Site::restore().await;
    // The comparisons below would also pass on a fixture that held nothing.
    let held = ["tools", "open", "resolved", "experiments", "reports"];
    assert_eq!(
        held.map(|key| list(&site.seen[key]).len()),
        [16, 2, 3, 1, 2]
    );
    let mutes = ["acks", "silences"].map(|key| list(&site.seen["alerts"][key]).len());
    assert_eq!(mutes, [1, 1]);

    for minutes in 1..=3 {
        let daemon = site.open_after(minutes * MINUTE).await;
        assert_whole(&site, &daemon).await;
        match minutes {
            1 => daemon.kill().await,
            _ => drop(daemon.stop().await),
        }
    }
}

#[tokio::test]
async fn undelivered_alerts_go_out_and_silenced_ones_wait() {
    let site = Site::restore().await;
    let daemon = site.open().await;
    let events = list(&site.seen["incidents"]).iter();
    let events = events.flat_map(|incident| list(&incident["events"]));
    let (silenced, owed): (Vec<_>, Vec<_>) = events.partition(|it| it["tool"] == "get_price");
    assert_eq!((silenced.len(), owed.len()), (1, 8));

    let sent = site.hook.received(owed.len()).await;
    let sent: Vec<_> = sent.iter().map(Received::json).collect();
    for event in owed {
        let is_it = |it: &&Value| it["id"] == event["id"] && it["sequence"] == event["sequence"];
        assert_keeps(sent.iter().find(is_it).unwrap(), event, "alert");
    }
    assert!(sent.iter().all(|alert| alert["tool"] != "get_price"));

    let lift = json!({"silence": "get_price"});
    daemon.post("/v1/silences/lift", &lift).await;
    let last = site.hook.received(sent.len() + 1).await.pop().unwrap();
    assert_eq!(last.json()["id"], silenced[0]["id"]);
}

#[tokio::test]
async fn a_probes_runs_are_kept() {
    let site = Site::restore().await;
    let key = ToolKey::new("lookup_inventory", "production");
    let store = site.folder.store().await;
    let stretches = store.read(move |db| probes::history(db, &key)).await;
    let [passing, failing] = &stretches.unwrap()[..] else {
        panic!("the probe passed for a while, and then failed");
    };
    assert_eq!(passing.outcome, ProbeOutcome::Passed);
    assert_eq!(failing.outcome, ProbeOutcome::Failed);
    assert!(passing.runs > 1 && failing.runs > 1 && passing.to < failing.from);
    assert!(failing.failures[0].contains("$.sku"));
}

#[tokio::test]
async fn chaos_runs_and_trials_can_be_shown() {
    let folder = Folder::new();
    folder.write(".agentbreak/history.db", unpacked("runs/chaos.db.gz"));
    folder.write(".shapewatch/history.db", unpacked("runs/trials.db.gz"));
    let seen = unpacked_json("runs/seen.json.gz");
    for (command, was) in seen.as_object().unwrap() {
        let words: Vec<_> = command.split(' ').collect();
        folder.run(&words).await.exits(0);
        let shown = folder.run(&[&words[..], &["--json"]].concat()).await;
        assert_keeps(&shown.exits(0).json(), was, command);
    }
}

#[tokio::test]
async fn exported_baselines_still_gate_a_replay() {
    let (folder, later) = (Folder::new(), unpacked_json("later.json.gz"));
    for file in fixture("baselines").read_dir().unwrap().map(Result::unwrap) {
        let name = format!("baselines/{}", file.file_name().display());
        folder.write(&name, std::fs::read(file.path()).unwrap());
    }
    for (state, tool, exit) in [
        ("healthy", "get_order", 0),
        ("healthy", "get_package", 0),
        ("healthy", "lookup_inventory", 0),
        ("changed", "lookup_inventory", 1),
        ("healthy", "track_parcel", 0),
        ("changed", "track_parcel", 0),
        ("healthy", "get_customer", 1),
        ("changed", "get_customer", 0),
    ] {
        let calls = list(&later[state][tool]).iter();
        let lines: String = calls.map(|call| format!("{call}\n")).collect();
        let replay = folder.run_with_input(&["replay", "--strict", "-"], lines);
        assert_eq!(replay.await.code, exit, "{state} {tool}");
    }
}
