//! Posts to a Slack incoming webhook.
//!
//! Outside text goes only into plain-text and code blocks, escaped, so it cannot ping or link.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Attempt, Habits, Retry, Sink, code_block, fit, http};
use crate::alert::wording::clip;
use crate::alert::{Message, Wording};
use crate::shape::time::SECOND;
use crate::yaml::Secret;

const LONGEST_HEADER: usize = 150;
const LONGEST_SECTION: usize = 3000;
const LINES_PER_SECTION: usize = 16;

/// A Slack channel.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Slack {
    /// The incoming webhook's address.
    url: Secret,
}

fn escape(text: impl AsRef<str>) -> String {
    let text = text.as_ref().replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}

fn body(wording: &Wording) -> Value {
    let plain = |kind: &str, text: String| json!({"type": kind, "text": {"type": "plain_text", "text": text, "emoji": false}});
    let marked = |text: String| json!({"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": true}});
    let code = |lines: &[String]| code_block("", lines.iter().map(escape), LONGEST_SECTION);
    let mut blocks = vec![plain(
        "header",
        clip(&escape(&wording.subject), LONGEST_HEADER),
    )];
    for lines in wording.body().chunks(LINES_PER_SECTION) {
        blocks.push(plain(
            "section",
            fit(lines.iter().map(escape), LONGEST_SECTION),
        ));
    }
    let link = wording.link.as_ref();
    let link = link.map(|link| format!("<{}|Open in shapewatch>", escape(link)));
    let rest = [code(&wording.diff), link, code(&wording.commands)];
    blocks.extend(rest.into_iter().flatten().map(marked));
    json!({
        "text": escape(wording.headline()),
        "mrkdwn": false,
        "unfurl_links": false,
        "blocks": blocks,
    })
}

impl Sink for Slack {
    fn kind(&self) -> &'static str {
        "slack"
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
            let request = http::post(http::url(&self.url)?)?.json(&body(&message.wording()));
            http::send(request, message.at, |_| Retry::Never).await
        })
    }
}
