//! Baselines as files: importing, exporting, and JSON Schema in both directions.

use serde_json::{Value, json};
use shapewatch::baseline::{from_schema, to_schema};
use shapewatch::drift::Contract;

use crate::support::Folder;

const ORDERS: &str = "
tool: orders
fields:
  $: object
  $.by_day: object
  $.by_day.*: number
  $.items: array
  $.items[]: object
  $.items[].note: string | null | missing
  $.items[].paid: bool
  $.raw: string
  $.raw(json): object
  $.raw(json).id: number
  $.tags: array | empty
";

#[test]
fn a_baseline_becomes_a_schema_that_validators_obey_and_comes_back_the_same() {
    let contract: Contract = serde_saphyr::from_str(ORDERS).unwrap();
    let schema = to_schema(&contract);
    assert!(jsonschema::meta::is_valid(&schema));
    let good = json!({"by_day": {"2026-07-20": 1}, "items": [{"paid": true}], "raw": "{}", "tags": [], "new": 1});
    assert!(jsonschema::is_valid(&schema, &good));
    for (key, bad) in [
        ("by_day", json!({"a": "1"})),
        ("items", json!([{}])),
        ("items", json!([])),
        ("raw", Value::Null),
    ] {
        let mut response = good.clone();
        response[key] = bad;
        assert!(!jsonschema::is_valid(&schema, &response), "{response}");
    }
    assert_eq!(from_schema(&schema).unwrap(), contract.fields);
}

#[test]
fn a_generated_schema_is_read_through_references_choices_and_cycles() {
    let schema = json!({
        "$defs": {"Node": {"type": "object", "required": ["id"], "properties": {
            "id": {"type": "integer"},
            "next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]},
        }}},
        "allOf": [{"$ref": "#/$defs/Node"}, {"required": ["pay"], "properties": {
            "state": {"enum": ["a", "b"], "nullable": true},
            "pay": {"oneOf": [
                {"properties": {"kind": {"const": "card"}, "last4": {"type": "string"}}, "required": ["kind", "last4"]},
                {"properties": {"kind": {"const": "cash"}}, "required": ["kind"]},
            ]},
        }}],
    });
    let expected = json!({
        "$": "object", "$.id": "number", "$.state": "string | null | missing",
        "$.next": "object | null | missing", "$.next.id": "number", "$.next.next": "object | null | missing",
        "$.pay": "object", "$.pay.kind": "string", "$.pay.last4": "string | missing",
    });
    assert_eq!(json!(from_schema(&schema).unwrap()), expected);
    for (schema, cause) in [
        (json!({"sku": "A-1"}), "describes no shape"),
        (json!({"$ref": "other.json"}), "leads nowhere"),
    ] {
        assert!(
            from_schema(&schema)
                .unwrap_err()
                .to_string()
                .contains(cause)
        );
    }
}

#[tokio::test]
async fn importing_keeps_to_the_folder_and_replaces_only_the_same_baseline() {
    let folder = Folder::new();
    folder.write(
        "s.yaml",
        "type: object\nproperties: {n: {type: integer}}\nrequired: [n]",
    );
    let unnamed = folder.run(&["baseline", "import", "s.yaml"]).await.exits(2);
    assert!(unnamed.stderr.contains("--tool"), "{unnamed:?}");
    let import = async |tool: &str| {
        let args = ["baseline", "import", "s.yaml", "--json", "--tool", tool];
        let files = folder.run(&args).await.exits(0).json();
        files[0].as_str().unwrap().to_owned()
    };
    assert_eq!(import("stock").await, "baselines/stock.yaml");
    let written = folder.read("baselines/stock.yaml");
    assert_eq!(
        written,
        "tool: stock\nfields:\n  $: object\n  $.n: number\n"
    );
    for tool in ["../stock", "Stock", "GET /a", "GET ?a", "${HOME}"] {
        let file = import(tool).await;
        assert_eq!(import(tool).await, file);
    }
    assert_eq!(
        std::fs::read_dir(folder.path().join("baselines"))
            .unwrap()
            .count(),
        6
    );
    assert_eq!(folder.read("baselines/stock.yaml"), written);

    folder.write("orders.yaml", ORDERS);
    folder
        .run(&["baseline", "import", "orders.yaml", "--env", "staging"])
        .await
        .exits(0);
    assert!(
        folder
            .read("baselines/orders@staging.yaml")
            .contains("env: staging")
    );
}

#[tokio::test]
async fn an_exported_baseline_lets_a_new_daemon_detect_from_its_first_calls() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let export = ["baseline", "export", "--url", &daemon.url];
    folder.run(&export).await.exits(2);
    let call = |n: u32| {
        let note = n.is_multiple_of(3).then_some("late");
        json!({"tool": "orders", "env": (n >= 60).then_some("staging"), "body": {"id": n, "note": note}})
    };
    daemon.send((0..90).map(call)).await;
    folder.run(&export).await.exits(0);
    let written = "tool: orders\nfields:\n  $: object\n  $.id: number\n  $.note: string | null\n";
    assert_eq!(folder.read("baselines/orders.yaml"), written);
    assert!(
        folder
            .read("baselines/orders@staging.yaml")
            .contains("env: staging")
    );
    let as_schema = [
        "orders",
        "--env",
        "production",
        "--format",
        "json-schema",
        "-o",
        "-",
    ];
    let schema = folder
        .run(&[&export[..], &as_schema].concat())
        .await
        .exits(0);

    let fresh = Folder::new();
    let suggested = fresh
        .run(&["probe", "suggest", "orders", "--url", &daemon.url])
        .await;
    assert!(suggested.stdout.contains("$.id: number"), "{suggested:?}");
    fresh.write("orders.json", schema.stdout);
    fresh
        .run(&["baseline", "import", "orders.json"])
        .await
        .exits(0);
    assert_eq!(fresh.read("baselines/orders.yaml"), written);
    let daemon = fresh.serve(&[]).await;
    daemon
        .send(
            (0..5)
                .map(|n| json!({"tool": "orders", "body": {"id": format!("o{n}"), "note": null}})),
        )
        .await;
    assert_eq!(
        daemon.incident("warning").await["changes"][0]["kind"],
        "retyped"
    );
}

#[tokio::test]
async fn a_recording_gives_the_baseline_that_strict_replay_holds_others_to() {
    let folder = Folder::new();
    folder.write("old.jsonl", "{\"n\": 1, \"tags\": []}\n{\"n\": 2}\n");
    folder.write("new.jsonl", "{\"n\": 1}\n{\"n\": \"2\"}\n");
    let export = ["baseline", "export", "t", "--from", "old.jsonl", "--bare"];
    let wrote = folder.run(&export).await.exits(0).stdout;
    assert_eq!(wrote, "wrote baselines/t.yaml (3 paths)\n");
    assert!(
        folder
            .read("baselines/t.yaml")
            .contains("$.tags: array | empty | missing")
    );
    for (file, code) in [("old.jsonl", 0), ("new.jsonl", 1)] {
        folder
            .run(&["replay", "--strict", "--tool", "t", file])
            .await
            .exits(code);
    }
}

#[tokio::test]
async fn a_whole_folder_is_imported() {
    let folder = Folder::new();
    folder.write("exported/orders.yaml", ORDERS);
    folder.write("exported/t.yaml", "{tool: t, fields: {$: text}}");
    let output = folder
        .run(&["baseline", "import", "exported"])
        .await
        .exits(0);
    assert!(output.stdout.ends_with("t.yaml (1 path)\n"), "{output:?}");
    assert!(folder.read("baselines/orders.yaml").contains("$.by_day"));
}
