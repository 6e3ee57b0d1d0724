//! The Model Context Protocol, once, for probes, proxies, chaos and trials.
//!
//! It has two eras. The legacy one opens with an `initialize` handshake and may keep a session.
//! The modern one has neither: each request says its version in `_meta`.

mod client;
mod headers;
mod http;
mod message;
mod serve;
mod stdio;

pub(crate) use client::{Client, Error};
pub use client::{Endpoint, Server};
pub(crate) use headers::routing_headers;
pub(crate) use message::ToolMessage;
pub(crate) use message::{MAX_MESSAGE, RpcError};
pub use message::{Message, Tool, lines};
pub(crate) use serve::respond;

/// The modern era's version.
pub const MODERN: &str = "2026-07-28";
/// The last version of the legacy era.
pub const LEGACY: &str = "2025-11-25";
/// Where in `params._meta` a modern request has its version.
pub(crate) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
