//! `--upstream-env`: sends a command's calls to a real upstream through a session.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use url::{Position, Url};

use crate::proxy::Upstream;
use crate::wire::net;

/// An environment variable with a base URL, whose calls are to pass through the session.
#[derive(Clone)]
pub(crate) struct Redirect {
    pub variable: String,
    pub url: Url,
    pub origin: Upstream,
}

impl std::str::FromStr for Redirect {
    type Err = anyhow::Error;

    /// Reads `NAME`, which the environment has, or `NAME=URL`.
    fn from_str(text: &str) -> Result<Self> {
        let given = text
            .split_once('=')
            .map(|(name, url)| (name, url.to_owned()));
        let (name, url) = given.or_else(|| Some((text, std::env::var(text).ok()?))).with_context(|| {
            format!("--upstream-env: {text} is not set\n  fix: set it to the upstream's base URL, or write {text}=URL")
        })?;
        let url = net::web_url(url.trim()).with_context(|| {
            format!("--upstream-env: {name} holds no URL such as https://api.example.com")
        })?;
        ensure!(!name.is_empty(), "--upstream-env needs a variable's name");
        Ok(Self {
            variable: name.into(),
            origin: url.origin().ascii_serialization().parse()?,
            url,
        })
    }
}

impl Redirect {
    /// The same URL at another address, so that paths, and with them tool names, stay as they are.
    pub(crate) fn through(&self, address: SocketAddr) -> String {
        let user = &self.url[Position::BeforeUsername..Position::BeforeHost];
        let rest = &self.url[Position::BeforePath..];
        format!(
            "http://{user}{address}{}",
            if rest == "/" { "" } else { rest }
        )
    }
}
