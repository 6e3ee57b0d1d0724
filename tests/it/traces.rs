//! OTLP at /v1/traces. The protobuf here is written by the types generated from OTLP's own schema.

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{
    AnyValue, ArrayValue, KeyValue, KeyValueList, any_value,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use prost::Message;
use reqwest::{Method, Response};
use serde_json::{Value, json};
use shapewatch::ingest::mcp::InMemory;
use shapewatch::ingest::otlp::{Encoding, tool_spans};

use crate::support::{Daemon, Folder, rounds};

const PROTOBUF: &str = "application/x-protobuf";

pub fn json_span(tool: &str, result: Value) -> Value {
    json!({"attributes": [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "execute_tool"}},
        {"key": "gen_ai.tool.name", "value": {"stringValue": tool}},
        {"key": "gen_ai.tool.call.result", "value": result},
    ]})
}

fn any(value: &Value) -> AnyValue {
    use any_value::Value::*;
    let value = match value {
        Value::Null => None,
        Value::Bool(it) => Some(BoolValue(*it)),
        Value::Number(it) => it.as_i64().map(IntValue).or(it.as_f64().map(DoubleValue)),
        Value::String(it) => Some(StringValue(it.clone())),
        Value::Array(items) => Some(ArrayValue(self::ArrayValue {
            values: items.iter().map(any).collect(),
        })),
        Value::Object(_) => Some(KvlistValue(KeyValueList {
            values: pairs(value),
        })),
    };
    AnyValue { value }
}

fn pairs(object: &Value) -> Vec<KeyValue> {
    let pair = |(key, value): (&String, _)| KeyValue {
        key: key.clone(),
        value: Some(any(value)),
        ..Default::default()
    };
    object.as_object().unwrap().iter().map(pair).collect()
}

fn span(name: &str, attributes: Value) -> Span {
    let now = shapewatch::wire::clock::now().millis() as u64 * 1_000_000;
    Span {
        name: name.into(),
        trace_id: vec![7; 16],
        flags: 1,
        start_time_unix_nano: now - 246_000_000,
        end_time_unix_nano: now,
        attributes: pairs(&attributes),
        ..Default::default()
    }
}

fn gen_ai(tool: &str, result: Value) -> Span {
    let attributes =
        json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": result});
    span(&format!("execute_tool {tool}"), attributes)
}

fn export(spans: Vec<Span>) -> Vec<u8> {
    let attributes = pairs(&json!({"deployment.environment.name": "staging"}));
    let resource_spans = vec![ResourceSpans {
        resource: Some(Resource {
            attributes,
            ..Default::default()
        }),
        scope_spans: vec![ScopeSpans {
            spans,
            ..Default::default()
        }],
        ..Default::default()
    }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec()
}

async fn post(daemon: &Daemon, media_type: &str, body: impl Into<reqwest::Body>) -> Response {
    let request = daemon.request(Method::POST, "/v1/traces");
    request
        .header("content-type", media_type)
        .body(body)
        .send()
        .await
        .unwrap()
}

async fn fingerprints(daemon: &Daemon, tool: &str) -> Vec<Value> {
    let detail = daemon.get(&format!("/v1/tools/{tool}")).await;
    let shapes = detail["shapes"].as_array().unwrap();
    shapes
        .iter()
        .map(|shape| shape["fingerprint"].clone())
        .collect()
}

fn item() -> Value {
    json!({"sku": "A-\"1\"", "available": true, "quantity": -7, "price": 1.5, "note": null, "tags": [], "bins": [{"n": 1}, {"n": 2}]})
}

#[tokio::test]
async fn every_spelling_of_a_result_has_the_shape_of_the_raw_response() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon.send([json!({"tool": "raw", "body": item()})]).await;

    let open_inference = json!({"openinference.span.kind": "TOOL", "tool.name": "stock", "output.value": item().to_string()});
    let spans = vec![
        gen_ai("stock", item()),
        gen_ai("stock", item().to_string().into()),
        span("anything", open_inference),
        span(
            "chat",
            json!({"gen_ai.operation.name": "chat", "output.value": "{}"}),
        ),
    ];
    let answer = post(&daemon, PROTOBUF, export(spans)).await;
    assert_eq!(
        (
            answer.status().as_u16(),
            answer.headers()["content-type"].to_str().unwrap()
        ),
        (200, PROTOBUF)
    );
    assert!(answer.bytes().await.unwrap().is_empty());

    let pair = |key: &str, value: Value| json!({"key": key, "value": value});
    let bin = json!({"kvlistValue": {"values": [pair("n", json!({"intValue": 1}))]}});
    let structured = json!({"kvlistValue": {"values": [
        pair("sku", json!({"stringValue": "A-\"1\""})),
        pair("available", json!({"boolValue": true})),
        pair("quantity", json!({"intValue": "-7"})),
        pair("price", json!({"doubleValue": 1.5})),
        pair("note", json!({})),
        pair("tags", json!({"arrayValue": {}})),
        pair("bins", json!({"arrayValue": {"values": [bin]}})),
    ]}});
    let mut spans = [structured, json!({"stringValue": item().to_string()})]
        .map(|it| json_span("from_json", it));
    spans[0]["traceId"] = Value::Null;
    spans[1]["unknownField"] = json!([[1]]);
    let request = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]});
    assert_eq!(daemon.post("/v1/traces", &request).await, json!({}));

    let raw = fingerprints(&daemon, "raw").await;
    assert_eq!(fingerprints(&daemon, "stock").await, raw);
    assert_eq!(fingerprints(&daemon, "from_json").await, raw);
    assert_eq!(daemon.get("/v1/tools").await.as_array().unwrap().len(), 3);
    let stock = daemon.get("/v1/tools/stock").await;
    assert_eq!(
        (&stock["calls"], &stock["env"]),
        (&json!(3), &json!("staging"))
    );
    assert!((stock["latency_p50_ms"].as_f64().unwrap() - 246.0).abs() < 5.0);
}

