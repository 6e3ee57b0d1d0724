//! Joins the symptoms of one cause into one change: five fields gone and five like them under
//! `data` are a record that moved.
//!
//! A loss and an arrival are joined only if the same responses have both.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::response::Response;
use super::spell::{Spell, Subject};
use super::verdict::Judge;
use crate::drift::symptom::Symptom;
use crate::drift::thresholds::RARE;
use crate::drift::{Change, ChangeKind};
use crate::shape::{Link, NodeId, ROOT, Step, Type};

pub(crate) const ANOTHER_OBJECT: &str = "another object";
/// Words in the name of a field that reports a failure.
const ERROR_WORDS: [&str; 9] = [
    "error",
    "errors",
    "err",
    "fault",
    "failure",
    "failed",
    "exception",
    "message",
    "detail",
];

pub(crate) struct Story {
    pub change: Change,
    /// The other symptoms that the change accounts for.
    pub includes: Vec<(NodeId, Symptom)>,
}

/// What came and went together with one symptom.
struct Comparison<'a> {
    judge: &'a Judge<'a>,
    response: &'a Response<'a>,
    /// The responses that have shown the symptom.
    count: u64,
    /// The paths that came with it, and next to never before.
    arrivals: BTreeSet<NodeId>,
}

impl Judge<'_> {
    pub(crate) fn story(&self, subject: Subject, spell: &Spell, response: &Response) -> Story {
        let mut story = Story {
            change: self.describe(subject, spell, response),
            includes: Vec::new(),
        };
        let mut comparison = Comparison {
            judge: self,
            response,
            count: spell.evidence().since.count,
            arrivals: BTreeSet::new(),
        };
        match subject.symptom {
            Symptom::Missing | Symptom::AllMissing => comparison
                .with_arrivals()
                .tell_loss(subject.node, &mut story),
            Symptom::Type(_) => comparison
                .with_arrivals()
                .tell_wrapping(subject, &mut story),
            _ => {}
        }
        comparison.tell_other_entries(subject, &mut story);
        story
            .includes
            .retain(|&other| other != (subject.node, subject.symptom));
        story
    }
}

