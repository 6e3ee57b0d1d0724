//! Tells a key that is data (an id, a date, an address) from one that names a field.
//!
//! The rule looks at one key and nothing else, so a fingerprint never depends on history.

use super::route::{TOKEN_PREFIXES, is_word, listed, words};

const LONGEST_FIELD_NAME: usize = 100;

/// Field names that end in a number with four digits or more, as `iso8601` and `ed25519` do.
const STANDARDS: [&str; 9] = [
    "iso", "rfc", "ieee", "sha", "rsa", "ed", "curve", "pkcs", "utf",
];

pub fn is_data_key(key: &str) -> bool {
    key.len() > LONGEST_FIELD_NAME || is_address(key) || is_figure(key) || is_id(key)
}

/// Whether a key reads like a name from a program, and not like a person's or a token.
pub fn is_field_name(key: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.$@:#".contains(&byte);
    if !key.bytes().all(is_plain) {
        return false;
    }
    let lower = key.to_ascii_lowercase();
    let is_one_case = key == lower || !key.contains(|c: char| c.is_ascii_lowercase());
    let words = Vec::from_iter(words(if is_one_case { &lower } else { key }));
    // Random letters and capitals fall into many tiny words.
    let is_choppy = key.len() >= 12 && key.len() < 3 * words.len();
    let has_prefix = key.len() >= 16 && words.len() > 1 && listed(TOKEN_PREFIXES, words[0]);
    !is_choppy && !has_prefix && (words.iter()).all(|word| word.len() < 12 || is_word(word))
}

/// An e-mail address, a handle on a host, or a URL.
fn is_address(key: &str) -> bool {
    // `@type` and `value@odata.count` are fields.
    let has_host = |(name, host): (&str, &str)| {
        !name.is_empty() && !host.is_empty() && !host.starts_with("odata.")
    };
    key.contains("://") || key.rsplit_once('@').is_some_and(has_host)
}

/// A number, date, time, version, IP address or telephone number.
fn is_figure(key: &str) -> bool {
    let figure = key
        .strip_prefix(['v', 'V'])
        .filter(|rest| rest.contains('.'))
        .unwrap_or(key);
    let figure = figure.trim_start_matches(['+', '-', '#']);
    if !figure.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let end = figure.find(|c: char| !c.is_ascii_digit() && !".,:-/ ".contains(c));
    // After two groups of digits anything may follow: `1.2.0-beta`, `2026-07-20T03:12Z`.
    end.is_none_or(|end| {
        figure[..end]
            .split(['.', ':', '-', '/'])
            .filter(|group| !group.is_empty())
            .count()
            > 1
    })
}

/// A serial number or a random token, with or without a prefix.
fn is_id(key: &str) -> bool {
    if !key.contains(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let groups = || key.split(|c: char| !c.is_ascii_alphanumeric());
    let is_uuid = key.len() == 36 && groups().map(str::len).eq([8, 4, 4, 4, 12]);
    is_uuid || has_serial_number(key) || groups().any(is_token)
}

fn has_serial_number(key: &str) -> bool {
    let mut rest = key;
    while let Some(start) = rest.find(|c: char| c.is_ascii_digit()) {
        let (name, digits) = rest.split_at(start);
        let length = digits
            .find(|c: char| !c.is_ascii_digit())
            .unwrap_or(digits.len());
        rest = &digits[length..];
        if length >= 5 || (length == 4 && rest.is_empty()) {
            let word = name
                .trim_end_matches(['_', '-'])
                .rsplit(['_', '-'])
                .next()
                .unwrap_or_default();
            if !STANDARDS
                .iter()
                .any(|standard| word.eq_ignore_ascii_case(standard))
            {
                return true;
            }
        }
    }
    false
}

/// Letters and digits mixed as no name mixes them.
fn is_token(group: &str) -> bool {
    let bytes = group.as_bytes();
    let turns = |class: fn(&u8) -> bool| {
        bytes
            .windows(2)
            .filter(|pair| class(&pair[0]) != class(&pair[1]))
            .count()
    };
    let digit_turns = turns(u8::is_ascii_digit);
    let is_hex = bytes.iter().all(u8::is_ascii_hexdigit);
    // A name in camel case has words in it, so its case changes far less often.
    let is_jumbled = (digit_turns + turns(u8::is_ascii_uppercase)) * 2 >= bytes.len();
    match bytes.len() {
        0..7 => false,
        7..12 => digit_turns >= 4 || (is_hex && digit_turns >= 1),
        _ => digit_turns >= 5 || (digit_turns >= 1 && (is_hex || is_jumbled)),
    }
}
