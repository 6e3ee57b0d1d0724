//! `chaos sweep`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use indicatif::{ProgressBar, ProgressStyle};

use super::run::Subject;
use super::{project, show};
use crate::chaos::sweep::{Finding, Stage, Sweep, Swept};
use crate::chaos::{self, Dependence, FieldMap};
use crate::cli::junit::{self, Case, Problem};
use crate::cli::output::{self, BAD, DIM, GOOD, WARN, paint};
use crate::cli::{Exit, Outcome};
use crate::fault::Kind;
use crate::wire::process::interruption;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Break each field in these ways too, besides removing it
    #[arg(long, value_delimiter = ',', value_name = "WAYS")]
    also: Vec<Way>,
    /// How many runs at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The most runs with a broken field
    #[arg(long, value_name = "N", default_value_t = 200)]
    max_runs: usize,
    /// Start no run after this long, as in 5m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    budget: Option<Duration>,
    /// Where to write a probe for the fields that matter
    #[arg(
        long,
        value_name = "FILE",
        default_value = ".agentbreak/sweep-probes.yaml"
    )]
    probe: PathBuf,
    #[command(flatten)]
    subject: Subject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Way {
    Null,
    Retype,
}

#[derive(serde::Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    map: &'a FieldMap,
    probe: Option<&'a PathBuf>,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let subject = &args.subject;
    let style = ProgressStyle::with_template("{spinner} {msg} {bar:30} {pos}/{len} {elapsed}")?;
    let progress = ProgressBar::new(0).with_style(style);
    progress.enable_steady_tick(Duration::from_millis(120));
    let bar = progress.clone();
    let kind = |way: &Way| match way {
        Way::Null => Kind::Null,
        Way::Retype => Kind::Retype,
    };
    let sweep = Sweep {
        setup: subject.setup()?.into(),
        agent: subject.agent(),
        also: args.also.iter().map(kind).collect(),
        jobs: args
            .jobs
            .or(std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get),
        max_runs: args.max_runs,
        budget: args.budget,
        progress: Box::new(move |stage| advance(&bar, stage)),
    };
    let swept = tokio::select! {
        biased;
        () = interruption()? => bail!("interrupted"),
        swept = sweep.run() => swept,
    };
    progress.finish_and_clear();
    let Swept { map, probes } = swept?;
    let probe = probes
        .map(|yaml| project::write(&args.probe, &yaml).map(|()| &args.probe))
        .transpose()?;
    match subject.json {
        true => output::json(&Printed { map: &map, probe })?,
        false => print(&map, probe)?,
    }
    if let Some(file) = &subject.junit {
        junit::write(
            file,
            "shapewatch sweep",
            &map.fields.iter().map(case).collect::<Vec<_>>(),
        )?;
    }
    let (outcome, reason) = (map.outcome, map.reason.clone());
    subject.publish(None, None, Some(map)).await?;
    if outcome == chaos::Outcome::Inconclusive {
        bail!(
            "the sweep is inconclusive: {reason}\n  fix: see why beside each field; \
             --max-runs and --budget allow more runs"
        );
    }
    Ok(Exit::finding_if(outcome == chaos::Outcome::Fail))
}

fn advance(bar: &ProgressBar, stage: Stage) {
    match stage {
        Stage::Recording => bar.set_message("recording a clean run"),
        Stage::Confirming => bar.set_message("confirming it against the recording"),
        Stage::Breaking(fields) => {
            bar.set_length(fields as u64);
            bar.set_message("breaking fields");
        }
        Stage::FieldJudged => bar.inc(1),
    }
}

fn print(map: &FieldMap, probe: Option<&PathBuf>) -> std::io::Result<()> {
    let row = |it: &Finding| {
        let style = match it.verdict {
            Dependence::SilentlyWrong => BAD,
            Dependence::FailedLoudly => GOOD,
            Dependence::Unaffected => DIM,
            Dependence::Untested => WARN,
        };
        [
            paint(style, it.verdict),
            it.tool.escape_debug().to_string(),
            it.path.to_string(),
            it.how.clone(),
        ]
    };
    output::table(
        ["VERDICT", "TOOL", "FIELD", "HOW"],
        map.worst_first().into_iter().map(row),
    )?;
    let outcome = show::outcome(map.outcome);
    output::say(format!("\n{outcome}  {}, in {} runs", map.reason, map.runs))?;
    probe.map_or(Ok(()), |it| {
        output::say(format!(
            "A probe for the fields that matter is in {}",
            it.display()
        ))
    })
}

fn case(field: &Finding) -> Case {
    let problem = match field.verdict {
        Dependence::SilentlyWrong => Some(Problem::Failure),
        Dependence::Untested => Some(Problem::Error),
        _ => None,
    };
    Case {
        name: field.path.to_string(),
        class: field.tool.clone(),
        seconds: 0.0,
        problem: problem.map(|it| (it, vec![format!("{}: {}", field.verdict, field.how)])),
    }
}
