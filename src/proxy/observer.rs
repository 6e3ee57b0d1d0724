//! Turns what a proxy has read of a response into what its [`Tap`] is told.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use parking_lot::Mutex;

use super::body::{Held, MAX_BODY};
use super::conversation::{Asked, Conversation, Heard};
use super::{Call, reader};
use crate::drift::{Observation, Reply};
use crate::ingest::mcp::{CallResult, Reading};
use crate::ingest::statement::{Said, Statement};
use crate::shape::route;
use crate::wire::sse;

/// Hears about each call, on a thread of its own and after the response has gone.
pub trait Tap: Send + Sync + 'static {
    fn observe(&self, observation: Observation<'_>);

    /// A call of an MCP tool, with its whole result. A tap that knows the tool's reading uses that.
    fn observe_result(&self, call: Observation<'_>, result: &CallResult<'_>) {
        if let Some(reply) = result.read(Reading::usual_for(result)).reply() {
            self.observe(Observation { reply, ..call });
        }
    }

    fn hear(&self, _: Statement) {}

    /// A call passed unwatched. This may run on the proxy's threads, so it must not wait.
    fn lost(&self, loss: Loss);

    /// The upstream asked a client to sign in with OAuth. This must not wait either.
    fn asked_for_oauth(&self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Loss {
    #[error("the body is larger than {} MiB", MAX_BODY >> 20)]
    TooLarge,
    #[error("watching fell behind the traffic")]
    Behind,
    #[error("the body could not be unpacked or read")]
    Unreadable,
    #[error("the request's body paused before its end")]
    Paused,
    #[error("an MCP call and its result did not both pass through this proxy")]
    Apart,
}

/// What all of one proxy's exchanges share.
pub(super) struct Observer {
    pub tap: Arc<dyn Tap>,
    pub conversation: Conversation,
    /// What to call an MCP server that gives no name.
    upstream: String,
    /// How many streams of the server's messages each session has open.
    streams: Mutex<HashMap<String, usize>>,
}

/// How a response came, besides its body.
#[derive(Clone, Copy)]
pub(super) struct Delivery {
    /// There is none if the client gave up first.
    pub status: Option<StatusCode>,
    pub ended: Instant,
    pub injected: bool,
}

impl Observer {
    pub(super) fn new(tap: Arc<dyn Tap>, upstream: String) -> Self {
        Self {
            tap,
            upstream,
            conversation: Conversation::default(),
            streams: Mutex::default(),
        }
    }

    /// Notes an MCP request, if its reply could come on another stream than its own.
    pub(super) fn expect(&self, mut call: Call) -> Asked {
        let has_stream = |session| self.streams.lock().contains_key(session);
        call.is_expected =
            (call.rpc()).is_some_and(|it| it.is_resumable || has_stream(&it.session));
        let at = Instant::now();
        let asked = Asked { call, at };
        if asked.call.is_expected {
            self.conversation.expect(asked.clone());
        }
        asked
    }

    /// A fault in watching loses one call, and nothing else.
    pub(super) fn guard(&self, watch: impl FnOnce() -> Result<(), Loss>) {
        let outcome = catch_unwind(AssertUnwindSafe(watch));
        if let Err(loss) = outcome.unwrap_or(Err(Loss::Unreadable)) {
            self.tap.lost(loss);
        }
    }

    pub(super) fn observe(&self, asked: &Asked, reply: Reply, how: Delivery) {
        with_observation(asked, how, |it| {
            self.tap.observe(Observation { reply, ..it })
        });
    }

    pub(super) fn say(&self, tool: String, said: Said) {
        self.tap.hear(Statement {
            tool,
            env: None,
            agent: None,
            said,
        });
    }

    /// `by` is the request in whose response it was heard.
    pub(super) fn report(&self, heard: Heard, by: &Call, how: Delivery) {
        match heard {
            Heard::Outcome(asked, None) => self.observe(&asked, Reply::Failed, how),
            Heard::Outcome(asked, Some(json)) => match CallResult::parse(json.get().as_bytes()) {
                Some(result) => {
                    with_observation(&asked, how, |it| self.tap.observe_result(it, &result))
                }
                None => self.observe(&asked, Reply::Bytes(json.get().as_bytes()), how),
            },
            Heard::Server(name, mut declared) if !how.injected => {
                declared.prefix.clone_from(&by.prefix);
                let server = name.unwrap_or_else(|| {
                    let place = by.rpc().map_or("/", |rpc| &rpc.place);
                    route::tool_name("MCP", &format!("{}{place}", self.upstream))
                });
                self.say(format!("{}{server}", by.prefix), Said::Declared(declared));
            }
            Heard::Stray => self.tap.lost(Loss::Apart),
            Heard::Server(..) | Heard::Nothing => {}
        }
    }
}

fn with_observation(Asked { call, at }: &Asked, how: Delivery, take: impl FnOnce(Observation)) {
    take(Observation {
        tool: &call.tool,
        status: how.status.map(u16::from),
        latency_ms: Some(how.ended.duration_since(*at).as_secs_f64() * 1000.0),
        trace_id: call.trace_id.as_deref(),
        injected: how.injected,
        route: call.route.as_deref(),
        request: Some(call.arguments.request().as_str()),
        request_kind: Some(call.arguments.request_kind().as_str()),
        ..Observation::default()
    });
}

/// The event stream of a GET, on which an MCP server may answer requests that were posted: all of
/// them over the older HTTP+SSE transport, and those that are resumed over Streamable HTTP.
pub(super) struct SharedStream {
    observer: Arc<Observer>,
    call: Arc<Call>,
    events: sse::Reader,
    /// `None` until the stream shows whose it is.
    session: Option<String>,
}

impl SharedStream {
    pub(super) fn new(observer: Arc<Observer>, call: &Call) -> Self {
        let mut stream = Self {
            observer,
            call: Arc::new(call.clone()),
            events: sse::Reader::default(),
            session: None,
        };
        if let Some(rpc) = call.rpc().filter(|it| it.is_resumable) {
            stream.open(rpc.session.clone());
        }
        stream
    }

    fn open(&mut self, session: String) {
        *(self.observer.streams.lock().entry(session.clone())).or_default() += 1;
        self.session = Some(session);
    }

    pub(super) fn is_mcp(&self) -> bool {
        self.session.is_some()
    }

    /// Returns false once it is plain that the stream is not MCP's.
    pub(super) fn read(&mut self, chunk: &[u8]) -> Result<bool, Loss> {
        for event in self.events.push(chunk).or(Err(Loss::TooLarge))? {
            match &self.session {
                Some(session) => self.hand_over(session.clone(), event.data),
                None if event.data.is_empty() => {}
                None => match super::call::announced_session(&event) {
                    Some(session) => self.open(session),
                    None => return Ok(false),
                },
            }
        }
        Ok(true)
    }

    fn hand_over(&self, session: String, message: String) {
        let (observer, call) = (self.observer.clone(), self.call.clone());
        let how = Delivery {
            status: Some(StatusCode::OK),
            ended: Instant::now(),
            injected: false,
        };
        // Waiting messages take from the same room as waiting bodies.
        let mut held = Held::default();
        let has_room = held.push(&message.into());
        match has_room.and((!reader::is_behind()).then_some(()).ok_or(Loss::Behind)) {
            Err(loss) => observer.tap.lost(loss),
            Ok(()) => reader::hand_over(move || {
                observer.guard(|| {
                    let heard = observer.conversation.overhear(&session, held.bytes());
                    observer.report(heard, &call, how);
                    Ok(())
                });
            }),
        }
    }
}

impl Drop for SharedStream {
    fn drop(&mut self) {
        let mut streams = self.observer.streams.lock();
        if let Some(session) = &self.session
            && let Some(open) = streams.get_mut(session)
        {
            *open -= 1;
            if *open == 0 {
                streams.remove(session);
            }
        }
    }
}
