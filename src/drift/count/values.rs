//! Looks at the values of a sampled response, and keeps only their traits.

use std::borrow::Cow;

use super::classify::{format_of, length_class, number_of, seconds_of_number, seconds_of_time};
use super::hash::{KeyedHash, quick_hash};
use super::kinds::Kinds;
use super::sampling::Lengths;
use super::text::Texts;
use super::words::Words;
use crate::drift::thresholds::{MANY_RECORDS, UNIT_FACTORS};
use crate::drift::traits::{Format, LabelId, NumberStyle, Order, Trait, age_class};
use crate::shape::text::{Label, Outline};
use crate::shape::time::Timestamp;
use crate::shape::{NodeId, PathTree, ROOT, Scalar, Visitor, unescape};

/// A provider writes every element of a list one way, so the first few stand for all.
const VALUES_PER_PATH: u16 = 12;
/// A string this long is read as a text.
const LONG_STRING: usize = 80;
/// The bytes at each end of a string that make a prefix and a suffix.
const AFFIX: usize = 5;
/// Fewer values are in order too often by chance.
const LEAST_FOR_ORDER: u8 = 4;
/// A time further from the call than this many seconds may as well be an id.
const NEAR_IN_TIME: f64 = 3e7;

/// What the current response has at one path.
struct Found {
    node: NodeId,
    values: u16,
    first: u32,
    /// Some value differed from the first.
    is_mixed: bool,
    /// The first format and the first word among its strings.
    strings: [Option<Trait>; 2],
    styles: Option<u8>,
    /// The sum of the base-ten logarithms of the numbers other than zero, and how many they are.
    sizes: (f32, u8),
    /// The last number or time, and how often the values rose and fell.
    previous: Option<f64>,
    steps: [u8; 2],
    newest_time: Option<f64>,
    longest_list: Option<usize>,
}

/// What is remembered of one path from one sample to the next.
#[derive(Default)]
struct PathState {
    /// Its place in `Sampler::found`, if that entry is this path's.
    place: u32,
    last_value: Option<u32>,
    /// How often a sample had the value of the one before, and how likely the current run of
    /// those is.
    repeat_rate: f32,
    run_chance: f32,
    /// The logarithm of the last sample's numbers, and how far that usually moves.
    size: Option<f32>,
    usual_step: f32,
    /// Hashes of the last string that was long enough to have them: its own, and its two ends'.
    last_ends: Option<(u16, u16)>,
    words: Option<Box<Words>>,
    texts: Option<Box<Texts>>,
}

pub(crate) struct Sampler {
    hash: KeyedHash,
    pub lengths: Lengths,
    kinds: Kinds,
    paths: Vec<PathState>,
    found: Vec<Found>,
    traits: Vec<(NodeId, Trait)>,
    /// The first string at each path, if it is a text.
    texts: Vec<(NodeId, String)>,
}

impl Sampler {
    pub(crate) fn new(hash: KeyedHash) -> Self {
        Self {
            hash,
            lengths: Lengths::default(),
            kinds: Kinds::default(),
            paths: Vec::new(),
            found: Vec::new(),
            traits: Vec::new(),
            texts: Vec::new(),
        }
    }

    /// Notes the traits of the long strings just walked, or of the `whole` response if it is text.
    pub(crate) fn read_texts(
        &mut self,
        whole: Option<&[u8]>,
        request: u32,
        is_echo: bool,
        names: &mut Vec<(LabelId, Label)>,
    ) {
        let whole = whole.map(|text| (ROOT, String::from_utf8_lossy(text)));
        let inside = self
            .texts
            .drain(..)
            .map(|(node, text)| (node, Cow::Owned(text)));
        for (node, text) in inside.chain(whole) {
            self.paths
                .resize_with(self.paths.len().max(node as usize + 1), PathState::default);
            let state = &mut self.paths[node as usize];
            let is_wrapped = (node == ROOT)
                .then(|| state.is_wrapped(text.as_bytes()))
                .flatten();
            self.traits
                .extend(is_wrapped.map(|it| (node, Trait::Wrapped(it))));
            let is_news = |class: &Trait| !is_echo || !matches!(class, Trait::Cut(_));
            let add = |class| {
                self.traits
                    .extend(Some(class).filter(is_news).map(|it| (node, it)))
            };
            state
                .texts
                .get_or_insert_default()
                .read(&text, request, &self.hash, add, names);
        }
    }

