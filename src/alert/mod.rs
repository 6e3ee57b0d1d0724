//! Tells people about incidents: who hears what, when, in which words, and over which service.
//!
//! Only `sink` and `log` do I/O. The rest takes time as an argument, and `server::alerts` drives it.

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
