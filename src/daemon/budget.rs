//! How `max_memory` is shared out. What is left is for the program itself and the proxies.

#[derive(Clone, Copy)]
pub(crate) struct Budget(pub usize);

impl Budget {
    /// For the bodies of all uploads together.
    pub(crate) fn bodies(self) -> usize {
        self.0 / 16 * 5
    }

    /// For what one upload counts. Others wait while as much again is uncommitted.
    pub(crate) fn counts(self) -> usize {
        self.0 / 16
    }

    /// How many paths the counters may remember, at about 160 bytes each.
    pub(crate) fn counted_paths(self) -> usize {
        self.0 / 8 / 160
    }

    /// For the tools that the engine holds.
    pub(crate) fn tools(self) -> usize {
        self.0 / 16 * 5
    }
}
