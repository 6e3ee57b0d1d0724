//! Picks baselines out of what an engine has learned.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    /// Only this tool
    pub tool: Option<String>,
    /// Only this environment
    #[arg(long)]
    pub env: Option<String>,
}
