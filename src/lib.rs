//! Notices when an AI agent's tool quietly changes its responses.
//!
//! Data flows one way: `ingest` and `proxy` feed `shape` and `drift`; `incident` joins that
//! with `probe`; `store` keeps it; `alert` and `server` tell people. See docs/architecture.md.

pub mod alert;
pub mod auth;
pub mod baseline;
pub mod chaos;
pub mod cli;
pub mod clock;
pub mod config;
pub mod drift;
pub mod fault;
pub mod incident;
pub mod ingest;
pub mod junit;
pub mod llm;
pub mod mcp;
pub mod net;
pub mod probe;
pub mod proxy;
pub mod server;
pub mod shape;
pub mod sse;
pub mod store;
pub mod time;
pub mod trial;
