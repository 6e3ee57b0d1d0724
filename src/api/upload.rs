//! Reads the body of a request that brings calls, within limits on its size, its pace and memory.

use std::io::Read;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use http_body::Body as _;
use http_body_util::BodyExt;

use super::ApiError;
use crate::daemon::{Capacity, Daemon, Memory, Parcel};
use crate::ingest::moment;
use crate::shape::time::Timestamp;
use crate::store::journal::BatchKey;

const MIB: usize = 1 << 20;
const MAX_BODY: usize = 32 * MIB;
const MAX_UNPACKED: usize = 64 * MIB;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// How much is unpacked between two claims on memory.
const UNPACK_STEP: u64 = 256 << 10;

/// A body, unpacked, and what its headers say about the batch.
pub(crate) struct Upload {
    pub body: Bytes,
    pub parcel: Parcel,
    _memory: Memory,
}

impl FromRequest<Daemon> for Upload {
    type Rejection = ApiError;

    async fn from_request(request: Request, daemon: &Daemon) -> Result<Self, ApiError> {
        let (head, body) = request.into_parts();
        let capacity = &daemon.capacity;
        let is_gzip = is_gzip(&head.headers)?;
        let mut memory = Memory::default();
        let received = tokio::time::timeout(BODY_TIMEOUT, receive(body, &mut memory, capacity));
        let mut body = received.await.map_err(|_| {
            let problem = format!("the body took longer than the limit of {BODY_TIMEOUT:?}");
            ApiError::new(StatusCode::REQUEST_TIMEOUT, problem)
        })??;
        // `curl --data-binary @calls.jsonl.gz` sends no header. Neither JSON nor OTLP starts so.
        if is_gzip || body.starts_with(b"\x1f\x8b\x08") {
            let unpack = || unpack(&body, &mut memory, capacity);
            body = capacity.work(MAX_UNPACKED, unpack).await?;
        }
        let key = head.headers.get("idempotency-key");
        let dropped = head.headers.get("shapewatch-dropped");
        let parcel = Parcel {
            size: body.len(),
            key: key
                .filter(|key| !key.is_empty())
                .map(|key| batch_key(key.as_bytes())),
            dropped: dropped
                .and_then(|n| n.to_str().ok()?.parse().ok())
                .unwrap_or(0),
            sent_at: sent_at(&head.headers)?,
        };
        Ok(Self {
            body,
            parcel,
            _memory: memory,
        })
    }
}

fn sent_at(headers: &HeaderMap) -> Result<Option<Timestamp>, ApiError> {
    let read = |header: &HeaderValue| {
        moment::from_text(&String::from_utf8_lossy(header.as_bytes()), false)
            .map_err(|problem| ApiError::bad_request(format!("Shapewatch-Sent-At {problem}")))
    };
    headers.get("shapewatch-sent-at").map(read).transpose()
}

fn batch_key(header: &[u8]) -> BatchKey {
    let hash = blake3::hash(header);
    std::array::from_fn(|i| hash.as_bytes()[i])
}

fn is_gzip(headers: &HeaderMap) -> Result<bool, ApiError> {
    let encoding = headers.get(header::CONTENT_ENCODING);
    match encoding
        .map(|e| e.as_bytes().to_ascii_lowercase())
        .as_deref()
    {
        None | Some(b"" | b"identity") => Ok(false),
        Some(b"gzip" | b"x-gzip") => Ok(true),
        Some(_) => {
            let problem = "gzip is the only Content-Encoding that is understood";
            Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem))
        }
    }
}

async fn receive(
    mut body: Body,
    memory: &mut Memory,
    capacity: &Capacity,
) -> Result<Bytes, ApiError> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut received = Vec::new();
    let refusal = loop {
        if announced > MAX_BODY {
            break too_large("is", MAX_BODY);
        }
        let Some(frame) = body.frame().await else {
            return Ok(received.into());
        };
        let frame = frame.map_err(|_| ApiError::bad_request("the body broke off"))?;
        let chunk = frame.into_data().unwrap_or_default();
        if received.len() + chunk.len() > MAX_BODY {
            break too_large("is", MAX_BODY);
        } else if let Err(refusal) = memory.grow(capacity, chunk.len()) {
            break refusal.into();
        } else if received.is_empty() && chunk.len() == announced {
            return Ok(chunk);
        }
        received.reserve(announced.saturating_sub(received.len()));
        received.extend_from_slice(&chunk);
    };
    tokio::spawn(discard(body));
    Err(refusal)
}

/// Most clients read no reply until they have sent everything, and would see only a reset.
async fn discard(mut body: Body) {
    let read = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = tokio::time::timeout(Duration::from_secs(5), read).await;
}

fn unpack(packed: &[u8], memory: &mut Memory, capacity: &Capacity) -> Result<Bytes, ApiError> {
    let mut decoder = MultiGzDecoder::new(packed);
    let mut unpacked = Vec::new();
    loop {
        let step = (&mut decoder).take(UNPACK_STEP).read_to_end(&mut unpacked);
        match step
            .map_err(|error| ApiError::bad_request(format!("the body is not gzip: {error}")))?
        {
            0 => return Ok(unpacked.into()),
            _ if unpacked.len() > MAX_UNPACKED => {
                return Err(too_large("unpacks to", MAX_UNPACKED));
            }
            read => memory.grow(capacity, read)?,
        }
    }
}

fn too_large(verb: &str, limit: usize) -> ApiError {
    let limit = limit / MIB;
    let problem =
        format!("the body {verb} more than the limit of {limit} MiB: send smaller batches");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem)
}
