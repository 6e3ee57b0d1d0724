//! A probe as it is written in `probes/*.yaml`, and as it is ready to run.

use std::collections::BTreeMap;
use std::path::Path as FilePath;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::expect::{Expect, Variant};
use super::target::{Clients, HttpDefinition, McpDefinition, Target};
use super::{Crontab, Schedule};
use crate::drift::ToolKey;
use crate::shape::Path;
use crate::shape::time::{MINUTE, SECOND};
use crate::yaml::{ConfigError, Loader, Located, Origin, is_yaml};

const MOST_SAMPLES: u32 = 100;

/// A request that is sent on a schedule, and what its response must be like.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Probe")]
pub(crate) struct Definition {
    /// Unique among the probes.
    name: String,
    /// The tool's name in its traffic. An MCP probe's default is the tool that it calls.
    tool: Option<String>,
    /// The default is the daemon's environment.
    env: Option<String>,
    /// `false` or empty text turns the probe off, so `${URL:-}` runs it only where URL is set.
    #[schemars(with = "Option<serde_json::Value>")]
    enabled: Option<String>,
    /// Five crontab fields, in UTC.
    schedule: Option<Crontab>,
    /// The time between runs. The default is five minutes.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    every: Option<Duration>,
    /// The longest wait for one answer. The default is 10s, and 30s for MCP.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// The calls in one run, from 1 to 100. All must pass.
    samples: Option<u32>,
    http: Option<HttpDefinition>,
    mcp: Option<McpDefinition>,
    #[serde(default)]
    expect: Expect,
    /// Short for `expect: {any_of: ...}`.
    #[serde(default)]
    any_of: Vec<Variant>,
}

pub struct Probe {
    pub name: String,
    pub key: ToolKey,
    pub schedule: Schedule,
    pub origin: Origin,
    pub(super) timeout: Duration,
    pub(super) samples: u32,
    pub(super) target: Target,
    pub(super) expect: Expect,
}

/// The enabled probes in a folder or a file. `env` is the environment of those that name none.
pub fn load(loader: &mut Loader, place: &FilePath, env: &str) -> Vec<Arc<Probe>> {
    let mut definitions: Vec<Located<Definition>> = match is_yaml(place) {
        true => loader.list(place),
        false => loader.folder(place),
    };
    definitions.retain(|definition| definition.is_enabled());
    let mut names = BTreeMap::new();
    let mut clients = Clients::default();
    let mut probes = Vec::new();
    for Located { value, origin } in definitions {
        let mut mistakes = value.mistakes(&origin);
        if let Some(first) = names.insert(value.name.clone(), origin.to_string()) {
            let problem = format!("the probe at {first} has this name too");
            mistakes.push(origin.error("name", problem, "rename one of them"));
        }
        match value.build(origin, env, &mut clients) {
            Ok(probe) => probes.push(Arc::new(probe)),
            Err(mistake) => mistakes.push(mistake),
        }
        mistakes.into_iter().for_each(|found| loader.report(found));
    }
    probes
}

/// The paths that each tool's probes require, whichever variant answers.
pub(crate) fn required_paths(probes: &[Arc<Probe>]) -> BTreeMap<ToolKey, Vec<Path>> {
    let mut paths = BTreeMap::<_, Vec<_>>::new();
    for probe in probes {
        let of_tool = paths.entry(probe.key.clone()).or_default();
        of_tool.extend(probe.expect.required_paths());
    }
    paths
}

/// The servers that each tool's probes call.
pub(crate) fn servers(probes: &[Arc<Probe>]) -> BTreeMap<ToolKey, Vec<String>> {
    let mut servers = BTreeMap::<_, Vec<_>>::new();
    for probe in probes {
        let of_tool = servers.entry(probe.key.clone()).or_default();
        of_tool.push(probe.target.server());
    }
    servers
}

impl Definition {
    fn is_enabled(&self) -> bool {
        let word = self.enabled.as_deref().unwrap_or("true").to_lowercase();
        !["", "false", "no", "off", "0"].contains(&word.trim())
    }

    fn mistakes(&self, origin: &Origin) -> Vec<ConfigError> {
        let checks = [
            (
                self.name.trim().is_empty() || self.name.contains(char::is_control),
                "name",
                "the name is empty or has a line break",
                "give the probe a short name",
            ),
            (
                self.schedule.is_some() && self.every.is_some(),
                "every",
                "`schedule` and `every` both say when to run",
                "keep one of them",
            ),
            (
                self.every.is_some_and(|every| every < SECOND / 10),
                "every",
                "`every` is below 100ms",
                "write a longer time, as in `30s`",
            ),
            (
                self.timeout.is_some_and(|timeout| timeout.is_zero()),
                "timeout",
                "no answer comes in no time",
                "write a longer time, as in `10s`",
            ),
            (
                !(1..=MOST_SAMPLES).contains(&self.samples.unwrap_or(1)),
                "samples",
                "`samples` is out of range",
                "write a number from 1 to 100",
            ),
            (
                self.mcp.is_some() && !self.expect.status.0.is_empty(),
                "expect.status",
                "an MCP result has no status",
                "remove `status`",
            ),
            (
                self.mcp.as_ref().is_some_and(|mcp| mcp.call.is_none())
                    && (self.expect.reads_response() || !self.any_of.is_empty()),
                "mcp",
                "the probe expects a response and calls no tool",
                "add `call: TOOL` under `mcp`",
            ),
        ];
        let failed = checks.into_iter().filter(|check| check.0);
        failed
            .map(|(_, key, problem, fix)| origin.error(key, problem, fix))
            .collect()
    }

    fn build(self, origin: Origin, env: &str, clients: &mut Clients) -> Result<Probe, ConfigError> {
        let called = self.mcp.as_ref().and_then(|mcp| mcp.call.clone());
        let (timeout, target) = match (self.http, self.mcp) {
            (Some(http), None) => (
                http.timeout.unwrap_or(10 * SECOND),
                http.build(&origin, clients)?,
            ),
            (None, Some(mcp)) => (30 * SECOND, mcp.build(&origin, clients)?),
            _ => {
                let fix = "write either `http: {url: ...}` or `mcp: {command: [...], call: TOOL}`";
                return Err(origin.error("mcp", "a probe needs exactly one thing to call", fix));
            }
        };
        let tool = self.tool.or(called).filter(|tool| !tool.is_empty());
        let fix = "add `tool: NAME`, with the name that its traffic has";
        let tool = tool.ok_or_else(|| origin.error("tool", "`tool` is missing", fix))?;
        let every = Schedule::Every(self.every.unwrap_or(5 * MINUTE));
        let mut expect = self.expect;
        expect.any_of.extend(self.any_of);
        Ok(Probe {
            name: self.name,
            key: ToolKey::new(&tool, self.env.as_deref().unwrap_or(env)),
            schedule: self.schedule.map_or(every, Schedule::Cron),
            origin,
            timeout: self.timeout.unwrap_or(timeout),
            samples: self.samples.unwrap_or(1),
            target,
            expect,
        })
    }
}

impl Probe {
    /// Whether it compares responses with the tool's baseline.
    pub(crate) fn needs_baseline(&self) -> bool {
        self.expect.baseline
    }

    /// The MCP tool that it calls.
    pub(crate) fn calls(&self) -> Option<&str> {
        match &self.target {
            Target::Mcp(mcp) => mcp.call.as_deref(),
            Target::Http(_) => None,
        }
    }

    pub(crate) fn watches_tools(&self) -> bool {
        matches!(&self.target, Target::Mcp(mcp) if mcp.watch_tools)
    }
}
