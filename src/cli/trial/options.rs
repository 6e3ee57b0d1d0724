//! The options that several trial commands share.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::trial::{Mode, Persistence, Plan, Scores, Subject, Suite, Trial, TrialHistory, Zone};
use crate::wire::llm::{Model, Provider};
use crate::yaml::read_text;

#[derive(clap::Args)]
pub(crate) struct Storage {
    /// The folder that keeps the runs
    #[arg(long, value_name = "DIR", default_value = ".shapewatch")]
    data: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Storage {
    pub(crate) fn history(&self) -> TrialHistory {
        TrialHistory::in_folder(&self.data)
    }
}

#[derive(clap::Args)]
pub(crate) struct SuitePath {
    /// A YAML file or folder with your own tools and tasks [default: trials/, if it exists]
    #[arg(long, value_name = "PATH")]
    suite: Option<PathBuf>,
}

impl SuitePath {
    pub(crate) fn load(&self) -> Result<Suite> {
        if let Some(path) = &self.suite {
            ensure!(path.exists(), "there is no {}", path.display());
            let is_blank = read_text(path).is_ok_and(|text| text.trim().is_empty());
            ensure!(!is_blank, "{} is empty", path.display());
        }
        Ok(Suite::load(
            self.suite.as_deref().unwrap_or(Suite::FOLDER.as_ref()),
        )?)
    }
}

/// `provider/model`.
#[derive(Clone)]
pub(crate) struct Named(pub Provider, pub String);

impl FromStr for Named {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/').filter(|(_, model)| !model.is_empty());
        let named = parts.and_then(|(provider, model)| {
            Some(Self(Provider::from_str(provider, true).ok()?, model.into()))
        });
        let providers = Provider::ALL.map(|it| it.to_string()).join(", ");
        named.ok_or(format!(
            "write PROVIDER/MODEL, where PROVIDER is one of {providers}"
        ))
    }
}

/// One mode, or a word for several.
fn modes(word: &str) -> Result<Vec<Mode>, String> {
    let all = Mode::value_variants();
    let is_drift = |mode: &Mode| !Mode::STANDARD.contains(mode);
    let word = word.trim().replace('-', "_");
    Ok(match &*word {
        "all" => all.to_vec(),
        "standard" => Mode::STANDARD.to_vec(),
        "drift" => all.iter().copied().filter(is_drift).collect(),
        _ => vec![Mode::from_str(&word, true).map_err(|_| {
            let names: Vec<_> = all.iter().map(Mode::to_string).collect();
            format!("use standard, drift, all, or some of: {}", names.join(", "))
        })?],
    })
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cases")]
pub(crate) struct Setup {
    #[command(flatten)]
    suite: SuitePath,
    /// Only these tasks, with `*` as a wildcard
    #[arg(long, alias = "task", value_name = "IDS", value_delimiter = ',')]
    tasks: Vec<String>,
    /// `standard` (none, timeout, wrong_answer, malformed_json, silent_failure), `drift`
    /// (envelope, rename, remove and more), `all`, or single modes
    #[arg(long, alias = "mode", value_delimiter = ',', value_parser = modes, default_value = "standard")]
    modes: Vec<std::vec::Vec<Mode>>,
    /// Whether a fault is still there on a retry
    #[arg(long, value_enum, default_value_t)]
    faults: Persistence,
    /// The same seed gives the same faults
    #[arg(long, default_value_t = Plan::default().seed)]
    seed: u64,
    /// Run every case this often, for narrower intervals
    #[arg(long, value_name = "N", default_value_t = 1)]
    repeat: usize,
    /// The most turns that a model gets for one case
    #[arg(long, value_name = "N", default_value_t = Trial::MAX_STEPS as u8, value_parser = clap::value_parser!(u8).range(1..))]
    max_steps: u8,
    /// How many cases run at once
    #[arg(long, value_name = "N", default_value_t = Trial::CONCURRENCY as u8, value_parser = clap::value_parser!(u8).range(1..))]
    concurrency: u8,
    /// The model that decides what was noticed [default: plain rules]
    #[arg(long, value_name = "PROVIDER/MODEL")]
    judge: Option<Named>,
    /// A server to use instead of the judge's provider's own
    #[arg(long, value_name = "URL", requires = "judge")]
    judge_base_url: Option<String>,
    /// A note for the history
    #[arg(short, long)]
    label: Option<String>,
}

impl Setup {
    pub(crate) fn trial(&self, subject: Subject) -> Result<Trial> {
        let plan = Plan {
            seed: self.seed,
            modes: self.modes.concat(),
            only: self.tasks.clone(),
            faults: self.faults,
            repeat: self.repeat,
        };
        let judge = |Named(provider, name): &Named| {
            Model::from_env(*provider, name, self.judge_base_url.as_deref(), None)
        };
        Ok(Trial {
            subject,
            cases: self.suite.load()?.cases(&plan)?,
            label: self.label.clone(),
            judge: self.judge.as_ref().map(judge).transpose()?,
            max_steps: self.max_steps.into(),
            concurrency: self.concurrency.into(),
        })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Thresholds (one that is missed exits 1)")]
pub(crate) struct Thresholds {
    #[arg(long, value_name = "ZONE")]
    min_zone: Option<Zone>,
    /// From 0 to 100
    #[arg(long, value_name = "SCORE", value_parser = up_to::<100>)]
    min_health: Option<f64>,
    /// This and the rest are shares from 0 to 1
    #[arg(long, value_name = "SHARE", value_parser = up_to::<1>)]
    min_completion: Option<f64>,
    #[arg(long, value_name = "SHARE", value_parser = up_to::<1>)]
    min_detection: Option<f64>,
    #[arg(long, value_name = "SHARE", value_parser = up_to::<1>)]
    min_correctness: Option<f64>,
    #[arg(long, value_name = "SHARE", value_parser = up_to::<1>)]
    max_silent_failure: Option<f64>,
    #[arg(long, value_name = "SHARE", value_parser = up_to::<1>)]
    max_false_alarms: Option<f64>,
    /// Also write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

fn up_to<const MOST: u8>(text: &str) -> Result<f64, String> {
    let number = text
        .parse()
        .ok()
        .filter(|it| (0.0..=MOST.into()).contains(it));
    number.ok_or(format!("write a number from 0 to {MOST}"))
}

impl Thresholds {
    /// A sentence for each that `scores` miss.
    pub(crate) fn missed(&self, scores: &Scores) -> Vec<String> {
        let limits = [
            ("health", self.min_health, "below"),
            ("completion", self.min_completion, "below"),
            ("detection", self.min_detection, "below"),
            ("correctness", self.min_correctness, "below"),
            ("silent_failure", self.max_silent_failure, "above"),
            ("false_alarms", self.max_false_alarms, "above"),
        ];
        let missed = limits.into_iter().filter_map(|(name, limit, side)| {
            let limit = limit?;
            let Some((value, _)) = scores.of_metric(name) else {
                return Some(format!("no case measured {name}"));
            };
            let is_past = if side == "below" {
                value < limit
            } else {
                value > limit
            };
            is_past.then(|| format!("{name} is {value:.3}, {side} {limit}"))
        });
        let zone = self.min_zone.filter(|&least| scores.zone < least);
        missed
            .chain(zone.map(|least| format!("the zone is {}, not {least}", scores.zone)))
            .collect()
    }
}
