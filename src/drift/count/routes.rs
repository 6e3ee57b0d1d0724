//! Learns from traffic which words of a route are the provider's, and which are data.
//!
//! A word goes by a keyed hash until it has proved to be the provider's. A place whose words keep
//! changing becomes `{id}`. Nothing here is stored: the names of the stored tools teach it again.

use foldhash::HashMap;

use super::hash::{KeyedHash, quick_hash, stand_in, stood_for};
use crate::drift::ToolKey;
use crate::shape::route::{self, ID};

/// No word from traffic is shown before it has come this often.
pub(super) const TIMES_TO_SHOW: u32 = 5;
/// A place is data once it has had this many words, and two in three of them only passed by.
const WORDS_OF_DATA: usize = 24;
/// A word did more than pass by if it has come this often, or outlasted this many newer ones.
const TIMES_TO_LAST: u32 = 50;
const SIBLINGS_TO_OUTLAST: u64 = 8;
const MOST_WORDS_PER_PLACE: usize = 128;
/// The words that may be added between two prunings, and that may be left after one.
const MOST_WORDS: usize = 10_000;

/// A bit for each segment of a route that stands at a place of data.
pub(crate) type DataPlaces = u16;

#[derive(Debug, Default)]
pub(crate) struct Routes {
    /// By environment, method and host.
    roots: HashMap<u64, Place>,
    added: usize,
    /// Rises whenever a tool may have got another name.
    pub version: u64,
}

#[derive(Debug, Default)]
struct Place {
    /// By their keyed hash.
    words: HashMap<u32, Word>,
    after_id: Option<Box<Place>>,
    is_data: bool,
    visits: u64,
    /// How many words have been new here, and the visit that brought the last.
    arrivals: u64,
    last_arrival: u64,
    last_word: u32,
}

#[derive(Debug, Default)]
struct Word {
    /// Set once it is the provider's.
    text: Option<Box<str>>,
    is_vouched_for: bool,
    times: u32,
    /// How often it came after another word.
    returns: u32,
    /// Hashes of the first few different paths that it was part of.
    paths: Vec<u32>,
    first_visit: u64,
    /// The place's arrivals when it came first, and last.
    first: u64,
    last: u64,
    next: Place,
}

/// What is known of a name that is being looked up.
#[derive(Clone, Copy)]
pub(crate) enum Witness<'a> {
    /// A call to this path. One that `must_wait` shows no word before it has proved itself.
    Call { path: &'a str, must_wait: bool },
    /// A tool that some counter named so.
    Tool {
        places: DataPlaces,
        has_lasted: bool,
    },
    /// Nothing, so nothing is learned.
    Nobody,
}

impl Routes {
    /// What the tool is called by all that is known now.
    pub(crate) fn name(
        &mut self,
        (tool, env): (&str, &str),
        witness: Witness,
        secret: &[u8; 32],
    ) -> (ToolKey, DataPlaces) {
        if self.added >= MOST_WORDS {
            self.prune();
        }
        let hash = KeyedHash::new(secret);
        let (head, path, tail) = route::parts(tool);
        let mut name = String::from(head);
        let mut place = self
            .roots
            .entry(quick_hash((head, env)))
            .or_insert_with(|| {
                self.added += 1;
                Place::default()
            });
        let mut places = 0;
        for (depth, segment) in path.split('/').skip(1).enumerate() {
            let bit = 1_u16.checked_shl(depth as u32).unwrap_or(0);
            let (stem, suffix) = route::split_suffix(segment);
            let id = stood_for(stem).unwrap_or_else(|| hash.of(stem.as_bytes()));
            let before = (place.arrivals, place.is_data, place.shows(id));
            if stem != ID {
                place.note(id, stem, bit, witness);
            }
            if let Witness::Tool { places, .. } = witness {
                place.is_data |= places & bit != 0;
            }
            self.added += (place.arrivals - before.0) as usize;
            self.version += u64::from((before.1, before.2) != (place.is_data, place.shows(id)));
            places |= bit * u16::from(place.is_data);
            name.push('/');
            if place.shows(id) || (!place.is_data && place.words.contains_key(&id)) {
                let word = place.words.entry(id).or_default();
                match &word.text {
                    Some(text) => name.push_str(text),
                    None => name.push_str(&stand_in(id)),
                }
                place = &mut word.next;
            } else {
                name.push_str(ID);
                self.added += usize::from(place.after_id.is_none());
                place = place.after_id.get_or_insert_default();
            }
            name.push_str(suffix);
        }
        (ToolKey::new(&(name + tail), env), places)
    }

