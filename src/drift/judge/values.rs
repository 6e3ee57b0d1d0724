//! Whether a path's values had a convention to break.
//!
//! Values vary for many good reasons. A symptom among them matters only where the baseline was
//! consistent: one date format, a small vocabulary, one scale, a field that always moved.

use super::{Gauge, LEAST_CHANCES, Period, Sign, Split};
use crate::drift::count::STUCK_RUN;
use crate::drift::history::History;
use crate::drift::tally::{Format, Mark};
use crate::drift::{Evidence, Ratio};
use crate::shape::time::MINUTE;
use crate::shape::{NodeId, Type};

const LARGEST_VOCABULARY: usize = 16;
/// In half powers of ten. The smallest common change of unit, 60 times, is three or four.
const LEAST_JUMP: i32 = 3;
/// A field is known to vary once it has done so this often.
const LEAST_VARIATIONS: u64 = 40;
/// That of seconds since 1970.
const EPOCH_MAGNITUDE: i32 = 18;

pub fn is_convention_broken(
    gauge: Gauge,
    period: &Period,
    split: &Split,
    evidence: Evidence,
) -> bool {
    let Gauge { history, node, .. } = gauge;
    match gauge.sign {
        Sign::Format(format) => is_format_broken(history, node, split, format, evidence),
        Sign::Respelled => vocabulary(history, &split.before, node).is_some(),
        // A word is news only if the old ones have each come often enough to be all there were.
        Sign::Word(_) => vocabulary(history, &split.before, node)
            .is_some_and(|words| evidence.before.of >= 20 * words as u64),
        Sign::Above(_) | Sign::Below(_) => has_jumped(gauge, period, split),
        Sign::Stuck => is_stuck(gauge, period, split, evidence),
        // Sums over a learned map's keys hide how often it was empty, so only always is news.
        Sign::Missing if history.is_map_entry(node) => {
            evidence.since.count == evidence.since.of && evidence.since.of >= LEAST_CHANCES
        }
        // A contract that allows text does not say which kinds.
        Sign::Text(_) => {
            history.count(&history.prior, node, Mark::Type(Type::Text)) == 0
                || history.responses(&split.before) > history.responses(&history.prior) + 200
        }
        _ => true,
    }
}

/// The number of words, if they are few and nearly all that the path held.
fn vocabulary(history: &History, counts: &[u64], node: NodeId) -> Option<usize> {
    let (mut words, mut in_words, mut strings) = (0, 0, 0);
    for (mark, count) in history.marks(counts, node) {
        match mark {
            Mark::ManyWords => return None,
            Mark::Word { .. } => (words, in_words) = (words + 1, in_words + count),
            Mark::Format(format) if format != Format::Empty => strings += count,
            _ => {}
        }
    }
    ((1..=LARGEST_VOCABULARY).contains(&words) && in_words * 10 >= strings * 9).then_some(words)
}

/// The formats at `node`, the commonest first.
pub fn formats(history: &History, counts: &[u64], node: NodeId) -> Vec<(Format, u64)> {
    let format = |(mark, count)| {
        if let Mark::Format(format) = mark {
            Some((format, count))
        } else {
            None
        }
    };
    let mut formats: Vec<_> = history.marks(counts, node).filter_map(format).collect();
    formats.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    formats
}

fn is_format_broken(
    history: &History,
    node: NodeId,
    split: &Split,
    new: Format,
    evidence: Evidence,
) -> bool {
    let mut old = formats(history, &split.before, node);
    old.retain(|&(format, _)| format != Format::Empty);
    let Some(&(usual, count)) = old.first() else {
        return false;
    };
    let is_consistent = count * 100 >= old.iter().map(|(_, count)| count).sum::<u64>() * 99;
    match (usual, new) {
        _ if usual == new => false,
        _ if usual.is_structured() => is_consistent,
        // Free text is empty now and then; only its being mostly so is a change.
        (_, Format::Empty) => evidence.since.count >= 10 && evidence.since.rate() >= 0.3,
        (Format::LowerCase, Format::UpperCase) | (Format::UpperCase, Format::LowerCase) => {
            is_consistent
                && vocabulary(history, &split.before, node).is_none()
                && evidence.since.rate() >= 0.3
        }
        _ => false,
    }
}

