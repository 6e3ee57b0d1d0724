//! The one wording of an alert. Sinks, pages and the terminal only lay it out.
//!
//! Every string here is plain text on one line, of bounded length, whatever came from outside.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anstyle::{AnsiColor, Style};

use super::Alert;
use crate::drift::ChangeKind;
use crate::incident::{Event, EventKind, ProbeOutcome, ProbeStatus, Severity, Upgrade};
use crate::shape::time::Timestamp;

const LONGEST_LINE: usize = 400;
const MOST_CHANGES: usize = 8;
const MOST_DIFF_LINES: usize = 30;
const MOST_REWORDINGS: usize = 2;
const MOST_TOOLS: usize = 50;

/// `{}` prints it as plain text, and `{:#}` in colour.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wording {
    /// `[WARNING] lookup_inventory (production): new response variant`
    pub subject: String,
    /// `None` once it is resolved.
    pub severity: Option<Severity>,
    /// What changed, in words. In a digest, one line for each tool.
    pub lines: Vec<String>,
    pub facts: Vec<(&'static str, String)>,
    pub diff: Vec<String>,
    pub link: Option<String>,
    /// Shell commands, each with a comment that says when to run it.
    pub commands: Vec<String>,
}

impl Wording {
    /// An event with no link and no commands, as when no daemon runs.
    pub fn of(event: &Event) -> Self {
        let changes = event.changes.iter().filter(|it| !Upgrade::is(it));
        let changes: Vec<_> = changes.map(ToString::to_string).collect();
        // A reworded declaration has its own diff, under its first line.
        let first_line = |words: &String| words.lines().next().unwrap_or_default().to_owned();
        let reworded = changes.iter().filter(|words| words.contains('\n'));
        let reworded = reworded
            .take(MOST_REWORDINGS)
            .filter(|_| severity(event).is_some());
        let reworded = reworded.flat_map(|words| words.lines().map(one_line));
        let (lines, diff) = match severity(event) {
            Some(_) => (changes.iter().map(first_line).collect(), event.diff.clone()),
            None => (event.resolution.iter().cloned().collect(), Vec::new()),
        };
        let facts = facts(event).into_iter();
        Self {
            subject: subject(event),
            severity: severity(event),
            lines: abridged(lines, MOST_CHANGES),
            facts: facts.map(|(name, text)| (name, one_line(&text))).collect(),
            diff: abridged(diff, MOST_DIFF_LINES)
                .into_iter()
                .chain(reworded)
                .collect(),
            ..Self::default()
        }
    }

    pub(crate) fn of_alert(alert: &Alert, dashboard: Option<&str>) -> Self {
        let mut wording = Self::of(&alert.event);
        if alert.reminder > 0 {
            wording.subject += " (still open)";
        }
        wording.link = dashboard.map(|base| link(base, &format!("incidents/{}", alert.event.id)));
        wording.commands = commands(&target(&alert.event), &[&alert.event]);
        wording
    }

    /// Each tool's latest state, the worst first.
    pub(crate) fn of_digest(alerts: &[Alert], dashboard: Option<&str>) -> Self {
        let events = alerts.iter().map(|alert| &alert.event);
        let by_tool = events.map(|event| ((&event.tool, &event.env, event.drill), event));
        let mut latest: Vec<_> = BTreeMap::from_iter(by_tool).into_values().collect();
        latest.sort_by_key(|event| Reverse(severity(event)));
        let counts = latest.chunk_by(|a, b| severity(a) == severity(b));
        let counts = counts.map(|alike| format!("{} {}", alike.len(), state(alike[0])));
        let counts = Vec::from_iter(counts).join(", ");
        let lines = latest.iter().map(|event| Self::of(event).headline());
        Self {
            subject: format!("[DIGEST] {} tools: {counts}", latest.len()),
            severity: latest.first().and_then(|event| severity(event)),
            lines: abridged(lines.collect(), MOST_TOOLS),
            link: dashboard.map(|base| link(base, "")),
            commands: vec!["shapewatch incidents  # for the details".into()],
            ..Self::default()
        }
    }

    /// Several open incidents with one cause, the worst first.
    pub(crate) fn of_group(open: &[&Event], dashboard: Option<&str>) -> Self {
        let (worst, group) = (open[0], open[0].group_name());
        let Event {
            tool, env, title, ..
        } = worst;
        let (state, others) = (state(worst).to_uppercase(), open.len() - 1);
        let mut wording = Self::of(worst);
        wording.subject = one_line(&format!(
            "[{state}] {tool} and {others} more ({env}): {title}"
        ));
        let tools = abridged(open.iter().map(|it| it.tool.clone()).collect(), MOST_TOOLS);
        wording
            .facts
            .insert(0, ("Tools", one_line(&tools.join(", "))));
        wording.link = dashboard.map(|base| link(base, &format!("groups/{group}")));
        wording.commands = commands(&group, open);
        wording
    }

