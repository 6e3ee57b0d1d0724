//! The files that users edit, and the one loader that reads them all.
//!
//! A file is parsed into a tree that knows its lines, `${VAR}` is expanded in the tree's scalar
//! values, and only then is the tree read as a type. So a variable can never become YAML.

mod error;
mod loader;
mod node;
mod read;
mod secret;
mod variables;

pub use error::ConfigErrors;
pub(crate) use error::{ConfigError, Located, Origin, mistake};
pub use loader::Loader;
pub(crate) use loader::{is_yaml, read_text, yaml_files};
pub use secret::Secret;
pub(crate) use variables::literal;
