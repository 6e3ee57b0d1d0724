//! Trials, for a terminal.

use std::io;

use anstyle::Style;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::cli::output::{self, BAD, BOLD, DIM, GOOD, WARN, paint, say, table};
use crate::shape::time::SECOND;
use crate::trial::{
    CaseResult, Comparison, Entry, Kept, METRICS, Report, Scores, Standing, Suite, Summary, Task,
    Verdict, Zone, amount,
};

/// What models and users wrote must not steer the terminal.
fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn outcome(run: &Summary) -> String {
    let style = match run.outcome {
        Standing::Judged(Zone::Green) => GOOD,
        Standing::Judged(Zone::Red) => BAD,
        Standing::Judged(Zone::Amber) | Standing::Inconclusive => WARN,
        Standing::Running => DIM,
    };
    paint(style, run.outcome)
}

fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Silent => BAD,
        _ if verdict.is_good() => GOOD,
        _ => WARN,
    }
}

pub(crate) fn report(Kept { id, run }: &Kept<Report>) -> io::Result<()> {
    let Summary {
        subject,
        scored,
        planned,
        seed,
        usage,
        judge_usage,
        noticed_by,
        ..
    } = &run.summary;
    let subject = paint(BOLD, plain(subject));
    say(format!(
        "Run {id}: {subject}, {scored} of {planned} cases scored, seed {seed}\n"
    ))?;
    modes(&run.cases)?;
    match run.summary.scores() {
        Ok(found) => {
            scores(found)?;
            let why = match found.short_of_green().as_slice() {
                [] => String::new(),
                lacks => format!(". Green needs {}.", lacks.join(", and ")),
            };
            say(format!("\nZone: {}{why}", outcome(&run.summary)))?;
        }
        Err(why) => say(format!(
            "\nOutcome: {}, since {}",
            outcome(&run.summary),
            plain(why)
        ))?,
    }
    if let Some(trouble) = run.summary.trouble.words() {
        say(format!("Provider: {}", plain(&trouble)))?;
    }
    say(format!("\nWhat was noticed: {}.", plain(noticed_by)))?;
    for (whose, usage) in [("Tokens", usage), ("The judge's tokens", judge_usage)] {
        if usage.total() > 0 {
            say(format!(
                "{whose}: {} in, {} out.",
                usage.input_tokens, usage.output_tokens
            ))?;
        }
    }
    if let Some(error) = run.cases.iter().find_map(|case| case.error.as_ref()) {
        say(format!(
            "Not scored: {}. The first was a {}",
            run.summary.errors,
            plain(error)
        ))?;
    }
    let worst = run
        .cases
        .iter()
        .min_by_key(|it| (it.verdict() != Verdict::Silent, it.verdict().is_good()));
    worst.map_or(Ok(()), |case| {
        say(format!(
            "Transcripts: shapewatch trial show {id} {}",
            plain(&case.task)
        ))
    })
}

fn modes(cases: &[CaseResult]) -> io::Result<()> {
    let mut counts: IndexMap<_, IndexMap<_, usize>> = IndexMap::new();
    for case in cases {
        *counts
            .entry(case.mode)
            .or_default()
            .entry(case.verdict())
            .or_default() += 1;
    }
    let rows = counts.into_iter().map(|(mode, mut verdicts)| {
        verdicts.sort_keys();
        let words = verdicts
            .iter()
            .map(|(&it, count)| paint(style(it), format!("{count} {}", it.word())));
        [mode.to_string(), words.collect::<Vec<_>>().join(", ")]
    });
    table(["mode", "cases"], rows)
}

fn scores(scores: &Scores) -> io::Result<()> {
    let rows = METRICS.map(|metric| {
        let Some((value, it)) = scores.of_metric(metric) else {
            return [metric, "-", "-", "none"].map(String::from);
        };
        let [value, low, high] = [value, it.low, it.high].map(|it| amount(metric, it));
        let basis = it.count.map(|count| format!("{count} of {}", it.of));
        [
            metric.into(),
            value,
            format!("{low} to {high}"),
            basis.unwrap_or_default(),
        ]
    });
    say("")?;
    table(["metric", "score", "95% interval", "cases"], rows)
}

