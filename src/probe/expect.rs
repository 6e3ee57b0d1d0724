//! Everything that a probe demands of one answer.

use std::collections::BTreeSet;
use std::time::Duration;

use http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::fields::{Body, Fields};
use super::schema::Schema;
use crate::drift::Contract;
use crate::shape::Path;
use crate::yaml::mistake;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Expect {
    /// An HTTP status, or a list of them. The default is any from 200 to 299.
    pub status: Statuses,
    /// The longest that an answer may take.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    max_latency: Option<Duration>,
    fields: Fields,
    schema: Option<Schema>,
    /// The response must fit the tool's accepted baseline.
    pub baseline: bool,
    /// Variants of which one must pass, as during a migration.
    pub any_of: Vec<Variant>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Variant {
    /// What results call it. The default is its number, from 1.
    name: Option<String>,
    #[serde(default)]
    fields: Fields,
    schema: Option<Schema>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value", extend("type" = ["integer", "string", "array"]))]
pub(crate) struct Statuses(pub Vec<StatusCode>);

impl TryFrom<Value> for Statuses {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let listed = value.as_array().cloned().unwrap_or(vec![value]);
        let codes = listed
            .iter()
            .map(|code| code.to_string().trim_matches('"').parse());
        let codes = codes.collect::<Result<_, _>>().map(Self);
        codes.map_err(|_| mistake("this is no HTTP status", "write `200`, or `[200, 404]`"))
    }
}

impl Statuses {
    pub(crate) fn failure(&self, status: StatusCode) -> Option<String> {
        let listed: Vec<_> = self.0.iter().map(StatusCode::as_str).collect();
        let (is_expected, expected) = match listed.is_empty() {
            true => (status.is_success(), "2xx".into()),
            false => (self.0.contains(&status), listed.join(" or ")),
        };
        (!is_expected).then(|| format!("status: expected {expected}, found {}", status.as_str()))
    }
}

#[derive(Default)]
pub(crate) struct Findings {
    pub failures: Vec<String>,
    /// The first of `any_of` that passed.
    pub variant: Option<String>,
}

impl Expect {
    pub(crate) fn reads_response(&self) -> bool {
        !self.fields.is_empty() || self.schema.is_some() || self.baseline || !self.any_of.is_empty()
    }

    pub(crate) fn required_paths(&self) -> BTreeSet<Path> {
        let each = self.any_of.iter().map(|v| v.fields.required_paths());
        let in_all = each.reduce(|a, b| &a & &b).unwrap_or_default();
        &self.fields.required_paths() | &in_all
    }

    pub(crate) fn check(
        &self,
        response: &[u8],
        latency: Duration,
        baseline: Option<&Contract>,
    ) -> Findings {
        let body = Body::new(response, crate::wire::clock::now());
        let mut failures = failures(&self.fields, self.schema.as_ref(), &body);
        if let Some(limit) = self.max_latency.filter(|limit| latency > *limit) {
            let limit = humantime::format_duration(limit);
            failures.push(format!("latency: expected at most {limit}"));
        }
        if let Some(contract) = baseline.filter(|_| self.baseline) {
            let breaking = contract.violations(response).into_iter();
            failures.extend(breaking.map(|change| format!("baseline: {change}")));
        }
        let variant = self.passing_variant(&body);
        let variant = variant.map_err(|of_each| failures.extend(of_each)).ok();
        Findings { failures, variant }
    }

    fn passing_variant(&self, body: &Body) -> Result<String, Vec<String>> {
        let mut of_each = Vec::new();
        for (number, variant) in (1..).zip(&self.any_of) {
            let name = variant.name.clone().unwrap_or(format!("{number}"));
            let own = failures(&variant.fields, variant.schema.as_ref(), body);
            if own.is_empty() {
                return Ok(name);
            }
            of_each.extend(own.iter().map(|why| format!("variant {name}: {why}")));
        }
        Err(of_each)
    }
}

fn failures(fields: &Fields, schema: Option<&Schema>, body: &Body) -> Vec<String> {
    let by_schema = schema.map(|schema| schema.failures(&body.value, "the schema"));
    [fields.failures(body), by_schema.unwrap_or_default()].concat()
}
