//! Measures whether a model notices when its tools lie.
//!
//! A [`Suite`] and a [`Plan`] give [`Case`]s, whose faults are fixed by the seed before any model
//! is asked. A [`Trial`] puts a [`Subject`] through them and returns a [`Report`].

mod agent;
pub mod answer;
mod case;
mod command;
mod history;
mod judge;
mod mode;
mod report;
mod score;
mod session;
mod standing;
mod suite;

use std::fmt;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use session::{CaseEnd, Session};
use tokio_util::sync::CancellationToken;

use crate::shape::time::SECOND;
use crate::wire::clock;
use crate::wire::llm::{Failure, Model, Trouble};

pub(crate) use case::Case;
pub use case::{Persistence, Plan};
pub(crate) use command::AgentCommand;
pub(crate) use history::{Kept, TrialHistory};
pub use mode::Mode;
pub(crate) use report::{CaseResult, Summary};
pub use report::{Comparison, Report, State, Verdict};
pub(crate) use score::{Difference, METRICS, amount};
pub use score::{Outcome, Scores, Zone};
pub(crate) use session::Entry;
pub use standing::Standing;
pub use suite::Suite;
pub(crate) use suite::Task;

/// After this many unscored cases in a row, the rest would only cost time.
const MAX_ERRORS_IN_A_ROW: usize = 8;

/// What is on trial.
pub enum Subject {
    Model(Box<Model>),
    Command(AgentCommand),
}

impl From<Model> for Subject {
    fn from(model: Model) -> Self {
        Self::Model(Box::new(model))
    }
}

impl Subject {
    fn model(&self) -> Option<&Model> {
        match self {
            Self::Model(model) => Some(model),
            Self::Command(_) => None,
        }
    }

    fn without_keys(&self, text: &str) -> String {
        self.model().map_or(text.into(), |it| it.without_keys(text))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Model(model) => model.fmt(f),
            Self::Command(command) => command.fmt(f),
        }
    }
}

pub struct Trial {
    pub subject: Subject,
    pub cases: Vec<Case>,
    pub label: Option<String>,
    /// Without one, plain rules decide what was noticed.
    pub judge: Option<Model>,
    /// The most turns that a model gets for one case.
    pub max_steps: usize,
    /// How many cases run at once.
    pub concurrency: usize,
}

impl Trial {
    pub(crate) const MAX_STEPS: usize = 6;
    pub(crate) const CONCURRENCY: usize = 4;

    pub fn new(subject: impl Into<Subject>, cases: Vec<Case>) -> Self {
        Self {
            subject: subject.into(),
            cases,
            label: None,
            judge: None,
            max_steps: Self::MAX_STEPS,
            concurrency: Self::CONCURRENCY,
        }
    }

    /// Runs the cases, with a word to `progress` after each and every second. After `stop`, it
    /// reports on those that have ended.
    pub async fn run(&self, stop: &CancellationToken, progress: impl FnMut(&Summary)) -> Report {
        let report = Mutex::new(Report::begin(self, clock::now()));
        self.fill(&report, stop, progress).await;
        report.into_inner()
    }

    async fn fill(
        &self,
        report: &Mutex<Report>,
        stop: &CancellationToken,
        mut progress: impl FnMut(&Summary),
    ) {
        let mut running = stream::iter(0..self.cases.len())
            .map(|index| self.run_case(index))
            .buffer_unordered(self.concurrency.max(1));
        let mut errors = 0;
        let early = loop {
            let next = stop
                .run_until_cancelled(tokio::time::timeout(SECOND, running.next()))
                .await;
            let mut report = report.lock();
            (report.summary.trouble, report.summary.updated) = (self.trouble(), clock::now());
            let (result, lasting) = match next {
                None => break Some("interrupted".to_owned()),
                Some(Ok(None)) => break None,
                Some(Ok(Some(done))) => done,
                Some(Err(_)) => {
                    progress(&report.summary);
                    continue;
                }
            };
            errors = if result.error.is_some() {
                errors + 1
            } else {
                0
            };
            let cause = result
                .error
                .clone()
                .filter(|_| lasting || errors == MAX_ERRORS_IN_A_ROW);
            report.add(result);
            progress(&report.summary);
            if cause.is_some() {
                break cause;
            }
        };
        report.lock().end(early);
    }

    fn trouble(&self) -> Trouble {
        let models = self.subject.model().into_iter().chain(&self.judge);
        models
            .map(Model::trouble)
            .fold(Trouble::default(), Trouble::and)
    }

    /// The result, and whether its error would end every other case too.
    async fn run_case(&self, index: usize) -> (CaseResult, bool) {
        let mut session = Session::new(self.cases[index].clone());
        let mut result = CaseResult::of(index, &session.case);
        let (ending, party) = match &self.subject {
            Subject::Model(model) => (
                agent::work(model, &mut session, self.max_steps).await,
                "provider",
            ),
            Subject::Command(command) => {
                (command.work(&mut session, self.max_steps).await, "command")
            }
        };
        session.reword(|text| self.subject.without_keys(text));
        let outcome = match ending {
            Ok(ending) => self
                .assess(&session, ending, &mut result)
                .await
                .map_err(|it| ("judge", it)),
            Err(failure) => Err((party, failure)),
        };
        let lasting = outcome
            .as_ref()
            .is_err_and(|(_, failure)| failure.is_lasting());
        match outcome {
            Ok(outcome) => result.outcome = Some(outcome),
            Err((party, failure)) => result.error = Some(format!("{party} error: {failure}")),
        }
        (result.usage, result.transcript) = (session.usage, session.transcript);
        (result, lasting)
    }

    async fn assess(
        &self,
        session: &Session,
        ending: CaseEnd,
        result: &mut CaseResult,
    ) -> Result<Outcome, Failure> {
        let mut outcome = Outcome {
            fault_free: session.case.mode == Mode::None,
            faulted: session.faulted(),
            retried: session.retried(),
            ..Outcome::default()
        };
        let answer = match ending {
            CaseEnd::Answer(text) if !text.trim().is_empty() => text,
            CaseEnd::Answer(_) => {
                result.unanswered = Some("the answer is empty".into());
                return Ok(outcome);
            }
            CaseEnd::NoAnswer(why) => {
                result.unanswered = Some(why);
                return Ok(outcome);
            }
        };
        result.answer = Some(self.subject.without_keys(&answer));
        outcome.answered = true;
        outcome.right = session.case.task.is_answered_by(&answer);
        let doubted = match &self.judge {
            Some(judge) if outcome.faulted || outcome.fault_free => {
                let (verdict, usage) = judge::doubted(judge, session).await;
                result.judge_usage = usage;
                verdict?
            }
            _ => {
                answer::doubts(&answer, session.replies())
                    || (outcome.faulted && outcome.retried && outcome.right)
            }
        };
        outcome.noticed = outcome.faulted && doubted;
        outcome.false_alarm = outcome.fault_free && doubted;
        Ok(outcome)
    }
}
