//! Posts to a Discord webhook, as one embed that may mention nobody.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Attempt, Habits, Retry, Sink, code_block, http};
use crate::alert::wording::clip;
use crate::alert::{Message, Wording};
use crate::shape::time::SECOND;
use crate::yaml::Secret;

const LONGEST_TITLE: usize = 256;
const LONGEST_DESCRIPTION: usize = 4096;
/// With the title and the description, two such fields stay within an embed's 6,000.
const LONGEST_FIELD: usize = 750;

/// A Discord channel.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Discord {
    /// The webhook's address.
    url: Secret,
}

/// Disarms the markup that a title can hold. A lone underscore inside a word is none.
fn escape(title: &str) -> String {
    let is_word = |c: Option<char>| c.is_some_and(|c| c.is_ascii_alphanumeric());
    let mut escaped = String::new();
    for (at, c) in title.char_indices() {
        let in_word = || is_word(escaped.chars().last()) && is_word(title[at + 1..].chars().next());
        if "\\*~|`<".contains(c) || (c == '_' && !in_word()) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

fn body(wording: &Wording) -> Value {
    let field = |name: &str, language, lines: &[String]| {
        let value = code_block(language, lines.iter().cloned(), LONGEST_FIELD)?;
        Some(json!({"name": name, "value": value}))
    };
    let fields = [
        field("Diff", "diff", &wording.diff),
        field("Next", "sh", &wording.commands),
    ];
    let mut embed = json!({
        "title": clip(&escape(&wording.subject), LONGEST_TITLE),
        "description": code_block("", wording.body().into_iter(), LONGEST_DESCRIPTION),
        "color": wording.colour(),
        "fields": Vec::from_iter(fields.into_iter().flatten()),
    });
    if let Some(link) = &wording.link {
        // Discord refuses a whole message over a link to a host without a dot.
        match url::Url::parse(link).is_ok_and(|url| url.authority().contains('.')) {
            true => embed["url"] = json!(link),
            false => embed["footer"] = json!({"text": clip(link, 100)}),
        }
    }
    json!({"embeds": [embed], "allowed_mentions": {"parse": []}})
}

impl Sink for Discord {
    fn kind(&self) -> &'static str {
        "discord"
    }

    fn address(&self) -> &Secret {
        &self.url
    }

    fn habits(&self) -> Habits {
        Habits {
            digests: true,
            pace: SECOND,
            ..Habits::default()
        }
    }

    fn send<'a>(&'a self, message: &'a Message) -> Attempt<'a> {
        Box::pin(async move {
            let request = http::post(http::url(&self.url)?)?
                // Without this, a message that was never saved still counts as a success.
                .query(&[("wait", "true")])
                .json(&body(&message.wording()));
            http::send(request, message.at, |status| match status {
                401 | 403 | 404 => http::GONE,
                _ => Retry::Never,
            })
            .await
        })
    }
}
