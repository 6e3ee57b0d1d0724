//! `baseline export` writes what a daemon has learned. `baseline import` takes in a file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::Value;

use super::client::Remote;
use super::output::{self, say};
use super::{Exit, Outcome};
use crate::baseline::{self, Format, Wanted};
use crate::drift::Contract;
use crate::yaml::{Loader, read_text, yaml_files};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write each tool's learned baseline to baselines/TOOL.yaml
    Export {
        #[command(flatten)]
        wanted: Wanted,
        /// Learn from this recording, as `replay` reads it, instead of asking the daemon
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// The recording holds TOOL's bare responses
        #[arg(long, requires_all = ["from", "tool"])]
        bare: bool,
        #[arg(long, value_enum, default_value = "yaml")]
        format: Format,
        #[command(flatten)]
        destination: Destination,
        #[command(flatten)]
        remote: Remote,
    },
    /// Add a JSON Schema, or a baseline from elsewhere, to baselines/
    Import {
        /// A JSON Schema of the tool's response, or a file or folder that `baseline export` wrote
        file: PathBuf,
        /// The tool that it describes [default: the one that the file names]
        #[arg(long)]
        tool: Option<String>,
        /// The environment that it holds in [default: all]
        #[arg(long)]
        env: Option<String>,
        #[command(flatten)]
        destination: Destination,
    },
}

#[derive(clap::Args)]
pub(crate) struct Destination {
    /// The folder to write to; `-` is standard output
    #[arg(long, short, value_name = "DIR", default_value = "baselines")]
    out: PathBuf,
    /// List the files that were written as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(command: Command) -> Outcome {
    match command {
        Command::Export {
            wanted,
            from: Some(file),
            bare,
            format,
            destination,
            ..
        } => {
            let replay = super::replay::learn(file, wanted.tool.clone().filter(|_| bare))?;
            let contracts = wanted.learned(replay.engine());
            ensure!(
                !contracts.is_empty(),
                "the recording has no successful response of {wanted}"
            );
            destination.write(&contracts, format)
        }
        Command::Export {
            wanted,
            format,
            destination,
            remote,
            ..
        } => super::block_on(async { destination.write(&fetch(&remote, &wanted).await?, format) }),
        Command::Import {
            file,
            tool,
            env,
            destination,
        } => {
            let mut contracts = read(&file, tool.as_deref())?;
            ensure!(
                contracts.len() == 1 || (tool.is_none() && env.is_none()),
                "{} holds several baselines\n  fix: leave out --tool and --env",
                file.display()
            );
            contracts[0].tool = tool.unwrap_or(contracts[0].tool.clone());
            contracts[0].env = env.or(contracts[0].env.take());
            destination.write(&contracts, Format::Yaml)
        }
    }
}

/// At least one baseline that the daemon has learned.
pub(crate) async fn fetch(remote: &Remote, wanted: &Wanted) -> Result<Vec<Contract>> {
    let request = remote.request(Method::GET, &["v1", "baselines"])?;
    let contracts: Vec<_> = remote.send(request.query(wanted)).await?;
    ensure!(
        !contracts.is_empty(),
        "the daemon has no baseline for {wanted}\n  \
         fix: send it some responses first; `shapewatch status` lists its tools"
    );
    Ok(contracts)
}

/// At least one baseline.
fn read(file: &Path, tool: Option<&str>) -> Result<Vec<Contract>> {
    let name = file.display();
    if file.is_dir() {
        let files = yaml_files(file).with_context(|| format!("cannot read {name}"))?;
        ensure!(!files.is_empty(), "{name} holds no YAML file");
        let each = files.iter().map(|file| read(file, tool));
        return Ok(each.collect::<Result<Vec<_>>>()?.concat());
    }
    let text = read_text(file).with_context(|| format!("cannot read {name}"))?;
    // A schema has no variables, so it does not go through the loader.
    let yaml = serde_saphyr::options! { strict_booleans: true };
    let parsed = serde_json::from_str::<Value>(&text)
        .or_else(|_| serde_saphyr::from_str_with_options(&text, yaml));
    let is_schema = |value: &Value| value.is_object() && value.get("fields").is_none();
    let Some(schema) = parsed.ok().filter(is_schema) else {
        let mut loader = Loader::new();
        let found = loader.list::<Contract>(file);
        let found = loader.finish(found)?;
        ensure!(!found.is_empty(), "{name} is empty");
        return Ok(found.into_iter().map(|contract| contract.value).collect());
    };
    let fields = baseline::from_schema(&schema).with_context(|| format!("cannot import {name}"))?;
    let tool = tool.or(schema[baseline::TOOL_KEY].as_str());
    let tool = tool.with_context(|| format!("{name} names no tool\n  fix: add --tool NAME"))?;
    let env = schema[baseline::ENV_KEY].as_str().map(String::from);
    Ok(vec![Contract {
        tool: tool.into(),
        env,
        fields,
        ..Contract::default()
    }])
}

impl Destination {
    fn write(&self, contracts: &[Contract], format: Format) -> Outcome {
        if self.out == Path::new("-") {
            let each = contracts.iter().map(|contract| format.text(contract));
            let between = if format == Format::Yaml { "---\n" } else { "" };
            output::verbatim(each.collect::<Result<Vec<_>>>()?.join(between))?;
            return Ok(Exit::Fine);
        }
        let files = baseline::save(contracts, &self.out, format)?;
        if self.json {
            output::json(&files)?;
        } else {
            for (file, contract) in files.iter().zip(contracts) {
                say(format!(
                    "wrote {} ({})",
                    file.display(),
                    output::count(contract.fields.len(), "path")
                ))?;
            }
        }
        Ok(Exit::Fine)
    }
}
