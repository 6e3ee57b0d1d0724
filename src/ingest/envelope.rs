//! Reads one observation and counts it. Where `tool` comes before `body`, as the hooks write
//! it, the response is walked where it stands, so its bytes are read once.

use std::borrow::Cow;
use std::sync::Arc;

use jiter::{Jiter, JiterError, Peek};

use super::mcp::{self, CallResult, Readings};
use super::moment;
use super::statement::{self, Said, Statement};
use crate::drift::{Counter, Observation, Refusal, Reply, Walked};
use crate::shape::route;
use crate::shape::time::Timestamp;

/// Why a well-formed JSON value was not counted. None quotes the value.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("an observation is a JSON object, as in {{\"tool\":\"name\",\"body\":…}}")]
    NoObject,
    #[error("`tool` is missing")]
    NoTool,
    #[error("one of `body`, `text` and `error` is needed")]
    NoReply,
    #[error("`body` and `text` are both there: send the response once")]
    TwoReplies,
    #[error("`mcp_result` is there beside `body` or `text`: send the response once")]
    ResultAndReply,
    #[error("`{0}` must be {1}")]
    Mistyped(&'static str, &'static str),
    #[error("{0}")]
    Time(&'static str),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

#[derive(Default)]
struct Fields<'a> {
    tool: Option<Cow<'a, str>>,
    env: Option<Cow<'a, str>>,
    agent: Option<Cow<'a, str>>,
    trace_id: Option<Cow<'a, str>>,
    request: Option<Cow<'a, str>>,
    request_kind: Option<Cow<'a, str>>,
    at: Option<Timestamp>,
    status: Option<u16>,
    latency_ms: Option<f64>,
    injected: bool,
    /// `tool` is a method and a URL, still to be folded into a name.
    is_route: bool,
    /// The path that `tool` was made from.
    route: Option<String>,
    failed: bool,
    error: Option<&'a str>,
    body: Option<&'a [u8]>,
    has_text: bool,
    walked: Option<Walked>,
    mcp_result: Option<&'a [u8]>,
    mcp_server: Option<&'a [u8]>,
    sunset: Option<Cow<'a, str>>,
    deprecation: Option<Cow<'a, str>>,
}

/// What lasts from one observation to the next.
pub(super) struct Desk {
    /// A buffer for `text`.
    text: String,
    readings: Arc<dyn Readings>,
    pub statements: Vec<Statement>,
}

impl Desk {
    pub(super) fn new(readings: Arc<dyn Readings>) -> Self {
        Self {
            text: String::new(),
            readings,
            statements: Vec::new(),
        }
    }

    fn note(&mut self, call: &Observation, said: Said) {
        let statement = Statement {
            tool: call.tool.into(),
            env: call.env.map(Into::into),
            agent: call.agent.map(Into::into),
            said,
        };
        if self.statements.last() != Some(&statement) {
            self.statements.push(statement);
        }
    }
}

impl Default for Desk {
    fn default() -> Self {
        Self::new(Arc::new(mcp::InMemory::default()))
    }
}

struct Envelope<'a> {
    data: &'a [u8],
    json: Jiter<'a>,
    /// The first thing wrong. Reading goes on, to find where the observation ends.
    problem: Option<Problem>,
}

/// Counts the observation that `data` starts with. Returns its length and whether it counted.
#[inline]
pub(super) fn count(
    data: &[u8],
    desk: &mut Desk,
    counter: &mut Counter,
    now: Timestamp,
) -> Result<(usize, Result<(), Problem>), JiterError> {
    counter.tidy();
    let mut in_place = true;
    loop {
        let mut envelope = Envelope {
            data,
            json: Jiter::new(data),
            problem: None,
        };
        let mut fields = Fields::default();
        if envelope.read(&mut fields, &mut desk.text, counter, now, in_place)? {
            let counted = envelope
                .problem
                .map_or_else(|| fields.count(desk, counter, now), Err);
            return Ok((envelope.json.current_index(), counted));
        }
        in_place = false;
    }
}

