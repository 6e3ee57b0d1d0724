//! The traits of a text answer or a long string: its form, length, labels and how it ends.
//!
//! A label leaves here as a keyed hash. Its name follows only once it is plainly the provider's.

use std::collections::VecDeque;

use super::hash::{KeyedHash, quick_hash};
use crate::drift::traits::{LabelId, Trait};
use crate::shape::text::{Label, Outline, reads_like_an_error};

/// A text with more labels than this is a document, and its labels are not judged.
const MOST_LABELS: usize = 512;
/// Shorter texts share a length by chance.
const LEAST_CUT: usize = 100;
/// A length is a limit if two of this many texts have it, and none between them is longer.
const TEXTS_COMPARED: usize = 12;
const LABELS_FOLLOWED: usize = 48;
/// A label is named once it has come for this many different requests, or this often where there
/// is only one. It must also be in most of the texts so far, or of this many.
const NAMED_AFTER: (usize, u32) = (5, 50);
const STEADY_OVER: u32 = 200;
/// A name is sent again this often, for an engine that missed it.
const NAMED_EVERY: u32 = 32;

/// What is remembered of the texts at one path.
#[derive(Default)]
pub(crate) struct Texts {
    samples: u32,
    /// The latest texts' lengths in characters and in bytes, each with the text's hash.
    latest: VecDeque<([usize; 2], u64)>,
    followed: Vec<Followed>,
    first_request: Option<u32>,
    has_several_requests: bool,
}

struct Followed {
    id: LabelId,
    times: u32,
    misses: u32,
    /// Different requests that it came for, each in another setting.
    requests: Vec<(u32, u32)>,
    is_named: bool,
}

impl Texts {
    /// Adds the traits of a text, and the labels that may now be named. `request` is the call's,
    /// or stands for the response if there is none.
    pub(crate) fn read(
        &mut self,
        text: &str,
        request: u32,
        hash: &KeyedHash,
        mut add: impl FnMut(Trait),
        names: &mut Vec<(LabelId, Label)>,
    ) {
        let Outline { form, labels } = Outline::of(text);
        let characters = text.chars().count();
        add(Trait::Form(form));
        add(Trait::TextLength(
            (2.0 * (characters.max(1) as f32).log10()) as i8,
        ));
        add(Trait::ReadsLikeError(reads_like_an_error(text)));
        let (length, is_cut) = self.compare_length([characters, text.len()], quick_hash(text));
        add(Trait::characters(length));
        is_cut
            .into_iter()
            .for_each(|is_cut| add(Trait::Cut(is_cut)));
        if labels.len() > MOST_LABELS {
            return add(Trait::ManyLabels);
        }
        // A text that starts with a label is known by that, wherever the label may move.
        let start = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
        let opening = start.split(|it: char| !it.is_alphabetic()).next();
        let is_label = |word: &str| labels.first().is_some_and(|it| it.name.starts_with(word));
        let opening = opening.filter(|word| !word.is_empty() && !is_label(word));
        let opening = opening.map(|word| LabelId::new(None, hash.short(word.as_bytes())));
        let labels = Vec::from_iter(
            labels
                .into_iter()
                .map(|label| (hash.of_label(&label), label)),
        );
        for id in labels.iter().map(|&(id, _)| id).chain(opening) {
            add(Trait::Label { id, had: true });
        }
        self.follow(text, labels, request, names);
    }

    /// The length to quote, and whether the text stops at a limit. `None` if it is too short to say.
    fn compare_length(&mut self, lengths: [usize; 2], hash: u64) -> (usize, Option<bool>) {
        let mut found = (lengths[0], (lengths[0] >= LEAST_CUT).then_some(false));
        // A limit is in characters or in bytes.
        for unit in [1, 0] {
            let longest = self
                .latest
                .iter()
                .map(|(lengths, _)| lengths[unit])
                .max()
                .unwrap_or(0);
            let since_longer = self
                .latest
                .iter()
                .rev()
                .take_while(|(other, _)| other[unit] <= lengths[unit]);
            let is_shared = since_longer
                .into_iter()
                .any(|&(other, text)| other[unit] == lengths[unit] && text != hash);
            let at_longest = self
                .latest
                .iter()
                .filter(|(other, _)| other[unit] == longest)
                .count();
            if is_shared
                && lengths[unit] >= LEAST_CUT
                && (lengths[unit] >= longest || at_longest < 2)
            {
                found = (lengths[unit], Some(true));
            } else if lengths[unit] <= longest && at_longest >= 2 && found.1 != Some(true) {
                found.1 = None;
            }
        }
        if self.latest.len() == TEXTS_COMPARED {
            self.latest.pop_front();
        }
        self.latest.push_back((lengths, hash));
        found
    }

    fn follow(
        &mut self,
        text: &str,
        labels: Vec<(LabelId, Label)>,
        request: u32,
        names: &mut Vec<(LabelId, Label)>,
    ) {
        self.samples = self.samples.saturating_add(1);
        self.has_several_requests |= *self.first_request.get_or_insert(request) != request;
        self.followed.retain_mut(|it| {
            it.misses += u32::from(labels.iter().all(|&(id, _)| id != it.id));
            it.misses <= it.times / 4
        });
        for (id, label) in labels {
            if self.followed.len() < LABELS_FOLLOWED && self.followed.iter().all(|it| it.id != id) {
                self.followed.push(Followed {
                    id,
                    times: 0,
                    misses: 0,
                    requests: Vec::new(),
                    is_named: false,
                });
            }
            let Some(it) = self.followed.iter_mut().find(|it| it.id == id) else {
                continue;
            };
            it.times = it.times.saturating_add(1);
            if it.requests.len() < NAMED_AFTER.0 {
                let setting = setting_of(&label, text);
                if it
                    .requests
                    .iter()
                    .all(|known| known.0 != request && known.1 != setting)
                {
                    it.requests.push((request, setting));
                }
            }
            let is_widespread = it.requests.len() == NAMED_AFTER.0
                || !self.has_several_requests && it.times >= NAMED_AFTER.1;
            let is_steady = it.times >= 4 * self.samples.clamp(20, STEADY_OVER) / 5;
            if is_widespread
                && is_steady
                && (!std::mem::replace(&mut it.is_named, true)
                    || it.times.is_multiple_of(NAMED_EVERY))
            {
                names.push((id, label));
            }
        }
    }
}

/// A hash of the text around a label. One document keeps it however it is asked for, and a
/// provider's label has another in each answer.
fn setting_of(label: &Label, text: &str) -> u32 {
    const AROUND: usize = 120;
    let name = label.name.rsplit(", ").next().unwrap_or_default();
    let start = text.find(name.split('#').next().unwrap_or_default());
    let (before, after) = text.as_bytes().split_at(start.unwrap_or(0));
    // Numbers before it may only say which lines or pages were asked for.
    let before = before.iter().rev().filter(|it| !it.is_ascii_digit());
    let after = after.iter().take(name.len() + AROUND);
    quick_hash(Vec::from_iter(before.take(AROUND).chain(after))) as u32
}
