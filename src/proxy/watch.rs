//! The attachment point for monitoring: keeps a copy of a response while it streams past.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use axum::body::Body;
use bytes::Bytes;
use http::StatusCode;
use http_body::{Body as _, Frame, SizeHint};
use tokio::sync::Semaphore;

use super::body::{self, Held};
use super::reading::{BodyEnd, Format, Reading};
use super::{Call, Injected, Response};
use crate::drift::{Observation, Reply};
use crate::wire::packing::Packing;

/// A body up to this size is read on the spot; a larger one must not hold up other connections.
const QUICK: usize = 256 << 10;
const QUICK_PACKED: usize = 4 << 10;

/// Each may hold one unpacked body.
static SLOW_READERS: Semaphore = Semaphore::const_new(2);

/// Hears about each call. It runs on the proxy's threads, so it must not wait.
pub trait Tap: Send + Sync + 'static {
    fn observe(&self, observation: Observation<'_>);

    /// A call passed unwatched.
    fn lost(&self, loss: Loss);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Loss {
    #[error("the body is larger than {} MiB", body::MAX_BODY >> 20)]
    TooLarge,
    #[error("watching fell behind the traffic")]
    Behind,
    #[error("the body could not be unpacked or read")]
    Unreadable,
}

pub(super) fn attach(
    response: Response,
    call: Call,
    started: Instant,
    tap: Arc<dyn Tap>,
) -> Response {
    let (status, headers) = (response.status(), response.headers());
    if !is_outcome(status) {
        return response;
    }
    let watch = WatchedResponse {
        call,
        tap,
        status,
        format: Format::of(headers),
        packing: Packing::of(headers),
        injected: response.extensions().get::<Injected>().is_some(),
        held: Held::default(),
        ending: BodyEnd::Abandoned,
    };
    let watch = Some(watch);
    response.map(|body| {
        Body::new(Watched {
            body,
            watch,
            started,
        })
    })
}

/// Upgrades, redirects, "not modified" and ranges are neither a tool's answer nor its failure.
pub(super) fn is_outcome(status: StatusCode) -> bool {
    !(status.is_informational() || status.is_redirection() || status == StatusCode::PARTIAL_CONTENT)
}

struct WatchedResponse {
    call: Call,
    tap: Arc<dyn Tap>,
    status: StatusCode,
    format: Format,
    packing: Option<Packing>,
    injected: bool,
    held: Held,
    ending: BodyEnd,
}

impl WatchedResponse {
    fn keep(&mut self, chunk: &Bytes) -> Result<(), Loss> {
        if !self.status.is_success() || self.format == Format::Binary {
            return Ok(());
        }
        self.held
            .push(chunk)
            .inspect_err(|&loss| self.tap.lost(loss))
    }

    fn finish(self, latency: Duration) {
        let quick = self.packing.map_or(QUICK, |_| QUICK_PACKED);
        if self.held.bytes().len() <= quick {
            return self.report(latency);
        }
        tokio::spawn(async move {
            let _turn = SLOW_READERS.acquire().await;
            tokio::task::spawn_blocking(move || self.report(latency)).await
        });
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
        let reading = if self.status.is_success() {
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
            status: Some(self.status.as_u16()),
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
    started: Instant,
}

impl http_body::Body for Watched {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let next = ready!(Pin::new(&mut self.body).poll_frame(context));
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
            if watch.ending == BodyEnd::Abandoned && self.body.is_end_stream() {
                watch.ending = BodyEnd::Complete;
            }
            watch.finish(self.started.elapsed());
        }
    }
}
