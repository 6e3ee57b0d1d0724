//! Who may ask for what: tokens, and keeping other sites' pages out.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::uri::Authority;
use http::{HeaderMap, Method, Request, StatusCode, header};
use subtle::ConstantTimeEq;

use super::ApiError;
use crate::daemon::config::{DaemonFile, Tokens};
use crate::wire::net;
use crate::yaml::Secret;

pub(crate) fn check<B>(file: &DaemonFile, request: &Request<B>) -> Result<(), ApiError> {
    let headers = request.headers();
    let host = text(headers, header::HOST).unwrap_or_default();
    if let Some(origin) = headers.get(header::ORIGIN)
        && !is_own_origin(file, origin.to_str().unwrap_or_default(), host)
    {
        return Err(forbidden(
            "a page of another origin may not call this daemon: behind a proxy, set `url` in shapewatch.yaml",
        ));
    }
    // A page that points its own name at this machine has no token, so tokens make any name safe.
    if file.tokens.are_set() {
        check_token(&file.tokens, request)
    } else if is_own_host(file, host) {
        Ok(())
    } else {
        Err(forbidden(
            "without a token this daemon answers only as localhost, or as the `url` in shapewatch.yaml",
        ))
    }
}

fn is_own_host(file: &DaemonFile, host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let public = file.url.as_ref().and_then(|url| url.host_str());
        net::is_loopback(authority.host()) || public == Some(authority.host())
    })
}

fn is_own_origin(file: &DaemonFile, origin: &str, host: &str) -> bool {
    let public = file
        .url
        .as_ref()
        .map(|url| url.origin().ascii_serialization());
    origin
        .split_once("://")
        .is_some_and(|(_, rest)| rest == host)
        || public.is_some_and(|public| public == origin)
}

fn check_token<B>(tokens: &Tokens, request: &Request<B>) -> Result<(), ApiError> {
    let path = request.uri().path();
    let offered = offered_token(request.headers());
    let offered = offered.map(|token| blake3::hash(&token));
    // Hashes have one length, so the comparison does not even tell how long the token is.
    let holds = |token: &Option<Secret>| {
        offered.zip(token.as_ref()).is_some_and(|(offered, token)| {
            let token = blake3::hash(token.expose().as_bytes());
            offered.as_bytes().ct_eq(token.as_bytes()).into()
        })
    };
    let reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let open_to_senders = if reads {
        path == "/metrics" || tokens.admin.is_none()
    } else {
        is_ingest(path)
    };
    // A browser asks for another password only after a 401.
    let may_sign_in = tokens.admin.is_some() && super::error::wants_page(request.headers());
    let sends = holds(&tokens.send);
    if (sends && open_to_senders) || holds(&tokens.admin) || path == "/health" {
        Ok(())
    } else if sends && !may_sign_in {
        Err(forbidden(
            "this needs the admin token: set SHAPEWATCH_ADMIN_TOKEN, here and for the daemon",
        ))
    } else {
        let problem = "the token is missing or wrong: set SHAPEWATCH_TOKEN or \
            SHAPEWATCH_ADMIN_TOKEN, or send `Authorization: Bearer TOKEN`";
        Err(ApiError::new(StatusCode::UNAUTHORIZED, problem))
    }
}

fn is_ingest(path: &str) -> bool {
    let below_tool = path
        .strip_prefix("/v1/tools/")
        .and_then(|rest| rest.split_once('/'));
    matches!(path, "/v1/calls" | "/v1/traces" | "/v1/chaos/calls")
        || matches!(below_tool, Some((_, "calls")))
}

/// A bearer token, or the password that a browser asked its user for.
fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, rest) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(rest.trim().into());
    }
    login(headers).map(|(_, password)| password.into())
}

/// The name and the password that a browser asked its user for.
pub(crate) fn login(headers: &HeaderMap) -> Option<(String, String)> {
    let (_, encoded) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    let pair = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    let pair = String::from_utf8_lossy(&pair);
    let (name, password) = pair.split_once(':')?;
    Some((name.into(), password.into()))
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn forbidden(problem: &str) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, problem)
}
