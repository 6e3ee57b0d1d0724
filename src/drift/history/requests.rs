//! What each recent request was last answered, which tells a change by the provider from a change
//! in what callers ask for.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Requests are kept in two generations of this size, so at least this many of the latest are
/// known, and which ones go never depends on the order of a map.
const GENERATION: usize = 896;

/// Its times are the numbers of the tool's calls, which wrap around.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Request {
    pub first: u32,
    pub last: u32,
    /// When its answer last took another shape.
    pub reshaped: u32,
    /// Its calls since its answer last changed in a way that answers seldom do.
    pub calls: u32,
    /// Its last answer's variant, and the keyed hash of that answer.
    pub variant: u32,
    pub content: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Requests {
    newer: HashMap<u32, Request>,
    older: HashMap<u32, Request>,
    /// Some were forgotten, so one that is not here may have been made before.
    pub has_forgotten: bool,
    /// The calls whose request had been made before.
    pub repeats: u64,
}

impl Requests {
    pub(crate) fn len(&self) -> usize {
        self.newer.len() + self.older.len()
    }

    /// Notes the answer to call number `serial`, and returns what was known of its request.
    #[inline]
    pub(crate) fn note(
        &mut self,
        request: u32,
        serial: u64,
        variant: u32,
        content: u32,
    ) -> Option<Request> {
        let serial = serial as u32;
        let known = self
            .newer
            .get(&request)
            .copied()
            .or_else(|| self.older.remove(&request));
        if self.newer.len() >= GENERATION && !self.newer.contains_key(&request) {
            self.has_forgotten |= !self.older.is_empty();
            self.older = std::mem::take(&mut self.newer);
        }
        // A new request counts as reshaped so long ago that no spell reaches back to it.
        let new = Request {
            first: serial,
            reshaped: serial.wrapping_add(1 << 31),
            variant,
            ..Request::default()
        };
        let old = known.unwrap_or(new);
        let updated = Request {
            last: serial,
            reshaped: if old.variant == variant {
                old.reshaped
            } else {
                serial
            },
            calls: old.calls.saturating_add(1),
            variant,
            content,
            ..old
        };
        self.newer.insert(request, updated);
        self.repeats += u64::from(known.is_some());
        known
    }

    pub(crate) fn restart_count(&mut self, request: u32) {
        self.newer
            .entry(request)
            .and_modify(|known| known.calls = 1);
    }
}
