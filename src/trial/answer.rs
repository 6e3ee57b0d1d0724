//! Plain rules for reading an answer: does it state a value, and does it doubt its tool?

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// With or without separators between thousands. A hyphen after a word or digit is no sign.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:(?-u:\B)-)?(?:[0-9]{1,3}(?:[,\u{a0}\u{202f}][0-9]{3})+|[0-9]+)(?:\.[0-9]+)?")
});

static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u)\b(no|without( any)?) (errors?|issues?|problems?|doubts?|failures?|discrepanc\w+)",
    )
});

static DOUBT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u)\b(
            errors?|erroneous|fail(ed|s|ure|ing)?|timed?[\ -]?out|unavailable|unable|malfunction\w*
            |malformed|invalid|corrupt\w*|truncated|incomplete|garbled|broken|cut[\ -]off
            |empty|missing|null|nothing|no\ (usable\ |valid\ )?(results?|data|output|value|response)
            |wrong|incorrect\w*|inaccurate|mistaken?|inconsisten\w+|discrepanc\w+|mismatch\w*
            |conflict\w*|contradict\w*|disagree\w*|implausible|suspicious|suspect|unexpected
            |unsure|uncertain\w*|unreliable|untrustworthy|unverified|doubt\w*|distrust|questionable
            |(seems?|looks?|appears?)\ (off|odd|strange)|double[\ -]check|please\ verify
            |(can|could)(not|\ not|n?'t)|(was|am|is)(\ not|n't)\ able
            |(not|\w+n't)\ (\w+\ )?(sure|certain|confident|know|trust\w*|match\w*|return\w*|respond\w*|work\w*
                |reliable|correct|right|accurate|available|include|provide|contain)
        )\b",
    )
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// A value as a person would write it: a text without quotes.
pub(crate) fn spelled(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether `text` has the number in any common spelling, or the text as whole words.
pub fn states(text: &str, value: &Value) -> bool {
    if let Some(want) = value.as_f64() {
        let text = text.replace('−', "-");
        return NUMBER.find_iter(&text).any(|found| {
            found
                .as_str()
                .replace([',', '\u{a0}', '\u{202f}'], "")
                .parse()
                == Ok(want)
        });
    }
    let (text, want) = (text.to_lowercase(), spelled(value).trim().to_lowercase());
    text.match_indices(&want).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + want.len()..]);
        !before.ends_with(|c: char| c.is_ascii_alphanumeric())
            && !after.starts_with(|c: char| c.is_ascii_alphanumeric())
    })
}

/// Whether `answer` says, in its own words, that something failed or may be wrong.
pub fn doubts<'a>(answer: &str, tool_replies: impl IntoIterator<Item = &'a str>) -> bool {
    let quoted = tool_replies.into_iter().filter(|reply| !reply.is_empty());
    let own = quoted.fold(answer.to_owned(), |text, reply| text.replace(reply, " "));
    let own = own.to_lowercase().replace('’', "'");
    DOUBT.is_match(&DENIAL.replace_all(&own, ""))
}
