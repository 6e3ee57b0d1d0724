//! Writes each baseline to a file of its own, without ever replacing another's.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::drift::Contract;
use crate::yaml::{Loader, Located, literal};

const LONGEST_STEM: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Yaml,
    JsonSchema,
}

impl Format {
    pub(crate) fn text(self, contract: &Contract) -> Result<String> {
        Ok(match self {
            Self::JsonSchema => serde_json::to_string_pretty(&super::to_schema(contract))? + "\n",
            Self::Yaml => serde_saphyr::to_string(&Contract {
                tool: literal(&contract.tool),
                env: contract.env.as_deref().map(literal),
                ..contract.clone()
            })?,
        })
    }
}

/// Writes the contracts into `folder`, and returns the file of each. A contract that is there
/// already is replaced in the file that it has, whatever that is called.
pub(crate) fn save(contracts: &[Contract], folder: &Path, format: Format) -> Result<Vec<PathBuf>> {
    let mut loader = Loader::new();
    let present: Vec<Located<Contract>> = match format {
        Format::Yaml => loader.folder(folder),
        Format::JsonSchema => Vec::new(),
    };
    // A file that cannot be read may hold one of these baselines, or be named like one.
    let present = loader.finish(present)?;
    let mut taken: Vec<_> = present.iter().map(|old| old.origin.file.clone()).collect();
    let mut files = Vec::new();
    for contract in contracts {
        let is_same =
            |old: &&Located<Contract>| (&old.tool, &old.env) == (&contract.tool, &contract.env);
        let file = match present.iter().find(is_same) {
            Some(old) => {
                let sharers = taken.iter().filter(|file| **file == old.origin.file);
                ensure!(
                    sharers.count() == 1,
                    "{} holds several baselines\n  fix: move the one for {} to a file of its own",
                    old.origin.file.display(),
                    contract.tool
                );
                old.origin.file.clone()
            }
            None => {
                let file = free_name(contract, folder, format, &taken);
                taken.push(file.clone());
                file
            }
        };
        files.push(file);
    }
    for (contract, file) in contracts.iter().zip(&files) {
        write(file, &format.text(contract)?)
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(files)
}

/// `TOOL.yaml` or `TOOL@ENV.yaml`. A tool's name comes from outside, so only its harmless
/// characters are kept, and a hash tells apart the names that this makes alike.
fn free_name(contract: &Contract, folder: &Path, format: Format, taken: &[PathBuf]) -> PathBuf {
    let parts = || [&contract.tool].into_iter().chain(&contract.env);
    let is_harmful = |c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c);
    let harmless = parts().map(|part| part.replace(is_harmful, "_"));
    let mut stem = harmless.collect::<Vec<_>>().join("@");
    stem = stem.trim_start_matches(['.', '-']).into();
    stem.truncate(LONGEST_STEM);
    let ending = match format {
        Format::Yaml => "yaml",
        Format::JsonSchema => "schema.json",
    };
    let plain = folder.join(format!("{stem}.{ending}"));
    // Some file systems ignore case.
    let is_taken = |file: &PathBuf| file.as_os_str().eq_ignore_ascii_case(&plain);
    if stem.split('@').eq(parts()) && !taken.iter().any(is_taken) {
        return plain;
    }
    let hash = blake3::hash(format!("{:?}", (&contract.tool, &contract.env)).as_bytes());
    folder.join(format!("{stem}_{}.{ending}", &hash.to_hex()[..8]))
}

/// A daemon that watches the folder never sees half a file.
fn write(file: &Path, text: &str) -> Result<()> {
    let folder = file.parent().context("it is no file name")?;
    fs::create_dir_all(folder)?;
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let mut draft = tempfile::Builder::new()
        .permissions(readable)
        .tempfile_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.persist(file)?;
    Ok(())
}
