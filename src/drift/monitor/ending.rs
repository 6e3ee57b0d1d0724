//! When a change is over, and what is remembered of it.

use super::{Ended, Episode, Monitor};
use crate::drift::judge::{Finding, Gauge, Period, Sign, Symptom};
use crate::drift::tally::{Mark, Position, Span};
use crate::drift::{Evidence, Ratio};
use crate::shape::ROOT;
use crate::shape::time::{DAY, HOUR, Timestamp, WEEK};

/// A change is over after at least this many unchanged responses.
const LEAST_UNCHANGED: u64 = 20;
/// And after enough that it would have shown seven times: missing it then is a 1 in 1,000 chance.
const EXPECTED_SHOWINGS: f64 = 7.0;
const DAYS_TO_LEARN: usize = 3;
const MAX_EPISODES: usize = 32;

/// What the latest spans say of an open finding.
struct Standing {
    since: Ratio,
    quiet_from: Option<Position>,
    /// Where the unchanged responses that end it begin.
    over_from: Option<Position>,
}

impl Monitor {
    /// Whether a change could end with no further call: by adoption, or as a pause runs out.
    pub fn may_end_with_time(&self, now: Timestamp) -> bool {
        let is_pausing = |finding: &Finding| {
            finding
                .quiet_from
                .is_some_and(|quiet| now.since(quiet.at) <= 2 * self.settings.window)
        };
        self.memory
            .findings
            .iter()
            .any(|finding| is_adopted(finding, now) || is_pausing(finding))
    }

    pub(super) fn end_findings(&mut self, now: Timestamp) -> Option<Ended> {
        self.forget_the_distant_past(now);
        if self.memory.findings.is_empty() {
            return None;
        }
        let period = self.period(now);
        let standings: Vec<_> = self
            .memory
            .findings
            .iter()
            .map(|finding| self.standing(&period, finding, now))
            .collect();
        let after_all = self.position_after_all(now);
        let memory = &mut self.memory;
        let mut ended = None;
        for (mut finding, standing) in std::mem::take(&mut memory.findings)
            .into_iter()
            .zip(standings)
        {
            let Some(end) = standing
                .over_from
                .or(is_adopted(&finding, now).then_some(after_all))
            else {
                finding.quiet_from = standing.quiet_from;
                let evidence = finding.change.evidence.map(|evidence| Evidence {
                    since: standing.since,
                    ..evidence
                });
                finding.change.evidence = evidence;
                if let Some(told) = memory
                    .told
                    .iter_mut()
                    .find(|told| told.symptoms.first() == Some(&finding.symptom))
                {
                    told.change.evidence = evidence;
                }
                memory.findings.push(finding);
                continue;
            };
            ended = ended.max(Some(if standing.over_from.is_some() {
                Ended::Stopped
            } else {
                Ended::Adopted
            }));
            if let Some(open) = memory.open.as_mut().filter(|_| finding.change.breaking) {
                open.time.end = open.time.end.max(end);
            }
            memory
                .floors
                .retain(|(symptom, _)| *symptom != finding.symptom);
            memory.floors.push((finding.symptom, end));
        }
        let is_warning = memory
            .findings
            .iter()
            .any(|finding| finding.change.breaking);
        match memory.open.take_if(|_| !is_warning) {
            Some(episode) if self.close_episode(episode.clone()) => Some(Ended::Learned),
            _ => ended,
        }
    }

