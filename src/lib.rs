//! Notices when an AI agent's tool quietly changes its responses.
//!
//! A module imports only from those listed before it here. See docs/architecture.md.
//!
//! The product is the binary. What is `pub` here is what it, the tests and the benchmarks use, and
//! all else is `pub(crate)`.

#![warn(unreachable_pub)]

pub mod shape;

pub mod drift;
pub mod fault;

pub mod incident;
pub mod ingest;

pub mod yaml;

pub mod wire;

pub mod store;

pub mod baseline;
pub mod probe;
pub mod proxy;

pub mod alert;
mod chaos;
pub mod trial;

mod daemon;

pub mod api;

mod dashboard;

pub mod cli;
