//! Keeps one path for a key that some batches spell out and others withhold, and joins the counts
//! of routes that turned out to be one.

use foldhash::HashMap;

use super::Monitor;
use crate::drift::count::{KeyedHash, stand_in, stood_for};
use crate::drift::delta::Batch;
use crate::drift::traits::Structure;
use crate::shape::time::{HOUR, Timestamp};
use crate::shape::{Link, NodeId, Path, Paths, ROOT};

/// What the history calls some of a batch's keys.
pub(super) type Aliases = HashMap<String, String>;

fn keys(tree: &Paths) -> impl Iterator<Item = (NodeId, &str)> {
    tree.descendants()
        .filter_map(|node| Some((node, tree.key(node)?)))
}

fn hashes(tree: &Paths) -> foldhash::HashSet<u32> {
    keys(tree).filter_map(|(_, key)| stood_for(key)).collect()
}

/// The keys of `tree` that one of the `wanted` hashes stands for.
fn spelled_out(tree: &Paths, wanted: foldhash::HashSet<u32>, hash: KeyedHash) -> Aliases {
    let all = keys(tree).take_while(|_| !wanted.is_empty());
    all.map(|(_, key)| (hash.of(key.as_bytes()), key))
        .filter(|(id, _)| wanted.contains(id))
        .map(|(id, key)| (stand_in(id), key.into()))
        .collect()
}

impl Monitor {
    /// Takes over the keys that `batch` is the first to spell out.
    pub(super) fn aliases_for(&mut self, batch: &Batch) -> Aliases {
        let (tree, hash) = (&mut self.known.history.tree, KeyedHash::new(&self.secret));
        let mut news = spelled_out(&batch.paths, hashes(tree), hash);
        let mut aliases = Aliases::default();
        if !news.is_empty() {
            // An open change or a decision goes on using the name that people were told.
            let told = serde_json::to_string(&self.findings).expect("findings are plain data");
            let kept = news.extract_if(|hidden, _| told.contains(hidden));
            aliases.extend(kept.map(|(hidden, key)| (key, hidden)));
            tree.rename_keys(|key| news.get(key).map(String::as_str));
            self.index();
        }
        let tree = &self.known.history.tree;
        let known = spelled_out(tree, hashes(&batch.paths), hash).into_iter();
        let known = Vec::from_iter(known.filter(|(_, key)| !aliases.contains_key(key)));
        aliases.extend(known);
        aliases
    }

    pub(crate) fn learned_maps(&self) -> Vec<Path> {
        self.known.history.learned_maps()
    }

    /// Whether it has been called too often, or for too long, to be one person's route.
    pub(crate) fn has_lasted(&self) -> bool {
        let periods = self.known.timeline.all();
        let age = periods.first().map(|it| self.known.clock.since(it.from));
        self.known.calls >= 50 || (self.known.calls >= 5 && age >= Some(HOUR))
    }

    /// Adds another tool's calls and shapes. What it had sampled of values is not carried over.
    pub(crate) fn absorb(&mut self, other: &Self) {
        let (known, theirs) = (&mut self.known, &other.known);
        let (tree, now) = (&theirs.history.tree, known.clock.max(theirs.clock));
        for variant in theirs.history.variants() {
            let at: Timestamp = variant.first_seen;
            let mut nodes = vec![Some(ROOT)];
            let mut shape = vec![(ROOT, variant.paths[ROOT as usize])];
            for (old, &found) in (0..).zip(variant.paths.iter()).skip(1) {
                let parent = nodes[tree.parent(old) as usize];
                let place: Option<(_, Link<&str>)> = parent.zip(tree.link(old));
                let place = place.filter(|_| found != Structure::default());
                let node = place.and_then(|(parent, link)| known.history.child(parent, link, at));
                shape.extend(node.map(|node| (node, found)));
                nodes.push(node);
            }
            let place = known.history.admit(&shape, at);
            for _ in 0..variant.calls {
                known.history.count_call(place, variant.last_seen);
            }
        }
        known.history.flush();
        for period in theirs.timeline.all() {
            (known
                .timeline
                .period_for(period.to, now, self.settings.window))
            .absorb(period);
        }
        (known.calls, known.clock) = (known.calls + theirs.calls, now);
        known.responses += theirs.responses;
        self.index();
        self.summarize();
    }
}
