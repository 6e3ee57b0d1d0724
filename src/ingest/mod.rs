//! Outside formats, read into observations.

pub mod arguments;
pub mod bodies;
pub mod calls;
pub mod har;
pub mod otlp;
pub mod route;

mod envelope;
mod moment;

pub use envelope::Problem;
