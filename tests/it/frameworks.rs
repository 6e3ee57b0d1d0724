//! Spans as agent frameworks write them, and the files that tracing backends and recorders save.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Daemon, Folder, counterpart};

const BASELINE: &str = "{tool: stock, fields: {$: object, $.sku: string, $.available: bool}}";

fn attributes(pairs: &Value) -> Value {
    let pair = |(key, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        json!({"key": key, "value": {"stringValue": text}})
    };
    pairs.as_object().unwrap().iter().map(pair).collect()
}

fn span(pairs: &Value) -> Value {
    json!({"endTimeUnixNano": "1784500000000000000", "attributes": attributes(pairs)})
}

fn export(spans: impl IntoIterator<Item = Value>) -> Value {
    json!({"resourceSpans": [{"scopeSpans": [{"spans": Vec::from_iter(spans)}]}]})
}

fn gen_ai(mut more: Value) -> Value {
    more["gen_ai.operation.name"] = json!("execute_tool");
    more["gen_ai.tool.name"] = more
        .get("gen_ai.tool.name")
        .cloned()
        .unwrap_or(json!("stock"));
    span(&more)
}

/// The span of a call of `stock` that gave `body`, by each framework.
fn spans(body: &Value) -> Vec<Value> {
    let text = body.to_string();
    let message =
        json!({"content": text, "type": "tool", "tool_call_id": "c1", "status": "success"});
    let serialised =
        json!({"lc": 1, "type": "constructor", "id": ["ToolMessage"], "kwargs": message});
    let open_inference = |output: Value| {
        span(
            &json!({"openinference.span.kind": "TOOL", "tool.name": "stock", "output.value": output}),
        )
    };
    let traceloop = |output: Value| {
        span(
            &json!({"traceloop.span.kind": "tool", "traceloop.entity.name": "stock", "traceloop.entity.output": output}),
        )
    };
    let strands = |block: Value| {
        gen_ai(
            json!({"gen_ai.provider.name": "strands-agents", "gen_ai.tool.call.result": [block]}),
        )
    };
    let mut by_event = gen_ai(json!({"gen_ai.system": "strands-agents"}));
    let choice = attributes(&json!({"message": [{"text": text}]}));
    by_event["events"] = json!([{"name": "gen_ai.choice", "attributes": choice}]);
    vec![
        span(&json!({"ai.toolCall.name": "stock", "ai.toolCall.result": body})),
        gen_ai(json!({"gcp.vertex.agent.tool_response": body})),
        traceloop(body.clone()),
        traceloop(json!({"output": body, "kwargs": {}})),
        traceloop(json!({"output": serialised, "kwargs": {}})),
        open_inference(json!({"type": "tool", "data": message})),
        open_inference(message),
        strands(json!({"text": text})),
        strands(json!({"json": body})),
        by_event,
    ]
}

async fn replay_strictly(file: impl ToString) -> crate::support::Output {
    let folder = Folder::new();
    folder.write("baselines/stock.yaml", BASELINE);
    folder
        .run_with_input(&["replay", "--strict", "-"], file.to_string())
        .await
}

#[tokio::test]
async fn each_frameworks_span_is_held_to_the_baseline_of_the_raw_response() {
    let merged = gen_ai(
        json!({"gen_ai.tool.name": "(merged tools)", "gcp.vertex.agent.tool_response": [1]}),
    );
    let (healthy, broken) = (
        json!({"sku": "A-1", "available": true}),
        json!({"sku": "A-1"}),
    );
    for (healthy, broken) in spans(&healthy).into_iter().zip(spans(&broken)) {
        let passed = replay_strictly(export([healthy, merged.clone()]))
            .await
            .exits(0);
        assert!(passed.stdout.contains("to 1 tool"), "{passed:?}");
        let failed = replay_strictly(export([broken])).await.exits(1);
        assert!(
            failed.stdout.contains("$.available is missing"),
            "{failed:?}"
        );
    }
}

#[tokio::test]
async fn a_response_that_only_looks_like_a_wrapper_is_left_whole() {
    for (body, path) in [
        (json!({"result": 1}), "$.result"),
        (json!([{"text": "a"}]), "$[].text"),
        (json!({"output": 1, "kwargs": 2}), "$.output"),
        (
            json!({"type": "tool", "data": {"content": "a hammer"}}),
            "$.data.content",
        ),
    ] {
        let file = export([gen_ai(json!({"gen_ai.tool.call.result": body}))]).to_string();
        let command = ["baseline", "export", "--from", "-", "-o", "-"];
        let learned = Folder::new()
            .run_with_input(&command, file)
            .await
            .exits(0)
            .stdout;
        assert!(learned.contains(path), "{learned}");
    }
}

