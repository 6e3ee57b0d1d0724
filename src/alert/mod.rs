//! Tells people about incidents: who hears what, when, in which words, and over which service.
//!
//! `sink` and `log` send, and `outbox` and `mutes` use the store. The rest does no I/O and takes
//! time as an argument. `daemon::alerts` drives it.

pub(crate) mod mutes;
pub(crate) mod outbox;

mod entry;
mod log;
mod message;
mod queue;
mod route;
mod sink;
mod thread;
mod wording;

pub use entry::Entry;
pub(crate) use entry::{SinkStatus, State};
pub(crate) use log::log;
pub use message::{Alert, Message};
pub use mutes::{Ack, Mutes, Silence};
pub use queue::Queue;
pub(crate) use route::Definition;
pub use route::{Route, load};
pub(crate) use sink::Sink;
pub use sink::{Failure, Retry, signature};
pub(crate) use wording::{Wording, clock_time, errors};
pub use wording::{percent, span};
