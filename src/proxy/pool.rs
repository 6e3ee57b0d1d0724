//! Connections to one upstream, kept open between requests.
//!
//! hyper-util's general client does this too, for 10 to 14% more CPU in a bare forwarder: 12.7 to
//! 13.2 µs a request against 11.5 to 11.9, with 64 connections and responses of 100 B and 3 KB.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::Body;
use bytes::Bytes;
use http::{Request, Uri};
use http_body::{Frame, SizeHint};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;

use super::Response;
use super::egress::Egress;

/// Node and uvicorn close idle connections after five seconds; reusing one then fails a call.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_IDLE: usize = 256;

pub(super) struct Pool {
    pub egress: Egress,
    /// With the time when each became idle, oldest first.
    idle: Mutex<VecDeque<(SendRequest<Body>, Instant)>>,
}

impl Pool {
    pub(crate) fn new(base: Uri) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            egress: Egress::new(base)?,
            idle: Mutex::default(),
        }))
    }

    pub(crate) async fn send(self: &Arc<Self>, mut request: Request<Body>) -> Result<Response> {
        self.egress.address(&mut request)?;
        loop {
            let (mut connection, is_reused) = match self.take() {
                Some(connection) => (connection, true),
                // Boxed, since its size would slow every request down.
                None => (Box::pin(self.egress.connect()).await?, false),
            };
            match connection.try_send_request(request).await {
                Ok(response) => {
                    let lease = Some((connection, self.clone()));
                    return Ok(response.map(|body| Body::new(Leased { body, lease })));
                }
                // A request comes back only if none of it was written, so none is sent twice.
                Err(mut error) => match error.take_message().filter(|_| is_reused) {
                    Some(unsent) => request = unsent,
                    None => return Err(error.into_error().into()),
                },
            }
        }
    }

    fn take(&self) -> Option<SendRequest<Body>> {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        while idle
            .pop_front_if(|(it, since)| it.is_closed() || now - *since > IDLE_TIMEOUT)
            .is_some()
        {}
        let latest = idle
            .iter()
            .rposition(|(connection, _)| connection.is_ready())?;
        idle.remove(latest).map(|(connection, _)| connection)
    }

    fn give_back(&self, connection: SendRequest<Body>) {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        idle.push_back((connection, now));
    }
}

/// A response's body, which holds its connection until it is dropped.
struct Leased {
    body: Incoming,
    lease: Option<(SendRequest<Body>, Arc<Pool>)>,
}

impl http_body::Body for Leased {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A connection whose body was abandoned closes by itself, and so is never ready again.
impl Drop for Leased {
    fn drop(&mut self) {
        if let Some((connection, pool)) = self.lease.take() {
            pool.give_back(connection);
        }
    }
}
