//! Whether chance could explain a rate: Fisher's exact test, held to a share of a tool's budget.

use crate::drift::Ratio;
use crate::drift::thresholds::{BUDGET, LOOKS_PER_SHOWING};

/// So many responses of so many. Repeats count as less than one each, so these need not be whole.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weighted {
    pub count: f64,
    pub of: f64,
}

impl Weighted {
    pub(crate) fn of(ratio: Ratio, weight: f64) -> Self {
        Self {
            count: ratio.count as f64 * weight,
            of: ratio.of as f64 * weight,
        }
    }
}

/// The chance that a symptom must get below, if the budget has so many `shares`. Each time that
/// the baseline showed it began more looks, any of which might have passed by luck.
pub(crate) fn limit(shares: f64, before: Weighted, min_changed: u32) -> f64 {
    // Whoever asks for fewer than five responses must accept the odds that so few can give.
    let strictness = if before.count > 0.0 {
        1.0
    } else {
        f64::from(min_changed.clamp(1, 5)) / 5.0
    };
    (BUDGET / shares / (1.0 + LOOKS_PER_SHOWING * before.count)).powf(strictness)
}

/// The chance of so many of the occurrences falling after the start, if the rate never changed.
pub(crate) fn by_chance(before: Weighted, since: Weighted) -> f64 {
    let (all, hits, draws) = (before.of + since.of, before.count + since.count, since.of);
    let mut drawn = since.count;
    if drawn * all <= hits * draws {
        return 1.0;
    }
    let first =
        ln_choose(hits, drawn) + ln_choose(all - hits, draws - drawn) - ln_choose(all, draws);
    let (mut sum, mut term) = (1.0, 1.0);
    while term > 1e-9 * sum && drawn < hits.min(draws) {
        term *= (hits - drawn) * (draws - drawn);
        term /= (drawn + 1.0) * (all - hits - draws + drawn + 1.0);
        (sum, drawn) = (sum + term, drawn + 1.0);
    }
    (first.exp() * sum).min(1.0)
}

/// The fewest changed responses in a row, `least` or more and each of this `weight`, that get below `limit`.
pub(crate) fn needed_in_a_row(
    before: Weighted,
    weight: f64,
    limit: f64,
    least: u64,
) -> Option<u64> {
    let is_enough =
        |count: u64| by_chance(before, Weighted::of(Ratio { count, of: count }, weight)) <= limit;
    let mut enough = (0..16)
        .map(|doubling| least << doubling)
        .find(|&it| is_enough(it))?;
    let mut too_few = (enough / 2).max(least - 1);
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        *(if is_enough(middle) {
            &mut enough
        } else {
            &mut too_few
        }) = middle;
    }
    Some(enough)
}

fn ln_choose(n: f64, k: f64) -> f64 {
    libm::lgamma(n + 1.0) - libm::lgamma(k + 1.0) - libm::lgamma(n - k + 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weighted(count: u64, of: u64) -> Weighted {
        Weighted::of(Ratio { count, of }, 1.0)
    }

    #[test]
    fn fishers_test_gives_known_values() {
        // Each is a sum of hypergeometric terms, worked out with whole numbers.
        let cases = [
            ((0, 4), (4, 4), 1.0 / 70.0),
            ((1, 4), (3, 4), 17.0 / 70.0),
            ((1, 10), (11, 14), 0.0013797280926100418),
            ((0, 200), (5, 5), 1.0 / 2_872_408_791.0),
            ((50, 10_000), (15, 100), 4.01910724224425e-17),
        ];
        for (before, since, expected) in cases {
            let found = by_chance(weighted(before.0, before.1), weighted(since.0, since.1));
            assert!(
                (found / expected - 1.0).abs() < 1e-6,
                "{before:?} {since:?}: {found}"
            );
        }
    }

    #[test]
    fn a_rate_that_fell_is_no_evidence() {
        assert_eq!(by_chance(weighted(50, 100), weighted(2, 10)), 1.0);
    }

    #[test]
    fn five_responses_suffice_against_a_clean_baseline_of_200_at_any_width() {
        let needed = |of, shares| {
            needed_in_a_row(weighted(0, of), 1.0, limit(shares, weighted(0, of), 5), 5)
        };
        assert_eq!(needed(200, 20_000.0), Some(5));
        assert_eq!(needed(20, 40.0), Some(7));
        assert_eq!(needed(20, 20_000.0), Some(12));
    }
}
