//! Holding and unpacking bodies, within limits that all proxies in the process share.

use std::io;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Loss, Response};
use crate::wire::packing::Packing;

/// The largest body that is read, before or after unpacking. Larger ones pass unread.
pub const MAX_BODY: usize = 16 << 20;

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
    Whole(Bytes),
    /// With the loss, if it would have been read but for a limit.
    Streamed(Body, Option<Loss>),
}

impl Sent {
    pub(crate) fn bytes(&self) -> &Bytes {
        static EMPTY: Bytes = Bytes::new();
        match self {
            Self::Whole(bytes) => bytes,
            Self::Streamed(..) => &EMPTY,
        }
    }

    pub(crate) fn loss(&self) -> Option<Loss> {
        match self {
            Self::Whole(_) => None,
            Self::Streamed(_, loss) => *loss,
        }
    }

    pub(crate) fn into_body(self) -> Body {
        match self {
            Self::Whole(bytes) if bytes.is_empty() => Body::empty(),
            Self::Whole(bytes) => bytes.into(),
            Self::Streamed(body, _) => body,
        }
    }
}

/// Reads a request's body if it may say which call this is. Uploads stay streams.
pub(super) async fn gather(headers: &HeaderMap, mut incoming: Incoming) -> hyper::Result<Sent> {
    let sized = incoming.size_hint().exact().is_some();
    let is_json = has_type(headers, &["application/json"]);
    if !(is_json || sized && !is_binary(headers)) {
        return Ok(Sent::Streamed(Body::new(incoming), None));
    }
    let mut held = Held::default();
    while !incoming.is_end_stream()
        && let Some(frame) = incoming.frame().await
    {
        if let Ok(chunk) = frame?.into_data()
            && let Err(loss) = held.push(&chunk)
        {
            let start = stream::iter([held.into_bytes(), chunk].map(Ok));
            let whole = Body::from_stream(start.chain(incoming.into_data_stream()));
            return Ok(Sent::Streamed(whole, Some(loss)));
        }
    }
    Ok(Sent::Whole(held.into_bytes()))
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
