//! Whether chance could explain a rate, and how much evidence each kind of rise needs.

use super::{Gauge, Sign};

use crate::drift::{Evidence, Ratio, ToolSettings};

/// A baseline with fewer chances than this supports no conclusion.
pub const LEAST_CHANCES: u64 = 20;

const ODDS_IF_NEVER_SEEN: f64 = 1e-4;
const ODDS_IF_KNOWN: f64 = 1e-7;
/// Up to this rate, something that the baseline knows is an oddity that no caller expects.
const ODDITY: f64 = 0.002;
/// Above this rate callers must already cope with it, so only its taking over is news.
pub const COMMON: f64 = 0.05;
/// Above this rate it is the rule, and even its taking over is no news.
pub const USUAL: f64 = 2.0 / 3.0;

/// The most by which an irregular tool's evidence must beat the usual odds.
const MOST_CAUTION: f64 = 50.0;

/// How many times less likely by chance a change must be, given the `baseline`. A tool with
/// many optional or nullable paths surely has rare variants that have not come yet.
pub fn caution(Gauge { history, node, .. }: Gauge, baseline: &[u64]) -> f64 {
    let is_irregular = |&node: &_| {
        let types = history.types(baseline, node).count();
        types > 1 || types == 1 && Gauge::new(history, node, Sign::Missing).shows(baseline)
    };
    let irregular = history.tree.descendants().filter(is_irregular).count();
    let caution = (1.0 + irregular as f64 / 2.0).min(MOST_CAUTION);
    // Most of them hide in the parts that only some responses have.
    let is_in_every_response = history.holders(baseline, node) == history.responses(baseline);
    if is_in_every_response {
        caution.sqrt()
    } else {
        caution
    }
}

/// The chance that `distinct` calls bring at least so many `repeats`, if any call is repeated
/// with the chance `again`.
pub fn of_so_many_repeats(distinct: usize, repeats: usize, again: f64) -> f64 {
    let trials = (distinct + repeats).saturating_sub(1) as f64;
    let with = |fresh: f64| {
        ln_choose(trials, fresh).exp() * (1.0 - again).powf(fresh) * again.powf(trials - fresh)
    };
    (0..distinct).map(|fresh| with(fresh as f64)).sum()
}

fn ln_choose(n: f64, k: f64) -> f64 {
    libm::lgamma(n + 1.0) - libm::lgamma(k + 1.0) - libm::lgamma(n - k + 1.0)
}

/// How far the evidence is past what `sign` needs, as the logarithm of a ratio of odds.
/// `None` if it falls short. `benefit` multiplies the odds that count as more than chance.
pub fn strength(
    sign: Sign,
    evidence: Evidence,
    settings: &ToolSettings,
    benefit: f64,
) -> Option<f64> {
    let needed = odds_needed(sign, evidence, settings)? * benefit;
    Some(needed.ln() - ln_tail(evidence.before, evidence.since)).filter(|&margin| margin >= 0.0)
}

/// `None` if the effect is too small or too thinly seen to matter, whatever its odds.
fn odds_needed(
    sign: Sign,
    Evidence { before, since }: Evidence,
    settings: &ToolSettings,
) -> Option<f64> {
    let least = u64::from(settings.min_changed.max(1));
    let (was, is) = (before.rate(), since.rate());
    if before.of < LEAST_CHANCES || since.count < least || is < settings.min_share {
        return None;
    }
    // Each time that a known thing appears is one more trial that it might pass by luck.
    let if_known = ODDS_IF_KNOWN / (1.0 + before.count as f64 / 10.0);
    let (matters, odds) = match sign {
        Sign::Failing => (
            since.count >= 2 * least && is >= (3.0 * was).min(was + 0.5) && is >= was + 0.1,
            if_known,
        ),
        Sign::Capped(_) => (
            since.count >= 4 * least && since.count == since.of && was <= 0.3,
            if_known,
        ),
        Sign::Stuck => (since.count == since.of && was <= COMMON, ODDS_IF_NEVER_SEEN),
        // Whoever asks for fewer than five responses must accept the odds that so few can give.
        _ if before.count == 0 => (true, ODDS_IF_NEVER_SEEN.powf(least.min(5) as f64 / 5.0)),
        _ if sign.is_additive() => return None,
        _ if was <= ODDITY => (is >= 20.0 * was, if_known),
        Sign::Above(_) | Sign::Below(_) if was > 0.01 => return None,
        _ if was <= COMMON => (
            since.count >= 2 * least && is >= 3.0 * was && is >= was + 0.2,
            if_known,
        ),
        _ if since.count < 20 * least => (
            since.count >= 4 * least && is >= 3.0 * was && is >= 0.95,
            if_known,
        ),
        _ => (
            is >= (3.0 * was).max(was + 0.5)
                || is >= 0.95 && is >= 3.0 * was
                || is >= 0.99 && was <= USUAL,
            if_known,
        ),
    };
    matters.then_some(odds)
}

/// The logarithm of Fisher's exact test, one-sided: the chance of so many of the occurrences
/// falling after the change point if the rate never changed.
fn ln_tail(before: Ratio, since: Ratio) -> f64 {
    let [all, hits, draws, mut drawn] = [
        before.of + since.of,
        before.count + since.count,
        since.of,
        since.count,
    ]
    .map(|count| count as f64);
    let ln_first =
        ln_choose(hits, drawn) + ln_choose(all - hits, draws - drawn) - ln_choose(all, draws);
    let (mut sum, mut term) = (1.0, 1.0);
    // The rate has at least tripled, so the terms fall quickly.
    while term > 1e-6 * sum && sum < 1e12 && drawn < hits.min(draws) {
        term *=
            (hits - drawn) * (draws - drawn) / ((drawn + 1.0) * (all - hits - draws + drawn + 1.0));
        sum += term;
        drawn += 1.0;
    }
    ln_first + sum.ln()
}
