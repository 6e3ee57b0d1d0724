//! `shape`, `diff` and `replay`, through the binary.

use serde_json::{Value, json};

use crate::support::Folder;

const OLD: &str = r#"{"sku":"A-104","available":true,"quantity":3}"#;
const NEW: &str = r#"{"data":{"sku":"A-104","available":true,"quantity":3},"warnings":[]}"#;
const BASELINE: &str = "tool: stock\nfields:\n  $: object\n  $.sku: string\n  $.available: bool\n  $.quantity: number | missing\n";

fn recording(parts: &[(usize, &str)]) -> String {
    let bodies = parts
        .iter()
        .flat_map(|&(calls, body)| std::iter::repeat_n(body, calls));
    let line = |(index, body): (usize, &str)| {
        let body = body.replace("104", &index.to_string());
        format!(
            "{{\"tool\":\"stock\",\"at\":{},\"body\":{body}}}\n",
            1_784_000_000 + 10 * index
        )
    };
    bodies.enumerate().map(line).collect()
}

#[tokio::test]
async fn shape_prints_lines_and_their_fingerprint() {
    let shape = Folder::new()
        .run_with_input(&["shape", "-", "--json"], r#"{"a":[1]}"#)
        .await
        .exits(0)
        .json();
    assert_eq!(
        shape["lines"],
        json!(["$.a:array", "$.a[]:number", "$:object"])
    );
    assert_eq!(
        shape["fingerprint"],
        blake3::hash(b"$.a:array\n$.a[]:number\n$:object").to_string()
    );
}

#[tokio::test]
async fn diff_exits_1_only_for_what_breaks_callers() {
    let folder = Folder::new();
    let more = OLD.replace('}', r#","rank":1}"#);
    for (name, content) in [
        ("old", OLD),
        ("new", NEW),
        ("more", &more),
        ("less", r#"{"sku":"","available":true}"#),
        ("baselines/stock.yaml", BASELINE),
    ] {
        folder.write(name, content);
    }
    let moved = folder.run(&["diff", "old", "new"]).await.exits(1).stdout;
    assert!(
        moved.contains("the response moved to $.data") && moved.contains("\n+$.data.sku:string\n"),
        "{moved}"
    );
    assert!(
        folder
            .run(&["diff", "old", "more"])
            .await
            .exits(0)
            .stdout
            .contains("$.rank is new")
    );
    folder.run(&["diff", "old", "less"]).await.exits(1);
    folder
        .run(&["diff", "old", "less", "--tool", "stock"])
        .await
        .exits(0);
    folder
        .run(&["diff", "baselines/stock.yaml", "less"])
        .await
        .exits(0);
    folder
        .run(&["diff", "baselines/stock.yaml", "new"])
        .await
        .exits(1);
    assert!(
        folder
            .run(&["diff", "old", "nowhere"])
            .await
            .exits(2)
            .stderr
            .contains("nowhere")
    );
}

#[tokio::test]
async fn diff_calls_a_response_an_error_only_for_a_whole_word() {
    let folder = Folder::new();
    folder.write("old", OLD);
    for (key, is_error) in [("default_variant", false), ("faultString", true)] {
        folder.write("new", json!({key: "x"}).to_string());
        let told = folder.run(&["diff", "old", "new"]).await.exits(1).stdout;
        assert_eq!(told.contains("an error"), is_error, "{told}");
    }
}

#[tokio::test]
async fn replay_prints_events_and_ends_on_the_latest_figures() {
    let (folder, calls) = (Folder::new(), recording(&[(5000, OLD), (30, NEW)]));
    let output = folder
        .run_with_input(&["replay", "-", "--json"], &calls)
        .await
        .exits(1);
    let events = Vec::from_iter(
        output
            .stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    let figures = Vec::from_iter(
        events
            .iter()
            .map(|event| json!([event["event"], event["changed_calls"]])),
    );
    assert_eq!(figures, [json!(["opened", 5]), json!(["updated", 30])]);
    assert_eq!(events[1]["window_share"], 0.5);
    let words = folder
        .run_with_input(&["replay", "-"], &calls)
        .await
        .exits(1)
        .stdout;
    assert!(
        words.contains("new response variant") && words.contains("-$.available:bool"),
        "{words}"
    );
}

#[tokio::test]
async fn replay_names_a_bad_line_and_a_reversed_recording() {
    let (folder, calls) = (Folder::new(), recording(&[(50, OLD)]));
    assert!(
        folder
            .run_with_input(&["replay", "-"], &calls)
            .await
            .exits(0)
            .stdout
            .contains("nothing changed")
    );
    let bad = folder
        .run_with_input(&["replay", "-"], format!("{calls}{{\"body\":1}}\n"))
        .await
        .exits(2);
    assert!(
        bad.stderr.contains(":51: `tool` is missing"),
        "{}",
        bad.stderr
    );
    let reversed = Vec::from_iter(calls.lines().rev()).join("\n");
    assert!(
        folder
            .run_with_input(&["replay", "-"], reversed)
            .await
            .exits(2)
            .stderr
            .contains("newest to oldest")
    );
}

#[tokio::test]
async fn strict_replay_is_a_gate() {
    let (folder, strict) = (Folder::new(), ["replay", "-", "--strict"]);
    let unbound = folder
        .run_with_input(&strict, recording(&[(1, OLD)]))
        .await
        .exits(2);
    assert!(unbound.stderr.contains("baseline export"));
    folder.write("baselines/stock.yaml", BASELINE);
    folder
        .run_with_input(&strict, recording(&[(300, OLD)]))
        .await
        .exits(0);
    folder
        .run_with_input(&strict, recording(&[(300, OLD), (1, NEW), (3000, OLD)]))
        .await
        .exits(1);
}

const PAGE: &str = "### Result\nfine\n\n### Page state\n- Page title: Shop\n";

#[tokio::test]
async fn shape_and_diff_show_the_structure_of_a_text() {
    let folder = Folder::new();
    folder.write("old.txt", PAGE);
    folder.write("new.txt", PAGE.replace("Page state", "Snapshot"));
    let shape = folder.run(&["shape", "old.txt", "--json"]).await;
    let labels = ["heading Result", "heading Page state", "label Page title"];
    let lines = labels.map(|label| format!("$ has {label}"));
    let text = shape.exits(0).json()["text"].clone();
    assert_eq!(text, json!(["$ is Markdown", lines[0], lines[1], lines[2]]));

    let diff = folder.run(&["diff", "old.txt", "new.txt"]).await.exits(1);
    for line in [
        "the heading `Page state` is gone",
        "-$ has heading Page state",
        "+$ has heading Snapshot",
    ] {
        assert!(diff.stdout.contains(line), "{}", diff.stdout);
    }
}

#[tokio::test]
async fn an_exported_baseline_holds_a_text_to_its_labels() {
    let folder = Folder::new();
    let calls = |page: &str| {
        let call = |n: u32| {
            let text = page.replace("fine", &"shelf ".repeat(1 + n as usize % 9));
            json!({"tool": "browse", "at": 1_784_000_000 + n, "request": n.to_string(), "text": text})
        };
        String::from_iter((0..100).map(|n| format!("{}\n", call(n))))
    };
    folder.write("old.jsonl", calls(PAGE));
    folder.write("new.jsonl", calls(&PAGE.replace("Page state", "Snapshot")));
    let export = ["baseline", "export", "--from", "old.jsonl"];
    folder.run(&export).await.exits(0);
    let baseline = folder.read("baselines/browse.yaml");
    assert!(baseline.contains("- heading Page state"), "{baseline}");

    folder
        .run(&["replay", "old.jsonl", "--strict"])
        .await
        .exits(0);
    let told = folder.run(&["replay", "new.jsonl", "--strict"]).await;
    let told = told.exits(1).stdout;
    assert!(told.contains("the heading `Page state` is gone"), "{told}");
}
