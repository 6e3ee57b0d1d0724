//! The official clients get the same through shapewatch as they get directly.

use serde_json::{Value, json};
use shapewatch::wire::llm::Provider;

use super::counted;
use crate::support::{Folder, Process, counterpart};
use crate::trials::stand_in::StandIn;

const SERVER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/counterparts/warehouse_mcp.py"
);

async fn over_http(replies: &str) -> (String, Process) {
    let mut command = tokio::process::Command::new("python");
    command.args([SERVER, replies]);
    let mut process = Process::start(command);
    (process.logged("listening at ").await, process)
}

async fn both_mcp_paths_change_nothing(client: &str) {
    let ((events, _first), (documents, _second)) =
        tokio::join!(over_http("sse"), over_http("json"));
    let folder = Folder::new();
    let daemon = folder
        .serve(&[
            "--proxy",
            &format!("0={events}"),
            "--proxy",
            &format!("0={documents}"),
        ])
        .await;
    let proxies = proxy_urls(&daemon.process);
    let direct = json!(["python", SERVER, "stdio"]);
    let tapped = json!([
        env!("CARGO_BIN_EXE_shapewatch"),
        "tap",
        "--url",
        daemon.url,
        "--",
        "python",
        SERVER,
        "stdio"
    ]);
    let [a, b, c, d] =
        [&events, &proxies[0], &documents, &proxies[1]].map(|url| json!(format!("{url}/mcp")));
    let servers = [direct, tapped, a, b, c, d].map(|server| server.to_string());
    for era in ["legacy", "auto"] {
        let arguments = Vec::from_iter([era].into_iter().chain(servers.iter().map(String::as_str)));
        let visits = counterpart(client, &arguments).await;
        let visits = visits.as_array().unwrap();
        for (way, pair) in ["tap", "events", "documents"].iter().zip(visits.chunks(2)) {
            let Value::Array(results) = &pair[1]["results"] else {
                panic!("no results")
            };
            assert!(pair[0] == pair[1], "{era} over {way}");
            assert!(
                results[0]["tools"][0]["outputSchema"].is_object()
                    && pair[1]["refusal"].is_string()
            );
            assert_eq!(
                (
                    &results[1]["structuredContent"]["items"],
                    &results[2]["isError"]
                ),
                (&json!(7), &json!(true))
            );
            // A reply that is one document has no room for progress.
            assert!(*way == "documents" || pair[1]["progress"].as_array().unwrap().len() == 3);
        }
    }
    counted(&daemon, "count", 6).await;
    counted(&daemon, "meet", 24).await;
    assert_eq!(counted(&daemon, "jam", 6).await["error_rate"], 1.0);
    assert_eq!(daemon.get("/v1/tools").await.as_array().unwrap().len(), 3);
    assert!(daemon.text("/v1/tools/meet").await.contains("$.label"));
}

#[tokio::test]
#[ignore = "needs both MCP SDKs; run by .ci/suites/sdk-clients"]
async fn both_mcp_clients_follow_the_redirect_of_a_mounted_server() {
    let ((server, _process), folder) = (over_http("mounted").await, Folder::new());
    let flags = [
        format!("--proxy=0={server}"),
        format!("--proxy=0={server}/mcp"),
    ];
    let daemon = folder.serve(&[&flags[0], &flags[1]]).await;
    let proxies = proxy_urls(&daemon.process);
    let urls = [
        format!("{server}/mcp"),
        format!("{}/mcp", proxies[0]),
        proxies[1].clone(),
    ];
    let [direct, by_path, by_base] = urls.map(|url| json!(url).to_string());
    for client in ["mcp_client.py", "mcp_client.cjs"] {
        for era in ["legacy", "auto"] {
            let visits = counterpart(client, &[era, &direct, &by_path, &by_base]).await;
            assert!(
                visits[0] == visits[1] && visits[0] == visits[2],
                "{client} {era}"
            );
        }
    }
    assert_eq!(counted(&daemon, "count", 8).await["error_rate"], 0.0);
}

fn proxy_urls(daemon: &Process) -> Vec<String> {
    let url = |rest: &str| rest.split(' ').next().unwrap().to_owned();
    daemon.log().split("proxy at ").skip(1).map(url).collect()
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK; run by .ci/suites/sdk-clients"]
async fn the_python_mcp_client() {
    both_mcp_paths_change_nothing("mcp_client.py").await;
}

#[tokio::test]
#[ignore = "needs both MCP SDKs; run by .ci/suites/sdk-clients"]
async fn the_typescript_mcp_client() {
    both_mcp_paths_change_nothing("mcp_client.cjs").await;
}

#[tokio::test]
#[ignore = "needs the providers' SDKs; run by .ci/suites/sdk-clients"]
async fn the_llm_providers_sdks() {
    let mut flags = Vec::new();
    for provider in Provider::ALL {
        flags.push(format!("--proxy=0={}", StandIn::start(provider).await.url));
    }
    let folder = Folder::new();
    let daemon = folder
        .serve(&Vec::from_iter(flags.iter().map(String::as_str)))
        .await;
    let urls = Provider::ALL
        .iter()
        .map(Provider::to_string)
        .zip(proxy_urls(&daemon.process));
    counterpart("llm_clients.py", &[&Value::from_iter(urls).to_string()]).await;
    let calls = [
        ("chat/completions", 15, 6),
        ("responses", 3, 2),
        ("messages", 3, 2),
        ("generateContent", 3, 1),
    ];
    for (endpoint, whole, streamed) in calls {
        counted(&daemon, &format!("{endpoint} credulous"), whole).await;
        let stream = counted(&daemon, &format!("{endpoint} credulous (stream)"), streamed).await;
        assert_eq!(stream["error_rate"], 0.0);
    }
}
