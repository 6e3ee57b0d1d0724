//! What `shape`, `diff` and `replay` share: their input, and the settings in the working directory.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};

use crate::config::{Config, Loader};
use crate::drift::Settings;

/// A file, or standard input for `-`.
pub fn open(file: &Path) -> Result<Box<dyn Read>> {
    if file == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(
        File::open(file).with_context(|| cannot_read(file))?,
    ))
}

pub fn read(file: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(file)?
        .read_to_end(&mut bytes)
        .with_context(|| cannot_read(file))?;
    Ok(bytes)
}

pub fn cannot_read(file: &Path) -> String {
    format!("cannot read {}", file.display())
}

/// Nothing is stored offline, so the hashes need no secret, and the same input gives the same ids.
pub fn settings() -> Result<Settings> {
    let mut loader = Loader::new();
    let config = Config::detection_only(Path::new(""), &mut loader);
    Ok(loader.finish(config)?.settings([0; 32]))
}
