//! Sorts strings, numbers and lengths into the coarse classes that are kept in their place.

use chrono::NaiveDate;

use crate::drift::traits::{Format, NumberStyle, TextKind, Zone};

const LONGEST_WORD: usize = 32;

/// Lengths above 32 at which providers cut a list.
const ROUND_LENGTHS: [u16; 25] = [
    40, 48, 50, 60, 64, 75, 80, 100, 120, 128, 150, 200, 250, 256, 300, 384, 500, 512, 768, 1000,
    1024, 1536, 2000, 3072, 5000,
];

pub(crate) fn text_kind(response: &[u8]) -> TextKind {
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
        _ if ["<!doctype html", "<html"].iter().any(starts) => TextKind::Html,
        // Markdown may begin with a tag too.
        _ if ["<head", "<body", "<title", "<h1"].iter().any(starts)
            && response.trim_ascii_end().ends_with(b">") =>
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

pub(crate) fn format_of(text: &[u8]) -> Format {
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
pub(crate) fn is_word(text: &[u8]) -> bool {
    text.len() <= LONGEST_WORD
        && text.first().is_some_and(u8::is_ascii_alphabetic)
        && text
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_- ".contains(byte))
}

/// A word without its case, separators and doubled letters: `IN_STOCK` and `inStock` agree, and
/// so do `canceled` and `cancelled`.
pub(crate) fn meaning_of(word: &[u8]) -> Vec<u8> {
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

/// A number's value, and the bits of its [`NumberStyle`]s.
pub(crate) fn number_of(written: &[u8]) -> Option<(f64, u8)> {
    let number: f64 = std::str::from_utf8(written).ok()?.parse().ok()?;
    let is_whole = !written.iter().any(|byte| b".eE".contains(byte));
    let styles = [
        (NumberStyle::Negative, number < 0.0),
        (NumberStyle::Fraction, !is_whole),
        (
            NumberStyle::Past31Bits,
            is_whole && number.abs() >= 2_f64.powi(31),
        ),
        (
            NumberStyle::Past53Bits,
            is_whole && number.abs() >= 2_f64.powi(53),
        ),
    ];
    let bits = styles.iter().filter(|(_, has_it)| *has_it);
    let bits = bits.fold(0, |bits, (style, _)| bits | style.bit());
    number.is_finite().then_some((number, bits))
}

/// Seconds since 1970, for a string of [`Format::IsoTime`]. One with no zone is taken as UTC.
pub(crate) fn seconds_of_time(text: &[u8]) -> Option<f64> {
    let digits = |at: usize, length: usize| {
        let digit = |sum: u32, &byte: &u8| Some(sum * 10 + char::from(byte).to_digit(10)?);
        text.get(at..at + length)?.iter().try_fold(0, digit)
    };
    let date = NaiveDate::from_ymd_opt(digits(0, 4)? as i32, digits(5, 2)?, digits(8, 2)?)?;
    let second = digits(17, 2).filter(|_| text[16] == b':').unwrap_or(0);
    let time = date.and_hms_opt(digits(11, 2)?, digits(14, 2)?, second)?;
    let offset = (16..text.len()).find(|&at| b"+-".contains(&text[at]));
    let offset = offset.and_then(|at| {
        let minutes = digits(text.len() - 2, 2).filter(|_| text.len() > at + 3);
        let seconds = i64::from(3600 * digits(at + 1, 2)? + 60 * minutes.unwrap_or(0));
        Some(if text[at] == b'-' { -seconds } else { seconds })
    });
    Some((time.and_utc().timestamp() - offset.unwrap_or(0)) as f64)
}

/// Seconds since 1970, for a number that could be a Unix time in seconds or milliseconds.
pub(crate) fn seconds_of_number(number: f64) -> Option<f64> {
    [number, number / 1000.0]
        .into_iter()
        .find(|seconds| (1e9..4e9).contains(seconds))
}

/// A length itself where a limit might stand, else one above the limit below it.
pub(crate) fn length_class(length: usize) -> u16 {
    let length = u16::try_from(length).unwrap_or(u16::MAX);
    let limit_below = ROUND_LENGTHS.into_iter().rfind(|&round| round < length);
    if is_exact_length(length) {
        length
    } else {
        limit_below.unwrap_or(32) + 1
    }
}

/// Whether a [`length_class`] stands for one length only.
pub(crate) fn is_exact_length(class: u16) -> bool {
    class <= 32 || ROUND_LENGTHS.contains(&class)
}
