//! Outside formats, read into observations.

pub(crate) mod arguments;
pub(crate) mod bodies;
pub mod calls;
pub(crate) mod har;
pub mod mcp;
pub mod moment;
pub mod otlp;
pub(crate) mod recording;
pub mod statement;

mod answer;
mod envelope;
mod form;

pub(crate) use answer::Answer;
pub(crate) use envelope::Problem;
