//! The first page: what is wrong now, then every tool.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use axum::Router;
use axum::extract::State;
use axum::response::Redirect;
use axum::routing::{get, post};
use maud::{Markup, html};

use super::chart::sparkline;
use super::form::{Done, Form, button};
use super::frame::{Page, Shown};
use super::listing::{self, Filter};
use super::parts::{self, Tone, card, count, counted, notice, prose, table, tool_link, when};
use crate::alert::{Silence, SinkStatus, percent};
use crate::api::status::Status;
use crate::daemon::Daemon;
use crate::incident::{Event, ProbeOutcome, ToolState, ToolSummary};

const TOOLS_PER_PAGE: usize = 100;
const MOST_INCIDENTS: usize = 12;

pub(crate) fn routes() -> Router<Daemon> {
    Router::new()
        .route("/", get(show))
        .route("/silences/lift", post(lift))
}

async fn show(State(daemon): State<Daemon>, query: Form) -> Shown {
    let filter = Filter::of(&query)?;
    let mut open = daemon.view(|engine, now| engine.incidents(now)).await?;
    // While the store is away, the last known state and the reason are still worth showing.
    let (_, mutes) = daemon.alerting().await.unwrap_or_default();
    let status = Status::of(&daemon).await;
    let (troubles, outlook) = (troubles(&status), outlook(&status));
    let Status {
        mut tools, sinks, ..
    } = status;
    if tools.is_empty() {
        return Ok(Page::new(
            "Waiting for calls",
            html! { (troubles) (welcome(&daemon)) },
        ));
    }

    let envs: BTreeSet<_> = tools.iter().map(|tool| tool.env.clone()).collect();
    let all_open = open.len();
    tools.retain(|tool| filter.keeps(&tool.tool, &tool.env));
    tools.sort_by(|a, b| (b.severity, &a.tool, &a.env).cmp(&(a.severity, &b.tool, &b.env)));
    open.retain(|event| filter.keeps(&event.tool, &event.env));
    open.sort_by_key(|event| Reverse((event.severity, event.first_seen)));
    let groups = listing::by_group(&open);
    let resolved = filter.recently_resolved(&daemon).await;
    let headline = match all_open {
        0 => "No open incidents".into(),
        many => counted(many as u64, "open incident"),
    };
    let body = html! {
        (troubles)
        header.title #title {
            div { h1 { (headline) } (tally(&open, all_open, outlook)) }
            (search(&filter, &envs))
        }
        @if !open.is_empty() {
            ul.incidents #open {
                @for members in groups.iter().take(MOST_INCIDENTS) { (listing::group(members, &mutes)) }
                @if let others @ 1.. = groups.iter().skip(MOST_INCIDENTS).flatten().count() {
                    li.muted { "The other " (others) " are at the top of the tools below." }
                }
            }
        }
        section.card #tools { (tool_list(&tools, &filter)) }
        (resolved)
        div.columns.even #alerting { (delivery(&sinks)) (silences(&mutes.silences)) }
    };
    Ok(Page::new(headline, body))
}

async fn lift(State(daemon): State<Daemon>, form: Form) -> Done {
    form.once(async {
        daemon
            .lift(form.required("silence")?, None, form.by.clone())
            .await?;
        Ok(Redirect::to(""))
    })
    .await
}

/// All that `shapewatch status` says of the daemon itself.
fn troubles(status: &Status) -> Markup {
    let sentence = |text: &str| html! { span.lines { (prose(&parts::capitalized(text))) } };
    html! {
        @for problem in &status.problems { (notice(Tone::Bad, sentence(problem))) }
        @for note in &status.notes { (notice(Tone::Info, sentence(note))) }
    }
}

/// What to say while no incident is open. It is good news only if every call was judged.
fn outlook(status: &Status) -> Markup {
    let learning = status
        .tools
        .iter()
        .filter(|it| it.state == ToolState::Learning);
    match learning.count() {
        _ if !status.problems.is_empty() => Tone::Bad.mark("The daemon needs you"),
        _ if status.rejected_calls + status.dropped_calls > 0 => {
            Tone::Warn.mark("Some calls were not judged")
        }
        0 => Tone::Good.mark("Nothing needs you"),
        many => Tone::Plain.mark(format!(
            "Too few responses to judge {}",
            counted(many as u64, "tool")
        )),
    }
}

fn welcome(daemon: &Daemon) -> Markup {
    let token = match daemon.config().file.tokens.are_set() {
        true => "\n  -H \"Authorization: Bearer $SHAPEWATCH_TOKEN\" \\",
        false => "",
    };
    html! {
        section.card.empty #welcome {
            h1 { "Waiting for the first call" }
            p { "Send any response of a tool. This page changes as soon as one arrives." }
            pre { "curl " (daemon.url()) "/v1/tools/lookup_inventory/calls \\" (token) "\n  -d '{\"sku\": \"A-104\", \"available\": true}'" }
            p { "In Python, decorate the function that fetches, and set " code { "SHAPEWATCH_URL=" (daemon.url()) } "." }
            pre { "import shapewatch\n\n@shapewatch.watch(\"lookup_inventory\")\ndef fetch_inventory(sku): ..." }
            p { "For a stdio MCP server, put " code { "shapewatch tap --" } " before its command." }
            p.muted { "To see an incident first, run " code { "shapewatch demo" } "." }
        }
    }
}

