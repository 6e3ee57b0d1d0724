//! Faults for a stdio MCP server: a tap that has opted in asks about each call, as a hook does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::IntoResponse;
use futures_util::future::BoxFuture;
use reqwest::RequestBuilder;

use super::hook::{Action, Answer, Question};
use super::request::Request;
use crate::proxy::stdio::Uplink;
use crate::proxy::{Exchange, Interceptor, Reset, Response, Unreachable};

const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Relay {
    /// A POST to the hooks' route.
    pub ask: RequestBuilder,
    pub env: Option<String>,
    pub prefix: String,
    /// Hears of the calls that no fault touched.
    pub uplink: Arc<Uplink>,
}

impl Relay {
    /// Whatever goes wrong with asking, the call goes ahead.
    async fn ask(&self, question: &Question) -> Answer {
        let asked = async {
            let request = self.ask.try_clone()?.timeout(PATIENCE).json(question);
            request
                .send()
                .await
                .ok()?
                .error_for_status()
                .ok()?
                .json()
                .await
                .ok()
        };
        let answer: Answer = asked.await.unwrap_or_default();
        if answer.delay_ms > 0 {
            tokio::time::sleep(Duration::from_millis(answer.delay_ms)).await;
        }
        answer
    }

    async fn pass(&self, exchange: Exchange) -> Result<Response, Reset> {
        let call = exchange.call.clone();
        let is_open_to_faults = !call.probe && Request::of(&exchange, "").is_call();
        if !is_open_to_faults && !call.watched {
            return Ok(exchange.forward().await);
        }
        let mut question = Question {
            tool: format!("{}{}", self.prefix, call.tool),
            env: self.env.clone(),
            mcp: Some(String::from_utf8_lossy(exchange.body()).into()),
            ..Question::default()
        };
        let mut answer = match is_open_to_faults {
            true => self.ask(&question).await,
            false => Answer::default(),
        };
        let mut reply = Default::default();
        if answer.action == Action::Proceed {
            let (started, was_late) = (Instant::now(), answer.injected);
            let response = exchange.forward().await;
            if response.extensions().get::<Unreachable>().is_some() {
                return Ok(response);
            }
            reply = axum::body::to_bytes(response.into_body(), usize::MAX)
                .await
                .or(Err(Reset))?;
            if let ticket @ Some(_) = answer.ticket.take() {
                (question.ticket, question.text) =
                    (ticket, Some(String::from_utf8_lossy(&reply).into()));
                answer = self.ask(&question).await;
            }
            if !was_late && !answer.injected {
                self.uplink.record_reply(call, started, &reply);
            }
        }
        match answer.action {
            Action::Proceed => Ok(reply.into_response()),
            Action::Return { text, .. } => Ok(text.into_response()),
            Action::Raise { .. } => Err(Reset),
        }
    }
}

impl Interceptor for Relay {
    fn intercept(&self, exchange: Exchange) -> BoxFuture<'_, Result<Response, Reset>> {
        Box::pin(self.pass(exchange))
    }
}
