//! Joins drift and probe evidence into one incident per tool, and reports its life as events.
//!
//! No I/O and no clock: the daemon, `replay` and the tests all run this same engine.

mod event;
mod verdict;
mod view;

pub use event::{Event, EventKind, Severity};
pub use verdict::{ProbeOutcome, ProbeStatus, Verdict};
pub use view::{
    Accepted, Decision, PathView, ShapeView, Slice, ToolDetail, ToolState, ToolSummary,
};
