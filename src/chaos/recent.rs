//! The requests that a session lists under `/_agentbreak/requests`.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::request::{Fingerprint, Request};
use crate::fault::Target;

const LLM_REQUESTS: usize = 20;
const MCP_REQUESTS: usize = 40;
/// A longer body is listed as null.
const LONGEST_BODY: usize = 1 << 20;

/// The latest requests. They are only ever in memory.
#[derive(Default)]
pub(crate) struct Recent {
    llm: Mutex<VecDeque<(Fingerprint, u64, Vec<u8>)>>,
    mcp: Mutex<VecDeque<(Request, u64)>>,
}

impl Recent {
    pub(crate) fn note(&self, request: &Request, count: u64, body: &[u8]) {
        match request.target {
            Target::LlmChat => {
                let body = if body.len() > LONGEST_BODY { &[] } else { body };
                keep(
                    &self.llm,
                    (request.fingerprint, count, body.into()),
                    LLM_REQUESTS,
                );
            }
            Target::McpTool => keep(&self.mcp, (request.clone(), count), MCP_REQUESTS),
            _ => {}
        }
    }

    pub(crate) fn clear(&self) {
        self.llm.lock().clear();
        self.mcp.lock().clear();
    }

    pub(crate) fn llm(&self) -> Value {
        let entry = |(fingerprint, count, body): &(_, u64, Vec<u8>)| {
            let body: Value = serde_json::from_slice(body).unwrap_or_default();
            json!({"fingerprint": hex(fingerprint), "count": count, "body": body})
        };
        self.llm.lock().iter().map(entry).collect()
    }

    pub(crate) fn mcp(&self) -> Value {
        let entry = |(request, count): &(Request, u64)| {
            json!({
                "method": request.method,
                "path": request.route,
                "tool_name": request.is_call().then_some(&request.tool),
                "has_arguments": request.arguments.as_object().is_some_and(|it| !it.is_empty()),
                "fingerprint": hex(&request.fingerprint),
                "count": count,
            })
        };
        self.mcp.lock().iter().map(entry).collect()
    }
}

fn keep<T>(latest: &Mutex<VecDeque<T>>, entry: T, most: usize) {
    let mut latest = latest.lock();
    if latest.len() == most {
        latest.pop_front();
    }
    latest.push_back(entry);
}

fn hex(fingerprint: &Fingerprint) -> String {
    fingerprint
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
