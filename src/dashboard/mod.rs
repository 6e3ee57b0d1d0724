//! The pages for people. Each is whole without script, which only keeps it fresh.
//!
//! Links are relative to the dashboard's root, so that a reverse proxy may put it under any path.

mod chaos;
mod chart;
mod form;
mod frame;
mod group;
mod incident;
mod listing;
mod overview;
mod parts;
mod tool;
mod trials;
mod verdicts;

use axum::Router;
use axum::middleware::from_fn;
use axum::routing::get;
use http::header::CONTENT_TYPE;

use crate::daemon::Daemon;

pub(crate) fn pages() -> Router<Daemon> {
    let asset =
        |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let pages = Router::new()
        .route(
            "/assets/style.css",
            asset("text/css", include_str!("assets/style.css")),
        )
        .route(
            "/assets/live.js",
            asset("text/javascript", include_str!("assets/live.js")),
        )
        .route(
            "/assets/icon.svg",
            asset("image/svg+xml", include_str!("assets/icon.svg")),
        )
        .merge(overview::routes())
        .merge(incident::routes())
        .merge(group::routes())
        .merge(listing::routes())
        .merge(tool::routes())
        .merge(chaos::routes())
        .merge(trials::routes());
    pages.route_layer(from_fn(frame::wrap))
}
