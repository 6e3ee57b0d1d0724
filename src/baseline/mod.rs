//! Baselines as files: YAML for review and for the daemon, JSON Schema for other programs.

mod folder;
mod from_schema;
mod learned;
mod to_schema;

pub(crate) use folder::{Format, save};
pub use from_schema::from_schema;
pub(crate) use learned::Wanted;
pub use to_schema::to_schema;
pub(crate) use to_schema::{ENV_KEY, TOOL_KEY};
