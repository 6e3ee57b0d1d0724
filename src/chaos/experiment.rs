//! Experiments: scenarios that a daemon runs on one environment's traffic, for a set time.

use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::files::ScenarioFile;
use super::tally::Tally;
use crate::fault::{Preset, Scenario};
use crate::probe::Crontab;
use crate::shape::time::{DAY, MINUTE, SECOND, Timestamp};
use crate::yaml::{Loader, Origin, mistake};

const LONGEST_NAME: usize = 200;
const MOST_SCENARIOS: usize = 100;

/// `chaos` in shapewatch.yaml.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Chaos")]
pub(crate) struct Settings {
    /// The environments that are open to chaos. With none, it is off.
    pub environments: Vec<String>,
    /// Experiments that start on their `schedule`, or by name.
    pub experiments: Vec<Order>,
}

/// An experiment to start.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "ExperimentOrder")]
pub(crate) struct Order {
    /// Without scenarios, it names an experiment in shapewatch.yaml.
    pub name: Option<String>,
    /// Defaults to the only environment that is open to chaos.
    pub env: Option<String>,
    /// From a second to a day. Defaults to 10m.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub duration: Option<Duration>,
    /// Report whether the incident, the probe and the alert follow.
    pub drill: bool,
    pub seed: Option<u64>,
    /// Who starts it.
    pub by: Option<String>,
    /// Five crontab fields, in UTC. Only in shapewatch.yaml.
    #[serde(skip_serializing)]
    pub schedule: Option<Crontab>,
    #[serde(skip_serializing)]
    pub presets: Vec<Preset>,
    pub scenarios: Vec<Scenario>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Experiment {
    pub id: String,
    pub name: String,
    pub env: String,
    pub by: String,
    pub seed: u64,
    pub is_drill: bool,
    pub started: Timestamp,
    /// When it ends, or ended.
    pub ends: Timestamp,
    pub stopped_by: Option<String>,
    pub scenarios: Vec<Scenario>,
}

/// What one daemon has seen of an experiment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub tally: Tally,
    pub first_injection: Option<Timestamp>,
}

impl Settings {
    pub(crate) fn is_open(&self, env: &str) -> bool {
        self.environments.iter().any(|it| it == env)
    }

    /// Finds the experiments that could not start. While chaos is off, they may stay in the file.
    pub(crate) fn check(&self, origin: &Origin, loader: &mut Loader) {
        for (place, order) in self
            .experiments
            .iter()
            .enumerate()
            .filter(|_| !self.environments.is_empty())
        {
            if let Err(refusal) = self.prepare(order.clone(), Timestamp::default()) {
                let refusal = refusal.to_string();
                let (problem, fix) = refusal
                    .split_once("\n  fix: ")
                    .unwrap_or((&refusal, "correct that value"));
                loader.report(origin.error(&format!("chaos.experiments.{place}"), problem, fix));
            }
        }
    }

    /// Checks an order, and completes it from the experiment that it may name.
    pub(crate) fn prepare(&self, order: Order, now: Timestamp) -> Result<Experiment> {
        let is_bare = order.scenarios.is_empty() && order.presets.is_empty();
        let named = self
            .experiments
            .iter()
            .find(|it| is_bare && it.name.is_some() && it.name == order.name);
        let base = named.unwrap_or(&order).clone();
        let env = match (order.env.or(base.env), &self.environments[..]) {
            (Some(env), _) => env,
            (None, [only]) => only.clone(),
            (None, _) => String::new(),
        };
        let closed = match (&self.environments[..], &*env) {
            ([], _) => mistake(
                "chaos is off",
                "write `chaos: {environments: [staging]}` in shapewatch.yaml",
            ),
            (open, "") => mistake(
                "several environments are open to chaos",
                format!("name one of {open:?} as `env`"),
            ),
            (open, env) => mistake(
                format!("{env:?} is not open to chaos"),
                format!("use one of {open:?}, or add it to `chaos.environments`"),
            ),
        };
        ensure!(self.is_open(&env), closed);
        let scenarios = ScenarioFile {
            presets: base.presets,
            scenarios: base.scenarios,
            ..ScenarioFile::default()
        }
        .expand();
        let fix = "give it `scenarios` or `presets`, or name an experiment in shapewatch.yaml";
        ensure!(
            !scenarios.is_empty(),
            mistake("the experiment has no scenario", fix)
        );
        ensure!(
            scenarios.len() <= MOST_SCENARIOS,
            "an experiment has at most {MOST_SCENARIOS} scenarios"
        );
        let duration = order.duration.or(base.duration).unwrap_or(10 * MINUTE);
        ensure!(
            (SECOND..=DAY).contains(&duration),
            "an experiment lasts from a second to a day"
        );
        let name = order.name.unwrap_or_else(|| match &scenarios[..] {
            [only] => only.name.clone(),
            all => format!("{} and {} more", all[0].name, all.len() - 1),
        });
        let is_plain = name.len() <= LONGEST_NAME && !name.contains(char::is_control);
        ensure!(
            is_plain,
            "an experiment's name is one line of at most {LONGEST_NAME} bytes"
        );
        Ok(Experiment {
            id: format!("{:08x}", fastrand::u32(..)),
            name,
            env,
            by: order.by.unwrap_or("the schedule".into()),
            seed: order.seed.or(base.seed).unwrap_or_else(super::fresh_seed),
            is_drill: order.drill || base.drill,
            started: now,
            ends: now + duration,
            stopped_by: None,
            scenarios,
        })
    }
}
