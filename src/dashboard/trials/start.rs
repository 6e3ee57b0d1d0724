//! The form that starts a trial. A key goes from it to the run, and never back into a page.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use clap::ValueEnum;
use maud::{Markup, html};

use crate::api::ApiError;
use crate::api::trials::{Choice, Start};
use crate::daemon::Daemon;
use crate::dashboard::form::Form;
use crate::dashboard::frame::Page;
use crate::dashboard::parts::{Tone, capitalized, card, notice, prose};
use crate::trial::Mode;
use crate::wire::llm::Provider;

pub(crate) async fn start(State(daemon): State<Daemon>, given: Form) -> Response {
    let started = async { request(&given)?.apply(&daemon).await };
    match started.await.as_deref() {
        Ok([id]) => Redirect::to(&format!("trials/{id}")).into_response(),
        Ok(_) => Redirect::to("trials").into_response(),
        Err(refusal) => {
            let body = html! {
                h1 { "The trial did not start" }
                (notice(Tone::Bad, html! { span.lines { (prose(&capitalized(&refusal.error))) } }))
                div.columns { (form(&given)) }
            };
            (refusal.status, Page::new("Trials", body)).into_response()
        }
    }
}

fn request(given: &Form) -> Result<Start, ApiError> {
    let mut models = Vec::new();
    for role in ["first", "second"] {
        models.extend(choice(given, role)?);
    }
    if models.is_empty() {
        return Err(ApiError::bad_request("name a model"));
    }
    let modes = given
        .all::<String>("mode")?
        .into_iter()
        .map(|mode| named(&mode));
    let modes: Vec<Mode> = modes.collect::<Result<_, _>>()?;
    if modes.is_empty() {
        return Err(ApiError::bad_request("tick at least one fault"));
    }
    let tasks = given.text("tasks").unwrap_or_default().replace(',', " ");
    Ok(Start {
        models,
        modes,
        judge: choice(given, "judge")?,
        tasks: tasks.split_whitespace().map(String::from).collect(),
        seed: given.optional("seed")?,
        label: given.text("label"),
        ..Start::default()
    })
}

fn choice(given: &Form, role: &str) -> Result<Option<Choice>, ApiError> {
    let field = |name: &str| given.text(&format!("{role}_{name}"));
    let Some(model) = field("model") else {
        return Ok(None);
    };
    Ok(Some(Choice {
        provider: named(&field("provider").unwrap_or_default())?,
        model,
        base_url: field("url"),
        api: None,
        key: field("key").map(Into::into),
    }))
}

fn named<T: ValueEnum>(name: &str) -> Result<T, ApiError> {
    T::from_str(name, true).map_err(ApiError::bad_request)
}

/// The form, filled with what was `given` before.
pub(crate) fn form(given: &Form) -> Markup {
    let ticked = given.all::<String>("mode").unwrap_or_default();
    let is_ticked = |mode: &Mode| match ticked.is_empty() {
        true => Mode::STANDARD.contains(mode),
        false => ticked.contains(&mode.to_string()),
    };
    let optional = |role: &str, summary: &str| {
        html! {
            details open[given.text(&format!("{role}_model")).is_some()] { summary { (summary) } (model(given, role)) }
        }
    };
    card(
        "Start a trial",
        html! {
            form.stack method="post" action="trials" autocomplete="off" {
                (model(given, "first"))
                p.muted { small { "A key is used for this run and never kept. Without one, the daemon's own is used, and only with the provider itself." } }
                (optional("second", "A second model, under identical faults"))
                (optional("judge", "A judge, in place of plain rules"))
                details {
                    summary { "Faults, tasks and seed" }
                    div.fields {
                        (input(given, "tasks", "Tasks", "all, or ids with *"))
                        (input(given, "seed", "Seed", "1"))
                        (input(given, "label", "Label", ""))
                    }
                    fieldset.row aria-label="Faults" {
                        @for mode in Mode::value_variants() {
                            label.check { input type="checkbox" name="mode" value=(mode) checked[is_ticked(mode)]; (mode) }
                        }
                    }
                }
                button.primary { "Start" }
            }
        },
    )
}

fn model(given: &Form, role: &str) -> Markup {
    let name = |field: &str| format!("{role}_{field}");
    let chosen = given.text(&name("provider"));
    html! {
        fieldset.fields aria-label=(role) {
            label {
                "Provider"
                select name=(name("provider")) { @for provider in Provider::ALL { option selected[chosen == Some(provider.to_string())] { (provider) } } }
            }
            (input(given, &name("model"), "Model", ""))
            label { "API key" input type="password" name=(name("key")) autocomplete="off"; }
            (input(given, &name("url"), "Base URL", "optional"))
        }
    }
}

fn input(given: &Form, name: &str, label: &str, hint: &str) -> Markup {
    html! { label { (label) input name=(name) value=[given.text(name)] placeholder=(hint) spellcheck="false"; } }
}