    /// The colour of its severity, as 0xRRGGBB.
    pub(crate) fn colour(&self) -> u32 {
        match self.severity {
            Some(Severity::Critical) => 0x00c6_2828,
            Some(Severity::Warning) => 0x00b2_6a00,
            Some(Severity::Info) => 0x0015_65c0,
            None => 0x002e_7d32,
        }
    }

    /// The subject and the first change, for places that show one line.
    pub(crate) fn headline(&self) -> String {
        match self.lines.first() {
            Some(first) => format!("{}; {first}", self.subject),
            None => self.subject.clone(),
        }
    }

    /// The changes and the facts, a line each.
    pub fn body(&self) -> Vec<String> {
        let lines = self.lines.iter().map(|line| format!("• {line}"));
        let facts = self.facts.iter();
        let facts = facts.map(|(name, text)| format!("{name}: {text}"));
        lines.chain(facts).collect()
    }
}

impl fmt::Display for Wording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let coloured = f.alternate();
        let paint = |style: Style, text: &str| match coloured {
            true => format!("{style}{text}{style:#}"),
            false => text.to_owned(),
        };
        let fact = |name: &str, text: &str| {
            let name = paint(Style::new().dimmed(), &format!("{name:<7}"));
            format!("  {name}  {text}")
        };
        let diff_line = |line: &String| match line.as_bytes().first() {
            Some(b'-') => format!("  {}", paint(AnsiColor::Red.on_default(), line)),
            Some(b'+') => format!("  {}", paint(AnsiColor::Green.on_default(), line)),
            _ => format!("  {line}"),
        };
        let colour = match self.severity {
            Some(Severity::Critical) => AnsiColor::Red,
            Some(Severity::Warning) => AnsiColor::Yellow,
            Some(Severity::Info) => AnsiColor::Blue,
            None => AnsiColor::Green,
        };
        let subject = paint(colour.on_default().bold(), &self.subject);
        let lines = self.lines.iter().map(|line| format!("  • {line}"));
        let facts = self.facts.iter().map(|(name, text)| fact(name, text));
        let link = self.link.iter().map(|link| fact("Open", link));
        let commands = self.commands.iter().map(|command| fact("Next", command));
        let paragraphs: [Vec<_>; 4] = [
            [subject].into_iter().chain(lines).collect(),
            facts.collect(),
            self.diff.iter().map(diff_line).collect(),
            link.chain(commands).collect(),
        ];
        let paragraphs = paragraphs.iter().filter(|lines| !lines.is_empty());
        f.write_str(&Vec::from_iter(paragraphs.map(|lines| lines.join("\n"))).join("\n\n"))
    }
}

fn severity(event: &Event) -> Option<Severity> {
    (event.event != EventKind::Resolved).then_some(event.severity)
}

fn state(event: &Event) -> String {
    severity(event).map_or("resolved".into(), |severity| severity.to_string())
}

fn subject(event: &Event) -> String {
    let drill = if event.drill { "[DRILL] " } else { "" };
    let state = state(event).to_uppercase();
    let Event {
        tool, env, title, ..
    } = event;
    one_line(&format!("{drill}[{state}] {tool} ({env}): {title}"))
}

fn facts(event: &Event) -> Vec<(&'static str, String)> {
    let began = clock_time(event.first_seen);
    let lasted = span(event.at.since(event.first_seen));
    let mut facts = Vec::new();
    if event.drill {
        facts.push(("Drill", "this was caused on purpose, to test alerts".into()));
    }
    if severity(event).is_none() {
        facts.push(("Lasted", format!("{lasted}, from {began}")));
        facts.extend(calls(event, "while it lasted"));
        return facts;
    }
    facts.push(("Since", format!("{began}, for {lasted}")));
    let upgrade = event.changes.iter().find(|it| Upgrade::is(it));
    facts.extend(upgrade.map(|it| ("Upgrade", it.to_string())));
    facts.extend(calls(event, "since it began"));
    if event.changed_calls > 0 {
        facts.push(("Status", status(event)));
    }
    if !event.diff.is_empty() && event.baseline_share > 0.0 {
        let share = percent(event.baseline_share);
        facts.push(("Before", format!("{share} of responses had the old shape")));
    }
    let mut probes: Vec<_> = event.probes.iter().collect();
    probes.sort_by_key(|probe| probe.outcome == ProbeOutcome::Passed);
    facts.extend(probes.into_iter().take(3).map(|one| ("Probe", probe(one))));
    for (name, items, most) in [
        ("Agents", &event.agents, 5),
        ("Traces", &event.trace_ids, 3),
    ] {
        if !items.is_empty() {
            facts.push((name, abridged(items.clone(), most).join(", ")));
        }
    }
    facts.extend(event.owner.clone().map(|owner| ("Owner", owner)));
    facts.extend(event.runbook.clone().map(|runbook| ("Runbook", runbook)));
    facts
}

