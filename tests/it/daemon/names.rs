//! Words from traffic are written down only once they have proved to be the provider's.

use super::privacy::stored;
use super::*;

/// Every surname starts so.
const SURNAME: &str = "okonk";

fn person(n: usize) -> (&'static str, String) {
    let first = ["ada", "bram", "cleo", "dario", "elif"][n % 5];
    let letter = |n: usize| char::from(b'a' + (n % 26) as u8);
    let surname = format!("{SURNAME}{}o{}a", letter(n), letter(n / 26));
    (first, surname)
}

fn get(path: &str) -> Value {
    json!({"tool": format!("GET {path}"), "route": true, "body": record()})
}

fn visit(n: usize) -> Value {
    let (first, last) = person(n);
    get(&format!("/patient/{first}-{last}/charts"))
}

impl Daemon {
    /// Each tool's name and calls.
    async fn tools(&self) -> Value {
        let tools = self.get("/v1/tools").await;
        let entry = |it: &Value| (it["tool"].as_str().unwrap().to_owned(), it["calls"].clone());
        tools.as_array().unwrap().iter().map(entry).collect()
    }

    async fn assert_shows_no(&self, word: &str, folder: &Folder) {
        for path in ["/", "/metrics", "/v1/tools", "/v1/baselines"] {
            assert!(
                !self.text(path).await.to_lowercase().contains(word),
                "{path}"
            );
        }
        assert!(!stored(folder).to_lowercase().contains(word), "the store");
    }
}

#[tokio::test]
async fn a_place_whose_words_keep_changing_folds_and_its_counts_merge() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon.send((0..3).map(visit)).await;
    // One person's pages are no proof of anything.
    daemon.send([3; 8].map(visit)).await;
    daemon.assert_shows_no(SURNAME, &folder).await;
    daemon.send((4..40).map(visit)).await;
    let folded = "GET /patient/{id}/charts";
    assert_eq!(daemon.tools().await, json!({folded: 47}));
    daemon.assert_shows_no(SURNAME, &folder).await;

    daemon.stop().await;
    let daemon = folder.serve(&[]).await;
    daemon.send([visit(50)]).await;
    assert_eq!(daemon.tools().await, json!({folded: 48}));
    daemon.assert_quiet().await;
}

#[tokio::test]
async fn the_words_of_an_api_show_with_all_their_calls_and_outlast_data_beside_them() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    for _ in 0..20 {
        daemon.send(["/tides", "/moon", "/sunrise"].map(get)).await;
    }
    let mut tools = json!({"GET /tides": 20, "GET /moon": 20, "GET /sunrise": 20});
    assert_eq!(daemon.tools().await, tools);
    for n in 0..30 {
        let slug = get(&format!("/{}", person(n).1));
        daemon
            .send([slug, get("/tides"), get("/moon"), get("/sunrise")])
            .await;
    }
    tools = json!({"GET /tides": 50, "GET /moon": 50, "GET /sunrise": 50, "GET /{id}": 30});
    assert_eq!(daemon.tools().await, tools);
}

#[tokio::test]
async fn tools_that_their_sender_named_are_left_alone() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let named = |n| json!({"tool": format!("GET /{}", person(n).1), "body": {}});
    daemon.send((0..30).map(named)).await;
    assert_eq!(daemon.tools().await.as_object().unwrap().len(), 30);
}

#[tokio::test]
async fn keys_that_are_no_field_names_wait_and_keep_their_counts() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let call = |n: usize| {
        let (first, last) = person(n % 10);
        let body = json!({"total": n, "Global Quote": n, "owed": {format!("{first} {last}"): n}});
        json!({"tool": TOOL, "request": n.to_string(), "body": body})
    };
    let calls_with = async |daemon: &Daemon, part: &str| {
        let tool = daemon.get(&format!("/v1/tools/{TOOL}")).await;
        let mut paths = tool["paths"].as_array().unwrap().iter();
        let path = paths.find(|it| it["path"].as_str().unwrap().contains(part));
        path.map(|it| it["calls"].as_u64().unwrap())
    };
    daemon.send([call(0)]).await;
    assert_eq!(calls_with(&daemon, "total").await, Some(1));
    assert_eq!(calls_with(&daemon, "Global Quote").await, None);
    daemon.send((1..30).map(call)).await;
    assert_eq!(calls_with(&daemon, "Global Quote").await, Some(30));
    daemon.assert_shows_no(SURNAME, &folder).await;

    daemon.stop().await;
    let daemon = folder.serve(&[]).await;
    daemon.send([call(30)]).await;
    assert_eq!(calls_with(&daemon, "Global Quote").await, Some(31));
    daemon.assert_quiet().await;
}

fn balance(n: usize) -> Value {
    json!({"tool": TOOL, "body": {"owed": {person(n).1: n}}})
}

#[tokio::test]
async fn the_keys_of_a_learned_map_are_erased_and_stay_out_of_the_journal() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon.send((0..60).map(balance)).await;
    daemon.stop().await;
    let daemon = folder.serve(&[]).await;
    daemon.send((60..62).map(balance)).await;
    daemon.assert_shows_no(SURNAME, &folder).await;
}

#[tokio::test]
async fn maps_that_are_added_later_erase_the_keys() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    daemon.send((0..2).map(balance)).await;
    daemon.stop().await;
    assert_has(stored(&folder), SURNAME);
    folder.write(
        "shapewatch.yaml",
        format!("tools: {{{TOOL}: {{maps: [$.owed]}}}}"),
    );
    folder.serve(&[]).await.stop().await;
    assert!(!stored(&folder).contains(SURNAME));
}

#[tokio::test]
async fn forget_erases_a_tool_with_its_events_alerts_and_reading() {
    let folder = Folder::new();
    let hook = folder.webhook().await;
    let daemon = folder.serve(&[]).await;
    let result = json!({"content": [{"type": "text", "text": "{}"}]});
    daemon
        .send([json!({"tool": "secret_mcp", "mcp_result": result})])
        .await;
    for tool in ["secret_tool", TOOL] {
        daemon.send(history(tool)).await;
        daemon.send(calls_of(tool, 5, wrapped)).await;
    }
    hook.received(2).await;

    let would = daemon.command(&["forget", "secret_*", "--dry-run"]).await;
    assert_has(would.stdout, "Would erase 2 tools");
    let erased = daemon.command(&["forget", "secret_*"]).await;
    assert_has(erased.stdout, "with its open incident");
    daemon.assert_shows_no("secret_", &folder).await;
    assert_eq!(daemon.incident("warning").await["tool"], TOOL);
    assert_has(daemon.text("/v1/alerts").await, "hook");
    let again = daemon.command(&["forget", "secret_*"]).await;
    assert_has(again.stderr, "no tool matches");

    daemon.send(calls_of("secret_tool", 1, wrapped)).await;
    assert_eq!(daemon.calls_seen("secret_tool").await, 1);
}
