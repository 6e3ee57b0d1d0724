//! How the program meets the outside world, each way once: the clock, HTTP, credentials, child
//! processes and signals, server-sent events, and the MCP and LLM formats.

pub mod auth;
pub mod clock;
pub mod llm;
pub mod mcp;
pub mod net;
pub(crate) mod packing;
pub(crate) mod process;
pub mod sse;
