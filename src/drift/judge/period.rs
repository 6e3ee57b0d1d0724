//! The spans that count as evidence at one moment, and their sums either side of a change.

use std::ops::Range;
use std::time::Duration;

use crate::drift::history::History;
use crate::drift::tally::{Position, Span};
use crate::shape::time::Timestamp;

pub struct Period<'a> {
    pub history: &'a History,
    /// In order. Past incidents are left out, and so is what a wrong clock put in the future.
    pub spans: Vec<&'a Span>,
    pub window_start: Timestamp,
}

pub struct Split {
    /// With the contract's counts.
    pub before: Vec<u64>,
    pub since: Vec<u64>,
    /// The place of the first span since.
    pub index: usize,
    pub start: Position,
}

impl<'a> Period<'a> {
    pub fn new(
        history: &'a History,
        episodes: &[Range<Position>],
        now: Timestamp,
        window: Duration,
    ) -> Self {
        let future = now + window;
        let counts = |span: &&Span| {
            span.start.at <= future && !episodes.iter().any(|episode| episode.contains(&span.start))
        };
        Self {
            history,
            spans: history.spans.iter().filter(counts).collect(),
            window_start: now - window,
        }
    }

    pub fn index_of(&self, start: Position) -> usize {
        self.spans.partition_point(|span| span.start < start)
    }

    pub fn split(&self, start: Position) -> Split {
        let index = self.index_of(start);
        let (before, since) = self.spans.split_at(index);
        Split {
            before: self.history.sum_with_prior(before.iter().copied()),
            since: self.history.sum(since.iter().copied()),
            index,
            start,
        }
    }

    /// The sum of all its spans and the contract.
    pub fn total(&self) -> Vec<u64> {
        if self.spans.len() == self.history.spans.len() && self.history.prior.is_empty() {
            return self.history.total.clone();
        }
        self.history.sum_with_prior(self.spans.iter().copied())
    }

    /// The spans of the window, which stretches back until it holds `least` calls, but never
    /// past the span at `limit`.
    pub fn window(&self, least: u64, limit: usize) -> &[&'a Span] {
        let mut calls = 0;
        let mut start = self.spans.len();
        while let Some(span) = start.checked_sub(1).map(|index| self.spans[index]) {
            if span.last <= self.window_start && (calls >= least || start <= limit) {
                break;
            }
            calls += u64::from(span.calls);
            start -= 1;
        }
        &self.spans[start..]
    }
}
