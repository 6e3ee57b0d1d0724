//! `trial run` and `trial compare`.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::FutureExt;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::options::{Named, Setup, Storage, Thresholds};
use super::{kept, print};
use crate::cli::junit::{self, Case, Problem};
use crate::cli::{Exit, Outcome, output};
use crate::trial::{AgentCommand, Comparison, Kept, Report, Subject, Summary, Trial};
use crate::wire::llm::{Api, Model, Provider};
use crate::wire::process::interruption;

/// How often a log, which has no progress bar, hears of the provider's trouble.
const TROUBLE_GAP: Duration = Duration::from_secs(30);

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
    /// The wire format, if not the usual one: chat, responses, anthropic, gemini or interactions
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
    verdict(&[&kept.run.summary], &args.thresholds)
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
    let exit = verdict(&[&a.run.summary, &b.run.summary], &args.thresholds)?;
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
        let style =
            ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} cases, {wide_msg}")?;
        let bar = ProgressBar::new(trial.cases.len() as u64).with_style(style);
        let bar = self.bars.add(
            bar.with_prefix(trial.subject.to_string())
                .with_message("0 tokens"),
        );
        bar.tick();
        let (mut logged, mut failed, mut warned) = (0, 0, None::<Instant>);
        let progress = |run: &Summary| {
            let Summary {
                subject, planned, ..
            } = run;
            let (done, trouble) = (run.scored + run.errors, run.trouble.words());
            let tokens = format!("{} tokens", run.usage.total() + run.judge_usage.total());
            bar.set_message(
                trouble
                    .iter()
                    .fold(tokens.clone(), |line, it| format!("{line}; {it}")),
            );
            bar.set_position(done as u64);
            if !bar.is_hidden() {
                return;
            }
            // A log gets a line for each fifth.
            if done >= logged + planned.div_ceil(5).max(5) {
                logged = done;
                tracing::info!("{subject}: {done}/{planned} cases, {tokens}");
            }
            let is_news = run.trouble.waiting.is_some() || run.trouble.failed_requests > failed;
            if let Some(trouble) =
                trouble.filter(|_| is_news && warned.is_none_or(|it| it.elapsed() > TROUBLE_GAP))
            {
                (warned, failed) = (Some(Instant::now()), run.trouble.failed_requests);
                tracing::warn!("{subject}: {trouble}");
            }
        };
        let kept = history.run(id, trial, &self.stop, progress).await;
        bar.finish_and_clear();
        Ok(kept)
    }
}

/// A run with no scores is an error, so that CI cannot pass on an outage.
fn verdict(runs: &[&Summary], thresholds: &Thresholds) -> Outcome {
    let case = |run: &&Summary| Case {
        name: run.subject.clone(),
        class: format!("trial (seed {})", run.seed),
        seconds: run.updated.since(run.started).as_secs_f64(),
        problem: match run.scores().map(|it| thresholds.missed(it)) {
            Err(why) => Some((
                Problem::Error,
                vec![format!("{}, since {why}", run.outcome)],
            )),
            Ok(missed) => (!missed.is_empty()).then_some((Problem::Failure, missed)),
        },
    };
    let cases: Vec<_> = runs.iter().map(case).collect();
    if let Some(file) = &thresholds.junit {
        junit::write(file, "shapewatch trial", &cases)?;
    }
    for Case { name, problem, .. } in &cases {
        match problem {
            Some((Problem::Error, why)) => bail!("{name} is {}", why.concat()),
            Some((Problem::Failure, missed)) => {
                tracing::warn!("{name} misses a threshold: {}", missed.join("; "))
            }
            None => {}
        }
    }
    Ok(Exit::finding_if(
        cases.iter().any(|it| it.problem.is_some()),
    ))
}
