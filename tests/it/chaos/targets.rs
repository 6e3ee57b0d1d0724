//! What each target's client receives under each kind of fault.

use axum::Json;
use serde_json::{Value, json};

use super::{Served, has, inventory, item, scenarios};
use crate::support::{Folder, Receiver, client};

const CHAT: &str = "/v1/chat/completions";

fn ask(model: &str, stream: bool) -> Value {
    json!({"model": model, "stream": stream, "messages": [{"role": "user", "content": "hi"}]})
}

fn call(tool: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": tool, "method": "tools/call", "params": {"name": tool, "arguments": {"a": 1}}})
}

#[tokio::test]
async fn a_model_fails_in_its_providers_words() {
    let faults = [
        ("model: limited", "{kind: http_error, status_code: 429}"),
        ("model: empty", "{kind: empty_response}"),
        ("model: invalid", "{kind: invalid_json}"),
        ("model: schema", "{kind: schema_violation}"),
        (
            "model: wrong",
            "{kind: wrong_content, body: 'It is ${price}'}",
        ),
        ("model: large", "{kind: large_response, size_bytes: 5000}"),
        ("model: reset", "{kind: connection_reset}"),
    ];
    let served = Served::start("", &scenarios("llm_chat", &faults)).await;
    let post = async |path, model| served.post(path, &ask(model, false)).await;
    let reply = async |path, model| served.reply(path, &ask(model, false)).await;

    let limited = post(CHAT, "limited").await;
    assert_eq!(
        (
            limited.status().as_u16(),
            limited.headers()["retry-after"].to_str().unwrap()
        ),
        (429, "1")
    );
    has(
        &reply("/messages", "limited").await["error"],
        json!({"type": "rate_limit_error"}),
    );
    let gemini = reply("/v1beta/models/limited:generateContent", "").await;
    assert_eq!(gemini["error"]["details"][0]["retryDelay"], "1s");
    assert_eq!(post(CHAT, "empty").await.text().await.unwrap(), "");
    assert_eq!(
        post("/v1/responses", "invalid").await.text().await.unwrap(),
        "{not valid"
    );
    assert_eq!(
        reply(CHAT, "schema").await["choices"][0]["message"]["tool_calls"],
        "INVALID"
    );
    assert_eq!(
        reply("/v1/messages", "schema").await["content"][0]["input"],
        "INVALID"
    );
    assert_eq!(
        reply("/v1/messages", "wrong").await["content"][0]["text"],
        "It is ${price}"
    );
    assert_eq!(
        reply(CHAT, "large").await["choices"][0]["message"]["content"]
            .as_str()
            .unwrap()
            .len(),
        5000
    );
    assert!(
        served
            .request(CHAT, &ask("reset", false))
            .send()
            .await
            .is_err()
    );

    let stream = served
        .post(CHAT, &ask("empty", true))
        .await
        .text()
        .await
        .unwrap();
    assert!(
        stream.ends_with("data: [DONE]\n\n"),
        "a mutation leaves a stream alone"
    );
    has(
        &served.get("scorecard").await,
        json!({"injected_faults": 10, "response_mutations": 6, "upstream_failures": 4}),
    );
}

#[tokio::test]
async fn a_stream_is_cut_stalls_or_ends_in_an_error() {
    let faults = [
        ("model: cut", "{kind: stream_cut, after_events: 2}"),
        ("model: error", "{kind: stream_error, after_events: 99}"),
        ("model: slow", "{kind: stream_stall, min_ms: 5, max_ms: 5}"),
    ];
    let served = Served::start("", &scenarios("llm_chat", &faults)).await;
    let (mut cut, mut got) = (served.post(CHAT, &ask("cut", true)).await, String::new());
    while let Ok(chunk) = cut.chunk().await {
        got += str::from_utf8(&chunk.expect("the stream has no proper end")).unwrap();
    }
    assert_eq!(got.matches("data: ").count(), 2);
    let text = async |model| {
        served
            .post("/v1/messages", &ask(model, true))
            .await
            .text()
            .await
            .unwrap()
    };
    let failed = text("error").await;
    assert!(
        failed.contains("event: error") && !failed.contains("message_stop"),
        "{failed}"
    );
    let id = regex::Regex::new(r"msg_mock\w+").unwrap();
    assert_eq!(
        id.replace(&text("slow").await, ""),
        id.replace(&text("fine").await, "").replace("fine", "slow")
    );
    has(
        &served.get("scorecard").await,
        json!({"upstream_failures": 2, "upstream_successes": 2, "latency_injections": 1}),
    );
}

