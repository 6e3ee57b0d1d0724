//! Where each framework puts a tool call in its span, and what it wraps the response in.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::value;
use super::wire::{Malformed, Node};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framework {
    Adk,
    OpenLlmetry,
    Strands,
    Vercel,
}

/// What an attribute tells.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// With this value, the span is a tool call.
    IsTool(&'static str),
    /// With this value, or with any if this is empty, that framework wrote the span.
    By(Framework, &'static str),
    /// With this value, or with any if this is empty, the call failed.
    Failed(&'static str),
    Name,
    Arguments,
    Result,
    Agent,
}

/// Where a span has several for one role, the first here is taken.
const ATTRIBUTES: &[(&str, Role)] = &[
    ("gen_ai.operation.name", Role::IsTool("execute_tool")),
    ("gen_ai.tool.name", Role::Name),
    ("gen_ai.tool.call.arguments", Role::Arguments),
    ("gen_ai.tool.call.result", Role::Result),
    ("gen_ai.agent.name", Role::Agent),
    ("error.type", Role::Failed("")),
    ("openinference.span.kind", Role::IsTool("tool")),
    ("tool.name", Role::Name),
    ("input.value", Role::Arguments),
    ("output.value", Role::Result),
    ("traceloop.span.kind", Role::IsTool("tool")),
    ("traceloop.span.kind", Role::By(Framework::OpenLlmetry, "")),
    ("traceloop.entity.name", Role::Name),
    ("traceloop.entity.input", Role::Arguments),
    ("traceloop.entity.output", Role::Result),
    ("ai.toolCall.name", Role::IsTool("")),
    ("ai.toolCall.name", Role::By(Framework::Vercel, "")),
    ("ai.toolCall.name", Role::Name),
    ("ai.toolCall.args", Role::Arguments),
    ("ai.toolCall.result", Role::Result),
    ("gcp.vertex.agent.event_id", Role::By(Framework::Adk, "")),
    ("gcp.vertex.agent.tool_response", Role::IsTool("")),
    (
        "gcp.vertex.agent.tool_response",
        Role::By(Framework::Adk, ""),
    ),
    ("gcp.vertex.agent.tool_call_args", Role::Arguments),
    ("gcp.vertex.agent.tool_response", Role::Result),
    (
        "gen_ai.system",
        Role::By(Framework::Strands, "strands-agents"),
    ),
    (
        "gen_ai.provider.name",
        Role::By(Framework::Strands, "strands-agents"),
    ),
    ("gen_ai.tool.status", Role::By(Framework::Strands, "")),
    ("gen_ai.tool.status", Role::Failed("error")),
];

/// By default Strands records these as events: the event's name, its attribute, and the role.
const EVENTS: &[(&str, &str, Role)] = &[
    ("gen_ai.tool.message", "content", Role::Arguments),
    ("gen_ai.choice", "message", Role::Result),
];

/// Google ADK adds a span of this name over the calls that a model made at once.
pub(super) const NO_TOOL: &str = "(merged tools)";

/// What OpenInference writes in place of a value that it was told to hide.
const REDACTED: &[u8] = b"__REDACTED__";

/// An object that a framework puts around a response.
struct Wrapper {
    /// Without one, its keys alone give it away.
    by: Option<Framework>,
    /// The keys that it has, the one that holds the response first.
    keys: &'static [&'static str],
    /// Whether it has no others.
    is_closed: bool,
    /// The value of its `type`, if it is one of those around LangChain's `ToolMessage`.
    kind: Option<&'static str>,
}

const fn wrapper(by: Option<Framework>, keys: &'static [&'static str]) -> Wrapper {
    Wrapper {
        by,
        keys,
        is_closed: true,
        kind: None,
    }
}

/// Outermost first. Each is taken off at most once, so a response that looks like one survives.
const WRAPPERS: &[Wrapper] = &[
    // LangChain under OpenLLMetry: the callback's arguments, around a serialised object.
    wrapper(Some(Framework::OpenLlmetry), &["output", "kwargs"]),
    Wrapper {
        kind: Some("constructor"),
        ..wrapper(None, &["kwargs", "lc", "type", "id"])
    },
    // LangChain under OpenInference: a message as a dictionary.
    Wrapper {
        kind: Some("tool"),
        ..wrapper(None, &["data", "type"])
    },
    // Inside either, LangChain's `ToolMessage`.
    Wrapper {
        is_closed: false,
        ..wrapper(None, &["content", "tool_call_id"])
    },
    // Google ADK, around anything but an object.
    wrapper(Some(Framework::Adk), &["result"]),
];

/// A span's attributes, by their place in [`ATTRIBUTES`].
pub(super) struct Attributes<'a> {
    values: [Option<Node<'a>>; ATTRIBUTES.len()],
}

impl<'a> Attributes<'a> {
    pub(super) fn read(span: Node<'a>) -> Result<Self, Malformed> {
        let wanted = std::array::from_fn(|i| ATTRIBUTES[i].0);
        let values = value::attributes(span, (9, "attributes"), wanted)?;
        Ok(Self { values })
    }

    fn present(&self) -> impl Iterator<Item = (Role, Node<'a>)> {
        let all = ATTRIBUTES.iter().zip(self.values);
        all.filter_map(|(&(_, role), value)| Some((role, value?)))
    }

