//! Results that do not come in the reply to their own request.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::IntoResponse;
use http::{Method, StatusCode};
use tokio::sync::broadcast;

use super::*;
use crate::support::wait_until;

/// Two tasks that complete, one in each era, and one each that fails and is cancelled.
fn tasks() -> Vec<Exchange> {
    let call = || json!({"name": "build", "arguments": {}});
    let id = |id: &str| json!({"taskId": id});
    let state = |id: &str, status: &str| json!({"taskId": id, "status": status});
    let done = json!({"taskId": "a", "status": "completed", "result": blocks([item(1)])});
    vec![
        (
            "tools/call",
            call(),
            json!({"resultType": "task", "taskId": "a", "status": "working"}),
        ),
        ("tools/call", call(), json!({"task": state("b", "working")})),
        ("tools/call", call(), json!({"task": state("c", "working")})),
        ("tools/call", call(), json!({"task": state("d", "working")})),
        ("tasks/get", id("a"), state("a", "working")),
        ("tasks/get", id("d"), state("d", "cancelled")),
        ("tasks/get", id("a"), done.clone()),
        ("tasks/get", id("a"), done),
        ("tasks/get", id("b"), state("b", "completed")),
        ("tasks/result", id("b"), blocks([item(2)])),
        ("tasks/get", id("c"), state("c", "failed")),
        (
            "tasks/result",
            id("c"),
            json!({"isError": true, "content": []}),
        ),
    ]
}

async fn assert_tasks_were_watched(stage: &Stage) {
    let tool = stage.counted("build", 3).await;
    assert_eq!(paths(&tool), ["$", "$.quantity", "$.sku"]);
    assert!((tool["error_rate"].as_f64().unwrap() - 1.0 / 3.0).abs() < 0.01);
    let status = stage.daemon.get("/v1/status").await;
    assert_eq!(status["tools"].as_array().unwrap().len(), 1, "{status:#}");
    assert_eq!(status["dropped_calls"], 0);
}

async fn wait_for_a_loss(stage: &Stage) {
    let is_told = async || stage.daemon.get("/v1/status").await["dropped_calls"] == 1;
    wait_until("the sign of an unwatched call", is_told).await;
}

#[tokio::test]
async fn a_tasks_result_counts_once_under_its_tool_and_a_strangers_is_told_as_unwatched() {
    for way in [Way::Tap, Way::Proxy] {
        let stage = Stage::new().await;
        stage.play(way, &tasks()).await;
        assert_tasks_were_watched(&stage).await;

        let stray = ("tasks/result", json!({"taskId": "z"}), blocks([item(1)]));
        let other = calls("other", 0..1, |n| blocks([n]));
        stage.play(way, &[vec![stray], other].concat()).await;
        wait_for_a_loss(&stage).await;
    }
}

/// Has the server answer each POST with 202, and put its reply on the stream of the session's GET.
fn answer_on_a_stream(server: &Receiver, script: Vec<Exchange>, first_event: &'static str) {
    let (sender, _) = broadcast::channel::<String>(64);
    server.answer(move |asked| {
        if asked.method == Method::POST {
            let id = asked.json()["id"].as_u64().unwrap() as usize;
            let _ = sender.send(format!(
                "event: message\r\ndata: {}\r\n\r\n",
                reply(id, &script[id])
            ));
            return (StatusCode::ACCEPTED, "Accepted").into_response();
        }
        let next = async |(first, mut replies): (Option<String>, broadcast::Receiver<_>)| {
            let event = match first {
                Some(event) => event,
                None => replies.recv().await.ok()?,
            };
            Some((Ok::<_, Infallible>(event), (None, replies)))
        };
        let start = (Some(first_event.to_owned()), sender.subscribe());
        let body = Body::from_stream(futures_util::stream::unfold(start, next));
        ([("content-type", "text/event-stream")], body).into_response()
    });
}

#[tokio::test]
async fn replies_on_a_sessions_own_stream_are_watched() {
    let older = (
        "event: endpoint\ndata: /messages/?session_id=7\n\n",
        "/messages/?session_id=7",
    );
    for (header, (first_event, posted_to)) in
        [("x-none", older), ("mcp-session-id", (": hi\n\n", "/sse"))]
    {
        let (stage, script, client) = (Stage::new().await, tasks(), client());
        answer_on_a_stream(&stage.server, script.clone(), first_event);
        let get = client
            .get(format!("{}/sse", stage.proxy))
            .header(header, "7");
        let mut stream = get.send().await.unwrap();
        assert_eq!(stream.chunk().await.unwrap().unwrap(), first_event);
        for (id, exchange) in script.iter().enumerate() {
            let post = client
                .post(format!("{}{posted_to}", stage.proxy))
                .header(header, "7");
            post.json(&request(id, exchange)).send().await.unwrap();
            stream.chunk().await.unwrap().unwrap();
        }
        drop(stream);
        assert_tasks_were_watched(&stage).await;

        let elsewhere = client.post(format!("{}/messages/?session_id=8", stage.proxy));
        elsewhere
            .json(&request(0, &script[0]))
            .send()
            .await
            .unwrap();
        wait_for_a_loss(&stage).await;
    }
}

#[tokio::test]
async fn a_har_file_has_the_same_calls() {
    let entry = |method: &str, path: &str, sent: Value, status: u16, kind: &str, text: String| {
        let url = format!("https://tools.example.com{path}");
        json!({
            "startedDateTime": "2026-07-20T03:00:00Z",
            "request": {"method": method, "url": url, "postData": {"text": sent.as_object().map(|_| sent.to_string())}},
            "response": {"status": status, "content": {"mimeType": kind, "text": text}},
        })
    };
    let script = tasks();
    let numbered = || script.iter().enumerate();
    let events: String = numbered()
        .map(|(id, it)| format!("data: {}\n\n", reply(id, it)))
        .collect();
    let events = format!("event: endpoint\ndata: /m?s=1\n\n{events}");
    let mut entries = vec![entry(
        "GET",
        "/sse",
        Value::Null,
        200,
        "text/event-stream",
        events,
    )];
    let post = |(id, it)| {
        entry(
            "POST",
            "/m?s=1",
            request(id, it),
            202,
            "text/plain",
            "Accepted".into(),
        )
    };
    entries.extend(numbered().map(post));
    let folder = Folder::new();
    folder.write("a.har", json!({"log": {"entries": entries}}).to_string());
    let replayed = folder.run(&["replay", "a.har"]).await.exits(0).stdout;
    assert!(replayed.starts_with("3 calls to 1 tool"), "{replayed}");
    let export = folder
        .run(&["baseline", "export", "--from", "a.har", "-o", "-"])
        .await;
    assert!(export.exits(0).stdout.contains("$.sku: string"));
}
