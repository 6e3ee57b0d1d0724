//! Carries a tap's observations to the daemon in batches, and never holds up the relay.

use std::collections::VecDeque;
use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::{RequestBuilder, StatusCode};
use serde::Serialize;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::proxy::Call;
use crate::wire::mcp::{Output, ToolMessage};
use crate::wire::{clock, net};

const BATCH: usize = 1 << 20;
const MAX_QUEUED: usize = 32 << 20;
/// How long a batch waits for more calls.
const LINGER: Duration = Duration::from_millis(200);
const RETRY_GAPS: [u64; 8] = [1, 1, 2, 4, 8, 15, 30, 60];

pub(crate) struct Uplink {
    /// The members that every line shares, each with its comma.
    labels: String,
    prefix: String,
    queue: Mutex<Queue>,
    queued: Notify,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Batch>,
    bytes: usize,
    /// Calls that the daemon has not yet been told were dropped.
    dropped: u64,
}

#[derive(Default)]
struct Batch {
    lines: Vec<u8>,
    calls: u64,
}

impl Uplink {
    /// `prefix` goes before each tool's name.
    pub(crate) fn new(env: Option<&str>, agent: Option<&str>, prefix: &str) -> Self {
        let label = |(name, value): (&str, Option<&str>)| {
            Some(format!(r#""{name}":{},"#, serde_json::Value::from(value?)))
        };
        Self {
            labels: [("env", env), ("agent", agent)]
                .into_iter()
                .filter_map(label)
                .collect(),
            prefix: prefix.into(),
            queue: Mutex::default(),
            queued: Notify::new(),
        }
    }

    /// Records a call from its whole JSON-RPC reply.
    pub(crate) fn record_reply(&self, call: &Call, reply: &[u8], latency: Duration) {
        let message = ToolMessage::recognise(reply).filter(|_| call.watched);
        if let Some(output) = message.and_then(|it| it.output()) {
            self.record(call, output, latency);
        }
    }

    pub(super) fn record(&self, call: &Call, output: Output, latency: Duration) {
        let (member, response) = match output {
            Output::Json(json) => ("body", json.get()),
            Output::Text(text) => ("text", text.get()),
            Output::Failed => ("error", r#""failed""#),
            Output::Unfinished => return,
        };
        let mut queue = self.queue.lock();
        if queue.bytes + response.len() > MAX_QUEUED {
            return queue.dropped += 1;
        }
        if queue
            .batches
            .back()
            .is_none_or(|it| it.lines.len() + response.len() > BATCH)
        {
            queue.batches.push_back(Batch::default());
            self.queued.notify_one();
        }
        let Queue { batches, bytes, .. } = &mut *queue;
        let Some(batch) = batches.back_mut() else {
            return;
        };
        let before = batch.lines.len();
        self.write_head(&mut batch.lines, call, latency);
        let _ = writeln!(batch.lines, r#"{}"{member}":{response}}}"#, self.labels);
        batch.calls += 1;
        *bytes += batch.lines.len() - before;
    }

    /// Opens a line's object with all that precedes the labels and the response.
    fn write_head(&self, line: &mut Vec<u8>, call: &Call, latency: Duration) {
        #[derive(Serialize)]
        struct Head<'a> {
            tool: std::fmt::Arguments<'a>,
            at: crate::shape::time::Timestamp,
            latency_ms: f32,
            #[serde(skip_serializing_if = "Option::is_none")]
            trace_id: Option<&'a str>,
            request: &'a str,
            request_kind: &'a str,
        }
        let (request, kind) = (call.arguments.request(), call.arguments.request_kind());
        let head = Head {
            tool: format_args!("{}{}", self.prefix, call.tool),
            at: clock::now(),
            latency_ms: latency.as_secs_f32() * 1000.0,
            trace_id: call.trace_id.as_deref(),
            request: request.as_str(),
            request_kind: kind.as_str(),
        };
        let _ = serde_json::to_writer(&mut *line, &head);
        line.pop();
        line.push(b',');
    }

    pub(super) fn lost(&self) {
        self.queue.lock().dropped += 1;
    }

    /// Posts batches with `post` until `stop`, then tries once for each that is left.
    pub(crate) async fn run(&self, post: RequestBuilder, stop: &CancellationToken) {
        loop {
            let queued = self.queue.lock().batches.len();
            match queued {
                0 if stop.is_cancelled() => return,
                0 => drop(stop.run_until_cancelled(self.queued.notified()).await),
                _ => {
                    if queued == 1 {
                        stop.run_until_cancelled(tokio::time::sleep(LINGER)).await;
                    }
                    if let Err(cause) = self.send_next(&post, stop).await {
                        tracing::debug!("shapewatch tap dropped calls: {cause}");
                    }
                }
            }
        }
    }

    async fn send_next(
        &self,
        post: &RequestBuilder,
        stop: &CancellationToken,
    ) -> Result<(), String> {
        let (batch, dropped) = {
            let mut queue = self.queue.lock();
            let batch = queue.batches.pop_front().unwrap_or_default();
            queue.bytes -= batch.lines.len();
            (batch, std::mem::take(&mut queue.dropped))
        };
        let post = (post
            .try_clone()
            .ok_or("the daemon's address or token is not valid")?)
        .header("content-type", "application/x-ndjson")
        .header("idempotency-key", format!("tap-{:x}", fastrand::u128(..)))
        .header("shapewatch-dropped", dropped)
        .body(Bytes::from(batch.lines));
        let outcome = deliver(&post, stop).await;
        if outcome.is_err() {
            self.queue.lock().dropped += dropped + batch.calls;
        }
        outcome
    }
}

async fn deliver(post: &RequestBuilder, stop: &CancellationToken) -> Result<(), String> {
    let mut gaps = RETRY_GAPS.into_iter().map(Duration::from_secs);
    loop {
        let last_try = stop.is_cancelled();
        let attempt = post.try_clone().ok_or("the request cannot be sent")?;
        let cause = match attempt.send().await.map(|reply| reply.status()) {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                format!("the daemon answered {status}")
            }
            Ok(status) => return Err(format!("the daemon answered {status}")),
            Err(error) => net::describe(error),
        };
        let gap = gaps.next().filter(|_| !last_try).ok_or(cause)?;
        stop.run_until_cancelled(tokio::time::sleep(gap)).await;
    }
}
