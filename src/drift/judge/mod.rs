//! Finds what differs from the baseline, path by path, and says it as a person would.
//!
//! `scan` tries each symptom against each possible change point, `odds` says whether chance
//! could explain it, `values` and `context` whether anything else could, and `explain` turns the
//! symptoms of one cause into one change.

mod context;
mod describe;
mod explain;
mod odds;
mod period;
mod scan;
mod scene;
mod symptom;
mod values;

pub use explain::{Told, explain};
pub use odds::LEAST_CHANCES;
pub use period::{Period, Split};
pub use scan::{Finding, Scan, Stance};
pub use symptom::{Gauge, Sign, Symptom};
