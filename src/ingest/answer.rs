//! A tool's answer, once it is out of whatever carried it.

use std::borrow::Cow;

use crate::drift::Reply;

#[derive(Debug, PartialEq)]
pub(crate) enum Answer<'a> {
    /// JSON or text.
    Body(Cow<'a, [u8]>),
    Failed,
    /// It says nothing about the tool, for better or worse.
    Nothing,
}

impl Answer<'_> {
    pub(crate) fn reply(&self) -> Option<Reply<'_>> {
        match self {
            Self::Body(bytes) => Some(Reply::Bytes(bytes)),
            Self::Failed => Some(Reply::Failed),
            Self::Nothing => None,
        }
    }
}
