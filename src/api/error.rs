//! A refused request, and extractors that refuse in the same form: `{"error": "why"}`.

use std::fmt::Display;

use axum::Extension;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use maud::{DOCTYPE, html};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::daemon::DaemonError;

/// What a handler of the API returns.
pub(crate) type Reply<T> = Result<Json<T>, ApiError>;

#[derive(Clone, Debug, Serialize, JsonSchema, thiserror::Error)]
#[error("{error}")]
pub(crate) struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    /// What is wrong, in words for a person.
    pub error: String,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, problem: impl Display) -> Self {
        let error = format!("{problem:#}");
        Self { status, error }
    }

    pub(crate) fn bad_request(problem: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, problem)
    }

    pub(crate) fn not_found(problem: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, problem)
    }

    pub(crate) fn conflict(problem: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, problem)
    }

    pub(crate) fn unavailable(problem: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, problem)
    }
}

impl From<DaemonError> for ApiError {
    fn from(error: DaemonError) -> Self {
        let status = match error {
            DaemonError::Invalid(_) => StatusCode::BAD_REQUEST,
            DaemonError::NotFound(_) => StatusCode::NOT_FOUND,
            DaemonError::Conflict(_) => StatusCode::CONFLICT,
            DaemonError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            DaemonError::Overloaded(_) => StatusCode::TOO_MANY_REQUESTS,
            DaemonError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        DaemonError::from(error).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let advice = match self.status.as_u16() {
            429 | 503 => Some((header::RETRY_AFTER, "1")),
            401 => Some((header::WWW_AUTHENTICATE, "Basic realm=\"shapewatch\"")),
            _ => None,
        };
        let mut response = (self.status, Extension(self.clone()), Json(self)).into_response();
        let advice = advice.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(advice);
        response
    }
}

/// Whether a person's browser asks, and not a program.
pub(super) fn wants_page(headers: &HeaderMap) -> bool {
    let accepted = headers.get(header::ACCEPT).and_then(|it| it.to_str().ok());
    accepted.is_some_and(|it| it.starts_with("text/html"))
}

/// Turns a refusal into a page, and leaves any other response alone. The page has no style sheet,
/// since that is behind the same login.
pub(super) fn as_page(mut response: Response, path: &str) -> Response {
    let Some(ApiError { status, error }) = response.extensions_mut().remove() else {
        return response;
    };
    let root = format!(
        "./{}",
        "../".repeat(path.matches('/').count().saturating_sub(1))
    );
    let (title, words, label) = match status {
        StatusCode::UNAUTHORIZED => (
            "Sign in",
            "The password is the admin token, SHAPEWATCH_ADMIN_TOKEN. The name is recorded with what you do.",
            "Sign in again",
        ),
        StatusCode::NOT_FOUND if !path.starts_with("/v1/") => (
            "Not found",
            "No page has this address.",
            "Go to the overview",
        ),
        _ => ("That was not done", error.as_str(), "Go to the overview"),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · shapewatch" }
            }
            body { h1 { (title) } p { (words) } p { a href=(root) { (label) } } }
        }
    };
    let (mut head, _) = response.into_parts();
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    (head, page).into_response()
}

/// A JSON body, of a request or of a reply.
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        match axum::Json::from_request(request, state).await {
            Ok(axum::Json(value)) => Ok(Self(value)),
            Err(refusal) => Err(ApiError::new(refusal.status(), refusal.body_text())),
        }
    }
}

/// A request's query parameters.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        match axum::extract::Query::try_from_uri(&parts.uri) {
            Ok(query) => Ok(Self(query.0)),
            Err(refusal) => Err(ApiError::bad_request(refusal.body_text())),
        }
    }
}
