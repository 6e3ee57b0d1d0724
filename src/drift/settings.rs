//! What users can tell detection. The defaults need none of it.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Contract, ToolKey};
use crate::shape::time::MINUTE;
use crate::shape::{Path, Rules};

/// Everything that counting and judging are told from outside.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The environment of observations that name none.
    pub env: String,
    /// By tool name or by a pattern with `*`.
    pub tools: BTreeMap<String, ToolSettings>,
    pub contracts: Vec<Contract>,
    /// The paths that each tool's probes require.
    pub probed: BTreeMap<ToolKey, Vec<Path>>,
    /// The hosts and MCP servers that each tool's probes call.
    pub servers: BTreeMap<ToolKey, Vec<String>>,
    /// Keys every hash of a value or a request. All daemons on one store share it.
    pub secret: [u8; 32],
    /// The most tools to watch, counting each environment.
    pub max_tools: usize,
    /// One response that breaks its tool's contract is a change, and nothing else is.
    pub strict: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    /// Paths to leave out, with everything below them.
    pub ignore: Vec<Path>,
    /// Objects whose keys are data.
    pub maps: Vec<Path>,
    /// Paths whose absence is a change, whatever the baseline says.
    pub required: Vec<Path>,
    /// Paths that may be missing or null.
    pub optional: Vec<Path>,
    /// The changed responses that an alert needs.
    pub min_changed: u32,
    /// The least share of responses, from 0 to 1, that a change must reach.
    pub min_share: f64,
    /// The recent period that is compared with the baseline, from one minute to one hour.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub window: Duration,
    /// Whether a steadily busy tool that stops being called is an incident.
    pub alert_on_silence: bool,
    /// The team or person to tell. Alerts name it, and a sink's `owners` routes by it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Where to read what to do, usually an address. Alerts quote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runbook: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            env: "production".into(),
            tools: BTreeMap::new(),
            contracts: Vec::new(),
            probed: BTreeMap::new(),
            servers: BTreeMap::new(),
            secret: [0; 32],
            max_tools: 5000,
            strict: false,
        }
    }
}

impl Default for ToolSettings {
    fn default() -> Self {
        Self {
            ignore: Vec::new(),
            maps: Vec::new(),
            required: Vec::new(),
            optional: Vec::new(),
            min_changed: 5,
            min_share: 0.002,
            window: 10 * MINUTE,
            alert_on_silence: true,
            owner: None,
            runbook: None,
        }
    }
}

impl ToolSettings {
    pub fn rules(&self) -> Rules {
        Rules {
            ignore: self.ignore.clone(),
            maps: self.maps.clone(),
        }
    }
}

impl Settings {
    /// The entry with the tool's name, else the longest pattern that matches it.
    pub fn for_tool(&self, tool: &str) -> ToolSettings {
        let matching = self
            .tools
            .iter()
            .filter(|(pattern, _)| WildMatch::new(pattern).matches(tool));
        let best = matching.max_by_key(|(pattern, _)| (*pattern == tool, pattern.len()));
        best.map(|(_, settings)| settings.clone())
            .unwrap_or_default()
    }

    /// Whether a user wrote this very name, which is then no secret.
    pub(crate) fn names(&self, key: &ToolKey) -> bool {
        self.tools.contains_key(&*key.tool)
            || self.probed.contains_key(key)
            || self.contract(key).is_some()
    }

    /// The contract for this environment, else the one for all.
    pub fn contract(&self, key: &ToolKey) -> Option<&Contract> {
        self.contracts
            .iter()
            .filter(|contract| contract.tool == *key.tool)
            .filter(|contract| contract.env.as_deref().is_none_or(|env| env == &*key.env))
            .max_by_key(|contract| contract.env.is_some())
    }
}
