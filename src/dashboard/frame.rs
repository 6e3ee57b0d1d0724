//! What surrounds every page: the head, the navigation and the security headers.

use axum::Extension;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use maud::{DOCTYPE, Markup, html};

use crate::api::ApiError;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'";

/// What a handler of the dashboard returns.
pub(crate) type Shown = Result<Page, Refusal>;

#[derive(Clone)]
pub(crate) struct Page {
    title: String,
    body: Markup,
}

/// An error, as a page.
pub(crate) struct Refusal(ApiError);

impl Page {
    pub(crate) fn new(title: impl Into<String>, body: Markup) -> Self {
        let title = title.into();
        Self { title, body }
    }

    fn render(&self, path: &str, root: &str, is_live: bool) -> Markup {
        let section = path
            .split('/')
            .nth(1)
            .filter(|first| ["chaos", "trials"].contains(first));
        let tabs = [("./", "Overview"), ("chaos", "Chaos"), ("trials", "Trials")];
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · shapewatch" }
                    base href=(root);
                    link rel="icon" href="assets/icon.svg";
                    link rel="stylesheet" href="assets/style.css";
                    @if is_live { script defer src="assets/live.js" {} }
                }
                body {
                    header.top {
                        a.brand href="./" aria-label="shapewatch" {
                            img src="assets/icon.svg" alt="" width="22" height="22";
                            span { "shapewatch" }
                        }
                        nav {
                            @for (href, name) in tabs {
                                a href=(href) aria-current=[(href == section.unwrap_or("./")).then_some("true")] { (name) }
                            }
                        }
                        button #live type="button" hidden title="Pause or resume updates" { "Live" }
                    }
                    p #stale role="status" {}
                    main { (self.body) }
                }
            }
        }
    }
}

/// It is rendered by [`wrap`], which knows where it was asked for.
impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

impl<E: Into<ApiError>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let title = match self.0.status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::SERVICE_UNAVAILABLE => "The daemon is in trouble",
            _ => "That was not done",
        };
        let body = html! {
            section.card.empty {
                h1 { (title) }
                p { (super::parts::prose(&self.0.error)) }
                p { a href="./" { "Go to the overview" } }
            }
        };
        (self.0.status, Page::new(title, body)).into_response()
    }
}

pub(crate) async fn wrap(request: Request, next: Next) -> Response {
    let (path, is_live) = (request.uri().path().to_owned(), request.method().is_safe());
    let root = format!("./{}", "../".repeat(path.matches('/').count() - 1));
    let mut response = next.run(request).await;
    if let Some(page) = response.extensions_mut().remove::<Page>() {
        response = (response.status(), page.render(&path, &root, is_live)).into_response();
    }
    let headers = response.headers_mut();
    if let Some(place) = headers.get_mut(header::LOCATION)
        && let Ok(rooted) = HeaderValue::try_from([root.as_bytes(), place.as_bytes()].concat())
    {
        *place = rooted;
    }
    let fixed = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Under `no-referrer` a browser would post our own forms with `Origin: null`.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    headers.extend(fixed.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
