//! One run of one probe: call, check, and repeat for each sample.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::Probe;
use super::expect::Findings;
use super::schema::Schema;
use super::target::{Http, Mcp, Target};
use crate::drift::{Change, Contract};
use crate::incident::{ProbeOutcome, ProbeStatus};
use crate::ingest::mcp::{CallResult, Outline, Reading};
use crate::ingest::statement;
use crate::wire::mcp::{self, Client, Tool};
use crate::wire::{clock, net};

/// Ten calls all miss a rollout to half of the traffic once in a thousand times.
const THOROUGH_SAMPLES: u32 = 10;
const MOST_FAILURES: usize = 20;
const MOST_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// As many calls as the probe's `samples`.
    Usual,
    /// At least ten calls: there is reason to expect a failure.
    Thorough,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ProbeRun {
    #[serde(flatten)]
    pub status: ProbeStatus,
    pub tool: String,
    pub env: String,
    /// The calls that were answered. A run ends at its first failure.
    pub samples: u32,
    /// The slowest answer.
    pub latency_ms: Option<f64>,
    /// How many answers each variant of `any_of` passed.
    pub variants: BTreeMap<String, u32>,
    /// The server's `tools/list`, if the probe watches it.
    #[serde(skip)]
    pub listing: Option<Vec<Tool>>,
    /// What the last answer's `Sunset` and `Deprecation` headers announce.
    #[serde(skip)]
    pub notices: Vec<Change>,
}

/// Gives the response to judge in place of the real one, if any.
pub(crate) type Alter<'a> = &'a (dyn Fn(&[u8]) -> Option<Vec<u8>> + Sync);

/// Why a run ended early.
enum Stop {
    Failed(Vec<String>),
    Unreachable(String),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Unreachable(format!("{error:#}"))
    }
}

impl From<mcp::Error> for Stop {
    fn from(error: mcp::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

fn failed(why: impl Into<String>) -> Stop {
    Stop::Failed(vec![why.into()])
}

impl Probe {
    /// Without a `baseline`, a demand to match it has nothing to break.
    pub async fn run(&self, effort: Effort, baseline: Option<&Contract>) -> ProbeRun {
        self.run_through(effort, baseline, &|_| None).await
    }

    /// Judges each response as `alter` leaves it, which is how a drill reaches a probe.
    pub(crate) async fn run_through(
        &self,
        effort: Effort,
        baseline: Option<&Contract>,
        alter: Alter<'_>,
    ) -> ProbeRun {
        let mut runner = Runner {
            probe: self,
            baseline,
            alter,
            samples: match effort {
                Effort::Usual => self.samples,
                Effort::Thorough => self.samples.max(THOROUGH_SAMPLES),
            },
            run: ProbeRun::new(self),
        };
        let ended = match &self.target {
            Target::Http(http) => runner.http(http).await,
            Target::Mcp(mcp) => runner.mcp(mcp).await,
        };
        let (outcome, failures) = match ended {
            Ok(()) => (ProbeOutcome::Passed, Vec::new()),
            Err(Stop::Failed(failures)) => (ProbeOutcome::Failed, failures),
            Err(Stop::Unreachable(why)) => (ProbeOutcome::Unreachable, vec![why]),
        };
        let mut run = runner.run;
        let shown = failures.iter().take(MOST_FAILURES);
        run.status.failures = shown.map(|why| self.origin.conceal(why)).collect();
        if let more @ 1.. = failures.len().saturating_sub(MOST_FAILURES) {
            run.status.failures.push(format!("and {more} more"));
        }
        (run.status.outcome, run.status.at) = (outcome, clock::now());
        run
    }
}

impl ProbeRun {
    fn new(probe: &Probe) -> Self {
        Self {
            status: ProbeStatus {
                name: probe.name.clone(),
                at: clock::now(),
                outcome: ProbeOutcome::Passed,
                failures: Vec::new(),
            },
            tool: probe.key.tool.to_string(),
            env: probe.key.env.to_string(),
            samples: 0,
            latency_ms: None,
            variants: BTreeMap::new(),
            listing: None,
            notices: Vec::new(),
        }
    }
}

struct Runner<'a> {
    probe: &'a Probe,
    baseline: Option<&'a Contract>,
    alter: Alter<'a>,
    samples: u32,
    run: ProbeRun,
}

impl Runner<'_> {
    async fn http(&mut self, http: &Http) -> Result<(), Stop> {
        let statuses = &self.probe.expect.status;
        for _ in 0..self.samples {
            // A token is fetched first, so that its time is not the tool's.
            self.in_time(http.sender.headers()).await??;
            let start = Instant::now();
            let answer = async {
                let response = http.sender.send(|client| http.request(client)).await?;
                let (status, notices) =
                    (response.status(), statement::ending_in(response.headers()));
                anyhow::Ok((status, notices, net::body(response, MOST_BYTES).await?))
            };
            let (status, notices, body) = self.in_time(answer).await??;
            self.run.notices = notices;
            let latency = self.answered(start);
            match (statuses.failure(status), status.as_u16()) {
                (None, _) => self.check(&body, latency, Vec::new())?,
                // A gateway or a rate limiter answered, and the tool did not.
                (Some(why), 429 | 502..=504) if statuses.0.is_empty() => {
                    return Err(Stop::Unreachable(why));
                }
                (Some(why), _) => return Err(failed(why)),
            }
        }
        Ok(())
    }