#[tokio::test]
async fn a_healthy_mcp_run_is_counted_and_has_no_score() {
    let folder = Folder::new();
    folder.write(
        ".agentbreak/registry.json",
        r#"{"version":1,"tools":[{"name":"a"},{"name":"b"}]}"#,
    );
    let served = Served::start_in(folder, "mcp: {enabled: true, mode: mock}", "").await;
    let rpc = |method| json!({"jsonrpc": "2.0", "id": 1, "method": method});
    for tool in ["a", "b", "c"] {
        served.post("/mcp", &rpc("initialize")).await;
        assert_eq!(
            served.reply("/mcp", &rpc("tools/list")).await["result"]["tools"][1]["name"],
            "b"
        );
        let text = &served.reply("/mcp", &call(tool)).await["result"]["content"][0]["text"];
        assert_eq!(*text, format!("mock result for {tool}"));
    }
    assert_eq!(served.post("/mcp", &rpc("no/such")).await.status(), 404);
    let card = served.get("mcp-scorecard").await;
    has(
        &card,
        json!({"resilience_score": null, "run_outcome": "INCONCLUSIVE", "tool_calls": 3}),
    );
    has(&card["method_counts"], json!({"initialize": 3}));
}

#[tokio::test]
async fn an_mcp_drift_reaches_text_and_structure_and_spares_progress_and_errors() {
    const PROGRESS: &str = r#"{"jsonrpc":"2.0","method":"notifications/progress"}"#;
    let server = Receiver::start().await;
    server.answer(|got| {
        let id = &got.json()["id"];
        let text = json!([{"type": "text", "text": item().to_string()}]);
        let result = match id.as_str().unwrap() {
            "broken" => json!({"content": text, "isError": true}),
            "wrapped" => {
                json!({"content": text, "structuredContent": {"result": item().to_string()}})
            }
            _ => json!({"content": text, "structuredContent": item()}),
        };
        let reply = json!({"jsonrpc": "2.0", "id": id, "result": result});
        (
            [("content-type", "text/event-stream")],
            format!("data: {PROGRESS}\n\ndata: {reply}\n\n"),
        )
    });
    let faults = [
        ("tool_name: late", "{kind: timeout, min_ms: 1, max_ms: 1}"),
        ("", "{kind: remove, path: $.available}"),
    ];
    let application = format!("mcp: {{enabled: true, upstream_url: '{}/rpc'}}", server.url);
    let served = Served::start(&application, &scenarios("mcp_tool", &faults)).await;
    for (tool, mentions) in [("plain", 0), ("wrapped", 0), ("broken", 1)] {
        let stream = served.post("/mcp", &call(tool)).await.text().await.unwrap();
        assert!(
            stream.contains(PROGRESS) && stream.contains("quantity"),
            "{stream}"
        );
        assert_eq!(stream.matches("available").count(), mentions, "{stream}");
    }
    assert_eq!(
        served.reply("/mcp", &call("late")).await["error"]["code"],
        -32001
    );
    assert_eq!(
        server
            .requests()
            .iter()
            .map(|it| it.uri.path())
            .collect::<Vec<_>>(),
        ["/rpc"; 3]
    );
    has(
        &served.get("mcp-scorecard").await,
        json!({"tool_failures_by_name": {"broken": 1, "late": 1}}),
    );
}

