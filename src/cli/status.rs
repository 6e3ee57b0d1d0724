//! `status`: every tool on a line and whatever is wrong with the daemon, or one tool in detail.

use std::io;

use super::client::Remote;
use super::output::{self, BAD, BOLD, DIM, GOOD, WARN, count, paint, say, table};
use super::{Exit, Outcome};
use crate::alert::{clock_time, percent, span};
use crate::api::status::Status;
use crate::api::tools::InEnv;
use crate::incident::{ProbeOutcome, Severity, ToolDetail, ToolState, ToolSummary};
use crate::shape::time::Timestamp;
use crate::wire::clock;

const SHAPES_SHOWN: usize = 10;
const DIFF_LINES_SHOWN: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show this tool's shapes, fields and accepted changes
    tool: Option<String>,
    /// Only this environment
    #[arg(long)]
    env: Option<String>,
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

pub(crate) fn run(
    Args {
        tool,
        env,
        json,
        remote,
    }: Args,
) -> Outcome {
    super::block_on(async {
        if let Some(tool) = tool {
            let tool: ToolDetail = remote
                .query(&["v1", "tools", &tool], &InEnv { env })
                .await?;
            if json {
                output::json(&tool)?
            } else {
                show_tool(&tool)?
            }
            return Ok(Exit::finding_if(is_grave(&tool.summary)));
        }
        let mut status: Status = remote.get(&["v1", "status"]).await?;
        status
            .tools
            .retain(|tool| env.as_ref().is_none_or(|env| *env == tool.env));
        status
            .tools
            .sort_by_key(|tool| std::cmp::Reverse(tool.severity));
        if json {
            output::json(&status)?
        } else {
            show(&status, &remote)?
        }
        Ok(Exit::finding_if(
            !status.problems.is_empty() || status.tools.iter().any(is_grave),
        ))
    })
}

fn is_grave(tool: &ToolSummary) -> bool {
    tool.severity >= Some(Severity::Warning)
}

fn show(status: &Status, remote: &Remote) -> io::Result<()> {
    if status.store.is_empty() {
        let version = &status.version;
        say(format_args!(
            "shapewatch {version} is not monitoring. It only forwards."
        ))?;
        return show_remarks(status);
    }
    let role = if status.leader {
        ""
    } else {
        "; another daemon judges, probes and alerts"
    };
    say(paint(
        DIM,
        format_args!(
            "shapewatch {}, storing in {}{role}\n",
            status.version, status.store
        ),
    ))?;
    if status.tools.is_empty() {
        let daemon = remote.url.origin().ascii_serialization();
        say("No calls yet. Send a tool's raw response:")?;
        say(format_args!(
            "  curl {daemon}/v1/tools/my_tool/calls -d '{{\"ok\":true}}'"
        ))?;
    } else {
        show_tools(&status.tools)?;
    }
    show_remarks(status)
}

fn show_remarks(status: &Status) -> io::Result<()> {
    let mut remarks = Vec::from_iter(status.notes.iter().map(|note| format!("note: {note}")));
    remarks.extend(
        status
            .problems
            .iter()
            .map(|problem| format!("{} {problem}", paint(BAD, "problem:"))),
    );
    paragraph(remarks)
}

fn show_tools(tools: &[ToolSummary]) -> io::Result<()> {
    let header = [
        "TOOL",
        "ENV",
        "STATE",
        "CALLS (7d)",
        "CHANGED",
        "ERRORS",
        "MEDIAN",
        "LAST CALL",
        "PROBES",
    ];
    table(header, tools.iter().map(row))?;
    let notes = tools.iter().flat_map(|tool| {
        tool.notes
            .iter()
            .map(|note| format!("note: {} ({}): {note}", tool.tool, tool.env))
    });
    paragraph(notes.collect())
}

fn paragraph(lines: Vec<String>) -> io::Result<()> {
    if lines.is_empty() {
        Ok(())
    } else {
        say(format_args!("\n{}", lines.join("\n")))
    }
}

fn row(tool: &ToolSummary) -> [String; 9] {
    let state = match (tool.severity, tool.state) {
        (Some(Severity::Critical), _) => paint(BAD, "critical"),
        (Some(Severity::Warning), _) => paint(WARN, "warning"),
        (Some(Severity::Info), _) => "info".into(),
        (None, ToolState::Learning) => paint(DIM, "learning"),
        (None, _) => paint(GOOD, "healthy"),
    };
    let failing = tool
        .probes
        .iter()
        .filter(|probe| probe.outcome != ProbeOutcome::Passed);
    let probes = match (failing.count(), tool.probes.len()) {
        (_, 0) => None,
        (0, all) => Some(format!("{all} passing")),
        (failing, all) => Some(paint(BAD, format_args!("{failing} of {all} failing"))),
    };
    let of_window = |share| (tool.window_calls > 0).then(|| percent(share));
    let cell = |text: Option<String>| text.unwrap_or("-".into());
    [
        tool.tool.clone(),
        tool.env.clone(),
        state,
        tool.calls.to_string(),
        cell(of_window(tool.changed_share)),
        cell(of_window(tool.error_rate)),
        cell(tool.latency_p50_ms.map(|millis| format!("{millis:.0} ms"))),
        cell(tool.last_seen.map(ago)),
        cell(probes),
    ]
}

fn ago(time: Timestamp) -> String {
    format!("{} ago", span(clock::now().since(time)))
}

fn show_tool(tool: &ToolDetail) -> io::Result<()> {
    show_tools(std::slice::from_ref(&tool.summary))?;
    let shapes = tool.shapes.iter().take(SHAPES_SHOWN).map(|shape| {
        let mut diff: Vec<_> = shape.diff.iter().take(DIFF_LINES_SHOWN).cloned().collect();
        let others = shape.diff.len() - diff.len();
        diff.extend((others > 0).then(|| format!("and {}", count(others, "more line"))));
        let fingerprint = shape.fingerprint.chars().take(12).collect();
        [
            fingerprint,
            percent(shape.share),
            ago(shape.last_seen),
            diff.join("  "),
        ]
    });
    section(
        ["SHAPE", "SHARE", "LAST SEEN", "AGAINST THE COMMONEST"],
        shapes,
    )?;
    let fields = tool.paths.iter().map(|field| {
        let types = field
            .types
            .iter()
            .map(|(kind, &share)| match field.types.len() {
                1 => kind.name().into(),
                _ => format!("{} {}", kind.name(), percent(share)),
            });
        [
            field.path.to_string(),
            percent(field.rate),
            Vec::from_iter(types).join(", "),
        ]
    });
    section(["FIELD", "PRESENT", "TYPES"], fields)?;
    let accepted = tool.accepted.iter().map(|rule| {
        let old = match (rule.retired, rule.old_last_seen) {
            (true, _) => paint(BOLD, "retired"),
            (false, Some(time)) => format!("last seen {}", ago(time)),
            (false, None) => "not seen".into(),
        };
        [rule.change.to_string(), old]
    });
    section(["ACCEPTED", "OLD SIDE"], accepted)?;
    let decisions = tool
        .decisions
        .iter()
        .map(|it| [clock_time(it.at), it.by.clone(), it.what.clone()]);
    section(["DECIDED", "BY", "WHAT"], decisions)
}

fn section<const N: usize>(
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> io::Result<()> {
    if rows.len() == 0 {
        Ok(())
    } else {
        say("").and_then(|()| table(header, rows))
    }
}
