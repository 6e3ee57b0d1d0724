//! Probes against servers built with the official Python and TypeScript SDKs.

use serde_json::json;
use shapewatch::probe::Declarations;
use shapewatch::wire::mcp::{self, Endpoint, Server};

use super::{run, try_load};
use crate::support::Process;

/// The `mcp` keys that reach the server, and the process that must live meanwhile.
async fn server(command: &[String], transport: &str, release: &str) -> (String, Option<Process>) {
    let words = [command, &[transport.into()]].concat();
    if transport == "stdio" {
        return (
            format!("command: {}, env: {{RELEASE: {release}}}", json!(words)),
            None,
        );
    }
    let mut command = tokio::process::Command::new(&words[0]);
    command.args(&words[1..]).env("RELEASE", release);
    let mut process = Process::start(command);
    (
        format!("url: {}", process.logged("listening at ").await),
        Some(process),
    )
}

async fn check(program: &str, script: &str, arguments: &[&str], version: &str) {
    let script = format!("{}/tests/counterparts/{script}", env!("CARGO_MANIFEST_DIR"));
    let command: Vec<_> = [&[program, &script], arguments]
        .concat()
        .into_iter()
        .map(String::from)
        .collect();
    for transport in ["stdio", "http"] {
        let probe = |server: &str, tool: &str| {
            let yaml = format!(
                "name: p\ntimeout: 1m\nsamples: 2\nmcp: {{{server}, call: {tool}, arguments: {{sku: é-1}}}}\n\
                 expect: {{fields: {{$.sku: {{equals: é-1}}, $.quantity: integer}}}}"
            );
            try_load(&yaml, "").unwrap().remove(0)
        };
        let (first, _process) = server(&command, transport, "1").await;
        let mut known = Declarations::default();
        let cases = [
            ("lookup_inventory", ""),
            ("lookup_as_text", ""),
            ("always_fails", "the tool answered with isError"),
        ];
        for (tool, failure) in cases {
            let run = run(&probe(&first, tool)).await;
            assert_eq!(
                run.status.failures.concat(),
                failure,
                "{tool} over {transport}"
            );
            assert_eq!(known.compare(run.listing.as_deref(), &[]), []);
        }
        if let Some(url) = first.strip_prefix("url: ") {
            let sender =
                shapewatch::wire::auth::Sender::new(crate::support::client(), [].into(), None);
            let server = Server::new(Endpoint::Http {
                url: url.parse().unwrap(),
                sender: sender.into(),
            });
            assert_eq!(server.connect().await.unwrap().version(), version);
            let mut legacy = server.connect_legacy().await.unwrap();
            assert_eq!(legacy.list_tools().await.unwrap().len(), 3);
        }

        let (second, _process) = server(&command, transport, "2").await;
        let run = run(&probe(&second, "lookup_as_text")).await;
        let changes = known.compare(run.listing.as_deref(), &[]);
        let changes: Vec<_> = changes.iter().map(|c| json!([c.breaking, c.now])).collect();
        let expected = [
            json!([
                true,
                "lookup_inventory: argument $.region is new and required"
            ]),
            json!([
                false,
                "lookup_inventory changed its description\n-Stock of one item.\n+Stock of one item in one region."
            ]),
        ];
        assert_eq!(changes, expected);
    }
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK; run by .ci/suites/probes"]
async fn python_sdk() {
    check("python", "inventory_mcp.py", &[], mcp::MODERN).await;
}

#[tokio::test]
#[ignore = "needs the TypeScript MCP SDK; run by .ci/suites/probes"]
async fn typescript_sdk_1() {
    check("node", "inventory_mcp.cjs", &["legacy"], mcp::LEGACY).await;
}

#[tokio::test]
#[ignore = "needs the TypeScript MCP SDK; run by .ci/suites/probes"]
async fn typescript_sdk_2() {
    check("node", "inventory_mcp.cjs", &["modern"], mcp::MODERN).await;
}
