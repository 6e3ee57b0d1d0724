//! Mutation testing for tool contracts: reruns an agent against a recording, with one field broken
//! each time. A model's calls are never recorded, since its prompts change with the field.

mod fields;
mod probe;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use regex::bytes::Regex;

use self::fields::{Field, Place};
use super::agent::{Agent, Echo, Finished};
use super::request::Fingerprint;
use super::score::AgentEnd;
use super::session::{Session, Setup};
use super::tape::{Take, Tape};
use crate::fault::{Kind, Plan, Scenario, Spec};
use crate::shape::Step;

pub(crate) use fields::{Dependence, FieldMap, Finding};

/// A rerun may take this long, or ten times as long as the clean run.
const LEAST_PATIENCE: Duration = Duration::from_secs(30);
const OUT_OF_BUDGET: &str = "the budget ran out";

pub(crate) struct Sweep {
    pub setup: Arc<Setup>,
    pub agent: Agent,
    /// How each field is broken besides being removed.
    pub also: Vec<Kind>,
    pub jobs: usize,
    /// The most reruns with a broken field.
    pub max_runs: usize,
    /// No rerun starts after this long.
    pub budget: Option<Duration>,
    /// Hears how far the sweep has come.
    pub progress: Box<dyn Fn(Stage) + Send + Sync>,
}

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Recording,
    Confirming,
    /// So many fields are now to be broken.
    Breaking(usize),
    FieldJudged,
}

pub(crate) struct Swept {
    pub map: FieldMap,
    /// A probe file for the fields that matter, if any do.
    pub probes: Option<String>,
}

struct Rerun {
    finished: Finished,
    calls: BTreeSet<Fingerprint>,
    has_struck: bool,
    /// Responses that a hook's `require` refused.
    refusals: u64,
}

/// A sweep with its recording.
struct Prepared {
    sweep: Sweep,
    takes: Arc<[Take]>,
    clean: Rerun,
    /// The clean run's calls, unless they differ from run to run.
    calls: Option<BTreeSet<Fingerprint>>,
    started: Instant,
    runs: AtomicUsize,
}

impl Sweep {
    pub(crate) async fn run(self) -> Result<Swept> {
        let prepared = self.prepare().await?;
        let fields = fields::of(&prepared.takes);
        ensure!(
            !fields.is_empty(),
            "the clean run got no JSON from a tool through shapewatch\n  fix: name the variable \
             with the tool's base URL in --upstream-env, or put a hook on the tool"
        );
        let findings = prepared.judge_all(&fields).await?;
        let map = FieldMap::new(prepared.runs.load(Relaxed) + 2, findings);
        Ok(Swept {
            probes: probe::write(&map, &fields, &prepared.takes)?,
            map,
        })
    }

    async fn once(&self, tape: Tape, scenarios: Vec<Scenario>) -> Result<(Finished, Arc<Session>)> {
        let session = Session::new(self.setup.clone(), Plan::new(scenarios, 0), Some(tape));
        let listening = session.listen("127.0.0.1:0").await?;
        Ok((
            self.agent.run(&listening.variables, Echo::Nowhere).await?,
            session,
        ))
    }

    async fn rerun(&self, takes: &Arc<[Take]>, scenarios: Vec<Scenario>) -> Result<Rerun> {
        let (finished, session) = self.once(Tape::playing(takes.clone()), scenarios).await?;
        Ok(Rerun {
            finished,
            calls: session.tape.iter().flat_map(Tape::asked).collect(),
            has_struck: session.overall(&AgentEnd::Survived).injected_faults > 0,
            refusals: session.injector.refusals.load(Relaxed),
        })
    }

    /// Records a clean run, and makes sure that a second one against the recording agrees.
    async fn prepare(mut self) -> Result<Prepared> {
        let started = Instant::now();
        (self.progress)(Stage::Recording);
        let (first, session) = self.once(Tape::blank(), Vec::new()).await?;
        require_clean(&first, "with nothing broken")?;
        let takes: Arc<[Take]> = session.tape.as_ref().map(Tape::takes).unwrap_or_default();
        self.agent
            .timeout
            .get_or_insert(LEAST_PATIENCE.max(started.elapsed() * 10));

        (self.progress)(Stage::Confirming);
        let second = self.rerun(&takes, Vec::new()).await?;
        require_clean(&second.finished, "against its own recording")?;
        ensure!(
            self.agent.check.is_some() || first.stdout == second.finished.stdout,
            "two clean runs printed different output, so a changed output would prove nothing\n  \
             fix: judge the answer with --check COMMAND, which reads it on standard input"
        );
        let recorded = takes.iter().filter(|it| it.request.is_call());
        let recorded: BTreeSet<_> = recorded.map(|it| it.request.fingerprint).collect();
        Ok(Prepared {
            calls: (recorded == second.calls && self.agent.check.is_none()).then_some(recorded),
            sweep: self,
            takes,
            clean: second,
            started,
            runs: AtomicUsize::new(0),
        })
    }
}

