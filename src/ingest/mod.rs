//! Outside formats, read into observations.

pub mod route;
