//! Outside formats, read into observations.

pub(crate) mod arguments;
pub(crate) mod bodies;
pub mod calls;
pub(crate) mod har;
pub mod moment;
pub mod otlp;
pub(crate) mod recording;
pub mod route;

mod envelope;

pub(crate) use envelope::Problem;
