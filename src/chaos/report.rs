//! The report of a session: AgentBreak's file, with the overall verdict at its top level.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::agent::Finished;
use super::drill::DrillReport;
use super::experiment::Experiment;
use super::files::FOLDER;
use super::score::AgentEnd;
use super::scorecard::Overall;
use super::session::Session;
use super::sweep::FieldMap;
use crate::fault::{Scenario, Target};
use crate::shape::time::{SECOND, Timestamp};
use crate::store::runs::{CHAOS, RunArchive};
use crate::wire::clock;

#[derive(Serialize)]
pub(crate) struct Report {
    version: u32,
    agentbreak_version: &'static str,
    pub timestamp: Timestamp,
    pub label: Option<String>,
    pub seed: u64,
    #[serde(flatten)]
    pub overall: Overall,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Value>,
    pub llm: Value,
    pub mcp: Value,
    pub rest: Value,
    pub in_process: Value,
    definitions: Vec<Scenario>,
}

/// The result of a run or of a sweep, as a daemon keeps it for its dashboard.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ChaosReport")]
pub(crate) struct Published {
    pub at: Timestamp,
    pub label: Option<String>,
    pub seed: Option<u64>,
    pub run: Option<Overall>,
    pub sweep: Option<FieldMap>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ExperimentView {
    #[serde(flatten)]
    pub experiment: Experiment,
    pub running: bool,
    pub scorecard: Overall,
    pub drill: Option<DrillReport>,
}

impl Published {
    /// Applies today's rules to a report that an earlier release may have written.
    pub(crate) fn restated(mut self) -> Self {
        self.run.iter_mut().for_each(Overall::restate);
        self.sweep = self.sweep.map(|it| FieldMap::new(it.runs, it.fields));
        self
    }
}

impl std::ops::Deref for ExperimentView {
    type Target = Experiment;

    fn deref(&self) -> &Experiment {
        &self.experiment
    }
}

impl Report {
    pub(crate) fn of(session: &Session, label: Option<String>, command: Option<&Finished>) -> Self {
        let ending = command.map_or(AgentEnd::Unseen, Finished::ending);
        let scorecard = |target| session.scorecard(target, &ending);
        Self {
            version: 1,
            agentbreak_version: concat!("shapewatch ", env!("CARGO_PKG_VERSION")),
            timestamp: clock::now().floor(SECOND),
            label,
            seed: session.injector.plan.seed(),
            overall: session.overall(&ending),
            command: command.map(|it| {
                let code = it.status.and_then(|it| it.code());
                json!({"exit_code": code, "timed_out": it.status.is_none(), "check_passed": it.is_right})
            }),
            llm: scorecard(Target::LlmChat),
            mcp: scorecard(Target::McpTool),
            rest: scorecard(Target::Rest),
            in_process: scorecard(Target::InProcess),
            definitions: session.injector.plan.scenarios().into(),
        }
    }

    /// Writes the report's file, and its row if there is a `history`. Returns the file.
    pub(crate) fn save(&self, history: Option<&Path>) -> Result<PathBuf> {
        let folder = Path::new(FOLDER).join("reports");
        let file = self.write(&folder);
        let file =
            file.with_context(|| format!("cannot write a report in {}", folder.display()))?;
        if let Some(history) = history {
            RunArchive::open(history)?.save(
                CHAOS,
                self.label.as_deref(),
                self.timestamp,
                &json!(self),
            )?;
        }
        Ok(file)
    }

    fn write(&self, folder: &Path) -> Result<PathBuf> {
        fs::create_dir_all(folder)?;
        let mut at = self.timestamp;
        loop {
            let path = folder.join(
                at.to_datetime()
                    .format("report-%Y%m%d-%H%M%S.json")
                    .to_string(),
            );
            match File::create_new(&path) {
                // Two runs may end within a second, and scripts take the last name for the latest.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => at = at + SECOND,
                file => return Ok(writeln!(file?, "{:#}", json!(self)).map(|()| path)?),
            }
        }
    }
}