fn tally(open: &[Event], all: usize, outlook: Markup) -> Markup {
    html! {
        p.row.muted {
            @for alike in open.chunk_by(|a, b| a.severity == b.severity) {
                (Tone::from(alike[0].severity).mark(format!("{} {}", alike.len(), alike[0].severity)))
            }
            @if all > open.len() { span { (all - open.len()) " hidden by the filter" } }
            @if all == 0 { (outlook) }
        }
    }
}

fn search(filter: &Filter, envs: &BTreeSet<String>) -> Markup {
    html! {
        form.row role="search" action="./" {
            input type="search" name="q" value=(filter.search) placeholder="Search tools ( / )" aria-label="Search tools" autocomplete="off";
            select name="env" aria-label="Environment" {
                option value="" { "All environments" }
                @for env in envs { option value=(env) selected[*env == filter.env] { (env) } }
            }
            noscript { button { "Filter" } }
        }
    }
}

fn tool_list(tools: &[ToolSummary], filter: &Filter) -> Markup {
    let pages = tools.len().div_ceil(TOOLS_PER_PAGE).max(1);
    let page = filter.page.clamp(1, pages);
    let shown = tools
        .iter()
        .skip((page - 1) * TOOLS_PER_PAGE)
        .take(TOOLS_PER_PAGE);
    let headings = [
        "Tool",
        "State",
        "Last 24 hours~",
        "#Calls, 7 days~",
        "#Changed",
        "#Errors~",
        "Probes~",
        "#Last call~",
    ];
    html! {
        h2 { (counted(tools.len() as u64, "tool")) }
        @if tools.is_empty() {
            p.muted { "No tool matches. " a href="./" { "Show all" } }
        } @else {
            (table("Tools", &headings, html! { @for tool in shown { (tool_row(tool)) } }))
        }
        @if pages > 1 {
            nav.row.pages aria-label="Pages" {
                @if page > 1 { a href=(filter.link("./", page - 1)) { "← Previous" } }
                span.muted { "Page " (page) " of " (pages) }
                @if page < pages { a href=(filter.link("./", page + 1)) { "Next →" } }
            }
        }
    }
}

fn tool_row(tool: &ToolSummary) -> Markup {
    let (tone, state) = parts::tool_state(tool);
    let hourly = &tool.hourly_calls;
    let share = |share: f64| html! { @if share > 0.0 { b { (percent(share)) } } @else { span.muted { "–" } } };
    let worst = [
        ProbeOutcome::Failed,
        ProbeOutcome::Unreachable,
        ProbeOutcome::Passed,
    ]
    .into_iter()
    .find(|&outcome| tool.probes.iter().any(|probe| probe.outcome == outcome));
    html! {
        tr {
            th scope="row" {
                a href=(tool_link(&tool.tool, &tool.env)) { (tool.tool) } " " span.chip { (tool.env) }
                @if !tool.notes.is_empty() { " " span.chip title=(tool.notes.join("\n")) { (counted(tool.notes.len() as u64, "note")) } }
            }
            td { @match &tool.incident {
                Some(id) => a href={ "incidents/" (id) } { (tone.mark(state)) },
                None => (tone.mark(state)),
            } }
            td.wide { (sparkline(hourly, hourly.iter().copied().max().unwrap_or(0), &counted(hourly.iter().sum(), "call"))) }
            td.num.wide { (count(tool.calls)) }
            td.num { (share(tool.changed_share)) }
            td.num.wide {
                @if tool.window_calls > 0 { (share(tool.error_rate)) } @else {
                    (share(tool.last_window.error_rate()))
                    @if let (Some(time), 1..) = (tool.last_seen, tool.last_window.errors) { small { (when(time)) } }
                }
            }
            td.wide { @match worst.map(parts::probe_state) {
                Some((tone, word)) => (tone.mark(word)),
                None => span.muted { "none" },
            } }
            td.num.wide.muted { @match tool.last_seen { Some(time) => (when(time)), None => "never" } }
        }
    }
}

fn delivery(sinks: &[SinkStatus]) -> Markup {
    let state = |sink: &SinkStatus| match (&sink.error, sink.pending, sink.last_delivered) {
        (Some(_), waiting, _) => Tone::Bad.mark(format!("failing, {waiting} waiting")),
        (None, waiting @ 1.., _) => Tone::Info.mark(format!("{waiting} waiting")),
        (None, 0, Some(time)) => Tone::Good.mark(html! { "delivered " (when(time)) }),
        (None, 0, None) => Tone::Plain.mark("nothing sent yet"),
    };
    card(
        "Where alerts go",
        html! {
            @if sinks.is_empty() { p.muted { "Only to the daemon's log. Add a sink in " code { "alerts/" } " to be told." } }
            ul.list { @for sink in sinks { li { span { (sink.name) " " span.chip { (sink.kind) } } (state(sink)) } } }
        },
    )
}

fn silences(silences: &[Silence]) -> Markup {
    card(
        "Silences",
        html! {
            @if silences.is_empty() { p.muted { "Nothing is silenced." } }
            ul.list {
                @for silence in silences {
                    li id={ "silence-" (silence.id) } {
                        div {
                            p { (silence.scope()) }
                            p.muted { "by " (silence.by) ", ends " (when(silence.until)) @if let Some(why) = &silence.reason { ": " (why) } }
                        }
                        (button("Lift", "silences/lift", &[("silence", &silence.id)]))
                    }
                }
            }
        },
    )
}
