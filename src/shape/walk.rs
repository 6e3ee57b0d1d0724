//! Reads a response once and notes which paths it has, with which types.
//!
//! Nothing is allocated for a path that the tree knows, and only the nodes that the last
//! response touched are reset.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::tree::{Link, NodeId, PathTree, ROOT};
use super::{Path, Type, TypeSet, is_data_key};

/// Paths are followed this many steps deep. What lies deeper is checked to be JSON, and no more.
pub const MAX_DEPTH: usize = 48;
/// A response with more paths than this is truncated.
pub const MAX_PATHS: usize = 10_000;

/// The paths that a user wants read another way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    pub ignore: Vec<Path>,
    pub maps: Vec<Path>,
}

/// A string, number or boolean as it is written, escapes and all.
#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    String(&'a [u8]),
    Number(&'a [u8]),
    Bool(bool),
}

/// Sees the values that a walk passes. `()` looks at none, and compiles to nothing.
pub trait Visitor {
    /// The walk starts, or starts again.
    fn begin(&mut self) {}
    fn scalar(&mut self, _tree: &PathTree, _node: NodeId, _value: Scalar) {}
    fn list(&mut self, _node: NodeId, _length: usize) {}
    fn open_object(&mut self) {}
    fn field(&mut self, _node: NodeId) {}
    fn close_object(&mut self, _tree: &PathTree, _node: NodeId) {}
}

impl Visitor for () {}

/// What the last response had at one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub node: NodeId,
    pub types: TypeSet,
    /// Some objects that could have held this field did not.
    pub partial: bool,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    // What the current response has here.
    types: TypeSet,
    objects: u32,
    holders: u32,
    last_holder: u32,
    // Providers keep their key order, so last time's order predicts the next key. 0 is no guess.
    first_key: NodeId,
    next_key: NodeId,
    /// The elements' node, the data keys' node and the opened string's node, or 0.
    unnamed: [NodeId; 3],
    ignored: bool,
    is_map: bool,
    /// A string here has looked like JSON and was not, so check the next before opening it.
    deceptive: bool,
}

/// Why a walk stopped early. It is small, because every step of the walk returns one.
#[derive(Clone, Copy)]
enum Stop {
    NotJson,
    TooDeep,
    /// Half of a string was taken for JSON, so the walk must start again.
    Deceived,
}

impl From<JiterError> for Stop {
    fn from(error: JiterError) -> Self {
        match error.error_type {
            JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => Self::TooDeep,
            _ => Self::NotJson,
        }
    }
}

pub struct Walker {
    tree: PathTree,
    slots: Vec<Slot>,
    touched: Vec<NodeId>,
    rules: Rules,
    /// Check every string before opening it.
    wary: bool,
    truncated: bool,
}

impl Walker {
    pub fn new(rules: Rules) -> Self {
        let root = Slot {
            is_map: rules.maps.contains(&Path::root()),
            ..Slot::default()
        };
        Self {
            tree: PathTree::default(),
            slots: vec![root],
            touched: Vec::new(),
            rules,
            wary: false,
            truncated: false,
        }
    }

    pub fn tree(&self) -> &PathTree {
        &self.tree
    }

    /// Whether the last response had too many paths or levels to follow.
    pub fn truncated(&self) -> bool {
        self.truncated
    }

    /// Whether the last response was not JSON.
    pub fn found_text(&self) -> bool {
        self.slots[ROOT as usize].types.contains(Type::Text)
    }

    /// What the last response had at `node`. Empty if it had nothing there.
    pub fn types_at(&self, node: NodeId) -> TypeSet {
        self.slots[node as usize].types
    }

    #[inline]
    pub fn sightings(&self) -> impl ExactSizeIterator<Item = Sighting> {
        self.touched.iter().map(|&node| {
            let slot = &self.slots[node as usize];
            let partial = slot.holders != 0
                && slot.holders < self.slots[self.tree.parent(node) as usize].objects;
            Sighting {
                node,
                types: slot.types,
                partial,
            }
        })
    }

    /// Walks a whole response. One that is not JSON has the single path `$`, of type `text`.
    pub fn walk(&mut self, response: &[u8], visitor: &mut impl Visitor) {
        let response = response
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(response);
        for wary in [false, true] {
            self.begin(visitor, wary);
            match self.document(response, ROOT, 0, visitor) {
                Ok(()) => return,
                Err(Stop::Deceived) => {}
                Err(Stop::TooDeep) => {
                    self.truncated = true;
                    return;
                }
                Err(Stop::NotJson) => break,
            }
        }
        self.begin(visitor, false);
        self.touch(ROOT, Type::Text);
    }

