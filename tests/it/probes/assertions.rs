//! What an HTTP probe demands, and how it words a failure.

use http::StatusCode;
use serde_json::json;
use shapewatch::incident::ProbeOutcome::{Failed, Passed, Unreachable};
use shapewatch::shape::time::HOUR;

use super::{api, load, run, try_load};
use crate::support::{Folder, Receiver};

#[tokio::test]
async fn each_demand_passes_or_names_path_expectation_and_type() {
    let hour_ago = shapewatch::wire::clock::now() - HOUR;
    let api = api(json!({
        "sku": "A-104", "quantity": 3, "price": 1.5, "note": null, "tags": [],
        "at": hour_ago, "unix": hour_ago.secs(), "since": "2020-01-01", "text": "{\"n\": 1}",
        "bins": [{"n": 2, "full": true, "cap": 2}, {"n": 0, "full": false, "cap": 9, "x": 1}],
        "owners": {"ann@example.com": {"id": "7"}},
    }))
    .await;
    let cases = [
        ("$.sku: string", ""),
        (
            "$.sku: number | bool",
            "$.sku: expected number or bool, found string",
        ),
        (
            "$.gone: string",
            "$.gone: expected string, but it is missing",
        ),
        ("$.gone: string | missing", ""),
        (
            "$.gone.id: any",
            "$.gone.id: expected any, but $.gone is missing",
        ),
        ("$.gone: {optional: true}\n    $.gone.id: string", ""),
        ("$.sku: missing", "$.sku: expected missing, found string"),
        (
            "$.sku.id: string",
            "$.sku.id: expected string, but $.sku is string",
        ),
        ("$.note: string", "$.note: expected string, found null"),
        ("$.note: {}", "$.note: expected a value, found null"),
        (
            "$.note: {type: object, nullable: true}\n    $.note.id: string",
            "",
        ),
        ("$.note: null", ""),
        ("$.note: {type: [string, null]}", ""),
        (
            "$.quantity: {equals: '3'}",
            "$.quantity: expected the string \"3\", found number",
        ),
        ("$.sku: {type: null}", "$.sku: expected null, found string"),
        (
            "$.sku: {equals: null}",
            "$.sku: expected null, found string",
        ),
        (
            "$.quantity: {type: integer, equals: 3.0, min: 3, below: 4}",
            "",
        ),
        (
            "$.price: integer",
            "$.price: expected integer, found number",
        ),
        (
            "$.price: {above: 1.5}",
            "$.price: expected more than 1.5, found number",
        ),
        (
            "$.sku: {min: 0}",
            "$.sku: expected at least 0, found string",
        ),
        (
            "$.sku: {one_of: [a, 1]}",
            "$.sku: expected one of [\"a\",1], found string",
        ),
        (
            "$.sku: {equals: '${SECRET}'}",
            "$.sku: expected `${SECRET}`, found string",
        ),
        (
            "$.sku: {labels: [heading Stock]}",
            "$.sku: expected a text with the heading `Stock`, found string",
        ),
        ("$.sku: {pattern: '^A-\\d+$', length: 5}", ""),
        (
            "$.sku: {pattern: ^B}",
            "$.sku: expected a match of `^B`, found string",
        ),
        (
            "$.tags: {min_length: 1}",
            "$.tags: expected a length of at least 1, found array",
        ),
        ("$.tags[]: string", ""),
        (
            "$.bins[].x: number",
            "$.bins[].x: expected number, but it is missing",
        ),
        ("$.bins[1].x: number", ""),
        (
            "$.owners.*.id: number",
            "$.owners.*.id: expected number, found string",
        ),
        ("$.text(json).n: number", ""),
        (
            "$.at: {max_age: 2h, above: $.since}\n    $.unix: {max_age: 2h}",
            "",
        ),
        (
            "$.at: {max_age: 5m}",
            "$.at: expected a time in the last 5m, found string",
        ),
        ("$.bins[].n: {max: '$.bins[].cap', below: $.quantity}", ""),
        (
            "$.bins[].n: {same_as: '$.bins[].cap'}",
            "$.bins[].n: expected the same as $.bins[].cap, found number",
        ),
        (
            "$.price: {max: $.gone}",
            "$.price: expected at most $.gone, found number",
        ),
        ("$.bins[].full: {true_when: {'$.bins[].n': {above: 0}}}", ""),
        (
            "$.bins[].full: {true_when: {$.quantity: {above: 0}}}",
            "$.bins[].full: expected true, since $.quantity meets its condition, found bool",
        ),
    ];
    let probes: String = (0..).zip(cases).map(|(i, (fields, _))| {
        format!("---\nname: p{i}\ntool: t\nhttp: {{url: ${{URL}}}}\nexpect:\n  fields:\n    {fields}\n")
    }).collect();
    for (probe, (fields, failure)) in try_load(&probes, &api.url).unwrap().iter().zip(cases) {
        assert_eq!(
            run(probe).await.status.failures.join("; "),
            failure,
            "{fields}"
        );
    }
    assert_eq!(api.requests().len(), cases.len());
}

