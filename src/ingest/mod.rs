//! Outside formats, read into observations.

pub mod arguments;
pub mod route;
