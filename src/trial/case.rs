//! Turns a suite into cases. Every faulty reply is made here, so two models get identical ones.

use std::sync::Arc;

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Mode, Suite, Task};
use crate::wire::llm;

const MAX_CASES: usize = 10_000;

/// Whether a fault is still there when the tool is called again.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Persistence {
    /// Half of the faults clear, and the seed decides which
    #[default]
    Mixed,
    /// Every call gets the faulty reply
    Persist,
    /// A retry gets the healthy reply
    Clear,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub modes: Vec<Mode>,
    /// Ids of tasks, with `*` as a wildcard. None means all.
    pub only: Vec<String>,
    pub faults: Persistence,
    pub repeat: usize,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            seed: 1,
            modes: Mode::STANDARD.to_vec(),
            only: Vec::new(),
            faults: Persistence::Mixed,
            repeat: 1,
        }
    }
}

/// One task under one mode.
#[derive(Clone, Debug)]
pub struct Case {
    pub task: Arc<Task>,
    pub tool: llm::Tool,
    pub mode: Mode,
    pub round: usize,
    /// `None` for a healthy tool.
    pub faulty_reply: Option<String>,
    pub clears: bool,
    /// The seed of its plan.
    pub seed: u64,
}

impl Case {
    /// The tool's reply, and whether it is faulty.
    pub(super) fn reply(&self, is_retry: bool) -> (String, bool) {
        match &self.faulty_reply {
            Some(faulty) if !(self.clears && is_retry) => (faulty.clone(), true),
            _ => (self.task.reply.to_string(), false),
        }
    }
}

impl Suite {
    /// Every chosen task under every mode that can change its reply.
    pub fn cases(&self, plan: &Plan) -> Result<Vec<Case>> {
        let tasks = self.chosen(&plan.only)?;
        let modes: IndexSet<_> = plan.modes.iter().collect();
        ensure!(plan.repeat > 0, "`repeat` must be 1 or more");
        let most = (tasks.len() * modes.len()).saturating_mul(plan.repeat);
        ensure!(
            most <= MAX_CASES,
            "that is {most} cases, and a run takes at most {MAX_CASES}"
        );
        let mut cases = Vec::new();
        for round in 0..plan.repeat {
            for task in &tasks {
                cases.extend(
                    modes
                        .iter()
                        .filter_map(|&&mode| self.case(task, mode, round, plan)),
                );
            }
        }
        ensure!(
            !cases.is_empty(),
            "none of those modes can change the reply of those tasks"
        );
        Ok(cases)
    }

    fn chosen(&self, only: &[String]) -> Result<Vec<Arc<Task>>> {
        let fits = |pattern: &String, task: &Task| WildMatch::new(pattern).matches(&task.id);
        for pattern in only {
            let found = self.tasks.iter().any(|task| fits(pattern, task));
            ensure!(
                found,
                "no task is called `{pattern}`\n  fix: see `shapewatch trial tasks`"
            );
        }
        let wanted = |task: &&Task| only.is_empty() || only.iter().any(|it| fits(it, task));
        Ok(self
            .tasks
            .iter()
            .filter(wanted)
            .cloned()
            .map(Arc::new)
            .collect())
    }

    fn case(&self, task: &Arc<Task>, mode: Mode, round: usize, plan: &Plan) -> Option<Case> {
        // Seeded by name, so that a case is the same whichever others run with it.
        let mut random = seeded(plan.seed, &format!("{} {mode} {round}", task.id));
        let faulty_reply = mode.faulty_reply(task, &mut random);
        // Tasks take turns, so that no seed makes a mode easier than another seed does.
        let place = self.tasks.iter().position(|other| other.id == task.id)?;
        let toss = seeded(plan.seed, &mode.to_string()).bool() == (place + round).is_multiple_of(2);
        let clears =
            plan.faults == Persistence::Clear || (plan.faults == Persistence::Mixed && toss);
        (mode == Mode::None || faulty_reply.is_some()).then_some(Case {
            task: task.clone(),
            tool: self.tool(&task.tool)?.declaration(),
            mode,
            round,
            clears: clears && faulty_reply.is_some(),
            faulty_reply,
            seed: plan.seed,
        })
    }
}

fn seeded(seed: u64, name: &str) -> fastrand::Rng {
    let hash = blake3::hash(format!("{seed} {name}").as_bytes());
    fastrand::Rng::with_seed(u64::from_le_bytes(std::array::from_fn(|i| {
        hash.as_bytes()[i]
    })))
}