#[tokio::test]
async fn a_hook_is_told_what_to_do_before_and_after_its_call() {
    let faults = [
        (
            "tool_name: down",
            "{kind: http_error, status_code: 429, retry_after: 3}",
        ),
        (
            "tool_name: slow",
            "{kind: latency, min_ms: 90000, max_ms: 90000}",
        ),
        ("tool_name: drifting", "{kind: envelope}"),
    ];
    let served = Served::start("", &scenarios("in_process", &faults)).await;
    let ask = async |question| served.reply("/v1/chaos/calls", &question).await;
    let refused = ask(json!({"tool": "down"})).await;
    has(
        &refused["error"],
        json!({"kind": "status", "status": 429, "retry_after": 3}),
    );
    has(
        &ask(json!({"tool": "slow"})).await,
        json!({"action": "proceed", "delay_ms": 90000}),
    );
    for (tool, told) in [
        (
            "drifting",
            json!({"action": "return", "text": r#"{"data":[1]}"#, "json": true, "injected": true}),
        ),
        ("other", json!({"action": "proceed", "injected": false})),
    ] {
        let ticket = &ask(json!({"tool": tool})).await["ticket"];
        has(
            &ask(json!({"tool": tool, "ticket": ticket, "body": [1]})).await,
            told,
        );
    }
}

#[tokio::test]
async fn each_type_of_auth_reaches_the_upstream() {
    let (upstream, issuer) = (inventory().await, Receiver::start().await);
    issuer.answer(|_| Json(json!({"access_token": "fresh"})));
    let oauth = format!(
        "type: oauth2_client_credentials, token_url: '{}', client_id: me, client_secret_env: KEY, scopes: [a, b]",
        issuer.url
    );
    for (auth, header, value) in [
        ("type: none", "authorization", "own"),
        ("type: bearer, env: UNSET_KEY", "authorization", "own"),
        ("type: bearer, env: KEY", "authorization", "Bearer k"),
        ("type: api_key, header_name: x-key, token: t", "x-key", "t"),
        (
            "type: basic, username: u, password_env: KEY",
            "authorization",
            "Basic dTpr",
        ),
        (&oauth, "authorization", "Bearer fresh"),
    ] {
        let folder = Folder::new().env("KEY", "k").env("PROVIDER", &upstream.url);
        let served = Served::start_in(
            folder,
            &format!("llm: {{mode: proxy, upstream_url: $PROVIDER, auth: {{{auth}}}}}"),
            "",
        )
        .await;
        served
            .request("/chat/completions", &ask("m", false))
            .header("authorization", "own")
            .send()
            .await
            .unwrap();
        let got = upstream.requests().pop().unwrap();
        assert_eq!(
            (got.uri.path(), got.header(header)),
            (CHAT, value),
            "{auth}"
        );
    }
    assert!(
        str::from_utf8(&issuer.requests()[0].body)
            .unwrap()
            .contains("client_secret=k")
    );
}

#[tokio::test]
async fn rest_passes_with_its_faults_but_not_for_a_website() {
    let api = inventory().await;
    let faults = [("route: /items/*, method: GET", "{kind: html}")];
    let served = Served::start(
        &format!("rest: {{upstream_url: '{}'}}", api.url),
        &scenarios("rest", &faults),
    )
    .await;
    let get = |path| client().get(format!("{}{path}", served.url));
    let page = get("/items/1").send().await.unwrap();
    assert_eq!(
        (
            page.status().as_u16(),
            page.headers()["content-type"].to_str().unwrap()
        ),
        (200, "text/html")
    );
    assert_eq!(
        get("/other")
            .send()
            .await
            .unwrap()
            .json::<Value>()
            .await
            .unwrap(),
        item()
    );
    assert_eq!(
        get("/other")
            .header("origin", "https://example.com")
            .send()
            .await
            .unwrap()
            .status(),
        403
    );
    assert_eq!(api.requests().len(), 2);
}