    /// The traits of the response just walked, and whether some value has stayed the same for
    /// suspiciously long. An `echo` of the last sample says nothing about whether values vary.
    pub(crate) fn finish(&mut self, at: Timestamp, is_echo: bool) -> (&[(NodeId, Trait)], bool) {
        // However many paths there are, about one sample in a hundred finds a run by chance.
        let unlikely = 0.01 / self.found.len() as f32;
        let mut has_odd_run = false;
        for found in &self.found {
            let mut add = |class| self.traits.push((found.node, class));
            if let Some(styles) = found.styles {
                let (sum, count) = found.sizes;
                if count == 0 {
                    add(Trait::Number(NumberStyle::Zero.bit()));
                } else {
                    let is_one = styles == 0 && sum == 0.0 && !found.is_mixed;
                    add(Trait::Number(if is_one {
                        NumberStyle::One.bit()
                    } else {
                        styles
                    }));
                    let size = sum / f32::from(count);
                    add(Trait::Magnitude((2.0 * size).floor() as i8));
                    if self.paths[found.node as usize].has_leapt_oddly(size) {
                        add(Trait::OddLeap);
                    }
                }
            }
            let age = found.newest_time.map(|time| at.secs() as f64 - time);
            let age = age.filter(|age| age.abs() < NEAR_IN_TIME);
            age.into_iter()
                .for_each(|age| add(Trait::Age(age_class(age))));
            if is_echo {
                continue;
            }
            if let Some(length) = found.longest_list {
                add(Trait::Length(length_class(length)));
            }
            match found.steps {
                [rises, falls] if rises + falls + 1 < LEAST_FOR_ORDER => {}
                [_, 0] => add(Trait::Order(Order::Ascending)),
                [0, _] => add(Trait::Order(Order::Descending)),
                _ => add(Trait::Order(Order::Mixed)),
            }
            if found.values >= MANY_RECORDS {
                add(Trait::Uniform(!found.is_mixed));
            }
            // A clock stands still for a second, and a date for a day.
            let is_clock = age.is_some() || found.strings[0].is_some_and(is_date);
            if found.values > 0 && !is_clock {
                let state = &mut self.paths[found.node as usize];
                let is_repeat = state.note((!found.is_mixed).then_some(found.first));
                add(Trait::Repeated(is_repeat));
                has_odd_run |= (unlikely * 1e-12..unlikely).contains(&state.run_chance);
            }
        }
        self.kinds.finish(&mut self.traits);
        self.traits.sort_by_key(|&(node, _)| node);
        (&self.traits, has_odd_run)
    }

    /// Gives back the room that a response takes, which an idle tool does not need.
    pub(crate) fn rest(&mut self) {
        (self.found, self.traits) = Default::default();
    }

    #[inline]
    fn found_at(&mut self, node: NodeId) -> usize {
        if self.paths.len() <= node as usize {
            self.paths
                .resize_with(node as usize + 1, PathState::default);
        }
        let place = &mut self.paths[node as usize].place;
        if (self.found.get(*place as usize)).is_none_or(|found| found.node != node) {
            *place = self.found.len() as u32;
            self.found.push(Found::new(node));
        }
        *place as usize
    }

    fn string(&mut self, place: usize, text: &[u8], hash: u32, is_bool: bool) {
        let found = &mut self.found[place];
        let format = if is_bool {
            Format::LowerCase
        } else {
            format_of(text)
        };
        match format {
            Format::Number => found.add_number(text),
            Format::IsoTime { .. } => found.add_time(seconds_of_time(text)),
            _ => {}
        }
        let state = &mut self.paths[found.node as usize];
        if found.values == 1 && !is_bool && !format.is_structured() {
            let is_wrapped = state.is_wrapped(text);
            self.traits
                .extend(is_wrapped.map(|it| (found.node, Trait::Wrapped(it))));
            if text.len() >= LONG_STRING || Outline::may_be_in(text) {
                self.texts.push((found.node, unescape(text)));
            }
        }
        let words = &mut state.words;
        let word = (words.is_some() || Words::could_hold(text, format))
            .then(|| (words.get_or_insert_default()).trait_of(text, hash, format, &self.hash));
        let classes = [(!is_bool).then_some(Trait::Format(format)), word.flatten()];
        for (class, first) in classes.into_iter().zip(&mut found.strings) {
            let Some(class) = class.filter(|&class| *first != Some(class)) else {
                continue;
            };
            let mut latest = self.traits.iter().rev().take(256);
            if first.is_none() || !latest.any(|known| *known == (found.node, class)) {
                self.traits.push((found.node, class));
            }
            first.get_or_insert(class);
        }
    }
}

fn is_date(class: Trait) -> bool {
    use Format::{IsoDate, WordyDate, YearFirstDate, YearLastDate};
    matches!(
        class,
        Trait::Format(IsoDate | YearFirstDate | YearLastDate | WordyDate)
    )
}

