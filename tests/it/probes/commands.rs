//! `probe run` and `probe suggest`.

use serde_json::json;

use super::api;
use crate::support::Folder;

const EXAMPLE: &str = include_str!("../../../probes/inventory.yaml");

#[tokio::test]
async fn probe_run_reports_by_exit_status_json_and_junit() {
    let api = api(json!({"sku": "A", "available": true, "quantity": 1})).await;
    let folder = Folder::new();
    folder.write("probes/inventory.yaml", EXAMPLE);
    let off = folder.run(&["probe", "run"]).await.exits(2);
    assert!(off.stderr.contains("no probe that is enabled"), "{off:?}");

    let folder = folder.env("INVENTORY_URL", &api.url);
    let passed = folder.run(&["probe", "run"]).await.exits(0);
    assert!(passed.stdout.ends_with("1 of 1 passed\n"), "{passed:?}");
    folder.run(&["probe", "run", "nonesuch"]).await.exits(2);

    let yaml = "{name: '<b>', tool: t, http: {url: ${INVENTORY_URL}}, expect: {fields: {$.sku: {equals: '&'}}}}";
    folder.write("probes/more.yaml", yaml);
    folder
        .run(&["probe", "run", "lookup_inventory"])
        .await
        .exits(0);
    folder.write("elsewhere/inventory.yml", EXAMPLE);
    for (place, code) in [
        ("probes/inventory.yaml", 0),
        ("probes/more.yaml", 1),
        ("elsewhere/", 0),
        ("probes/none.yaml", 2),
    ] {
        folder.run(&["probe", "run", place]).await.exits(code);
    }
    let failed = folder
        .run(&["probe", "run", "--json", "--junit", "out.xml"])
        .await
        .exits(1)
        .json();
    assert_eq!(
        [&failed[0]["outcome"], &failed[1]["outcome"]],
        ["failed", "passed"]
    );
    let xml = folder.read("out.xml");
    let parts = [
        r#"tests="2" failures="1" errors="0""#,
        r#"<testcase name="&lt;b&gt;""#,
        r#"<failure message="$.sku: expected &quot;&amp;&quot;, found string">"#,
    ];
    assert!(parts.iter().all(|part| xml.contains(part)), "{xml}");
}

#[tokio::test]
async fn a_probe_can_demand_the_baseline() {
    let api = api(json!({"n": "1", "extra": 1})).await;
    let folder = Folder::new().env("URL", &api.url);
    folder.write(
        "probes/p.yaml",
        "{name: p, tool: t, http: {url: ${URL}}, expect: {baseline: true}}",
    );
    let lacking = folder.run(&["probe", "run"]).await.exits(2);
    assert!(lacking.stderr.contains("no baseline for t"), "{lacking:?}");
    folder.write(
        "baselines/t.yaml",
        "{tool: t, fields: {$: object, $.n: number}}",
    );
    let runs = folder
        .run(&["probe", "run", "--json"])
        .await
        .exits(1)
        .json();
    assert_eq!(
        runs[0]["failures"],
        json!(["baseline: $.n changed from number to string"])
    );
}

#[tokio::test]
async fn a_suggested_probe_requires_only_what_is_dependable_and_runs() {
    let api = api(json!({"id": 1, "a b": null, "items": [{"sku": "a"}], "owner": null})).await;
    let folder = Folder::new().env("GET__ITEMS_URL", &api.url);
    let baseline = r#"
        tool: GET /items
        fields:
          $: object
          $.id: number
          $["a b"]: string | null
          $.note: string | missing
          $.never: "null"
          $.items: array | empty
          $.items[]: object
          $.items[].sku: string
          $.owner: object | null
          $.owner.name: string"#;
    folder.write("baselines/items.yaml", baseline);
    let probe = folder
        .run(&["probe", "suggest", "GET /items"])
        .await
        .exits(0)
        .stdout;
    let written: serde_json::Value = serde_saphyr::from_str(&probe).unwrap();
    let fields = json!({
        "$[\"a b\"]": "string | null", "$.id": "number", "$.items[].sku": "string", "$.owner": "object | null",
    });
    assert_eq!(written["expect"]["fields"], fields);
    folder.write("probes/items.yaml", probe);
    folder.run(&["probe", "run"]).await.exits(0);
}

#[tokio::test]
async fn a_suggestion_says_when_no_field_is_dependable() {
    let folder = Folder::new();
    for (field, has_caveat) in [("number | missing", true), ("number", false)] {
        let baseline = format!("{{tool: t, fields: {{$: object, $.n: {field}}}}}");
        folder.write("baselines/t.yaml", baseline);
        let probe = folder.run(&["probe", "suggest", "t"]).await.exits(0);
        assert_eq!(probe.stdout.contains("any_of"), has_caveat, "{probe:?}");
    }
}