    /// Walks the next value of `json`, which reads `data`, where it stands. After `false`,
    /// `json` is somewhere inside the value, and [`Self::walk`] on its bytes gives the answer.
    pub fn walk_next(&mut self, json: &mut Jiter, data: &[u8], visitor: &mut impl Visitor) -> bool {
        self.begin(visitor, false);
        json.peek()
            .is_ok_and(|peek| self.value(json, data, peek, ROOT, 0, visitor).is_ok())
    }

    #[inline]
    fn begin(&mut self, visitor: &mut impl Visitor, wary: bool) {
        for node in self.touched.drain(..) {
            let slot = &mut self.slots[node as usize];
            (slot.types, slot.objects, slot.holders, slot.last_holder) = Default::default();
        }
        (self.wary, self.truncated) = (wary, false);
        visitor.begin();
    }

    fn document(
        &mut self,
        data: &[u8],
        node: NodeId,
        depth: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), Stop> {
        let mut json = Jiter::new(data);
        let peek = json.peek()?;
        self.value(&mut json, data, peek, node, depth, visitor)?;
        Ok(json.finish()?)
    }

    #[inline(always)]
    fn touch(&mut self, node: NodeId, kind: Type) {
        let slot = &mut self.slots[node as usize];
        if slot.types.is_empty() {
            self.touched.push(node);
        }
        slot.types.insert(kind);
    }

