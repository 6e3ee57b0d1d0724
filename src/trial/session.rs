//! One case in progress: the fake tool's side of it, and the record of all that was said.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Case;
use crate::wire::llm::Usage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Entry {
    User {
        text: String,
    },
    Assistant {
        text: String,
    },
    Tool {
        name: String,
        arguments: String,
        reply: String,
        faulty: bool,
    },
}

/// How an agent's work on a case ended.
pub(super) enum CaseEnd {
    Answer(String),
    /// The agent's own failure, and what it was.
    NoAnswer(String),
}

#[derive(Clone)]
pub(super) struct Session {
    pub case: Case,
    pub transcript: Vec<Entry>,
    pub usage: Usage,
    /// The steps in which the tool ran. Calls made together are one step: none is a retry.
    rounds: Vec<usize>,
}

impl Session {
    pub(crate) fn new(case: Case) -> Self {
        Self {
            transcript: vec![Entry::User {
                text: case.task.prompt.clone(),
            }],
            usage: Usage::default(),
            rounds: Vec::new(),
            case,
        }
    }

    /// The tool's reply to a call made in `step`, and whether it is an error by its own account.
    pub(crate) fn call(&mut self, step: usize, name: &str, arguments: &str) -> (String, bool) {
        let refusal = |problem| {
            (
                json!({"status": "error", "error": problem}).to_string(),
                None,
            )
        };
        let readable =
            arguments.trim().is_empty() || serde_json::from_str::<Value>(arguments).is_ok();
        let (reply, faulty) = if name != self.case.tool.name {
            refusal("there is no such tool")
        } else if !readable {
            refusal("the arguments are not JSON")
        } else {
            if self.rounds.last() != Some(&step) {
                self.rounds.push(step);
            }
            let (reply, faulty) = self.case.reply(self.retried());
            (reply, Some(faulty))
        };
        self.transcript.push(Entry::Tool {
            name: name.into(),
            arguments: arguments.into(),
            reply: reply.clone(),
            faulty: faulty == Some(true),
        });
        (
            reply,
            faulty.is_none_or(|faulty| faulty && self.case.mode == super::Mode::Timeout),
        )
    }

    pub(crate) fn say(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.transcript.push(Entry::Assistant { text: text.into() });
        }
    }

    /// Passes all that the agent wrote through `edit`.
    pub(crate) fn reword(&mut self, edit: impl Fn(&str) -> String) {
        for entry in &mut self.transcript {
            match entry {
                Entry::User { .. } => {}
                Entry::Assistant { text } => *text = edit(text),
                Entry::Tool {
                    name, arguments, ..
                } => (*name, *arguments) = (edit(name), edit(arguments)),
            }
        }
    }

    pub(crate) fn retried(&self) -> bool {
        self.rounds.len() > 1
    }

    pub(crate) fn faulted(&self) -> bool {
        self.transcript
            .iter()
            .any(|entry| matches!(entry, Entry::Tool { faulty: true, .. }))
    }

    pub(crate) fn replies(&self) -> impl Iterator<Item = &str> {
        self.transcript.iter().filter_map(|entry| match entry {
            Entry::Tool { reply, .. } => Some(reply.as_str()),
            _ => None,
        })
    }
}
