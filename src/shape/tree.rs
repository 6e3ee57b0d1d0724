//! Paths as a tree of small numbers, so that the hot path never builds a string.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::{Path, Step, Type};

/// A path's place in its tree. A parent's is lower than its children's.
pub type NodeId = u32;

pub const ROOT: NodeId = 0;

/// The last step of a path, borrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Link<Key> {
    Key(Key),
    AnyKey,
    Each,
    Inside,
}

impl<Key> Link<Key> {
    /// The type that a parent needs for this step.
    pub fn holder(self) -> Type {
        match self {
            Self::Key(_) | Self::AnyKey => Type::Object,
            Self::Each => Type::Array,
            Self::Inside => Type::String,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Node {
    parent: NodeId,
    /// A key is a range of `Paths::keys`.
    link: Link<(u32, u32)>,
}

/// The paths of a tree without its index: what is copied and stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paths {
    nodes: Vec<Node>,
    keys: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Paths")]
pub struct PathTree {
    paths: Paths,
    index: HashTable<NodeId>,
    /// Seeded at random, since keys come from outside.
    hasher: foldhash::fast::RandomState,
}

impl Default for Paths {
    fn default() -> Self {
        Self {
            nodes: vec![Node {
                parent: ROOT,
                link: Link::Each,
            }],
            keys: String::new(),
        }
    }
}

impl Paths {
    /// Never zero: the root is always there.
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// The bytes that it holds.
    #[inline]
    pub fn size(&self) -> usize {
        size_of_val(&*self.nodes) + self.keys.len()
    }

    /// Every node but the root, parents first.
    pub fn descendants(&self) -> std::ops::Range<NodeId> {
        1..self.nodes.len() as NodeId
    }

    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node as usize].parent
    }

    /// `None` for the root.
    #[inline]
    pub fn link(&self, node: NodeId) -> Option<Link<&str>> {
        (node != ROOT).then(|| match self.nodes[node as usize].link {
            Link::Key((start, end)) => Link::Key(&self.keys[start as usize..end as usize]),
            Link::AnyKey => Link::AnyKey,
            Link::Each => Link::Each,
            Link::Inside => Link::Inside,
        })
    }

    pub fn key(&self, node: NodeId) -> Option<&str> {
        match self.link(node)? {
            Link::Key(key) => Some(key),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn has_key(&self, node: NodeId, key: &[u8]) -> bool {
        matches!(self.nodes[node as usize].link,
            Link::Key((start, end)) if self.keys.as_bytes()[start as usize..end as usize] == *key)
    }

    /// The node and its ancestors, nearest first.
    pub fn lineage(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| {
            (node != ROOT).then(|| self.parent(node))
        })
    }

    pub fn is_within(&self, node: NodeId, ancestor: NodeId) -> bool {
        self.lineage(node).any(|node| node == ancestor)
    }

    pub fn path(&self, node: NodeId) -> Path {
        let mut steps: Vec<_> = self
            .lineage(node)
            .filter_map(|node| self.link(node))
            .map(Step::from)
            .collect();
        steps.reverse();
        steps.into_iter().collect()
    }

    /// Adds a child that the caller knows to be new.
    pub fn push(&mut self, parent: NodeId, link: Link<&str>) -> NodeId {
        let link = match link {
            Link::Key(key) => {
                let start = self.keys.len() as u32;
                self.keys.push_str(key);
                Link::Key((start, self.keys.len() as u32))
            }
            Link::AnyKey => Link::AnyKey,
            Link::Each => Link::Each,
            Link::Inside => Link::Inside,
        };
        self.nodes.push(Node { parent, link });
        self.nodes.len() as NodeId - 1
    }
}

impl std::ops::Deref for PathTree {
    type Target = Paths;

    fn deref(&self) -> &Paths {
        &self.paths
    }
}

impl Serialize for PathTree {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.paths.serialize(serializer)
    }
}

impl From<Paths> for PathTree {
    fn from(paths: Paths) -> Self {
        let mut tree = Self::default();
        for (node, link) in paths
            .descendants()
            .filter_map(|n| Some((n, paths.link(n)?)))
        {
            tree.intern(paths.parent(node), link);
        }
        tree
    }
}

impl PathTree {
    pub fn child(&self, parent: NodeId, link: Link<&str>) -> Option<NodeId> {
        let matches = |&node: &NodeId| self.parent(node) == parent && self.link(node) == Some(link);
        self.index
            .find(self.hasher.hash_one((parent, Some(link))), matches)
            .copied()
    }

    /// The child with that link, added if it is new.
    pub fn intern(&mut self, parent: NodeId, link: Link<&str>) -> NodeId {
        self.child(parent, link).unwrap_or_else(|| {
            let node = self.paths.push(parent, link);
            let Self {
                paths,
                index,
                hasher,
            } = self;
            let hash = |&node: &NodeId| hasher.hash_one((paths.parent(node), paths.link(node)));
            index.insert_unique(hash(&node), node, hash);
            node
        })
    }

    /// Gives keys the names that `new_name` has for them, unless a sibling has that name.
    pub fn rename_keys<'a>(&mut self, new_name: impl Fn(&str) -> Option<&'a str>) {
        let mut renamed = Paths::default();
        for (node, link) in self.descendants().filter_map(|n| Some((n, self.link(n)?))) {
            let parent = self.parent(node);
            let new = self.key(node).and_then(&new_name).map(Link::Key);
            let new = new.filter(|&new| self.child(parent, new).is_none());
            renamed.push(parent, new.unwrap_or(link));
        }
        *self = renamed.into();
    }

    pub fn find(&self, path: &Path) -> Option<NodeId> {
        path.steps()
            .iter()
            .try_fold(ROOT, |node, step| self.child(node, step.into()))
    }

    pub fn intern_path(&mut self, path: &Path) -> NodeId {
        path.steps()
            .iter()
            .fold(ROOT, |node, step| self.intern(node, step.into()))
    }
}

impl From<Link<&str>> for Step {
    fn from(link: Link<&str>) -> Self {
        match link {
            Link::Key(key) => Self::Key(key.into()),
            Link::AnyKey => Self::AnyKey,
            Link::Each => Self::Each,
            Link::Inside => Self::Inside,
        }
    }
}

impl<'a> From<&'a Step> for Link<&'a str> {
    fn from(step: &'a Step) -> Self {
        match step {
            Step::Key(key) => Self::Key(key),
            Step::AnyKey => Self::AnyKey,
            Step::Each | Step::Index(_) => Self::Each,
            Step::Inside => Self::Inside,
        }
    }
}
