//! Reads a batch call by call: finds each path's node, counts the call, and has it judged.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::names::Aliases;
use super::{Closed, Known, Monitor};
use crate::drift::delta::{Batch, Call, Detail, Part};
use crate::drift::history::{History, Request};
use crate::drift::judge::Response;
use crate::drift::thresholds::{LATE, LONGEST_BURST, UNLIKELY_REPEATS};
use crate::drift::traits::{Answer, LabelId, Structure, Trait};
use crate::shape::time::Timestamp;
use crate::shape::{Link, NodeId, ROOT};

/// A moment at which the open changes became others.
pub(crate) struct Turn {
    pub at: Timestamp,
    pub closed: Option<Closed>,
}

/// How far a part of a delta has been read.
pub(crate) struct Reader<'a> {
    part: &'a Part,
    /// The calls that have been read, and the place of the one that was looked at last.
    pub calls: usize,
    pub place: usize,
    details_read: usize,
    /// What the history calls each of the counter's nodes, once that is known, and whether it
    /// lies in a map whose keys the counter told apart.
    nodes: Vec<Option<Option<(NodeId, bool)>>>,
    /// The place and the id of each shape's variant, once that is known.
    variants: Vec<(usize, u32)>,
    aliases: Option<Aliases>,
}

/// The response before this one.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Previous {
    variant: u32,
    content: u32,
    request: u32,
    /// How many responses in a row were echoes of the one before.
    echoes: u32,
    /// The most that there were in a run that has ended.
    most_echoes: u32,
    /// Whether the last sample showed an open change.
    pub was_changed: bool,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(part: &'a Part) -> Self {
        Self {
            part,
            calls: 0,
            place: 0,
            details_read: 0,
            nodes: Vec::new(),
            variants: Vec::new(),
            aliases: None,
        }
    }

    fn forget_nodes(&mut self) {
        (self.nodes, self.variants) = Default::default();
    }

    fn node(
        &mut self,
        batch: &Batch,
        id: NodeId,
        history: &mut History,
        at: Timestamp,
    ) -> Option<(NodeId, bool)> {
        if let Some(&Some(known)) = self.nodes.get(id as usize) {
            return known;
        }
        let place = batch.ids.binary_search(&id).ok()? as NodeId;
        let node = match batch.paths.link(place) {
            None => Some((ROOT, false)),
            Some(link) => {
                let parent = batch.ids[batch.paths.parent(place) as usize];
                self.node(batch, parent, history, at)
                    .and_then(|(parent, is_folded)| {
                        let alias = batch.paths.key(place).zip(self.aliases.as_ref());
                        let alias = alias.and_then(|(key, aliases)| aliases.get(key));
                        let link = alias.map_or(link, |key| Link::Key(key));
                        let node = history.child(parent, link, at)?;
                        Some((node, is_folded || history.tree.link(node) != Some(link)))
                    })
            }
        };
        self.nodes
            .resize(batch.ids[batch.ids.len() - 1] as usize + 1, None);
        self.nodes[id as usize] = Some(node);
        node
    }
}

impl Monitor {
    /// Reads on until the open changes become others. `None` at the end.
    pub(crate) fn read(&mut self, reader: &mut Reader) -> Option<Turn> {
        let batch = match reader.part {
            Part::Calls(batch) => batch,
            Part::Released(tallies) => {
                self.import(tallies, Vec::new());
                return None;
            }
        };
        reader
            .aliases
            .get_or_insert_with(|| self.aliases_for(batch));
        let mut turn = None;
        while let (None, Some(call)) = (&turn, batch.calls.get(reader.calls)) {
            reader.place = reader.calls;
            turn = self.adopt(call.at).or_else(|| {
                reader.calls += 1;
                self.read_call(batch, call, reader)
            });
        }
        self.known.lag = batch.lag;
        self.known.history.flush();
        turn
    }

