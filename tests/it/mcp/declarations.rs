//! What servers and APIs say of themselves, judged with no probe.

use std::sync::Arc;

use shapewatch::drift::{Settings, ToolKey};
use shapewatch::incident::{Engine, EventKind, ProbeOutcome, ProbeStatus, Verdict};
use shapewatch::shape::time::{HOUR, Timestamp};

use super::*;
use crate::support::wait_until;

const BY_NAME: &str = "Finds files. It matches parts of names. Returns paths.";
const BY_GLOB: &str = "Finds files. The pattern is a glob. Returns paths.";

fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

/// A handshake, and the listing in pages of one tool.
fn greeting(version: &str, instructions: &str, tools: &[Value]) -> Vec<Exchange> {
    let info = json!({"name": "files", "version": version});
    let hello = json!({"serverInfo": info, "instructions": instructions});
    let page = |(n, tool): (usize, _)| {
        let cursor = |n: usize| (1..tools.len()).contains(&n).then(|| n.to_string());
        let result = json!({"tools": [tool], "nextCursor": cursor(n + 1)});
        ("tools/list", json!({"cursor": cursor(n)}), result)
    };
    let pages = tools.iter().enumerate().map(page);
    [("initialize", json!({}), hello)]
        .into_iter()
        .chain(pages)
        .collect()
}

fn found(n: usize) -> Value {
    blocks([item(n)])
}

async fn before_the_upgrade(way: Way) -> Stage {
    let stage = Stage::new().await;
    let tools = [
        tool("search", BY_NAME),
        tool("read", "Reads."),
        tool("spare", "Idles."),
    ];
    let traffic = [calls("search", 0..200, found), calls("read", 0..30, found)].concat();
    stage
        .play(
            way,
            &[greeting("1.4", "Be brief.", &tools), traffic].concat(),
        )
        .await;
    stage.counted("read", 30).await;
    stage
}

fn words(incident: &Value) -> Vec<&str> {
    let changes = incident["changes"].as_array().unwrap().iter();
    changes
        .map(|it| it["now"].as_str().unwrap_or(it["kind"].as_str().unwrap()))
        .collect()
}

#[tokio::test]
async fn an_upgrade_is_told_with_the_tools_that_it_changed() {
    for way in [Way::Tap, Way::Proxy] {
        let stage = before_the_upgrade(way).await.restart().await;
        let tools = [tool("search", BY_GLOB), tool("read", "Reads.")];
        let changed = calls("search", 200..240, |n| {
            blocks([json!({"sku": n.to_string() + "x"})])
        });
        stage
            .play(
                way,
                &[greeting("2.0", "Be bold.", &tools), changed].concat(),
            )
            .await;

        let upgrade = "since the server went from 1.4 to 2.0";
        let diff =
            "search changed its description\n-It matches parts of names.\n+The pattern is a glob.";
        wait_until("the diff", async || {
            let incident = stage.incident("search", "warning").await;
            assert_eq!(incident["probes"], json!([]));
            words(&incident).ends_with(&[diff, upgrade])
        })
        .await;
        let instructions = "the server changed its instructions\n-Be brief.\n+Be bold.";
        let server = stage.incident("files", "warning").await;
        assert_eq!(
            words(&server),
            ["the tool spare was removed", instructions, upgrade]
        );
        assert_eq!(stage.counted("read", 30).await["state"], "healthy");

        let url = ["--url", &stage.daemon.url];
        let alert = stage
            .folder
            .run(&[&["incidents", "search"], &url[..]].concat())
            .await
            .stdout;
        for line in [
            "• search changed its description\n",
            "  +The pattern is a glob.\n",
            upgrade,
        ] {
            assert!(alert.contains(line), "{alert}");
        }

        stage
            .daemon
            .post("/v1/tools/files/accept", &json!({}))
            .await;
        let stage = stage.restart().await;
        let script = [
            greeting("2.0", "Be bold.", &tools),
            calls("read", 0..1, found),
        ];
        stage.play(way, &script.concat()).await;
        stage.counted("read", 31).await;
        assert_eq!(stage.counted("files", 0).await["incident"], Value::Null);
    }
}

