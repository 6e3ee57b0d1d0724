//! Counts what responses look like, and says when that has changed. See docs/detection.md.
//!
//! `count` turns each call into a small record of its `traits`, and hands those over as a `delta`.
//! `monitor` reads one tool's records in order: it adds them to the `history`, follows each
//! `symptom` that shows, and asks `judge` whether it is a change.
//!
//! No I/O and no clock: every verdict is reached in the calls' own time, so the same calls give
//! the same verdicts however they are batched.

mod change;
mod contract;
mod count;
mod delta;
mod history;
mod judge;
mod latency;
mod monitor;
mod observation;
mod released;
mod settings;
mod symptom;
mod thresholds;
mod traits;

pub use change::{Change, ChangeKind, Evidence, Ratio};
pub use contract::{Contract, Field};
pub use count::{Counter, LONGEST_NAME, Refusal, Roster};
pub use delta::{DamagedError, Delta};
pub use history::Slice;
pub use judge::Level;
pub use monitor::{Explanation, PathView, RuleError, ShapeView, Tally};
pub use observation::{Observation, Reply, ToolKey};
pub use settings::{Settings, ToolSettings};

pub(crate) use count::{DataPlaces, Walked, Witness};
pub(crate) use delta::Part;
pub(crate) use history::is_busy;
pub(crate) use monitor::{Closed, Findings, Monitor, Reach, Reader, Turn};
pub(crate) use released::ReleasedMemory;
pub(crate) use thresholds::LEAST_SILENCE;
