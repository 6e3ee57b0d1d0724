//! Writes probes that require the fields on which an agent turned out to depend.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::fields::{Dependence, Field, FieldMap, Place};
use crate::chaos::tape::{Source, Take};
use crate::shape::Path;
use crate::yaml::literal;

const ADVICE: &str = "# The fields that the agent depends on, from `shapewatch chaos sweep`. Move this file to probes/.
# Each probe is off until its variable is set. Aim it at a request that changes nothing.
";

#[derive(Serialize)]
struct Probe {
    name: String,
    tool: String,
    enabled: String,
    every: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mcp: Option<Value>,
    expect: Value,
}

pub(crate) fn write(
    map: &FieldMap,
    fields: &BTreeMap<Place, Field>,
    takes: &[Take],
) -> Result<Option<String>> {
    let mut rules: BTreeMap<&str, BTreeMap<&Path, String>> = BTreeMap::new();
    for found in map
        .fields
        .iter()
        .filter(|it| it.verdict >= Dependence::FailedLoudly)
    {
        let types = fields[&(found.tool.clone(), found.path.clone())]
            .types
            .iter();
        let types: Vec<_> = types.map(|it| it.name()).collect();
        rules
            .entry(&found.tool)
            .or_default()
            .insert(&found.path, types.join(" | "));
    }
    let probes = rules.into_iter().filter_map(|(tool, rules)| {
        let take = takes
            .iter()
            .find(|it| it.request.tool == tool && it.output().is_some())?;
        Some(probe(take, json!({"fields": rules})))
    });
    match &probes.collect::<Vec<_>>()[..] {
        [] => Ok(None),
        probes => Ok(Some(format!(
            "{ADVICE}{}",
            serde_saphyr::to_string(&probes)?
        ))),
    }
}

fn probe(take: &Take, expect: Value) -> Probe {
    let tool = &take.request.tool;
    let is_mcp = take.request.method == "tools/call";
    let (variable, rest, has_token) = match &take.source {
        // Only a GET is sure to be harmless when it is repeated.
        Source::Url {
            variable,
            rest,
            is_get,
            has_token,
        } if *is_get || is_mcp => (variable.clone(), without_secrets(rest), *has_token),
        _ => (format!("{}_URL", shouted(tool)), String::new(), false),
    };
    let mut target =
        json!({"url": format!("${{{variable}:-}}{}", if is_mcp { "" } else { &rest })});
    if has_token {
        let name = variable.trim_end_matches("_URL");
        target["headers"] = json!({"Authorization": format!("${{{name}_AUTHORIZATION:-}}")});
    }
    if is_mcp {
        target["call"] = literal(tool).into();
        if let Ok(arguments @ Value::Object(_)) =
            serde_json::from_str(&literal(&take.request.arguments.to_string()))
        {
            target["arguments"] = arguments;
        }
    }
    Probe {
        name: format!("{}-fields", shouted(tool).to_lowercase().replace('_', "-")),
        tool: literal(tool),
        enabled: format!("${{{variable}:-false}}"),
        every: "5m",
        http: (!is_mcp).then(|| target.clone()),
        mcp: is_mcp.then_some(target),
        expect,
    }
}

/// A name as an environment variable has it.
fn shouted(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_uppercase();
    if name.starts_with(char::is_alphabetic) {
        name
    } else {
        format!("TOOL_{name}")
    }
}

/// Leaves the query's credentials to variables of the same names.
fn without_secrets(url: &str) -> String {
    let Some((path, query)) = url.split_once('?') else {
        return literal(url);
    };
    let pairs = query.split('&').map(|pair| {
        let name = pair.split('=').next().unwrap_or_default();
        let variable = shouted(name);
        match ["KEY", "TOKEN", "SECRET", "SIG", "AUTH", "PASS", "APPID"]
            .iter()
            .any(|it| variable.contains(it))
        {
            true => format!("{}=${{{variable}:-}}", literal(name)),
            false => literal(pair),
        }
    });
    format!("{}?{}", literal(path), pairs.collect::<Vec<_>>().join("&"))
}
