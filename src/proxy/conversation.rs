//! Follows MCP requests to their outcomes, over any transport.
//!
//! A reply may come on another stream than its request's, a tool's result may come later through
//! a task, and a listing may come in pages. What waits is bounded, and the oldest is forgotten.

use std::collections::VecDeque;
use std::time::Instant;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Call;
use crate::ingest::statement::Declared;
use crate::wire::mcp::ToolMessage;

/// Some calls are never answered, and abandoned tasks never fetched.
const MOST_WAITING: usize = 4096;
const MOST_SERVERS: usize = 64;
const LONGEST_ID: usize = 1024;
const MOST_TOOLS: usize = 5000;

/// The methods whose replies are looked at.
pub(super) const FOLLOWED: [&str; 6] = [
    "tools/call",
    "tasks/get",
    "tasks/result",
    "tools/list",
    "initialize",
    "server/discover",
];

#[derive(Clone)]
pub(super) struct Asked {
    pub call: Call,
    pub at: Instant,
}

#[expect(
    clippy::large_enum_variant,
    reason = "it is only returned, and most are outcomes"
)]
pub(super) enum Heard<'a> {
    /// The result of this call of a tool, or `None` if it failed.
    Outcome(Asked, Option<&'a RawValue>),
    /// The server's name, if it gave one, and what it declares.
    Server(Option<String>, Declared),
    /// A tool's result came, but its call was not seen.
    Stray,
    Nothing,
}

#[derive(Default)]
pub(super) struct Conversation(Mutex<State>);

#[derive(Default)]
struct State {
    /// By session and id.
    requests: Recent<(String, Value), Asked>,
    /// By id. `None` once its outcome was told, since clients may ask again.
    tasks: Recent<String, Option<Asked>>,
    /// By place.
    servers: Recent<String, ServerInfo>,
    /// The pages so far, by place and the cursor that continues them.
    pages: Recent<(String, String), Vec<Map<String, Value>>>,
}

struct Recent<K, V>(VecDeque<(K, V)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K: PartialEq, V> Recent<K, V> {
    fn push(&mut self, key: K, value: V, most: usize) {
        if self.0.len() >= most {
            self.0.pop_front();
        }
        self.0.push_back((key, value));
    }

    fn take(&mut self, key: &K) -> Option<V> {
        let at = self.0.iter().rposition(|it| it.0 == *key)?;
        Some(self.0.remove(at)?.1)
    }

    fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        Some(&mut self.0.iter_mut().rfind(|it| it.0 == *key)?.1)
    }
}

#[derive(Clone, Default, Deserialize)]
struct ServerInfo {
    name: Option<String>,
    version: Option<String>,
}

/// A result of the handshake, of `server/discover` or of `tools/list`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct About {
    server_info: Option<ServerInfo>,
    #[serde(rename = "_meta", default)]
    meta: Value,
    instructions: Option<String>,
    tools: Option<Vec<Map<String, Value>>>,
    next_cursor: Option<String>,
}

/// A task as either era tells of it. In 2025-11-25 a new one is under `task`, and its result is
/// the answer to `tasks/result`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task<'a> {
    #[serde(borrow)]
    task: Option<Box<Task<'a>>>,
    task_id: Option<String>,
    status: Option<String>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
}

impl<'a> Task<'a> {
    fn read(result: &'a RawValue) -> Self {
        memchr::memmem::find(result.get().as_bytes(), b"\"taskId\"")
            .and_then(|_| serde_json::from_str::<Self>(result.get()).ok())
            .map(|mut it| it.task.take().map_or(it, |inner| *inner))
            .unwrap_or_default()
    }
}

impl Conversation {
    /// Notes a request whose reply may come by itself. Call this before it is sent on.
    pub(super) fn expect(&self, asked: Asked) {
        if let Some(key) = key(&asked.call) {
            self.0.lock().requests.push(key, asked, MOST_WAITING);
        }
    }

    /// The request got its outcome in its own response.
    pub(super) fn forget(&self, call: &Call) {
        if call.is_expected
            && let Some(key) = key(call)
        {
            self.0.lock().requests.take(&key);
        }
    }

