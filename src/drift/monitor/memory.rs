//! What a tool weighs, and what it can do without while it is idle.

use super::{Known, Monitor};
use crate::drift::delta::{DamagedError, Stored, decode};
use crate::drift::history::Period;
use crate::drift::released::ReleasedTallies;

/// In bytes, with what their tables and allocations add.
const REQUEST: usize = 48;
const SPELL: usize = 600;
const LATENCIES: usize = 64;

impl Monitor {
    /// Roughly the bytes that it holds.
    pub(crate) fn size(&self) -> usize {
        let known = &self.known;
        known.history.size()
            + known.requests.len() * REQUEST
            + known.spells.len() * SPELL
            + known.timeline.all().len() * (size_of::<Period>() + LATENCIES)
    }

    /// Lets go of all that is known by path or by request. It must have been stored.
    pub(crate) fn put_away(&mut self) {
        self.notes_while_away = Some(self.notes());
        let known = &mut self.known;
        (known.history, known.requests, known.spells, known.habits) = Default::default();
        (self.expected, self.overrides, self.open, self.review) = Default::default();
    }

    /// Configure it afterwards.
    pub(crate) fn wake(&mut self, history: Option<&[u8]>) -> Result<(), DamagedError> {
        self.known = match history.map(decode::<Known, ReleasedTallies>).transpose()? {
            Some(Stored::Current(known)) => known,
            Some(Stored::Released(_)) => return Err(DamagedError::Tallies),
            None => Known::default(),
        };
        self.notes_while_away = None;
        Ok(())
    }
}
