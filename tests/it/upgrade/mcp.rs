//! Tools whose stored history came from an MCP server, and that server's stored listing.

use super::*;
use crate::support::{client, wait_until};

const TOOLS: [&str; 6] = [
    "list_issues",
    "get_issue",
    "read_note",
    "read_pages",
    "get_forecast",
    "get_summary",
];

/// Calls a tool through the daemon's proxy, once for each of its later results.
async fn call_through(proxy: &str, site: &Site, tool: &str) {
    let client = client();
    for known in list(&site.later["results"][tool]) {
        let params = json!({"name": tool, "arguments": {"n": known["n"]}});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let reply = client.post(proxy).json(&call).send().await.unwrap();
        reply.bytes().await.unwrap();
    }
}

/// The observation that the hooks of 0.1.0 send for a result.
fn as_released_hooks_send(tool: &str, known: &Value) -> Value {
    let result = &known["result"];
    let (field, value) = match (&result["structuredContent"], list(&result["content"])) {
        (Value::Null, [block]) => ("text", &block["text"]),
        (Value::Null, _) => ("body", &result["content"]),
        (structured, _) => ("body", structured),
    };
    json!({"tool": tool, "request": known["n"].to_string(), field: value})
}

async fn assert_no_warning(daemon: &Daemon, calls: u64) {
    for tool in TOOLS {
        let counted = async || daemon.get(&format!("/v1/tools/{tool}")).await["calls"] == calls;
        wait_until("the calls", counted).await;
    }
    for query in ["", "?resolved=true"] {
        for incident in list(&daemon.get(&format!("/v1/incidents{query}")).await) {
            let is_ours = TOOLS.iter().any(|tool| incident["tool"] == *tool);
            assert!(!is_ours || incident["severity"] == "info", "{incident:#}");
        }
    }
}

#[tokio::test]
async fn the_same_results_raise_no_warning_from_the_proxy_or_from_released_hooks() {
    let site = Site::restore().await;
    let mut daemon = site.open().await;
    let proxy = daemon.proxy_url().await;
    for tool in TOOLS {
        call_through(&proxy, &site, tool).await;
    }
    assert_no_warning(&daemon, 420).await;
    for tool in TOOLS {
        let results = list(&site.later["results"][tool]).iter();
        let calls = results.map(|known| as_released_hooks_send(tool, known));
        daemon.trickle(calls.collect()).await;
    }
    assert_no_warning(&daemon, 540).await;
}

#[tokio::test]
async fn a_field_lost_from_a_result_alerts_against_the_stored_baseline() {
    let mut site = Site::restore().await;
    let broken = [
        ("list_issues", "title"),
        ("get_issue", "title"),
        ("get_forecast", "wind"),
        ("get_summary", "wind"),
    ];
    for (tool, field) in broken {
        let lose = |record: &mut Value| record.as_object_mut().unwrap().remove(field);
        for known in site.later["results"][tool].as_array_mut().unwrap() {
            known["result"].get_mut("structuredContent").map(lose);
            for block in known["result"]["content"].as_array_mut().unwrap() {
                if let Ok(mut record) = serde_json::from_str(block["text"].as_str().unwrap()) {
                    lose(&mut record);
                    block["text"] = record.to_string().into();
                }
            }
        }
    }
    site.tracker_lists(site.later["listing"].clone());
    let mut daemon = site.open().await;
    let proxy = daemon.proxy_url().await;
    for (tool, field) in broken {
        call_through(&proxy, &site, tool).await;
        let changes = daemon.breaking_changes(tool).await;
        assert_eq!(only(&changes, &["kind"]), json!([{"kind": "removed"}]));
        assert!(changes[0]["path"].as_str().unwrap().ends_with(field));
    }
}

#[tokio::test]
async fn a_listing_is_compared_with_the_stored_one() {
    let site = Site::restore().await;
    site.tracker_lists(list(&site.later["listing"])[1..].into());
    let daemon = site.open().await;
    let changes = daemon.breaking_changes("tracker").await;
    let removed = json!({"kind": "redeclared", "path": "$.tools.list_issues"});
    assert_eq!(changes, json!([removed]));
}
