//! Turns a response's bytes into paths, types and a fingerprint.

mod path;
mod types;

pub use path::{Path, PathError, Step};
pub use types::Type;