#[tokio::test]
async fn a_new_version_or_part_of_a_listing_is_no_change_and_a_rollback_ends_one() {
    let stage = before_the_upgrade(Way::Tap).await;
    let mut tools = [
        tool("search", BY_NAME),
        tool("read", "Reads."),
        tool("spare", "Idles."),
    ];
    let same = greeting("1.5", "Be brief.", &tools);
    for script in [&same[..], &same[..2], &same[2..]] {
        stage.play(Way::Tap, script).await;
        assert_eq!(stage.daemon.get("/v1/incidents").await, json!([]));
    }
    assert_eq!(
        stage
            .daemon
            .get("/v1/tools")
            .await
            .as_array()
            .unwrap()
            .len(),
        2
    );

    tools[1]["inputSchema"]["required"] = json!(["path"]);
    stage
        .play(Way::Tap, &greeting("1.6", "Be brief.", &tools))
        .await;
    let incident = stage.incident("read", "warning").await;
    assert_eq!(words(&incident)[0], "read: argument $.path is now required");
    stage.play(Way::Tap, &same).await;
    assert_eq!(stage.daemon.get("/v1/incidents").await, json!([]));
}

#[tokio::test]
async fn a_probes_own_tool_comes_before_the_many_changes_of_others() {
    let (folder, server) = (Folder::new(), Receiver::start().await);
    let serve = |tools: Vec<Value>| {
        server.answer(move |asked| {
            let mut result = found(1);
            (result["supportedVersions"], result["tools"]) = (json!(["2026-07-28"]), json!(tools));
            axum::Json(json!({"jsonrpc": "2.0", "id": asked.json()["id"], "result": result}))
        });
    };
    let others = (0..70).map(|n| tool(&format!("a{n}"), "Idles."));
    serve(others.chain([tool("search", BY_NAME)]).collect());
    let probe =
        json!({"name": "p", "every": "200ms", "mcp": {"url": server.url, "call": "search"}});
    folder.write("probes/p.yaml", probe.to_string());
    let daemon = folder.serve(&[]).await;
    server.received(6).await;
    serve(vec![tool("search", BY_GLOB)]);
    let incident = daemon.incident("warning").await;
    assert!(words(&incident)[0].ends_with("+The pattern is a glob."));
    assert_eq!(words(&incident).len(), 71);
}

#[tokio::test]
async fn sunset_and_deprecation_headers_are_info() {
    const SUNSET: &str = "Sat, 31 Dec 2033 23:59:59 GMT";
    let told = [
        "the Sunset header says that it will stop answering on 2033-12-31",
        "the Deprecation header says that it is deprecated from 2023-06-30",
    ];
    let folder = Folder::new();
    let api = Receiver::start().await;
    let headers = [("sunset", SUNSET), ("deprecation", "@1688169599")];
    api.answer(move |_| (headers, axum::Json(item(1))));
    let probe = json!({"name": "p", "tool": "probed", "http": {"url": api.url}});
    folder.write("probes/p.yaml", probe.to_string());
    let stage = Stage::start(folder).await;
    stage.server.answer(move |_| (headers, axum::Json(item(1))));
    client()
        .get(format!("{}/stock", stage.proxy))
        .send()
        .await
        .unwrap();
    let hooked = json!({"tool": "hooked", "sunset_header": SUNSET, "deprecation_header": "@1688169599", "body": 1});
    let undated = json!({"tool": "undated", "deprecation_header": "secret", "body": 1});
    stage.daemon.send([hooked.clone(), undated]).await;
    for tool in ["GET /stock", "probed", "hooked"] {
        assert_eq!(words(&stage.incident(tool, "info").await), told);
    }
    let undated = stage.incident("undated", "info").await;
    assert_eq!(
        words(&undated),
        ["the Deprecation header says that it is deprecated"]
    );

    let replay = stage
        .folder
        .run_with_input(&["replay", "-"], hooked.to_string());
    assert!(replay.await.exits(0).stdout.contains(told[0]));
}

#[test]
fn a_harmless_declaration_is_adopted_after_a_day_though_nothing_repeats_it() {
    let start = Timestamp::from_secs(1_784_500_000);
    let change =
        json!({"kind": "redeclared", "path": "$.tools.a", "now": "new", "breaking": false});
    let mut engine = Engine::new(Arc::new(Settings::default()));
    let opened = engine.record_probe(Verdict {
        key: ToolKey::new("files", "production"),
        status: ProbeStatus {
            name: "listing".into(),
            at: start,
            outcome: ProbeOutcome::Passed,
            failures: Vec::new(),
        },
        declared: vec![serde_json::from_value(change).unwrap()],
    });
    assert_eq!(opened[0].event, EventKind::Opened);
    let resolves = |&hour: &u32| {
        let events = engine.judge(start + hour * HOUR);
        events.iter().any(|it| it.event == EventKind::Resolved)
    };
    assert_eq!((0..48).find(resolves), Some(24));
}
