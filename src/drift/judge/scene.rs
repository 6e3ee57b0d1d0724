//! Finds what took a lost field's place: a new home, a new name, or an error.

use super::describe::main_type;
use super::{Finding, Gauge, Period, Sign, Split, Told};
use crate::drift::history::History;
use crate::drift::tally::Mark;
use crate::drift::{Change, ChangeKind};
use crate::shape::{Link, NodeId, ROOT, Type};

/// Words in the name of a field that reports a failure.
const ERROR_WORDS: [&str; 6] = ["error", "fault", "fail", "exception", "message", "detail"];

/// What came and went at one change point.
pub struct Scene<'a> {
    history: &'a History,
    children: &'a [Vec<NodeId>],
    pub split: Split,
    /// The paths that are there since, and next to never were before.
    arrivals: Vec<NodeId>,
}

impl<'a> Scene<'a> {
    pub fn new(period: &Period<'a>, children: &'a [Vec<NodeId>], finding: &Finding) -> Self {
        let history = period.history;
        let split = period.split(finding.start);
        let share = |counts: &[u64], node| {
            history.count(counts, node, Mark::Present) as f64
                / history.responses(counts).max(1) as f64
        };
        let arrivals = history
            .tree
            .descendants()
            .filter(|&node| share(&split.since, node) > 10.0 * share(&split.before, node))
            .collect();
        Self {
            history,
            children,
            split,
            arrivals,
        }
    }

    pub fn retell(&self, gauge: Gauge, told: &mut Told, earlier: &[Told]) {
        let (tree, node) = (&self.history.tree, gauge.node);
        let lost = gauge.measure(&self.split.since).count;
        // An arrival explains a loss only if it came about as often, and explains only one.
        let is_taken = |arrival| {
            earlier
                .iter()
                .any(|told| told.change.to.as_ref() == Some(&tree.path(arrival)))
        };
        let arrivals: Vec<_> = self
            .arrivals
            .iter()
            .copied()
            .filter(|&arrival| self.since(arrival) * 2 >= lost)
            .collect();
        if gauge.sign != Sign::Missing {
            let below: Vec<_> = arrivals
                .into_iter()
                .filter(|&arrival| tree.is_within(arrival, node))
                .collect();
            // An array that is now a field of an object, with its elements as they were.
            let wrapped = below
                .iter()
                .copied()
                .find(|&new| tree.key(new).is_some() && self.is_same_container(node, new, &below));
            return wrapped
                .into_iter()
                .for_each(|to| self.moved(told, node, to, &[]));
        }
        let parent = tree.parent(node);
        let fields = self.fields(parent);
        let gone: Vec<_> = fields
            .iter()
            .copied()
            .filter(|&field| self.is_gone(field, lost))
            .collect();
        let dependable = |nodes: &[NodeId]| {
            nodes
                .iter()
                .filter(|&&field| self.is_dependable(field))
                .count()
        };
        let most_are_gone =
            dependable(&gone) * 3 >= dependable(&fields) * 2 && tree.key(node).is_some();
        let several = dependable(&gone) >= 2 || parent == ROOT;
        let subtree = self.moved_subtree(node, &arrivals);
        // One name can turn up anywhere, so a lone field has moved only if what it held came along.
        let is_home = |&home: &NodeId| {
            home != parent
                && (gone.len() > 1 || subtree.is_none_or(|(_, to)| tree.is_within(to, home)))
        };

        if most_are_gone
            && several
            && let Some(to) = self.new_home(&gone, &arrivals).filter(is_home)
        {
            self.moved(told, parent, to, &gone);
        } else if let Some((from, to)) = subtree.filter(|&(_, to)| !is_taken(to)) {
            self.moved(told, from, to, &[]);
        } else if let Some(to) = self
            .successor(node, &gone, &arrivals, is_taken)
            .filter(|&to| !(most_are_gone && self.is_error(to)))
        {
            self.moved(told, node, to, &[]);
        } else if most_are_gone && several {
            self.replaced(
                told,
                parent,
                &gone,
                &arrivals,
                dependable(&gone) == dependable(&fields),
            );
        }
    }

    fn since(&self, node: NodeId) -> u64 {
        self.history.count(&self.split.since, node, Mark::Present)
    }

