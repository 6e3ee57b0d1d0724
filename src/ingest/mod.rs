//! Outside formats, read into observations.

pub mod arguments;
pub mod bodies;
pub mod calls;
pub mod har;
pub mod moment;
pub mod otlp;
pub mod recording;
pub mod route;

mod envelope;

pub use envelope::Problem;
