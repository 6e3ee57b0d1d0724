//! The little that is noted of a response that is not sampled: how long its values are, and
//! whether they start with a capital. A new unit, format or spelling nearly always shows there.

use crate::shape::{NodeId, PathTree, Scalar, Visitor};

/// A path whose values come in more lengths than this has no usual one.
const FEW_LENGTHS: u32 = 8;

#[derive(Default)]
pub struct Glance {
    /// For each path, a bit for each look that it has had.
    looks: Vec<u64>,
    /// A path with few looks had a new one.
    pub saw_news: bool,
}

impl Glance {
    #[cold]
    fn add(&mut self, node: usize, look: u64) {
        if self.looks.len() <= node {
            self.looks.resize(node + 1, 0);
        }
        self.saw_news |= (1..=FEW_LENGTHS).contains(&self.looks[node].count_ones());
        self.looks[node] |= look;
    }
}

impl Visitor for Glance {
    #[inline(always)]
    fn scalar(&mut self, _: &PathTree, node: NodeId, value: Scalar) {
        if let Scalar::String(written) | Scalar::Number(written) = value {
            let has_capital = written.first().is_some_and(u8::is_ascii_uppercase);
            let look = 1 << ((2 * written.len() + usize::from(has_capital)) % 64);
            if self
                .looks
                .get(node as usize)
                .is_none_or(|looks| looks & look == 0)
            {
                self.add(node as usize, look);
            }
        }
    }
}
