//! Puts one symptom into words.

use super::response::Response;
use super::spell::{Spell, Subject};
use super::verdict::Judge;
use crate::drift::symptom::Symptom;
use crate::drift::traits::{Format, NumberStyle, Trait, age_limit};
use crate::drift::{Change, ChangeKind};
use crate::shape::{Link, NodeId, Type};

const JSON_IN_A_STRING: &str = "JSON in a string";

impl Judge<'_> {
    /// The change that a symptom is by itself, as `response` shows it.
    pub(super) fn describe(&self, subject: Subject, spell: &Spell, response: &Response) -> Change {
        if let Some(change) = self.describe_text(subject, spell, response) {
            return change;
        }
        let Subject { node, symptom, .. } = subject;
        let tree = &self.history.tree;
        let path = tree.path(node);
        let of_parent = |kind| Change::new(kind, path.parent().unwrap_or_default());
        let here = |kind| Change::new(kind, path.clone());
        let was = || self.old_type_name(node, symptom);
        let now = |kind| self.type_name(node, kind, |child| response.has(child));
        let found = || {
            response
                .traits_at(node)
                .find(|&it| symptom.shown_by(it) == Some(true))
        };
        match symptom {
            Symptom::Missing | Symptom::AllMissing | Symptom::MissingInKind(_) => {
                match tree.link(node) {
                    Some(Link::Each | Link::AnyKey) => of_parent(ChangeKind::Emptied),
                    Some(Link::Inside) => of_parent(ChangeKind::Retyped)
                        .from_to(JSON_IN_A_STRING, "a string that is not JSON"),
                    _ => here(ChangeKind::Removed),
                }
            }
            Symptom::NoEntries | Symptom::Format(Format::Empty) => here(ChangeKind::Emptied),
            Symptom::Appeared => here(ChangeKind::Added),
            Symptom::Type(Type::Null) | Symptom::AllNull => {
                here(ChangeKind::Nulled).from_to(was(), "null")
            }
            Symptom::Type(kind) => here(ChangeKind::Retyped).from_to(was(), now(kind)),
            Symptom::Filled => {
                let types = response.shape.get(node as usize).map(|found| found.types);
                let kind = types
                    .and_then(|types| types.iter().next())
                    .unwrap_or(Type::String);
                here(ChangeKind::Filled).from_to("null", now(kind))
            }
            Symptom::Text(kind) => here(ChangeKind::Replaced).from_to(was(), kind.name()),
            Symptom::Shape(_) => here(ChangeKind::Replaced).from_to(was(), "a retired shape"),
            Symptom::Failing => {
                let evidence = spell.evidence();
                let [was, is] = [evidence.before, evidence.since]
                    .map(|it| format!("{:.1}%", 100.0 * it.rate()));
                here(ChangeKind::Failing).from_to(was, is)
            }
            Symptom::Silent => here(ChangeKind::Silent),
            Symptom::Cut
            | Symptom::MissingLabel(_)
            | Symptom::OtherForm(_)
            | Symptom::ReadsLikeError
            | Symptom::Shorter(_)
            | Symptom::Wrapped => here(ChangeKind::Rewritten),
            Symptom::Format(format) => here(ChangeKind::Reformatted)
                .from_to(self.old_format(node, format).name(), format.name()),
            Symptom::Respelled | Symptom::Spelling(_) => here(ChangeKind::Respelled),
            Symptom::NewWord(_) => here(ChangeKind::NewWord),
            Symptom::Larger(_) | Symptom::Smaller(_) => {
                let factor = 10_f64.powf(self.step_in_magnitude(subject).0.abs().round().max(1.0));
                let direction = if matches!(symptom, Symptom::Larger(_)) {
                    "larger"
                } else {
                    "smaller"
                };
                here(ChangeKind::Rescaled).from_to(
                    "its usual scale",
                    format!("about {factor} times {direction}"),
                )
            }
            Symptom::Number(style, has_it) => {
                here(ChangeKind::Reformatted).from_to(style.name(!has_it), style.name(has_it))
            }
            Symptom::Older(limit) | Symptom::Ahead(limit) => {
                let age = if let Some(Trait::Age(age)) = found() {
                    age
                } else {
                    limit
                };
                let (usual, is) = match symptom {
                    Symptom::Older(_) => (format!("at most {} old", in_words(limit - 1)), "old"),
                    _ => ("close to the time of the call".into(), "in the future"),
                };
                here(ChangeKind::Stale)
                    .from_to(usual, format!("over {} {is}", in_words(age.abs() - 1)))
            }
            Symptom::Frozen => here(ChangeKind::Stale)
                .from_to("changing", "frozen: each request keeps its last answer"),
            Symptom::Stuck(_) | Symptom::Collapsed | Symptom::OneAnswer => here(ChangeKind::Stuck),
            Symptom::OutOfOrder(usual) => {
                let order = if let Some(Trait::Order(order)) = found() {
                    order.name()
                } else {
                    "another order"
                };
                here(ChangeKind::Reordered).from_to(usual.name(), order)
            }
            Symptom::Capped(length) => {
                here(ChangeKind::Capped).from_to("longer lists", format!("{length} elements"))
            }
            Symptom::Resized(length) => here(ChangeKind::Resized)
                .from_to(format!("always {length} elements"), "another length"),
        }
    }

    /// The commonest type other than null, among the responses that do not show `symptom`.
    pub(super) fn old_type(&self, node: NodeId, symptom: Symptom) -> Option<Type> {
        let count = |kind| {
            let listed = self
                .expected
                .field(node)
                .is_some_and(|field| field.types.contains(&kind));
            let seen = self.history.count(node, |class| {
                matches!(class, Trait::Structure(it) if it.types.contains(kind))
                    && symptom.shown_by(class) != Some(true)
            });
            (listed, seen)
        };
        let types = Type::ALL
            .into_iter()
            .rev()
            .filter(|&kind| count(kind) != (false, 0));
        types.max_by_key(|&kind| (kind != Type::Null, count(kind)))
    }

    fn old_type_name(&self, node: NodeId, symptom: Symptom) -> &'static str {
        let mostly_had = |child| {
            self.expected.field(child).is_some()
                || self.history.measure(child, Symptom::Appeared).rate() > 0.5
        };
        (self.old_type(node, symptom))
            .map_or("nothing", |kind| self.type_name(node, kind, mostly_had))
    }

    /// A type's name, made more exact by what it holds.
    fn type_name(&self, node: NodeId, kind: Type, has: impl Fn(NodeId) -> bool) -> &'static str {
        let has = |link| self.history.tree.child(node, link).is_some_and(&has);
        match kind {
            Type::String if has(Link::Inside) => JSON_IN_A_STRING,
            Type::Object if has(Link::AnyKey) => "map",
            kind => kind.name(),
        }
    }

    fn old_format(&self, node: NodeId, new: Format) -> Format {
        let formats = self
            .history
            .baseline(node)
            .filter_map(|(class, count)| match class {
                Trait::Format(format) if format != new && format != Format::Empty => {
                    Some((count, format))
                }
                _ => None,
            });
        formats.max().map_or(Format::Other, |(_, format)| format)
    }

    /// What a path does when it shows the symptom, for a list of what is watched.
    pub(crate) fn name(&self, node: NodeId, symptom: Symptom) -> String {
        let link = self.history.tree.link(node);
        match symptom {
            Symptom::Missing if link == Some(Link::Each) => "no elements",
            Symptom::Missing if link == Some(Link::Inside) => "not JSON",
            Symptom::Missing => "missing",
            Symptom::AllMissing => "missing from every record",
            Symptom::MissingInKind(_) => "missing from one kind of record",
            Symptom::NoEntries => "no entries",
            Symptom::Appeared => "new",
            Symptom::Type(Type::Null) => "null",
            Symptom::Type(kind) => return format!("of type {kind}"),
            Symptom::AllNull => "null in every record",
            Symptom::Filled => "not null",
            Symptom::Text(kind) => kind.name(),
            Symptom::Shape(_) => "a retired shape",
            Symptom::Failing => "failed calls",
            Symptom::Silent => "no calls",
            Symptom::Format(format) => format.name(),
            Symptom::Respelled | Symptom::Spelling(_) => "a known word in another spelling",
            Symptom::NewWord(_) => "a new word",
            Symptom::Larger(_) => "far larger numbers",
            Symptom::Smaller(_) => "far smaller numbers",
            Symptom::Number(NumberStyle::Zero, _) => "zero",
            Symptom::Number(style, has_it) => style.name(has_it),
            Symptom::Older(_) => "older than usual",
            Symptom::Ahead(_) => "in the future",
            Symptom::Stuck(_) => "stuck on one value",
            Symptom::Collapsed => "one value in all records",
            Symptom::OutOfOrder(usual) => return format!("not in {}", usual.name()),
            Symptom::Capped(length) => return format!("stops at {length} elements"),
            Symptom::Resized(length) => return format!("not {length} elements"),
            Symptom::Cut => "cut at one length",
            Symptom::MissingLabel(id) => return self.name_of_missing(id),
            Symptom::OtherForm(usual) => return format!("not {}", usual.name()),
            Symptom::ReadsLikeError => "reads like an error",
            Symptom::Shorter(_) => "far shorter",
            Symptom::Wrapped => "wrapped in one prefix and suffix",
            Symptom::OneAnswer => "one answer to everything",
            Symptom::Frozen => "each request frozen on one answer",
        }
        .into()
    }
}

/// The age at which a class of ages ends.
fn in_words(class: i8) -> String {
    match age_limit(class) / 60.0 {
        ..1.5 => "a minute".into(),
        minutes @ ..120.0 => format!("{minutes:.0} minutes"),
        minutes @ ..2880.0 => format!("{:.0} hours", minutes / 60.0),
        minutes => format!("{:.0} days", minutes / 1440.0),
    }
}