impl<'a> Envelope<'a> {
    /// `false` if a walk in place lost its way, so that reading must start again without one.
    #[inline]
    fn read(
        &mut self,
        fields: &mut Fields<'a>,
        text: &mut String,
        counter: &mut Counter,
        now: Timestamp,
        in_place: bool,
    ) -> Result<bool, JiterError> {
        let first = self.json.peek()?;
        if first != Peek::Object {
            self.problem = Some(Problem::NoObject);
            return self.json.known_skip(first).map(|()| true);
        }
        let mut key = self.json.next_object_bytes()?;
        while let Some(name) = key {
            match name {
                b"tool" => (fields.tool, fields.walked) = (self.string("tool")?, None),
                b"at" => fields.at = self.time(counter.is_recording())?,
                b"status" => {
                    fields.status = self
                        .number("status", "an HTTP status, as a number", 999.0)?
                        .map(|status| status as u16)
                }
                b"latency_ms" => {
                    fields.latency_ms =
                        self.number("latency_ms", "a number, zero or more", f64::MAX)?
                }
                b"body" => {
                    let first = self.json.peek()?;
                    let start = self.json.current_index();
                    fields.walked = None;
                    match fields
                        .call()
                        .filter(|call| in_place && !call.injected && !call.has_failed())
                    {
                        Some(call) => {
                            match counter.walk_next(&call, &mut self.json, self.data, now) {
                                None => return Ok(false),
                                walked => fields.walked = walked,
                            }
                        }
                        None => self.json.known_skip(first)?,
                    }
                    fields.body = Some(self.json.slice_to_current(start));
                }
                b"text" => {
                    if self
                        .has("text", "a string", |first| first == Peek::String)?
                        .is_some()
                    {
                        text.clear();
                        text.push_str(self.json.known_str()?);
                        fields.has_text = true;
                    }
                }
                b"error" => {
                    let first = self.json.peek()?;
                    fields.failed = !matches!(first, Peek::Null | Peek::False);
                    let start = self.json.current_index();
                    self.json.known_skip(first)?;
                    // The name of a class has no escapes, so the text is taken as it is written.
                    let written = std::str::from_utf8(self.json.slice_to_current(start));
                    fields.error = written.ok().map(|text| text.trim_matches('"'));
                }
                b"mcp_result" => fields.mcp_result = self.object("mcp_result")?,
                b"mcp_server" => fields.mcp_server = self.object("mcp_server")?,
                b"sunset_header" => fields.sunset = self.string("sunset_header")?,
                b"deprecation_header" => fields.deprecation = self.string("deprecation_header")?,
                b"env" => (fields.env, fields.walked) = (self.string("env")?, None),
                b"agent" => fields.agent = self.string("agent")?,
                b"trace_id" => fields.trace_id = self.string("trace_id")?,
                b"request" => fields.request = self.string("request")?,
                b"request_kind" => fields.request_kind = self.string("request_kind")?,
                b"injected" => fields.injected = self.flag("injected")?,
                b"route" => {
                    // Logs often have a `route` of their own, which is any other unknown field.
                    fields.is_route = self.json.peek()? == Peek::True;
                    self.json.next_skip()?;
                }
                _ => self.json.next_skip()?,
            }
            fields.fold_route();
            key = self.json.next_key_bytes()?;
        }
        Ok(true)
    }

    /// The start of the next value if it suits. Any other is skipped, and only null is no problem.
    #[inline]
    fn has(
        &mut self,
        field: &'static str,
        wanted: &'static str,
        suits: impl Fn(Peek) -> bool,
    ) -> Result<Option<Peek>, JiterError> {
        let first = self.json.peek()?;
        if suits(first) {
            return Ok(Some(first));
        }
        if first != Peek::Null {
            self.problem.get_or_insert(Problem::Mistyped(field, wanted));
        }
        self.json.known_skip(first).map(|()| None)
    }

