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

pub use drift::Drift;
pub(crate) use drift::{DateFormat, Edit};
pub(crate) use json::Json;
pub use kind::{Corruption, Effect, Fault};
pub(crate) use kind::{Kind, Spec, StreamFault};
pub(crate) use plan::Hit;
pub use plan::Plan;
pub use presets::Preset;
pub(crate) use scenario::{Match, Scenario, Schedule};
pub use scenario::{Subject, Target};
