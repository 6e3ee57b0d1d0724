//! The server behind a stdio relay, as somewhere to forward a request to.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};

use axum::response::IntoResponse;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

use super::{Call, Response, exchange};

/// Who waits for the reply with each id. `None` once the server's output has ended.
pub(super) type Waiting = Arc<Mutex<Option<HashMap<Value, oneshot::Sender<Vec<u8>>>>>>;

/// The way to the server. Its input closes when the last of these is gone.
#[derive(Clone)]
pub(super) struct Server {
    pub lines: mpsc::Sender<Bytes>,
    pub waiting: Waiting,
}

impl Server {
    pub(crate) async fn ask(self, call: &Call, line: &Bytes) -> Response {
        let (sender, reply) = oneshot::channel();
        let waiter = call.rpc_id().cloned().map(|id| (id, sender));
        if let (Some(waiting), Some((id, sender))) = (&mut *self.waiting.lock(), waiter) {
            waiting.insert(id, sender);
        }
        let _ = self.lines.send(line.clone());
        drop(self);
        match reply.await {
            Ok(reply) => ([(CONTENT_TYPE, "application/json")], reply).into_response(),
            Err(_) => exchange::unreachable("the server exited".into()),
        }
    }
}