    /// The named fields that `node` had before.
    fn fields(&self, node: NodeId) -> Vec<NodeId> {
        let was_there = |&child: &NodeId| {
            self.history.tree.key(child).is_some()
                && self.history.count(&self.split.before, child, Mark::Present) > 0
        };
        self.children[node as usize]
            .iter()
            .copied()
            .filter(was_there)
            .collect()
    }

    fn is_dependable(&self, node: NodeId) -> bool {
        Gauge::new(self.history, node, Sign::Missing)
            .measure(&self.split.before)
            .rate()
            <= 0.05
    }

    fn is_gone(&self, node: NodeId, lost: u64) -> bool {
        Gauge::new(self.history, node, Sign::Missing)
            .measure(&self.split.since)
            .count
            * 5
            >= lost * 4
    }

    fn is_error(&self, node: NodeId) -> bool {
        let name = self
            .history
            .tree
            .key(node)
            .unwrap_or_default()
            .to_lowercase();
        ERROR_WORDS.iter().any(|word| name.contains(word))
    }

    /// The object in which most of `fields` have newly appeared.
    fn new_home(&self, fields: &[NodeId], arrivals: &[NodeId]) -> Option<NodeId> {
        let tree = &self.history.tree;
        let names: foldhash::HashSet<_> = fields
            .iter()
            .filter(|&&field| self.is_dependable(field))
            .map(|&field| tree.key(field))
            .collect();
        let mut votes = std::collections::BTreeMap::<NodeId, usize>::new();
        for &arrival in arrivals
            .iter()
            .filter(|&&arrival| names.contains(&tree.key(arrival)))
        {
            *votes.entry(tree.parent(arrival)).or_default() += 1;
        }
        let best = votes
            .into_iter()
            .min_by_key(|&(home, votes)| (std::cmp::Reverse(votes), home));
        best.filter(|&(_, votes)| votes * 3 >= names.len() * 2)
            .map(|(home, _)| home)
    }

    /// Whether `new` holds what `old` held: the same elements, if not the same fields.
    fn is_same_container(&self, old: NodeId, new: NodeId, arrivals: &[NodeId]) -> bool {
        let tree = &self.history.tree;
        let elements = tree.child(old, Link::Each).zip(tree.child(new, Link::Each));
        let was_list = main_type(self.history, &self.split.before, old) == Some(Type::Array);
        was_list
            && elements.is_some_and(|(old, new)| {
                self.fields(old).is_empty()
                    || self.new_home(&self.fields(old), arrivals) == Some(new)
            })
    }

    /// A record at or below `node` whose fields have appeared elsewhere.
    fn moved_subtree(&self, node: NodeId, arrivals: &[NodeId]) -> Option<(NodeId, NodeId)> {
        let tree = &self.history.tree;
        let mut queue = std::collections::VecDeque::from([node]);
        // Only a little way down: a payload sits near the top of its wrapper.
        for _ in 0..16 {
            let record = queue.pop_front()?;
            let fields = self.fields(record);
            let is_telling =
                fields.len() >= 2 || record == node || tree.link(record) == Some(Link::Inside);
            if let Some(home) = self.new_home(&fields, arrivals).filter(|_| is_telling) {
                return Some(self.widest_move(node, record, home));
            }
            queue.extend(&self.children[record as usize]);
        }
        None
    }

    /// `a[] → b[]` is better said as `a → b`.
    fn widest_move(&self, top: NodeId, mut from: NodeId, mut to: NodeId) -> (NodeId, NodeId) {
        let tree = &self.history.tree;
        while from != top
            && tree.link(from) == tree.link(to)
            && self.arrivals.contains(&tree.parent(to))
        {
            (from, to) = (tree.parent(from), tree.parent(to));
        }
        (from, to)
    }

