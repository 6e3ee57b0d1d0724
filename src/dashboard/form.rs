//! Forms: what a button posts, and who pressed it.
//!
//! They carry no token of their own, since `access` refuses every request from another origin.

use std::fmt::Display;
use std::str::FromStr;
use std::time::{Duration, Instant};

use axum::extract::{FromRequest, Request};
use axum::response::Redirect;
use maud::{Markup, html};
use tokio::sync::Mutex;

use super::frame::Refusal;
use crate::api::{self, ApiError};

/// What the handler of a form returns: the page that shows the result.
pub(crate) type Done = Result<Redirect, Refusal>;

const DOUBLE_CLICK: Duration = Duration::from_secs(2);

/// The last form that was acted on, when, and where that led.
static LAST_DONE: Mutex<Option<(String, Instant, Redirect)>> = Mutex::const_new(None);

/// A posted form, or the query of a GET.
#[derive(Default)]
pub(crate) struct Form {
    action: String,
    fields: Vec<(String, String)>,
    pub by: Option<String>,
}

impl<S: Send + Sync> FromRequest<S> for Form {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let name = api::login(request.headers()).map(|(name, _)| name);
        let by = name
            .filter(|name| !name.is_empty())
            .or(Some("dashboard".into()));
        let action = request.uri().path().to_owned();
        match axum::Form::from_request(request, state).await {
            Ok(axum::Form(fields)) => Ok(Self { action, fields, by }),
            Err(refusal) => Err(ApiError::new(refusal.status(), refusal.body_text()).into()),
        }
    }
}

impl Form {
    /// Acts on the form. The second half of a double click gets the answer of the first.
    pub(crate) async fn once(&self, act: impl Future<Output = Done>) -> Done {
        let name = format!("{} {:?} {}", self.action, self.by, self.digest());
        let mut last = LAST_DONE.lock().await;
        if let Some((done, at, result)) = &*last
            && *done == name
            && at.elapsed() < DOUBLE_CLICK
        {
            return Ok(result.clone());
        }
        let result = act.await?;
        *last = Some((name, Instant::now(), result.clone()));
        Ok(result)
    }

    /// A field's values, without the empty ones.
    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let given = self
            .fields
            .iter()
            .filter(move |(field, value)| field == name && !value.is_empty());
        given.map(|(_, value)| value.as_str())
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.values(name).next().map(String::from)
    }

    pub(crate) fn all<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>, ApiError> {
        let invalid = |error| ApiError::bad_request(format!("`{name}` is not valid: {error}"));
        self.values(name)
            .map(|value| value.parse().map_err(invalid))
            .collect()
    }

    pub(crate) fn optional<T: FromStr<Err: Display>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        Ok(self.all(name)?.pop())
    }

    /// Equal for forms that were filled in alike.
    pub(crate) fn digest(&self) -> blake3::Hash {
        blake3::hash(format!("{:?}", self.fields).as_bytes())
    }

    /// The two rows that were ticked with [`pick`].
    pub(crate) fn picked<T: FromStr<Err: Display>>(&self) -> Result<[T; 2], ApiError> {
        let wrong = |_| ApiError::bad_request("Go back and tick exactly two runs.");
        self.all("run")?.try_into().map_err(wrong)
    }

    pub(crate) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, ApiError> {
        self.optional(name)?
            .ok_or_else(|| ApiError::bad_request(format!("`{name}` is missing")))
    }
}

/// A button that posts these fields.
pub(crate) fn button(label: &str, action: &str, fields: &[(&str, &str)]) -> Markup {
    html! {
        form method="post" action=(action) {
            @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
            button { (label) }
        }
    }
}

/// A button that first shows what it would do.
pub(crate) fn confirmed(label: &str, body: Markup) -> Markup {
    html! { details.action { summary.button { (label) "…" } div { (body) } } }
}

/// A box that ticks one run for a comparison.
pub(crate) fn pick(id: impl maud::Render, name: &str) -> Markup {
    html! { input.pick type="checkbox" name="run" value=(id) aria-label={ "Compare " (name) }; }
}
