//! A client's connection, with two things that hyper does not do for it.
//!
//! A client that has sent its request and shut down its sending side looks just like one that has hung
//! up. Only a write tells them apart, so the next response's first byte is written ahead of time.
//!
//! hyper passes on only the trailers that a client asked for, so they are written here instead.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use axum::body::Body;
use bytes::{Buf, BytesMut};
use http::HeaderMap;
use http_body::Body as _;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::Response;

/// How every response begins.
const OPENING: &[u8] = b"HTTP/1.";
/// How a chunked body ends. Trailers go before the last two bytes.
const LAST_CHUNK: &[u8] = b"0\r\n\r\n";
/// A client that half-closes does so right after its request.
const AT_ONCE: Duration = Duration::from_millis(50);
/// How long such a client is left alone, so that most get their status line in one piece.
const PATIENCE: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// Clones share the connection. All are used by one task, so the lock is never waited for.
#[derive(Clone)]
pub(super) struct Downstream(Arc<Mutex<Socket>>);

struct Socket {
    stream: TcpStream,
    /// When the client last sent anything.
    heard: Instant,
    /// When bytes last passed, in either direction.
    active: Instant,
    /// hyper holds nothing that it has yet to write.
    is_flushed: bool,
    /// A request has come, and its response has not begun.
    is_waiting: bool,
    /// How many bytes of the next response were written ahead.
    ahead: usize,
    trailers: BytesMut,
    /// How many of hyper's bytes go before the trailers, once that is known.
    before_trailers: Option<usize>,
}

impl Downstream {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self(Arc::new(Mutex::new(Socket {
            stream,
            heard: Instant::now(),
            active: Instant::now(),
            is_flushed: true,
            is_waiting: false,
            ahead: 0,
            trailers: BytesMut::new(),
            before_trailers: None,
        })))
    }

    /// Tell it when a request has come, and again when its response is ready.
    pub(super) fn set_waiting(&self, is_waiting: bool) {
        self.0.lock().is_waiting = is_waiting;
    }

    /// Makes the end of the connection a TCP reset.
    pub(super) fn reset(&self) {
        let _ = self.0.lock().stream.set_zero_linger();
    }

    /// Takes the trailers out of a response to an HTTP/1.1 request, to write them at its end.
    pub(super) fn carry_trailers(&self, response: Response) -> Response {
        if response.body().size_hint().exact().is_some() {
            return response;
        }
        let this = self.clone();
        response.map(|body| {
            Body::new(body.map_frame(move |frame| match frame.into_trailers() {
                Ok(trailers) => {
                    this.0.lock().trailers = lines(&trailers);
                    // hyper ends the body on any trailers, and writes none if there are none.
                    http_body::Frame::trailers(HeaderMap::new())
                }
                Err(frame) => frame,
            }))
        })
    }

    /// Ends when the client has gone. Poll it after the connection, which reads first.
    pub(super) async fn hung_up(&self) {
        loop {
            let mut byte = [0];
            let peek = |context: &mut Context| {
                (self.0.lock().stream).poll_peek(context, &mut ReadBuf::new(&mut byte))
            };
            match poll_fn(peek).await {
                Ok(0) => break,
                Ok(_) => sleep(LOOK_AGAIN).await,
                Err(_) => return,
            }
        }
        let (quiet_for, was_waiting) = {
            let socket = self.0.lock();
            (socket.heard.elapsed(), socket.is_waiting)
        };
        let mut patience = match quiet_for < AT_ONCE {
            true => PATIENCE,
            false => Duration::ZERO,
        };
        while !self.0.lock().is_gone(&mut patience, was_waiting) {
            sleep(LOOK_AGAIN).await;
        }
    }
}

fn lines(headers: &HeaderMap) -> BytesMut {
    let lines = headers
        .iter()
        .map(|(name, value)| [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"]);
    lines.flatten().flatten().collect()
}

impl Socket {
    /// Judges a client that sends no more. One that has gone answers any write with a reset.
    fn is_gone(&mut self, patience: &mut Duration, stopped_before_response: bool) -> bool {
        let is_quiet = self.is_flushed && self.active.elapsed() >= *patience;
        if is_quiet
            && self.is_waiting
            && let Some(&byte) = OPENING.get(self.ahead)
        {
            match self.stream.try_write(&[byte]) {
                Ok(written) => self.ahead += written,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(_) => return true,
            }
            *patience = PATIENCE + self.active.elapsed() * 4;
        }
        // Nothing can be slipped into a body, and no client half-closes in the middle of one.
        let left_a_stream = is_quiet && !self.is_waiting && !stopped_before_response;
        left_a_stream || !matches!(self.stream.take_error(), Ok(None))
    }

    fn write(&mut self, context: &mut Context, mut bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.is_flushed = false;
        if self.ahead > 0 {
            let skipped = self.ahead.min(bytes.len());
            self.ahead -= skipped;
            return Poll::Ready(Ok(skipped));
        }
        // hyper writes all that it holds at once, so the first write after the trailers came ends
        // with their body.
        if !self.trailers.is_empty() && self.before_trailers.is_none() {
            match bytes.ends_with(LAST_CHUNK) {
                true => self.before_trailers = Some(bytes.len() - 2),
                false => self.trailers.clear(),
            }
        }
        match self.before_trailers {
            Some(0) => {
                while !self.trailers.is_empty() {
                    let written =
                        ready!(Pin::new(&mut self.stream).poll_write(context, &self.trailers))?;
                    self.trailers.advance(written);
                }
                self.before_trailers = None;
            }
            Some(before) => bytes = &bytes[..before.min(bytes.len())],
            None => {}
        }
        let written = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
        self.before_trailers = self.before_trailers.map(|before| before - written);
        self.active = Instant::now();
        Poll::Ready(Ok(written))
    }
}

impl AsyncRead for Downstream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let (mut socket, before) = (self.0.lock(), buffer.filled().len());
        ready!(Pin::new(&mut socket.stream).poll_read(context, buffer))?;
        if buffer.filled().len() > before {
            socket.heard = Instant::now();
            socket.active = socket.heard;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Downstream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.lock().write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.0.lock().is_flushed = true;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_shutdown(context)
    }
}
