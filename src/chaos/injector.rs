//! Picks each call's fault, carries it out, and notes how the call ended.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use axum::body::Body;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::corrupt::corrupt;
use super::ledger::{Fate, Ledger, Limits};
use super::request::Request;
use super::stream;
use super::tally::Tally;
use super::wire::{self, Wire};
use crate::fault::{Corruption, Effect, Hit, Plan, StreamFault};
use crate::proxy::{self, Injected, Reset, Response, Unreachable};
use crate::wire::{clock, net};

pub(crate) struct Injector {
    pub plan: Plan,
    /// Cancel it to end the waits of the calls in flight.
    pub stop: CancellationToken,
    /// Responses that a hook's `require` refused.
    pub refusals: AtomicU64,
    ledger: Mutex<Ledger>,
}

/// One call on its way. Dropping it unsettled means that the agent stopped waiting.
pub(crate) struct Attempt {
    injector: Arc<Injector>,
    pub request: Request,
    pub hit: Option<Hit>,
    /// How many times this request has been seen, now included.
    pub count: u64,
    /// Whether the fault found something to act on.
    has_struck: bool,
    started: Instant,
    is_settled: bool,
}

impl Injector {
    pub(crate) fn new(plan: Plan, limits: Limits) -> Arc<Self> {
        let ledger = Mutex::new(Ledger::new(limits));
        Arc::new(Self {
            plan,
            stop: CancellationToken::new(),
            refusals: AtomicU64::new(0),
            ledger,
        })
    }

    pub(crate) fn begin(self: &Arc<Self>, request: Request) -> Attempt {
        let hit = request
            .is_call()
            .then(|| self.plan.pick(&request.subject()))
            .flatten();
        let count = self
            .ledger
            .lock()
            .begin(&request, hit.is_some(), Instant::now());
        self.attempt(request, hit, count)
    }

    /// Takes up an attempt that was [deferred](Attempt::defer), whose wait is over.
    pub(crate) fn resume(self: &Arc<Self>, request: Request, scenario: Option<usize>) -> Attempt {
        self.attempt(request, scenario.and_then(|it| self.plan.hit(it)), 0)
    }

    fn attempt(self: &Arc<Self>, request: Request, hit: Option<Hit>, count: u64) -> Attempt {
        Attempt {
            injector: self.clone(),
            is_settled: !request.is_call(),
            has_struck: hit
                .as_ref()
                .is_some_and(|it| !it.fault.effect.alters_response()),
            started: Instant::now(),
            request,
            hit,
            count,
        }
    }

    pub(crate) fn tally(&self) -> Tally {
        let mut tally = self.ledger.lock().tally();
        let places = 0..self.plan.scenarios().len();
        tally.matched = places.map(|it| (it, self.plan.matched(it))).collect();
        tally
    }

    pub(crate) fn reset(&self) {
        self.plan.reset();
        self.ledger.lock().reset();
    }
}

impl Attempt {
    pub(crate) fn effect(&self) -> Option<&Effect> {
        Some(&self.hit.as_ref()?.fault.effect)
    }

    /// The wait that comes before the call.
    pub(crate) fn wait(&self) -> Duration {
        let waits_first = |hit: &&Hit| !hit.fault.effect.alters_response();
        self.hit
            .as_ref()
            .filter(waits_first)
            .map_or(Duration::ZERO, |hit| hit.wait)
    }

    pub(super) fn pause(&self, wait: Duration) -> impl Future<Output = ()> + use<> {
        let stop = self.injector.stop.clone();
        async move {
            stop.run_until_cancelled(tokio::time::sleep(wait)).await;
        }
    }

    /// Asks for a response that is not compressed, if its events may have to be read.
    pub(crate) fn prepare(&self, headers: &mut HeaderMap) {
        if self.hit.is_some() || matches!(self.request.wire, Wire::Mcp(_)) {
            headers.remove(ACCEPT_ENCODING);
        }
    }

    /// Lets the call pass, because its fault cannot apply to it.
    pub(crate) fn spare(&mut self) {
        if let Some(hit) = self.hit.take() {
            self.injector
                .ledger
                .lock()
                .fired(&self.request, &hit, false);
        }
    }

    /// Leaves the rest to [`Injector::resume`].
    pub(crate) fn defer(mut self) {
        self.is_settled = true;
    }

    /// What the agent gets. `forward` is awaited only if the fault lets the call through.
    pub(crate) async fn carry_out(
        self,
        forward: impl Future<Output = Response>,
    ) -> Result<Response, Reset> {
        if !self.wait().is_zero() {
            self.pause(self.wait()).await;
        }
        self.answer(forward).await
    }

