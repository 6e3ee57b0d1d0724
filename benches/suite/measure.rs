//! CPU time, medians of interleaved rounds, and the rows of the table.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const ROUNDS: usize = 7;

pub struct Row {
    what: String,
    measured: String,
    against: String,
    result: f64,
    unit: &'static str,
    target: String,
}

/// The median cost of each side for one item, and the median of their ratios.
pub struct Comparison {
    pub ours: Duration,
    pub theirs: Duration,
    pub ratio: f64,
}

impl Row {
    /// Our cost as a multiple of `against`'s.
    pub fn ratio(what: impl Into<String>, against: &str, comparison: Comparison) -> Self {
        Self {
            measured: format!("{:.2?}", comparison.ours),
            against: format!("{against}, {:.2?}", comparison.theirs),
            ..Self::figure(what, comparison.ratio, "×")
        }
    }

    /// A figure with nothing beside it, such as a size. `unit` follows it directly.
    pub fn figure(what: impl Into<String>, result: f64, unit: &'static str) -> Self {
        Self {
            what: what.into(),
            measured: String::new(),
            against: String::new(),
            result,
            unit,
            target: String::new(),
        }
    }

    pub fn at_most(self, limit: f64) -> Self {
        let is_met = self.result <= limit;
        self.with_target("≤", limit, is_met)
    }

    pub fn at_least(self, limit: f64) -> Self {
        let is_met = self.result >= limit;
        self.with_target("≥", limit, is_met)
    }

    fn with_target(self, sign: &str, limit: f64, is_met: bool) -> Self {
        let verdict = if is_met { "" } else { ", **missed**" };
        Self {
            target: format!("{sign} {limit}{}{verdict}", self.unit),
            ..self
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            what,
            measured,
            against,
            result,
            unit,
            target,
        } = self;
        let digits = if *result < 10.0 { 2 } else { 0 };
        write!(
            f,
            "| {what} | {measured} | {against} | {result:.digits$}{unit} | {target} |"
        )
    }
}

/// Runs both sides in turn, so that a noisy moment hits both. Each returns its cost for one item.
pub fn compare(
    mut ours: impl FnMut() -> Result<Duration>,
    mut theirs: impl FnMut() -> Result<Duration>,
) -> Result<Comparison> {
    let rounds = (0..ROUNDS)
        .map(|_| Ok([ours()?, theirs()?].map(|cost| cost.as_secs_f64())))
        .collect::<Result<Vec<_>>>()?;
    let side =
        |side: usize| Duration::from_secs_f64(median(rounds.iter().map(|round| round[side])));
    Ok(Comparison {
        ours: side(0),
        theirs: side(1),
        ratio: median(rounds.iter().map(|[ours, theirs]| ours / theirs)),
    })
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The binary under test. `SHAPEWATCH_BINARY` names another, as to compare two builds.
pub fn binary() -> PathBuf {
    std::env::var_os("SHAPEWATCH_BINARY")
        .map_or(env!("CARGO_BIN_EXE_shapewatch").into(), PathBuf::from)
}

/// The CPU time that this process spends on `work`.
pub fn cpu_of(work: impl FnOnce()) -> Result<Duration> {
    let before = cpu_so_far(UsageWho::RUSAGE_SELF)?;
    work();
    Ok(cpu_so_far(UsageWho::RUSAGE_SELF)? - before)
}

/// The CPU time of a whole run of `command`, its start and its system calls included.
pub fn cpu_of_command(command: &mut Command) -> Result<Duration> {
    let before = cpu_so_far(UsageWho::RUSAGE_CHILDREN)?;
    let status = command.stdout(Stdio::null()).status()?;
    ensure!(
        matches!(status.code(), Some(0 | 1)),
        "{command:?} ended with {status}"
    );
    Ok(cpu_so_far(UsageWho::RUSAGE_CHILDREN)? - before)
}

fn cpu_so_far(who: UsageWho) -> Result<Duration> {
    let usage = getrusage(who)?;
    Ok(Duration::from_micros(
        (usage.user_time() + usage.system_time())
            .num_microseconds()
            .try_into()?,
    ))
}