    /// Reads one of the server's messages on a stream that many requests share.
    pub(super) fn overhear<'a>(&self, session: &str, message: &'a [u8]) -> Heard<'a> {
        // The server's own requests have ids too, from a separate series.
        let reply = ToolMessage::recognise(message).filter(ToolMessage::is_reply);
        let heard = reply.and_then(|reply| {
            let key = (session.to_owned(), reply.id?);
            let asked = self.0.lock().requests.take(&key)?;
            Some(self.answered(asked, reply.result))
        });
        heard.unwrap_or(Heard::Nothing)
    }

    /// Reads a client's `notifications/cancelled`. It gave up on that request, which has failed.
    pub(super) fn give_up(&self, session: &str, notice: &[u8]) -> Heard<'static> {
        let notice: Value = serde_json::from_slice(notice).unwrap_or_default();
        let key = (session.to_owned(), notice["params"]["requestId"].clone());
        let asked = self.0.lock().requests.take(&key);
        asked.map_or(Heard::Nothing, |asked| self.answered(asked, None))
    }

    /// `result` is `None` for an error.
    pub(super) fn answered<'a>(&self, asked: Asked, result: Option<&'a RawValue>) -> Heard<'a> {
        let Some(rpc) = asked.call.rpc() else {
            return Heard::Nothing;
        };
        let task = result.map(Task::read).unwrap_or_default();
        match (&*rpc.method, result) {
            ("tools/call", _) => match task.task_id.filter(|_| task.status.is_some()) {
                Some(id) if id.len() <= LONGEST_ID => {
                    self.0.lock().tasks.push(id, Some(asked), MOST_WAITING);
                    Heard::Nothing
                }
                _ => Heard::Outcome(asked, result),
            },
            ("tasks/result", _) => self.end_task(rpc.task.as_ref(), Some(result)),
            ("tasks/get", _) => match (task.status.as_deref(), task.result) {
                (Some("completed"), result @ Some(_)) | (Some("failed"), result) => {
                    self.end_task(rpc.task.as_ref(), Some(result))
                }
                (Some("cancelled"), _) => self.end_task(rpc.task.as_ref(), None),
                _ => Heard::Nothing,
            },
            (_, Some(result)) => serde_json::from_str(result.get())
                .map_or(Heard::Nothing, |about| self.0.lock().describe(rpc, about)),
            (_, None) => Heard::Nothing,
        }
    }

    /// Without an `outcome`, the task says nothing of its tool.
    fn end_task<'a>(
        &self,
        id: Option<&String>,
        outcome: Option<Option<&'a RawValue>>,
    ) -> Heard<'a> {
        let asked = id.and_then(|id| self.0.lock().tasks.get_mut(id).map(Option::take));
        match (asked, outcome) {
            (Some(Some(asked)), Some(result)) => Heard::Outcome(asked, result),
            (None, Some(Some(_))) => Heard::Stray,
            _ => Heard::Nothing,
        }
    }
}

impl State {
    fn describe(&mut self, rpc: &super::call::Rpc, about: About) -> Heard<'static> {
        let in_meta = &about.meta["io.modelcontextprotocol/serverInfo"];
        let earlier = self.servers.take(&rpc.place);
        let info = (about.server_info)
            .or_else(|| ServerInfo::deserialize(in_meta).ok())
            .or(earlier)
            .unwrap_or_default();
        (self.servers).push(rpc.place.clone(), info.clone(), MOST_SERVERS);
        let mut declared = Declared {
            version: info.version,
            ..Declared::default()
        };
        if rpc.method != "tools/list" {
            declared.instructions = Some(about.instructions.unwrap_or_default());
            return Heard::Server(info.name, declared);
        }
        let before = match &rpc.cursor {
            Some(cursor) => self.pages.take(&(rpc.place.clone(), cursor.clone())),
            None => Some(Vec::new()),
        };
        // A part of a listing would read as removed tools.
        let (Some(mut tools), Some(page)) = (before, about.tools) else {
            return Heard::Nothing;
        };
        tools.extend(page);
        match about.next_cursor {
            _ if tools.len() > MOST_TOOLS => Heard::Nothing,
            Some(next) => {
                (self.pages).push((rpc.place.clone(), next), tools, MOST_SERVERS);
                Heard::Nothing
            }
            None => {
                declared.tools = Some(tools);
                Heard::Server(info.name, declared)
            }
        }
    }
}

fn key(call: &Call) -> Option<(String, Value)> {
    Some((call.rpc()?.session.clone(), call.rpc_id()?.clone()))
}
