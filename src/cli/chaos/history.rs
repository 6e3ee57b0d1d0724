//! `chaos history`, which also reads the runs that AgentBreak recorded.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::project::ConfigFile;
use crate::chaos::history::{self, Figure, Figures};
use crate::cli::{Exit, Outcome, output};
use crate::store::runs::{CHAOS, RunArchive, SavedRun};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// How many runs to list
    #[arg(short = 'n', long, default_value_t = 10)]
    limit: u32,
    #[command(flatten)]
    config: ConfigFile,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print one run as JSON
    Show { id: i64 },
    /// Set two runs' figures side by side
    Compare { a: i64, b: i64 },
}

pub(crate) fn run(args: Args) -> Outcome {
    let file = args.config.read(false)?.value.history.db_path;
    let history = file.exists().then(|| RunArchive::open(&file)).transpose()?;
    let find = |id| -> Result<SavedRun> {
        let run = history.as_ref().map(|it| it.get(CHAOS, id)).transpose()?;
        run.flatten()
            .map(history::restated)
            .with_context(|| format!("there is no run {id} in {}", file.display()))
    };
    match args.command {
        Some(Command::Show { id }) => output::json(&find(id)?)?,
        Some(Command::Compare { a, b }) => compare(&find(a)?, &find(b)?, args.json)?,
        None => {
            let runs = history
                .as_ref()
                .map(|it| it.list(CHAOS, args.limit))
                .transpose()?;
            let runs: Vec<_> = runs.into_iter().flatten().map(history::restated).collect();
            list(&runs, args.json)?;
        }
    }
    Ok(Exit::Fine)
}

fn cell(figure: Option<Figure>) -> String {
    match figure {
        Some(Figure::Number(number)) => number.to_string(),
        Some(Figure::Word(word)) => word,
        None => "-".into(),
    }
}

fn list(runs: &[SavedRun], as_json: bool) -> std::io::Result<()> {
    if as_json {
        return output::json(&json!({"runs": runs}));
    }
    if runs.is_empty() {
        return output::say(
            "No runs yet. They are kept with `history: {enabled: true}` in application.yaml.",
        );
    }
    let row = |run: &SavedRun| {
        let figures = Figures::of(run);
        [
            run.id.to_string(),
            run.at().to_string(),
            cell(figures.resilience_score),
            cell(figures.run_outcome),
            cell(figures.requests_seen),
            cell(figures.injected_faults),
            cell(run.report["seed"].as_number().cloned().map(Figure::Number)),
            run.label.clone().unwrap_or_default(),
        ]
    };
    output::table(
        [
            "ID", "TIME", "SCORE", "OUTCOME", "REQUESTS", "FAULTS", "SEED", "LABEL",
        ],
        runs.iter().map(row),
    )?;
    say_why_inconclusive(runs)
}

fn say_why_inconclusive<'a>(runs: impl IntoIterator<Item = &'a SavedRun>) -> std::io::Result<()> {
    runs.into_iter()
        .try_for_each(|run| match run.report["inconclusive"].as_str() {
            Some(why) => output::say(format!("Run {} is inconclusive: {why}", run.id)),
            None => Ok(()),
        })
}

fn compare(a: &SavedRun, b: &SavedRun, as_json: bool) -> std::io::Result<()> {
    let figures = history::compare(a, b).into_iter();
    if as_json {
        let figures = figures.map(|it| (it.name.clone(), json!(it)));
        return output::json(
            &json!({"a": a.id, "b": b.id, "figures": Value::Object(figures.collect())}),
        );
    }
    let change = |delta: Option<i64>| {
        delta
            .filter(|&it| it != 0)
            .map(|it| format!("{it:+}"))
            .unwrap_or_default()
    };
    let rows = figures.map(|it| [it.name, cell(it.a), cell(it.b), change(it.delta)]);
    output::table(
        [
            "",
            &format!("RUN {}", a.id),
            &format!("RUN {}", b.id),
            "CHANGE",
        ],
        rows,
    )?;
    say_why_inconclusive([a, b])
}
