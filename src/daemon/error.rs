//! Why the daemon did not do what it was asked, in words for a person.

use std::fmt::Display;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum DaemonError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The request is sound, but does not fit how things stand.
    #[error("{0}")]
    Conflict(String),
    /// It could never fit.
    #[error("{0}")]
    TooLarge(String),
    /// The daemon has taken on all that it may, for the moment.
    #[error("{0}")]
    Overloaded(String),
    #[error("{0}")]
    Unavailable(String),
}

impl DaemonError {
    pub(crate) fn invalid(problem: impl Display) -> Self {
        Self::Invalid(format!("{problem:#}"))
    }

    pub(crate) fn not_found(problem: impl Display) -> Self {
        Self::NotFound(format!("{problem:#}"))
    }

    pub(crate) fn conflict(problem: impl Display) -> Self {
        Self::Conflict(format!("{problem:#}"))
    }

    pub(crate) fn unavailable(problem: impl Display) -> Self {
        Self::Unavailable(format!("{problem:#}"))
    }
}

/// Any error that is not the caller's fault comes from the store, and is worth a retry.
impl From<anyhow::Error> for DaemonError {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(Self::unavailable)
    }
}
