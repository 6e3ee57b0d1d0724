//! Turns an incident into scenarios that make the same change to the same share of calls.

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use crate::drift::{Change, ChangeKind};
use crate::fault::{Kind, Scenario, Schedule, Spec};
use crate::incident::{Event, EventKind};
use crate::shape::{Path, Step, Type};

/// An incident holds no values, so new fields get this one.
const FILLER: &str = "rehearsal";

pub(crate) struct Rehearsal {
    pub scenarios: Vec<Scenario>,
    /// The changes that no fault can make.
    left_out: Vec<Change>,
}

/// Of one incident's events, oldest first, the one that shows it best.
pub(crate) fn at_its_worst<'a>(events: impl IntoIterator<Item = &'a Event>) -> Option<&'a Event> {
    let telling = events
        .into_iter()
        .filter(|it| it.event != EventKind::Resolved && !it.changes.is_empty());
    let rank = |it: &Event| (it.changes.len(), it.window_share);
    telling.max_by(|a, b| {
        rank(a)
            .partial_cmp(&rank(b))
            .unwrap_or(std::cmp::Ordering::Equal)
    })
}

impl Rehearsal {
    pub(crate) fn of(incident: &Event) -> Result<Self> {
        let is_move = |it: &Change| matches!(it.kind, ChangeKind::Moved | ChangeKind::Renamed);
        let mut changes: Vec<_> = incident.changes.iter().collect();
        changes.sort_by_key(|it| (!is_move(it), it.path.steps().len()));
        let [departures, arrivals] = ['-', '+'].map(|sign| lines(&incident.diff, sign));
        let (mut specs, mut left_out, mut fails) = (Vec::<Spec>::new(), Vec::new(), false);
        let mut moves: Vec<(Path, Path)> = Vec::new();
        for change in changes {
            // A change names the old path, which the moves before it have taken elsewhere.
            let path = match change.kind {
                ChangeKind::Added => change.path.clone(),
                _ => moves.iter().fold(change.path.clone(), |path, (from, to)| {
                    after_move(path, from, to)
                }),
            };
            let stays_an_object =
                matches!(change.now.as_deref(), Some("an error" | "another object"));
            let swapped = swap(&path, &departures, &arrivals);
            match spec(change, &path, &arrivals) {
                _ if stays_an_object && !swapped.is_empty() => specs.extend(swapped),
                Some(spec) => specs.push(spec),
                None if change.kind == ChangeKind::Failing => fails = true,
                None => left_out.push(change.clone()),
            }
            moves.extend(
                change
                    .to
                    .clone()
                    .filter(|_| is_move(change))
                    .map(|to| (path, to)),
            );
        }

        let scenario = |what: &str, fault: Spec, share: f64| {
            let fault = fault
                .try_into()
                .map_err(|problem: String| anyhow!(problem))?;
            let share = (share * 1000.0).round() / 1000.0;
            anyhow::Ok(Scenario {
                summary: format!("{}, first seen {}", incident.title, incident.first_seen),
                schedule: if share > 0.0 && share < 1.0 {
                    Schedule::random(share)
                } else {
                    Schedule::default()
                },
                ..Scenario::on_tool(
                    format!("incident-{}{what}", incident.id),
                    &incident.tool,
                    fault,
                )
            })
        };
        let errors = Spec {
            kind: Kind::HttpError,
            status_code: Some(status_of(incident)),
            ..Spec::default()
        };
        let errors = fails.then(|| scenario("-errors", errors, error_share_of(incident)));
        let drift = Some(Spec {
            kind: Kind::Drift,
            changes: specs,
            ..Spec::default()
        });
        let drift = drift
            .filter(|it| !it.changes.is_empty())
            .map(|it| scenario("", it, share_of(incident)));
        let scenarios = errors
            .into_iter()
            .chain(drift)
            .collect::<Result<Vec<_>>>()?;
        ensure!(
            !scenarios.is_empty(),
            "incident {} holds no change to a response that a fault can make",
            incident.id
        );
        Ok(Self {
            scenarios,
            left_out,
        })
    }

    /// As a `scenarios.yaml`.
    pub(crate) fn yaml(&self) -> Result<String> {
        #[derive(Serialize)]
        struct File<'a> {
            version: u32,
            scenarios: &'a [Scenario],
        }
        let note = |change: &Change| {
            format!(
                "# Not rehearsed: {}\n",
                change.to_string().replace(char::is_control, " ")
            )
        };
        let file = serde_saphyr::to_string(&File {
            version: 1,
            scenarios: &self.scenarios,
        })?;
        Ok(self.left_out.iter().map(note).chain([file]).collect())
    }
}

