//! `chaos history`, which also reads the runs that AgentBreak recorded.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::project::ConfigFile;
use crate::cli::{Exit, Outcome, output};
use crate::store::runs::{CHAOS, History, Run};

#[derive(clap::Args)]
pub struct Args {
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

const FIGURES: [&str; 9] = [
    "resilience_score",
    "run_outcome",
    "requests_seen",
    "injected_faults",
    "upstream_successes",
    "upstream_failures",
    "duplicate_requests",
    "suspected_loops",
    "fault_recoveries",
];

pub fn run(args: Args) -> Outcome {
    let file = args.config.read(false)?.value.history.db_path;
    let history = file.exists().then(|| History::open(&file)).transpose()?;
    let find = |id| -> Result<Run> {
        let run = history.as_ref().map(|it| it.get(CHAOS, id)).transpose()?;
        run.flatten()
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
            list(&runs.unwrap_or_default(), args.json)?;
        }
    }
    Ok(Exit::Fine)
}

fn cell(figure: &Value) -> String {
    match figure {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        figure => figure.to_string(),
    }
}

/// The whole run's scorecard, then each target's.
fn scorecards(run: &Run) -> [(&'static str, &Value); 5] {
    [
        ("overall", &run.report),
        ("llm", &run.scorecards["llm_scorecard"]),
        ("mcp", &run.scorecards["mcp_scorecard"]),
        ("rest", &run.report["rest"]),
        ("in_process", &run.report["in_process"]),
    ]
}

fn has_traffic(scorecard: &Value) -> bool {
    scorecard["requests_seen"].as_u64() > Some(0)
}

fn list(runs: &[Run], as_json: bool) -> std::io::Result<()> {
    if as_json {
        return output::json(&json!({"runs": runs}));
    }
    if runs.is_empty() {
        return output::say(
            "No runs yet. They are kept with `history: {enabled: true}` in application.yaml.",
        );
    }
    let row = |run: &Run| {
        let main = scorecards(run)
            .into_iter()
            .map(|(_, it)| it)
            .find(|it| has_traffic(it));
        let [score, outcome, requests, faults] =
            std::array::from_fn(|i| cell(&main.unwrap_or(&run.report)[FIGURES[i]]));
        let label = run.label.clone().unwrap_or_default();
        [
            run.id.to_string(),
            run.at().to_string(),
            score,
            outcome,
            requests,
            faults,
            cell(&run.report["seed"]),
            label,
        ]
    };
    output::table(
        [
            "ID", "TIME", "SCORE", "OUTCOME", "REQUESTS", "FAULTS", "SEED", "LABEL",
        ],
        runs.iter().map(row),
    )
}

fn compare(a: &Run, b: &Run, as_json: bool) -> std::io::Result<()> {
    let pairs = scorecards(a).into_iter().zip(scorecards(b));
    let pairs = pairs.filter(|((_, a), (_, b))| has_traffic(a) || has_traffic(b));
    let figures = pairs.flat_map(|((part, a), (_, b))| {
        FIGURES.map(|name| (format!("{part}.{name}"), &a[name], &b[name]))
    });
    let figures = figures.filter(|(_, a, b)| !(a.is_null() && b.is_null()));
    let figures =
        figures.map(|(name, a, b)| (name, a, b, a.as_i64().zip(b.as_i64()).map(|(a, b)| b - a)));
    if as_json {
        let figures =
            figures.map(|(name, a, b, delta)| (name, json!({"a": a, "b": b, "delta": delta})));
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
    let rows = figures.map(|(name, a, b, delta)| [name, cell(a), cell(b), change(delta)]);
    output::table(
        [
            "",
            &format!("RUN {}", a.id),
            &format!("RUN {}", b.id),
            "CHANGE",
        ],
        rows,
    )
}
