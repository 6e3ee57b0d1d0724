//! One cause is one page, one entry, one ack and one accept.

use http::Method;
use serde_json::{Value, json};

use super::{break_tool, healthy_calls};
use crate::support::{Daemon, Folder, Receiver, wait_for};

async fn break_otherwise(daemon: &Daemon, tool: &str, body: Value) -> Value {
    daemon.send(healthy_calls(tool)).await;
    daemon
        .send(vec![json!({"tool": tool, "body": body}); 20])
        .await;
    let open = daemon.get("/v1/incidents").await;
    let mut open = open.as_array().unwrap().iter();
    open.find(|it| it["tool"] == tool).unwrap().clone()
}

#[tokio::test]
async fn a_page_grows_with_its_group_across_a_restart_and_ends_with_the_last_incident() {
    let (pager, hook) = (Receiver::start().await, Receiver::start().await);
    let folder = Folder::new();
    let sinks = json!([
        {"name": "pager", "min_severity": "warning", "pagerduty": {"routing_key": "key", "url": pager.url}},
        {"name": "hook", "webhook": {"url": hook.url}},
    ]);
    folder.write("alerts/a.yaml", sinks.to_string());
    let daemon = folder.serve(&[]).await;
    let first = break_tool(&daemon, "shop_a").await;
    pager.received(1).await;
    daemon.stop().await;
    let daemon = folder.serve(&[]).await;
    for tool in ["shop_b", "shop_c"] {
        assert_eq!(break_tool(&daemon, tool).await["group"], first["group"]);
    }
    let apart = break_otherwise(&daemon, "weather", json!({"quantity": 3})).await;
    assert_ne!(apart["group"], first["group"]);

    let key = format!("shapewatch-{}", first["id"].as_str().unwrap());
    let page = || {
        let all = pager.requests().into_iter().map(|it| it.json());
        Vec::from_iter(all.filter(|it| it["dedup_key"] == key))
    };
    let reads = async |words: &str| {
        let says = |it: &Value| it.to_string().contains(words);
        wait_for(words, async || page().pop().filter(says)).await
    };
    reads("shop_a and 2 more").await;
    assert_eq!(hook.received(4).await[2].json()["group"], first["group"]);
    let overview = daemon.text("/").await;
    assert_eq!(overview.matches("class=\"stretched\"").count(), 2);

    let acked = daemon
        .post("/v1/acks", &json!({"incident": "shop_*"}))
        .await;
    assert_eq!(acked["others"].as_array().unwrap().len(), 2);
    daemon.post("/v1/tools/shop_a/accept", &json!({})).await;
    reads("shop_b and 1 more").await;
    assert!(page().iter().all(|it| it["event_action"] == "trigger"));
    let group = first["group"].as_str().unwrap();
    daemon
        .post(&format!("/v1/tools/{group}/accept"), &json!({}))
        .await;
    reads("\"resolve\"").await;
    let open = daemon.get("/v1/incidents").await;
    assert_eq!(
        (&open[0]["tool"], &open[1]),
        (&json!("weather"), &Value::Null)
    );
}

#[tokio::test]
async fn different_changes_on_one_host_are_one_group() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let first = break_tool(&daemon, "GET shop.example/items").await;
    let same = break_otherwise(&daemon, "GET shop.example/cart", json!({"quantity": 3})).await;
    let other = break_otherwise(&daemon, "GET maps.example/cart", json!([])).await;
    assert_eq!(same["group"], first["group"]);
    assert_ne!(other["group"], first["group"]);
}

#[tokio::test]
async fn a_groups_form_leaves_alone_what_joined_after_it_was_read() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let [a, b] = [
        break_tool(&daemon, "a").await,
        break_tool(&daemon, "b").await,
    ];
    let place = format!("/groups/{}", a["group"].as_str().unwrap());
    let page = daemon.text(&place).await;
    let change = &page[page.find("change-").unwrap()..][..19];
    break_tool(&daemon, "late").await;
    let [a, b] = [&a, &b].map(|it| ("incident", it["id"].as_str().unwrap()));
    for _click in 0..2 {
        let post = daemon.request(Method::POST, &format!("{place}/accept"));
        let reply = post.form(&[a, b, ("only", change)]).send().await.unwrap();
        assert_eq!(reply.status(), 303);
    }
    let open = daemon.get("/v1/incidents").await;
    assert_eq!((&open[0]["tool"], &open[1]), (&json!("late"), &Value::Null));
}

#[tokio::test]
async fn an_owner_routes_alerts_and_a_tools_name_is_no_pattern() {
    let hook = Receiver::start().await;
    let folder = Folder::new();
    folder.write("shapewatch.yaml", "tools: {'GET /files/*': {owner: storage, runbook: 'https://wiki.example/files'}, other: {}}");
    let sink = json!({"name": "hook", "owners": ["storage"], "webhook": {"url": hook.url}});
    folder.write("alerts/a.yaml", sink.to_string());
    let daemon = folder.serve(&[]).await;
    break_tool(&daemon, "other").await;
    daemon.send(healthy_calls("GET /files/*")).await;
    daemon
        .post(
            "/v1/silences",
            &json!({"tool": "GET /files/*", "duration": "1h"}),
        )
        .await;
    break_tool(&daemon, "GET /files/{id}/meta").await;
    let alert = hook.received(1).await[0].json();
    assert_eq!(alert["tool"], "GET /files/{id}/meta");
    assert_eq!(
        [&alert["owner"], &alert["runbook"]],
        ["storage", "https://wiki.example/files"]
    );
}