impl PathState {
    /// Whether a string starts and ends as the last did. `None` if it is the last, or the first.
    fn is_wrapped(&mut self, text: &[u8]) -> Option<bool> {
        let whole = quick_hash(text) as u16;
        let ends = text.first_chunk::<AFFIX>().zip(text.last_chunk::<AFFIX>());
        let ends = ends
            .filter(|_| text.len() > 2 * AFFIX)
            .map_or(whole, |ends| quick_hash(ends) as u16);
        let (last_whole, last_ends) = self.last_ends.replace((whole, ends))?;
        (last_whole != whole).then_some(last_ends == ends)
    }

    /// Magnitudes are too coarse to tell a hundred times from forty, and this is not.
    fn has_leapt_oddly(&mut self, size: f32) -> bool {
        let step = self
            .size
            .replace(size)
            .map_or(0.0, |last| (size - last).abs());
        if step < 1.0 {
            self.usual_step += (step - self.usual_step) / 16.0;
            return false;
        }
        let is_near =
            |&factor: &f64| (step - factor.log10() as f32).abs() <= 0.06 + 4.0 * self.usual_step;
        !UNIT_FACTORS.iter().any(is_near)
    }

    /// Whether `value` repeats the last sample's. `None` stands for several values.
    fn note(&mut self, value: Option<u32>) -> bool {
        let is_repeat = std::mem::replace(&mut self.last_value, value) == value && value.is_some();
        if self.repeat_rate == 0.0 {
            (self.repeat_rate, self.run_chance) = (0.9, 1.0);
        }
        self.run_chance = if is_repeat {
            self.run_chance * self.repeat_rate
        } else {
            1.0
        };
        self.repeat_rate += (f32::from(u8::from(is_repeat)).max(0.01) - self.repeat_rate) / 64.0;
        is_repeat
    }
}

impl Found {
    fn new(node: NodeId) -> Self {
        Self {
            node,
            values: 0,
            first: 0,
            is_mixed: false,
            strings: [None; 2],
            styles: None,
            sizes: (0.0, 0),
            previous: None,
            steps: [0; 2],
            newest_time: None,
            longest_list: None,
        }
    }

    fn add_number(&mut self, written: &[u8]) {
        let Some((number, styles)) = number_of(written) else {
            return;
        };
        *self.styles.get_or_insert(0) |= styles;
        if number != 0.0 {
            self.sizes.0 += (number.abs() as f32).log10().clamp(-30.0, 30.0);
            self.sizes.1 += 1;
        }
        match seconds_of_number(number) {
            None => self.add_step(number),
            time => self.add_time(time),
        }
    }

    fn add_time(&mut self, time: Option<f64>) {
        if let Some(time) = time {
            self.newest_time = Some(self.newest_time.map_or(time, |newest| newest.max(time)));
            self.add_step(time);
        }
    }

    fn add_step(&mut self, value: f64) {
        if let Some(previous) = self.previous.replace(value).filter(|&it| it != value) {
            self.steps[usize::from(value < previous)] += 1;
        }
    }
}

impl Visitor for Sampler {
    fn begin(&mut self) {
        self.found.clear();
        self.traits.clear();
        self.texts.clear();
        self.kinds.begin();
    }

    fn scalar(&mut self, tree: &PathTree, node: NodeId, value: Scalar) {
        self.lengths.scalar(tree, node, value);
        let text: &[u8] = match value {
            Scalar::String(text) => {
                self.kinds.string(tree, node, text, &self.hash);
                text
            }
            Scalar::Number(written) => written,
            Scalar::Bool(true) => b"true",
            Scalar::Bool(false) => b"false",
        };
        let place = self.found_at(node);
        let found = &mut self.found[place];
        found.values = found.values.saturating_add(1);
        if found.values > VALUES_PER_PATH && found.is_mixed {
            return;
        }
        let hash = quick_hash(text) as u32;
        if found.values == 1 {
            found.first = hash;
        }
        found.is_mixed |= hash != found.first;
        if found.values <= VALUES_PER_PATH {
            match value {
                Scalar::Number(_) => found.add_number(text),
                _ => self.string(place, text, hash, matches!(value, Scalar::Bool(_))),
            }
        }
    }

    fn list(&mut self, node: NodeId, length: usize) {
        let place = self.found_at(node);
        let longest = &mut self.found[place].longest_list;
        *longest = (*longest).max(Some(length));
    }

    fn open_object(&mut self) {
        self.kinds.open_object();
    }

    fn field(&mut self, node: NodeId) {
        self.kinds.field(node);
    }

    fn close_object(&mut self, _: &PathTree, node: NodeId) {
        self.kinds.close_object(node);
    }
}
