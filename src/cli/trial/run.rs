//! `trial run` and `trial compare`.

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::FutureExt;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::options::{Named, Setup, Storage, Thresholds};
use super::{kept, print};
use crate::cli::{Exit, Outcome, output};
use crate::trial::{AgentCommand, Comparison, Kept, Report, Standing, Subject, Summary, Trial};
use crate::wire::llm::{Api, Model, Provider};
use crate::wire::process::interruption;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Its key is read from its usual variable, where commas separate several
    #[arg(
        long,
        required_unless_present = "command",
        requires = "model",
        ignore_case = true
    )]
    provider: Option<Provider>,
    /// The model's name, as its provider spells it
    #[arg(long, requires = "provider")]
    model: Option<String>,
    /// A server to use instead of the provider's own. With openai, it is spoken to in chat completions
    #[arg(long, value_name = "URL", requires = "provider")]
    base_url: Option<String>,
    /// The wire format, if not the usual one: chat, responses, anthropic or gemini
    #[arg(long, requires = "provider", hide_possible_values = true)]
    api: Option<Api>,
    /// Your own agent, in place of a model. It gets the prompt on standard input and an MCP
    /// server at SHAPEWATCH_MCP_URL, and prints its answer
    #[arg(last = true, conflicts_with = "provider")]
    command: Vec<String>,
    /// How long your agent may take for one case
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    thresholds: Thresholds,
}

#[derive(clap::Args)]
pub(crate) struct CompareArgs {
    /// PROVIDER/MODEL, or the id of an earlier run
    a: String,
    /// The same for the other side
    b: String,
    /// A server to use instead of the first provider's own
    #[arg(long, value_name = "URL")]
    base_url_a: Option<String>,
    /// A server to use instead of the second provider's own
    #[arg(long, value_name = "URL")]
    base_url_b: Option<String>,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    thresholds: Thresholds,
}

pub(crate) async fn one(args: Args) -> Outcome {
    let subject = match (args.provider.zip(args.model), args.command.split_first()) {
        (Some((provider, name)), _) => {
            Model::from_env(provider, &name, args.base_url.as_deref(), args.api)?.into()
        }
        (None, Some((program, arguments))) => Subject::Command(AgentCommand {
            program: program.clone(),
            arguments: arguments.into(),
            timeout: args.timeout,
        }),
        (None, None) => bail!("name a --provider and a --model, or a command after `--`"),
    };
    let trial = args.setup.trial(subject)?;
    let kept = Runner::new(&args.storage)?.run(&trial).await?;
    match args.storage.json {
        true => output::json(&kept)?,
        false => print::report(&kept)?,
    }
    verdict(&[&kept.run], &args.thresholds)
}

pub(crate) async fn two(args: CompareArgs) -> Outcome {
    let plan = async |side: &str, base_url: &Option<String>| -> Result<Side> {
        if let Ok(id) = side.parse() {
            return Ok(Side::Earlier(kept(&args.storage, id).await?));
        }
        let Named(provider, name) = side.parse().map_err(anyhow::Error::msg)?;
        let model = Model::from_env(provider, &name, base_url.as_deref(), None)?;
        Ok(Side::New(args.setup.trial(model.into())?))
    };
    // Both are checked before either costs anything.
    let (a, b) = (
        plan(&args.a, &args.base_url_a).await?,
        plan(&args.b, &args.base_url_b).await?,
    );
    let runner = Runner::new(&args.storage)?;
    let finish = async |side| match side {
        Side::Earlier(kept) => Ok(kept),
        Side::New(trial) => runner.run(&trial).await,
    };
    let (a, b) = tokio::try_join!(finish(a), finish(b))?;
    let comparison = Comparison::of(&a.run, &b.run);
    match &comparison {
        Ok(comparison) if args.storage.json => output::json(comparison)?,
        Ok(comparison) => print::comparison(comparison, [a.id, b.id])?,
        Err(_) => {}
    }
    let exit = verdict(&[&a.run, &b.run], &args.thresholds)?;
    comparison.map(|_| exit)
}

enum Side {
    Earlier(Kept<Report>),
    New(Trial),
}

/// Runs trials with a progress bar each, until SIGINT or SIGTERM.
struct Runner<'a> {
    storage: &'a Storage,
    bars: MultiProgress,
    stop: CancellationToken,
}

impl<'a> Runner<'a> {
    fn new(storage: &'a Storage) -> Result<Self> {
        let stop = CancellationToken::new();
        let cancel = stop.clone();
        tokio::spawn(interruption()?.map(move |()| cancel.cancel()));
        Ok(Self {
            storage,
            bars: MultiProgress::new(),
            stop,
        })
    }

    async fn run(&self, trial: &Trial) -> Result<Kept<Report>> {
        let history = self.storage.history();
        let id = history.begin(trial).await?;
        let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} cases, {msg}")?;
        let bar = ProgressBar::new(trial.cases.len() as u64).with_style(style);
        let bar = self.bars.add(
            bar.with_prefix(trial.subject.to_string())
                .with_message("0 tokens"),
        );
        bar.tick();
        let progress = |run: &Summary| {
            let (done, tokens) = (
                run.scored + run.errors,
                run.usage.total() + run.judge_usage.total(),
            );
            bar.set_message(format!("{tokens} tokens"));
            bar.set_position(done as u64);
            // A log gets a line for each fifth.
            if bar.is_hidden() && done.is_multiple_of(run.planned.div_ceil(5).max(5)) {
                tracing::info!(
                    "{}: {done}/{} cases, {tokens} tokens",
                    run.subject,
                    run.planned
                );
            }
        };
        let kept = history.run(id, trial, &self.stop, progress).await;
        bar.finish_and_clear();
        Ok(kept)
    }
}

/// A run that is too incomplete to judge is an error, so that CI cannot pass on an outage.
fn verdict(reports: &[&Report], thresholds: &Thresholds) -> Outcome {
    let mut exit = Exit::Fine;
    for Report { summary, cases } in reports {
        let Summary {
            subject,
            scored,
            planned,
            errors,
            ..
        } = summary;
        let scores = match summary.standing() {
            Standing::Judged(scores) => scores,
            Standing::Running => bail!("{subject} is still running"),
            Standing::Stopped => {
                let cause = summary.stopped.as_deref().unwrap_or_default();
                bail!("{subject} stopped with {scored} of {planned} cases scored: {cause}")
            }
            Standing::Incomplete => {
                let first = cases.iter().find_map(|case| case.error.as_deref());
                let first = first.unwrap_or_default();
                bail!("{errors} of {planned} cases of {subject} are not scored: {first}")
            }
        };
        for missed in thresholds.missed(scores) {
            tracing::warn!("{subject} misses a threshold: {missed}");
            exit = Exit::Finding;
        }
    }
    Ok(exit)
}