/// The median of the magnitudes at `node` that `wanted` lets in.
pub fn median_magnitude(
    history: &History,
    counts: &[u64],
    node: NodeId,
    wanted: impl Fn(i8) -> bool,
) -> Option<i32> {
    let magnitude = |(mark, count)| {
        if let Mark::Magnitude(size) = mark {
            Some((size, count))
        } else {
            None
        }
    };
    let mut sizes: Vec<_> = history
        .marks(counts, node)
        .filter_map(magnitude)
        .filter(|&(size, _)| wanted(size))
        .collect();
    sizes.sort_unstable();
    let mut above = sizes
        .iter()
        .map(|(_, count)| count)
        .sum::<u64>()
        .div_ceil(2);
    let median = sizes.into_iter().find(|&(_, count)| {
        above = above.saturating_sub(count);
        above == 0
    });
    median.map(|(size, _)| size.into())
}

/// The median magnitude of the responses that show a change of scale.
pub fn changed_magnitude(gauge: Gauge, counts: &[u64]) -> Option<i32> {
    median_magnitude(gauge.history, counts, gauge.node, |size| match gauge.sign {
        Sign::Above(least) => size >= least,
        Sign::Below(most) => size <= most,
        _ => false,
    })
}

/// Whether the numbers leapt from where they just were. A counter that grows never does.
fn has_jumped(gauge: Gauge, period: &Period, split: &Split) -> bool {
    let Gauge { history, node, .. } = gauge;
    let mut numbers = 0;
    let just_before = period.spans[..split.index]
        .iter()
        .rev()
        .take_while(|&&span| {
            let wants_more = numbers < 10;
            numbers += gauge.measure(span).of;
            wants_more
        });
    let just_before = history.sum(just_before.copied());
    let is_far_from = |counts: &[u64]| {
        let both = median_magnitude(history, counts, node, |_| true)
            .zip(changed_magnitude(gauge, &split.since));
        both.is_some_and(|(was, is)| (is - was).abs() >= LEAST_JUMP)
    };
    is_far_from(&just_before) && is_far_from(&split.before)
}

fn is_stuck(gauge: Gauge, period: &Period, split: &Split, evidence: Evidence) -> bool {
    let Gauge { history, node, .. } = gauge;
    let varying = |node| {
        let [varied, repeated, stuck] = [Mark::Varied, Mark::Repeated, Mark::Stuck]
            .map(|mark| history.count(&split.before, node, mark));
        Ratio {
            count: varied,
            of: varied + repeated + stuck,
        }
    };
    // The chance that a sample equals the last, from short runs or from long ones if those say more.
    let samples = varying(node);
    let long_runs = Ratio {
        count: evidence.before.count,
        of: samples.of,
    }
    .rate()
    .powf(1.0 / f64::from(STUCK_RUN));
    let repeats = 1.0 - samples.count as f64 / (samples.of + 2) as f64;
    // A long run is of the commonest value, which may be likelier than a repeat is.
    let commonest = match history.count(&split.before, node, Mark::Type(Type::Bool)) {
        0 => repeats.sqrt(),
        _ => (1.0 + (2.0 * repeats - 1.0).max(0.0).sqrt()) / 2.0,
    };
    let stays = commonest.max(long_runs);
    let run = f64::from(STUCK_RUN) + evidence.since.count as f64;
    let is_chance = samples.count < LEAST_VARIATIONS
        || stays > 0.9
        || stays.powf(run) * samples.of as f64 > 1e-4;

    // A clock stands still within a minute, and a date within a day.
    let lasted = period
        .spans
        .last()
        .map(|span| span.last.since(split.start.at))
        .unwrap_or_default();
    let is_epoch = median_magnitude(history, &split.since, node, |_| true) >= Some(EPOCH_MAGNITUDE);
    let is_clock = match formats(history, &split.since, node).first() {
        Some((
            Format::IsoDate | Format::YearFirstDate | Format::YearLastDate | Format::WordyDate,
            _,
        )) => true,
        Some((Format::IsoTime { .. }, _)) => lasted < MINUTE,
        _ => is_epoch && lasted < MINUTE,
    };

    // When many fields stand still together, callers are asking about one thing.
    let moving = (0..history.tree.count() as NodeId).filter(|&node| varying(node).rate() > 0.2);
    let still = moving
        .filter(|&node| {
            history.count(&split.since, node, Mark::Varied) == 0
                && history.count(&split.since, node, Mark::Stuck) > 0
        })
        .count();
    let requests: foldhash::HashSet<_> = history
        .witnesses
        .iter()
        .filter(|witness| gauge.shows(&witness.features))
        .filter_map(|witness| witness.request)
        .collect();
    !is_chance && !is_clock && (still <= 2 || requests.len() >= 5)
}