#[tokio::test]
async fn exports_are_read_as_backends_save_them() {
    let spans = json!([{"spans": [spans(&json!({"sku": "A-1"}))[0]]}]);
    let usual = json!({"resourceSpans": [{"scopeSpans": spans}]});
    for file in [
        format!("{:#}", json!([usual, usual])),
        json!({"trace": usual}).to_string(),
        json!({"batches": [{"scopeSpans": spans}]}).to_string(),
        json!({"batches": [{"instrumentationLibrarySpans": spans}]}).to_string(),
        json!({"resource_spans": [{"scope_spans": spans}]}).to_string(),
    ] {
        replay_strictly(&file).await.exits(1);
        Folder::new()
            .run_with_input(&["replay", "-", "--tool", "t"], file)
            .await
            .exits(2);
    }
}

#[tokio::test]
async fn spans_without_results_are_no_pass() {
    let hidden = gen_ai(json!({"gcp.vertex.agent.tool_response": {}}));
    let replay = async |spans: Vec<Value>| {
        Folder::new()
            .run_with_input(&["replay", "-"], export(spans).to_string())
            .await
    };
    let none = replay(vec![gen_ai(json!({})), hidden.clone()])
        .await
        .exits(2);
    assert!(
        none.stderr.contains("the spans of stock hold no results"),
        "{none:?}"
    );
    let other = gen_ai(json!({"gen_ai.tool.name": "other", "gen_ai.tool.call.result": [1]}));
    let some = replay(vec![hidden, other]).await.exits(0);
    assert!(
        some.stderr.contains("1 of 1 spans of stock held no result"),
        "{some:?}"
    );
    assert!(!some.stdout.contains("nothing changed"));
    let no_tools = replay(vec![span(&json!({"http.method": "GET"}))])
        .await
        .exits(2);
    assert!(
        no_tools.stderr.contains("no span of a tool call"),
        "{no_tools:?}"
    );
}

