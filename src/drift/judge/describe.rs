//! Puts one symptom into words.

use super::values::{changed_magnitude, formats, median_magnitude};
use super::{Gauge, Sign, Split};
use crate::drift::history::History;
use crate::drift::tally::{Format, Mark};
use crate::drift::{Change, ChangeKind, Evidence};
use crate::shape::{Link, NodeId, Type};

const JSON_IN_A_STRING: &str = "JSON in a string";

pub fn change(gauge: Gauge, split: &Split, evidence: Evidence) -> Change {
    let Gauge { history, node, .. } = gauge;
    let path = history.tree.path(node);
    let of_parent = |kind| Change::new(kind, path.parent().unwrap_or_default());
    let here = |kind| Change::new(kind, path.clone());
    let was = || usual_type(history, &split.before, node);
    match gauge.sign {
        Sign::Missing | Sign::MissingInKind(_) => match history.tree.link(node) {
            Some(Link::Each | Link::AnyKey) => of_parent(ChangeKind::Emptied),
            Some(Link::Inside) => of_parent(ChangeKind::Retyped)
                .from_to(JSON_IN_A_STRING, "a string that is not JSON"),
            _ => here(ChangeKind::Removed),
        },
        Sign::Appeared => here(ChangeKind::Added),
        Sign::Type(Type::Null) => here(ChangeKind::Nulled).from_to(was(), "null"),
        Sign::Type(kind) => {
            here(ChangeKind::Retyped).from_to(was(), type_name(history, &split.since, node, kind))
        }
        Sign::Filled => {
            here(ChangeKind::Filled).from_to("null", usual_type(history, &split.since, node))
        }
        Sign::Text(kind) => here(ChangeKind::Replaced).from_to(was(), kind.name()),
        Sign::Shape(_) => here(ChangeKind::Replaced).from_to(was(), "a retired shape"),
        Sign::Format(Format::Empty) => here(ChangeKind::Emptied),
        Sign::Format(format) => {
            let old = formats(history, &split.before, node)
                .first()
                .map_or(Format::Other, |&(format, _)| format);
            here(ChangeKind::Reformatted).from_to(old.name(), format.name())
        }
        Sign::Respelled | Sign::Spelling(_) => here(ChangeKind::Respelled),
        Sign::Word(_) => here(ChangeKind::NewWord),
        Sign::Above(_) | Sign::Below(_) => {
            let old = median_magnitude(history, &split.before, node, |_| true).unwrap_or(0);
            let orders = (changed_magnitude(gauge, &split.since).unwrap_or(old) - old) as f32 / 2.0;
            let direction = if matches!(gauge.sign, Sign::Above(_)) {
                "larger"
            } else {
                "smaller"
            };
            let factor = 10_f64.powf(orders.abs().round().max(1.0).into());
            here(ChangeKind::Rescaled).from_to(
                "its usual scale",
                format!("about {factor} times {direction}"),
            )
        }
        Sign::Stuck => here(ChangeKind::Stuck),
        Sign::Capped(length) => {
            here(ChangeKind::Capped).from_to("longer lists", format!("{length} elements"))
        }
        Sign::Failing => {
            let [was, is] = [evidence.before, evidence.since]
                .map(|ratio| format!("{:.1}%", 100.0 * ratio.rate()));
            here(ChangeKind::Failing).from_to(was, is)
        }
        Sign::Silent => here(ChangeKind::Silent),
    }
}

/// The commonest type other than null.
pub fn main_type(history: &History, counts: &[u64], node: NodeId) -> Option<Type> {
    history
        .types(counts, node)
        .max_by_key(|&(kind, count)| (kind != Type::Null, count))
        .map(|(kind, _)| kind)
}

fn usual_type(history: &History, counts: &[u64], node: NodeId) -> &'static str {
    main_type(history, counts, node)
        .map_or("nothing", |kind| type_name(history, counts, node, kind))
}

/// A type's name, made more exact by what it held.
fn type_name(history: &History, counts: &[u64], node: NodeId, kind: Type) -> &'static str {
    let mostly_has = |link| {
        let child = history
            .tree
            .child(node, link)
            .map_or(0, |child| history.count(counts, child, Mark::Present));
        child * 2 > history.count(counts, node, Mark::Type(kind))
    };
    match kind {
        Type::String if mostly_has(Link::Inside) => JSON_IN_A_STRING,
        Type::Object if mostly_has(Link::AnyKey) => "map",
        kind => kind.name(),
    }
}
