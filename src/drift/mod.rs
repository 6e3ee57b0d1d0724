//! Tallies responses over time and says what differs from the baseline.
//!
//! `count` turns calls into the sums of `tally`, `history` merges and ages those, `judge` finds
//! what chance cannot explain, and `monitor` follows each change to its end.
//!
//! No I/O and no clock: callers pass `now`, so a week of traffic replays in milliseconds.

mod change;
mod contract;
mod count;
mod history;
mod judge;
mod monitor;
mod observation;
mod settings;
mod tally;

pub use change::{Change, ChangeKind, Evidence, Ratio};
pub use contract::{Contract, Field};
pub use count::{Counter, LONGEST_NAME, Refusal};
pub use monitor::{PathView, RuleError, ShapeView, Slice};
pub use observation::{Observation, Reply, ToolKey};
pub use settings::{Roster, Settings, ToolSettings};
pub use tally::{DamagedError, Delta};

pub(crate) use count::Walked;
pub(crate) use monitor::{Ended, Memory, Monitor, is_busy};
pub(crate) use tally::Tallies;
