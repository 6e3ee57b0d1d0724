//! Outgoing credentials and private certificate authorities, for probes and chaos alike.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use reqwest::{Certificate, Client, ClientBuilder, RequestBuilder, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::wire::net;
use crate::yaml::{Secret, mistake};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    /// A token for `Authorization: Bearer`.
    Bearer(Secret),
    /// HTTP basic authentication.
    Basic { username: String, password: Secret },
    /// A key in a header of its own.
    ApiKey {
        #[serde(default = "api_key_header")]
        header: String,
        value: Secret,
    },
    /// OAuth 2 client credentials. The token is renewed before it expires, and when it is refused.
    Oauth2(OAuth2),
}

fn api_key_header() -> String {
    "X-API-Key".into()
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: Secret,
    pub client_id: String,
    pub client_secret: Secret,
    #[serde(default)]
    pub scopes: Vec<String>,
    /// More fields of the token request, such as `audience` or `resource`.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// Sends the id and secret as form fields, for providers that refuse basic authentication.
    #[serde(default)]
    pub credentials_in_body: bool,
}

/// A PEM file of authorities to trust, besides the system's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "PathBuf")]
#[schemars(with = "String")]
pub struct Ca(Vec<u8>);

impl TryFrom<PathBuf> for Ca {
    type Error = String;

    fn try_from(file: PathBuf) -> Result<Self, String> {
        let fail = |why: &dyn std::fmt::Display| {
            let problem = format!("no certificate in {}: {why}", file.display());
            mistake(problem, "name a PEM file with the authority's certificate")
        };
        let pem = crate::yaml::read_text(&file).map_err(|error| fail(&error))?;
        match Certificate::from_pem_bundle(pem.as_bytes()) {
            Ok(certificates) if !certificates.is_empty() => Ok(Self(pem.into())),
            _ => Err(fail(&"it is not PEM")),
        }
    }
}

impl Ca {
    pub(crate) fn trust(&self, builder: ClientBuilder) -> ClientBuilder {
        builder.tls_certs_merge(Certificate::from_pem_bundle(&self.0).unwrap_or_default())
    }
}

/// A header whose value no log will show.
pub(crate) fn secret_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(name).map_err(|_| anyhow!("{name:?} is no header name"))?;
    let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
        anyhow!("the header {name} holds a line break, or a character beyond ASCII")
    })?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// Sends requests with fixed headers and credentials. Its errors hold neither those nor a URL.
pub struct Sender {
    client: Client,
    headers: BTreeMap<String, Secret>,
    auth: Option<Auth>,
    token: Mutex<Option<Token>>,
}

struct Token {
    value: String,
    fetched: Instant,
    good_for: Duration,
}

impl Sender {
    pub fn new(client: Client, headers: BTreeMap<String, Secret>, auth: Option<Auth>) -> Self {
        Self {
            client,
            headers,
            auth,
            token: Mutex::new(None),
        }
    }

    /// Sends what `build` makes, and once more with a new token if an OAuth 2 token is refused.
    pub async fn send(&self, build: impl Fn(&Client) -> RequestBuilder) -> Result<Response> {
        let response = self.send_once(build(&self.client)).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.forget_token().await {
            return self.send_once(build(&self.client)).await;
        }
        Ok(response)
    }

    /// The fixed headers and the credentials, for a request that is sent some other way.
    pub async fn headers(&self) -> Result<HeaderMap> {
        let fixed = self.headers.iter();
        let fixed = fixed.map(|(name, value)| secret_header(name, &value.current()));
        let mut headers: HeaderMap = fixed.collect::<Result<_>>()?;
        let authorization = |scheme: &str, credentials: String| {
            secret_header(AUTHORIZATION.as_str(), &format!("{scheme} {credentials}"))
        };
        let (name, value) = match &self.auth {
            None => return Ok(headers),
            Some(Auth::ApiKey { header, value }) => secret_header(header, &value.current()),
            Some(Auth::Bearer(token)) => authorization("Bearer", token.current()),
            Some(Auth::Oauth2(oauth)) => authorization("Bearer", self.token(oauth).await?),
            Some(Auth::Basic { username, password }) => {
                let pair = format!("{username}:{}", password.current());
                authorization("Basic", BASE64_STANDARD.encode(pair))
            }
        }?;
        headers.insert(name, value);
        Ok(headers)
    }

    /// Drops an OAuth 2 token that was refused, and says whether there was one.
    pub(crate) async fn forget_token(&self) -> bool {
        self.token.lock().await.take().is_some()
    }

    async fn send_once(&self, request: RequestBuilder) -> Result<Response> {
        let request = request.headers(self.headers().await?);
        request.send().await.map_err(describe)
    }

    async fn token(&self, oauth: &OAuth2) -> Result<String> {
        // Held across the fetch, so that callers who arrive together share one token.
        let mut held = self.token.lock().await;
        let token = match held.take() {
            Some(token) if token.fetched.elapsed() < token.good_for => token,
            _ => oauth
                .fetch(&self.client)
                .await
                .context("no OAuth 2 token")?,
        };
        Ok(held.insert(token).value.clone())
    }
}

fn describe(error: reqwest::Error) -> anyhow::Error {
    anyhow!(net::describe(error))
}

impl OAuth2 {
    async fn fetch(&self, client: &Client) -> Result<Token> {
        let fetched = Instant::now();
        let response = self.request(client).send().await.map_err(describe)?;
        let status = response.status();
        let reply = net::body(response, 1 << 20).await?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let Some(value) = reply["access_token"].as_str() else {
            // Only the standard's own codes: free text may repeat the credentials.
            let codes = ["invalid_client", "invalid_scope", "unauthorized_client"];
            let code = codes.into_iter().find(|code| reply["error"] == *code);
            let code = code.unwrap_or("no access_token");
            bail!("the token endpoint answered {status} with {code}");
        };
        // Some providers write the lifetime as a string.
        let lifetime = reply["expires_in"].to_string().trim_matches('"').parse();
        Ok(Token {
            value: value.into(),
            fetched,
            good_for: Duration::from_secs(lifetime.unwrap_or(3600)) / 10 * 9,
        })
    }

    fn request(&self, client: &Client) -> RequestBuilder {
        let mut form = self.params.clone();
        let mut set = |name: &str, value: String| form.insert(name.into(), value);
        set("grant_type", "client_credentials".into());
        if !self.scopes.is_empty() {
            set("scope", self.scopes.join(" "));
        }
        let mut request = client.post(self.token_url.expose());
        let (id, secret) = (self.client_id.clone(), self.client_secret.current());
        if self.credentials_in_body {
            set("client_id", id);
            set("client_secret", secret);
        } else {
            // RFC 6749, 2.3.1: both halves are form-encoded first.
            let encode = |text: String| -> String {
                url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
            };
            request = request.basic_auth(encode(id), Some(encode(secret)));
        }
        let request = request.header(ACCEPT, "application/json").form(&form);
        request.timeout(Duration::from_secs(30))
    }
}