/// The window's share, unless much of the window came before the change and so dilutes it.
fn share_of(incident: &Event) -> f64 {
    let breaking = incident.changes.iter().filter(|it| it.breaking);
    let evidence = breaking.filter_map(|it| Some(it.evidence?.since));
    // Release 0.1 recorded only the evidence.
    let recorded = evidence.max_by_key(|it| it.of).unwrap_or_default().rate();
    let since = if incident.share_since > 0.0 {
        incident.share_since
    } else {
        recorded
    };
    match since > 1.25 * incident.window_share {
        true => since,
        false => incident.window_share,
    }
}

fn error_share_of(incident: &Event) -> f64 {
    let failing = incident
        .changes
        .iter()
        .find(|it| it.kind == ChangeKind::Failing);
    match failing.and_then(|it| it.evidence) {
        _ if incident.changes.len() == 1 => share_of(incident),
        Some(evidence) => evidence.since.rate(),
        None => incident.error_rate,
    }
}

/// The commonest status of its failed calls. An exception has none, and is rehearsed as an outage.
fn status_of(incident: &Event) -> u16 {
    let status = incident.commonest_error().and_then(|it| it.parse().ok());
    status.filter(|it| (400..600).contains(it)).unwrap_or(503)
}

/// The paths and types of a diff's `-` or `+` lines.
fn lines(diff: &[String], sign: char) -> Vec<(Path, Type)> {
    let read = |line: &String| {
        let (path, kind) = line.strip_prefix(sign)?.rsplit_once(':')?;
        Some((path.parse().ok()?, Type::named(kind)?))
    };
    diff.iter().filter_map(read).collect()
}

/// Removes and adds an object's fields one by one, so that those which stayed keep their values.
fn swap(object: &Path, departures: &[(Path, Type)], arrivals: &[(Path, Type)]) -> Vec<Spec> {
    let is_field = |(path, _): &&(Path, Type)| {
        path.parent().as_ref() == Some(object) && matches!(path.steps().last(), Some(Step::Key(_)))
    };
    let removals = departures
        .iter()
        .filter(is_field)
        .map(|(path, _)| Spec::at(Kind::Remove, path));
    let additions = arrivals.iter().filter(is_field).map(|(path, kind)| Spec {
        value: Some(example(path, arrivals, *kind)),
        ..Spec::at(Kind::Add, path)
    });
    removals.chain(additions).collect()
}

fn after_move(path: Path, from: &Path, to: &Path) -> Path {
    let moved = path.steps().strip_prefix(from.steps());
    moved.map_or(path.clone(), |rest| {
        to.steps().iter().chain(rest).cloned().collect()
    })
}

