//! The attachment point for monitoring: keeps a copy of a response while it streams past.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::Body;
use bytes::Bytes;
use http::StatusCode;
use http_body::{Body as _, Frame, SizeHint};

use super::body::{self, Held};
use super::conversation::Asked;
use super::observer::{Delivery, Observer, SharedStream};
use super::reading::{self, BodyEnd, Format};
use super::{Injected, Loss, Response, reader};
use crate::drift::Change;
use crate::ingest::Answer;
use crate::ingest::statement::{self, Said};
use crate::wire::mcp::ToolMessage;
use crate::wire::packing::Packing;

/// A client that leaves after waiting this long for more of a body has given up on it.
const STALL: Duration = Duration::from_millis(500);

/// A call on its way upstream. If this is dropped, the client gave up, and the call has failed.
pub(super) struct Unanswered(Option<WatchedResponse>);

impl Unanswered {
    /// `injected` says that a fault may be what keeps the client waiting.
    pub(super) fn new(asked: Asked, is_get: bool, observer: Arc<Observer>, injected: bool) -> Self {
        Self(Some(WatchedResponse {
            asked,
            observer,
            is_get,
            shared: None,
            notices: Vec::new(),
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
        let (format, packing) = (Format::of(headers), Packing::of(headers));
        let may_be_shared = watch.is_get && format == Format::Events && packing.is_none();
        let shared = || SharedStream::new(watch.observer.clone(), &watch.asked.call);
        let watch = Some(WatchedResponse {
            status: Some(status),
            format,
            packing,
            shared: may_be_shared.then(shared),
            notices: statement::ending_in(headers),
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
    asked: Asked,
    observer: Arc<Observer>,
    is_get: bool,
    /// For as long as the response may be a stream of an MCP session.
    shared: Option<SharedStream>,
    /// There is none if the client gave up first.
    status: Option<StatusCode>,
    format: Format,
    packing: Option<Packing>,
    injected: bool,
    notices: Vec<Change>,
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
        if let Some(stream) = &mut self.shared {
            if !stream.read(chunk)? {
                self.shared = None;
            } else if stream.is_mcp() {
                return Ok(());
            }
        }
        self.held.push(chunk)
    }

    fn finish(self) {
        let ended = Instant::now();
        match () {
            () if self.shared.as_ref().is_some_and(SharedStream::is_mcp) => {}
            () if reader::is_behind() => self.observer.tap.lost(Loss::Behind),
            () => reader::hand_over(move || self.observer.guard(|| self.observe(ended))),
        }
    }

    fn observe(&self, ended: Instant) -> Result<(), Loss> {
        let packing = self.packing.filter(|_| self.ending != BodyEnd::Broken);
        let unpacked = packing
            .map(|it| body::unpack(it, self.held.bytes()))
            .transpose()?;
        let body = unpacked.as_deref().unwrap_or(self.held.bytes());
        let (observer, call) = (&self.observer, &self.asked.call);
        let how = Delivery {
            status: self.status,
            injected: self.injected,
            ended,
        };
        let message = call
            .rpc_id()
            .and_then(|_| reading::mcp_reply(self.format, body));
        if let Some(reply) = message.as_deref().and_then(ToolMessage::recognise)
            && reply.is_reply()
        {
            observer.conversation.forget(call);
            let heard = (observer.conversation).answered(self.asked.clone(), reply.result);
            observer.report(heard, call, how);
        } else if call.is_tool_call() {
            let answer = match self.is_success() {
                true => reading::answer(&call.kind, self.format, body, self.ending),
                false => Answer::Failed,
            };
            let is_deferred = call.rpc().is_some() && self.status == Some(StatusCode::ACCEPTED);
            match answer.reply() {
                _ if is_deferred && !call.is_expected => return Err(Loss::Apart),
                _ if is_deferred => {}
                Some(reply) => {
                    observer.conversation.forget(call);
                    observer.observe(&self.asked, reply, how);
                }
                None => {}
            }
        }
        if call.is_tool_call() && !self.notices.is_empty() && !self.injected {
            observer.say(call.tool.clone(), Said::Ending(self.notices.clone()));
        }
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
                    if let Err(loss) = watch.keep(chunk) {
                        watch.observer.tap.lost(loss);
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
