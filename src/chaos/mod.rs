//! Chaos: puts faults into an agent's calls, and scores what the agent does about them.
//!
//! An [`Injector`] carries out a plan's faults and keeps the ledger that scores come from. A
//! [`Session`] is an injector with listeners of its own; the daemon has one for each experiment.

pub mod agent;
pub mod backend;
pub mod drill;
pub mod experiment;
pub mod files;
pub mod history;
pub mod hook;
pub mod rehearse;
pub mod stored;
pub mod sweep;
pub mod tally;

mod control;
mod corrupt;
mod injector;
mod ledger;
mod listen;
mod mock;
mod recent;
mod redirect;
mod relay;
mod report;
mod request;
mod score;
mod scorecard;
mod session;
mod stream;
mod tape;
mod wire;

pub use drill::DrillReport;
pub use injector::Injector;
pub use ledger::Limits;
pub use redirect::Redirect;
pub use relay::Relay;
pub use report::{ExperimentView, Published, Report};
pub use request::Request;
pub use score::{AgentEnd, Outcome, Score};
pub use scorecard::{Coverage, Overall};
pub use session::{Session, Setup};
pub use sweep::{Dependence, FieldMap};

/// Short enough to type, and for any JSON reader to keep whole.
pub fn fresh_seed() -> u64 {
    fastrand::u64(..1_000_000_000)
}
