//! The words that one path has held, for as long as they could be a vocabulary.

use super::classify::{is_word, meaning_of};
use super::hash::KeyedHash;
use crate::drift::traits::{Format, Trait};

/// Room for a vocabulary of sixteen words, a few new ones, and a second spelling of each.
const MOST_MEANINGS: u8 = 20;
const MOST_SPELLINGS: usize = 2 * MOST_MEANINGS as usize;
/// Even sixteen equally likely words repeat before there are more than this many, 999 times in 1,000.
const MOST_WITHOUT_A_REPEAT: u8 = 12;

#[derive(Default)]
pub(crate) struct Words {
    /// By their quick hash.
    known: Vec<(u32, Trait)>,
    meanings: u8,
    has_repeated: bool,
    are_many: bool,
}

impl Words {
    pub(crate) fn could_hold(text: &[u8], format: Format) -> bool {
        !format.is_structured() && is_word(text)
    }

    pub(crate) fn trait_of(
        &mut self,
        text: &[u8],
        hash: u32,
        format: Format,
        keyed: &KeyedHash,
    ) -> Option<Trait> {
        if let Some(&(_, word)) = self.known.iter().find(|(known, _)| *known == hash) {
            self.has_repeated = true;
            return Some(word);
        }
        if self.are_many || !Self::could_hold(text, format) {
            return self.are_many.then_some(Trait::ManyWords);
        }
        let meaning = keyed.short(&meaning_of(text));
        let is_it = |(_, word): &(u32, Trait)| matches!(word, Trait::Word { meaning: known, .. } if *known == meaning);
        self.meanings += u8::from(!self.known.iter().any(is_it));
        let most = if self.has_repeated {
            MOST_MEANINGS
        } else {
            MOST_WITHOUT_A_REPEAT
        };
        if self.meanings > most || self.known.len() == MOST_SPELLINGS {
            (self.are_many, self.known) = (true, Vec::new());
            return Some(Trait::ManyWords);
        }
        let word = Trait::Word {
            meaning,
            spelling: keyed.short(text),
        };
        self.known.push((hash, word));
        Some(word)
    }
}