    /// The new field that took a lost one's place: the same name elsewhere, or a like name or
    /// the only possible one beside it.
    fn successor(
        &self,
        node: NodeId,
        gone: &[NodeId],
        arrivals: &[NodeId],
        is_taken: impl Fn(NodeId) -> bool,
    ) -> Option<NodeId> {
        let tree = &self.history.tree;
        let name = tree.key(node)?;
        let old_type = |node| main_type(self.history, &self.split.before, node);
        let has_its_type = |&new: &NodeId| {
            self.history
                .types(&self.split.since, new)
                .any(|(kind, _)| Some(kind) == old_type(node) || kind == Type::Null)
        };
        let free: Vec<_> = arrivals
            .iter()
            .copied()
            .filter(|&new| tree.key(new).is_some())
            .filter(has_its_type)
            .filter(|&new| !is_taken(new))
            .collect();
        let beside: Vec<_> = free
            .iter()
            .copied()
            .filter(|&new| tree.parent(new) == tree.parent(node))
            .collect();
        let likeness = |&new: &NodeId| likeness(name, tree.key(new).unwrap_or_default());
        let alike = beside
            .iter()
            .copied()
            .filter(|new| likeness(new) > 0)
            .max_by_key(likeness);
        let elsewhere = free
            .iter()
            .copied()
            .filter(|&new| tree.key(new) == Some(name))
            .min_by_key(|&new| tree.lineage(new).count());
        let rivals = gone
            .iter()
            .filter(|&&other| self.is_dependable(other) && old_type(other) == old_type(node))
            .count();
        let only = beside
            .first()
            .copied()
            .filter(|_| beside.len() == 1 && rivals <= 1 && old_type(node) != Some(Type::Object));
        elsewhere.or(alike).or(only)
    }

    fn moved(&self, told: &mut Told, from: NodeId, to: NodeId, gone: &[NodeId]) {
        let tree = &self.history.tree;
        let is_rename = from != ROOT
            && to != ROOT
            && tree.parent(from) == tree.parent(to)
            && tree.key(from).and(tree.key(to)).is_some();
        let kind = if is_rename {
            ChangeKind::Renamed
        } else {
            ChangeKind::Moved
        };
        told.change = Change {
            kind,
            path: tree.path(from),
            to: Some(tree.path(to)),
            was: None,
            now: None,
            ..told.change.clone()
        };
        let came_along = |arrival: NodeId| {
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
        self.account_for(
            told,
            gone,
            self.arrivals
                .iter()
                .copied()
                .filter(|&arrival| came_along(arrival)),
        );
    }

    fn replaced(
        &self,
        told: &mut Told,
        object: NodeId,
        gone: &[NodeId],
        arrivals: &[NodeId],
        all_are_gone: bool,
    ) {
        let tree = &self.history.tree;
        let instead: Vec<_> = arrivals
            .iter()
            .copied()
            .filter(|&arrival| tree.parent(arrival) == object)
            .collect();
        let is_error = instead.iter().any(|&field| self.is_error(field));
        let (kind, now) = match (
            is_error,
            all_are_gone && gone.len() >= 2,
            instead.is_empty(),
        ) {
            (true, ..) => (ChangeKind::Replaced, Some("an error")),
            (false, true, false) => (ChangeKind::Replaced, Some("another object")),
            (false, true, true) => (ChangeKind::Emptied, None),
            (false, false, _) => return,
        };
        told.change = Change {
            kind,
            path: tree.path(object),
            now: now.map(Into::into),
            ..told.change.clone()
        };
        self.account_for(told, gone, instead);
    }

    fn account_for(
        &self,
        told: &mut Told,
        gone: &[NodeId],
        came: impl IntoIterator<Item = NodeId>,
    ) {
        let signs = gone
            .iter()
            .map(|&node| (node, Sign::Missing))
            .chain(came.into_iter().map(|node| (node, Sign::Appeared)));
        for symptom in signs.map(|(node, sign)| Gauge::new(self.history, node, sign).symptom()) {
            if !told.symptoms.contains(&symptom) {
                told.symptoms.push(symptom);
            }
        }
    }
}

/// How alike two field names are, as the length of what they share. 0 if too little.
fn likeness(old: &str, new: &str) -> usize {
    let letters = |name: &str| {
        name.chars()
            .filter(|c| c.is_alphanumeric())
            .flat_map(char::to_lowercase)
            .collect::<Vec<_>>()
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
        2.. if shared == old.len().min(new.len()) || shared * 2 >= old.len().max(new.len()) => {
            shared
        }
        _ => 0,
    }
}
