//! One tool: its traffic, fields, variants, probes, and what people decided about it.

use axum::Router;
use axum::extract::State;
use axum::response::Redirect;
use axum::routing::{get, post};
use maud::{Markup, html};

use super::chart::{Axis, Bar, Chart, Column};
use super::form::{Done, Form, button, confirmed};
use super::frame::{Page, Shown};
use super::listing::Filter;
use super::parts::{
    self, Tone, capitalized, card, count, counted, meter, millis, notice, prose, stat, table,
    tool_link, when,
};
use super::verdicts::verdicts;
use crate::alert::{percent, span};
use crate::api::ApiError;
use crate::api::decisions::{Accept, Receipt, Retire};
use crate::daemon::Daemon;
use crate::drift::{PathView, ShapeView};
use crate::incident::{ProbeOutcome, ToolDetail, ToolSummary};
use crate::shape::Path;
use crate::store::probes::{self, Stretch};
use crate::wire::clock;

const MOST_FIELDS: usize = 1000;
const MOST_VARIANTS: usize = 12;
const MOST_STRETCHES: usize = 20;

pub(crate) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/tools", get(show))
        .route("/tools/retire", post(retire))
        .route("/tools/undo", post(undo))
}

async fn show(State(daemon): State<Daemon>, query: Form) -> Shown {
    let name: String = query.required("name")?;
    let key = daemon
        .find_tool(&name, query.text("env").as_deref())
        .await?;
    let probed = key.clone();
    let history = daemon
        .store
        .read(move |db| probes::history(db, &probed))
        .await?;
    let tool = daemon
        .view_of(key.clone(), move |engine, now| {
            engine
                .detail(&key, now)
                .zip(engine.explain(&key, &Path::root()))
        })
        .await?;
    let (tool, reasons) = tool.ok_or_else(|| ApiError::not_found("the tool has expired"))?;
    let summary = &tool.summary;
    let (tone, state) = parts::tool_state(summary);
    let own = Filter {
        search: name.clone(),
        is_exact: true,
        env: summary.env.clone(),
        page: 1,
    };
    let resolved = own.recently_resolved(&daemon).await;
    let body = html! {
        header.title #title { div { p.row { (tone.badge(state)) span.chip { (summary.env) } } h1 { (summary.tool) } } }
        @if let Some(id) = &summary.incident { (notice(tone, html! { a href={ "incidents/" (id) } { "This tool has an open incident." } })) }
        @for note in &summary.notes { (notice(Tone::Info, prose(note))) }
        (figures(summary))
        (charts(&tool))
        div.columns.even #shapes { (fields(&tool.paths)) div.stack { (variants(&tool)) (decisions(&tool)) } }
        (verdicts(&reasons))
        div #probes { (probes(summary, &history)) }
        (resolved)
    };
    Ok(Page::new(name, body))
}

async fn retire(State(daemon): State<Daemon>, form: Form) -> Done {
    let request = Retire {
        env: form.text("env"),
        fingerprint: form.text("fingerprint"),
        by: form.by.clone(),
    };
    let name: String = form.required("name")?;
    form.once(async { Ok(back_to_tool(&request.apply(&daemon, &name).await?)) })
        .await
}

async fn undo(State(daemon): State<Daemon>, form: Form) -> Done {
    let only = vec![form.required("only")?];
    let request = Accept {
        env: form.text("env"),
        by: form.by.clone(),
        only,
        undo: true,
        dry_run: false,
    };
    let name: String = form.required("name")?;
    form.once(async { Ok(back_to_tool(&request.apply(&daemon, &name).await?)) })
        .await
}

fn back_to_tool(receipt: &Receipt) -> Redirect {
    Redirect::to(&tool_link(&receipt.tool, &receipt.env))
}

