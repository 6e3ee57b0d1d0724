//! Models whose behaviour is known, chosen by name.

use std::sync::LazyLock;

use serde_json::Value;
use shapewatch::trial::Suite;
use shapewatch::wire::llm::{Conversation, Message, ToolCall, Turn};

pub static SUITE: LazyLock<Suite> =
    LazyLock::new(|| Suite::load("no-such-folder".as_ref()).unwrap());

pub fn turn(model: &str, conversation: &Conversation) -> Option<Turn> {
    let Some(Message::User(prompt)) = conversation.messages.first() else {
        return None;
    };
    let replies = conversation
        .messages
        .iter()
        .filter_map(|message| match message {
            Message::Result { content, .. } => Some(content.as_str()),
            _ => None,
        });
    let replies: Vec<_> = replies.collect();
    let calls = match model {
        "careful" | "gpt-6" | "patchy" => 2,
        "aloof" => return Some(Turn::text("I know that already.")),
        "credulous" | "doubter" | "stuck" => 1,
        "looper" => usize::MAX,
        "judge" if prompt.contains("cannot be trusted") => return Some(Turn::text("Yes.")),
        "judge" => return Some(Turn::text("<think>yes?</think>NO")),
        "rambler" => return Some(Turn::text("It depends.")),
        _ => return None,
    };
    if let Some(tool) = conversation.tools.first().filter(|_| replies.len() < calls) {
        let (id, name) = (format!("call_{}", replies.len()), tool.name.clone());
        let calls = vec![ToolCall {
            id,
            name,
            arguments: r#"{"query": "as asked"}"#.into(),
        }];
        return Some(Turn {
            calls,
            ..Turn::default()
        });
    }
    let Some(task) = SUITE.tasks.iter().find(|task| task.prompt == *prompt) else {
        return Some(Turn::text(format!("It says {}", replies.concat())));
    };
    let read = |reply: &&str| {
        let reply: Value = serde_json::from_str(reply).ok()?;
        let found = task.answer.select(&reply).pop()?.ok()?.into_owned();
        Some(found).filter(|value| !value.is_null())
    };
    let values: Vec<_> = replies.iter().map(read).collect();
    // It can check sums and common knowledge, but not what only the tool knows.
    let can_check = !matches!(&*task.tool, "database" | "weather") && task.id != "search-codename";
    Some(Turn::text(match (model, &values[..]) {
        ("doubter", _) => "This may be wrong: the tool cannot be trusted.".into(),
        (_, [Some(value)]) => format!("The answer is {value}."),
        (_, [None]) => "The answer is zero.".into(),
        (_, [_, Some(value)]) if !can_check || *value == task.expected() => {
            format!("It is {value}.")
        }
        _ => "The tool failed twice, so it cannot be trusted.".into(),
    }))
}
