//! Holding and unpacking bodies, within limits that all proxies in the process share.

use std::io;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRAILER, TRANSFER_ENCODING};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Incoming;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::{Loss, Response};
use crate::wire::packing::Packing;

/// The largest body that is read, before or after unpacking. Larger ones pass unread.
pub const MAX_BODY: usize = 16 << 20;

/// A request of unknown length that pauses this long may be waiting for its answer to begin.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// One permit for each byte that may be held at a time.
static ROOM: Semaphore = Semaphore::const_new(4 * MAX_BODY);

/// The chunks of a body so far. A body that came in one chunk is not copied.
#[derive(Default)]
pub(super) struct Held {
    only: Bytes,
    joined: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl Held {
    pub(crate) fn push(&mut self, chunk: &Bytes) -> Result<(), Loss> {
        if self.bytes().len() + chunk.len() > MAX_BODY {
            return Err(Loss::TooLarge);
        }
        let more = (ROOM.try_acquire_many(chunk.len() as u32)).or(Err(Loss::Behind))?;
        match &mut self.room {
            Some(room) => {
                room.merge(more);
                self.joined
                    .extend_from_slice(&std::mem::take(&mut self.only));
                self.joined.extend_from_slice(chunk);
            }
            None => (self.room, self.only) = (Some(more), chunk.clone()),
        }
        Ok(())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        if self.joined.is_empty() {
            &self.only
        } else {
            &self.joined
        }
    }

    fn into_bytes(self) -> Bytes {
        if self.joined.is_empty() {
            self.only
        } else {
            Bytes::from_owner(self)
        }
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

/// A request's body.
pub(super) enum Sent {
    /// With its trailers.
    Whole(Bytes, Option<HeaderMap>),
    /// With the loss, if it would have been read but for a limit.
    Streamed(Body, Option<Loss>),
}

impl Sent {
    pub(crate) fn bytes(&self) -> &Bytes {
        static EMPTY: Bytes = Bytes::new();
        match self {
            Self::Whole(bytes, _) => bytes,
            Self::Streamed(..) => &EMPTY,
        }
    }

    pub(crate) fn loss(&self) -> Option<Loss> {
        match self {
            Self::Whole(..) => None,
            Self::Streamed(_, loss) => *loss,
        }
    }

    pub(crate) fn into_body(self) -> Body {
        match self {
            Self::Whole(bytes, None) if bytes.is_empty() => Body::empty(),
            Self::Whole(bytes, None) => bytes.into(),
            Self::Whole(bytes, Some(trailers)) => {
                let frames = [Frame::data(bytes), Frame::trailers(trailers)];
                Body::new(StreamBody::new(stream::iter(frames.map(io::Result::Ok))))
            }
            Self::Streamed(body, _) => body,
        }
    }
}

/// Reads a request's body if it may say which call this is. Uploads stay streams.
pub(super) async fn gather(headers: &mut HeaderMap, mut incoming: Incoming) -> hyper::Result<Sent> {
    let sized = incoming.size_hint().exact().is_some();
    let is_json = has_type(headers, &["application/json"]) && !is_json_lines(headers);
    if !(is_json || sized && !is_binary(headers)) {
        return Ok(Sent::Streamed(Body::new(incoming), None));
    }
    let mut held = Held::default();
    while !incoming.is_end_stream() {
        let next = match sized {
            true => Ok(incoming.frame().await),
            false => timeout(LONGEST_PAUSE, incoming.frame()).await,
        };
        let frame = match next {
            Ok(Some(frame)) => frame?,
            Ok(None) => break,
            Err(_) => return Ok(resume(held, None, incoming, Loss::Paused)),
        };
        if let Some(Err(loss)) = frame.data_ref().map(|chunk| held.push(chunk)) {
            return Ok(resume(held, Some(frame), incoming, loss));
        }
        if let Ok(trailers) = frame.into_trailers() {
            // hyper sends only the trailers that the head announces.
            if !headers.contains_key(TRAILER) {
                headers.extend(trailers.keys().map(|name| (TRAILER, name.clone().into())));
            }
            return Ok(Sent::Whole(held.into_bytes(), Some(trailers)));
        }
    }
    Ok(Sent::Whole(held.into_bytes(), None))
}

/// Gives up on reading a body, and passes it on from its start.
fn resume(held: Held, last: Option<Frame<Bytes>>, rest: Incoming, why: Loss) -> Sent {
    let read = [Frame::data(held.into_bytes())].into_iter().chain(last);
    let whole = stream::iter(read.map(Ok)).chain(BodyStream::new(rest));
    Sent::Streamed(Body::new(StreamBody::new(whole)), Some(why))
}

fn has_type(headers: &HeaderMap, prefixes: &[&str]) -> bool {
    let declared = headers
        .get(CONTENT_TYPE)
        .map_or(&[][..], |it| it.as_bytes());
    prefixes.iter().any(|prefix| {
        let start = declared.get(..prefix.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    })
}

pub(crate) fn is_event_stream(headers: &HeaderMap) -> bool {
    has_type(headers, &["text/event-stream"])
}

pub(super) fn is_json_lines(headers: &HeaderMap) -> bool {
    has_type(headers, &["application/x-ndjson", "application/jsonl"])
}

pub(super) fn is_binary(headers: &HeaderMap) -> bool {
    let families = ["image/", "audio/", "video/", "font/", "multipart/"];
    has_type(headers, &families) || has_type(headers, &["application/pdf", "application/zip"])
}

pub(super) fn unpack(packing: Packing, packed: &[u8]) -> Result<Vec<u8>, Loss> {
    packing
        .unpack(packed, MAX_BODY)
        .map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => Loss::TooLarge,
            _ => Loss::Unreadable,
        })
}

/// Waits for a whole response and unpacks it. The head that comes back fits any other body.
pub async fn read_whole(response: Response) -> io::Result<(http::response::Parts, Bytes)> {
    let (mut head, body) = response.into_parts();
    let mut bytes = (axum::body::to_bytes(body, MAX_BODY).await).map_err(io::Error::other)?;
    if let Some(packing) = Packing::of(&head.headers) {
        bytes = packing.unpack(&bytes, MAX_BODY)?.into();
    }
    for name in [CONTENT_LENGTH, CONTENT_ENCODING, TRANSFER_ENCODING] {
        head.headers.remove(name);
    }
    Ok((head, bytes))
}