/// A tool that has not been called lately shows its last known figures, with their age.
fn figures(tool: &ToolSummary) -> Markup {
    let (known, week) = (&tool.last_window, &tool.week);
    let last = html! { @match tool.last_seen { Some(time) => { "last call " (when(time)) }, None => "none so far" } };
    let age = html! { @if let (Some(time), 0) = (tool.last_seen, tool.window_calls) { ", " (when(time)) } };
    let share = |share, of| if of > 0 { percent(share) } else { "–".into() };
    let recent = match tool.window_calls {
        0 => "no recent call".into(),
        calls => format!("of {}", counted(calls, "recent call")),
    };
    let failed = html! { "of the last " (counted(known.calls, "call")) (age) "; " (share(week.error_rate(), week.calls)) " in 7 days" };
    let latency = html! { "95th percentile: " (millis(known.latency_p95_ms)) (age) "; median in 7 days: " (millis(week.latency_p50_ms)) };
    html! {
        dl.stats #figures {
            (stat("Calls in 7 days", count(tool.calls), last))
            (stat("Changed", share(tool.changed_share, tool.window_calls), recent))
            (stat("Failed", share(known.error_rate(), known.calls), failed))
            (stat("Median latency", millis(known.latency_p50_ms), latency))
        }
    }
}

fn charts(tool: &ToolDetail) -> Markup {
    let Some(oldest) = tool.timeline.first() else {
        return html! {};
    };
    let axis = Axis::covering(oldest.from, clock::now());
    let columns = axis.columns(&tool.timeline);
    let most = columns
        .iter()
        .map(|column| column.calls)
        .fold(1.0, f64::max);
    let calls = |column: &Column| {
        (column.calls > 0.0).then(|| Bar {
            parts: vec![
                ("new", column.changed / most),
                ("failed", column.errors / most),
                ("old", column.unchanged() / most),
            ],
            tip: format!(
                "about {:.0} calls, {:.0} changed, {:.0} failed",
                column.calls, column.changed, column.errors
            ),
        })
    };
    let slowest = columns
        .iter()
        .filter_map(Column::latency_ms)
        .reduce(f64::max);
    let latency = |column: &Column| {
        Some(Bar {
            parts: vec![("old", column.latency_ms()? / slowest?)],
            tip: millis(column.latency_ms()),
        })
    };
    let traffic =
        Chart::new(axis).bars(&count(most.round() as u64), columns.iter().map(calls), None);
    let legend = [
        ("old", "unchanged"),
        ("new", "changed"),
        ("failed", "failed"),
    ];
    html! {
        div.columns.even #charts {
            (card(&format!("Calls per {}", span(axis.step)), traffic.draw("Calls over the last seven days", &legend)))
            (card("Median latency", match slowest {
                Some(_) => Chart::new(axis).bars(&millis(slowest), columns.iter().map(latency), None).draw("Median latency over the last seven days", &[]),
                None => html! { p.muted { "No call came with " code { "latency_ms" } "." } },
            }))
        }
    }
}

fn fields(paths: &[PathView]) -> Markup {
    let row = |field: &PathView| {
        let steps = field.path.steps();
        let name = steps.last().map_or("$".into(), ToString::to_string);
        html! {
            tr {
                th.field scope="row" title=(field.path) { @for _ in steps { i {} } code { (name.trim_start_matches('.')) } }
                td { @for (kind, &share) in &field.types { span.chip { (kind) @if field.types.len() > 1 { " " (percent(share)) } } " " } }
                td.num { (meter(field.rate)) }
            }
        }
    };
    card(
        "Fields",
        html! {
            @if paths.is_empty() { p.muted { "No response so far." } } @else {
                (table("Fields", &["Field", "Type", "#Present"], html! { @for field in paths.iter().take(MOST_FIELDS) { (row(field)) } }))
                p.muted { small {
                    "Present: of the responses that had its parent, over seven days."
                    @if paths.len() > MOST_FIELDS { " " (paths.len() - MOST_FIELDS) " more fields are in the API's reply." }
                } }
            }
        },
    )
}