#[tokio::test]
async fn the_request_is_as_written_and_marked_as_a_probe() {
    let api = api(json!({})).await;
    let yaml = "samples: 3\nhttp: {url: '${URL}/a?b=c', body: {q: 1}, headers: {X-Version: 2}}";
    assert_eq!(run(&load(yaml, &api.url)).await.samples, 3);
    let sent = &api.requests()[2];
    assert_eq!(
        (sent.method.as_str(), &*sent.uri.to_string()),
        ("POST", "/a?b=c")
    );
    assert_eq!(sent.json(), json!({"q": 1}));
    assert_eq!(
        [sent.header("x-version"), sent.header("shapewatch-probe")],
        ["2", "1"]
    );
}

#[tokio::test]
async fn a_wrong_answer_fails_and_no_answer_is_unreachable() {
    let api = Receiver::start().await;
    let cases = [
        (500, "{}", Failed, "status: expected 2xx, found 500"),
        (302, "{}", Failed, "status: expected 2xx, found 302"),
        (503, "{}", Unreachable, "status: expected 2xx, found 503"),
        (
            503,
            "{status: 200}",
            Failed,
            "status: expected 200, found 503",
        ),
        (404, "{status: [200, 404], fields: {$: text}}", Passed, ""),
        (
            200,
            "{fields: {$.a: bool}}",
            Failed,
            "$.a: expected bool, but the response is text",
        ),
        (
            200,
            "{max_latency: 1ns}",
            Failed,
            "latency: expected at most 1ns",
        ),
    ];
    for (status, expect, outcome, failure) in cases {
        api.answer(move |_| (StatusCode::from_u16(status).unwrap(), "<html>"));
        let probe = load(
            &format!("http: {{url: ${{URL}}}}\nexpect: {expect}"),
            &api.url,
        );
        let status = run(&probe).await.status;
        assert_eq!(
            (status.outcome, &*status.failures.join("; ")),
            (outcome, failure)
        );
    }
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/?key=hunter2", silent.local_addr().unwrap());
    let probe = load("http: {url: ${URL}}\ntimeout: 50ms", &url);
    assert_eq!(run(&probe).await.status.failures, ["no answer within 50ms"]);
    drop(silent);
    let refused = run(&probe).await.status;
    assert_eq!(refused.outcome, Unreachable);
    assert!(!refused.failures[0].contains("hunter2"), "{refused:?}");
}

