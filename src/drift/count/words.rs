//! The words that one path has held, for as long as they could be a vocabulary.

use super::format::{is_word, meaning_of};
use super::sample::KeyedHash;
use crate::drift::tally::{Format, Mark};

/// Room for a vocabulary of sixteen words, a few new ones, and a second spelling of each.
const MOST_MEANINGS: u8 = 20;
const MOST_SPELLINGS: usize = 2 * MOST_MEANINGS as usize;
/// Even sixteen equally likely words repeat before there are more than this many, 999 times in 1,000.
const MOST_WITHOUT_A_REPEAT: u8 = 12;

#[derive(Default)]
pub struct Words {
    /// By their quick hash.
    known: Vec<(u64, Mark)>,
    meanings: u8,
    has_repeated: bool,
    are_many: bool,
}

impl Words {
    pub fn mark_for(
        &mut self,
        text: &[u8],
        hash: u64,
        format: Format,
        keyed: &KeyedHash,
    ) -> Option<Mark> {
        if let Some(&(_, mark)) = self.known.iter().find(|(known, _)| *known == hash) {
            self.has_repeated = true;
            return Some(mark);
        }
        if self.are_many || format.is_structured() || !is_word(text) {
            return self.are_many.then_some(Mark::ManyWords);
        }
        let meaning = keyed.of(&meaning_of(text));
        let is_it = |(_, mark): &(u64, Mark)| matches!(mark, Mark::Word { meaning: known, .. } if *known == meaning);
        self.meanings += u8::from(!self.known.iter().any(is_it));
        let most = if self.has_repeated {
            MOST_MEANINGS
        } else {
            MOST_WITHOUT_A_REPEAT
        };
        if self.meanings > most || self.known.len() == MOST_SPELLINGS {
            (self.are_many, self.known) = (true, Vec::new());
            return Some(Mark::ManyWords);
        }
        let mark = Mark::Word {
            meaning,
            spelling: keyed.of(text),
        };
        self.known.push((hash, mark));
        Some(mark)
    }
}
