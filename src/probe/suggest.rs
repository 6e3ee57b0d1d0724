//! Writes a probe from the fields that a baseline shows to be dependable.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::drift::Contract;
use crate::shape::{Path, Step, Type};
use crate::yaml::literal;

#[derive(Serialize)]
struct Suggestion<'a> {
    name: String,
    tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    env: Option<String>,
    every: &'a str,
    http: BTreeMap<&'a str, String>,
    expect: BTreeMap<&'a str, BTreeMap<&'a Path, String>>,
}

/// A probe file for the contract's tool. Its address is left to the variable `TOOL_URL`, with
/// the tool's name in capitals.
pub(crate) fn suggest(contract: &Contract) -> anyhow::Result<String> {
    let variable = contract
        .tool
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let variable = variable.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let fields = contract.fields.iter();
    let fields =
        fields.filter(|(path, _)| is_dependable(contract, path) && !is_implied(contract, path));
    let fields = fields.map(|(path, field)| {
        let types: Vec<_> = field.types.iter().map(|kind| kind.name()).collect();
        (path, types.join(" | "))
    });
    let fields: BTreeMap<_, _> = fields.collect();
    let caveat = match fields.keys().all(|path| path.parent().is_none()) {
        true => {
            "# No field is in every response, so this checks little. If there are several variants,\n\
                 # list each one's fields under `any_of`.\n"
        }
        false => "",
    };
    let yaml = serde_saphyr::to_string(&Suggestion {
        name: literal(&format!("{}-contract", contract.tool)),
        tool: literal(&contract.tool),
        env: contract.env.as_deref().map(literal),
        every: "5m",
        http: [("url", format!("${{{}_URL}}", variable.to_uppercase()))].into(),
        expect: [("fields", fields)].into(),
    })?;
    let advice = "# Aim it at a request that changes nothing, for a record that is always there.\n\
    # For an MCP tool, put `mcp: {command: [...], call: TOOL, arguments: {...}}` in place of `http`.";
    Ok(format!("{advice}\n{caveat}{yaml}"))
}

/// It is always there, inside parents that are always there and always of one type.
fn is_dependable(contract: &Contract, path: &Path) -> bool {
    let field = |path: &Path| contract.fields.get(path);
    let mut parents = std::iter::successors(path.parent(), Path::parent);
    // Of a field that was always null, nothing is known yet.
    field(path).is_some_and(|own| !own.may_be_missing && own.types != [Type::Null].into())
        && parents.all(|parent| {
            field(&parent).is_none_or(|own| !own.may_be_missing && own.types.len() == 1)
        })
}

/// A rule for one of its fields says as much.
fn is_implied(contract: &Contract, path: &Path) -> bool {
    let below = contract.fields.range(path.clone()..).skip(1);
    let mut below = below.take_while(|(other, _)| other.is_within(path));
    let is_field = |other: &Path| matches!(other.steps().last(), Some(Step::Key(_)));
    below.any(|(other, _)| is_field(other) && is_dependable(contract, other))
}
