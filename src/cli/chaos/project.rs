//! The files in `.agentbreak/`: where they are, and `init`, `validate` and `inspect`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::chaos::backend::{Backend, Backends, Remote};
use crate::chaos::files::{self, Application, FOLDER, ScenarioFile};
use crate::chaos::{Redirect, Setup};
use crate::cli::{Exit, Outcome, output};
use crate::fault::Scenario;
use crate::yaml::Located;

#[derive(clap::Args)]
pub(crate) struct ConfigFile {
    /// [default: .agentbreak/application.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Files {
    #[command(flatten)]
    config: ConfigFile,
    #[arg(long, value_name = "FILE", default_value = ".agentbreak/registry.json")]
    registry: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct Scenarios {
    /// [default: .agentbreak/scenarios.yaml]
    #[arg(long, value_name = "FILE")]
    pub scenarios: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Validate {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    scenarios: Scenarios,
    /// Also try each upstream. One that fails is reported, and the exit status stays 0
    #[arg(long)]
    test_connection: bool,
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Inspect {
    #[command(flatten)]
    files: Files,
    #[arg(long)]
    json: bool,
}

/// A file that was named must exist. The usual one may be absent, unless it `is_needed`.
fn read_or_default<T: Default + serde::de::DeserializeOwned>(
    named: Option<&Path>,
    usual: &str,
    is_needed: bool,
) -> Result<Located<T>> {
    let usual = Path::new(FOLDER).join(usual);
    match named.is_some() || is_needed || usual.exists() {
        true => files::read(named.unwrap_or(&usual)),
        false => Ok(Located {
            value: T::default(),
            origin: Default::default(),
        }),
    }
}

impl ConfigFile {
    pub(crate) fn read(&self, is_needed: bool) -> Result<Located<Application>> {
        read_or_default(self.config.as_deref(), "application.yaml", is_needed)
    }
}

impl Files {
    pub(crate) fn setup(&self, is_needed: bool, redirects: &[String]) -> Result<Setup> {
        let application = self.config.read(is_needed)?;
        Ok(Setup {
            backends: Backends::new(&application)?.with_registry(&self.registry)?,
            application: application.value,
            redirects: redirects
                .iter()
                .map(|it| it.parse::<Redirect>())
                .collect::<Result<_>>()?,
            verbose: false,
        })
    }
}

impl Scenarios {
    pub(crate) fn read(&self) -> Result<Vec<Scenario>> {
        let file =
            read_or_default::<ScenarioFile>(self.scenarios.as_deref(), "scenarios.yaml", false)?;
        Ok(file.value.expand())
    }
}

/// Writes a file, and the folders above it.
pub(crate) fn write(file: &Path, text: &str) -> Result<()> {
    let written = file
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(file, text));
    written.with_context(|| format!("cannot write {}", file.display()))
}

pub(crate) fn init() -> Outcome {
    let starters = [
        ("application.yaml", include_str!("application.yaml")),
        ("scenarios.yaml", include_str!("scenarios.yaml")),
    ];
    for (name, text) in starters {
        let file = Path::new(FOLDER).join(name);
        let is_new = file.symlink_metadata().is_err();
        if is_new {
            write(&file, text)?;
        }
        output::say(format!(
            "{} {}",
            if is_new { "wrote" } else { "kept " },
            file.display()
        ))?;
    }
    output::say("Next: shapewatch chaos run -- YOUR AGENT'S COMMAND")?;
    Ok(Exit::Fine)
}

pub(crate) async fn validate(args: Validate) -> Outcome {
    let Backends {
        llm,
        mcp,
        rest,
        registry,
    } = args.files.setup(true, &[])?.backends;
    let (scenarios, tools) = (args.scenarios.read()?.len(), registry.tools.len());
    let mut connections = std::collections::BTreeMap::new();
    for (name, backend) in [("llm", &llm), ("mcp", &mcp), ("rest", &rest)] {
        if let (Backend::Proxy(remote), true) = (backend, args.test_connection) {
            let tried = match name {
                "mcp" => remote.inspect().await.map(drop),
                "llm" => remote.reach("/v1/models").await,
                _ => remote.reach("").await,
            };
            connections.insert(
                name,
                tried.map_or_else(|error| format!("FAILED: {error:#}"), |()| "OK".into()),
            );
        }
    }
    if args.json {
        output::json(&json!({
            "llm_enabled": llm.is_on(), "mcp_enabled": mcp.is_on(), "rest_enabled": rest.is_on(),
            "scenarios": scenarios, "tools": tools, "connections": connections,
        }))?;
        return Ok(Exit::Fine);
    }
    // Scripts written for AgentBreak look for this very line.
    let [llm, mcp] = [llm, mcp].map(|it| if it.is_on() { "True" } else { "False" });
    output::say(format!(
        "Config valid: llm_enabled={llm} mcp_enabled={mcp} scenarios={scenarios} tools={tools}"
    ))?;
    connections
        .iter()
        .try_for_each(|(name, result)| output::say(format!("{name} upstream: {result}")))?;
    Ok(Exit::Fine)
}

pub(crate) async fn inspect(args: Inspect) -> Outcome {
    let remote =
        Remote::new(&args.files.config.read(true)?.mcp).context("in `mcp` of application.yaml")?;
    let (registry, file) = (remote.inspect().await?, &args.files.registry);
    write(file, &format!("{:#}\n", json!(registry)))?;
    let (tools, resources, prompts) = (
        registry.tools.len(),
        registry.resources.len(),
        registry.prompts.len(),
    );
    match args.json {
        true => output::json(&registry)?,
        false => output::say(format!(
            "wrote {}: tools={tools} resources={resources} prompts={prompts}",
            file.display()
        ))?,
    }
    Ok(Exit::Fine)
}