/// How many calls changed, and why those that failed did.
fn calls(event: &Event, when: &str) -> impl Iterator<Item = (&'static str, String)> {
    let (calls, share) = (event.changed_calls, percent(event.share()));
    // Release 0.1 recorded only the window's share.
    let when = if event.share_since > 0.0 {
        when
    } else {
        "of late"
    };
    let changed = (calls > 0).then(|| ("Calls", format!("{share} changed {when}, {calls} in all")));
    changed
        .into_iter()
        .chain(errors(event).map(|it| ("Errors", it)))
}

/// `401 (30), ReadTimeout (2)`, the commonest first.
pub(crate) fn errors(event: &Event) -> Option<String> {
    let mut errors = Vec::from_iter(&event.errors);
    errors.sort_by_key(|(_, calls)| Reverse(**calls));
    let each = errors
        .iter()
        .map(|(cause, calls)| format!("{cause} ({calls})"));
    (!errors.is_empty()).then(|| abridged(each.collect(), 5).join(", "))
}

fn status(event: &Event) -> String {
    let mut status = event.status.clone();
    if event.error_rate > 0.0 {
        status += &format!(", {} of calls fail", percent(event.error_rate));
    }
    if let Some(delta) = event.latency_delta {
        status += &format!(", median latency {:+.1}%", delta * 100.0);
    }
    status
}

fn probe(probe: &ProbeStatus) -> String {
    let failures = abridged(probe.failures.clone(), 3).join("; ");
    match probe.outcome {
        ProbeOutcome::Passed => format!("{} passes", probe.name),
        ProbeOutcome::Failed => format!("{} failed: {failures}", probe.name),
        ProbeOutcome::Unreachable => format!("{} got no answer: {failures}", probe.name),
    }
}

/// The words that name an incident's tool in a command.
fn target(event: &Event) -> String {
    let (tool, env) = (shell_word(&event.tool), shell_word(&event.env));
    match event.tool.starts_with('-') || event.env.starts_with('-') {
        true => format!("--env={env} -- {tool}"),
        false => format!("{tool} --env {env}"),
    }
}

fn commands(target: &str, events: &[&Event]) -> Vec<String> {
    if events[0].drill || severity(events[0]).is_none() {
        return Vec::new();
    }
    let mut commands = vec![format!("shapewatch ack {target}  # if you are on it")];
    let mut kinds = events.iter().flat_map(|it| &it.changes).map(|it| it.kind);
    // A failing probe would keep the incident open, whatever is accepted.
    let mut probes = events.iter().flat_map(|it| &it.probes);
    if kinds.any(|kind| !matches!(kind, ChangeKind::Failing | ChangeKind::Silent))
        && probes.all(|probe| probe.outcome != ProbeOutcome::Failed)
    {
        commands.push(format!(
            "shapewatch accept {target}  # if the change is intended"
        ));
    }
    // Cutting a command short could leave a quote open.
    commands.retain(|command| *command == one_line(command));
    commands
}

fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn link(base: &str, page: &str) -> String {
    format!("{}/{page}", base.trim_end_matches('/'))
}

/// The first `most` items, each on one line, and a count of the others.
fn abridged(items: Vec<String>, most: usize) -> Vec<String> {
    let others = (items.len() > most).then(|| format!("and {} more", items.len() - most));
    let shown = items.iter().take(most).map(|item| one_line(item));
    shown.chain(others).collect()
}

fn one_line(text: &str) -> String {
    let breaks_layout =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    clip(&text.replace(breaks_layout, " "), LONGEST_LINE)
}

/// At most `bytes` long, which is within a limit of as many characters however they are counted.
pub(super) fn clip(text: &str, bytes: usize) -> String {
    match text.len() <= bytes {
        true => text.into(),
        false => format!("{}…", &text[..text.floor_char_boundary(bytes - "…".len())]),
    }
}

/// `2026-07-20 03:12:07 UTC`
pub(crate) fn clock_time(time: Timestamp) -> String {
    let text = time.to_datetime().format("%Y-%m-%d %H:%M:%S UTC");
    text.to_string()
}

/// A share from 0 to 1. Only none is 0%, and only all is 100%.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        whole @ (0.0 | 100.0) => format!("{whole}%"),
        ..0.05 => "<0.1%".into(),
        99.95.. => ">99.9%".into(),
        part => format!("{part:.1}%"),
    }
}

/// A length of time in its two largest units: `43s`, `14m 53s`, `2d 3h`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (large, unit, small, subunit) = match seconds {
        ..60 => (seconds, 's', 0, 's'),
        60..3600 => (seconds / 60, 'm', seconds % 60, 's'),
        3600..86_400 => (seconds / 3600, 'h', seconds / 60 % 60, 'm'),
        86_400.. => (seconds / 86_400, 'd', seconds / 3600 % 24, 'h'),
    };
    match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit} {small}{subunit}"),
    }
}
