//! Asks whether callers, rather than the provider, explain a symptom.
//!
//! They do when one of them repeats a request, when they ask for new things, and when a list's
//! mix of record kinds shifts.

use foldhash::HashSet;

use super::{Gauge, Period, Sign, Split, odds};
use crate::drift::history::History;
use crate::drift::tally::{Mark, Witness};
use crate::drift::{Evidence, Ratio, ToolSettings};
use crate::shape::{Link, ROOT};

/// A repeat of a request counts this much of a new one.
const REPEAT_WEIGHT: f64 = 0.2;
/// New kinds of request or record have displaced the old after this many with next to no old one.
const DISPLACING: u64 = 20;

pub enum Cause {
    Provider,
    Callers,
    /// Too few of the responses were independent.
    Chance,
}

pub fn cause(
    gauge: Gauge,
    period: &Period,
    split: &Split,
    evidence: Evidence,
    settings: &ToolSettings,
) -> Cause {
    let history = period.history;
    let since = history
        .witnesses
        .iter()
        .filter(|witness| witness.at >= split.start.at);
    let (changed, unchanged): (Vec<_>, Vec<_>) =
        since.partition(|witness| gauge.shows(&witness.features));
    let was_asked_before = |witness: &&Witness| {
        witness
            .request
            .and_then(|request| history.requests.get(&request))
            .is_some_and(|&first| first < split.start.at)
    };
    // A request that was made before, when no response looked like this, now has a new answer.
    if evidence.before.count == 0
        && gauge.sign != Sign::Stuck
        && changed.iter().any(was_asked_before)
    {
        return Cause::Provider;
    }
    let benefit = 1.0 / odds::caution(gauge, &split.before);
    let is_significant =
        |evidence| odds::strength(gauge.sign, evidence, settings, benefit).is_some();
    if gauge.sign == Sign::Failing {
        return if is_significant(evidence) {
            Cause::Provider
        } else {
            Cause::Chance
        };
    }
    if !is_significant(without_repeats(gauge, split, evidence, &changed))
        || had_such_bursts(gauge, period, split, evidence)
    {
        return Cause::Chance;
    }
    if is_shift_in_record_kinds(gauge, split, evidence) {
        return if gauge.sign.is_additive() {
            Cause::Callers
        } else {
            Cause::Chance
        };
    }
    // If the provider had changed, it would be luck that no known request met the change.
    let had_the_chance = unchanged
        .iter()
        .filter(|witness| gauge.measure(&witness.features).of > 0);
    let (kept_answers, other_new): (Vec<&&Witness>, Vec<_>) =
        had_the_chance.partition(|witness| was_asked_before(witness));
    let new = (changed.len() + other_new.len()) as u64;
    let luck = Ratio {
        count: new,
        of: new + kept_answers.len() as u64,
    }
    .rate()
    .powi(changed.len() as i32);
    let only_new_requests = changed
        .iter()
        .all(|witness| witness.request.is_some() && !was_asked_before(witness));
    let is_confined = only_new_requests && luck < 0.25;
    let by_kind = within_request_kinds(history, split, evidence, &changed);
    if is_confined || by_kind.is_some_and(|within| !is_significant(within)) {
        Cause::Callers
    } else {
        Cause::Provider
    }
}

/// The evidence, scaled down to about as many independent responses as it holds.
fn without_repeats(
    Gauge { history, sign, .. }: Gauge,
    split: &Split,
    evidence: Evidence,
    changed: &[&Witness],
) -> Evidence {
    let echoes = Ratio {
        count: history.count(&split.before, ROOT, Mark::Echo),
        of: history.count(&split.before, ROOT, Mark::Sampled),
    };
    // A tool that always answers the same says nothing of how callers repeat themselves.
    // Values differ from record to record, so for them it must be very nearly always.
    let is_constant = if sign.is_sampled() {
        echoes.of - echoes.count <= 4 + echoes.of / 100 && echoes.rate() > 0.9
    } else {
        echoes.rate() > 0.9
    };
    let echoes = if is_constant { 0.0 } else { echoes.rate() };
    let distinct = changed
        .iter()
        .map(|witness| {
            (
                witness.request,
                witness.request.is_none().then_some(witness.content),
            )
        })
        .collect::<HashSet<_>>()
        .len();
    let repeats = changed.len() - distinct;
    let repeat_weight = if changed.iter().all(|witness| witness.request.is_some()) {
        REPEAT_WEIGHT
    } else if odds::of_so_many_repeats(distinct, repeats, echoes) < 1e-3 {
        // Callers never repeated themselves this much, so the sameness is the provider's.
        1.0
    } else {
        0.0
    };
    let witnessed = changed.len() as f64;
    let independent = if repeats == 0 {
        1.0
    } else {
        (distinct as f64 + repeats as f64 * repeat_weight) / witnessed
    };
    // Responses that left no witness repeat each other at least as often as callers usually do.
    let coverage = (witnessed / evidence.since.count as f64).min(1.0);
    let independent = coverage * independent + (1.0 - coverage) * independent.min(1.0 - echoes);
    let scaled = |ratio: Ratio, by: f64| Ratio {
        count: (ratio.count as f64 * by).round() as u64,
        of: (ratio.of as f64 * by).round() as u64,
    };
    let Evidence { before, since } = evidence;
    if before.count > 0 {
        let clumping = (1.0 - echoes) / (1.0 + echoes);
        let before = scaled(before, clumping);
        return Evidence {
            before: Ratio {
                count: before.count.max(1),
                ..before
            },
            since: scaled(since, clumping.min(independent)),
        };
    }
    let count = scaled(since, independent).count;
    let unchanged = scaled(
        since
            - Ratio {
                count: since.count,
                of: since.count,
            },
        1.0 - echoes,
    )
    .of;
    Evidence {
        before: scaled(before, 1.0 - echoes),
        since: Ratio {
            count,
            of: count + unchanged,
        },
    }
}

