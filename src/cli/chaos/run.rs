//! `chaos run` and `chaos serve`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::project::{Files, Scenarios};
use super::show;
use crate::chaos::agent::{Agent, Echo};
use crate::chaos::files::FOLDER;
use crate::chaos::{self, Coverage, FieldMap, Overall, Published, Report, Session, Setup};
use crate::cli::client::Remote;
use crate::cli::junit::{self, Case, Problem};
use crate::cli::{Exit, Outcome, output};
use crate::fault::Plan;
use crate::wire::process::interruption;

#[derive(clap::Args)]
pub(crate) struct Faults {
    #[command(flatten)]
    scenarios: Scenarios,
    /// Repeat the faults of the run that had this seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Log each call and its fault
    #[arg(short, long)]
    verbose: bool,
}

/// The command under test, and what is done with its result.
#[derive(clap::Args)]
pub(crate) struct Subject {
    #[command(flatten)]
    files: Files,
    /// A variable with a tool's base URL, which the command gets pointed at shapewatch instead
    #[arg(long, value_name = "NAME[=URL]")]
    upstream_env: Vec<String>,
    /// A shell command that reads the command's output, and exits 0 if the answer is right
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// The longest that the command may run, as in 90s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Print the report as JSON, and send the command's own output to standard error
    #[arg(long)]
    pub json: bool,
    /// Also write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// A name for this run in reports
    #[arg(short, long)]
    label: Option<String>,
    /// Send the result to the daemon, for its dashboard
    #[arg(long)]
    publish: bool,
    #[command(flatten)]
    remote: Remote,
    /// The agent's command
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    faults: Faults,
    /// Exit 1 if the score is below this
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=100))]
    min_score: u32,
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    faults: Faults,
    /// A name for this run in reports
    #[arg(short, long)]
    label: Option<String>,
    /// The address to listen on [default: `serve` in application.yaml, else 127.0.0.1:5005]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Also print the final report as JSON
    #[arg(long)]
    json: bool,
}

impl Faults {
    fn session(&self, setup: Setup) -> Result<Arc<Session>> {
        let plan = Plan::new(
            self.scenarios.read()?,
            self.seed.unwrap_or_else(chaos::fresh_seed),
        );
        Ok(Session::new(
            Setup {
                verbose: self.verbose,
                ..setup
            }
            .into(),
            plan,
            None,
        ))
    }
}

impl Subject {
    pub(crate) fn setup(&self) -> Result<Setup> {
        self.files.setup(false, &self.upstream_env)
    }

    pub(crate) fn agent(&self) -> Agent {
        Agent {
            command: self.command.clone(),
            check: self.check.clone(),
            timeout: self.timeout,
        }
    }

    pub(crate) async fn publish(
        &self,
        seed: Option<u64>,
        run: Option<Overall>,
        sweep: Option<FieldMap>,
    ) -> Result<()> {
        if self.publish {
            let report = Published {
                at: crate::wire::clock::now(),
                label: self.label.clone(),
                seed,
                run,
                sweep,
            };
            self.remote
                .post::<Published>(&["v1", "chaos", "reports"], &report)
                .await
                .context("cannot publish the report")?;
        }
        Ok(())
    }
}

pub(crate) async fn run(
    RunArgs {
        faults,
        min_score,
        subject,
    }: RunArgs,
) -> Outcome {
    let session = faults.session(subject.setup()?)?;
    let listening = session.listen("127.0.0.1:0").await?;
    let (agent, echo) = (
        subject.agent(),
        if subject.json {
            Echo::Stderr
        } else {
            Echo::Stdout
        },
    );
    let finished = tokio::select! {
        biased;
        () = interruption()? => bail!("interrupted, with seed {}", session.injector.plan.seed()),
        finished = agent.run(&listening.variables, echo) => finished?,
    };
    let report = Report::of(&session, subject.label.clone(), Some(&finished));
    match subject.json {
        true => output::json(&report)?,
        false => output::say(format!("\n{}", show::verdict(&report.overall, report.seed)))?,
    }
    let score = &report.overall.score;
    let is_low = score.resilience_score.is_some_and(|it| it < min_score);
    let has_failed = is_low || score.run_outcome == chaos::Outcome::Fail;
    if let Some(file) = &subject.junit {
        junit::write(file, "shapewatch chaos", &[case(&report, has_failed)])?;
    }
    if Path::new(FOLDER).is_dir() || session.history().is_some() {
        report.save(session.history().as_deref())?;
    }
    subject
        .publish(Some(report.seed), Some(report.overall.clone()), None)
        .await?;
    if is_low {
        writeln!(
            std::io::stderr(),
            "The score is below --min-score {min_score}."
        )?;
    }
    let Some(why) = &score.inconclusive else {
        return Ok(Exit::finding_if(has_failed));
    };
    let fix = match &report.overall.scenarios[..] {
        [] => "write some with `shapewatch chaos init`, or name a file with --scenarios",
        all if all.iter().all(Coverage::is_idle) => {
            "check each `target`, `match` and `path`; --verbose names the calls that came through"
        }
        _ => "make more calls, or give a scenario a `schedule` that fires more often",
    };
    bail!("the run is inconclusive: {why}\n  fix: {fix}")
}

fn case(report: &Report, has_failed: bool) -> Case {
    let score = &report.overall.score;
    let problem = (score.inconclusive.as_ref().map(|_| Problem::Error))
        .or(has_failed.then_some(Problem::Failure));
    let verdict = format!("{}: {}", score.run_outcome, score.basis());
    Case {
        name: "resilience".into(),
        class: format!("chaos (seed {})", report.seed),
        seconds: 0.0,
        problem: problem.map(|it| (it, [&[verdict][..], &score.reasons].concat())),
    }
}

pub(crate) async fn serve(args: Serve) -> Outcome {
    let setup = args.files.setup(true, &[])?;
    let (host, port) = (
        setup.application.serve.host.clone(),
        setup.application.serve.port,
    );
    let (session, interrupted) = (args.faults.session(setup)?, interruption()?);
    let listening = match &args.listen {
        Some(address) => session
            .listen(address)
            .await
            .with_context(|| format!("cannot listen on {address}")),
        None => session
            .listen((&*host, port))
            .await
            .with_context(|| format!("cannot listen on {host}:{port}")),
    }?;
    let (address, plan) = (listening.address, &session.injector.plan);
    if !address.ip().is_loopback() {
        tracing::warn!(
            "anyone who reaches {address} can use the upstreams' credentials and read recent requests"
        );
    }
    tracing::info!(
        "{} scenarios, seed {}; chaos proxy at http://{address}",
        plan.scenarios().len(),
        plan.seed()
    );
    interrupted.await;
    let report = Report::of(&session, args.label, None);
    let saved = report.save(session.history().as_deref());
    writeln!(
        anstream::stderr(),
        "\n{}",
        show::verdict(&report.overall, report.seed)
    )?;
    writeln!(std::io::stderr(), "The report is in {}", saved?.display())?;
    if args.json {
        output::json(&report)?;
    }
    Ok(Exit::Fine)
}
