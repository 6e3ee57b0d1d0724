//! Takes in the sums that release 0.1 stored, as the traits that are counted now.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{History, Period};
use crate::drift::released::{Mark, ReleasedTallies, Span};
use crate::drift::symptom::Symptom;
use crate::drift::traits::{Structure, Trait};
use crate::shape::time::Timestamp;
use crate::shape::{Link, NodeId, Path, ROOT, Type, TypeSet};

/// A time in which some symptoms were a change, and so are no part of the baseline.
pub(crate) struct Episode {
    pub time: Range<Timestamp>,
    pub symptoms: Vec<(Path, Symptom)>,
}

/// What one span counted at each node.
type Marks = BTreeMap<NodeId, Vec<(Mark, u64)>>;

impl History {
    /// Returns a period for each span, with how many of its responses showed each of `watched`.
    pub(crate) fn import(
        &mut self,
        tallies: &ReleasedTallies,
        episodes: &[Episode],
        watched: &[(Path, Symptom)],
    ) -> Vec<(Period, Vec<u64>)> {
        let first = tallies
            .spans
            .first()
            .map(|span| span.start.at)
            .unwrap_or_default();
        let mut nodes = vec![Some(ROOT)];
        for old in tallies.paths.descendants() {
            let parent = nodes[tallies.paths.parent(old) as usize];
            nodes.push(
                parent
                    .zip(tallies.paths.link(old))
                    .and_then(|(it, link)| self.child(it, link, first)),
            );
        }
        for map in tallies.maps.iter().filter_map(|&map| nodes[map as usize]) {
            self.nodes[map as usize].is_map = true;
        }
        let is_entry = |it| {
            self.tree.link(it) == Some(Link::AnyKey)
                && self.nodes[self.tree.parent(it) as usize].is_map
        };
        let folded = Vec::from_iter(
            self.nodes()
                .filter(|&it| self.tree.lineage(it).any(is_entry)),
        );
        let find = |list: &[(Path, Symptom)]| {
            Vec::from_iter(list.iter().map(|(path, it)| (self.tree.find(path), *it)))
        };
        let watched = find(watched);
        let episodes = Vec::from_iter(
            episodes
                .iter()
                .map(|it| (it.time.clone(), find(&it.symptoms))),
        );

        let mut periods: Vec<(Period, _)> = Vec::new();
        for span in &tallies.spans {
            let changed = episodes
                .iter()
                .filter(|(time, _)| time.contains(&span.start.at));
            let changed = Vec::from_iter(changed.flat_map(|(_, symptoms)| symptoms));
            if self.is_bucket_full(span.start.at) {
                let end = periods
                    .last()
                    .map_or(span.start.at, |(period, _)| period.to);
                self.close_bucket(
                    end,
                    span.start.at,
                    &Vec::from_iter(changed.iter().filter_map(|it| it.0)),
                );
            }
            self.open_bucket.1 += u64::from(span.calls);
            let mut marks = Marks::new();
            for (feature, &(old, mark)) in tallies.features.iter().enumerate() {
                if let (Some(node), count @ 1..) = (nodes[old as usize], span.count(feature)) {
                    marks.entry(node).or_default().push((mark, count));
                }
            }
            let mut counts = Vec::new();
            let mut shown = vec![0; watched.len()];
            for node in self.nodes() {
                for (class, count) in self
                    .traits_of(node, &marks)
                    .into_iter()
                    .filter(|it| it.1 > 0)
                {
                    let shows = |&(at, symptom): &(_, Symptom)| {
                        at == Some(node) && symptom.shown_by(class) == Some(true)
                    };
                    (watched.iter().zip(&mut shown))
                        .for_each(|(it, shown)| *shown += count * u64::from(shows(it)));
                    if let Some(fact) =
                        self.fact_in(node, class, changed.iter().any(|it| shows(it)))
                    {
                        counts.resize(self.facts.len(), 0);
                        counts[fact as usize] += count;
                    }
                }
            }
            self.entries_to_responses(&folded, &mut counts);
            self.counts
                .iter_mut()
                .zip(counts)
                .for_each(|(sum, count)| *sum += count);
            self.import_variants(tallies, span, &nodes, &marks);
            let period = Period {
                causes: Vec::new(),
                from: span.start.at,
                to: span.last,
                calls: span.calls.into(),
                responses: count(&marks, ROOT, Mark::Present),
                errors: count(&marks, ROOT, Mark::Failed),
                changed: 0,
                latencies: span.latencies.clone(),
            };
            periods.push((period, shown));
        }
        periods
    }

