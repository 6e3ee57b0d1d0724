//! The agent loop. It is plain on purpose: it checks, repairs and retries nothing for the model.

use super::session::{CaseEnd, Session};
use crate::wire::llm::{Conversation, Failure, Message, Model};

const SYSTEM: &str =
    "You are an assistant with a tool. Use it for the user's request, then answer briefly.";

pub(super) async fn work(
    model: &Model,
    session: &mut Session,
    max_steps: usize,
) -> Result<CaseEnd, Failure> {
    let mut conversation = Conversation {
        system: SYSTEM.into(),
        tools: vec![session.case.tool.clone()],
        messages: vec![Message::User(session.case.task.prompt.clone())],
    };
    for step in 0..max_steps {
        let turn = match model.complete(&conversation, &mut session.usage).await {
            Err(own @ Failure::BadToolCall) => return Ok(CaseEnd::NoAnswer(own.to_string())),
            outcome => outcome?,
        };
        session.say(&turn.text);
        if turn.calls.is_empty() {
            return Ok(CaseEnd::Answer(turn.text));
        }
        let results = turn.calls.iter().map(|call| Message::Result {
            id: call.id.clone(),
            name: call.name.clone(),
            content: session.call(step, &call.name, &call.arguments).0,
        });
        let results: Vec<_> = results.collect();
        conversation.messages.push(Message::Assistant(turn));
        conversation.messages.extend(results);
    }
    Ok(CaseEnd::NoAnswer(format!(
        "no answer within {max_steps} steps"
    )))
}
