//! Opens a tool as release 0.1 stored it: its counts, its open changes and its decisions.

use std::time::Duration;

use super::open::Open;
use super::rules::Rule;
use super::{Known, Monitor, Named};
use crate::drift::history::Episode;
use crate::drift::judge::{Extent, Spell, Start};
use crate::drift::released::{self, Finding, ReleasedMemory, ReleasedTallies, Signed};
use crate::drift::symptom::Symptom;
use crate::drift::{Change, Evidence};
use crate::shape::time::{HOUR, Timestamp};
use crate::shape::{Path, Step};

/// An empty map was a missing entry.
fn named(old: &Signed) -> Named {
    match (old.symptom(), old.path.steps().last(), old.path.parent()) {
        (Symptom::Missing, Some(Step::AnyKey), Some(path)) => Named {
            path,
            symptom: Symptom::NoEntries,
        },
        (symptom, ..) => Named {
            path: old.path.clone(),
            symptom,
        },
    }
}

fn pair(named: &Named) -> (Path, Symptom) {
    (named.path.clone(), named.symptom)
}

fn open(change: &Change, symptoms: &[Signed], findings: &[Finding]) -> Option<Open> {
    let (main, includes) = symptoms.split_first()?;
    let finding = findings.iter().find(|finding| finding.symptom == *main)?;
    Some(Open {
        change: Change {
            evidence: change.evidence.or(finding.change.evidence),
            ..change.clone()
        },
        main: named(main),
        request: 0,
        includes: includes.iter().map(named).collect(),
        began: finding.start.at,
        opened: finding.start.at,
    })
}

fn rule(old: &released::Rule) -> Rule {
    Rule {
        is_retired: old.retired.is_some(),
        new_side: old.new_side.iter().map(named).collect(),
        old_side: old.old_side.iter().map(named).collect(),
        closed: open(&old.change, &old.new_side, &old.findings)
            .into_iter()
            .collect(),
        ..Rule::new(old.change.clone(), &old.by, old.at)
    }
}

impl Monitor {
    pub(super) fn migrate(&mut self, tallies: Option<&ReleasedTallies>, memory: ReleasedMemory) {
        let told = memory.told.iter();
        self.findings.open = told
            .filter_map(|it| open(&it.change, &it.symptoms, &memory.findings))
            .collect();
        self.findings.rules = memory.rules.iter().map(rule).collect();
        let episodes = memory.episodes.iter().map(|episode| Episode {
            time: episode.time.start.at..episode.time.end.at,
            symptoms: episode.symptoms.iter().map(|it| pair(&named(it))).collect(),
        });
        if let Some(tallies) = tallies {
            self.import(tallies, episodes.collect());
        }
        // The calls that opened a change may still be in the journal.
        for named in self
            .findings
            .open
            .iter()
            .flat_map(|open| open.includes.iter().chain([&open.main]))
        {
            self.known.history.intern(&named.path, self.known.clock);
        }
        self.index();
        for spell in self.known.spells.values_mut() {
            (spell.agents, spell.trace_ids) = (memory.agents.clone(), memory.trace_ids.clone());
            spell.probe_failed = memory.open.as_ref().is_some_and(|open| open.probe_failed);
        }
        let counted = self.findings.summary.changed_calls;
        self.summarize();
        self.findings.summary.changed_calls = counted;
        self.migrate_habits(&memory);
    }

    fn migrate_habits(&mut self, memory: &ReleasedMemory) {
        for episode in &memory.episodes {
            let (start, end) = (episode.time.start.at, episode.time.end.at);
            let start = Start {
                at: start,
                ..Start::default()
            };
            let mut spell = Spell::resumed(Evidence::default(), start, end, &self.settings);
            (spell.has_paged, spell.probe_failed) = (true, episode.probe_failed);
            for subject in Vec::from_iter(
                episode
                    .symptoms
                    .iter()
                    .filter_map(|it| self.subject_of(&named(it))),
            ) {
                self.known.habits.remember(subject, &spell, false, end);
            }
        }
        // How far these went was not kept. Each came and went on three days, so within a day.
        let extent = Extent {
            count: 1,
            seconds: 12 * 3600,
            share: 1.0,
        };
        for it in Vec::from_iter(
            memory
                .learned
                .iter()
                .filter_map(|it| self.subject_of(&named(it))),
        ) {
            self.known
                .habits
                .assume(it.node, it.symptom, extent, self.known.clock);
        }
    }

    /// Adds released sums to what is known. They are not judged.
    pub(super) fn import(&mut self, tallies: &ReleasedTallies, mut episodes: Vec<Episode>) {
        let (open, rules) = (&self.findings.open, &mut self.findings.rules);
        episodes.extend(open.iter().filter(|open| open.change.breaking).map(|open| {
            Episode {
                time: open.began..Timestamp::from_millis(i64::MAX),
                symptoms: [&open.main]
                    .into_iter()
                    .chain(&open.includes)
                    .map(pair)
                    .collect(),
            }
        }));
        let old_sides = rules.iter().flat_map(|rule| &rule.old_side);
        let watched = Vec::from_iter(
            old_sides
                .chain(open.iter().map(|open| &open.main))
                .map(pair),
        );
        let Known {
            history,
            timeline,
            rhythm,
            requests,
            clock,
            calls,
            responses,
            ..
        } = &mut self.known;
        for (mut period, shown) in history.import(tallies, &episodes, &watched) {
            let mut shown = shown.into_iter();
            for rule in rules.iter_mut() {
                rule.responses_without_old_side += period.responses;
                if shown.by_ref().take(rule.old_side.len()).sum::<u64>() > 0 {
                    (rule.old_last_seen, rule.responses_without_old_side) = (Some(period.to), 0);
                }
            }
            let changed = shown.zip(open).filter(|(_, open)| open.began <= period.to);
            let changed = changed.map(|(count, _)| count).max().unwrap_or(0);
            period.changed = changed.min(period.responses);
            self.findings.summary.changed_calls += changed;
            (*calls, *responses) = (*calls + period.calls, *responses + period.responses);
            *clock = period.to.max(*clock);
            timeline.insert(period);
        }
        for span in &tallies.spans {
            let hours = std::iter::successors(Some(span.start.at), |&at| Some(at + HOUR));
            hours
                .take_while(|&at| at < span.last)
                .for_each(|at| rhythm.note(None, at));
            rhythm.note(
                Some(span.last - Duration::from_secs(span.longest_gap.into())),
                span.last,
            );
        }
        let mut oldest_first = tallies.requests.clone();
        oldest_first.sort_unstable_by_key(|&(request, at)| (at, request));
        for (request, _) in oldest_first {
            requests.note(request, 0, 0, 0);
        }
    }
}
