//! Puts a change to a text into words. A label is quoted if it has a name, and an answer never is.

use super::response::Response;
use super::spell::{Spell, Subject};
use super::verdict::Judge;
use crate::drift::symptom::Symptom;
use crate::drift::traits::{LabelId, Trait};
use crate::drift::{Change, ChangeKind};
use crate::shape::text::LabelKind;
use crate::shape::{NodeId, ROOT};

impl Judge<'_> {
    /// `None` if the symptom is not about a text.
    pub(super) fn describe_text(
        &self,
        subject: Subject,
        spell: &Spell,
        response: &Response,
    ) -> Option<Change> {
        let Subject { node, symptom, .. } = subject;
        let traits = || response.traits_at(node);
        let characters = with_commas(traits().find_map(Trait::character_count).unwrap_or(0));
        let here = |kind| Change::new(kind, self.history.tree.path(node));
        let saying = |words: String| Change {
            now: Some(words),
            ..here(ChangeKind::Rewritten)
        };
        let (one, many) = if node == ROOT {
            ("answer", "answers")
        } else {
            ("text", "texts")
        };
        let is_error = traits().any(|it| it == Trait::ReadsLikeError(true));
        let same = self.spells.get(&Subject::new(ROOT, Symptom::OneAnswer));
        let is_always_same =
            same.is_some_and(|it| it.totals.shown.count + 1 >= spell.evidence().since.count.max(4));
        let is_text = node == ROOT && traits().any(|it| matches!(it, Trait::Form(_)));
        Some(match symptom {
            _ if is_text && is_always_same && symptom.needs_sample() && !self.is_strict => {
                let error = if is_error {
                    ", and reads like an error"
                } else {
                    ""
                };
                saying(format!(
                    "every answer is now the same {characters} characters{error}"
                ))
            }
            Symptom::MissingLabel(id) if is_error => saying(format!(
                "{}, and the {one} reads like an error",
                self.lost(node, id, response)
            )),
            Symptom::MissingLabel(id) => saying(self.lost(node, id, response)),
            Symptom::Cut => saying(format!("{many} stop at {characters} characters")),
            Symptom::ReadsLikeError => saying(format!("{many} now read like errors")),
            Symptom::Shorter(_) => saying(format!(
                "{many} are far shorter than ever, at about {characters} characters"
            )),
            Symptom::Wrapped => {
                saying("every value is now wrapped in the same prefix and suffix".into())
            }
            Symptom::OtherForm(usual) => {
                let form = traits().find_map(|it| {
                    if let Trait::Form(form) = it {
                        Some(form.name())
                    } else {
                        None
                    }
                });
                here(ChangeKind::Reformatted).from_to(usual.name(), form.unwrap_or("another form"))
            }
            _ => return None,
        })
    }

    fn lost(&self, node: NodeId, id: LabelId, response: &Response) -> String {
        let name = self.labels.name(id).map(|label| label.name.as_str());
        match (id.kind(), name) {
            (None, _) => "it no longer starts with its usual word".into(),
            (Some(LabelKind::Columns), _) => {
                let is_order = |it| matches!(it, Trait::Label { id, had: false } if id.kind() == Some(LabelKind::Columns));
                match name.and_then(|it| it.split_once(", ")) {
                    _ if response.traits_at(node).filter(|&it| is_order(it)).count() > 1 => {
                        "the columns have other neighbours: some were inserted or reordered".into()
                    }
                    Some((_, right)) => format!("a column was inserted before `{right}`"),
                    None => "a column was inserted".into(),
                }
            }
            (Some(kind), Some(name)) => format!("the {} `{name}` is gone", kind.name()),
            (Some(kind), None) => format!("a usual {} is gone", kind.name()),
        }
    }

    /// What a text does when it lacks the label, for a list of what is watched.
    pub(super) fn name_of_missing(&self, id: LabelId) -> String {
        match (id.kind(), self.labels.name(id)) {
            (None, _) => "another first word".into(),
            (Some(kind), Some(label)) => format!("no {} `{}`", kind.name(), label.name),
            (Some(kind), None) => format!("a usual {} missing", kind.name()),
        }
    }
}

fn with_commas(number: u32) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}