fn spec(change: &Change, path: &Path, arrivals: &[(Path, Type)]) -> Option<Spec> {
    let at = |kind| Spec::at(kind, path);
    let to = |kind, to: &str| Spec {
        to: Some(to.into()),
        ..at(kind)
    };
    let with = |kind, value| Spec {
        value: Some(value),
        ..at(kind)
    };
    let instead = |kind, body: Option<&str>| Spec {
        kind,
        body: body.map(Into::into),
        ..Spec::default()
    };
    let now = change.now.as_deref().unwrap_or_default();
    let figure = now.split(' ').find_map(|word| word.parse::<f64>().ok());
    Some(match (change.kind, now) {
        (ChangeKind::Moved | ChangeKind::Renamed, _) => {
            to(Kind::Move, &change.to.as_ref()?.to_string())
        }
        (ChangeKind::Removed, _) => at(Kind::Remove),
        (ChangeKind::Nulled, _) => at(Kind::Null),
        (ChangeKind::Emptied, _) => Spec {
            length: Some(0),
            ..at(Kind::Truncate)
        },
        (ChangeKind::Capped, _) => Spec {
            length: Some(figure? as usize),
            ..at(Kind::Truncate)
        },
        (ChangeKind::Added, _) => with(Kind::Add, example(path, arrivals, Type::String)),
        (ChangeKind::Filled, _) => with(
            Kind::Set,
            example(path, arrivals, Type::named(now).unwrap_or(Type::Object)),
        ),
        (ChangeKind::NewWord, _) | (ChangeKind::Retyped, "a string that is not JSON") => {
            with(Kind::Set, FILLER.into())
        }
        (ChangeKind::Retyped, "JSON in a string") => to(Kind::Retype, "string"),
        (ChangeKind::Retyped, "string" | "number" | "bool") => to(Kind::Retype, now),
        (ChangeKind::Retyped, "array") if change.was.as_deref() != Some("map") => {
            to(Kind::Retype, now)
        }
        (ChangeKind::Replaced, "an HTML page") => instead(Kind::Html, None),
        (ChangeKind::Replaced, "invalid JSON") => instead(Kind::Truncate, None),
        (ChangeKind::Replaced, "an empty body") => instead(Kind::ErrorBody, Some("")),
        (ChangeKind::Replaced, "plain text") => instead(Kind::ErrorBody, Some(FILLER)),
        (ChangeKind::Retyped | ChangeKind::Replaced, _) => {
            with(Kind::Set, example(path, arrivals, Type::Object))
        }
        (ChangeKind::Respelled, _)
        | (ChangeKind::Reformatted, "a lower-case word" | "an upper-case word") => {
            at(Kind::Respell)
        }
        (ChangeKind::Reformatted, _) => match date_format(now) {
            Some(format) => to(Kind::DateFormat, format),
            None => with(Kind::Set, string_like(now).into()),
        },
        (ChangeKind::Rescaled, _) => {
            let factor = if now.ends_with("smaller") {
                1.0 / figure?
            } else {
                figure?
            };
            Spec {
                factor: Some(factor),
                ..at(Kind::Scale)
            }
        }
        (
            ChangeKind::Stuck
            | ChangeKind::Rewritten
            | ChangeKind::Stale
            | ChangeKind::Resized
            | ChangeKind::Reordered
            | ChangeKind::Failing
            | ChangeKind::Silent
            | ChangeKind::Redeclared,
            _,
        ) => return None,
    })
}

fn date_format(description: &str) -> Option<&'static str> {
    Some(match description {
        "an ISO date" => "date",
        "an ISO time ending in Z" => "rfc3339",
        "an ISO time with an offset" => "offset",
        "an ISO time with no zone" => "no_zone",
        "a date, a space and a time with no zone" => "spaced",
        "a date with the year last" => "us",
        "a date with the month's name" => "http",
        _ => return None,
    })
}

fn string_like(description: &str) -> &'static str {
    match description {
        "a number in a string" => "1",
        "a UUID" => "00000000-0000-4000-8000-000000000001",
        "a URL" => "https://example.com/",
        "an e-mail address" => "rehearsal@example.com",
        "a date with the year first" => "2026/07/20",
        "a date, a space and a time in UTC" => "2026-07-20 03:12:07Z",
        "a date, a space and a time with an offset" => "2026-07-20 03:12:07+02:00",
        _ => "A rehearsal.",
    }
}

/// A value with the shape that the diff shows at `path`.
fn example(path: &Path, arrivals: &[(Path, Type)], otherwise: Type) -> Value {
    let kinds = arrivals
        .iter()
        .filter(|(it, _)| it == path)
        .map(|(_, kind)| *kind);
    let children = arrivals
        .iter()
        .filter(|(it, _)| it.parent().as_ref() == Some(path));
    let mut children = children.map(|(it, kind)| (it.steps().last(), example(it, arrivals, *kind)));
    match kinds.min().unwrap_or(otherwise) {
        Type::Object => {
            let member = |(step, value)| match step {
                Some(Step::Key(key)) => (key.to_string(), value),
                _ => ("1".into(), value),
            };
            Value::Object(
                children
                    .map(|(step, value)| member((step.cloned(), value)))
                    .collect(),
            )
        }
        Type::Array => children.map(|(_, value)| value).collect(),
        Type::String | Type::Text => children
            .next()
            .map_or(FILLER.into(), |(_, inside)| inside.to_string().into()),
        Type::Number => json!(1),
        Type::Bool => json!(true),
        Type::Null => Value::Null,
    }
}

/// An open incident as it is now. One that has ended has its worst changes, and its final figures.
pub(crate) fn to_rehearse(latest: &Event, events: &[Event]) -> Event {
    let is_over = latest.event == EventKind::Resolved;
    if !is_over && latest.window_share > 0.0 {
        return latest.clone();
    }
    let mut worst = at_its_worst(events).unwrap_or(latest).clone();
    if is_over && latest.share_since > 0.0 {
        (worst.share_since, worst.window_share) = (latest.share_since, latest.share_since);
        worst.errors.clone_from(&latest.errors);
    }
    worst
}
