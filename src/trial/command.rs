//! Puts a team's own agent through a case: starts it, and serves it the fake tool over MCP.

use std::fmt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::session::{CaseEnd, Session};
use crate::wire::llm::Failure;
use crate::wire::mcp;
use crate::wire::process::ProcessGroup;

const MAX_ANSWER: u64 = 1 << 20;

/// Gets the prompt on standard input, and prints its answer.
#[derive(Clone, Debug)]
pub struct AgentCommand {
    pub program: String,
    /// `{prompt}` and `{mcp_url}` in these are filled in.
    pub arguments: Vec<String>,
    /// How long one case may take.
    pub timeout: Duration,
}

/// Without the arguments, which may hold a key.
impl fmt::Display for AgentCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "command/{}",
            self.program.rsplit('/').next().unwrap_or_default()
        )
    }
}

impl AgentCommand {
    pub(super) async fn work(
        &self,
        session: &mut Session,
        max_steps: usize,
    ) -> Result<CaseEnd, Failure> {
        let shared = Arc::new(Mutex::new(session.clone()));
        let done = CancellationToken::new();
        let _stop_serving = done.clone().drop_guard();
        let cannot = |error| Failure::Misdirected(format!("cannot run {}: {error}", self.program));
        let url = serve(shared.clone(), max_steps, done)
            .await
            .map_err(cannot)?;
        let running = tokio::time::timeout(self.timeout, self.run(&session.case.task.prompt, &url));
        let late = format!(
            "no answer within {}",
            humantime::format_duration(self.timeout)
        );
        let ending = running
            .await
            .unwrap_or(Ok(CaseEnd::NoAnswer(late)))
            .map_err(cannot)?;
        *session = shared.lock().clone();
        if let CaseEnd::Answer(text) = &ending {
            session.say(text);
        }
        Ok(ending)
    }

    async fn run(&self, prompt: &str, url: &str) -> std::io::Result<CaseEnd> {
        let fill = |it: &String| it.replace("{mcp_url}", url).replace("{prompt}", prompt);
        let mut command = Command::new(&self.program);
        command
            .args(self.arguments.iter().map(fill))
            .envs([("SHAPEWATCH_PROMPT", prompt), ("SHAPEWATCH_MCP_URL", url)])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let (mut child, group) = ProcessGroup::spawn(&mut command)?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut input, output) = pipes.ok_or(std::io::ErrorKind::BrokenPipe)?;
        let mut answer = Vec::new();
        let (_, _, status) = tokio::join!(
            async move { input.write_all(format!("{prompt}\n").as_bytes()).await },
            async { output.take(MAX_ANSWER).read_to_end(&mut answer).await },
            async move {
                // A process that it left behind would hold the output open.
                let _group = group;
                child.wait().await
            },
        );
        Ok(match status? {
            status if status.success() => {
                CaseEnd::Answer(String::from_utf8_lossy(&answer).trim().into())
            }
            status => CaseEnd::NoAnswer(format!("the command ended with {status}")),
        })
    }
}

/// Serves until `done`, at a URL that nobody else can guess.
async fn serve(
    session: Arc<Mutex<Session>>,
    max_steps: usize,
    done: CancellationToken,
) -> std::io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let path = format!(
        "/{:x}/mcp",
        getrandom::u64().map_err(std::io::Error::other)?
    );
    let url = format!("http://{}{path}", listener.local_addr()?);
    let answer = async move |body: Bytes| {
        mcp::respond(&body, "tools", &json!({"tools": {}}), |method, params| {
            result(&mut session.lock(), max_steps, method, params)
        })
    };
    let server = axum::serve(listener, Router::new().route(&path, post(answer)));
    tokio::spawn(
        server
            .with_graceful_shutdown(done.cancelled_owned())
            .into_future(),
    );
    Ok(url)
}

fn result(session: &mut Session, max_steps: usize, method: &str, params: &Value) -> Option<Value> {
    let (step, tool) = (session.replies().count(), &session.case.tool);
    let (text, is_error) = match method {
        "tools/list" => {
            let (name, description) = (&tool.name, &tool.description);
            let tool =
                json!({"name": name, "description": description, "inputSchema": tool.parameters});
            return Some(json!({"tools": [tool]}));
        }
        "tools/call" if step >= max_steps => {
            (format!("the limit of {max_steps} calls is reached"), true)
        }
        "tools/call" => {
            let arguments = params
                .get("arguments")
                .map_or("{}".into(), Value::to_string);
            session.call(
                step,
                params["name"].as_str().unwrap_or_default(),
                &arguments,
            )
        }
        _ => return None,
    };
    Some(json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
}
