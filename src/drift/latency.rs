//! A latency histogram that adds up, and gives quantiles to better than one percent.

use serde::{Deserialize, Serialize};

/// A latency is kept as the leading bits of its `f32`: 1,024 levels to each doubling.
const DROPPED_BITS: u32 = 13;
/// A bin is one level wide until there are more bins than this. Then bins double in width, until
/// sixteen make a doubling.
const FINE_BINS: usize = 96;
const WIDEST: u8 = 6;
/// A power of two, so that whole milliseconds up to 2,048 are kept exactly.
const SHORTEST_MS: f32 = 1.0 / 1024.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Latencies {
    bins: Vec<Bin>,
    /// A bin holds the levels that agree but for so many low bits.
    width: u8,
}

/// Knowing a bin's extremes makes its quantiles exact where its latencies are equal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Bin {
    least: u16,
    most: u16,
    count: u32,
}

fn level_of(millis: f32) -> u16 {
    let above_shortest = millis.max(SHORTEST_MS).to_bits() - SHORTEST_MS.to_bits();
    let nearest = (above_shortest + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
    u16::try_from(nearest).unwrap_or(u16::MAX)
}

fn millis_of(level: u16) -> f64 {
    f32::from_bits(SHORTEST_MS.to_bits() + (u32::from(level) << DROPPED_BITS)).into()
}

impl Bin {
    #[inline]
    fn absorb(&mut self, other: Self) {
        (self.least, self.most) = (self.least.min(other.least), self.most.max(other.most));
        self.count = self.count.saturating_add(other.count);
    }
}

impl Latencies {
    #[inline]
    pub(crate) fn record(&mut self, millis: f32) {
        let level = level_of(millis);
        self.add_bin(Bin {
            least: level,
            most: level,
            count: 1,
        });
    }

    pub(crate) fn add(&mut self, other: &Self) {
        if self.width < other.width {
            self.widen(other.width);
        }
        other.bins.iter().for_each(|&bin| self.add_bin(bin));
    }

    #[inline]
    fn add_bin(&mut self, new: Bin) {
        match self
            .bins
            .binary_search_by_key(&(new.least >> self.width), |bin| bin.least >> self.width)
        {
            Ok(found) => self.bins[found].absorb(new),
            Err(place) => {
                self.bins.insert(place, new);
                while self.bins.len() > FINE_BINS && self.width < WIDEST {
                    self.widen(self.width + 1);
                }
            }
        }
    }

    fn widen(&mut self, width: u8) {
        self.width = width;
        self.bins.dedup_by(|next, bin| {
            let joins = next.least >> width == bin.least >> width;
            if joins {
                bin.absorb(*next);
            }
            joins
        });
    }

    pub(crate) fn shrink(&mut self) {
        self.bins.shrink_to_fit();
    }

    pub(crate) fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        parts.into_iter().for_each(|part| sum.add(part));
        sum
    }

    /// In milliseconds, or `None` if no call had a latency.
    pub(crate) fn quantile(&self, quantile: f64) -> Option<f64> {
        let total: u64 = self.bins.iter().map(|bin| u64::from(bin.count)).sum();
        let rank = total.checked_sub(1)? as f64 * quantile;
        let (below, above) = (
            self.nth(rank.floor() as u64)?,
            self.nth(rank.ceil() as u64)?,
        );
        Some(below + (above - below) * rank.fract())
    }

    /// Takes a bin's latencies to be spread evenly between its extremes, and whole if those are.
    fn nth(&self, mut rank: u64) -> Option<f64> {
        for bin in &self.bins {
            let count = u64::from(bin.count);
            if rank < count {
                let (least, most) = (millis_of(bin.least), millis_of(bin.most));
                let between = least + (most - least) * rank as f64 / (count - 1).max(1) as f64;
                let is_whole = least.fract() == 0.0 && most.fract() == 0.0;
                return Some(if is_whole { between.round() } else { between });
            }
            rank -= count;
        }
        None
    }
}
