//! A whole `trial run` against a model that answers at once.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use axum::response::Response;
use axum::{Json, Router};
use serde_json::Value;
use shapewatch::wire::llm::{Api, Message, Request, ToolCall, Turn};

use crate::measure::{Row, binary, median};

pub fn rows() -> Result<Vec<Row>> {
    let (runtime, folder) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}", listener.local_addr()?);
    runtime.spawn(axum::serve(listener, Router::new().fallback(credulous)).into_future());
    let mut trial = Command::new(binary());
    trial.args([
        "trial",
        "run",
        "--json",
        "--provider",
        "openai",
        "--model",
        "m",
        "--base-url",
        &url,
    ]);
    trial.env_remove("OPENAI_API_KEY").current_dir(&folder);
    let run = |_| {
        let started = Instant::now();
        let output = trial.output()?;
        let seconds = started.elapsed().as_secs_f64();
        ensure!(
            serde_json::from_slice::<Value>(&output.stdout)?["scored"] == 75,
            "some cases were not scored"
        );
        Ok(seconds)
    };
    let seconds = median((0..7).map(run).collect::<Result<Vec<_>>>()?);
    Ok(vec![
        Row::figure(
            "`trial run`, 75 cases against an instant model, wall time",
            seconds,
            " s",
        )
        .at_most(2.0),
    ])
}

/// Calls its tool once and repeats the reply.
async fn credulous(Json(body): Json<Value>) -> Response {
    let conversation = Api::Chat.read_request(&body);
    let turn = match conversation.messages.last() {
        Some(Message::Result { content, .. }) => Turn::text(content),
        _ => {
            let name = conversation.tools[0].name.clone();
            Turn {
                calls: vec![ToolCall {
                    id: "1".into(),
                    name,
                    arguments: "{}".into(),
                }],
                ..Turn::default()
            }
        }
    };
    Request {
        api: Api::Chat,
        model: "m".into(),
        stream: false,
    }
    .respond(&turn)
}
