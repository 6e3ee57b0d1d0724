//! Follows how long a sampled value has stayed the same, and how likely that is by chance.

/// A run this long has been judged, and need not be followed closely any more.
const SETTLED: u32 = 256;

#[derive(Default)]
pub struct Run {
    last: Option<Option<u64>>,
    length: u32,
    /// Of the samples before this run, those that differed from the one before, and all.
    changes: u32,
    samples: u32,
}

impl Run {
    /// How many samples in a row have now repeated the one before; `None` for the first. A sample
    /// with several values has no `digest`, and repeats nothing.
    #[inline]
    pub fn note(&mut self, digest: Option<u64>) -> Option<u32> {
        if self
            .last
            .replace(digest)?
            .is_some_and(|last| Some(last) == digest)
        {
            self.length = self.length.saturating_add(1);
        } else {
            self.samples = self
                .samples
                .saturating_add(std::mem::take(&mut self.length))
                .saturating_add(1);
            self.changes = self.changes.saturating_add(1);
        }
        Some(self.length)
    }

    /// The run's length if its chance is below `odds`, else 0.
    #[inline]
    pub fn length_if_rarer_than(&self, odds: f32) -> u32 {
        let stays = || 1.0 - self.changes as f32 / (self.samples as f32 + 2.0);
        let is_rare = (1..SETTLED).contains(&self.length)
            && self.changes >= 8
            && stays().powi(self.length as i32) < odds;
        if is_rare { self.length } else { 0 }
    }
}
