//! The hashes that stand for values, so that none is kept.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use siphasher::sip::SipHasher13;

use crate::drift::traits::LabelId;
use crate::shape::text::Label;

/// Hashes with the store's secret, so that a stored hash cannot be matched against guesses.
#[derive(Clone, Copy)]
pub(crate) struct KeyedHash(SipHasher13);

impl KeyedHash {
    pub(crate) fn new(secret: &[u8; 32]) -> Self {
        Self(SipHasher13::new_with_key(&std::array::from_fn(|i| {
            secret[i]
        })))
    }

    /// Never 0, which stands for "unknown".
    #[inline]
    pub(crate) fn of(&self, bytes: &[u8]) -> u32 {
        (self.0.hash(bytes) as u32).max(1)
    }

    /// For the few words that one path holds.
    pub(crate) fn short(&self, bytes: &[u8]) -> u16 {
        self.of(bytes) as u16
    }

    pub(crate) fn of_label(&self, label: &Label) -> LabelId {
        LabelId::new(Some(label.kind), self.short(label.name.as_bytes()))
    }

    /// For a whole response, which is too long for the slower keyed hash.
    #[inline]
    pub(crate) fn of_response(&self, response: &[u8]) -> u32 {
        self.of(&quick_hash(response).to_le_bytes())
    }
}

/// Not keyed, so never stored as it is.
#[inline]
pub(crate) fn quick_hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// What is written in the place of a word that may be private.
pub(crate) fn stand_in(hash: u32) -> String {
    format!("({hash:08x})")
}

/// The hash in a [`stand_in`].
#[inline]
pub(crate) fn stood_for(text: &str) -> Option<u32> {
    let digits = text.strip_prefix('(')?.strip_suffix(')')?;
    u32::from_str_radix(digits, 16)
        .ok()
        .filter(|_| digits.len() == 8)
}
