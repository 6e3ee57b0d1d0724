//! Turns a response's bytes into paths, types and a fingerprint.

pub(crate) mod json_schema;
pub mod route;
pub mod text;
pub mod time;

mod keys;
mod lines;
mod path;
mod select;
mod tree;
mod types;
mod walk;

pub use keys::{is_data_key, is_field_name};
pub use lines::Shape;
pub(crate) use lines::diff_lines;
pub use path::{Path, Step};
pub(crate) use select::json_inside;
pub use tree::{Link, NodeId, PathTree, Paths, ROOT};
pub use types::Type;
pub(crate) use types::TypeSet;
pub(crate) use walk::unescape;
pub use walk::{MAX_DEPTH, MAX_PATHS, Rules, Scalar, Sighting, Visitor, Walker};