impl Comparison<'_> {
    /// Whether this response shows the symptom, and about as many did as the one being told.
    fn came_along(&self, node: NodeId, symptom: Symptom) -> bool {
        let spell = self
            .judge
            .spells
            .get(&Subject::new(node, symptom))
            .filter(|spell| spell.is_showing);
        spell.is_some_and(|spell| {
            let mut counts = spell
                .starts
                .iter()
                .map(|&start| spell.since(start).shown.count);
            counts.any(|count| count * 2 >= self.count && count <= self.count * 2)
        })
    }

    fn with_arrivals(&mut self) -> &Self {
        let tree = &self.judge.history.tree;
        for node in tree.descendants().filter(|&node| self.response.has(node)) {
            let (parent, holder) = (
                tree.parent(node),
                tree.link(node).map_or(Type::Object, Link::holder),
            );
            if self.arrivals.contains(&parent)
                || self.came_along(node, Symptom::Appeared)
                || self.came_along(parent, Symptom::Type(holder))
            {
                self.arrivals.insert(node);
            }
        }
        self
    }

    /// A list that is now a field of an object, with its elements as they were.
    fn tell_wrapping(&self, Subject { node, symptom, .. }: Subject, story: &mut Story) {
        let tree = &self.judge.history.tree;
        let old_elements = tree.child(node, Link::Each);
        let is_same_list = |&new: &NodeId| {
            let elements = old_elements.zip(tree.child(new, Link::Each));
            tree.key(new).is_some()
                && tree.is_within(new, node)
                && elements.is_some_and(|(old, new)| {
                    self.fields(old).is_empty() || self.new_home(&self.fields(old)) == Some(new)
                })
        };
        if self.judge.old_type(node, symptom) == Some(Type::Array)
            && let Some(to) = self.arrivals.iter().copied().find(is_same_list)
        {
            self.moved(story, node, to, &[]);
        }
    }

    fn tell_loss(&self, node: NodeId, story: &mut Story) {
        let tree = &self.judge.history.tree;
        let parent = tree.parent(node);
        let fields = self.fields(parent);
        let gone = Vec::from_iter(fields.iter().copied().filter(|&field| self.is_gone(field)));
        let dependable =
            |nodes: &[NodeId]| nodes.iter().filter(|&&it| self.is_dependable(it)).count();
        let most_are_gone =
            dependable(&gone) * 3 >= dependable(&fields) * 2 && tree.key(node).is_some();
        let is_whole_object = most_are_gone && (dependable(&gone) >= 2 || parent == ROOT);
        let subtree = self.moved_subtree(node);
        // One name can turn up anywhere, so a lone field has moved only if what it held came along.
        let is_home = |&home: &NodeId| {
            home != parent
                && (gone.len() > 1 || subtree.is_none_or(|(_, to)| tree.is_within(to, home)))
        };
        let successor = || {
            self.successor(node, &gone)
                .filter(|&to| !(most_are_gone && self.is_error(to)))
        };
        if is_whole_object && let Some(to) = self.new_home(&gone).filter(is_home) {
            self.moved(story, parent, to, &gone);
        } else if let Some((from, to)) = subtree {
            self.moved(story, from, to, &[]);
        } else if let Some(to) = successor() {
            self.moved(story, node, to, &[]);
        } else if is_whole_object {
            self.replaced(
                story,
                parent,
                &gone,
                dependable(&gone) == dependable(&fields),
            );
        }
    }

    /// One change to many entries of a map is told once, with `*` for their keys.
    fn tell_other_entries(&self, Subject { node, symptom, .. }: Subject, story: &mut Story) {
        let tree = &self.judge.history.tree;
        let twins = self.judge.twins(node);
        let alike = Vec::from_iter(twins.iter().filter(|&&twin| self.came_along(twin, symptom)));
        let Some(entry) = self
            .judge
            .entry_above(node)
            .filter(|&it| it != node && alike.len() * 2 > twins.len())
        else {
            return;
        };
        let entry_path = tree.path(entry);
        let others = std::mem::take(&mut story.includes)
            .into_iter()
            .chain([(node, symptom)]);
        for (other, symptom) in others {
            let nodes = self.judge.twins(other).into_iter().chain([other]);
            story.includes.extend(nodes.map(|it| (it, symptom)));
        }
        for path in [Some(&mut story.change.path), story.change.to.as_mut()]
            .into_iter()
            .flatten()
        {
            if path.is_within(&entry_path) {
                let mut steps = path.steps().to_vec();
                steps[entry_path.steps().len() - 1] = Step::AnyKey;
                *path = steps.into_iter().collect();
            }
        }
    }

    /// The named fields that `node` had before, in the order that they came.
    fn fields(&self, node: NodeId) -> Vec<NodeId> {
        let Judge {
            history,
            expected,
            is_strict,
            ..
        } = self.judge;
        let was_there = |&field: &NodeId| {
            let was_seen = || history.measure(field, Symptom::Appeared).count > 0;
            expected.field(field).is_some()
                || !is_strict && !self.arrivals.contains(&field) && was_seen()
        };
        let mut fields = Vec::from_iter(history.fields(node).filter(was_there));
        fields.reverse();
        fields
    }

    fn is_dependable(&self, field: NodeId) -> bool {
        let spell = self
            .judge
            .spells
            .get(&Subject::new(field, Symptom::Missing));
        let usual = spell.map_or_else(
            || self.judge.baseline(field, Symptom::Missing),
            |it| it.before,
        );
        usual.rate() <= RARE
    }

    fn is_gone(&self, field: NodeId) -> bool {
        self.response
            .shows(&self.judge.history.tree, field, Symptom::Missing)
            == Some(true)
            && (!self.is_dependable(field) || self.came_along(field, Symptom::Missing))
    }

    fn is_error(&self, node: NodeId) -> bool {
        let name = self.judge.history.tree.key(node).unwrap_or_default();
        words(name).any(|word| ERROR_WORDS.contains(&&*word))
    }

    /// The object in which most of `fields` have newly appeared.
    fn new_home(&self, fields: &[NodeId]) -> Option<NodeId> {
        let tree = &self.judge.history.tree;
        let dependable = fields.iter().filter(|&&field| self.is_dependable(field));
        let names = BTreeSet::from_iter(dependable.map(|&field| tree.key(field)));
        let mut votes = BTreeMap::<NodeId, usize>::new();
        for &arrival in self
            .arrivals
            .iter()
            .filter(|&&it| names.contains(&tree.key(it)))
        {
            *votes.entry(tree.parent(arrival)).or_default() += 1;
        }
        let best = votes
            .into_iter()
            .min_by_key(|&(home, votes)| (std::cmp::Reverse(votes), home));
        best.filter(|&(_, votes)| votes * 3 >= names.len() * 2)
            .map(|(home, _)| home)
    }

    /// A record at or below `node` whose fields have appeared elsewhere.
    fn moved_subtree(&self, node: NodeId) -> Option<(NodeId, NodeId)> {
        let (history, tree) = (self.judge.history, &self.judge.history.tree);
        let mut queue = VecDeque::from([node]);
        // Only a little way down: a payload sits near the top of its wrapper.
        for _ in 0..16 {
            let mut from = queue.pop_front()?;
            let fields = self.fields(from);
            let is_telling =
                fields.len() >= 2 || from == node || tree.link(from) == Some(Link::Inside);
            if let Some(mut to) = self.new_home(&fields).filter(|_| is_telling) {
                // `a[]` to `b[]` is better said as `a` to `b`.
                while from != node
                    && tree.link(from) == tree.link(to)
                    && self.arrivals.contains(&tree.parent(to))
                {
                    (from, to) = (tree.parent(from), tree.parent(to));
                }
                return Some((from, to));
            }
            queue.extend(Vec::from_iter(history.children(from)).into_iter().rev());
        }
        None
    }

    /// The new field that took a lost one's place: the same name elsewhere, or a like name or
    /// the only possible one beside it.
    fn successor(&self, node: NodeId, gone: &[NodeId]) -> Option<NodeId> {
        let tree = &self.judge.history.tree;
        let name = tree.key(node)?;
        let old_type = |node| self.judge.old_type(node, Symptom::AllMissing);
        let has_its_type = |new: NodeId| {
            let mut types = self.response.shape[new as usize].types.iter();
            types.any(|kind| Some(kind) == old_type(node) || kind == Type::Null)
        };
        let free = || {
            self.arrivals
                .iter()
                .copied()
                .filter(|&new| tree.key(new).is_some() && has_its_type(new))
        };
        let beside = Vec::from_iter(free().filter(|&new| tree.parent(new) == tree.parent(node)));
        let score = |old: NodeId, new: NodeId| {
            likeness(
                tree.key(old).unwrap_or_default(),
                tree.key(new).unwrap_or_default(),
            )
        };
        let is_its_best = |&new: &NodeId| {
            score(node, new) > 0 && gone.iter().all(|&it| score(it, new) <= score(node, new))
        };
        let alike = beside
            .iter()
            .copied()
            .filter(is_its_best)
            .max_by_key(|&new| score(node, new));
        let elsewhere = free()
            .filter(|&new| tree.key(new) == Some(name))
            .min_by_key(|&new| tree.lineage(new).count());
        let rivals = gone
            .iter()
            .filter(|&&it| self.is_dependable(it) && old_type(it) == old_type(node));
        let is_only =
            beside.len() == 1 && rivals.count() <= 1 && old_type(node) != Some(Type::Object);
        elsewhere
            .or(alike)
            .or(beside.first().copied().filter(|_| is_only))
    }

    fn moved(&self, story: &mut Story, from: NodeId, to: NodeId, gone: &[NodeId]) {
        let tree = &self.judge.history.tree;
        let is_rename =
            tree.key(from).and(tree.key(to)).is_some() && tree.parent(from) == tree.parent(to);
        let kind = if is_rename {
            ChangeKind::Renamed
        } else {
            ChangeKind::Moved
        };
        story.change = Change {
            to: Some(tree.path(to)),
            ..Change::new(kind, tree.path(from))
        };
        let came_along = |&arrival: &NodeId| {
            let was_field = || {
                tree.link(arrival)
                    .and_then(|link| tree.child(from, link))
                    .is_some()
            };
            if self.arrivals.contains(&to) {
                tree.is_within(to, arrival)
            } else {
                tree.parent(arrival) == to && was_field()
            }
        };
        story.include(gone, self.arrivals.iter().copied().filter(came_along));
    }

    fn replaced(&self, story: &mut Story, object: NodeId, gone: &[NodeId], all_are_gone: bool) {
        let tree = &self.judge.history.tree;
        let instead = Vec::from_iter(
            self.arrivals
                .iter()
                .copied()
                .filter(|&it| tree.parent(it) == object),
        );
        let is_error = instead.iter().any(|&field| self.is_error(field));
        let (kind, now) = match (
            is_error,
            all_are_gone && gone.len() >= 2,
            instead.is_empty(),
        ) {
            (true, ..) => (ChangeKind::Replaced, Some("an error")),
            (false, true, false) => (ChangeKind::Replaced, Some(ANOTHER_OBJECT)),
            (false, true, true) => (ChangeKind::Emptied, None),
            (false, false, _) => return,
        };
        story.change = Change {
            now: now.map(Into::into),
            ..Change::new(kind, tree.path(object))
        };
        story.include(gone, instead);
    }
}