#[tokio::test]
async fn a_format_that_cannot_be_read_is_named() {
    for (name, file) in [
        (
            "Jaeger",
            r#"{"data":[{"traceID":"a","spans":[{"spanID":"b","operationName":"c"}]}]}"#,
        ),
        ("Zipkin", r#"[{"traceId":"a","id":"b","localEndpoint":{}}]"#),
        (
            "console exporter",
            "{\n \"name\": \"a\",\n \"context\": {\n  \"trace_id\": \"0x1\", \"span_id\": \"0x2\"}}",
        ),
        ("LangSmith", r#"{"id":"a","run_type":"tool","outputs":{}}"#),
        ("Langfuse", r#"{"id":"a","observations":[{"type":"SPAN"}]}"#),
        (
            "VCR cassette",
            "interactions:\n- request:\n    method: GET\n",
        ),
        (
            "VCR cassette",
            "---\nhttp_interactions:\n- request:\n    method: get\n",
        ),
        (
            "nock",
            r#"[{"scope":"https://a.example.com","method":"GET","response":{}}]"#,
        ),
        (
            "chat transcript",
            r#"{"model":"m","messages":[{"role":"user","content":"Hi"}]}"#,
        ),
        ("chat transcript", r#"[{"role":"system","content":"Hi"}]"#),
        (
            "Claude Code",
            r#"{"parentUuid":null,"type":"user","message":{}}"#,
        ),
        (
            "MCP messages",
            r#"{"jsonrpc":"2.0","id":1,"method":"initialize"}"#,
        ),
        ("OTLP logs", r#"{"resourceLogs":[]}"#),
        ("protobuf", "\n\x30\n\x1a\n\x18\n\x0cservice.name\x12\x08"),
    ] {
        for more in [&[][..], &["--tool", "t"]] {
            let command = [&["replay", "-"], more].concat();
            let refusal = Folder::new()
                .run_with_input(&command, file)
                .await
                .exits(2)
                .stderr;
            assert!(
                refusal.contains(name) && !refusal.contains("--tool"),
                "{name}: {refusal}"
            );
        }
    }
    let quoting = r#"{"at":1784500000,"tool":"runs","error":"x"}
        {"at":1784500001,"tool":"runs","latency_ms":1,"agent":"AGENT","body":{"run_type":"tool"}}"#;
    let quoting = quoting.replace("AGENT", &"a".repeat(150));
    Folder::new()
        .run_with_input(&["replay", "-"], quoting)
        .await
        .exits(0);
}

#[tokio::test]
async fn a_har_body_is_judged_whole_or_not_at_all() {
    let har = |contents: &[Value]| {
        let entry = |content| {
            let headers = json!([{"name": "Content-Encoding", "value": "gzip"}, {"name": "Content-Type", "value": "application/json"}]);
            json!({
                "startedDateTime": "2026-07-20T03:00:00Z",
                "request": {"method": "GET", "url": "https://api.example.com/stock"},
                "response": {"status": 200, "headers": headers, "content": content},
            })
        };
        json!({"log": {"entries": Vec::from_iter(contents.iter().map(entry))}}).to_string()
    };
    let polly = |body: &str, is_hex: bool| {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(body.as_bytes()).unwrap();
        let encode = |chunk: &[u8]| match is_hex {
            true => chunk.iter().map(|byte| format!("{byte:02x}")).collect(),
            false => BASE64_STANDARD.encode(chunk),
        };
        let text = Value::from_iter(packer.finish().unwrap().chunks(10).map(encode)).to_string();
        let encoding = (!is_hex).then_some("base64");
        json!({"size": text.len(), "text": text, "encoding": encoding, "_isBinary": is_hex})
    };
    let (whole, broken) = (r#"{"sku":"A-1","available":true}"#, r#"{"sku":"A-1"}"#);
    let encoded = BASE64_STANDARD.encode(whole);
    for (content, exit) in [
        (json!({"size": whole.len(), "text": whole[..20]}), 0),
        (
            json!({"size": whole.len(), "text": encoded[..21], "encoding": "base64"}),
            0,
        ),
        (json!({"size": 20, "text": whole[..20]}), 1),
        (json!({"size": 2 * broken.len(), "text": broken}), 1),
        (polly(whole, false), 0),
        (polly(whole, true), 0),
        (polly(broken, false), 1),
    ] {
        let folder = Folder::new();
        folder.write(
            "baselines/stock.yaml",
            BASELINE.replace("stock", "GET /stock"),
        );
        let file = har(&[json!({"text": whole}), content]);
        folder
            .run_with_input(&["replay", "--strict", "-"], file)
            .await
            .exits(exit);
    }
}

async fn assert_three_tools_were_seen_unwrapped(daemon: &Daemon, framework: &str) {
    let mut seen = Vec::new();
    for tool in daemon.get("/v1/tools").await.as_array().unwrap() {
        let name = tool["tool"].as_str().unwrap();
        let paths = daemon.get(&format!("/v1/tools/{name}")).await["paths"].take();
        let line = |it: &Value| {
            let kind = it["types"].as_object().unwrap().keys().next().unwrap();
            format!("{}:{kind}", it["path"].as_str().unwrap())
        };
        let lines = Vec::from_iter(paths.as_array().unwrap().iter().map(line)).join(" ");
        seen.push(format!("{} {name} {lines}", tool["calls"]));
    }
    let expected = [
        "1 describe_item $:text",
        "1 list_items $:array $[]:object $[].sku:string",
        "1 lookup_item $:object $.available:bool $.sku:string",
    ];
    assert_eq!(seen, expected, "{framework}");
}

#[tokio::test]
#[ignore = "needs the frameworks: .ci/suites/traces"]
async fn real_frameworks_give_each_tool_its_own_response() {
    for framework in [
        "vercel",
        "openinference",
        "openllmetry",
        "strands",
        "strands-latest",
        "adk",
        "adk-latest",
    ] {
        let folder = Folder::new();
        let daemon = folder.serve(&[]).await;
        let endpoint = format!("{}/v1/traces", daemon.url);
        match framework {
            "vercel" => counterpart("traces/vercel.cjs", &[&endpoint]).await,
            _ => counterpart("traces/agents.py", &[framework, &endpoint]).await,
        };
        assert_three_tools_were_seen_unwrapped(&daemon, framework).await;
    }
}
