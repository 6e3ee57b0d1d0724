//! An HTTP server that records every request and answers as it is told.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;

use super::{serve, wait_for};

#[derive(Clone, Debug)]
pub struct Received {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

type Answer = Box<dyn FnMut(&Received) -> Response + Send>;

#[derive(Clone)]
pub struct Receiver {
    /// `http://127.0.0.1:PORT`
    pub url: String,
    state: Arc<Mutex<(Vec<Received>, Answer)>>,
}

impl Received {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// A header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |v| v.to_str().unwrap())
    }
}

impl Receiver {
    /// Answers 200 until told otherwise.
    pub async fn start() -> Self {
        let answer: Answer = Box::new(|_| StatusCode::OK.into_response());
        let state = Arc::new(Mutex::new((Vec::new(), answer)));
        let shared = state.clone();
        let record = async move |request: Request| {
            let (head, body) = request.into_parts();
            let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
                return StatusCode::BAD_REQUEST.into_response();
            };
            let received = Received {
                method: head.method,
                uri: head.uri,
                headers: head.headers,
                body,
            };
            let (requests, answer) = &mut *shared.lock();
            requests.push(received.clone());
            answer(&received)
        };
        let url = serve(axum::Router::new().fallback(record)).await;
        Self { url, state }
    }

    pub fn answer<R: IntoResponse>(&self, mut with: impl FnMut(&Received) -> R + Send + 'static) {
        self.state.lock().1 = Box::new(move |request| with(request).into_response());
    }

    pub fn requests(&self) -> Vec<Received> {
        self.state.lock().0.clone()
    }

    /// Waits for at least `count` requests, and returns all so far.
    pub async fn received(&self, count: usize) -> Vec<Received> {
        wait_for(&format!("{count} requests"), async || {
            Some(self.requests()).filter(|requests| requests.len() >= count)
        })
        .await
    }
}