impl Story {
    fn include(&mut self, gone: &[NodeId], came: impl IntoIterator<Item = NodeId>) {
        self.includes
            .extend(gone.iter().map(|&node| (node, Symptom::Missing)));
        self.includes
            .extend(came.into_iter().map(|node| (node, Symptom::Appeared)));
    }
}

/// The words of a name such as `error_code` or `errorMessage`, in lower case.
fn words(name: &str) -> impl Iterator<Item = String> {
    let mut spaced = String::new();
    for (previous, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        spaced.extend((previous.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
    }
    Vec::from_iter(spaced.split(|c: char| !c.is_alphabetic()).map(String::from)).into_iter()
}

/// How alike two field names are, as the length of what they share. 0 if too little.
fn likeness(old: &str, new: &str) -> usize {
    let letters = |name: &str| {
        Vec::from_iter(
            name.chars()
                .filter(|c| c.is_alphanumeric())
                .flat_map(char::to_lowercase),
        )
    };
    let (old, new) = (letters(old), letters(new));
    let start = old
        .iter()
        .zip(&new)
        .take_while(|(old, new)| old == new)
        .count();
    let end = old
        .iter()
        .rev()
        .zip(new.iter().rev())
        .take_while(|(old, new)| old == new)
        .count();
    let shared = start.max(end);
    match shared {
        _ if old == new => usize::MAX,
        2.. if shared == old.len().min(new.len()) || shared * 3 >= 2 * old.len().max(new.len()) => {
            shared
        }
        _ => 0,
    }
}