    #[inline]
    fn read_call(&mut self, batch: &Batch, call: &Call, reader: &mut Reader) -> Option<Turn> {
        let is_behind = call.at + LATE < self.known.clock;
        let is_backfill = is_behind && call.is_late;
        let mut closed = None;
        if !is_backfill {
            closed = self.move_clock(call.at, is_behind, reader);
        }
        let now = self.known.clock;
        let place = self.variant_of(batch, call, reader);
        let variant = self.known.history.variant_at(place);
        let (shape, variant) = (Arc::clone(&variant.paths), variant.id);
        let root = shape[ROOT as usize];

        let Known {
            requests,
            calls,
            responses,
            previous,
            ..
        } = &mut self.known;
        let has_request = call.request != 0 && !is_backfill;
        let earlier =
            has_request.then(|| requests.note(call.request, *calls, variant, call.content));
        let mut response = Response {
            at: now,
            serial: *calls,
            responses_before: *responses,
            shape: &shape,
            variant,
            previous_variant: previous.variant,
            is_sampled: call.is_sampled,
            request: call.request,
            request_kind: call.request_kind,
            earlier: earlier.flatten(),
            weight: 1,
            ..Response::default()
        };
        let mut answer = Answer::Different;
        if root.is_present() {
            answer = previous.compare(call, variant);
            response.weight = previous.weight(self.review.echo_rate);
        }
        let mut error = None;
        let traits;
        if call.has_detail {
            let (detail, rest) =
                postcard::take_from_bytes::<Detail>(&batch.details[reader.details_read..]).ok()?;
            reader.details_read = batch.details.len() - rest.len();
            error = detail.error;
            (response.agent, response.trace_id) = (detail.agent, detail.trace_id);
            for (id, label) in detail.names {
                self.known.labels.learn_name(id, label);
            }
            traits = self.with_nodes(
                whole_response(call, answer, response.earlier),
                &detail.traits,
                reader,
            );
            response.traits = &traits;
        }

        let has_news = !is_backfill && self.follow(place, &mut response, answer, &mut closed);
        if is_backfill {
            self.count(place, &response, &[]);
        }
        let has_failed = root.has(Structure::FAILED);
        let has_news = self.note_first_calls(has_failed) || has_news;
        let is_changed = !is_backfill && self.note_changed(&response);
        let Known {
            timeline,
            calls,
            responses,
            ..
        } = &mut self.known;
        (*calls, *responses) = (*calls + 1, *responses + u64::from(root.is_present()));
        let period = timeline.period_for(call.at, now, self.settings.window);
        period.calls += 1;
        period.responses += u64::from(root.is_present());
        if has_failed {
            period.count_error(error);
        }
        period.changed += u64::from(is_changed && root.is_present());
        call.latency_ms
            .into_iter()
            .for_each(|it| period.latencies.record(it));
        (has_news || closed.is_some()).then(|| {
            self.summarize();
            Turn { at: now, closed }
        })
    }

    /// Brings the tool to the time of a call. One that `is_behind` says that the clock was wrong.
    #[inline]
    fn move_clock(
        &mut self,
        at: Timestamp,
        is_behind: bool,
        reader: &mut Reader,
    ) -> Option<Closed> {
        let before = self.last_call();
        let now = before
            .filter(|_| !is_behind)
            .map_or(at, |before| before.max(at));
        let mut closed = self.end_silence();
        self.known.clock = now;
        self.known
            .rhythm
            .note(before.filter(|_| closed.is_none()), now);
        let mut needs_rebuild = self.known.history.learn_maps();
        if self.known.history.is_bucket_full(now) {
            let pinned = self.pinned();
            self.known
                .history
                .close_bucket(before.unwrap_or(now), now, &pinned);
            self.known.habits.forget_old(now);
            self.forget_stalled_spells();
            self.review_soon();
            needs_rebuild |= self.known.history.has_much_to_forget();
        }
        if needs_rebuild {
            let open = self.findings.open.len();
            self.rebuild();
            reader.forget_nodes();
            closed = closed.max((self.findings.open.len() < open).then_some(Closed::Folded));
        }
        closed
    }

    /// The place of the call's shape among the history's variants.
    #[inline]
    fn variant_of(&mut self, batch: &Batch, call: &Call, reader: &mut Reader) -> usize {
        let (history, at) = (&mut self.known.history, self.known.clock);
        if let Some(&(place, id)) = reader.variants.get(call.shape as usize)
            && history
                .variants()
                .get(place)
                .is_some_and(|variant| variant.id == id)
        {
            return place;
        }
        let nodes = history.nodes();
        let with_node = |&(id, found): &(NodeId, Structure)| {
            Some((reader.node(batch, id, history, at)?.0, found))
        };
        let shape = Vec::from_iter(
            batch.shapes[call.shape as usize]
                .iter()
                .filter_map(with_node),
        );
        let place = history.admit(&shape, at);
        reader.variants.resize(batch.shapes.len(), (0, 0));
        reader.variants[call.shape as usize] = (place, history.variants()[place].id);
        if history.nodes() != nodes {
            self.index_overrides();
        }
        place
    }

