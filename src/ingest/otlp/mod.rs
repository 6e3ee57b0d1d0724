//! Finds the tool calls in an OTLP export of traces.

mod frameworks;
mod value;
mod wire;

use std::borrow::Cow;
use std::sync::Arc;

use frameworks::{Attributes, Framework, Inside};
use wire::{Field, Node};

use super::Answer;
use super::arguments::Arguments;
use super::mcp::{self, CallResult, Readings};
use crate::drift::{Counter, LONGEST_NAME, Observation, Reply};
use crate::shape::time::Timestamp;

pub(crate) use wire::Malformed;

const STATUS_ERROR: i64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

#[derive(Debug)]
pub struct ToolSpan<'a> {
    pub ended: Option<Timestamp>,
    tool: Cow<'a, str>,
    source: Source,
    agent: Option<Cow<'a, str>>,
    trace_id: Option<String>,
    latency_ms: Option<f64>,
    failed: bool,
    framework: Option<Framework>,
    arguments: Option<Node<'a>>,
    result: Option<Node<'a>>,
}

/// The process that a span came from.
#[derive(Clone, Debug, Default)]
struct Source {
    env: Option<Arc<str>>,
    service: Option<Arc<str>>,
}

/// The tool spans in an `ExportTraceServiceRequest`. Other spans are passed over.
pub fn tool_spans(request: &[u8], encoding: Encoding) -> Result<Vec<ToolSpan<'_>>, Malformed> {
    let request = match encoding {
        Encoding::Protobuf => Node::Delimited(request),
        Encoding::Json => Node::Json(request),
    };
    // The other names are Tempo's, which keeps OTLP's older ones.
    const RESOURCES: [Field; 2] = [(1, "resourceSpans"), (1, "batches")];
    const SCOPES: [Field; 2] = [(2, "scopeSpans"), (1000, "instrumentationLibrarySpans")];
    let mut found = Vec::new();
    request.each(&RESOURCES, |_, of_resource| {
        let [resource] = of_resource.get([(1, "resource")])?;
        let source = resource.map(Source::read).transpose()?.unwrap_or_default();
        of_resource.each(&SCOPES, |_, of_scope| {
            of_scope.each(&[(2, "spans")], |_, span| {
                found.extend(ToolSpan::read(span, &source)?);
                Ok(())
            })
        })
    })?;
    Ok(found)
}

impl Source {
    fn read(resource: Node) -> Result<Self, Malformed> {
        let wanted = [
            "deployment.environment.name",
            "deployment.environment",
            "service.name",
        ];
        let [env, older_env, service] =
            value::attributes(resource, (1, "attributes"), wanted)?.map(value::string);
        let is_name =
            |name: &Cow<str>| name.len() <= LONGEST_NAME && !name.starts_with("unknown_service");
        Ok(Self {
            env: env.or(older_env).map(Arc::from),
            service: service.filter(is_name).map(Arc::from),
        })
    }
}

impl<'a> ToolSpan<'a> {
    pub(crate) fn tool(&self) -> &str {
        &self.tool
    }

    fn read(span: Node<'a>, source: &Source) -> Result<Option<Self>, Malformed> {
        let attributes = Attributes::read(span)?;
        if !attributes.is_tool() {
            return Ok(None);
        }
        let [trace_id, span_name, start, end, status] = span.get([
            (1, "traceId"),
            (5, "name"),
            (7, "startTimeUnixNano"),
            (8, "endTimeUnixNano"),
            (15, "status"),
        ])?;
        let tool = match attributes.name() {
            Some(name) => name,
            None => {
                let name = span_name.map(Node::text).transpose()?.unwrap_or_default();
                name.trim_start_matches("execute_tool ").to_owned().into()
            }
        };
        if tool == frameworks::NO_TOOL {
            return Ok(None);
        }
        let [arguments, result] = attributes.contents(span)?;
        let (start, end) = (nanoseconds(start)?, nanoseconds(end)?);
        let took = start.zip(end).filter(|(start, end)| start <= end);
        Ok(Some(Self {
            tool,
            ended: end
                .or(start)
                .map(|at| Timestamp::from_millis(at / 1_000_000)),
            source: source.clone(),
            agent: attributes.agent(),
            trace_id: trace_id.and_then(Node::trace_id),
            latency_ms: took.map(|(start, end)| (end - start) as f64 / 1e6),
            failed: attributes.has_failed() || is_error(status)?,
            framework: attributes.framework(),
            arguments,
            result,
        }))
    }

    /// Returns whether the span recorded an outcome. The error says why it was not counted.
    pub fn count(
        &self,
        counter: &mut Counter,
        readings: &dyn Readings,
        now: Timestamp,
    ) -> anyhow::Result<bool> {
        let result = self.result.map(value::content).transpose()?;
        let sent = self.arguments.and_then(|it| value::content(it).ok());
        let arguments = (sent.as_deref())
            .and_then(|recorded| frameworks::arguments(recorded, self.framework))
            .map(|json| Arguments::default().with_body(json));
        let (request, kind) = arguments
            .map(|it| (it.request(), it.request_kind()))
            .unzip();
        let call = Observation {
            tool: &self.tool,
            env: self.source.env.as_deref(),
            at: self.ended,
            latency_ms: self.latency_ms,
            agent: self.agent.as_deref().or(self.source.service.as_deref()),
            trace_id: self.trace_id.as_deref(),
            request: request.as_ref().map(|digest| digest.as_str()),
            request_kind: kind.as_ref().map(|digest| digest.as_str()),
            ..Observation::default()
        };
        let inside =
            (result.as_deref()).map(|it| frameworks::unwrap(it, sent.as_deref(), self.framework));
        let answer = match inside {
            _ if self.failed => Answer::Failed,
            Some(Inside::Failure) => Answer::Failed,
            Some(Inside::Response(body)) => Answer::Body(body),
            Some(Inside::Blocks(content)) => {
                let result = CallResult::of_blocks(content);
                mcp::answer(&call, &result, readings, counter.settings())
            }
            Some(Inside::Hidden) | None => Answer::Nothing,
        };
        let reply = answer.reply().unwrap_or(Reply::Unseen);
        counter.count(&Observation { reply, ..call }, now)?;
        Ok(answer != Answer::Nothing)
    }
}

/// Zero stands for a time that was not set.
fn nanoseconds(time: Option<Node>) -> Result<Option<i64>, Malformed> {
    Ok(time
        .map(Node::integer)
        .transpose()?
        .filter(|&time| time > 0))
}

fn is_error(status: Option<Node>) -> Result<bool, Malformed> {
    let [code] = status
        .map(|it| it.get([(3, "code")]))
        .transpose()?
        .unwrap_or_default();
    // OTLP asks for the number, but protobuf's own JSON writers give the name.
    Ok(code.is_some_and(|code| {
        code.integer().is_ok_and(|code| code == STATUS_ERROR)
            || code.text().is_ok_and(|name| name == "STATUS_CODE_ERROR")
    }))
}
