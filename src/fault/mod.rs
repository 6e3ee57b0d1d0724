//! When a fault fires, and what it does to a response.
//!
//! No I/O, no clock and no hidden randomness: the same seed and the same calls give the same faults.

mod drift;
mod json;
mod kind;
mod plan;
mod presets;
mod rewrite;
mod scenario;

pub use drift::{DateFormat, Drift, Edit};
pub use json::Json;
pub use kind::{Corruption, Effect, Fault, Kind, Spec, StreamFault};
pub use plan::{Hit, Plan};
pub use presets::Preset;
pub use scenario::{Match, Mode, Scenario, Schedule, Subject, Target};