    /// The same without the wait.
    pub(crate) async fn answer(
        mut self,
        forward: impl Future<Output = Response>,
    ) -> Result<Response, Reset> {
        let (hit, wire) = (self.hit.clone(), self.request.wire.clone());
        let effect = hit.as_ref().map(|it| &it.fault.effect);
        let mut response = match effect {
            Some(Effect::Reset) => return Err(Reset),
            Some(&Effect::Error {
                status,
                retry_after,
            }) => wire.injected_error(status, retry_after),
            Some(Effect::Timeout) => {
                wire.error(504, wire::TIMED_OUT, "shapewatch injected a timeout")
            }
            _ => forward.await,
        };
        if let Some(Unreachable(cause)) = response.extensions().get() {
            let problem = format!("shapewatch got no answer from its upstream: {cause}");
            response = wire.error(502, wire::UNREACHABLE, &problem);
        }
        if self.is_settled {
            return Ok(response);
        }
        if self.has_struck {
            response.extensions_mut().insert(Injected);
        }
        let status = response.status();
        if effect.is_some_and(Effect::refuses) || !status.is_success() {
            // To a REST API, "there is none" is an answer.
            let is_answer = status.as_u16() < 400
                || status == StatusCode::NOT_FOUND && matches!(wire, Wire::Plain);
            self.settle(match is_answer && !effect.is_some_and(Effect::refuses) {
                true => Fate::Clean,
                false => Fate::Failed(net::retry_after(response.headers(), clock::now())),
            });
            return Ok(response);
        }
        let is_stream = proxy::is_event_stream(response.headers());
        match effect {
            Some(Effect::Corrupt(how)) if !is_stream => self.corrupt_document(how, response).await,
            Some(Effect::Corrupt(how)) if matches!(wire, Wire::Mcp(_)) => {
                self.corrupt_reply(how, response).await
            }
            Some(&Effect::Stream { after, fault })
                if is_stream || !matches!(fault, StreamFault::Error(_)) =>
            {
                self.has_struck = true;
                response.extensions_mut().insert(Injected);
                stream::sabotage(self, response, after, fault).await
            }
            _ => self.pass(response).await,
        }
    }

    async fn pass(mut self, response: Response) -> Result<Response, Reset> {
        if proxy::is_event_stream(response.headers()) {
            return Ok(stream::watch(self, response));
        }
        if !matches!(self.request.wire, Wire::Mcp(_)) {
            self.settle(Fate::Clean);
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX)
            .await
            .or(Err(Reset))?;
        self.settle(Fate::of(wire::rpc_succeeded(&body) != Some(false)));
        Ok(Response::from_parts(head, body.into()))
    }

    async fn corrupt_document(
        self,
        how: &Corruption,
        response: Response,
    ) -> Result<Response, Reset> {
        let size = response
            .headers()
            .get(CONTENT_LENGTH)
            .and_then(|it| it.to_str().ok()?.parse().ok());
        if size.is_some_and(|size: usize| size > proxy::MAX_BODY) {
            return self.pass(response).await;
        }
        let (head, body) = proxy::read_whole(response).await.or(Err(Reset))?;
        match self.corrupted(how, &String::from_utf8_lossy(&body)) {
            Some(new) => Ok(self.deliver(head, new)),
            None => self.pass(Response::from_parts(head, body.into())).await,
        }
    }

    /// Corrupts the reply in an MCP stream, and keeps the notifications before it.
    async fn corrupt_reply(self, how: &Corruption, response: Response) -> Result<Response, Reset> {
        let (mut head, body) = response.into_parts();
        head.headers.remove(CONTENT_LENGTH);
        let (mut events, untouched) = stream::until_reply(body).await?;
        let reply = events
            .last_mut()
            .and_then(|it| Some((self.corrupted(how, &it.data)?, it)));
        let Some((new, reply)) = reply else {
            return self.pass(Response::from_parts(head, untouched)).await;
        };
        // Inside a stream, clients would skip what is no message and wait for ever.
        if matches!(how, Corruption::Empty | Corruption::InvalidJson) {
            head.headers
                .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            return Ok(self.deliver(head, new));
        }
        reply.data = new;
        Ok(self.deliver(head, events.iter().map(|it| it.encode()).collect()))
    }

    fn corrupted(&self, how: &Corruption, body: &str) -> Option<String> {
        let is_mcp = matches!(self.request.wire, Wire::Mcp(_));
        let succeeded = !is_mcp || wire::rpc_succeeded(body.as_bytes()) == Some(true);
        succeeded.then(|| corrupt(how, &self.request, body))?
    }

    fn deliver(mut self, mut head: Parts, corrupted: String) -> Response {
        self.has_struck = true;
        let is_plausible = matches!(
            self.effect(),
            Some(Effect::Corrupt(
                Corruption::Drift(_) | Corruption::WrongContent(_)
            ))
        );
        self.settle(Fate::Corrupted { is_plausible });
        head.extensions.insert(Injected);
        head.headers.remove(ETAG);
        if corrupted.starts_with("<!DOCTYPE html") {
            head.headers
                .insert(CONTENT_TYPE, HeaderValue::from_static("text/html"));
        }
        Response::from_parts(head, Body::from(Bytes::from(corrupted)))
    }

    /// Only the first call counts.
    pub(super) fn settle(&mut self, fate: Fate) {
        if std::mem::replace(&mut self.is_settled, true) {
            return;
        }
        let mut ledger = self.injector.ledger.lock();
        if let Some(hit) = &self.hit {
            ledger.fired(&self.request, hit, self.has_struck);
        }
        let now = Instant::now();
        ledger.settle(&self.request, fate, now - self.started, now);
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.settle(Fate::Failed(None));
    }
}
