//! Joins drift and probe evidence into one incident per tool, and reports its life as events.
//!
//! No I/O and no clock: the daemon, `replay` and the tests all run this same engine.

mod decisions;
mod engine;
mod event;
mod groups;
mod lifecycle;
mod memory;
mod names;
mod probes;
mod replay;
mod tool;
mod verdict;
mod view;

pub use crate::drift::{PathView, ShapeView, Slice};
pub use decisions::{Decided, DecisionError, Pick};
pub use engine::{Engine, Saved};
pub use event::{Event, EventKind, Severity};
pub use replay::Replay;
pub(crate) use verdict::Upgrade;
pub use verdict::{ProbeOutcome, ProbeStatus, Verdict};
pub use view::{Accepted, Decision, ToolDetail, ToolState, ToolSummary};
