//! The attachment point for monitoring: keeps a copy of a response while it streams past.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::Body;
use bytes::Bytes;
use http::StatusCode;
use http_body::{Body as _, Frame, SizeHint};

use super::body::{self, Held};
use super::reading::{BodyEnd, Format, Reading};
use super::{Call, Injected, Response, reader};
use crate::drift::{Observation, Reply};
use crate::wire::packing::Packing;

/// A client that leaves after waiting this long for more of a body has given up on it.
const STALL: Duration = Duration::from_millis(500);

/// Hears about each call.
pub trait Tap: Send + Sync + 'static {
    /// It runs on a thread of its own, after the response has gone.
    fn observe(&self, observation: Observation<'_>);

    /// A call passed unwatched. This runs on the proxy's threads, so it must not wait.
    fn lost(&self, loss: Loss);

    /// The upstream asked a client to sign in with OAuth. This must not wait either.
    fn asked_for_oauth(&self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Loss {
    #[error("the body is larger than {} MiB", body::MAX_BODY >> 20)]
    TooLarge,
    #[error("watching fell behind the traffic")]
    Behind,
    #[error("the body could not be unpacked or read")]
    Unreadable,
    #[error("the request's body paused before its end")]
    Paused,
}

/// A call on its way upstream. If this is dropped, the client gave up, and the call has failed.
pub(super) struct Unanswered(Option<WatchedResponse>);

impl Unanswered {
    /// `injected` says that a fault may be what keeps the client waiting.
    pub(super) fn new(call: Call, tap: Arc<dyn Tap>, injected: bool) -> Self {
        Self(Some(WatchedResponse {
            call,
            tap,
            started: Instant::now(),
            status: None,
            format: Format::Document,
            packing: None,
            injected,
            held: Held::default(),
            ending: BodyEnd::Abandoned,
        }))
    }

    pub(super) fn forget(mut self) {
        self.0 = None;
    }

    pub(super) fn answered(mut self, response: Response) -> Response {
        let (status, headers) = (response.status(), response.headers());
        let Some(watch) = self.0.take().filter(|_| is_outcome(status)) else {
            return response;
        };
        let watch = Some(WatchedResponse {
            status: Some(status),
            format: Format::of(headers),
            packing: Packing::of(headers),
            injected: response.extensions().get::<Injected>().is_some(),
            ..watch
        });
        response.map(|body| {
            Body::new(Watched {
                body,
                watch,
                silent_since: None,
            })
        })
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some(watch) = self.0.take() {
            watch.finish();
        }
    }
}

/// Upgrades, redirects, "not modified" and ranges are neither a tool's answer nor its failure.
pub(super) fn is_outcome(status: StatusCode) -> bool {
    !(status.is_informational() || status.is_redirection() || status == StatusCode::PARTIAL_CONTENT)
}

struct WatchedResponse {
    call: Call,
    tap: Arc<dyn Tap>,
    started: Instant,
    /// There is none if the client gave up first.
    status: Option<StatusCode>,
    format: Format,
    packing: Option<Packing>,
    injected: bool,
    held: Held,
    ending: BodyEnd,
}

impl WatchedResponse {
    fn is_success(&self) -> bool {
        self.status.is_some_and(|status| status.is_success())
    }

    fn keep(&mut self, chunk: &Bytes) -> Result<(), Loss> {
        if !self.is_success() || self.format == Format::Binary {
            return Ok(());
        }
        self.held
            .push(chunk)
            .inspect_err(|&loss| self.tap.lost(loss))
    }

    fn finish(self) {
        let latency = self.started.elapsed();
        match reader::is_behind() {
            true => self.tap.lost(Loss::Behind),
            false => reader::hand_over(move || self.report(latency)),
        }
    }

    fn report(&self, latency: Duration) {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.observe(latency)));
        if let Err(loss) = outcome.unwrap_or(Err(Loss::Unreadable)) {
            self.tap.lost(loss);
        }
    }

    fn observe(&self, latency: Duration) -> Result<(), Loss> {
        let packing = self.packing.filter(|_| self.ending != BodyEnd::Broken);
        let unpacked = packing
            .map(|it| body::unpack(it, self.held.bytes()))
            .transpose()?;
        let body = unpacked.as_deref().unwrap_or(self.held.bytes());
        let reading = if self.is_success() {
            Reading::of(&self.call.kind, self.format, body, self.ending)
        } else {
            Reading::Failed
        };
        let reply = match &reading {
            Reading::Body(bytes) => Reply::Bytes(bytes),
            Reading::Failed => Reply::Failed,
            Reading::Nothing => return Ok(()),
        };
        self.tap.observe(Observation {
            tool: &self.call.tool,
            reply,
            status: self.status.map(u16::from),
            latency_ms: Some(latency.as_secs_f64() * 1000.0),
            trace_id: self.call.trace_id.as_deref(),
            injected: self.injected,
            request: Some(self.call.arguments.request().as_str()),
            request_kind: Some(self.call.arguments.request_kind().as_str()),
            ..Observation::default()
        });
        Ok(())
    }
}

struct Watched {
    body: Body,
    watch: Option<WatchedResponse>,
    /// Since when the client has been waiting for more.
    silent_since: Option<Instant>,
}

impl http_body::Body for Watched {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Poll::Ready(next) = Pin::new(&mut self.body).poll_frame(context) else {
            self.silent_since.get_or_insert_with(Instant::now);
            return Poll::Pending;
        };
        self.silent_since = None;
        if let Some(watch) = &mut self.watch {
            match next
                .as_ref()
                .map(|frame| frame.as_ref().map(Frame::data_ref))
            {
                Some(Ok(Some(chunk))) => {
                    if watch.keep(chunk).is_err() {
                        self.watch = None;
                    }
                }
                Some(Err(_)) => watch.ending = BodyEnd::Broken,
                Some(Ok(None)) | None => watch.ending = BodyEnd::Complete,
            }
        }
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Reports here and not at the stream's end, since clients hang up once they have their answer.
impl Drop for Watched {
    fn drop(&mut self) {
        if let Some(mut watch) = self.watch.take() {
            let has_stalled = self.silent_since.is_some_and(|it| it.elapsed() >= STALL);
            watch.ending = match watch.ending {
                BodyEnd::Abandoned if self.body.is_end_stream() => BodyEnd::Complete,
                BodyEnd::Abandoned if has_stalled => BodyEnd::Stalled,
                ending => ending,
            };
            watch.finish();
        }
    }
}
