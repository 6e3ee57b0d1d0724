//! Chaos: puts faults into an agent's calls, and scores what the agent does about them.
//!
//! An [`Injector`] carries out a plan's faults and keeps the ledger that scores come from. A
//! [`Session`] is an injector with listeners of its own; the daemon has one for each experiment.

pub(crate) mod agent;
pub(crate) mod backend;
pub(crate) mod drill;
pub(crate) mod experiment;
pub(crate) mod files;
pub(crate) mod history;
pub(crate) mod hook;
pub(crate) mod rehearse;
pub(crate) mod stored;
pub(crate) mod sweep;
pub(crate) mod tally;

mod control;
mod corrupt;
mod injector;
mod ledger;
mod listen;
mod mock;
mod pace;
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
mod variables;
mod wire;

pub(crate) use drill::DrillReport;
pub(crate) use injector::Injector;
pub(crate) use ledger::Limits;
pub(crate) use redirect::Redirect;
pub(crate) use relay::Relay;
pub(crate) use report::{ExperimentView, Published, Report};
pub(crate) use request::Request;
pub(crate) use score::{AgentEnd, Outcome};
pub(crate) use scorecard::{Coverage, Overall};
pub(crate) use session::{Session, Setup};
pub(crate) use sweep::{Dependence, FieldMap};

/// Short enough to type, and for any JSON reader to keep whole.
pub(crate) fn fresh_seed() -> u64 {
    fastrand::u64(..1_000_000_000)
}
