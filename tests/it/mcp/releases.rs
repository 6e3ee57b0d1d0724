//! Two real releases of one MCP server, which `.ci/suites/sdk-clients` installs.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;

const TOOLS: [&str; 5] = [
    "read_text_file",
    "list_directory",
    "directory_tree",
    "get_file_info",
    "search_files",
];
const WORDS: [&str; 8] = [
    "amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath",
];

async fn use_release(stage: &Stage, files: &Folder, release: &str, rounds: usize) {
    let server = format!(
        "{}/{release}/dist/index.js",
        std::env::var("NODE_PATH").unwrap()
    );
    let root = files.path().to_str().unwrap();
    let mut tap = files.command(&[
        "tap",
        "--url",
        &stage.daemon.url,
        "--",
        "node",
        &server,
        root,
    ]);
    let piped = std::process::Stdio::piped;
    let mut tap = tap.stdin(piped()).stdout(piped()).spawn().unwrap();
    let mut replies = BufReader::new(tap.stdout.take().unwrap()).lines();
    let mut requests = tap.stdin.take().unwrap();

    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let mut script = vec![("initialize", hello), ("tools/list", json!({}))];
    for (n, name) in (0..rounds).flat_map(|n| TOOLS.map(|name| (n, name))) {
        let word = WORDS[n % WORDS.len()];
        let arguments = match name {
            // Part of a name matched as a substring, and matches nothing as a glob.
            "search_files" => json!({"path": root, "pattern": word[..4]}),
            "list_directory" | "directory_tree" => json!({"path": format!("{root}/{word}")}),
            _ => json!({"path": format!("{root}/{word}/{word}_0.txt")}),
        };
        script.push(("tools/call", json!({"name": name, "arguments": arguments})));
    }
    for (id, (method, params)) in script.into_iter().enumerate() {
        let line = format!("{}\n", request(id, &(method, params, Value::Null)));
        requests.write_all(line.as_bytes()).await.unwrap();
        let reply: Value =
            serde_json::from_str(&replies.next_line().await.unwrap().unwrap()).unwrap();
        assert!(
            reply["result"].is_object() && reply["result"]["isError"] != true,
            "{reply}"
        );
    }
    drop(requests);
    tap.wait().await.unwrap();
}

#[tokio::test]
#[ignore = "needs two releases of the filesystem server: .ci/suites/sdk-clients"]
async fn of_the_filesystem_servers_tools_only_the_search_changed_its_results() {
    let (stage, files) = (Stage::new().await, Folder::new());
    for (n, word) in WORDS.iter().enumerate() {
        for file in 0..=n % 3 {
            files.write(&format!("{word}/{word}_{file}.txt"), WORDS[..=n].join(" "));
        }
    }
    use_release(&stage, &files, "filesystem-2025", 200).await;
    stage.counted("search_files", 200).await;
    stage.assert_never_warned().await;

    use_release(&stage, &files, "filesystem-2026", 40).await;
    stage.counted("search_files", 240).await;
    let open = stage.daemon.get("/v1/incidents").await;
    let about_results = |it: &Value| it["breaking"] == true && it["kind"] != "redeclared";
    let warned = open.as_array().unwrap().iter();
    let warned = warned.filter(|it| it["changes"].as_array().unwrap().iter().any(about_results));
    let warned = Vec::from_iter(warned.map(|it| &it["tool"]));
    assert_eq!(warned, ["search_files"], "{open:#}");
    let alert = ["incidents", "search_files", "--url", &stage.daemon.url];
    let alert = stage.folder.run(&alert).await.stdout;
    println!("{alert}");
    let is_clue = |line: &str| line.starts_with("  +") && line.contains("glob");
    assert!(alert.lines().any(is_clue), "{alert}");
}