    #[inline]
    fn string(&mut self, field: &'static str) -> Result<Option<Cow<'a, str>>, JiterError> {
        if self
            .has(field, "a string", |first| first == Peek::String)?
            .is_none()
        {
            return Ok(None);
        }
        let start = self.json.current_index() + 1;
        let written = self.json.known_bytes()?.len();
        let written = &self.data[start..start + written];
        let text = match std::str::from_utf8(written) {
            Ok(plain) if !plain.bytes().any(|byte| byte == b'\\') => Some(Cow::Borrowed(plain)),
            _ => serde_json::from_slice::<String>(self.json.slice_to_current(start - 1))
                .ok()
                .map(Cow::Owned),
        };
        if text.is_none() {
            self.problem
                .get_or_insert(Problem::Mistyped(field, "UTF-8 text"));
        }
        Ok(text)
    }

    #[inline]
    fn number(
        &mut self,
        field: &'static str,
        wanted: &'static str,
        most: f64,
    ) -> Result<Option<f64>, JiterError> {
        let Some(first) = self.has(field, wanted, Peek::is_num)? else {
            return Ok(None);
        };
        let number =
            Some(self.json.known_float(first)?).filter(|number| (0.0..=most).contains(number));
        if number.is_none() {
            self.problem.get_or_insert(Problem::Mistyped(field, wanted));
        }
        Ok(number)
    }

    fn object(&mut self, field: &'static str) -> Result<Option<&'a [u8]>, JiterError> {
        let Some(first) = self.has(field, "an object", |first| first == Peek::Object)? else {
            return Ok(None);
        };
        let start = self.json.current_index();
        self.json.known_skip(first)?;
        Ok(Some(&self.data[start..self.json.current_index()]))
    }

    fn flag(&mut self, field: &'static str) -> Result<bool, JiterError> {
        let first = self.has(field, "true or false", |first| {
            matches!(first, Peek::True | Peek::False)
        })?;
        first.map_or(Ok(false), |first| self.json.known_bool(first))
    }

    #[inline]
    fn time(&mut self, any_zone_will_do: bool) -> Result<Option<Timestamp>, JiterError> {
        let time = match self.has("at", "a time", |first| {
            first == Peek::String || first.is_num()
        })? {
            None => return Ok(None),
            Some(Peek::String) => moment::from_text(self.json.known_str()?, any_zone_will_do),
            Some(first) => moment::from_number(self.json.known_float(first)?),
        };
        Ok(time
            .map_err(|problem| self.problem.get_or_insert(Problem::Time(problem)))
            .ok())
    }
}

impl Fields<'_> {
    #[inline]
    fn fold_route(&mut self) {
        if self.is_route
            && let Some((method, target)) =
                self.tool.as_deref().and_then(|tool| tool.split_once(' '))
        {
            self.route = Some(route::path_of(target).into());
            self.tool = Some(route::tool_name(method, target).into());
            (self.is_route, self.walked) = (false, None);
        }
    }

    /// What is known so far, without the response.
    #[inline]
    fn call(&self) -> Option<Observation<'_>> {
        Some(Observation {
            tool: self.tool.as_deref()?,
            reply: if self.failed {
                Reply::Failed
            } else {
                Reply::Unseen
            },
            env: self.env.as_deref(),
            at: self.at,
            status: self.status,
            error: self.error,
            latency_ms: self.latency_ms,
            agent: self.agent.as_deref(),
            trace_id: self.trace_id.as_deref(),
            injected: self.injected,
            request: self.request.as_deref(),
            request_kind: self.request_kind.as_deref(),
            route: self.route.as_deref(),
        })
    }

    #[inline]
    fn count(&self, desk: &mut Desk, counter: &mut Counter, now: Timestamp) -> Result<(), Problem> {
        let call = self.call().ok_or(Problem::NoTool)?;
        if let Some(json) = self.mcp_server {
            return note_server(&call, json, desk);
        }
        let has_reply = self.has_text || self.body.is_some_and(|body| body != b"null");
        let (reply, walked) = match (self.mcp_result, self.body, self.has_text) {
            _ if self.failed => (Reply::Failed, self.walked),
            (Some(_), ..) if has_reply => return Err(Problem::ResultAndReply),
            (Some(json), ..) => return count_result(call, json, desk, counter, now),
            (_, Some(body), false) => (Reply::Bytes(body), self.walked),
            (_, None | Some(b"null"), true) => (Reply::Bytes(desk.text.as_bytes()), None),
            (_, Some(_), true) => return Err(Problem::TwoReplies),
            (_, None, false) => return Err(Problem::NoReply),
        };
        counter.count_walked(&Observation { reply, ..call }, walked, now)?;
        if (self.sunset.is_some() || self.deprecation.is_some()) && !self.injected {
            let notices = statement::ending(self.sunset.as_deref(), self.deprecation.as_deref());
            desk.note(&call, Said::Ending(notices));
        }
        Ok(())
    }
}

fn count_result(
    call: Observation,
    json: &[u8],
    desk: &Desk,
    counter: &mut Counter,
    now: Timestamp,
) -> Result<(), Problem> {
    let result = CallResult::parse(json).ok_or(Problem::Mistyped(
        "mcp_result",
        "the result of `tools/call`",
    ))?;
    let answer = mcp::answer(&call, &result, &*desk.readings, counter.settings());
    let count = |reply| counter.count(&Observation { reply, ..call }, now);
    Ok(answer.reply().map_or(Ok(()), count)?)
}

fn note_server(call: &Observation, json: &[u8], desk: &mut Desk) -> Result<(), Problem> {
    let wanted = "text in `prefix`, `version` and `instructions`, and a list of objects in `tools`";
    let declared = serde_json::from_slice(json).or(Err(Problem::Mistyped("mcp_server", wanted)))?;
    desk.note(call, Said::Declared(declared));
    Ok(())
}
