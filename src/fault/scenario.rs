//! A scenario: which calls get a fault, and how often.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Fault;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    #[serde(default)]
    pub summary: String,
    pub target: Target,
    /// All that is given must hold.
    #[serde(default, rename = "match")]
    pub matches: Match,
    pub fault: Fault,
    #[serde(default)]
    pub schedule: Schedule,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ScenarioTarget")]
pub enum Target {
    /// Chat completions, Responses, Anthropic messages and Gemini.
    LlmChat,
    /// `tools/call`, `resources/read` and `prompts/get`, over HTTP or stdio.
    McpTool,
    /// Any other HTTP call.
    Rest,
    /// A Python or TypeScript function whose hook has opted in.
    InProcess,
    /// A tool, however it is reached. A model is one only if `tool_name` names it.
    Tool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Match {
    /// A tool's or prompt's name, or a resource's URI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    /// The same, with `*`, `?` and `[abc]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_name_pattern: Option<String>,
    /// The request's path, in which `*` stands for anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    /// The HTTP method, or MCP's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// What scenarios know of a call.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub target: Target,
    pub tool: &'a str,
    pub route: &'a str,
    pub method: &'a str,
    pub model: Option<&'a str>,
}

impl Scenario {
    /// A scenario that always fires, on the calls of one tool.
    pub(crate) fn on_tool(name: String, tool: &str, fault: Fault) -> Self {
        Self {
            name,
            summary: String::new(),
            target: Target::Tool,
            matches: Match {
                tool_name: Some(tool.into()),
                ..Match::default()
            },
            fault,
            schedule: Schedule::default(),
            tags: Vec::new(),
        }
    }

    pub fn names(&self, tool: &str) -> bool {
        self.matches.tool_name.as_deref() == Some(tool)
    }

    /// The test of whether a call is this scenario's, with its patterns compiled.
    pub(super) fn matcher(&self) -> impl Fn(&Subject) -> bool + Send + Sync + use<> {
        let (target, rule) = (self.target, self.matches.clone());
        let names = rule.tool_name_pattern.as_deref().map(glob);
        let routes = rule.route.as_deref().map(WildMatch::new);
        move |call| {
            let is_tool = call.target != Target::LlmChat || rule.tool_name.is_some();
            (target == call.target || target == Target::Tool && is_tool)
                && rule.tool_name.as_ref().is_none_or(|it| it == call.tool)
                && (names.as_ref())
                    .is_none_or(|it| it.as_ref().is_ok_and(|it| it.is_match(call.tool)))
                && routes.as_ref().is_none_or(|it| it.matches(call.route))
                && (rule.method.as_ref()).is_none_or(|it| it.eq_ignore_ascii_case(call.method))
                && (rule.model.as_deref()).is_none_or(|it| Some(it) == call.model)
        }
    }
}

/// A shell pattern as Python's `fnmatch` reads it, which is how scenario files have them.
fn glob(pattern: &str) -> Result<regex::Regex, regex::Error> {
    let (mut rest, mut source) = (pattern, String::new());
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        source += &match (next, rest.split_once(']')) {
            ('*', _) => ".*".into(),
            ('?', _) => ".".into(),
            ('[', Some((class, after))) => {
                rest = after;
                let (not, class) = class.strip_prefix('!').map_or(("", class), |it| ("^", it));
                format!("[{not}{}]", regex::escape(class).replace("\\-", "-"))
            }
            _ => regex::escape(&next.to_string()),
        };
    }
    regex::Regex::new(&format!("(?s)^{source}$"))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ScheduleMode")]
pub enum Mode {
    #[default]
    Always,
    Random,
    Periodic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Self")]
#[schemars(rename = "FaultSchedule")]
pub struct Schedule {
    pub mode: Mode,
    /// The share of calls on which `random` fires. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
    /// `periodic` fires on the first `length` of every so many calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u64>,
}

impl Serialize for Schedule {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let schedule = Self::deserialize(deserializer)?;
        let period = schedule.length.zip(schedule.every);
        let problem = match schedule.mode {
            Mode::Random if !(0.0..=1.0).contains(&schedule.probability.unwrap_or(1.0)) => {
                "`probability` is not from 0 to 1\n  fix: write 0.2 for one call in five"
            }
            Mode::Periodic if !period.is_some_and(|(on, every)| (1..=every).contains(&on)) => {
                "`periodic` needs `every` and a `length` from 1 up to it\n  \
                 fix: write `every: 5, length: 2` for two calls in five"
            }
            _ => return Ok(schedule),
        };
        Err(serde::de::Error::custom(problem))
    }
}

impl Schedule {
    pub(crate) fn random(probability: f64) -> Self {
        Self {
            mode: Mode::Random,
            probability: Some(probability),
            ..Self::default()
        }
    }

    /// Whether it fires on the match that has `earlier` matches before it.
    pub(super) fn fires(&self, earlier: u64, dice: &mut fastrand::Rng) -> bool {
        match self.mode {
            Mode::Always => true,
            Mode::Random => dice.f64() < self.probability.unwrap_or(1.0),
            Mode::Periodic => earlier % self.every.unwrap_or(1) < self.length.unwrap_or(1),
        }
    }
}
