//! `shapewatch schema`: a JSON Schema for each kind of YAML file, made from the types that read them.

use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::output::{self, say};
use super::{Exit, Outcome};
use crate::chaos::files::{Application, ScenarioFile};
use crate::daemon::config::DaemonFile;
use crate::drift::Contract;
use crate::{alert, probe, trial};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Args {
    /// Print the schema of this kind of file
    kind: Option<Kind>,
    /// Write every kind's schema to DIR/KIND.json
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// shapewatch.yaml
    Config,
    /// probes/*.yaml
    Probes,
    /// alerts/*.yaml
    Alerts,
    /// baselines/*.yaml
    Baselines,
    /// .agentbreak/application.yaml
    Application,
    /// .agentbreak/scenarios.yaml
    Scenarios,
    /// The tools and tasks of `trial run`
    Trial,
}

impl Kind {
    fn schema(self) -> Schema {
        match self {
            Self::Config => schema::<DaemonFile>(),
            Self::Probes => schema::<OneOrList<probe::Definition>>(),
            Self::Alerts => schema::<OneOrList<alert::Definition>>(),
            Self::Baselines => schema::<OneOrList<Contract>>(),
            Self::Application => schema::<Application>(),
            Self::Scenarios => schema::<ScenarioFile>(),
            Self::Trial => schema::<trial::Suite>(),
        }
    }
}

pub(crate) fn run(args: Args) -> Outcome {
    if let Some(kind) = args.kind {
        output::json(&kind.schema())?;
    }
    if let Some(folder) = args.out {
        for kind in Kind::value_variants() {
            let name = kind.to_possible_value().context("a kind has no name")?;
            let file = folder.join(format!("{}.json", name.get_name()));
            let text = serde_json::to_string_pretty(&kind.schema())? + "\n";
            let written =
                std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&file, text));
            written.with_context(|| format!("cannot write {}", file.display()))?;
            say(format!("wrote {}", file.display()))?;
        }
    }
    Ok(Exit::Fine)
}

/// One definition, or a list of them.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "{T} file")]
#[expect(dead_code, reason = "only its schema is used")]
enum OneOrList<T> {
    One(T),
    List(Vec<T>),
}

/// Draft 7 is the one that editors support in full.
fn schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(allow_variable));
    settings.into_generator().into_root_schema_for::<T>()
}

/// `${VARIABLE}` may stand for a number, a flag or one of a few words too.
fn allow_variable(schema: &mut Schema) {
    const VARIABLE: &str = r"\$\{";
    let types = schema.get("type").cloned().unwrap_or_default();
    let mut types = types.as_array().cloned().unwrap_or(vec![types]);
    let has = |name: &str| types.contains(&Value::from(name));
    if ["integer", "number", "boolean"].into_iter().any(has) && !has("string") {
        types.push("string".into());
        schema.insert("type".into(), types.into());
        schema.insert("pattern".into(), VARIABLE.into());
    } else if let Some(words) = schema.remove("enum") {
        // The recursion would meet a nested `enum` again, and so each word becomes a `const`.
        let words = words
            .as_array()
            .into_iter()
            .flatten()
            .map(|word| json!({"const": word}));
        let variable = json!({"type": "string", "pattern": VARIABLE});
        schema.insert("anyOf".into(), words.chain([variable]).collect());
    }
}
