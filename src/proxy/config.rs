//! A proxy as users describe it, in `shapewatch.yaml` or with `--proxy`.

use std::net::SocketAddr;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::{Call, Upstream};
use crate::wire::net;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Proxy")]
pub struct Config {
    /// The address to listen on, such as `127.0.0.1:8080`. A port alone is on loopback.
    #[serde(deserialize_with = "listening")]
    #[schemars(with = "String", extend("type" = ["string", "integer"]))]
    pub listen: SocketAddr,
    /// The base URL to forward to. A request's path is appended to it.
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "String")]
    pub upstream: Upstream,
    /// The environment of its calls. Defaults to the daemon's.
    pub env: Option<String>,
    /// Put before each automatic tool name, to keep two upstreams with the same routes apart.
    #[serde(default)]
    pub prefix: String,
    /// Rules that name or ignore routes. The first that matches applies.
    #[serde(default)]
    pub routes: Vec<Rule>,
}

/// Reads `ADDR=UPSTREAM`.
impl FromStr for Config {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (listen, upstream) = (text
            .split_once('=')
            .filter(|(listen, _)| !listen.contains('/')))
        .context("write it as in 127.0.0.1:8080=https://api.example.com")?;
        Ok(Self {
            listen: address(listen)?,
            upstream: upstream.parse()?,
            env: None,
            prefix: String::new(),
            routes: Vec::new(),
        })
    }
}

impl Config {
    pub fn naming(&self) -> Naming {
        Naming {
            prefix: self.prefix.clone(),
            rules: self.routes.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RouteRule")]
pub struct Rule {
    /// An optional method and a path, as in `GET /items/{sku}`. `{name}` and `*` match one
    /// segment, and a last `**` matches the rest.
    #[serde(rename = "match", deserialize_with = "parsed")]
    #[schemars(with = "String")]
    pattern: Pattern,
    /// The tool's name. Defaults to the method and the path as written in `match`.
    tool: Option<String>,
    /// Forward these calls without watching them.
    #[serde(default)]
    ignore: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Pattern {
    method: Option<String>,
    path: String,
}

impl FromStr for Pattern {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.split_whitespace().rev();
        let path = words.next().unwrap_or_default().to_owned();
        let method = words.next().map(str::to_ascii_uppercase);
        ensure!(
            path.starts_with('/') && !path.contains('?') && words.next().is_none(),
            "write `match` as in `GET /items/{{sku}}` or `/internal/**`, without a query"
        );
        let partial = |part: &str| part.contains(['*', '{']) && !is_wildcard(part);
        ensure!(
            !segments(path.trim_end_matches("/**")).any(partial),
            "in `match`, `*` and `{{name}}` stand for a whole segment, and `**` comes last"
        );
        Ok(Self { method, path })
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}

fn is_wildcard(segment: &str) -> bool {
    segment == "*" || (segment.starts_with('{') && segment.ends_with('}'))
}

impl Pattern {
    fn matches(&self, method: &str, path: &str) -> bool {
        let mut given = segments(path);
        let fits = segments(self.path.trim_end_matches("/**")).all(|want| {
            given
                .next()
                .is_some_and(|it| it == want || is_wildcard(want))
        });
        fits && (self.path.ends_with("/**") || given.next().is_none())
            && self.method.as_ref().is_none_or(|want| want == method)
    }
}

/// How a proxy departs from the automatic tool names.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    pub(super) prefix: String,
    rules: Vec<Rule>,
}

impl Naming {
    /// Renames the call's tool, and says whether it is to be watched.
    pub(super) fn apply(&self, method: &str, path: &str, call: &mut Call) -> bool {
        let rule = self
            .rules
            .iter()
            .find(|rule| rule.pattern.matches(method, path));
        call.route.take_if(|_| rule.is_some());
        let tool = &mut call.tool;
        match rule {
            Some(Rule {
                tool: Some(name), ..
            }) => name.clone_into(tool),
            Some(rule) => *tool = format!("{}{method} {}", self.prefix, rule.pattern.path),
            None => tool.insert_str(0, &self.prefix),
        }
        rule.is_none_or(|rule| !rule.ignore)
    }
}

fn parsed<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = anyhow::Error>,
{
    read_with(deserializer, str::parse)
}

fn listening<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    read_with(deserializer, address)
}

fn read_with<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    read: fn(&str) -> Result<T>,
) -> Result<T, D::Error> {
    read(&String::deserialize(deserializer)?)
        .map_err(|error| de::Error::custom(format!("{error:#}")))
}

fn address(text: &str) -> Result<SocketAddr> {
    match text.trim_start_matches(':').parse() {
        Ok(port) => Ok(([127, 0, 0, 1], port).into()),
        Err(_) => net::socket_address(text)
            .context("an address to listen on is written as in 127.0.0.1:8080"),
    }
}