    /// Adds a sample's traits under the history's nodes, and those that follow from the history.
    fn with_nodes(
        &mut self,
        mut traits: Vec<(NodeId, Trait)>,
        sampled: &[(NodeId, Trait)],
        reader: &Reader,
    ) -> Vec<(NodeId, Trait)> {
        let Known {
            history, labels, ..
        } = &mut self.known;
        // The labels found in each string or text. `None` if it had too many.
        let mut found: Vec<(NodeId, Option<Vec<LabelId>>)> = Vec::new();
        traits.reserve(sampled.len());
        let (mut kinds, mut folded) = (Vec::new(), foldhash::HashSet::default());
        for &(id, class) in sampled {
            let Some(&Some(Some((node, is_folded)))) = reader.nodes.get(id as usize) else {
                continue;
            };
            if is_folded && (class.compares_values() || !folded.insert((node, class))) {
                continue;
            }
            let is_string = matches!(class, Trait::Format(_) | Trait::Form(_)) && !is_folded;
            if is_string && found.last().is_none_or(|(last, _)| *last != node) {
                found.push((node, Some(Vec::new())));
            }
            match (class, found.last_mut()) {
                (Trait::Label { id, .. }, Some((_, ids))) => {
                    ids.iter_mut().for_each(|ids| ids.push(id))
                }
                (Trait::ManyLabels, Some((_, ids))) => *ids = None,
                _ => traits.push((node, class)),
            }
            match class {
                Trait::Word { meaning, spelling }
                    if history
                        .first_spelling(node, meaning)
                        .is_some_and(|it| it != spelling) =>
                {
                    traits.push((node, Trait::Respelled));
                }
                Trait::Kind(kind) => kinds.push((node, kind)),
                _ => {}
            }
        }
        for (node, ids) in found
            .into_iter()
            .filter_map(|(node, ids)| Some((node, ids?)))
        {
            let listed = self.expected.labels(node);
            if !(ids.is_empty() && listed.is_empty() && history.labels(node).next().is_none()) {
                traits.extend(
                    labels
                        .judge(history, node, &ids, listed)
                        .map(|class| (node, class)),
                );
            }
        }
        traits.sort_by_key(|&(node, _)| node);
        let mut lacking = Vec::new();
        for (record, kind) in kinds {
            let had = Trait::InKind { kind, had: true };
            let has = |field| {
                Response {
                    traits: &traits,
                    ..Response::default()
                }
                .traits_at(field)
                .any(|it| it == had)
            };
            // A counter that has met only one kind says nothing of its fields.
            if history.children(record).any(has) {
                let lacks =
                    |&field: &NodeId| !has(field) && history.count(field, |it| it == had) > 0;
                lacking.extend(
                    history
                        .fields(record)
                        .filter(lacks)
                        .map(|it| (it, Trait::InKind { kind, had: false })),
                );
            }
        }
        if !lacking.is_empty() {
            traits.extend(lacking);
            traits.sort_by_key(|&(node, _)| node);
        }
        traits
    }
}

/// The traits that a sample has by comparison with other responses.
fn whole_response(call: &Call, answer: Answer, earlier: Option<Request>) -> Vec<(NodeId, Trait)> {
    let traits = [
        Some(Trait::Answer(answer)),
        earlier.map(|earlier| Trait::Frozen(earlier.content == call.content)),
        (call.request_kind != 0).then_some(Trait::RequestKind(call.request_kind)),
    ];
    traits
        .into_iter()
        .flatten()
        .filter(|_| call.is_sampled)
        .map(|class| (ROOT, class))
        .collect()
}

impl Previous {
    #[inline]
    fn compare(&mut self, call: &Call, variant: u32) -> Answer {
        let answer = match (self.content == call.content, self.request == call.request) {
            (false, _) => Answer::Different,
            (true, true) => Answer::Echo,
            (true, false) => Answer::Same,
        };
        (self.variant, self.content, self.request) = (variant, call.content, call.request);
        self.echoes = if answer == Answer::Echo {
            self.echoes.saturating_add(1)
        } else {
            self.most_echoes = self.most_echoes.max(self.echoes);
            0
        };
        answer
    }

    /// An echo is a caller's repeat and counts for nothing, until there are more in a row than
    /// callers ever send. Then they all count.
    #[inline]
    fn weight(&self, echo_rate: f64) -> u64 {
        if self.echoes == 0 {
            return 1;
        }
        let too_many = (UNLIKELY_REPEATS.ln() / echo_rate.ln()).ceil().max(1.0) as u32;
        // The runs of a tool that always answers the same are no caller's bursts.
        let bursts = self.most_echoes * u32::from(echo_rate > 0.0);
        let too_many = too_many.max(2 * bursts.min(LONGEST_BURST / 2));
        match self.echoes.cmp(&too_many) {
            std::cmp::Ordering::Less => 0,
            std::cmp::Ordering::Equal => too_many.into(),
            std::cmp::Ordering::Greater => 1,
        }
    }
}
