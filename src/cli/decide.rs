//! `accept` and `retire`: the two ends of a migration.

use std::fmt::Display;
use std::io;

use super::client::{Person, Remote};
use super::output::{self, BOLD, WARN, count, paint, say};
use super::{Exit, Outcome};
use crate::api::decisions::{self, Receipt};
use crate::drift::Change;
use crate::incident::{Event, Pick, ProbeOutcome};

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The tool. `accept` also takes a pattern with `*`, or a group
    tool: String,
    /// [default: the daemon's environment, else the tool's only one]
    #[arg(long)]
    env: Option<String>,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    person: Person,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
pub(crate) struct Accept {
    /// Only the change at this path, as in '$.quantity'. May be repeated
    #[arg(long, value_name = "PATH")]
    only: Vec<Pick>,
    /// Take back what was accepted
    #[arg(long)]
    undo: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct Retire {
    #[command(flatten)]
    target: Target,
    /// Only the old side that this shape has. Its first digits are enough: see `status TOOL`
    fingerprint: Option<String>,
}

pub(crate) fn accept(
    Accept {
        only,
        undo,
        dry_run,
        target,
    }: Accept,
) -> Outcome {
    let (verb, effect) = match (undo, dry_run) {
        (false, false) => ("Accepted", "Old and new responses may now come in any mix."),
        (true, false) => ("Took back", "The new side alerts again."),
        (false, true) => ("Would accept", "Nothing was changed."),
        (true, true) => ("Would take back", "Nothing was changed."),
    };
    let (env, by) = (target.env.clone(), Some(target.person.by.clone()));
    let request = decisions::Accept {
        env,
        by,
        only,
        undo,
        dry_run,
    };
    target.decide("accept", &request, verb, effect)
}

pub(crate) fn retire(
    Retire {
        target,
        fingerprint,
    }: Retire,
) -> Outcome {
    let (env, by) = (target.env.clone(), Some(target.person.by.clone()));
    let request = decisions::Retire {
        env,
        by,
        fingerprint,
    };
    target.decide(
        "retire",
        &request,
        "Retired the old side of",
        "Its return is now an alert.",
    )
}

impl Target {
    fn decide(
        &self,
        route: &str,
        request: &impl serde::Serialize,
        verb: &str,
        effect: &str,
    ) -> Outcome {
        super::block_on(async {
            let mut receipt: Receipt = self
                .remote
                .post(&["v1", "tools", &self.tool, route], request)
                .await?;
            if self.json {
                output::json(&receipt)?;
                return Ok(Exit::Fine);
            }
            let others = std::mem::take(&mut receipt.others);
            for receipt in [receipt].into_iter().chain(others) {
                tell(receipt, verb, effect)?;
            }
            Ok(Exit::Fine)
        })
    }
}

fn tell(receipt: Receipt, verb: &str, effect: &str) -> io::Result<()> {
    let Receipt {
        tool,
        env,
        changes,
        open,
        ..
    } = receipt;
    let number = count(changes.len(), "change");
    say(paint(
        BOLD,
        format_args!("{verb} {number} of {tool} ({env}):"),
    ))?;
    list(&changes)?;
    say(effect)?;
    let reasons = open.map(|incident| other_reasons(&incident, &changes));
    if let Some(reasons) = reasons.filter(|reasons| !reasons.is_empty()) {
        say(paint(WARN, "\nThe incident stays open:"))?;
        list(&reasons)?;
    }
    Ok(())
}

/// What would keep an incident open even without the `decided` changes.
fn other_reasons(incident: &Event, decided: &[Change]) -> Vec<String> {
    let changes = incident
        .changes
        .iter()
        .filter(|change| !decided.contains(change));
    let probes = incident.probes.iter().filter_map(|probe| {
        let trouble = match probe.outcome {
            ProbeOutcome::Passed => return None,
            ProbeOutcome::Failed => "fails: list both variants under its `any_of`",
            ProbeOutcome::Unreachable => "gets no answer",
        };
        Some(format!("the probe {} {trouble}", probe.name))
    });
    changes.map(Change::to_string).chain(probes).collect()
}

fn list(items: &[impl Display]) -> io::Result<()> {
    items
        .iter()
        .try_for_each(|item| say(format_args!("  • {item}")))
}
