//! Reduces a call's arguments to its `request` and `request_kind`, whatever their order.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use jiter::{Jiter, JiterError};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Arguments {
    values: u64,
    names: u64,
}

/// A hash in hexadecimal.
pub(crate) struct Digest([u8; 16]);

impl Digest {
    fn new(hash: u64) -> Self {
        Self(std::array::from_fn(|i| {
            b"0123456789abcdef"[(hash >> (4 * i)) as usize & 15]
        }))
    }

    pub(crate) fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0).unwrap_or_default()
    }
}

impl Arguments {
    pub(crate) fn with(self, name: &str, value: &[u8]) -> Self {
        let name = FixedState::default().hash_one(name);
        Self {
            values: (self.values).wrapping_add(FixedState::with_seed(name).hash_one(value)),
            names: self.names.wrapping_add(name),
        }
    }

    /// Adds a URL's path as one argument, and each parameter of its query.
    pub(crate) fn with_url(self, path: &str, query: &str) -> Self {
        let mut pairs: Vec<_> = (query.split('&').filter(|pair| !pair.is_empty()))
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .collect();
        pairs.sort_unstable();
        // `id=1&id=2` is the same kind of request as `id=1`.
        let by_name = pairs.chunk_by(|a, b| a.0 == b.0);
        by_name.fold(self.with("/", path.as_bytes()), |all, same| {
            let values = FixedState::default().hash_one(same);
            all.with(same[0].0, &values.to_le_bytes())
        })
    }

    /// Adds each member of a JSON object. Any other body is one argument.
    pub(crate) fn with_body(self, body: &[u8]) -> Self {
        if body.is_empty() {
            return self;
        }
        self.with_members(body)
            .unwrap_or_else(|_| self.with("", body))
    }

    fn with_members(mut self, object: &[u8]) -> Result<Self, JiterError> {
        let mut reader = Jiter::new(object);
        let mut key = reader.next_object()?.map(str::to_owned);
        while let Some(name) = key {
            let start = reader.current_index();
            reader.next_skip()?;
            self = self.with(&name, reader.slice_to_current(start).trim_ascii());
            key = reader.next_key()?.map(str::to_owned);
        }
        Ok(self)
    }

    pub(crate) fn request(self) -> Digest {
        Digest::new(self.values)
    }

    pub(crate) fn request_kind(self) -> Digest {
        Digest::new(self.names)
    }
}