#[tokio::test]
async fn spans_without_a_result_are_counted_and_status_says_how_to_get_one() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let tool = json!({"gen_ai.operation.name": "execute_tool"});
    let failed = Status {
        code: 2,
        ..Default::default()
    };
    let spans = vec![
        span("stock", tool.clone()),
        span(
            "stock",
            json!({"openinference.span.kind": "TOOL", "output.value": "__REDACTED__"}),
        ),
        Span {
            status: Some(failed),
            ..span("stock", tool)
        },
        span(
            "stock",
            json!({"gen_ai.operation.name": "execute_tool", "error.type": "Timeout"}),
        ),
    ];
    assert_eq!(post(&daemon, PROTOBUF, export(spans)).await.status(), 200);
    let stock = daemon.get("/v1/tools/stock").await;
    assert_eq!(
        (&stock["calls"], &stock["error_rate"]),
        (&json!(4), &json!(0.5))
    );
    let status = folder.run(&["status", "--url", &daemon.url]).await.stdout;
    assert!(
        status.contains("without a response (2 this week)"),
        "{status}"
    );
    assert!(
        status.contains("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        "{status}"
    );
}

#[tokio::test]
async fn a_bad_span_costs_no_other_and_a_bad_request_is_named() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let deep = (0..40).fold(json!(1), |inner, _| json!([inner]));
    let spans = vec![
        gen_ai("stock", deep),
        gen_ai(&"x".repeat(300), item()),
        gen_ai("stock", item()),
    ];
    let answer = post(&daemon, PROTOBUF, export(spans))
        .await
        .bytes()
        .await
        .unwrap();
    let partial = ExportTraceServiceResponse::decode(answer)
        .unwrap()
        .partial_success
        .unwrap();
    assert_eq!(partial.rejected_spans, 2);
    assert!(
        partial.error_message.contains("nested deeper"),
        "{partial:?}"
    );

    let whole = export(vec![gen_ai("stock", item())]);
    let cases = [
        (PROTOBUF, vec![], 200, ""),
        (PROTOBUF, [&whole, &whole[..50]].concat(), 400, "cut short"),
        (
            "application/json; charset=utf-8",
            b"{\"resourceSpans\":[".into(),
            400,
            "invalid JSON",
        ),
        ("text/plain", vec![], 415, PROTOBUF),
    ];
    for (media_type, body, status, cause) in cases {
        let answer = post(&daemon, media_type, body).await;
        assert_eq!(answer.status(), status, "{cause}");
        assert!(answer.text().await.unwrap().contains(cause), "{cause}");
    }
    assert_eq!(daemon.get("/v1/tools/stock").await["calls"], 1);
}

#[test]
fn damaged_exports_never_panic() {
    let spans = [json_span(
        "stock",
        json!({"arrayValue": {"values": [{"intValue": "1"}]}}),
    )];
    let json = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string();
    let protobuf = export(vec![gen_ai("stock", item())]);
    let mut counter = shapewatch::drift::Counter::new(Default::default());
    let mut dice = fastrand::Rng::with_seed(1);
    for (whole, encoding) in [
        (json.into_bytes(), Encoding::Json),
        (protobuf, Encoding::Protobuf),
    ] {
        let mut refused = 0;
        for _ in 0..rounds(2000) {
            let mut damaged = whole.clone();
            damaged[dice.usize(..whole.len())] = dice.u8(..);
            let spans = tool_spans(&damaged, encoding).inspect_err(|_| refused += 1);
            for span in spans.unwrap_or_default() {
                let _ = span.count(&mut counter, &InMemory::default(), Default::default());
            }
        }
        assert!(
            (1..rounds(2000)).contains(&refused),
            "{encoding:?}: {refused}"
        );
    }
}