    #[inline(always)]
    fn value(
        &mut self,
        json: &mut Jiter,
        data: &[u8],
        peek: Peek,
        node: NodeId,
        depth: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), Stop> {
        match peek {
            Peek::String => {
                self.touch(node, Type::String);
                // JSON in a string starts with a bracket, a space or an escape.
                if matches!(
                    data.get(json.current_index() + 1),
                    Some(b'{' | b'[' | b' ' | b'\\')
                ) {
                    return self.string_that_may_hold_json(json, node, depth, visitor);
                }
                visitor.scalar(&self.tree, node, Scalar::String(json.known_bytes()?));
            }
            Peek::Object => return self.object(json, data, node, depth, visitor),
            Peek::Array => return self.array(json, data, node, depth, visitor),
            Peek::True | Peek::False => {
                self.touch(node, Type::Bool);
                visitor.scalar(&self.tree, node, Scalar::Bool(json.known_bool(peek)?));
            }
            Peek::Null => {
                self.touch(node, Type::Null);
                json.known_null()?;
            }
            _ => {
                self.touch(node, Type::Number);
                visitor.scalar(
                    &self.tree,
                    node,
                    Scalar::Number(json.known_number_bytes(peek)?),
                );
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn object(
        &mut self,
        json: &mut Jiter,
        data: &[u8],
        node: NodeId,
        depth: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), Stop> {
        self.touch(node, Type::Object);
        if depth >= MAX_DEPTH {
            return Ok(json.known_skip(Peek::Object)?);
        }
        let slot = &mut self.slots[node as usize];
        slot.objects += 1;
        let (holder, mut guess) = (slot.objects, slot.first_key);
        let mut previous = None;
        visitor.open_object();
        let mut key = json.next_object_bytes()?;
        while let Some(name) = key {
            let child = if self.tree.has_key(guess, name) {
                Some(guess)
            } else {
                self.unforeseen_key(node, previous, name)
            };
            let peek = json.peek()?;
            match child {
                Some(child) => {
                    let slot = &mut self.slots[child as usize];
                    // A repeated key is still one holder.
                    slot.holders += u32::from(slot.last_holder != holder);
                    slot.last_holder = holder;
                    (previous, guess) = (Some(child), slot.next_key);
                    visitor.field(child);
                    self.value(json, data, peek, child, depth + 1, visitor)?;
                }
                None => json.known_skip(peek)?,
            }
            key = json.next_key_bytes()?;
        }
        visitor.close_object(&self.tree, node);
        Ok(())
    }

    #[inline(never)]
    fn array(
        &mut self,
        json: &mut Jiter,
        data: &[u8],
        node: NodeId,
        depth: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), Stop> {
        self.touch(node, Type::Array);
        let mut next = json.known_array()?;
        let element = next
            .filter(|_| depth < MAX_DEPTH)
            .and_then(|_| self.child(node, Link::Each));
        let mut length = 0;
        while let Some(peek) = next {
            match element {
                Some(element) => self.value(json, data, peek, element, depth + 1, visitor)?,
                None => json.known_skip(peek)?,
            }
            length += 1;
            next = json.array_step()?;
        }
        visitor.list(node, length);
        Ok(())
    }

    #[inline(never)]
    fn string_that_may_hold_json(
        &mut self,
        json: &mut Jiter,
        node: NodeId,
        depth: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), Stop> {
        let start = json.current_index();
        let text = json.known_str()?.as_bytes();
        let inner = text.trim_ascii();
        let check_first = self.wary || self.slots[node as usize].deceptive;
        let opens = matches!(inner, [b'{', .., b'}'] | [b'[', .., b']'])
            && depth < MAX_DEPTH
            && (!check_first || is_json(inner));
        let Some(inside) = opens.then(|| self.child(node, Link::Inside)).flatten() else {
            let quoted = json.slice_to_current(start);
            visitor.scalar(
                &self.tree,
                node,
                Scalar::String(&quoted[1..quoted.len() - 1]),
            );
            return Ok(());
        };
        self.document(inner, inside, depth + 1, visitor)
            .map_err(|stop| {
                self.slots[node as usize].deceptive = true;
                // A checked string can still hold bytes that are no UTF-8.
                if self.wary { stop } else { Stop::Deceived }
            })
    }

    /// Finds a key's node the slow way, and remembers the order for next time.
    #[inline(never)]
    fn unforeseen_key(
        &mut self,
        parent: NodeId,
        previous: Option<NodeId>,
        written: &[u8],
    ) -> Option<NodeId> {
        if self.slots[parent as usize].is_map {
            return self.child(parent, Link::AnyKey);
        }
        let key = if written.contains(&b'\\') {
            unescape(written).into()
        } else {
            String::from_utf8_lossy(written)
        };
        let child = match self.tree.child(parent, Link::Key(&key)) {
            Some(known) => self.follow(known)?,
            None if is_data_key(&key) => return self.child(parent, Link::AnyKey),
            None => self.child(parent, Link::Key(&key))?,
        };
        // Guesses are compared with keys as written, where a backslash means something else.
        if !key.contains('\\') {
            match previous {
                Some(previous) => self.slots[previous as usize].next_key = child,
                None => self.slots[parent as usize].first_key = child,
            }
        }
        Some(child)
    }

    /// The child to walk into, or `None` if it is ignored or one too many.
    #[inline]
    fn child(&mut self, parent: NodeId, link: Link<&str>) -> Option<NodeId> {
        let place = [Link::Each, Link::AnyKey, Link::Inside]
            .iter()
            .position(|unnamed| *unnamed == link);
        let known = place.map_or(ROOT, |place| self.slots[parent as usize].unnamed[place]);
        if known != ROOT {
            return self.follow(known);
        }
        if self.is_full() {
            return None;
        }
        let child = self.add(parent, link);
        if let Some(place) = place {
            self.slots[parent as usize].unnamed[place] = child;
        }
        self.follow(child)
    }

    #[inline]
    fn follow(&mut self, node: NodeId) -> Option<NodeId> {
        let slot = &self.slots[node as usize];
        (!slot.ignored && (!slot.types.is_empty() || !self.is_full())).then_some(node)
    }

    fn is_full(&mut self) -> bool {
        self.truncated |= self.touched.len() >= MAX_PATHS;
        self.truncated
    }

    #[cold]
    fn add(&mut self, parent: NodeId, link: Link<&str>) -> NodeId {
        let node = self.tree.intern(parent, link);
        let mut slot = Slot::default();
        if self.rules != Rules::default() {
            let path = self.tree.path(node);
            slot.ignored = self.rules.ignore.iter().any(|rule| rule.covers(&path));
            slot.is_map = self.rules.maps.iter().any(|rule| rule.covers(&path));
        }
        self.slots.push(slot);
        node
    }
}

fn is_json(data: &[u8]) -> bool {
    let mut json = Jiter::new(data);
    json.next_skip().is_ok() && json.finish().is_ok()
}

/// What a string or a key that is written so holds.
pub(crate) fn unescape(written: &[u8]) -> String {
    let quoted = format!("\"{}\"", String::from_utf8_lossy(written));
    serde_json::from_str(&quoted).unwrap_or(quoted)
}
