//! Responses that arrive piece by piece: following them to their end, and breaking them.

use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};

use super::injector::Attempt;
use super::ledger::Fate;
use super::wire::Wire;
use crate::fault::StreamFault;
use crate::proxy::{self, Reset, Response};
use crate::wire::mcp::Message;
use crate::wire::sse::{Event, Reader};

/// A body that fails takes unsent bytes with it, so they get a moment to leave.
const FLUSH: Duration = Duration::from_millis(30);

struct FollowedStream {
    attempt: Attempt,
    chunks: BodyDataStream,
    reader: Reader,
    /// Only a model's stream says that it is complete.
    needs_ending: bool,
}

impl FollowedStream {
    async fn next(mut self) -> Option<(Result<Bytes, axum::Error>, Self)> {
        let next = self.chunks.next().await;
        let succeeded = match &next {
            Some(Ok(chunk)) => {
                let events = self.reader.push(chunk).unwrap_or_default();
                events
                    .iter()
                    .find_map(|it| self.attempt.request.wire.settled_by(it))
            }
            Some(Err(_)) => Some(false),
            None => Some(!self.needs_ending),
        };
        if let Some(succeeded) = succeeded {
            self.attempt.settle(Fate::of(succeeded));
        }
        Some((next?, self))
    }
}

/// Passes a stream on untouched, and settles the attempt before the agent has the last event.
pub(crate) fn watch(mut attempt: Attempt, response: Response) -> Response {
    // A plain stream may have no end, and then leaving it is no failure.
    if matches!(attempt.request.wire, Wire::Plain) && attempt.hit.is_none() {
        attempt.settle(Fate::Clean);
        return response;
    }
    let is_readable = proxy::is_event_stream(response.headers())
        && !response.headers().contains_key(CONTENT_ENCODING);
    response.map(|body| {
        let watch = FollowedStream {
            needs_ending: is_readable && matches!(attempt.request.wire, Wire::Llm(_)),
            attempt,
            chunks: body.into_data_stream(),
            reader: Reader::default(),
        };
        Body::from_stream(stream::unfold(watch, FollowedStream::next))
    })
}

/// Lets `after` events through, but never the one that completes the call, and then strikes.
/// Of a response that is no stream, half gets through.
pub(crate) async fn sabotage(
    attempt: Attempt,
    response: Response,
    after: usize,
    fault: StreamFault,
) -> Result<Response, Reset> {
    let wire = attempt.request.wire.clone();
    let (mut head, start, rest) = if proxy::is_event_stream(response.headers()) {
        let (head, body) = response.into_parts();
        let is_last = |event: &Event| wire.settled_by(event).is_some();
        let (start, rest) = split(body, |passed, event| passed == after || is_last(event)).await?;
        (head, start, rest)
    } else {
        let (head, mut rest) = proxy::read_whole(response).await.or(Err(Reset))?;
        (head, rest.split_to(rest.len() / 2), rest.into())
    };
    head.headers.remove(CONTENT_LENGTH);
    let stall = attempt.hit.as_ref().map_or(FLUSH, |hit| hit.wait);
    let (wait, ending) = match fault {
        StreamFault::Stall => (stall, rest),
        StreamFault::Error(status) => (FLUSH, wire.stream_error(status).encode().into()),
        StreamFault::Cut => (
            FLUSH,
            Body::from_stream(stream::iter([Err::<Bytes, _>(Reset)])),
        ),
    };
    let pause = attempt.pause(wait);
    let ending = stream::once(async move {
        pause.await;
        ending.into_data_stream()
    });
    let body = Body::from_stream(stream::iter([Ok(start)]).chain(ending.flatten()));
    Ok(watch(attempt, Response::from_parts(head, body)))
}

/// Cuts a stream before the first event that `stops`, which is told how many came before it.
async fn split(body: Body, stops: impl Fn(usize, &Event) -> bool) -> Result<(Bytes, Body), Reset> {
    let (mut chunks, mut reader) = (body.into_data_stream(), Reader::default());
    let (mut held, mut boundary, mut passed) = (Vec::new(), 0, 0);
    'reading: while let Some(chunk) = chunks.next().await {
        let (chunk, mut read) = (chunk.or(Err(Reset))?, held.len());
        held.extend_from_slice(&chunk);
        for line in chunk.split_inclusive(|&byte| byte == b'\n') {
            read += line.len();
            for event in reader.push(line).or(Err(Reset))? {
                if stops(passed, &event) {
                    break 'reading;
                }
                (boundary, passed) = (read, passed + 1);
            }
        }
    }
    let mut held = Bytes::from(held);
    let start = held.split_to(boundary);
    Ok((
        start,
        Body::from_stream(stream::iter([Ok(held)]).chain(chunks)),
    ))
}

/// An MCP stream's events up to its reply, and the whole stream as it was. A request of the
/// server's own ends the list too, since no reply comes until the client has answered it.
pub(crate) async fn until_reply(body: Body) -> Result<(Vec<Event>, Body), Reset> {
    let (mut chunks, mut reader) = (body.into_data_stream(), Reader::default());
    let (mut held, mut events) = (Vec::new(), Vec::new());
    let has_id =
        |event: &Event| Message::parse(event.data.as_bytes()).is_some_and(|it| it.id.is_some());
    while let Some(chunk) = chunks.next().await {
        let (chunk, known) = (chunk.or(Err(Reset))?, events.len());
        events.extend(reader.push(&chunk).or(Err(Reset))?);
        held.push(Ok(chunk));
        if let Some(last) = events[known..].iter().position(has_id) {
            events.truncate(known + last + 1);
            break;
        }
    }
    Ok((events, Body::from_stream(stream::iter(held).chain(chunks))))
}
