//! Counts by feature, stored as exceptions only.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::FeatureId;

/// A step function: each entry's count holds from its feature up to the next entry's.
///
/// The features of a tool's usual shape have neighbouring ids and equal counts, so they take one
/// entry together, and only what differs costs space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts(Vec<(FeatureId, u32)>);

impl Counts {
    pub fn from_dense(dense: &[u32]) -> Self {
        let mut steps = Vec::new();
        let mut level = 0;
        for (id, &count) in dense.iter().enumerate() {
            if count != level {
                steps.push((id as FeatureId, count));
                level = count;
            }
        }
        if level != 0 {
            steps.push((dense.len() as FeatureId, 0));
        }
        Self(steps)
    }

    pub fn get(&self, id: FeatureId) -> u64 {
        let after = self.0.partition_point(|&(start, _)| start <= id);
        after.checked_sub(1).map_or(0, |step| self.0[step].1.into())
    }

    /// Each run of features with one count above zero.
    pub fn runs(&self) -> impl Iterator<Item = (Range<usize>, u32)> {
        let runs = self
            .0
            .windows(2)
            .map(|pair| (pair[0].0 as usize..pair[1].0 as usize, pair[0].1));
        runs.filter(|&(_, count)| count != 0)
    }

    pub fn add_to(&self, dense: &mut [u64]) {
        for (ids, count) in self.runs() {
            dense[ids]
                .iter_mut()
                .for_each(|total| *total += u64::from(count));
        }
    }

    pub fn subtract_from(&self, dense: &mut [u64]) {
        for (ids, count) in self.runs() {
            dense[ids]
                .iter_mut()
                .for_each(|total| *total -= u64::from(count));
        }
    }

    pub fn add(&mut self, other: &Self) {
        let (mut left, mut right) = (self.0.as_slice(), other.0.as_slice());
        let mut steps = Vec::with_capacity(left.len().max(right.len()));
        let (mut levels, mut level) = ([0_u32; 2], 0);
        while let Some(id) = left
            .first()
            .into_iter()
            .chain(right.first())
            .map(|step| step.0)
            .min()
        {
            for (side, level) in [&mut left, &mut right].into_iter().zip(&mut levels) {
                if let Some((&(_, count), rest)) =
                    side.split_first().filter(|(step, _)| step.0 == id)
                {
                    (*level, *side) = (count, rest);
                }
            }
            let sum = levels[0].saturating_add(levels[1]);
            if sum != level {
                steps.push((id, sum));
                level = sum;
            }
        }
        self.0 = steps;
    }

    pub fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }
}

/// The features of one response.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FeatureSet(Vec<u64>);

impl FeatureSet {
    pub fn contains(&self, id: FeatureId) -> bool {
        self.0
            .get(id as usize / 64)
            .is_some_and(|word| word >> (id % 64) & 1 == 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = FeatureId> {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            let without_lowest = |word: &u64| Some(word & (word - 1)).filter(|&rest| rest != 0);
            let rests = std::iter::successors(Some(word).filter(|&word| word != 0), without_lowest);
            rests.map(move |rest| index as FeatureId * 64 + rest.trailing_zeros())
        })
    }
}

impl FromIterator<FeatureId> for FeatureSet {
    fn from_iter<I: IntoIterator<Item = FeatureId>>(ids: I) -> Self {
        let mut words = Vec::new();
        for id in ids {
            let word = id as usize / 64;
            if words.len() <= word {
                words.resize(word + 1, 0);
            }
            words[word] |= 1 << (id % 64);
        }
        Self(words)
    }
}
