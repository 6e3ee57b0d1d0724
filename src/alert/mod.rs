//! Tells people about incidents: who hears what, when, in which words, and over which service.
//!
//! Only `sink` does I/O. The rest takes time as an argument, and `server::alerts` drives it.

mod entry;
mod message;
mod mute;
mod queue;
mod route;
mod sink;
mod thread;
mod wording;

pub use entry::{Entry, State};
pub use message::{Alert, Message};
pub use mute::{Ack, Mutes, Silence};
pub use queue::Queue;
pub use route::{Definition, Route, load};
pub use sink::{Failure, Habits, Retry, Sink, signature};
pub use wording::{Wording, clock_time, percent, span};
