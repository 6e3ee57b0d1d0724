//! What is counted. All of it adds up, so a batch, a restart and a fleet are one operation.

mod counts;
mod delta;
mod features;
mod latency;
mod span;

pub use counts::{Counts, FeatureSet};
pub use delta::{DamagedError, Delta, Dictionary, Tallies, Variant, Witness, decode, encode};
pub use features::{FeatureId, Features, Format, Mark, TextKind, Zone};
pub use latency::Latencies;
pub use span::{Position, Span};
