//! `explain` predicts the verdicts, and says the same as a command, over the API and on the pages.

use shapewatch::drift::{Explanation, Level};
use shapewatch::shape::time::MINUTE;
use shapewatch::wire::clock;

use super::*;
use crate::support::Folder;

impl Tool {
    fn explained(&self, path: &str, symptom: &str) -> Explanation {
        let rows = self.engine.explain(&self.key, &path.parse().unwrap());
        let rows = rows.unwrap();
        let row = rows.iter().find(|row| row.symptom == symptom);
        row.unwrap_or_else(|| panic!("{rows:#?}")).clone()
    }
}

#[test]
fn it_takes_as_many_responses_as_was_said() {
    for usual in [0.0, 0.03, 0.2] {
        let mut tool = Tool::used_to(mixed(usual, without("price")));
        let watched = tool.answers(60, item).explained("$.price", "missing");
        assert_eq!((watched.verdict, watched.since), (Level::Quiet, None));
        let needed = watched.needed_in_a_row.unwrap();

        tool.answers(needed as usize - 1, without("price"));
        let suspected = tool.explained("$.price", "missing");
        assert_eq!(suspected.verdict, Level::Quiet, "{suspected:?}");
        assert_eq!(suspected.since.unwrap().count, needed - 1);

        tool.answers(1, without("price"));
        let told = tool.explained("$.price", "missing");
        assert_eq!(told.verdict, Level::Warning, "{told:?}");
        assert!(told.chance.unwrap() <= told.chance_limit.unwrap());
    }
}

/// Calls up to now, of which the last eight lack their price.
fn recording() -> Vec<Value> {
    let (mut random, now) = (Rng::with_seed(5), clock::now());
    let call = |ago: u32| {
        let body = mixed(f64::from(ago < 8), without("price"))(&mut random);
        json!({"tool": "t", "at": now - ago * MINUTE, "body": body})
    };
    (0..300).rev().map(call).collect()
}

fn folder_with(calls: &[Value]) -> Folder {
    let folder = Folder::new();
    let lines = String::from_iter(calls.iter().map(|call| format!("{call}\n")));
    folder.write("calls.jsonl", lines);
    folder
}

#[tokio::test]
async fn a_recording_is_explained_without_a_daemon() {
    let folder = folder_with(&recording());
    let explain = async |args: &[&str]| {
        let args = [&["explain", "--from", "calls.jsonl"], args].concat();
        folder.run(&args).await
    };
    let text = explain(&["t"]).await.exits(1).stdout;
    assert!(text.starts_with("Warning\n  $.price: missing\n"), "{text}");
    assert!(text.contains("$.quantity: missing (5)"), "{text}");

    let rows = explain(&["t", "$.sku", "--json"]).await.exits(0).json();
    assert_eq!(rows[0]["path"], "$.sku");
    for row in rows.as_array().unwrap() {
        assert_eq!(row["verdict"], "quiet");
        assert!(row["reason"].as_str().unwrap().ends_with('.'), "{row}");
    }
    for (args, problem) in [
        (&["u"][..], "no calls of u"),
        (&["t", "$.no"], "nothing at"),
    ] {
        let said = explain(args).await.exits(2).stderr;
        assert!(said.contains(problem), "{said}");
    }
}

#[tokio::test]
async fn the_command_the_api_and_the_pages_give_one_reason() {
    let calls = recording();
    let folder = folder_with(&calls);
    let daemon = folder.serve(&[]).await;
    daemon.send(calls).await;
    let incident = daemon.incident("warning").await;
    let rows = daemon.get("/v1/tools/t/explain?path=$.price").await;
    assert_eq!(rows[0]["verdict"], "warning");
    assert_eq!(rows[0]["since"], json!({"count": 8, "of": 8}));
    for source in [["--url", &daemon.url], ["--from", "calls.jsonl"]] {
        let args = [&["explain", "t", "$.price", "--json"], &source[..]].concat();
        assert_eq!(folder.run(&args).await.exits(1).json()[0], rows[0]);
    }
    let id = incident["id"].as_str().unwrap();
    for page in ["/tools?name=t".into(), format!("/incidents/{id}")] {
        let html = daemon.text(&page).await;
        let text = html.replace("<code>", "`").replace("</code>", "`");
        assert!(text.contains(rows[0]["reason"].as_str().unwrap()), "{html}");
    }
}