    fn first(&self, wanted: Role) -> Option<Node<'a>> {
        let found = self.present().find(|&(role, _)| role == wanted);
        found.map(|(_, value)| value)
    }

    pub(super) fn is_tool(&self) -> bool {
        self.present()
            .any(|(role, value)| matches!(role, Role::IsTool(word) if says(value, word)))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.present()
            .any(|(role, value)| matches!(role, Role::Failed(word) if says(value, word)))
    }

    pub(super) fn framework(&self) -> Option<Framework> {
        self.present().find_map(|(role, value)| match role {
            Role::By(framework, word) if says(value, word) => Some(framework),
            _ => None,
        })
    }

    pub(super) fn name(&self) -> Option<Cow<'a, str>> {
        value::string(self.first(Role::Name))
    }

    pub(super) fn agent(&self) -> Option<Cow<'a, str>> {
        value::string(self.first(Role::Agent))
    }

    /// The arguments and the result.
    pub(super) fn contents(&self, span: Node<'a>) -> Result<[Option<Node<'a>>; 2], Malformed> {
        let roles = [Role::Arguments, Role::Result];
        let mut found = roles.map(|role| self.first(role));
        if self.framework() == Some(Framework::Strands) {
            span.each(&[(11, "events")], |_, event| {
                let [name] = event.get([(2, "name")])?;
                let name = name.map(Node::text).transpose()?.unwrap_or_default();
                for &(_, key, role) in EVENTS.iter().filter(|it| it.0 == name) {
                    let [value] = value::attributes(event, (3, "attributes"), [key])?;
                    let place = &mut found[usize::from(role == Role::Result)];
                    *place = place.or(value);
                }
                Ok(())
            })?;
        }
        Ok(found)
    }
}

fn says(value: Node, word: &str) -> bool {
    value::string(Some(value)).is_some_and(|it| word.is_empty() || it.eq_ignore_ascii_case(word))
}

pub(super) enum Inside<'a> {
    Response(Cow<'a, [u8]>),
    /// A list of content blocks, as in an MCP result.
    Blocks(&'a RawValue),
    Failure,
    /// The framework was told to leave the response out.
    Hidden,
}

type Members<'a> = IndexMap<Cow<'a, str>, &'a RawValue>;

fn members(json: &[u8]) -> Option<Members<'_>> {
    serde_json::from_slice(json).ok()
}

fn has_word(members: &Members, key: &str, word: &str) -> bool {
    let value = members.get(key).map(|it| it.get().trim_matches('"'));
    value == Some(word)
}

impl Wrapper {
    fn is(&self, members: &Members, by: Option<Framework>) -> bool {
        let inner = || self::members(members[self.keys[0]].get().as_bytes());
        let is_around_message = || inner().is_some_and(|it| it.contains_key("tool_call_id"));
        self.by.is_none_or(|own| Some(own) == by)
            && self.keys.iter().all(|&key| members.contains_key(key))
            && !(self.is_closed && members.len() > self.keys.len())
            && self
                .kind
                .is_none_or(|kind| has_word(members, "type", kind) && is_around_message())
            && !(self.by == Some(Framework::Adk) && inner().is_some())
    }
}

/// What a tool answered, in what its span recorded.
pub(super) fn unwrap<'a>(
    recorded: &'a [u8],
    arguments: Option<&[u8]>,
    by: Option<Framework>,
) -> Inside<'a> {
    let is_hidden = match (recorded, by) {
        (REDACTED, _) | (br#"{"result": "<not specified>"}"#, Some(Framework::Adk)) => true,
        // Told to leave content out, ADK writes this for the arguments too.
        (b"{}", Some(Framework::Adk)) => arguments.is_none_or(|it| it == b"{}"),
        _ => false,
    };
    if is_hidden {
        return Inside::Hidden;
    }
    let (mut inner, mut object) = (recorded, members(recorded));
    let mut is_message = by == Some(Framework::Strands);
    for wrapper in WRAPPERS {
        if let Some(outer) = object.take_if(|it| wrapper.is(it, by)) {
            is_message = !wrapper.is_closed;
            if is_message && has_word(&outer, "status", "error") {
                return Inside::Failure;
            }
            inner = outer[wrapper.keys[0]].get().as_bytes();
            object = members(inner).filter(|_| !is_message);
        }
    }
    // These frameworks, and every wrapper, hold a response as JSON, so text comes quoted.
    let is_json = inner.len() < recorded.len() || by.is_some();
    match serde_json::from_slice::<String>(inner) {
        Ok(text) if is_json => Inside::Response(text.into_bytes().into()),
        _ if is_message => blocks(inner).unwrap_or(Inside::Response(inner.into())),
        _ => Inside::Response(inner.into()),
    }
}

/// A message's content may be a list of blocks. Strands has one kind that holds plain JSON.
fn blocks(content: &[u8]) -> Option<Inside<'_>> {
    let list: Vec<Members> = serde_json::from_slice(content).ok()?;
    match &list[..] {
        [only] if only.len() == 1 && only.contains_key("json") => {
            Some(Inside::Response(only[0].get().as_bytes().into()))
        }
        _ if list.iter().any(|block| block.contains_key("text")) => {
            serde_json::from_slice(content).ok().map(Inside::Blocks)
        }
        _ => None,
    }
}

/// The arguments of a call. OpenLLMetry records them for LangChain beside ids that never repeat.
pub(super) fn arguments(recorded: &[u8], by: Option<Framework>) -> Option<&[u8]> {
    let outer = members(recorded).filter(|_| by == Some(Framework::OpenLlmetry));
    let Some(outer) = outer.filter(|it| it.contains_key("input_str")) else {
        return (recorded != REDACTED).then_some(recorded);
    };
    let named = outer.get("inputs").filter(|it| it.get().starts_with('{'));
    Some(named.unwrap_or(&outer["input_str"]).get().as_bytes())
}
