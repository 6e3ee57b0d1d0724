//! What the tap hears: which tool a call is, and which part of the response is its answer.

use std::io::Write;

use flate2::write::{GzEncoder, ZlibEncoder};
use serde_json::{Value, json};
use shapewatch::proxy::Config;
use shapewatch::wire::llm::{self, Api, ToolCall, Turn};

use super::{fed_upstream, proxy_to, start};
use crate::support::{Receiver, client};

fn tool_call() -> Value {
    let params = json!({"name": "lookup", "arguments": {"sku": "A"}});
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
}

#[tokio::test]
async fn each_protocol_names_its_tools() {
    let upstream = Receiver::start().await;
    upstream.answer(|_| "{}");
    let (url, tap) = start(proxy_to(&upstream.url)).await;
    let fragment = "# note\nfragment F on Item { sku }\nquery Stock($a: ID) { item { ...F } }";
    for (path, body, want) in [
        ("/items/A-104?x=1", json!({}), "POST /items/{id}"),
        (
            "/search",
            json!({"query": "red shoes {42}"}),
            "POST /search",
        ),
        (
            "/search",
            json!({"query": r#"{"term": 1}"#}),
            "POST /search",
        ),
        ("/messages", json!({"to": "ann"}), "POST /messages"),
        ("/graphql", json!({"query": fragment}), "Stock"),
        (
            "/api",
            json!({"query": "query A{a} query B{b}", "operationName": "B"}),
            "B",
        ),
        (
            "/api",
            json!({"query": "{ item(id: 1) { sku } }"}),
            "query item",
        ),
        (
            "/api",
            json!({"query": "mutation($a: ID) { buy }"}),
            "mutation buy",
        ),
        ("/mcp", tool_call(), "lookup"),
        (
            "/rpc",
            json!({"jsonrpc": "2.0", "method": "getBlock", "params": [1]}),
            "POST /rpc getBlock",
        ),
        (
            "/v1/chat/completions",
            json!({"model": "m"}),
            "chat/completions m",
        ),
        (
            "/v1/responses",
            json!({"model": "m", "stream": true}),
            "responses m (stream)",
        ),
        ("/v1/messages", json!({"model": "m"}), "messages m"),
        (
            "/v1beta/models/g-2.5:generateContent",
            json!({}),
            "generateContent g-2.5",
        ),
    ] {
        client()
            .post(format!("{url}{path}"))
            .json(&body)
            .send()
            .await
            .unwrap();
        assert_eq!(tap.next().await.tool, want, "{body}");
    }
    let query = [("query", "query Stock { item { sku } }")];
    client()
        .get(format!("{url}/graphql"))
        .query(&query)
        .send()
        .await
        .unwrap();
    assert_eq!(tap.next().await.tool, "Stock");
}

#[tokio::test]
async fn rules_rename_and_ignore_and_probes_are_not_traffic() {
    let upstream = Receiver::start().await;
    let config = json!({"listen": "0", "upstream": upstream.url, "prefix": "shop ", "routes": [
        {"match": "/internal/**", "ignore": true},
        {"match": "get /items/{sku}", "tool": "lookup_inventory"},
        {"match": "/weather/{city}/*"},
    ]});
    let config: Config = serde_json::from_value(config).unwrap();
    let (url, tap) = start(proxy_to(&upstream.url).with_naming(config.naming())).await;
    let get = |path: &str| client().get(format!("{url}{path}"));
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    for unwatched in [
        get("/internal/a/b"),
        get("/items/1").header("Shapewatch-Probe", "p"),
        get("/mcp").header("Mcp-Session-Id", "s"),
        client().head(&url),
        client().post(&url).json(&list),
    ] {
        assert_eq!(unwatched.send().await.unwrap().status(), 200);
    }
    for (path, want) in [
        ("/weather/oslo/today", "shop GET /weather/{city}/*"),
        ("/items/1", "lookup_inventory"),
        ("/items/1/reviews", "shop GET /items/{id}/reviews"),
    ] {
        get(path).send().await.unwrap();
        assert_eq!(tap.next().await.tool, want);
    }
}

#[tokio::test]
async fn a_request_is_known_by_its_arguments_and_their_names() {
    let upstream = Receiver::start().await;
    let (url, tap) = start(proxy_to(&upstream.url)).await;
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let mut seen = Vec::new();
    for (target, body) in [
        ("/items/1?a=1&b=2", r#"{"x":1,"y":2}"#),
        ("/items/1?b=2&a=1", r#"{ "y": 2, "x": 1 }"#),
        ("/items/2?a=1&a=3&b=2", r#"{"x":1,"y":2}"#),
        ("/items/1?a=1&b=2", r#"{"x":2,"y":1}"#),
        ("/items/1?a=1&b=2", r#"{"x":1}"#),
    ] {
        let request = client().post(format!("{url}{target}")).body(body);
        request
            .header("traceparent", format!("00-{trace}-00f067aa0ba902b7-01"))
            .send()
            .await
            .unwrap();
        seen.push(tap.next().await);
    }
    let like_first = seen
        .iter()
        .map(|it| (it.request == seen[0].request, it.kind == seen[0].kind));
    let want = [
        (true, true),
        (true, true),
        (false, true),
        (false, true),
        (false, false),
    ];
    assert_eq!(Vec::from_iter(like_first), want);
    assert_eq!(seen[0].trace_id.as_deref(), Some(trace));
}

#[tokio::test]
async fn a_packed_body_passes_packed_and_is_read_unpacked() {
    let plain = r#"{"a":1}"#;
    let mut gzip = GzEncoder::new(Vec::new(), Default::default());
    let mut zlib = ZlibEncoder::new(Vec::new(), Default::default());
    gzip.write_all(plain.as_bytes())
        .and(zlib.write_all(plain.as_bytes()))
        .unwrap();
    let upstream = Receiver::start().await;
    let (url, tap) = start(proxy_to(&upstream.url)).await;
    for (encoding, packed) in [
        ("gzip", gzip.finish().unwrap()),
        ("deflate", zlib.finish().unwrap()),
        ("br", b"\x0b\x03\x80{\"a\":1}\x03".to_vec()),
        (
            "zstd",
            b"\x28\xb5\x2f\xfd\x20\x07\x39\x00\x00{\"a\":1}".to_vec(),
        ),
    ] {
        let sent = packed.clone();
        upstream.answer(move |_| ([("content-encoding", encoding)], sent.clone()));
        let response = client().get(&url).send().await.unwrap();
        assert_eq!(response.bytes().await.unwrap(), packed);
        assert_eq!(tap.next().await.body.as_deref(), Some(plain), "{encoding}");
    }
}

#[tokio::test]
async fn an_mcp_reply_is_read_from_json_or_a_stream() {
    let upstream = Receiver::start().await;
    let (url, tap) = start(proxy_to(&upstream.url)).await;
    let block = json!({"text": r#"{"a":1}"#, "type": "text"});
    let both = json!([block, block]).to_string();
    for (member, value, want) in [
        (
            "result",
            json!({"content": [block], "structuredContent": {"b": 2}}),
            Some(r#"{"b":2}"#),
        ),
        ("result", json!({"content": [block]}), Some(r#"{"a":1}"#)),
        ("result", json!({"content": [block, block]}), Some(&*both)),
        ("result", json!({"content": [block], "isError": true}), None),
        ("error", json!({"code": -32602, "message": "no"}), None),
    ] {
        let reply = json!({"jsonrpc": "2.0", "id": 1, member: value});
        let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress"});
        let stream = format!("id: 0\r\ndata:\r\n\r\ndata: {progress}\n\ndata: {reply}\n\n");
        for (format, body) in [
            ("application/json", reply.to_string()),
            ("text/event-stream", stream),
        ] {
            upstream.answer(move |_| ([("content-type", format)], body.clone()));
            client()
                .post(&url)
                .json(&tool_call())
                .send()
                .await
                .unwrap()
                .bytes()
                .await
                .unwrap();
            assert_eq!(
                tap.next().await.body.as_deref(),
                want,
                "{reply} as {format}"
            );
        }
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_on_its_answer_still_counts_and_a_broken_stream_fails() {
    let (upstream, feed) = fed_upstream("text/event-stream").await;
    let (url, tap) = start(proxy_to(&upstream)).await;
    let reply = json!({"jsonrpc": "2.0", "id": 1, "result": {"structuredContent": {}}});
    for (broken, event, want) in [(true, json!({}), None), (false, reply, Some("{}"))] {
        let mut response = client().post(&url).json(&tool_call()).send().await.unwrap();
        feed.send(Ok(format!("data: {event}\n\n"))).unwrap();
        response.chunk().await.unwrap();
        if broken {
            feed.send(Err(std::fmt::Error)).unwrap();
            assert!(response.chunk().await.is_err());
        }
        drop(response);
        assert_eq!(tap.next().await.body.as_deref(), want);
    }
}

#[tokio::test]
async fn what_a_model_writes_is_no_part_of_its_providers_shape() {
    let upstream = Receiver::start().await;
    upstream.answer(|got| {
        let request = llm::Request::recognise(got.uri.path(), &got.body).unwrap();
        let arguments = r#"{"marker":1}"#.to_owned();
        let call = ToolCall {
            id: "c".into(),
            name: "f".into(),
            arguments: arguments.clone(),
        };
        request.respond(&Turn {
            calls: vec![call],
            ..Turn::text(arguments)
        })
    });
    let (url, tap) = start(proxy_to(&upstream.url)).await;
    let paths = [
        "chat/completions",
        "responses",
        "messages",
        "m:generateContent",
        "m:streamGenerateContent",
    ];
    for (path, stream) in paths
        .into_iter()
        .flat_map(|path| [(path, false), (path, true)])
    {
        let request = client()
            .post(format!("{url}/{path}"))
            .json(&json!({"model": "m", "stream": stream}));
        assert!(
            request
                .send()
                .await
                .unwrap()
                .text()
                .await
                .unwrap()
                .contains("marker")
        );
        let body = tap.next().await.body.unwrap();
        assert!(
            body.contains(r#""name":"f""#) && !body.contains("marker"),
            "{body}"
        );
    }
}

#[tokio::test]
async fn an_error_under_200_is_a_failed_call_where_the_protocol_says_so() {
    let upstream = Receiver::start().await;
    let (url, tap) = start(proxy_to(&upstream.url)).await;
    let stream = Api::Anthropic.stream_error(529, "busy").encode();
    let errors = r#"{"data":null,"errors":[{"message":"no"}]}"#.to_owned();
    for (path, request, format, body) in [
        (
            "messages",
            json!({"model": "m"}),
            "text/event-stream",
            stream,
        ),
        (
            "graphql",
            json!({"query": "{ a }"}),
            "application/json",
            errors,
        ),
    ] {
        upstream.answer(move |_| ([("content-type", format)], body.clone()));
        client()
            .post(format!("{url}/{path}"))
            .json(&request)
            .send()
            .await
            .unwrap();
        assert_eq!(tap.next().await.body, None, "{path}");
    }
}
