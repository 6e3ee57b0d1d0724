//! Sorts strings, numbers and lengths into the coarse classes that are kept in their place.

use crate::drift::tally::{Format, TextKind, Zone};

const LONGEST_WORD: usize = 32;

/// Lengths above 32 at which providers cut a list.
const ROUND_LENGTHS: [u32; 21] = [
    40, 48, 50, 60, 64, 75, 80, 100, 120, 128, 150, 200, 250, 256, 300, 500, 512, 1000, 1024, 2000,
    5000,
];

pub fn text_kind(response: &[u8]) -> TextKind {
    let response = response
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(response)
        .trim_ascii_start();
    let starts = |tag: &&str| {
        response
            .get(..tag.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()))
    };
    match response {
        [] => TextKind::Blank,
        [b'{', ..] | [b'[', b'{' | b'[' | b'"' | b' ' | b'\n', ..] => TextKind::BrokenJson,
        _ if ["<!doctype html", "<html", "<head", "<body", "<title", "<h1"]
            .iter()
            .any(starts) =>
        {
            TextKind::Html
        }
        _ => TextKind::Plain,
    }
}

/// Whether `text` starts as `pattern` does, where `9` is any digit and `x` any hexadecimal one.
fn fits(text: &[u8], pattern: &[u8]) -> bool {
    let fits = |(byte, wanted): (&u8, &u8)| match wanted {
        b'9' => byte.is_ascii_digit(),
        b'x' => byte.is_ascii_hexdigit(),
        _ => byte == wanted,
    };
    text.len() >= pattern.len() && text.iter().zip(pattern).all(fits)
}

pub fn format_of(text: &[u8]) -> Format {
    let Some(first) = text.first() else {
        return Format::Empty;
    };
    let is_web = text.starts_with(b"https:") || text.starts_with(b"http:");
    if is_web && memchr::memchr(b' ', text).is_none() {
        return Format::Url;
    }
    if text.len() == 36 && fits(text, b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx") {
        return Format::Uuid;
    }
    if text.len() > 64 {
        return Format::Other;
    }
    if is_word(text) && !text.contains(&b' ') {
        match (
            text.iter().any(u8::is_ascii_lowercase),
            text.iter().any(u8::is_ascii_uppercase),
        ) {
            (true, false) => return Format::LowerCase,
            (false, true) => return Format::UpperCase,
            _ => {}
        }
    }
    let figure = (first.is_ascii_digit() || *first == b'-')
        .then(|| figure_format(text))
        .flatten();
    figure
        .or_else(|| phrase_format(text))
        .unwrap_or(Format::Other)
}

fn figure_format(text: &[u8]) -> Option<Format> {
    if fits(text, b"9999-99-99") {
        return match &text[10..] {
            [] => Some(Format::IsoDate),
            [separator @ (b'T' | b' '), time @ ..] if fits(time, b"99:99") => {
                Some(Format::IsoTime {
                    spaced: *separator == b' ',
                    zone: zone_of(time)?,
                })
            }
            _ => None,
        };
    }
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let is_digits = |group: &[u8]| !group.is_empty() && group.iter().all(u8::is_ascii_digit);
    if digits.splitn(2, |&byte| byte == b'.').all(is_digits) {
        return Some(Format::Number);
    }
    let date = text.split(|byte| b" T,".contains(byte)).next()?;
    let mut groups = date
        .split(|byte| b"/.-\\".contains(byte))
        .filter(|group| !group.is_empty());
    let mut length = || {
        groups
            .next()
            .map(|group| if is_digits(group) { group.len() } else { 0 })
    };
    match [length(), length(), length(), length()] {
        [Some(4), Some(1 | 2), Some(1 | 2), None] if date.contains(&b'/') => {
            Some(Format::YearFirstDate)
        }
        [Some(1 | 2), Some(1 | 2), Some(4), None] => Some(Format::YearLastDate),
        _ => None,
    }
}

fn zone_of(time: &[u8]) -> Option<Zone> {
    let clock = time
        .iter()
        .take_while(|byte| byte.is_ascii_digit() || b":.".contains(byte))
        .count();
    match time[clock..].trim_ascii_start() {
        [] => Some(Zone::Unstated),
        b"Z" | b"UTC" | b"GMT" => Some(Zone::Z),
        [b'+' | b'-', ..] => Some(Zone::Offset),
        _ => None,
    }
}

fn phrase_format(text: &[u8]) -> Option<Format> {
    const MONTHS: [&[u8; 3]; 12] = [
        b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov",
        b"Dec",
    ];
    if !text.contains(&b' ') {
        let at = memchr::memchr(b'@', text).filter(|&at| at > 0)?;
        return text[at..].contains(&b'.').then_some(Format::Email);
    }
    let words = || {
        text.split(|byte| b" ,".contains(byte))
            .filter(|word| !word.is_empty())
    };
    let has_month = words().take(3).any(|word| {
        word.len() <= 9
            && word
                .first_chunk()
                .is_some_and(|start| MONTHS.contains(&start))
    });
    (has_month && words().any(|word| word.len() == 4 && fits(word, b"9999")))
        .then_some(Format::WordyDate)
}

/// Whether a string could belong to a vocabulary, as `in_stock` and `Not Found` do.
pub fn is_word(text: &[u8]) -> bool {
    text.len() <= LONGEST_WORD
        && text.first().is_some_and(u8::is_ascii_alphabetic)
        && text
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_- ".contains(byte))
}

/// A word without its case, separators and doubled letters: `IN_STOCK` and `inStock` agree, and
/// so do `canceled` and `cancelled`.
pub fn meaning_of(word: &[u8]) -> Vec<u8> {
    let mut meaning: Vec<_> = word
        .iter()
        .filter(|byte| byte.is_ascii_alphanumeric())
        .map(u8::to_ascii_lowercase)
        .collect();
    if meaning.len() > 5 {
        meaning.dedup_by(|next, kept| next == kept && kept.is_ascii_alphabetic());
    }
    meaning
}

/// The base-ten logarithm of a number's size, or `None` for zero and for anything else.
pub fn order_of(number: &[u8]) -> Option<f32> {
    let number: f64 = std::str::from_utf8(number).ok()?.parse().ok()?;
    Some((number.abs() as f32).log10()).filter(|order| order.is_finite())
}

/// A length itself where a limit might stand, else one above the limit below it.
pub fn length_class(length: u32) -> u32 {
    if length <= 32 || ROUND_LENGTHS.contains(&length) {
        return length;
    }
    ROUND_LENGTHS
        .into_iter()
        .rfind(|&round| round < length)
        .unwrap_or(32)
        + 1
}

/// Whether a [`length_class`] stands for one length only.
pub fn is_exact_length(class: u32) -> bool {
    class <= 32 || ROUND_LENGTHS.contains(&class)
}
