//! The files in `.agentbreak/`, read as AgentBreak reads them: an unknown key is only a warning.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ledger::Limits;
use crate::fault::{Preset, Scenario};
use crate::wire::auth::{Auth, OAuth2};
use crate::wire::mcp::Tool;
use crate::yaml::{self, Loader, Located, Secret};

pub(crate) const FOLDER: &str = ".agentbreak";

/// `application.yaml`
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Application {
    pub llm: Section,
    pub mcp: Section,
    pub rest: Section,
    pub serve: Serve,
    pub history: HistoryFile,
    pub score: Limits,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Section {
    pub enabled: Option<bool>,
    pub mode: Option<Mode>,
    pub upstream_url: Option<String>,
    pub auth: Credentials,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Mock,
    Proxy,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Serve {
    pub host: String,
    pub port: u16,
}

impl Default for Serve {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: 5005,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HistoryFile {
    pub enabled: bool,
    pub db_path: PathBuf,
}

impl Default for HistoryFile {
    fn default() -> Self {
        Self {
            enabled: false,
            db_path: Path::new(FOLDER).join("history.db"),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Credentials {
    r#type: Scheme,
    token: Option<Secret>,
    env: Option<String>,
    header_name: Option<String>,
    username: Option<String>,
    password_env: Option<String>,
    token_url: Option<String>,
    client_id: Option<String>,
    client_secret_env: Option<String>,
    scopes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Scheme {
    #[default]
    None,
    Bearer,
    ApiKey,
    Basic,
    Oauth2ClientCredentials,
}

impl Credentials {
    /// `None` while the variable that should hold the secret is not set.
    pub(crate) fn resolve(&self) -> Result<Option<Auth>> {
        let needs = |key: &str| anyhow!("this `type` of `auth` needs `{key}`");
        let given = |value: &Option<String>, key| value.clone().ok_or_else(|| needs(key));
        let from = |variable: String| {
            let value = std::env::var(&variable).ok().filter(|it| !it.is_empty());
            if value.is_none() {
                tracing::warn!("{variable} is not set, so shapewatch adds no credentials");
            }
            value.map(|it| Secret::from(&*it))
        };
        let token = || match self.token.clone().filter(|it| !it.expose().is_empty()) {
            Some(token) => Ok(Some(token)),
            None => given(&self.env, "token` or `env").map(from),
        };
        Ok(match self.r#type {
            Scheme::None => None,
            Scheme::Bearer => token()?.map(Auth::Bearer),
            Scheme::ApiKey => {
                let header = given(&self.header_name, "header_name")?;
                token()?.map(|value| Auth::ApiKey { header, value })
            }
            Scheme::Basic => {
                let username = given(&self.username, "username")?;
                let password = from(given(&self.password_env, "password_env")?);
                password.map(|password| Auth::Basic { username, password })
            }
            Scheme::Oauth2ClientCredentials => {
                let token_url = expand(&given(&self.token_url, "token_url")?)?;
                let client_id = given(&self.client_id, "client_id")?;
                from(given(&self.client_secret_env, "client_secret_env")?).map(|client_secret| {
                    Auth::Oauth2(OAuth2 {
                        token_url: Secret::from(&*token_url),
                        client_id,
                        client_secret,
                        scopes: self.scopes.clone(),
                        params: Default::default(),
                        credentials_in_body: true,
                    })
                })
            }
        })
    }
}

/// Expands `$VAR` and `${VAR}` in a URL.
pub(crate) fn expand(url: &str) -> Result<String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$(?:([A-Za-z_]\w*)|\{(\w+)\})").expect("a valid pattern"));
    let mut unset = None;
    let expanded = VARIABLE.replace_all(url, |found: &Captures| {
        let (_, [name]) = found.extract();
        std::env::var(name)
            .inspect_err(|_| unset = Some(name.to_owned()))
            .unwrap_or_default()
    });
    match unset {
        Some(name) => Err(anyhow!("the environment variable {name} is not set")),
        None => Ok(expanded.trim().into()),
    }
}

/// `scenarios.yaml`
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ScenarioFile {
    pub version: Option<u32>,
    pub preset: Option<Preset>,
    pub presets: Vec<Preset>,
    pub scenarios: Vec<Scenario>,
}

impl ScenarioFile {
    /// The presets' scenarios, then its own.
    pub(crate) fn expand(self) -> Vec<Scenario> {
        let presets = self.preset.into_iter().chain(self.presets);
        presets
            .flat_map(Preset::scenarios)
            .chain(self.scenarios)
            .collect()
    }
}

/// `registry.json`: what an MCP server offers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Registry {
    #[serde(skip_deserializing)]
    pub version: u32,
    pub tools: Vec<Tool>,
    pub resources: Vec<Value>,
    pub prompts: Vec<Value>,
}

impl Registry {
    pub(crate) fn read(file: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_str(&yaml::read_text(file)?)?);
        read().with_context(|| format!("cannot read {}", file.display()))
    }
}

/// Reads a YAML file, and logs its unknown keys. `${...}` is plain text in it.
pub(crate) fn read<T: DeserializeOwned>(file: &Path) -> Result<Located<T>> {
    let text = yaml::read_text(file).map_err(|error| {
        let fix = "check the name, or write the files with `shapewatch chaos init`";
        anyhow!(yaml::mistake(
            format!("cannot read {}: {error}", file.display()),
            fix
        ))
    })?;
    let mut loader = Loader::new().lenient();
    let read = loader.text(file, &yaml::literal(&text));
    for warning in loader.warnings() {
        tracing::warn!("{warning}");
    }
    loader
        .finish(read)?
        .with_context(|| format!("cannot read {}", file.display()))
}