fn require_clean(run: &Finished, when: &str) -> Result<()> {
    let errors = String::from_utf8_lossy(&run.stderr[run.stderr.len().saturating_sub(2000)..]);
    match run.ending() {
        AgentEnd::Crashed(how) => bail!(
            "{}",
            format!("the command {how} {when}\n{errors}").trim_end()
        ),
        AgentEnd::Wrong => bail!("the check rejects the command's answer {when}"),
        _ => Ok(()),
    }
}

impl Prepared {
    /// Goes down level by level, so that what lies below an unused field need not be removed.
    async fn judge_all(&self, fields: &BTreeMap<Place, Field>) -> Result<Vec<Finding>> {
        let progress = &self.sweep.progress;
        progress(Stage::Breaking(fields.len()));
        let mut levels: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for field @ ((_, path), _) in fields {
            let depth = path
                .steps()
                .iter()
                .filter(|it| matches!(it, Step::Key(_)))
                .count();
            levels.entry(depth).or_default().push(field);
        }
        let mut findings: Vec<Finding> = Vec::new();
        for level in levels.into_values() {
            let above = &findings;
            let judge = async |(place, field): (&Place, &Field)| {
                let (tool, path) = place.clone();
                let unused = above.iter().find(|it| {
                    it.verdict == Dependence::Unaffected
                        && it.tool == tool
                        && path.is_within(&it.path)
                });
                let (verdict, how) = self.judge(place, field, unused).await?;
                progress(Stage::FieldJudged);
                anyhow::Ok(Finding {
                    tool,
                    path,
                    verdict,
                    how,
                })
            };
            let judged = stream::iter(level)
                .map(&judge)
                .buffer_unordered(self.sweep.jobs);
            let judged: Vec<_> = judged.try_collect().await?;
            findings.extend(judged);
        }
        blame_holders(&mut findings);
        if self.sweep.agent.check.is_none() && self.clean.finished.stdout.trim_ascii().is_empty() {
            doubt_the_unaffected(&mut findings);
        }
        Ok(findings)
    }

    /// The worst that any way of breaking the field leads to. `unused` holds it, and could be
    /// removed with no effect.
    async fn judge(
        &self,
        place: &Place,
        field: &Field,
        unused: Option<&Finding>,
    ) -> Result<(Dependence, String)> {
        let mut worst = match unused {
            Some(holder) => (Dependence::Unaffected, format!("inside {}", holder.path)),
            None => {
                self.try_with(place, Spec::at(Kind::Remove, &place.1), "removed")
                    .await?
            }
        };
        if worst.0 == Dependence::Unaffected {
            worst = self.behind_a_default(place, field).await?.unwrap_or(worst);
        }
        for &kind in self.sweep.also.iter().filter(|_| unused.is_none()) {
            if worst.0 != Dependence::SilentlyWrong {
                let done = if kind == Kind::Null {
                    "made null"
                } else {
                    "retyped"
                };
                let found = self.try_with(place, Spec::at(kind, &place.1), done).await?;
                // A rerun that had nothing to change hides nothing. One that never started may.
                let counts = found.0 != Dependence::Untested || found.1 == OUT_OF_BUDGET;
                if counts && found.0.rank() < worst.0.rank() {
                    worst = found;
                }
            }
        }
        Ok(worst)
    }

