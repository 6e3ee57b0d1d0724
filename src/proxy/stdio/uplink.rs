//! Carries a tap's observations to the daemon in batches, and never holds up the relay.

use std::collections::VecDeque;
use std::io::Write;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::{RequestBuilder, StatusCode};
use serde::Serialize;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::ingest::mcp::CallResult;
use crate::proxy::Call;
use crate::proxy::conversation::{Asked, Conversation, Heard};
use crate::wire::mcp::ToolMessage;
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
    /// What to call a server that gives no name.
    program: String,
    conversation: Conversation,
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
    pub(crate) fn new(env: Option<&str>, agent: Option<&str>, prefix: &str, program: &str) -> Self {
        let label = |(name, value): (&str, Option<&str>)| {
            Some(format!(r#""{name}":{},"#, serde_json::Value::from(value?)))
        };
        Self {
            labels: [("env", env), ("agent", agent)]
                .into_iter()
                .filter_map(label)
                .collect(),
            prefix: prefix.into(),
            program: program.into(),
            conversation: Conversation::default(),
            queue: Mutex::default(),
            queued: Notify::new(),
        }
    }

    pub(super) fn expect(&self, call: Call) {
        let at = Instant::now();
        self.conversation.expect(Asked { call, at });
    }

    /// Reads the client's notice that it cancelled a request.
    pub(super) fn give_up(&self, notice: &[u8]) {
        self.record(self.conversation.give_up("", notice));
    }

    /// Reads one of the server's messages.
    pub(super) fn overhear(&self, message: &[u8]) {
        self.record(self.conversation.overhear("", message));
    }

    /// Records a request that was sent at `at` from its whole JSON-RPC reply.
    pub(crate) fn record_reply(&self, call: Call, at: Instant, reply: &[u8]) {
        if let Some(reply) = ToolMessage::recognise(reply).filter(|_| call.watched) {
            self.record(self.conversation.answered(Asked { call, at }, reply.result));
        }
    }

    fn record(&self, heard: Heard) {
        match heard {
            Heard::Outcome(Asked { call, at }, result) => {
                let head = |line: &mut Vec<u8>| self.write_head(line, &call, at.elapsed());
                let result = result.map(|it| (it.get(), CallResult::parse(it.get().as_bytes())));
                match result {
                    Some((json, Some(it))) if !it.is_error() => {
                        self.queue_line(head, "mcp_result", json)
                    }
                    Some((json, None)) => self.queue_line(head, "body", json),
                    // An error's text stays here, since it may quote arguments.
                    _ => self.queue_line(head, "error", r#""failed""#),
                }
            }
            Heard::Server(name, mut declared) => {
                declared.prefix.clone_from(&self.prefix);
                let tool = self.prefix.clone() + name.as_ref().unwrap_or(&self.program);
                let head = format!(r#"{{"tool":{},"#, serde_json::Value::from(tool));
                let declared = serde_json::json!(declared).to_string();
                self.queue_line(|line| line.extend(head.bytes()), "mcp_server", &declared);
            }
            Heard::Stray => self.lost(),
            Heard::Nothing => {}
        }
    }

    fn queue_line(&self, write_head: impl FnOnce(&mut Vec<u8>), member: &str, response: &str) {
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
        write_head(&mut batch.lines);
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
        let attempt = attempt.header("shapewatch-sent-at", clock::now().to_string());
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
