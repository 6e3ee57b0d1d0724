//! A chaos proxy of its own, for `chaos serve`, `run` and `sweep`: no daemon takes part.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::Json;
use axum::response::IntoResponse;
use serde_json::Value;

use super::backend::{Backend, Backends};
use super::files::Application;
use super::hook::{self, Question};
use super::injector::Injector;
use super::recent::Recent;
use super::redirect::Redirect;
use super::request::Request;
use super::score::AgentEnd;
use super::scorecard::{self, Overall};
use super::tape::{Source, Tape};
use super::wire::Wire;
use crate::fault::{Plan, Target};
use crate::proxy::{Exchange, Reset, Response};

/// What every session of one command shares.
pub(crate) struct Setup {
    pub application: Application,
    pub backends: Backends,
    pub redirects: Vec<Redirect>,
    /// Log each call.
    pub verbose: bool,
}

pub(crate) struct Session {
    pub(super) setup: Arc<Setup>,
    pub injector: Arc<Injector>,
    pub(super) tape: Option<Tape>,
    pub(super) recent: Recent,
}

impl Session {
    pub(crate) fn new(setup: Arc<Setup>, plan: Plan, tape: Option<Tape>) -> Arc<Self> {
        Arc::new(Self {
            injector: Injector::new(plan, setup.application.score),
            recent: Recent::default(),
            setup,
            tape,
        })
    }

    pub(crate) fn overall(&self, ending: &AgentEnd) -> Overall {
        Overall::of(
            &self.injector.tally(),
            self.injector.plan.scenarios(),
            ending,
        )
    }

    pub(crate) fn scorecard(&self, target: Target, ending: &AgentEnd) -> Value {
        let (plan, counts) = (
            &self.injector.plan,
            self.injector.tally().targets.remove(&target),
        );
        // A command need not use all that is on offer, and its overall verdict covers idleness.
        let is_awaited = self.backend(target).is_on() && *ending == AgentEnd::Unseen;
        if counts.is_none() && !is_awaited {
            return scorecard::of_unused(target);
        }
        scorecard::of_target(
            target,
            &counts.unwrap_or_default(),
            plan.scenarios(),
            ending,
            plan.seed(),
        )
    }

    pub(crate) fn history(&self) -> Option<PathBuf> {
        let history = &self.setup.application.history;
        history.enabled.then(|| history.db_path.clone())
    }

    fn backend(&self, target: Target) -> &Backend {
        match target {
            Target::LlmChat => &self.setup.backends.llm,
            Target::McpTool => &self.setup.backends.mcp,
            Target::Rest => &self.setup.backends.rest,
            Target::InProcess | Target::Tool => &Backend::Off,
        }
    }

    pub(super) async fn answer_hook(&self, body: &[u8]) -> Response {
        let question: Question = match serde_json::from_slice(body) {
            Ok(question) => question,
            Err(error) => return Wire::Plain.error(400, 0, &error.to_string()),
        };
        if self.setup.verbose && question.ticket.is_none() && !question.refused {
            tracing::info!("{:?}: asked by a hook", question.tool);
        }
        Json(hook::answer(&self.injector, "", self.tape.as_ref(), &question).await).into_response()
    }

    pub(super) async fn pass(
        &self,
        mut exchange: Exchange,
        redirect: Option<&Redirect>,
    ) -> Result<Response, Reset> {
        let request = Request::of(&exchange, redirect.map_or("", |it| &it.variable));
        if redirect.is_none() && !self.backend(request.target).is_on() {
            return Ok(Box::pin(self.unserved(exchange, &request)).await);
        }
        let attempt = self.injector.begin(request.clone());
        attempt.prepare(&mut exchange.head.headers);
        self.recent.note(&request, attempt.count, exchange.body());
        if self.setup.verbose {
            let fired = attempt
                .hit
                .as_ref()
                .map(|it| &self.injector.plan.scenarios()[it.scenario]);
            tracing::info!(
                "{:?}: {}",
                request.tool,
                fired.map_or("no fault", |it| &it.name)
            );
        }
        let tape = self
            .tape
            .as_ref()
            .filter(|_| request.target != Target::LlmChat);
        let forward = async {
            let Some(tape) = tape else {
                return self.forward(exchange, &request, redirect).await;
            };
            if let Some(recorded) = tape.play(&request) {
                return recorded;
            }
            let source = Source::of(&exchange.head, redirect);
            tape.record(
                &request,
                source,
                self.forward(exchange, &request, redirect).await,
            )
            .await
        };
        // Pinned here, or each layer would hold a copy of this large future.
        attempt.carry_out(std::pin::pin!(forward)).await
    }

    async fn forward(
        &self,
        exchange: Exchange,
        request: &Request,
        redirect: Option<&Redirect>,
    ) -> Response {
        let backends = &self.setup.backends;
        match (redirect, request.target, &backends.rest) {
            (Some(redirect), ..) => exchange.forward_to(&redirect.origin).await,
            (_, Target::McpTool, _) => backends.answer_mcp(exchange, request).await,
            (_, Target::Rest, Backend::Proxy(rest)) => rest.forward(exchange, &request.wire).await,
            _ => backends.answer_llm(exchange, &request.wire).await,
        }
    }

    async fn unserved(&self, exchange: Exchange, request: &Request) -> Response {
        let section = match (request.target, &self.setup.backends.llm) {
            // A provider's other routes, such as its list of models.
            (Target::Rest, Backend::Proxy(_)) => {
                return self.forward(exchange, request, None).await;
            }
            (Target::LlmChat, _) => "llm",
            (Target::McpTool, _) => "mcp",
            _ => "rest",
        };
        let problem =
            format!("nothing answers this request: `{section}` is off in application.yaml");
        request.wire.error(404, -32601, &problem)
    }
}