    /// Lets go of the words that are still waiting, and of all if too many are left.
    fn prune(&mut self) {
        if self.roots.values_mut().map(Place::prune).sum::<usize>() > MOST_WORDS {
            self.roots.clear();
        }
        (self.added, self.version) = (0, self.version + 1);
    }
}

impl Place {
    fn shows(&self, id: u32) -> bool {
        self.words.get(&id).is_some_and(|word| word.text.is_some())
    }

    fn note(&mut self, id: u32, text: &str, bit: DataPlaces, witness: Witness) {
        let is_plain = stood_for(text).is_none();
        let is_common = route::is_common(text);
        let is_shown = match witness {
            Witness::Nobody => return,
            Witness::Call { path, must_wait } => {
                self.visits += 1;
                let has_returned = std::mem::replace(&mut self.last_word, id) != id;
                let word = self.word(id);
                word.times = word.times.saturating_add(1);
                word.returns = word.returns.saturating_add(has_returned.into());
                let path = quick_hash(path) as u32;
                if word.paths.len() < TIMES_TO_SHOW as usize && !word.paths.contains(&path) {
                    word.paths.push(path);
                }
                (!must_wait && !self.is_data) || self.has_proved(&self.words[&id], text)
            }
            Witness::Tool { places, has_lasted } => {
                let is_fixed = is_plain && (has_lasted || places & bit != 0);
                if !self.words.contains_key(&id) {
                    if self.is_data && !is_fixed && !is_common {
                        return;
                    }
                    self.word(id);
                }
                self.words.entry(id).or_default().is_vouched_for |= is_fixed;
                is_fixed || (is_plain && !self.is_data)
            }
        };
        let word = self.words.entry(id).or_default();
        word.is_vouched_for |= is_common;
        if word.text.is_none() && (is_shown || is_common) {
            word.text = Some(text.into());
            word.is_vouched_for |= self.is_data;
        }
        if !self.is_data && self.words.len() >= WORDS_OF_DATA {
            self.is_data = self.passers_by() * 3 >= self.words.len() * 2;
            if self.is_data {
                for word in self.words.values_mut().filter(|word| !word.has_lasted()) {
                    (word.text, word.next) = Default::default();
                }
            }
        }
    }

    /// The word, which has just come.
    fn word(&mut self, id: u32) -> &mut Word {
        if !self.words.contains_key(&id) {
            (self.arrivals, self.last_arrival) = (self.arrivals + 1, self.visits);
            if self.is_data && self.words.len() >= MOST_WORDS_PER_PLACE {
                let waiting = self.words.iter().filter(|(_, word)| word.text.is_none());
                let stalest = waiting.min_by_key(|(_, word)| (word.last, word.first));
                if let Some((&stalest, _)) = stalest {
                    self.words.remove(&stalest);
                }
            }
        }
        let word = self.words.entry(id).or_insert_with(|| Word {
            first: self.arrivals,
            first_visit: self.visits,
            ..Word::default()
        });
        word.last = self.arrivals;
        word
    }

    fn has_proved(&self, word: &Word, text: &str) -> bool {
        if word.text.is_some() || word.times < TIMES_TO_SHOW {
            return false;
        }
        let is_calm = self.visits - self.last_arrival >= (2 * self.words.len() as u64).max(8);
        let is_regular = word.times >= TIMES_TO_LAST;
        let stands_out = is_regular
            && word.returns >= TIMES_TO_LAST / 2
            && u64::from(word.times) * 10 >= self.visits - word.first_visit;
        let is_alone = self.arrivals == 1 && self.after_id.is_none();
        let has_many_paths = word.paths.len() >= TIMES_TO_SHOW as usize
            && (self.passers_by() as u64) < SIBLINGS_TO_OUTLAST;
        route::is_endpoint(text)
            || stands_out
            || (is_calm && (word.returns >= 3 || is_regular))
            || (!self.is_data && (is_alone || has_many_paths))
    }

    fn passers_by(&self) -> usize {
        self.words.values().filter(|it| !it.has_lasted()).count()
    }

    /// Returns how many places are left.
    fn prune(&mut self) -> usize {
        self.words.retain(|_, word| word.text.is_some());
        let below = self.words.values_mut().map(|word| &mut word.next);
        let below = below.chain(self.after_id.as_deref_mut());
        1 + below.map(Self::prune).sum::<usize>()
    }
}

impl Word {
    fn has_lasted(&self) -> bool {
        self.is_vouched_for
            || self.times >= TIMES_TO_LAST
            || (self.times >= TIMES_TO_SHOW && self.last - self.first >= SIBLINGS_TO_OUTLAST)
    }
}