#[tokio::test]
async fn samples_catch_a_partial_rollout_and_any_of_says_which_variants_passed() {
    let api = Receiver::start().await;
    let mut bodies = [r#"{"sku": "a"}"#, r#"{"data": {"sku": "a"}}"#]
        .into_iter()
        .cycle();
    api.answer(move |_| bodies.next().unwrap());
    let probe = |rest: &str| {
        load(
            &format!("http: {{url: ${{URL}}}}\nsamples: 4\n{rest}"),
            &api.url,
        )
    };
    let strict = run(&probe("expect: {fields: {$.sku: string}}")).await;
    assert_eq!((strict.status.outcome, strict.samples), (Failed, 2));

    let either = "any_of: [{fields: {$.sku: string}}, {name: new, fields: {$.data.sku: string}}]";
    for yaml in [either.into(), format!("expect: {{{either}}}")] {
        assert_eq!(
            json!(run(&probe(&yaml)).await.variants),
            json!({"1": 2, "new": 2})
        );
    }
    api.answer(|_| "{}");
    let neither = [
        "variant 1: $.sku: expected string, but it is missing",
        "variant new: $.data.sku: expected string, but $.data is missing",
    ];
    assert_eq!(run(&probe(either)).await.status.failures, neither);
}

#[tokio::test]
async fn a_schema_file_is_checked_without_quoting_values_or_keys_that_are_data() {
    let api = api(json!({"n": "hunter2", "k": 1, "by": {"ann@example.com": [9]}})).await;
    let schema = json!({"required": ["sku"], "properties": {
        "n": {"type": "integer"}, "k": {"type": ["string", "null"]},
        "by": {"additionalProperties": {"items": {"maximum": 5}}},
    }});
    let folder = Folder::new();
    let file = folder.write("schema.json", schema.to_string());
    let yaml = format!("http: {{url: ${{URL}}}}\nexpect: {{schema: {file:?}}}");
    let mut failures = run(&load(&yaml, &api.url)).await.status.failures;
    failures.sort();
    let expected = [
        "$.by.*[]: expected to meet `maximum` in the schema, found number",
        "$.k: expected null, string by the schema, found number",
        "$.n: expected integer by the schema, found string",
        "$.sku: expected by the schema, but it is missing",
    ];
    assert_eq!(failures, expected);
}

#[test]
fn a_mistake_in_a_probe_names_its_line() {
    let cases = [
        ("http: {url: example.com}", "3: this is no HTTP address"),
        ("every: 5\nhttp: {url: ${URL}}", "3: in `every`"),
        (
            "every: 5s\nschedule: '@daily'\nhttp: {url: ${URL}}",
            "3: `schedule` and `every`",
        ),
        (
            "http: {url: ${URL}}\nexpect:\n  fields:\n    sku: string",
            "6: in `fields`: \"sku\" is not a path",
        ),
        (
            "http: {url: ${URL}}\nexpect:\n  fields:\n    $.a: str",
            "6: in `$.a`: `str` is no type",
        ),
        (
            "http: {url: ${URL}}\nexpect: {fields: {$.a: {pattern: '('}}}",
            "4: in `pattern`: this is no pattern: unclosed group",
        ),
        (
            "http:\n  url: ${URL}\n  headers: {A: \"x\\ny\"}",
            "5: the header a holds a line break",
        ),
        (
            "mcp: {command: [x], url: ${URL}}",
            "3: `mcp` does not name exactly one server",
        ),
        (
            "samples: 0\nhttp: {url: ${URL}}",
            "3: `samples` is out of range",
        ),
        ("", "1: a probe needs exactly one thing to call"),
        (
            "http: {url: ${URL}}\n---\n{name: p, tool: t, http: {url: ${URL}}}",
            "5: the probe at",
        ),
    ];
    for (yaml, expected) in cases {
        let loaded = try_load(&format!("name: p\ntool: t\n{yaml}"), "http://127.0.0.1");
        let message = loaded.err().expect(yaml).to_string();
        assert!(
            message.contains(&format!("probe.yaml:{expected}")),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_packed_reply_is_unpacked_first() {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, br#"{"sku": "A-104"}"#).unwrap();
    let (api, packed) = (api(json!({})).await, packer.finish().unwrap());
    api.answer(move |_| ([("content-encoding", "gzip")], packed.clone()));
    let probe = load(
        "http: {url: ${URL}}\nexpect: {fields: {$.sku: string}}",
        &api.url,
    );
    assert_eq!(run(&probe).await.status.failures, [""; 0]);

    api.answer(|_| ([("content-encoding", "compress")], "?"));
    assert!(run(&probe).await.status.failures[0].contains("cannot unpack"));
}