/// Whether the baseline has had stretches much like this one, as when a nightly job runs.
fn had_such_bursts(gauge: Gauge, period: &Period, split: &Split, evidence: Evidence) -> bool {
    let (was, is) = (evidence.before.rate(), evidence.since.rate());
    let earlier = period.spans[..split.index]
        .iter()
        .filter(|span| span.last <= period.window_start);
    // A rise that never fell back is the start of this one.
    let ended = earlier
        .rev()
        .map(|&span| gauge.measure(span))
        .skip_while(|ratio| ratio.of == 0 || ratio.rate() > was || (ratio.of as f64) * is < 5.0);
    let is_burst = |ratio: &Ratio| ratio.count >= 10 && ratio.rate() >= (was + is) / 2.0;
    evidence.before.count > 0 && ended.filter(is_burst).count() >= 2
}

/// Whether some kinds of record, in a list that the path lies in, became common enough to
/// account for the symptom. A field lost from a known kind is a symptom of its own.
fn is_shift_in_record_kinds(gauge: Gauge, split: &Split, evidence: Evidence) -> bool {
    let history = gauge.history;
    if matches!(
        gauge.sign,
        Sign::MissingInKind(_) | Sign::Respelled | Sign::Word(_)
    ) {
        return false;
    }
    let sampled = |counts| history.count(counts, ROOT, Mark::Sampled).max(1) as f64;
    let chances = if gauge.sign.is_sampled() {
        sampled(&split.since)
    } else {
        history.responses(&split.since) as f64
    };
    let mut lists = history
        .tree
        .lineage(gauge.node)
        .skip(1)
        .filter(|&node| history.tree.link(node) == Some(Link::Each));
    lists.any(|list| {
        let (mut excess, mut known, mut new) = (0.0, 0, 0);
        for (mark, count) in history
            .marks(&split.since, list)
            .filter(|(mark, _)| matches!(mark, Mark::Kind(_)))
        {
            let earlier = history.count(&split.before, list, mark);
            let (was, is) = (
                earlier as f64 / sampled(&split.before),
                count as f64 / sampled(&split.since),
            );
            excess += if is >= 2.0 * was { is - was } else { 0.0 };
            *(if earlier > 0 { &mut known } else { &mut new }) += count;
        }
        let kinds = |counts: &[u64]| {
            history
                .marks(counts, list)
                .filter(|(mark, _)| matches!(mark, Mark::Kind(_)))
                .count()
        };
        // What only some kinds of record have is judged within each kind.
        if gauge.sign == Sign::Missing
            && evidence.before.rate() > odds::COMMON
            && history.tree.parent(gauge.node) == list
            && kinds(&split.before) > 1
        {
            return true;
        }
        // With fewer kinds of record, what told them apart no longer varies.
        if gauge.sign == Sign::Stuck {
            return kinds(&split.since) < kinds(&split.before);
        }
        kinds(&split.before) > 0
            && !has_displaced(new, known)
            && excess >= 0.5 * evidence.since.count as f64 / chances
    })
}

fn has_displaced(new: u64, old: u64) -> bool {
    new >= DISPLACING && old * 20 <= new
}

/// The evidence among only the kinds of request that show the symptom. `None` if they are not
/// known, or are new kinds that took the place of the old.
fn within_request_kinds(
    history: &History,
    split: &Split,
    evidence: Evidence,
    changed: &[&Witness],
) -> Option<Evidence> {
    let is_kind = |mark: &Mark| matches!(mark, Mark::RequestKind(_));
    let kind_of = |witness: &&Witness| {
        history
            .marks(&witness.features, ROOT)
            .map(|(mark, _)| mark)
            .find(is_kind)
    };
    let kinds: HashSet<_> = changed.iter().map(kind_of).collect::<Option<_>>()?;
    let calls = |counts: &[u64]| {
        kinds
            .iter()
            .map(|&kind| history.count(counts, ROOT, kind))
            .sum::<u64>()
    };
    let (before, since) = (calls(&split.before), calls(&split.since));
    let had_kinds = history
        .marks(&split.before, ROOT)
        .any(|(mark, _)| is_kind(&mark));
    let others = history.responses(&split.since).saturating_sub(since);
    if kinds.is_empty()
        || !had_kinds
        || (evidence.before.count == 0 && has_displaced(since, others))
    {
        return None;
    }
    let within = |ratio: Ratio, calls: u64| Ratio {
        count: ratio.count.min(calls),
        of: ratio.of.min(calls),
    };
    Some(Evidence {
        before: within(evidence.before, before),
        since: within(evidence.since, since),
    })
}
