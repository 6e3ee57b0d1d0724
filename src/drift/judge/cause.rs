//! Was it the provider? Callers also change what a tool answers, by asking for other things, and
//! values move by themselves.

use super::reason::{Level, Reason};
use super::response::Response;
use super::spell::{Spell, Subject};
use super::suspicion::magnitude_of;
use super::verdict::Judge;
use crate::drift::count::is_tag;
use crate::drift::symptom::{Nature, Symptom};
use crate::drift::thresholds::{
    ADOPT_AFTER, DISPLACING, ENTRY_IS_A_FIELD, FREE_FORM, FROZEN_FOR, LEAST_BASELINE,
    LEAST_ENTRIES, LEAST_FOR_VALUES, MANY_RECORDS, NARROW_RANGE, NORMAL, SEVERAL_REQUESTS, STATE,
    STRAY, UNIT_FACTORS,
};
use crate::drift::traits::{Format, NumberStyle, Structure, Trait};
use crate::drift::{ChangeKind, Ratio};
use crate::shape::{Link, NodeId, ROOT, Type};

impl Spell {
    /// Notes whose response has shown the symptom, and says how many independent responses it is
    /// worth. A repeat adds nothing where the caller's choice could explain it.
    pub(crate) fn note_requester(
        &mut self,
        symptom: Symptom,
        response: &Response,
        has_flipped: bool,
    ) -> u64 {
        let (start, requesters) = (self.start().serial, &mut self.requesters);
        requesters.kind *= u16::from(requesters.kind == response.request_kind);
        let is_replaced = matches!(symptom, Symptom::Text(_));
        let Some(earlier) = response.earlier else {
            let weight = if response.request == 0 {
                response.weight
            } else {
                1
            };
            requesters.different += u32::from(weight > 0);
            return weight.max((is_replaced || symptom == Symptom::OneAnswer).into());
        };
        let is_known = !response.is_since(earlier.first, start);
        let is_first = !response.is_since(earlier.last, start);
        requesters.different += u32::from(is_first);
        requesters.known += u32::from(is_first && is_known);
        requesters.repeats_accounted += 1;
        requesters.has_flipped |= has_flipped || is_known && self.before.count == 0;
        let has_new_answer = if symptom.needs_sample() {
            is_known
        } else {
            earlier.variant != response.variant || response.is_since(earlier.reshaped, start)
        };
        (is_first || has_new_answer || is_replaced).into()
    }
}