    fn standing(&self, period: &Period, finding: &Finding, now: Timestamp) -> Standing {
        let history = &self.history;
        let spans = &period.spans[period.index_of(finding.start)..];
        let first = spans.first().map(|span| span.start);
        let gauge = Gauge::of(history, &finding.symptom).filter(|gauge| gauge.sign != Sign::Silent);
        let Some(gauge) = gauge.map(|gauge| Gauge {
            unless: self.stand_in_for(&finding.symptom),
            ..gauge
        }) else {
            return Standing {
                since: Ratio::default(),
                quiet_from: None,
                over_from: first,
            };
        };
        // All fresh responses count, not only those with the chance: a parent can go too.
        let fresh = |span: &Span, ratio: Ratio| match gauge.sign {
            Sign::Failing => ratio.of,
            sign if sign.is_sampled() => history.count(span, ROOT, Mark::Sampled),
            _ => history.responses(span),
        };
        let series: Vec<_> = spans
            .iter()
            .map(|&span| (gauge.measure(span), span))
            .collect();
        let since = series
            .iter()
            .fold(Ratio::default(), |sum, &(ratio, _)| sum + ratio);
        let quiet_from = series
            .iter()
            .rposition(|(ratio, _)| ratio.count > 0)
            .and_then(|last| spans.get(last + 1))
            .map(|span| span.start);
        let all_fresh: u64 = series.iter().map(|&(ratio, span)| fresh(span, ratio)).sum();
        let normal = finding
            .change
            .evidence
            .filter(|_| !self.is_forbidden(&finding.symptom))
            .map_or(0.0, |evidence| evidence.before.rate());

        let (mut tail, mut tail_fresh, mut over_from) = (Ratio::default(), 0, None);
        for (index, &(ratio, span)) in series.iter().enumerate().skip(1).rev() {
            (tail, tail_fresh) = (tail + ratio, tail_fresh + fresh(span, ratio));
            let rate = Ratio {
                count: since.count - tail.count,
                of: all_fresh - tail_fresh,
            }
            .rate()
            .max(self.settings.min_share)
            .max(1e-6);
            let expected = normal * tail.of as f64;
            let tolerated = (1.5 * expected
                + 2.0 * expected.sqrt()
                + tail_fresh as f64 * self.settings.min_share / 4.0)
                .min(tail_fresh as f64 * rate / 3.0);
            if tail.count as f64 > tolerated {
                if tail_fresh >= LEAST_UNCHANGED {
                    break;
                }
                continue;
            }
            // A pause must outlast a short change, or else the window.
            let last_changed = spans[index - 1].last;
            let has_paused = now.since(last_changed)
                >= last_changed
                    .since(finding.start.at)
                    .min(self.settings.window);
            if tail_fresh >= LEAST_UNCHANGED
                && tail_fresh as f64 * rate >= EXPECTED_SHOWINGS
                && has_paused
            {
                over_from = Some(span.start);
            }
        }
        Standing {
            since,
            quiet_from,
            over_from,
        }
    }

    /// Whether the episode was the one that makes its symptoms normal.
    fn close_episode(&mut self, episode: Episode) -> bool {
        let memory = &mut self.memory;
        memory.episodes.push(episode.clone());
        if memory.episodes.len() > MAX_EPISODES {
            memory.episodes.remove(0);
        }
        let recurs = |symptom: &&Symptom| {
            let with_it = || {
                memory
                    .episodes
                    .iter()
                    .filter(|episode| episode.symptoms.iter().any(|other| other.is_like(symptom)))
            };
            let mut days: Vec<_> = with_it().map(|episode| episode.time.start.at).collect();
            // Either side of midnight is not two days.
            days.dedup_by(|later, earlier| {
                later.floor(DAY) == earlier.floor(DAY) || later.since(*earlier) < 12 * HOUR
            });
            days.len() >= DAYS_TO_LEARN
                && with_it().all(|episode| !episode.probe_failed)
                && !symptom.sign.is_about_traffic()
        };
        let learned: Vec<_> = episode.symptoms.iter().filter(recurs).cloned().collect();
        let learned: Vec<_> = learned
            .into_iter()
            .filter(|symptom| !self.is_forbidden(symptom))
            .collect();
        self.memory.episodes.retain(|episode| {
            !episode
                .symptoms
                .iter()
                .all(|symptom| learned.iter().any(|other| other.is_like(symptom)))
        });
        self.memory.learned.extend(learned.iter().cloned());
        !learned.is_empty()
    }

    fn forget_the_distant_past(&mut self, now: Timestamp) {
        let Self {
            history, memory, ..
        } = self;
        let oldest = history
            .spans
            .first()
            .map(|span| span.start)
            .unwrap_or_default();
        memory.floors.retain(|&(_, floor)| floor > oldest);
        memory
            .episodes
            .retain(|episode| episode.time.end > oldest || episode.time.end.at + 4 * WEEK > now);
        // A learned variant that has stopped coming is a change again if it returns.
        memory.learned.retain(|symptom| {
            Gauge::of(history, symptom).is_some_and(|gauge| gauge.shows(&history.total))
        });
    }
}

fn is_adopted(finding: &Finding, now: Timestamp) -> bool {
    !finding.change.breaking && now.since(finding.start.at) >= DAY
}
