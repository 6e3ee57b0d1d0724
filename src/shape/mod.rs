//! Turns a response's bytes into paths, types and a fingerprint.

pub mod json_schema;

mod path;
mod select;
mod types;

pub use path::{Path, PathError, Step};
pub use select::{Gap, json_inside};
pub use types::Type;
