//! Contract probes: definitions, schedule, transports and assertions.
//!
//! A probe's response is judged here and then dropped. What leaves is a verdict, whose failures
//! name paths, expectations and types, and never a response's value or a secret.

mod compare;
mod declared;
mod definition;
mod expect;
mod fields;
mod narrowing;
mod operand;
mod overheard;
mod rule;
mod run;
mod schedule;
mod scheduler;
mod schema;
mod suggest;
mod target;

pub use declared::Declarations;
pub(crate) use declared::put_first;
pub(crate) use definition::{Definition, required_paths, servers};
pub use definition::{Probe, load};
pub(crate) use overheard::{Overheard, Watched};
pub use run::{Effort, ProbeRun};
pub use schedule::{Crontab, Schedule};
pub use scheduler::{Earlier, Host, Scheduler};
pub(crate) use suggest::suggest;

/// The header that marks a probe's request, so that a proxy keeps it out of the tallies.
pub(crate) const HEADER: &str = "shapewatch-probe";
/// The key in `params._meta` that does the same for an MCP call, which may have no headers.
pub(crate) const META_KEY: &str = "shapewatch/probe";
