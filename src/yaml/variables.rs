//! `${VAR}` and `${VAR:-default}`. `$${` stands for a literal `${`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::mistake;

// Private-use characters stand in for the braces while YAML is parsed, which would
// otherwise end a `{url: ${URL}}` mapping at the variable's brace.
const OPEN: char = '\u{f8f0}';
const CLOSE: char = '\u{f8f1}';

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*(?::-[^{}\n]*)?)\}").expect("a valid pattern")
});

/// Spells `text` for a file, so that the loader takes none of it for a variable.
pub(crate) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

pub(crate) fn hide_braces(yaml: &str) -> String {
    let hidden = format!("$${OPEN}${{1}}{CLOSE}");
    REFERENCE.replace_all(yaml, hidden).into_owned()
}

pub(crate) fn restore_braces(text: &str) -> String {
    text.replace(OPEN, "{").replace(CLOSE, "}")
}

/// Puts `template` where a message quotes `value`. A short one counts only inside quotes,
/// since it is as likely to be part of the message's own words.
pub(crate) fn conceal(message: &str, value: &str, template: &str) -> String {
    let quoted = format!("`{template}`");
    let message = message
        .replace(&format!("{value:?}"), &quoted)
        .replace(&format!("`{value}`"), &quoted);
    match value.len() {
        0..6 => message,
        _ => message.replace(value, template),
    }
}

/// Values that outrank the environment's.
#[derive(Clone, Default)]
pub(crate) struct Variables(pub BTreeMap<String, String>);

impl Variables {
    /// Expands each reference once: what a variable holds is never expanded again.
    pub(crate) fn expand(&self, text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some(start) = rest.find("${") {
            let (before, reference) = rest.split_at(start);
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = &reference[2..];
                continue;
            }
            let found = REFERENCE.find(reference).filter(|found| found.start() == 0);
            let end = found.map(|found| found.end()).ok_or_else(|| {
                mistake(
                    "`${` starts no variable here",
                    "write `${NAME}` or `${NAME:-default}`, or `$${` for the characters themselves",
                )
            })?;
            expanded.extend([before, &self.value(&reference[2..end - 1])?]);
            rest = &reference[end..];
        }
        Ok(expanded + rest)
    }

    fn value(&self, reference: &str) -> Result<String, String> {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        let value = self.0.get(name).cloned().or(std::env::var(name).ok());
        match (value, default) {
            (Some(value), Some(default)) if value.is_empty() => Ok(default.into()),
            (Some(value), _) => Ok(value),
            (None, Some(default)) => Ok(default.into()),
            (None, None) => Err(mistake(
                format!("the environment variable {name} is not set"),
                format!("set {name}, or give it a default: `${{{name}:-VALUE}}`"),
            )),
        }
    }
}