    fn traits_of(&self, node: NodeId, marks: &Marks) -> Vec<(Trait, u64)> {
        let parent = self.tree.parent(node);
        let present = count(marks, node, Mark::Present);
        let mut traits = self.structures_of(node, marks);
        if let Some(link) = self.tree.link(node) {
            let holders = count(marks, parent, Mark::Type(link.holder()));
            traits.push((Structure::ABSENT, holders.saturating_sub(present)));
        }
        let without_response = |flag| Trait::Structure(Structure::flagged(flag));
        for &(mark, times) in marks.get(&node).into_iter().flatten() {
            let class = match mark {
                Mark::Failed => without_response(Structure::FAILED),
                Mark::Unseen => without_response(Structure::UNSEEN),
                Mark::Truncated => without_response(Structure::TRUNCATED),
                Mark::RequestKind(kind) => Trait::RequestKind(kind as u16),
                Mark::Format(format) => Trait::Format(format),
                Mark::Word { meaning, spelling } => {
                    let (meaning, spelling) = (meaning as u16, spelling as u16);
                    let is_second = self
                        .first_spelling(node, meaning)
                        .is_some_and(|first| first != spelling);
                    traits.extend(is_second.then_some((Trait::Respelled, times)));
                    Trait::Word { meaning, spelling }
                }
                Mark::ManyWords => Trait::ManyWords,
                Mark::Magnitude(size) => Trait::Magnitude(size),
                Mark::Length(length) => Trait::Length(length as u16),
                Mark::Varied => Trait::Repeated(false),
                Mark::Repeated | Mark::Stuck => Trait::Repeated(true),
                Mark::Kind(kind) => Trait::Kind(kind as u16),
                Mark::InKind(kind) => {
                    let lacked = count(marks, parent, Mark::Kind(kind)).saturating_sub(times);
                    traits.push((
                        Trait::InKind {
                            kind: kind as u16,
                            had: false,
                        },
                        lacked,
                    ));
                    Trait::InKind {
                        kind: kind as u16,
                        had: true,
                    }
                }
                _ => continue,
            };
            traits.push((class, times));
        }
        traits
    }

    /// Types and flags were summed one by one. Lays the responses in a row, each type after the
    /// last, so that types share a response only where they must have.
    fn structures_of(&self, node: NodeId, marks: &Marks) -> Vec<(Trait, u64)> {
        let present = count(marks, node, Mark::Present);
        let mut layers: Vec<(Range<u64>, Structure)> = Vec::new();
        let mut end = 0;
        for &(mark, times) in marks.get(&node).into_iter().flatten() {
            let (types, flags) = match mark {
                Mark::Type(kind) if kind != Type::Text => (kind.into(), 0),
                Mark::Text(kind) => (Type::Text.into(), kind.flag()),
                _ => continue,
            };
            end = present.min(end + times);
            let start = end.saturating_sub(times);
            layers.push((start..end, Structure { types, flags }));
            if let Some(entry) = self
                .tree
                .child(node, Link::AnyKey)
                .filter(|_| mark == Mark::Type(Type::Object))
            {
                // How often a learned map was empty is not known, so it is taken to be common.
                let unknown = if self.nodes[node as usize].is_map {
                    times / 2
                } else {
                    0
                };
                let empty = times
                    .saturating_sub(count(marks, entry, Mark::Present))
                    .max(unknown);
                layers.push((start..start + empty, Structure::flagged(Structure::NO_KEYS)));
            }
        }
        let partial = count(marks, node, Mark::Partial) * u64::from(self.tree.key(node).is_some());
        layers.push((0..partial.min(end), Structure::flagged(Structure::PARTIAL)));
        let mut edges = Vec::from_iter(
            layers
                .iter()
                .flat_map(|(range, _)| [range.start, range.end]),
        );
        edges.sort_unstable();
        let between = |edges: &[u64]| {
            let here = layers.iter().filter(|(range, _)| range.contains(&edges[0]));
            let merged = here.fold(Structure::default(), |sum, (_, it)| Structure {
                types: sum.types.union(it.types),
                flags: sum.flags | it.flags,
            });
            (Trait::Structure(merged), edges[1] - edges[0])
        };
        edges.windows(2).map(between).collect()
    }

    fn import_variants(
        &mut self,
        tallies: &ReleasedTallies,
        span: &Span,
        nodes: &[Option<NodeId>],
        marks: &Marks,
    ) {
        for (fingerprint, bits) in &tallies.variants {
            let calls @ 1.. = count(
                marks,
                ROOT,
                Mark::Shape(std::array::from_fn(|i| fingerprint[i])),
            ) else {
                continue;
            };
            let has = |feature: usize| {
                bits.get(feature / 64)
                    .is_some_and(|word| word >> (feature % 64) & 1 == 1)
            };
            let mut shape = BTreeMap::<NodeId, Structure>::new();
            for (_, &(old, mark)) in tallies
                .features
                .iter()
                .enumerate()
                .filter(|&(it, _)| has(it))
            {
                match (nodes[old as usize], mark) {
                    (Some(node), Mark::Type(kind)) => {
                        TypeSet::insert(&mut shape.entry(node).or_default().types, kind)
                    }
                    (Some(node), Mark::Text(kind)) => {
                        shape.entry(node).or_default().flags = kind.flag()
                    }
                    _ => {}
                }
            }
            let place = self.admit(&Vec::from_iter(shape), span.start.at);
            let variant = self.variant_at(place);
            (variant.calls, variant.last_seen) =
                (variant.calls + calls, variant.last_seen.max(span.last));
        }
    }
}

fn count(marks: &Marks, node: NodeId, wanted: Mark) -> u64 {
    let here = marks.get(&node).into_iter().flatten();
    here.filter(|(mark, _)| *mark == wanted)
        .map(|(_, count)| count)
        .sum()
}