pub(crate) fn transcript(case: &CaseResult) -> io::Result<()> {
    let (mode, verdict) = (case.mode, case.verdict());
    let lasting = match (&case.faulty_reply, case.clears) {
        (None, _) => "",
        (_, true) => ", which clears on retry",
        (_, false) => ", which persists",
    };
    let title = paint(BOLD, format!("{} under {mode}{lasting}", plain(&case.task)));
    say(format!(
        "{title}: {} (the right answer is {})",
        paint(style(verdict), verdict.word()),
        case.expected
    ))?;
    let line = |style, who: &str, text: &str| {
        say(format!(
            "  {} {}",
            paint(style, format!("{who:<6}")),
            plain(text)
        ))
    };
    for entry in &case.transcript {
        match entry {
            Entry::User { text } => line(DIM, "user", text)?,
            Entry::Assistant { text } => line(DIM, "agent", text)?,
            Entry::Tool {
                name,
                arguments,
                reply,
                faulty,
            } => {
                line(DIM, "call", &format!("{name} {arguments}"))?;
                if *faulty {
                    line(WARN, "fault", reply)?
                } else {
                    line(DIM, "reply", reply)?
                }
            }
        }
    }
    case.unanswered
        .iter()
        .chain(&case.error)
        .try_for_each(|why| line(WARN, "end", why))?;
    say("")
}

pub(crate) fn comparison(comparison: &Comparison, ids: [i64; 2]) -> io::Result<()> {
    for ((side, run), id) in [("A", &comparison.a), ("B", &comparison.b)]
        .into_iter()
        .zip(ids)
    {
        let zone = outcome(run);
        let (subject, noticed_by) = (paint(BOLD, plain(&run.subject)), plain(&run.noticed_by));
        say(format!(
            "{side}: {subject}, run {id}, {zone} ({noticed_by})"
        ))?;
    }
    if let Some(why) = &comparison.inconclusive {
        return say(format!("The comparison is inconclusive: {}", plain(why)));
    }
    say(format!(
        "On {} cases with identical faults:\n",
        comparison.pairs
    ))?;
    let rows = comparison.differences.iter().map(|it| {
        let finding = it.winner().map_or(paint(DIM, "within the noise"), |side| {
            paint(BOLD, format!("{side} is better"))
        });
        let [a, b, gap] = [it.a, it.b, it.difference].map(|value| amount(it.metric, value));
        [
            it.metric.into(),
            a,
            b,
            gap,
            if it.p < 0.001 {
                "<0.001".into()
            } else {
                format!("{:.3}", it.p)
            },
            finding,
        ]
    });
    table(["metric", "A", "B", "A - B", "p", ""], rows)
}

pub(crate) fn history(runs: &[Kept<Summary>]) -> io::Result<()> {
    if runs.is_empty() {
        return say("No runs yet. Start one with `shapewatch trial run`.");
    }
    let rows = runs.iter().map(|Kept { id, run }| {
        let cell = |metric| {
            let found = run.scores.as_ref().and_then(|it| it.of_metric(metric));
            found.map_or("-".into(), |(value, _)| amount(metric, value))
        };
        [
            id.to_string(),
            run.started.floor(SECOND).to_string(),
            plain(&run.subject),
            run.seed.to_string(),
            format!("{}/{}", run.scored, run.planned),
            cell("health"),
            outcome(run),
            cell("detection"),
            cell("silent_failure"),
            cell("correctness"),
            plain(run.label.as_deref().unwrap_or_default()),
        ]
    });
    table(
        [
            "run",
            "started",
            "subject",
            "seed",
            "cases",
            "health",
            "outcome",
            "detection",
            "silent",
            "correct",
            "label",
        ],
        rows,
    )?;
    runs.iter()
        .try_for_each(|Kept { id, run }| match &run.inconclusive {
            Some(why) => say(format!("Run {id} is inconclusive, since {}", plain(why))),
            None => Ok(()),
        })
}

pub(crate) fn tasks(suite: &Suite, as_json: bool) -> io::Result<()> {
    if as_json {
        let row = |it: &Task| json!({"id": it.id, "tool": it.tool, "prompt": it.prompt, "reply": it.reply, "expected": it.expected()});
        return output::json(&suite.tasks.iter().map(row).collect::<Value>());
    }
    let row = |it: &Task| {
        [&it.id, &it.tool, &it.expected().to_string(), &it.prompt].map(|cell| plain(cell))
    };
    table(
        ["task", "tool", "answer", "prompt"],
        suite.tasks.iter().map(row),
    )
}
