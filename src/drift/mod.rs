//! Tallies responses over time and says what differs from the baseline.
//!
//! No I/O and no clock: callers pass `now`, so a week of traffic replays in milliseconds.

mod change;
mod contract;
mod observation;
mod settings;

pub use change::{Change, ChangeKind, Evidence, Ratio};
pub use contract::{Contract, Field};
pub use observation::{Observation, Reply, ToolKey};
pub use settings::{Settings, ToolSettings};
