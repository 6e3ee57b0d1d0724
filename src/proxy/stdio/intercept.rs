//! Puts each of the client's requests through an interceptor, as if it had come over HTTP.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::{Arc, mpsc};
use std::thread;

use bytes::Bytes;
use futures_util::FutureExt;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use super::{Pipes, write_line};
use crate::proxy::body::Sent;
use crate::proxy::exchange::Next;
use crate::proxy::piped::Server;
use crate::proxy::{Call, Exchange, Interceptor, Reset, Unreachable};
use crate::wire::mcp::Message;

/// Returns when the server's output has ended and every reply has been delivered.
pub(super) fn run(mut pipes: Pipes, interceptor: Arc<dyn Interceptor>, runtime: Handle, pid: Pid) {
    let (lines, outgoing) = mpsc::channel::<Bytes>();
    thread::spawn(move || {
        outgoing
            .iter()
            .try_for_each(|it| write_line(&mut pipes.to_server, &it))
    });
    let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
    let server = Server {
        lines,
        waiting: waiting.clone(),
    };
    let relay = Arc::new(Relay {
        interceptor,
        output: Mutex::new(pipes.output),
        tasks: TaskTracker::new(),
        runtime,
        pid,
    });
    let asking = relay.clone();
    thread::spawn(move || lines_of(pipes.input).for_each(|line| asking.pass(line.into(), &server)));

    for line in lines_of(pipes.from_server) {
        match reply_id(&line).and_then(|id| waiting.lock().as_mut()?.remove(&id)) {
            Some(waiter) => drop(waiter.send(line)),
            None => drop(write_line(&*relay.output.lock(), &line)),
        }
    }
    *waiting.lock() = None;
    relay.tasks.close();
    relay.runtime.block_on(relay.tasks.wait());
}

struct Relay {
    interceptor: Arc<dyn Interceptor>,
    output: Mutex<File>,
    tasks: TaskTracker,
    runtime: Handle,
    pid: Pid,
}

impl Relay {
    fn pass(self: &Arc<Self>, line: Bytes, server: &Server) {
        let request = Call::of_mcp(&line).filter(|call| call.rpc_id().is_some());
        let Some(call) = request.filter(|_| self.interceptor.active()) else {
            return drop(server.lines.send(line));
        };
        let (mut head, ()) = http::Request::new(()).into_parts();
        (head.method, head.uri) = (http::Method::POST, http::Uri::from_static("/mcp"));
        let exchange = Exchange::new(
            head,
            call,
            Sent::Whole(line, None),
            Next::Stdio(server.clone()),
        );
        let mut answering = Box::pin(self.tasks.track_future(self.clone().answer(exchange)));
        // Started on this thread, so that requests which no fault delays keep their order.
        let _runtime = self.runtime.enter();
        if (&mut answering).now_or_never().is_none() {
            self.runtime.spawn(answering);
        }
    }

    async fn answer(self: Arc<Self>, exchange: Exchange) {
        let reply = match self.interceptor.intercept(exchange).await {
            Ok(response) if response.extensions().get::<Unreachable>().is_some() => return,
            Ok(response) => axum::body::to_bytes(response.into_body(), usize::MAX)
                .await
                .ok(),
            Err(Reset) => None,
        };
        match reply {
            Some(reply) => drop(write_line(&*self.output.lock(), &reply)),
            // Over stdio, a lost connection is a dead server.
            None => drop(kill(self.pid, Signal::SIGKILL)),
        }
    }
}

fn lines_of(from: impl Read) -> impl Iterator<Item = Vec<u8>> {
    BufReader::new(from).split(b'\n').map_while(Result::ok)
}

fn reply_id(line: &[u8]) -> Option<Value> {
    let message = Message::parse(line)?;
    message.id.filter(|_| message.method.is_none())
}