impl Judge<'_> {
    pub(super) fn cause(&self, subject: Subject, spell: &Spell, response: &Response) -> Reason {
        let reason = match subject.symptom.nature() {
            Nature::Addition => Reason::Addition,
            Nature::Traffic => Reason::Errors,
            _ if self.do_other_entries_show_it(subject, spell) => Reason::OtherEntries,
            _ if self.is_withdrawn(subject, spell) => Reason::Withdrawn,
            Nature::Structure => self.cause_of_structure(subject, spell, response),
            Nature::Values | Nature::Sameness => self.cause_of_values(subject, spell, response),
        };
        let path = || self.history.tree.path(subject.node);
        let is_probed = || {
            self.probed
                .iter()
                .any(|required| required.is_within(&path()))
        };
        let is_excused =
            reason.level() == Level::Info && subject.symptom.nature() == Nature::Structure;
        if is_excused && is_probed() {
            Reason::Probed
        } else {
            reason
        }
    }

    fn cause_of_structure(&self, subject: Subject, spell: &Spell, response: &Response) -> Reason {
        let requesters = &spell.requesters;
        if self.is_mix_of_records(subject, spell, response) {
            Reason::MixOfRecords
        } else if self.is_passing_entry(subject) {
            Reason::MapEntry
        } else if matches!(subject.symptom, Symptom::AllMissing | Symptom::AllNull) {
            self.cause_of_values(subject, spell, response)
        } else if requesters.different < SEVERAL_REQUESTS && self.is_passing_state(subject, spell) {
            Reason::ValuesMove
        } else if requesters.has_flipped {
            Reason::SameRequest
        } else if self.is_callers_part(subject, spell, response) {
            Reason::CallersChoice
        } else if response.request == 0 {
            Reason::NoRequests
        } else if requesters.known * 2 > requesters.different && !subject.symptom.needs_sample() {
            Reason::MixOfRequests
        } else {
            self.cause_among_new_requests(spell)
        }
    }

    /// Whether a field went again before it was adopted, as in a rollback.
    fn is_withdrawn(&self, subject: Subject, spell: &Spell) -> bool {
        let before_birth = self
            .history
            .count(subject.node, |it| it == Structure::NOT_YET);
        subject.symptom.is_loss()
            && before_birth.min(spell.before.count) >= LEAST_BASELINE
            && spell.start().at < self.history.born(subject.node) + ADOPT_AFTER
    }

    fn is_passing_state(&self, subject: Subject, spell: &Spell) -> bool {
        let rate = spell.before.rate();
        rate > STATE.0
            && self
                .habits
                .weight(subject.node, subject.symptom, rate)
                .is_none_or(|it| it < STATE.1)
    }

    fn cause_among_new_requests(&self, spell: &Spell) -> Reason {
        let (requesters, since) = (&spell.requesters, spell.evidence().since);
        let kind = Trait::RequestKind(requesters.kind);
        let is_new_kind = requesters.kind != 0
            && self.history.count(ROOT, |class| class == kind) < LEAST_BASELINE + since.count;
        let has_displaced = since.count >= DISPLACING && since.others() * 20 <= since.count;
        // If the provider had changed, it would be luck that no known request met the change.
        let kept_answers = self
            .requests
            .repeats
            .saturating_sub(requesters.repeats_accounted);
        let new_share = 1.0
            - Ratio {
                count: kept_answers.min(since.others()),
                of: since.of,
            }
            .rate();
        let luck = new_share.powf(requesters.different.into());
        if requesters.known > 0 {
            Reason::ManyRequests
        } else if is_new_kind && !has_displaced {
            Reason::NewRequestKind
        } else if luck < 0.25 && !self.requests.has_forgotten {
            Reason::NewRequestsOnly
        } else {
            Reason::ManyRequests
        }
    }

    fn cause_of_values(&self, subject: Subject, spell: &Spell, response: &Response) -> Reason {
        let Subject { node, symptom, .. } = subject;
        let (requesters, is_new) = (&spell.requesters, spell.before.count == 0);
        let is_text = response.shape[ROOT as usize].types.contains(Type::Text);
        let has_no_habit = || self.habits.get(node, symptom).is_none();
        let tree = &self.history.tree;
        let list = tree
            .lineage(node)
            .find(|&it| matches!(tree.link(it), Some(Link::Each | Link::AnyKey)));
        let has_many_records = || {
            let mut traits = list
                .into_iter()
                .flat_map(|it| response.traits_at(tree.parent(it)));
            traits.any(|class| matches!(class, Trait::Length(MANY_RECORDS..)))
        };
        let has_usual_labels = || {
            let has = |wanted| {
                response.traits_at(node).any(|it| matches!(it, Trait::Label { id, had } if had == wanted && id.kind().is_some()))
            };
            has(true) && !has(false)
        };
        // Only what the path never had is by itself a new convention.
        let is_unheard_of = spell.before.rate() <= STRAY;
        match symptom {
            // People spell freely, and programs do not.
            Symptom::Respelled
                if matches!(
                    self.usual_format(node),
                    Some(Format::LowerCase | Format::UpperCase)
                ) =>
            {
                Reason::Convention
            }
            Symptom::Format(Format::Empty) if requesters.has_flipped && list.is_none() => {
                Reason::SameRequest
            }
            Symptom::Format(new) if is_unheard_of && new.is_structured() => Reason::Convention,
            Symptom::Larger(_) | Symptom::Smaller(_)
                if is_unheard_of && self.is_change_of_unit(subject) =>
            {
                Reason::Convention
            }
            Symptom::Larger(_) | Symptom::Smaller(_) if self.moves_by_itself(node) => {
                Reason::ValuesMove
            }
            Symptom::Older(limit)
                if response.shows(&self.history.tree, node, Symptom::Older(limit + 1))
                    != Some(true) =>
            {
                Reason::SmallRise
            }
            // A text answer's labels are its structure.
            Symptom::MissingLabel(_) | Symptom::OtherForm(_) | Symptom::ReadsLikeError
                if is_text && requesters.has_flipped =>
            {
                Reason::SameRequest
            }
            Symptom::Cut if list.is_none() => Reason::Collapse,
            // A request that is made again at once may well be answered from a cache.
            Symptom::Frozen if response.at.since(spell.start().at) < FROZEN_FOR => {
                Reason::SmallRise
            }
            // A list's length says how much there is to list.
            Symptom::Resized(_) => Reason::ValuesMove,
            _ if spell.before.of < LEAST_FOR_VALUES && node != ROOT => Reason::ValuesMove,
            Symptom::Collapsed if is_new && has_no_habit() && requesters.known > 0 => {
                Reason::Collapse
            }
            Symptom::AllMissing | Symptom::AllNull
                if is_new && has_no_habit() && has_many_records() =>
            {
                Reason::Collapse
            }
            // A text in the usual layout is a real answer, which many requests may share.
            Symptom::OneAnswer if has_usual_labels() && requesters.known < SEVERAL_REQUESTS => {
                Reason::ValuesMove
            }
            Symptom::OneAnswer | Symptom::Frozen if is_text && spell.before.rate() <= STRAY => {
                Reason::Collapse
            }
            Symptom::Capped(length)
                if length >= 10 && length.is_multiple_of(5) && requesters.known > 0 =>
            {
                Reason::Convention
            }
            // A caller can ask for these, with a filter or a sort key.
            Symptom::Number(..) | Symptom::OutOfOrder(_) | Symptom::Frozen
                if requesters.known < SEVERAL_REQUESTS =>
            {
                Reason::ValuesMove
            }
            _ if requesters.different < SEVERAL_REQUESTS => Reason::ValuesMove,
            // One task often asks about one thing, many times over.
            Symptom::Stuck(_) | Symptom::Collapsed | Symptom::Wrapped | Symptom::ReadsLikeError
                if requesters.known < SEVERAL_REQUESTS && spell.totals.independent < DISPLACING =>
            {
                Reason::SmallRise
            }
            _ if response.request == 0 && self.is_one_record_polled(subject, spell) => {
                Reason::ValuesMove
            }
            _ if response.request == 0 => Reason::NoRequests,
            _ => self.cause_among_new_requests(spell),
        }
    }

    /// Whether a number has any size by its nature. One that all requests share, such as the day of
    /// the month, is one witness however many show it. One that crosses zero passes every size.
    fn moves_by_itself(&self, node: NodeId) -> bool {
        let negative = Subject::new(node, Symptom::Number(NumberStyle::Negative, true));
        self.history.measure(node, Symptom::Stuck(0)).rate() > NORMAL
            || self.spells.contains_key(&negative)
    }

    /// When many fields stand still together, callers are asking about one thing.
    fn is_one_record_polled(&self, subject: Subject, spell: &Spell) -> bool {
        let is_still = |other: &Subject, it: &Spell| {
            matches!(other.symptom, Symptom::Stuck(_))
                && it.totals.shown.count * 2 >= spell.totals.shown.count
                && it.before.rate() < 0.5
        };
        subject.symptom.nature() == Nature::Sameness
            && self
                .spells
                .iter()
                .filter(|(other, it)| is_still(other, it))
                .count()
                > 2
    }

    /// The typical magnitude of the numbers that show the symptom, less that of the others, in
    /// powers of ten. And whether both lie in narrow ranges.
    pub(super) fn step_in_magnitude(&self, Subject { node, symptom, .. }: Subject) -> (f64, bool) {
        let side = |is_shown: bool| {
            let sizes = self
                .history
                .all_seen(node)
                .filter(|&(it, _)| symptom.shown_by(it) == Some(is_shown));
            let sizes = Vec::from_iter(
                sizes.filter_map(|(it, count)| Some((i32::from(magnitude_of(it)?), count))),
            );
            let sum: f64 = sizes
                .iter()
                .map(|&(size, count)| f64::from(size) * count as f64)
                .sum();
            let count: u64 = sizes.iter().map(|&(_, count)| count).sum();
            let width = sizes
                .iter()
                .max()
                .zip(sizes.iter().min())
                .map(|(most, least)| most.0 - least.0);
            (
                sum / count.max(1) as f64 / 2.0,
                width.is_some_and(|width| width < NARROW_RANGE),
            )
        };
        let ((new, is_new_narrow), (old, is_old_narrow)) = (side(true), side(false));
        (new - old, is_new_narrow && is_old_narrow)
    }

    fn is_change_of_unit(&self, subject: Subject) -> bool {
        let (step, is_narrow) = self.step_in_magnitude(subject);
        let zero = Trait::Number(NumberStyle::Zero.bit());
        // A magnitude is known to half a power of ten.
        let is_near = |factor: &f64| (step.abs() - factor.log10()).abs() <= 0.5;
        is_narrow
            && UNIT_FACTORS.iter().any(is_near)
            && self
                .history
                .count(subject.node, |it| it == zero || it == Trait::OddLeap)
                == 0
    }

    /// What only some kinds of record have is judged within each kind.
    fn is_mix_of_records(&self, subject: Subject, spell: &Spell, response: &Response) -> bool {
        let (history, record) = (self.history, self.history.tree.parent(subject.node));
        let has_tag = || {
            history
                .fields(record)
                .any(|it| is_tag(&history.tree, it) && response.has(it))
        };
        if !subject.symptom.is_loss() || history.tree.key(subject.node).is_none() || !has_tag() {
            return false;
        }
        let kinds = history
            .all_seen(record)
            .filter(|(class, _)| matches!(class, Trait::Kind(_)));
        let kinds = Vec::from_iter(kinds.map(|(_, count)| count));
        let since = spell.evidence().since;
        let has_displaced =
            since.count >= DISPLACING && since.others() == 0 && !response.has(subject.node);
        let is_new =
            |&count: &u64| count <= since.count && count * 2 >= since.count.min(DISPLACING);
        kinds.len() > 1
            && (spell.before.count > 0
                || subject.symptom == Symptom::AllMissing
                || kinds.iter().any(is_new) && !has_displaced)
    }

    /// Whether an object is a map of records: nearly all its values are objects with like fields.
    fn is_map_of_records(&self, object: NodeId) -> bool {
        let history = self.history;
        let entries = Vec::from_iter(history.fields(object));
        let names = |entry| {
            history
                .children(entry)
                .filter_map(|it| history.tree.link(it))
        };
        let is_like = |entry: NodeId, other: NodeId| {
            let shared = names(entry)
                .filter(|&link| history.tree.child(other, link).is_some())
                .count();
            shared > 0 && shared * 2 >= names(entry).count().max(names(other).count())
        };
        let is_model = |&model: &NodeId| {
            let alike = entries
                .iter()
                .filter(|&&entry| is_like(entry, model))
                .count();
            alike >= LEAST_ENTRIES && alike * 5 >= entries.len() * 4
        };
        entries.iter().rev().take(LEAST_ENTRIES).any(is_model)
    }

    /// The entry of a map of records that `node` lies in, the outermost if there are several.
    pub(super) fn entry_above(&self, node: NodeId) -> Option<NodeId> {
        let tree = &self.history.tree;
        let is_entry =
            |&it: &NodeId| tree.key(it).is_some() && self.is_map_of_records(tree.parent(it));
        tree.lineage(node).filter(is_entry).last()
    }

    /// The same place in the other entries of a map of records.
    pub(super) fn twins(&self, node: NodeId) -> Vec<NodeId> {
        let (tree, Some(entry)) = (&self.history.tree, self.entry_above(node)) else {
            return Vec::new();
        };
        let mut links = Vec::from_iter(
            tree.lineage(node)
                .take_while(|&it| it != entry)
                .filter_map(|it| tree.link(it)),
        );
        links.reverse();
        let others = self
            .history
            .fields(tree.parent(entry))
            .filter(|&other| other != entry);
        others
            .filter_map(|other| {
                links
                    .iter()
                    .try_fold(other, |it, &link| tree.child(it, link))
            })
            .collect()
    }

    /// The entries of a map share their evidence.
    fn do_other_entries_show_it(&self, subject: Subject, spell: &Spell) -> bool {
        // A named entry that is missing is judged by itself.
        let is_entry =
            subject.symptom.is_loss() && self.entry_above(subject.node) == Some(subject.node);
        // Each entry has a scale of its own, as exchange rates do.
        let is_scale = matches!(subject.symptom, Symptom::Larger(_) | Symptom::Smaller(_));
        !is_entry
            && !is_scale
            && self.twins(subject.node).into_iter().any(|twin| {
                let twin = Subject::new(twin, subject.symptom);
                let usual = self.spells.get(&twin).map(|it| it.before);
                let usual = usual.unwrap_or_else(|| self.baseline(twin.node, twin.symptom));
                usual.of >= LEAST_BASELINE
                    && usual.count > spell.before.count
                    && !self
                        .test(twin, spell, usual)
                        .is_ok_and(|test| test.chance <= test.limit)
            })
    }

    /// Whether an entry is missing from a map whose entries come and go, and had not stayed long.
    fn is_passing_entry(&self, Subject { node, symptom, .. }: Subject) -> bool {
        let (history, map) = (self.history, self.history.tree.parent(node));
        let has_come_or_gone = |other: NodeId| {
            let missing = Subject::new(other, Symptom::Missing);
            let spell = self.spells.get(&missing).map(|spell| spell.before);
            spell
                .unwrap_or_else(|| self.baseline(other, Symptom::Missing))
                .count
                > 0
        };
        symptom.is_loss()
            && self.now.since(history.born(node)) < ENTRY_IS_A_FIELD
            && history.fields(map).any(has_come_or_gone)
            && self.is_map_of_records(map)
    }

    /// Whether the symptom lies in a part whose keys are the caller's choice, as the columns of a
    /// query and the content of a file are.
    fn is_callers_part(&self, subject: Subject, spell: &Spell, response: &Response) -> bool {
        let (history, tree) = (self.history, &self.history.tree);
        let is_free_form = |object: NodeId| {
            let rate = |key| history.measure(key, Symptom::Appeared).rate();
            history.fields(object).count() >= FREE_FORM.0
                && history.fields(object).all(|key| rate(key) < FREE_FORM.1)
                || self.habits.is_callers_part(object)
                || tree.child(object, Link::AnyKey).is_some()
                    && history.fields(object).next().is_none()
        };
        let holds_json = tree.link(subject.node) == Some(Link::Inside);
        let is_inside = || tree.lineage(subject.node).any(is_free_form);
        holds_json && is_free_form(subject.node)
            || spell.before.count > 0 && is_inside()
            || subject.symptom.is_loss()
                && response.request != 0
                && self.has_other_keys(subject, spell, response)
    }

    /// Whether most of an object's keys gave way to others that have nothing to do with them.
    fn has_other_keys(&self, subject: Subject, spell: &Spell, response: &Response) -> bool {
        let (history, object) = (self.history, self.history.tree.parent(subject.node));
        let Some(previous) = history
            .variant(spell.previous_variant)
            .filter(|_| object != ROOT)
        else {
            return false;
        };
        let had = |key: NodeId| {
            previous
                .paths
                .get(key as usize)
                .is_some_and(|it| it.is_present())
        };
        let keys = |before, now| {
            history
                .fields(object)
                .filter(move |&it| (had(it), response.has(it)) == (before, now))
                .count()
        };
        let (lost, kept, gained) = (keys(true, false), keys(true, true), keys(false, true));
        let is_unexplained = || {
            let change = self.story(subject, spell, response).change;
            change.kind == ChangeKind::Removed
                || change.now.as_deref() == Some(super::story::ANOTHER_OBJECT)
        };
        lost >= 2 && lost >= kept && gained >= 2 && is_unexplained()
    }
}
