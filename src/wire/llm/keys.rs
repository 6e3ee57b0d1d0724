//! Takes turns among API keys, resting one that hit a rate limit and dropping one that is dead.

use std::time::Duration;

use tokio::time::Instant;

use super::Failure;
use crate::shape::time::DAY;

/// Knows keys only by their position, and is told the time.
pub struct Rotation {
    /// When each may next be used, or why never again.
    keys: Vec<Result<Instant, Failure>>,
    next: usize,
}

impl Rotation {
    pub fn new(keys: usize, now: Instant) -> Self {
        Self {
            keys: vec![Ok(now); keys],
            next: 0,
        }
    }

    /// The key that is ready soonest, and how long until then.
    pub fn take(&mut self, now: Instant) -> Result<(usize, Duration), Failure> {
        let in_turn = (0..self.keys.len()).map(|step| (self.next + step) % self.keys.len());
        let alive = in_turn.filter_map(|key| Some((key, *self.keys[key].as_ref().ok()? - now)));
        let Some((key, wait)) = alive.min_by_key(|&(_, wait)| wait) else {
            let cause = self.keys.iter().find_map(|key| key.clone().err());
            return Err(cause.unwrap_or(Failure::BadKey));
        };
        self.next = key + 1;
        Ok((key, wait))
    }

    pub fn report(&mut self, key: usize, failure: &Failure, now: Instant) {
        match (failure, &mut self.keys[key]) {
            (Failure::RateLimited(rest), Ok(ready)) => *ready = (now + *rest.min(&DAY)).max(*ready),
            (_, state) if failure.ends_key() => *state = Err(failure.clone()),
            _ => {}
        }
    }
}

/// Commas or white space separate several keys.
pub(crate) fn split_keys(listed: &str) -> Vec<String> {
    listed
        .split(',')
        .flat_map(str::split_whitespace)
        .map(str::to_owned)
        .collect()
}

/// `text` without `key`. A placeholder such as `x`, which local servers take, is also part of
/// ordinary words, so it goes only where it stands alone.
pub(super) fn without_key(text: &str, key: &str) -> String {
    let (mut clean, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(key) {
        let end = at + key.len();
        let is_inside = text[..at].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if key.len() > 3 || !is_inside {
            clean.extend([&text[done..at], "[key]"]);
            done = end;
        }
    }
    clean + &text[done..]
}
