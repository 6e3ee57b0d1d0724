//! Picks baselines out of what an engine has learned.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::drift::{Contract, ToolKey};
use crate::incident::Engine;

#[derive(Clone, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wanted {
    /// Only this tool
    pub tool: Option<String>,
    /// Only this environment
    #[arg(long)]
    pub env: Option<String>,
}

impl Wanted {
    pub(crate) fn has(&self, key: &ToolKey) -> bool {
        let allows =
            |wanted: &Option<String>, name: &str| wanted.as_ref().is_none_or(|w| w == name);
        allows(&self.tool, &key.tool) && allows(&self.env, &key.env)
    }

    /// The baseline of the default environment holds in all, unless its file says otherwise.
    pub(crate) fn learned(&self, engine: &Engine) -> Vec<Contract> {
        let settings = engine.settings();
        let keys = (engine.keys()).filter(|key| self.has(key) && !engine.is_away(key));
        let contract = |key: &ToolKey| {
            let has_own_file = settings
                .contract(key)
                .is_some_and(|file| file.env.is_some());
            let env = (*key.env != settings.env || has_own_file).then(|| key.env.to_string());
            Some(Contract {
                env,
                ..engine.export(key)?
            })
        };
        keys.filter_map(contract).collect()
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.tool.as_deref().unwrap_or("any tool"))?;
        self.env.iter().try_for_each(|env| write!(f, " in {env}"))
    }
}
