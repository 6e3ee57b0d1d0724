//! The two ways to post calls, and what the API and the metrics then show.

use super::*;

#[tokio::test]
async fn one_call_an_array_lines_and_gzip_all_count() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let two = calls(2, record);
    let forms = [
        (1, daemon.upload(format!("{:#}", two[0]))),
        (2, daemon.upload(format!("{:#}", json!(two)))),
        (2, daemon.upload(lines(&two))),
        (2, daemon.upload(gzip(lines(&two).as_bytes()))),
        (
            2,
            daemon.upload(format!("\u{feff}{}\r\n\r\n{}", two[0], two[1])),
        ),
        (
            2,
            daemon
                .upload(gzip(lines(&two).as_bytes()))
                .header("content-encoding", "gzip"),
        ),
    ];
    for (count, request) in forms {
        let (status, reply) = answer(request).await;
        assert_eq!(
            (status, &reply["accepted"], &reply["rejected"]),
            (200, &json!(count), &json!([]))
        );
    }
    assert_eq!(daemon.calls_seen(TOOL).await, 11);
    let tools = daemon.get("/v1/tools").await;
    assert_eq!(
        (&tools[0]["tool"], &tools[0]["state"]),
        (&json!(TOOL), &json!("learning"))
    );
    assert_has(
        daemon.text("/metrics").await,
        &format!("shapewatch_calls_total{{env=\"production\",tool=\"{TOOL}\"}} 11\n"),
    );
}

#[tokio::test]
async fn a_bad_line_is_named_and_costs_no_good_one() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let good = lines(&calls(1, record));
    let (status, reply) =
        answer(daemon.upload(format!("{good}{{\"tool\":\n{{\"body\":1}}\n{good}"))).await;
    assert_eq!((status, &reply["accepted"]), (200, &json!(2)));
    let rejected = &reply["rejected"];
    assert_eq!([&rejected[0]["line"], &rejected[1]["line"]], [2, 3]);
    assert_has(&rejected[1]["error"], "tool");
    for body in ["", "[]", "nonsense"] {
        let (status, reply) = answer(daemon.upload(body)).await;
        assert_eq!(status, 400, "{body}");
        assert!(reply["rejected"][0]["error"].is_string(), "{reply}");
    }
    assert_has(
        daemon.text("/metrics").await,
        "shapewatch_rejected_calls_total 3\n",
    );
}

#[tokio::test]
async fn a_raw_response_is_a_shape_even_if_it_is_not_json() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let post = |query: &str, body: &'static str| {
        answer(
            daemon
                .request(Method::POST, &format!("/v1/tools/GET%20a%2Fb/calls{query}"))
                .body(body),
        )
    };
    assert_eq!(post("?latency_ms=12", r#"{"a":[1]}"#).await.0, 200);
    assert_eq!(post("", "<html>").await.0, 200);
    assert_eq!(post("?status=503", "busy").await.0, 200);
    let (status, reply) = post("?latency=12", "{}").await;
    assert_eq!(status, 400);
    assert_has(reply, "latency_ms");
    let tool = daemon.get("/v1/tools/GET%20a%2Fb").await;
    assert_eq!(
        (&tool["calls"], tool["shapes"].as_array().unwrap().len()),
        (&json!(3), 2)
    );
    assert_eq!(
        tool["paths"][0]["types"],
        json!({"object": 0.5, "text": 0.5})
    );
}

#[tokio::test]
async fn a_repeated_key_counts_once_even_after_a_crash() {
    let folder = Folder::new();
    let batch = lines(&calls(3, record));
    let post = |daemon: &Daemon, key, body: &str| {
        answer(
            daemon
                .upload(body.to_owned())
                .header("idempotency-key", key),
        )
    };
    let daemon = folder.serve(&[]).await;
    assert_eq!(post(&daemon, "a", "nonsense").await.0, 400);
    let (first, second) = tokio::join!(post(&daemon, "a", &batch), post(&daemon, "a", &batch));
    assert_eq!((first.0, second.0), (200, 200));
    daemon.kill().await;
    let daemon = folder.serve(&[]).await;
    assert_eq!(post(&daemon, "a", &batch).await.0, 200);
    assert_eq!(post(&daemon, "b", &batch).await.0, 200);
    assert_eq!(daemon.calls_seen(TOOL).await, 6);
}

#[tokio::test]
async fn environments_are_kept_apart() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let call = |env| json!({"tool": "t", "env": env, "body": {}});
    daemon.send(["eu", "us", "us"].map(call)).await;
    assert_eq!(daemon.get("/v1/tools/t?env=us").await["calls"], 2);
    assert_eq!(daemon.get("/v1/tools?env=eu").await[0]["calls"], 1);
    assert_has(
        daemon.command(&["status", "t"]).await.exits(2).stderr,
        "eu, us",
    );
}

#[tokio::test]
async fn health_answers_get_and_head_and_a_wrong_route_says_so() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    for (method, path, status) in [
        (Method::GET, "/health", 200),
        (Method::HEAD, "/health", 200),
        (Method::GET, "/v1/calls", 405),
        (Method::GET, "/v1/nothing", 404),
        (Method::GET, "/v1/tools/nothing", 404),
        (Method::GET, "/v1/incidents/nothing", 404),
    ] {
        let (found, reply) = answer(daemon.request(method, path)).await;
        assert_eq!(
            (found, reply["error"].is_string()),
            (status, status != 200),
            "{path}"
        );
    }
}

#[tokio::test]
async fn the_openapi_document_describes_what_the_routes_answer() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon
        .send([history(TOOL), calls(9, wrapped)].concat())
        .await;
    let id = daemon.incident("warning").await["id"].clone();
    let document = daemon.get("/openapi.json").await;
    assert_eq!(folder.run(&["openapi"]).await.json(), document);
    for path in [
        "/health",
        "/v1/status",
        "/v1/tools",
        "/v1/tools/{tool}",
        "/v1/incidents",
        "/v1/incidents/{id}",
    ] {
        let mut schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"].clone();
        assert!(schema.is_object(), "{path}");
        schema["components"] = document["components"].clone();
        let reply = daemon
            .get(
                &path
                    .replace("{tool}", TOOL)
                    .replace("{id}", id.as_str().unwrap()),
            )
            .await;
        jsonschema::validate(&schema, &reply).unwrap();
    }
}