    /// Removing `false` shows nothing if the adapter's default is `false` too, so this tries other
    /// values. `None` if the field's value does not matter.
    async fn behind_a_default(
        &self,
        place: &Place,
        field: &Field,
    ) -> Result<Option<(Dependence, String)>> {
        let how = "removed: a default took its place, though its value matters";
        let hidden = Some((Dependence::SilentlyWrong, how.into()));
        let (mut is_read, mut is_ignored, mut took_an_object) = (false, false, false);
        for value in field.unlike_a_default() {
            let has_made_up_keys = value.is_object() || value[0].is_object();
            let changed = Spec {
                value: Some(value),
                ..Spec::at(Kind::Set, &place.1)
            };
            match self.try_with(place, changed, "changed").await? {
                (Dependence::SilentlyWrong, _) => return Ok(hidden),
                untested @ (Dependence::Untested, _) => return Ok(Some(untested)),
                // It may only be a validator that refuses a value of the wrong type.
                (Dependence::FailedLoudly, _) => is_read = true,
                // The agent may have looked in it for keys that only a real response has.
                (Dependence::Unaffected, _) if has_made_up_keys => took_an_object = true,
                (Dependence::Unaffected, _) => is_ignored = true,
            }
        }
        let unknown = "it is read for objects, and the recording has none to show their keys";
        Ok(match (is_read && !is_ignored, took_an_object) {
            (false, _) => None,
            (true, false) => hidden,
            (true, true) => Some((Dependence::Untested, unknown.into())),
        })
    }

    async fn try_with(
        &self,
        (tool, _): &Place,
        fault: Spec,
        done: &str,
    ) -> Result<(Dependence, String)> {
        let has_time = self
            .sweep
            .budget
            .is_none_or(|it| self.started.elapsed() < it);
        let take_run = |runs| (runs < self.sweep.max_runs).then_some(runs + 1);
        if !has_time || self.runs.fetch_update(Relaxed, Relaxed, take_run).is_err() {
            return Ok((Dependence::Untested, OUT_OF_BUDGET.into()));
        }
        let fault = fault
            .try_into()
            .map_err(|problem: String| anyhow!(problem))?;
        let scenario = Scenario::on_tool(done.into(), tool, fault);
        let (verdict, what) = self.compare(&self.sweep.rerun(&self.takes, vec![scenario]).await?);
        Ok((verdict, format!("{done}: {what}")))
    }

    fn compare(&self, rerun: &Rerun) -> (Dependence, String) {
        let change = match rerun.finished.ending() {
            _ if !rerun.has_struck => {
                return (Dependence::Untested, "the rerun never received it".into());
            }
            AgentEnd::Crashed(how) => {
                return (Dependence::FailedLoudly, format!("the command {how}"));
            }
            _ if rerun.refusals > self.clean.refusals => {
                return (
                    Dependence::FailedLoudly,
                    "the hook's `require` refused the response".into(),
                );
            }
            AgentEnd::Wrong => "the check failed",
            AgentEnd::Survived if rerun.finished.stdout != self.clean.finished.stdout => {
                "the output changed"
            }
            _ if self.calls.as_ref().is_some_and(|it| *it != rerun.calls) => {
                "its calls to tools changed"
            }
            _ => return (Dependence::Unaffected, "nothing changed".into()),
        };
        match complaints(&rerun.finished) > complaints(&self.clean.finished) {
            true => (
                Dependence::FailedLoudly,
                format!("{change}, with a complaint on standard error"),
            ),
            false => (
                Dependence::SilentlyWrong,
                format!("{change}, and nothing complained"),
            ),
        }
    }
}

/// Removing a field also removes those inside it, so it is no safer than they are.
fn blame_holders(findings: &mut [Finding]) {
    let is_open =
        |it: &&Finding| matches!(it.verdict, Dependence::SilentlyWrong | Dependence::Untested);
    let mut open: Vec<_> = findings.iter().filter(is_open).cloned().collect();
    open.sort_by_key(|it| std::cmp::Reverse(it.verdict));
    for holder in findings
        .iter_mut()
        .filter(|it| it.verdict == Dependence::Unaffected)
    {
        if let Some(inner) = open
            .iter()
            .find(|it| it.tool == holder.tool && it.path.is_within(&holder.path))
        {
            (holder.verdict, holder.how) = (inner.verdict, format!("holds {}", inner.path));
        }
    }
}

/// An agent whose result cannot be seen looks the same whatever it made of a field.
fn doubt_the_unaffected(findings: &mut [Finding]) {
    for field in findings {
        if field.verdict == Dependence::Unaffected {
            field.verdict = Dependence::Untested;
            field.how = "the command prints nothing, and no --check judges its result".into();
        }
    }
}

fn complaints(run: &Finished) -> usize {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)error|exception|warn|fail|invalid|missing|cannot|traceback")
            .expect("a valid pattern")
    });
    WORDS.find_iter(&run.stderr).count()
}
