//! Tells people about incidents: who hears what, when, in which words, and over which service.
//!
//! `sink` and `log` send, and `outbox` and `mutes` use the store. The rest does no I/O and takes
//! time as an argument. `daemon::alerts` drives it.

pub mod mutes;
pub mod outbox;

mod entry;
mod log;
mod message;
mod mute;
mod queue;
mod route;
mod sink;
mod thread;
mod wording;

pub use entry::{Entry, SinkStatus, State};
pub use log::log;
pub use message::{Alert, Message};
pub use mute::{Ack, Mutes, Silence};
pub use queue::Queue;
pub use route::{Definition, Route, load};
pub use sink::{Failure, Habits, Retry, Sink, signature};
pub use wording::{Wording, clock_time, percent, span};
