//! Notices when an AI agent's tool quietly changes its responses.
//!
//! A module imports only from those listed before it here. See docs/architecture.md.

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
pub mod chaos;
pub mod trial;

pub mod daemon;

pub mod api;

pub mod dashboard;

pub mod cli;