    async fn mcp(&mut self, mcp: &Mcp) -> Result<(), Stop> {
        let mut client = self.in_time(mcp.server.connect()).await??;
        let ended = self.session(mcp, &mut client).await;
        client.close().await;
        ended
    }

    async fn session(&mut self, mcp: &Mcp, client: &mut Client<'_>) -> Result<(), Stop> {
        let tools = self.in_time(client.list_tools()).await??;
        self.run.listing = mcp.watch_tools.then(|| tools.clone());
        let Some(name) = &mcp.call else {
            return Ok(());
        };
        let tool = tools.iter().find(|tool| tool.name == *name);
        let tool = tool.ok_or_else(|| failed(format!("tools/list has no tool {name:?}")))?;
        let schema = tool.output_schema.as_ref().map(Schema::new).transpose();
        let schema = schema.map_err(|_| failed("the tool's outputSchema is no usable schema"))?;
        let call =
            json!({"name": name, "arguments": mcp.arguments, "_meta": {super::META_KEY: true}});
        for _ in 0..self.samples {
            let start = Instant::now();
            let result = match self
                .in_time(client.request("tools/call", call.clone()))
                .await?
            {
                Err(refusal @ mcp::Error::Rpc(_)) => return Err(failed(refusal.to_string())),
                result => result?,
            };
            let latency = self.answered(start);
            let undeclared = match (&schema, result.get("structuredContent")) {
                (None, _) => Vec::new(),
                (Some(schema), Some(output)) => schema.failures(output, "the tool's outputSchema"),
                (Some(_), None) => vec![
                    "structuredContent: expected by the tool's outputSchema, but it is missing"
                        .into(),
                ],
            };
            self.check_result(&result.to_string(), latency, undeclared)?;
        }
        Ok(())
    }

    async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        let limit = self.probe.timeout;
        tokio::time::timeout(limit, work).await.map_err(|_| {
            Stop::Unreachable(format!(
                "no answer within {}",
                humantime::format_duration(limit)
            ))
        })
    }

    fn answered(&mut self, start: Instant) -> Duration {
        let latency = start.elapsed();
        let millis = latency.as_micros() as f64 / 1e3;
        self.run.samples += 1;
        self.run.latency_ms = Some(self.run.latency_ms.map_or(millis, |old| old.max(millis)));
        latency
    }

    /// Assertions are written against the usual reading, or against the tool's baseline, whose
    /// reading may be another. Either will do, and the usual one explains a failure.
    fn check_result(
        &mut self,
        result: &str,
        latency: Duration,
        also: Vec<String>,
    ) -> Result<(), Stop> {
        let result = CallResult::parse(result.as_bytes()).unwrap_or_default();
        let output = result.output().ok_or_else(|| match result.is_error() {
            true => failed("the tool answered with isError"),
            false => failed("the result holds no output of the tool"),
        })?;
        let baseline = self.baseline.map(Outline::of_contract);
        let of_baseline = baseline.map(|it| Reading::settle(&result, Some(&it)));
        let mut others = result.equivalent().into_iter().chain(of_baseline);
        self.check(output.as_bytes(), latency, also.clone())
            .or_else(|failure| {
                let passes = |it| {
                    self.check(result.body(it).as_bytes(), latency, also.clone())
                        .is_ok()
                };
                others.any(passes).then_some(()).ok_or(failure)
            })
    }

    fn check(&mut self, response: &[u8], latency: Duration, also: Vec<String>) -> Result<(), Stop> {
        let altered = (self.alter)(response);
        let response = altered.as_deref().unwrap_or(response);
        let Findings {
            mut failures,
            variant,
        } = self.probe.expect.check(response, latency, self.baseline);
        failures.extend(also);
        if let Some(name) = variant {
            *self.run.variants.entry(name).or_default() += 1;
        }
        match failures.is_empty() {
            true => Ok(()),
            false => Err(Stop::Failed(failures)),
        }
    }
}
