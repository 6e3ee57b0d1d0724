//! Every test, in one binary, through public interfaces.

pub mod support;

mod cli;
mod paths;
mod routes;
mod sse;