fn variants(tool: &ToolDetail) -> Markup {
    let ToolSummary {
        tool: name, env, ..
    } = &tool.summary;
    let variant = |shape: &ShapeView| {
        html! {
            li id={ "shape-" (shape.fingerprint) } {
                p.row.apart { code.copy title=(shape.fingerprint) { (shape.fingerprint.get(..12).unwrap_or_default()) } (meter(shape.share)) }
                p.muted { (counted(shape.calls, "call")) ", first " (when(shape.first_seen)) ", last " (when(shape.last_seen)) }
                @if !shape.diff.is_empty() {
                    details {
                        summary { (counted(shape.diff.len() as u64, "difference")) " from the commonest" }
                        (parts::diff(&shape.diff))
                    }
                }
                @if shape.retired { p { span.chip { "retired" } } } @else { (confirmed("Retire", html! {
                    p.muted { "If this shape keeps coming or returns, that is an alert." }
                    (button("Retire this shape", "tools/retire", &[("name", name), ("env", env), ("fingerprint", &shape.fingerprint)]))
                })) }
            }
        }
    };
    card(
        "Variants in 7 days",
        html! {
            @if tool.shapes.is_empty() { p.muted { "No response so far." } }
            ul.variants { @for shape in tool.shapes.iter().take(MOST_VARIANTS) { (variant(shape)) } }
            @if tool.shapes.len() > MOST_VARIANTS { p.muted { "Rarer ones are left out." } }
        },
    )
}

fn decisions(tool: &ToolDetail) -> Markup {
    if tool.decisions.is_empty() && tool.accepted.is_empty() {
        return html! {};
    }
    let key = [("name", &*tool.summary.tool), ("env", &*tool.summary.env)];
    card(
        "Accepted changes",
        html! {
            ul.list {
                @for rule in &tool.accepted {
                    li id=(rule.id()) {
                        div {
                            p { (prose(&rule.change.to_string())) @if rule.retired { " " span.chip { "old side retired" } } }
                            @if let Some(time) = rule.old_last_seen { p.muted { "old side last seen " (when(time)) } }
                        }
                        (button("Undo", "tools/undo", &[key[0], key[1], ("only", &rule.id())]))
                    }
                }
            }
            @if tool.accepted.iter().any(|rule| !rule.retired) {
                (confirmed("Retire the old side", html! {
                    p.muted { "Do this once the migration is over. A response of the old kind is then an alert." }
                    (button("Retire it", "tools/retire", &key))
                }))
            }
            h3 { "Who did what" }
            ul.list { @for decision in tool.decisions.iter().rev() {
                li { span { (prose(&capitalized(&decision.what))) } span.muted { (decision.by) ", " (when(decision.at)) } }
            } }
        },
    )
}

fn probes(tool: &ToolSummary, history: &[Stretch]) -> Markup {
    let row = |stretch: &Stretch| {
        let (tone, word) = parts::probe_state(stretch.outcome);
        html! {
            tr {
                th scope="row" { (stretch.probe) @for failure in stretch.failures.iter().take(3) { small { (prose(failure)) } } }
                td { (tone.mark(word)) }
                td.num.wide { (count(stretch.runs)) }
                td.num.wide { (when(stretch.from)) }
                td.num { (when(stretch.to)) }
            }
        }
    };
    // How each probe stands comes first and whole, so that one that flaps hides no other.
    let mut probes = std::collections::BTreeSet::new();
    let (mut latest, earlier): (Vec<_>, Vec<_>) = history
        .iter()
        .rev()
        .partition(|it| probes.insert(&it.probe));
    latest.sort_by_key(|it| it.outcome == ProbeOutcome::Passed);
    let shown = latest
        .into_iter()
        .chain(earlier.into_iter().take(MOST_STRETCHES));
    let rows = html! { @for stretch in shown { (row(stretch)) } };
    card(
        "Probe history",
        html! {
            @if !history.is_empty() {
                (table("Probe history", &["Probe", "Outcome", "#Runs in a row~", "#First~", "#Last"], rows))
            } @else if tool.probes.is_empty() {
                p.muted { "No probe has checked this tool. " code { "shapewatch probe suggest" } " writes one from its dependable fields." }
            } @else {
                p.muted { "No probe has run for a week." }
            }
        },
    )
}
