//! The reverse proxy and the stdio relay.

mod daemon;
mod differential;
mod forwarding;
mod intercepting;
mod official;
mod tap;
mod watching;

use std::sync::Arc;

use parking_lot::Mutex;
use shapewatch::drift::{Observation, Reply};
use shapewatch::proxy::{Loss, Proxy, Tap};
use tokio::net::TcpListener;

use crate::support::{Daemon, wait_for};

/// An observation, owned. `body` is `None` for a failed call.
#[derive(Clone, Debug, PartialEq)]
struct Seen {
    tool: String,
    body: Option<String>,
    injected: bool,
    request: String,
    kind: String,
    trace_id: Option<String>,
}

#[derive(Default)]
struct Recorder {
    seen: Mutex<Vec<Seen>>,
    lost: Mutex<Vec<Loss>>,
}

impl Tap for Recorder {
    fn observe(&self, call: Observation<'_>) {
        assert!(!call.tool.contains("panic"), "a fault in watching");
        self.seen.lock().push(Seen {
            tool: call.tool.into(),
            body: match call.reply {
                Reply::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into()),
                _ => None,
            },
            injected: call.injected,
            request: call.request.unwrap().into(),
            kind: call.request_kind.unwrap().into(),
            trace_id: call.trace_id.map(Into::into),
        });
    }

    fn lost(&self, loss: Loss) {
        self.lost.lock().push(loss);
    }
}

impl Recorder {
    /// Waits for the next observation.
    async fn next(&self) -> Seen {
        let take = async || {
            Some(self.seen.lock())
                .filter(|all| !all.is_empty())
                .map(|mut all| all.remove(0))
        };
        wait_for("an observation", take).await
    }

    async fn loss(&self) -> Loss {
        wait_for("a loss", async || self.lost.lock().pop()).await
    }
}

fn proxy_to(upstream: &str) -> Proxy {
    Proxy::new(Some(upstream.parse().unwrap()))
}

/// Serves until the test ends. Returns its URL and what its tap hears.
async fn start(proxy: Proxy) -> (String, Arc<Recorder>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let recorder = Arc::new(Recorder::default());
    tokio::spawn(
        proxy
            .with_tap(recorder.clone())
            .serve(listener, Default::default()),
    );
    (url, recorder)
}

/// A response body that the test feeds by hand. An `Err` breaks the connection.
async fn fed_upstream(content_type: &'static str) -> (String, Feed) {
    let (feed, chunks) = tokio::sync::mpsc::unbounded_channel();
    let chunks = Arc::new(Mutex::new(chunks));
    let answer = async move || {
        let stream = futures_util::stream::poll_fn(move |context| chunks.lock().poll_recv(context));
        (
            [("content-type", content_type)],
            axum::body::Body::from_stream(stream),
        )
    };
    (
        crate::support::serve(axum::Router::new().fallback(answer)).await,
        feed,
    )
}

type Feed = tokio::sync::mpsc::UnboundedSender<Result<String, std::fmt::Error>>;

/// Waits until a daemon has counted exactly this many calls of a tool, and returns its summary.
async fn counted(daemon: &Daemon, tool: &str, calls: u64) -> serde_json::Value {
    wait_for(&format!("{calls} calls of {tool}"), async || {
        let tools = daemon.get("/v1/tools").await;
        let mut tools = tools.as_array().unwrap().iter();
        tools
            .find(|it| it["tool"] == tool && it["calls"] == calls)
            .cloned()
    })
    .await
}
