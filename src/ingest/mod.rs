//! Outside formats, read into observations.

pub mod arguments;
pub mod calls;
pub mod route;

mod envelope;
mod moment;
