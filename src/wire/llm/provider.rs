//! Where each provider is, which format it speaks, and how it takes a key.

use std::fmt;

use anyhow::{Context, Result, ensure};
use reqwest::RequestBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Api;
use crate::wire::net;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Groq,
    Openai,
    Anthropic,
    Gemini,
    Deepseek,
}

struct Facts {
    name: &'static str,
    origin: &'static str,
    version_path: &'static str,
    api: Api,
    key_variables: &'static [&'static str],
    url_variable: &'static str,
}

impl Provider {
    pub const ALL: [Self; 5] = [
        Self::Groq,
        Self::Openai,
        Self::Anthropic,
        Self::Gemini,
        Self::Deepseek,
    ];

    fn facts(self) -> Facts {
        match self {
            Self::Groq => Facts {
                name: "groq",
                origin: "https://api.groq.com",
                version_path: "/openai/v1",
                api: Api::Chat,
                key_variables: &["GROQ_API_KEY"],
                url_variable: "GROQ_BASE_URL",
            },
            Self::Openai => Facts {
                name: "openai",
                origin: "https://api.openai.com",
                version_path: "/v1",
                api: Api::Responses,
                key_variables: &["OPENAI_API_KEY"],
                url_variable: "OPENAI_BASE_URL",
            },
            Self::Anthropic => Facts {
                name: "anthropic",
                origin: "https://api.anthropic.com",
                version_path: "/v1",
                api: Api::Anthropic,
                key_variables: &["ANTHROPIC_API_KEY"],
                url_variable: "ANTHROPIC_BASE_URL",
            },
            Self::Gemini => Facts {
                name: "gemini",
                origin: "https://generativelanguage.googleapis.com",
                version_path: "/v1beta",
                api: Api::Gemini,
                key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
                url_variable: "GOOGLE_GEMINI_BASE_URL",
            },
            Self::Deepseek => Facts {
                name: "deepseek",
                origin: "https://api.deepseek.com",
                version_path: "",
                api: Api::Chat,
                key_variables: &["DEEPSEEK_API_KEY"],
                url_variable: "DEEPSEEK_BASE_URL",
            },
        }
    }

    pub(crate) fn key_variable(self) -> &'static str {
        self.facts().key_variables[0]
    }

    pub(crate) fn has_key(self) -> bool {
        !self.keys().is_empty()
    }

    /// The keys in the provider's usual variable, where commas separate several.
    pub fn keys(self) -> Vec<String> {
        let listed = self
            .facts()
            .key_variables
            .iter()
            .find_map(|name| variable(name));
        super::split_keys(&listed.unwrap_or_default())
    }

    /// The base URL that the provider's own SDK would be redirected to.
    pub(crate) fn url_from_env(self) -> Option<String> {
        variable(self.facts().url_variable)
    }

    /// Most servers that stand in for OpenAI speak only chat completions.
    pub(super) fn api(self, base_url: Option<&str>) -> Api {
        let facts = self.facts();
        let elsewhere =
            base_url.is_some_and(|url| url.split('/').nth(2) != facts.origin.split('/').nth(2));
        if self == Self::Openai && elsewhere {
            Api::Chat
        } else {
            facts.api
        }
    }

    /// The URL that endpoints are appended to. SDKs disagree on whether a base URL ends with the
    /// version, so both spellings work.
    pub(crate) fn base(self, base_url: Option<&str>) -> Result<Url> {
        let facts = self.facts();
        let mut url = net::web_url(base_url.unwrap_or(facts.origin))
            .context("a base URL is written as in http://127.0.0.1:8080/v1")?;
        ensure!(
            url.password().is_none(),
            "a base URL takes no password: put the key in {}",
            self.key_variable()
        );
        let path = url.path().trim_end_matches('/').to_owned();
        let complete = path.contains("/v1") || (self == Self::Openai && !path.is_empty());
        url.set_path(&(path + if complete { "" } else { facts.version_path }));
        Ok(url)
    }

    pub(super) fn authorize(self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        let request = match self {
            Self::Anthropic => request.header("anthropic-version", "2023-06-01"),
            _ => request,
        };
        match (self, key) {
            (_, None) => request,
            (Self::Anthropic, Some(key)) => request.header("x-api-key", key),
            (Self::Gemini, Some(key)) => request.header("x-goog-api-key", key),
            (_, Some(key)) => request.bearer_auth(key),
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.facts().name)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}
