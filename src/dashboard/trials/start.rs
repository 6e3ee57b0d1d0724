//! The form that starts a trial. A key goes from it to the run, and never back into a page.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use clap::ValueEnum;
use http::StatusCode;
use maud::{Markup, html};

use crate::api::ApiError;
use crate::api::trials::{Choice, Mistake, Start};
use crate::daemon::Daemon;
use crate::dashboard::form::Form;
use crate::dashboard::frame::Page;
use crate::dashboard::parts::{Tone, capitalized, card, notice, prose};
use crate::trial::Mode;
use crate::wire::llm::Provider;

pub(crate) async fn start(State(daemon): State<Daemon>, given: Form) -> Response {
    let trials = match request(&given).and_then(|it| it.plan(&daemon)) {
        Ok(trials) => trials,
        Err(mistake) => return refuse(&given, StatusCode::BAD_REQUEST, &mistake),
    };
    let started = daemon.start_trials_once(given.digest(), trials).await;
    match started.map_err(ApiError::from).as_deref() {
        Ok([id]) => Redirect::to(&format!("trials/{id}")).into_response(),
        Ok(_) => Redirect::to("trials").into_response(),
        Err(refusal) => refuse(&given, refusal.status, &Mistake::new("", &refusal.error)),
    }
}

fn refuse(given: &Form, status: StatusCode, mistake: &Mistake) -> Response {
    let body = html! {
        h1 { "The trial did not start" }
        div #mistake { (notice(Tone::Bad, html! { span.lines { (prose(&capitalized(&mistake.problem))) } })) }
        div.columns { (Filled { given, at_fault: &mistake.field }.form()) }
    };
    (status, Page::new("Trials", body)).into_response()
}

fn request(given: &Form) -> Result<Start, Mistake> {
    let [first, second, judge] = ["first", "second", "judge"].map(|role| choice(given, role));
    let first = first?.ok_or_else(|| Mistake::new("first_model", "name a model"))?;
    let ticked = given.all::<String>("mode").unwrap_or_default();
    let modes = ticked.iter().map(|mode| named("mode", mode));
    let modes: Vec<Mode> = modes.collect::<Result<_, _>>()?;
    if modes.is_empty() {
        return Err(Mistake::new("mode", "tick at least one fault"));
    }
    let tasks = given.text("tasks").unwrap_or_default().replace(',', " ");
    Ok(Start {
        models: [first].into_iter().chain(second?).collect(),
        modes,
        judge: judge?,
        tasks: tasks.split_whitespace().map(String::from).collect(),
        seed: given
            .optional("seed")
            .map_err(|it| Mistake::new("seed", it.error))?,
        label: given.text("label"),
        ..Start::default()
    })
}

/// Whether any field of this model differs from the empty form's.
fn is_touched(given: &Form, role: &str) -> bool {
    let field = |name: &str| given.text(&format!("{role}_{name}"));
    ["model", "key", "url"]
        .into_iter()
        .any(|it| field(it).is_some())
        || field("provider").is_some_and(|it| it != Provider::ALL[0].to_string())
}

fn choice(given: &Form, role: &str) -> Result<Option<Choice>, Mistake> {
    let field = |name: &str| given.text(&format!("{role}_{name}"));
    let read = || {
        Ok(Choice {
            provider: named(
                &format!("{role}_provider"),
                &field("provider").unwrap_or_default(),
            )?,
            model: field("model").unwrap_or_default(),
            base_url: field("url"),
            api: None,
            key: field("key").map(Into::into),
        })
    };
    is_touched(given, role).then(read).transpose()
}

fn named<T: ValueEnum>(field: &str, name: &str) -> Result<T, Mistake> {
    T::from_str(name, true).map_err(|problem| Mistake::new(field, problem))
}

pub(crate) fn empty_form() -> Markup {
    Filled {
        given: &Form::default(),
        at_fault: "",
    }
    .form()
}

/// The form with what was `given` before.
struct Filled<'a> {
    given: &'a Form,
    at_fault: &'a str,
}

impl Filled<'_> {
    fn form(&self) -> Markup {
        let ticked = self.given.all::<String>("mode").unwrap_or_default();
        let is_ticked = |mode: &Mode| match ticked.is_empty() && self.at_fault != "mode" {
            true => Mode::STANDARD.contains(mode),
            false => ticked.contains(&mode.to_string()),
        };
        let optional = |role: &str, summary: &str| {
            html! { details open[is_touched(self.given, role)] { summary { (summary) } (self.model(role)) } }
        };
        card(
            "Start a trial",
            html! {
                form.stack method="post" action="trials" autocomplete="off" {
                    (self.model("first"))
                    p.muted { small { "A key is used for this run and never kept. Without one, the daemon's own is used, and only with the provider itself." } }
                    (optional("second", "A second model, under identical faults"))
                    (optional("judge", "A judge, in place of plain rules"))
                    details open[["tasks", "seed", "label", "mode"].contains(&self.at_fault)] {
                        summary { "Faults, tasks and seed" }
                        div.fields {
                            (self.input("tasks", "Tasks", "all, or ids with *"))
                            (self.input("seed", "Seed", "1"))
                            (self.input("label", "Label", ""))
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

    fn model(&self, role: &str) -> Markup {
        let name = |field: &str| format!("{role}_{field}");
        let chosen = self.given.text(&name("provider"));
        html! {
            fieldset.fields aria-label=(role) {
                label {
                    "Provider"
                    select name=(name("provider")) { @for provider in Provider::ALL { option selected[chosen == Some(provider.to_string())] { (provider) } } }
                }
                (self.input(&name("model"), "Model", ""))
                (self.input(&name("key"), "API key", ""))
                (self.input(&name("url"), "Base URL", "optional"))
            }
        }
    }

    fn input(&self, name: &str, label: &str, hint: &str) -> Markup {
        let (is_key, is_at_fault) = (name.ends_with("_key"), name == self.at_fault);
        let mut value = self.given.text(name);
        let is_dropped = value.take_if(|_| is_key).is_some();
        html! {
            label {
                (label)
                input type=[is_key.then_some("password")] name=(name) value=[value] placeholder=(hint)
                    autocomplete="off" spellcheck="false" autofocus[is_at_fault]
                    aria-invalid=[is_at_fault.then_some("true")] aria-describedby=[is_at_fault.then_some("mistake")];
                @if is_dropped { (Tone::Warn.mark("Enter the key again: it is never sent back to a page.")) }
            }
        }
    }
}
