//! Mistakes in files: where each is, what it is, and how to fix it.

use std::fmt;
use std::ops::Deref;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::Secret;
use super::variables::conceal;

pub(super) const FIX: &str = "\n  fix: ";

/// One mistake in a config file. It never quotes a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema, thiserror::Error)]
#[error("{}:{line}: {problem}{FIX}{fix}", file.display())]
pub struct ConfigError {
    pub file: PathBuf,
    pub line: usize,
    pub problem: String,
    pub fix: String,
}

/// Every mistake that one load found, by file and line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema, thiserror::Error)]
pub struct ConfigErrors(pub Vec<ConfigError>);

impl fmt::Display for ConfigErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each: Vec<_> = self.0.iter().map(ConfigError::to_string).collect();
        f.write_str(&each.join("\n"))
    }
}

/// The error of a `#[serde(try_from)]` conversion. The loader adds the file and the line.
pub(crate) fn mistake(problem: impl fmt::Display, fix: impl fmt::Display) -> String {
    format!("{problem}{FIX}{fix}")
}

/// Where a definition was written, for mistakes that show only after it is read.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub file: PathBuf,
    pub line: usize,
    /// Changes when the definition does, but not with its comments or its place in the file.
    pub digest: [u8; 32],
    pub(super) keys: Vec<(String, usize)>,
    /// Each value that variables went into, and how it was written.
    pub(super) expanded: Vec<(Secret, String)>,
}

impl Origin {
    /// Puts `${VARIABLE}` back wherever `text` quotes a value that was made from one.
    pub(crate) fn conceal(&self, text: &str) -> String {
        let hide = |text: String, (value, written): &(Secret, String)| {
            conceal(&text, value.expose(), written)
        };
        self.expanded.iter().fold(text.into(), hide)
    }

    /// A mistake at `key` (as in `http.url` or `steps.0.name`), else at the definition's start.
    pub fn error(&self, key: &str, problem: impl ToString, fix: impl ToString) -> ConfigError {
        let found = self.keys.iter().find(|(name, _)| name == key);
        ConfigError {
            file: self.file.clone(),
            line: found.map_or(self.line, |(_, line)| *line),
            problem: problem.to_string(),
            fix: fix.to_string(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// A definition and where it was written.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub origin: Origin,
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
