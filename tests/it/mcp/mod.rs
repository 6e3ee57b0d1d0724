//! MCP servers as `tap`, the proxy and the hooks see them: results, tasks, transports, declarations.

mod declarations;
mod releases;
mod results;
mod transports;

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::{Daemon, Folder, Receiver, client, wait_for};

/// A request's method and parameters, and its result.
type Exchange = (&'static str, Value, Value);

fn request(id: usize, (method, params, _): &Exchange) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn reply(id: usize, (_, _, result): &Exchange) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn item(n: usize) -> Value {
    json!({"sku": format!("A-{n}"), "quantity": n % 37})
}

fn blocks(texts: impl IntoIterator<Item = impl ToString>) -> Value {
    let block = |text: String| json!({"type": "text", "text": text});
    json!({"content": Vec::from_iter(texts.into_iter().map(|it| block(it.to_string())))})
}

fn beside(mut result: Value, structured: Value) -> Value {
    result["structuredContent"] = structured;
    result
}

fn calls(tool: &str, numbers: Range<usize>, result: impl Fn(usize) -> Value) -> Vec<Exchange> {
    let params = |n| json!({"name": tool, "arguments": {"n": n % 40}});
    numbers
        .map(|n| ("tools/call", params(n), result(n)))
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Tap,
    Proxy,
}

/// A daemon with a proxy before a scripted server.
struct Stage {
    folder: Folder,
    daemon: Daemon,
    server: Receiver,
    proxy: String,
}

impl Stage {
    async fn start(folder: Folder) -> Self {
        let server = Receiver::start().await;
        let proxy = format!("127.0.0.1:0={}", server.url);
        let mut daemon = folder.serve(&["--proxy", &proxy]).await;
        Self {
            proxy: daemon.proxy_url().await,
            folder,
            daemon,
            server,
        }
    }

    async fn new() -> Self {
        Self::start(Folder::new()).await
    }

    async fn restart(self) -> Self {
        self.daemon.stop().await;
        Self::start(self.folder).await
    }

    /// Has a client and a server go through these exchanges.
    async fn play(&self, way: Way, script: &[Exchange]) {
        let lines = |write: fn(usize, &Exchange) -> Value| -> String {
            let numbered = script.iter().enumerate();
            numbered
                .map(|(id, it)| format!("{}\n", write(id, it)))
                .collect()
        };
        if way == Way::Tap {
            let folder = Folder::new().env("SHAPEWATCH_URL", &self.daemon.url);
            folder.write("replies", lines(reply));
            let tap = ["tap", "--", "sh", "-c", "cat >/dev/null; cat replies"];
            folder.run_with_input(&tap, lines(request)).await.exits(0);
            return;
        }
        let client = client();
        for (id, exchange) in script.iter().enumerate() {
            let answer = reply(id, exchange);
            self.server.answer(move |_| axum::Json(answer.clone()));
            let post = client.post(format!("{}/mcp", self.proxy));
            let response = post.json(&request(id, exchange)).send().await.unwrap();
            response.bytes().await.unwrap();
        }
    }

    /// The tool's page, once it has this many calls.
    async fn counted(&self, tool: &str, calls: usize) -> Value {
        wait_for(&format!("{calls} calls of {tool}"), async || {
            let tools = self.daemon.get("/v1/tools").await;
            let is_it = |it: &&Value| it["tool"] == tool && it["calls"] == calls;
            tools.as_array()?.iter().find(is_it)?;
            Some(self.daemon.get(&format!("/v1/tools/{tool}")).await)
        })
        .await
    }

    /// Waits for the tool's open incident to have this severity.
    async fn incident(&self, tool: &str, severity: &str) -> Value {
        wait_for(&format!("{severity} about {tool}"), async || {
            let open = self.daemon.get("/v1/incidents").await;
            let is_it = |it: &&Value| it["tool"] == tool && it["severity"] == severity;
            open.as_array()?.iter().find(is_it).cloned()
        })
        .await
    }

    async fn assert_never_warned(&self) {
        for query in ["", "?resolved=true"] {
            let incidents = self.daemon.get(&format!("/v1/incidents{query}")).await;
            let mut all = incidents.as_array().unwrap().iter();
            assert!(all.all(|it| it["severity"] == "info"), "{incidents:#}");
        }
    }
}

fn paths(tool: &Value) -> Vec<&str> {
    let paths = tool["paths"].as_array().unwrap().iter();
    paths.map(|it| it["path"].as_str().unwrap()).collect()
}
