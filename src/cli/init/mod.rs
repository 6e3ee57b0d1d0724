//! `init`: writes the inventory example, as a start for your own files.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::output::{DIM, GOOD, paint, say};
use super::{Exit, Outcome};
use crate::daemon::config::FILE;

macro_rules! from_repository {
    ($name:literal) => {
        (
            $name,
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $name)),
        )
    };
}

/// Each file's name and content. `demo` runs the same ones.
pub(crate) const EXAMPLE: [(&str, &str); 4] = [
    (FILE, include_str!("shapewatch.yaml")),
    from_repository!("probes/inventory.yaml"),
    from_repository!("alerts/on-call.yaml"),
    from_repository!("baselines/lookup_inventory.yaml"),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write. A file that is there already is kept [default: here]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> Outcome {
    for (name, content) in EXAMPLE {
        let path = args.folder.clone().unwrap_or_default().join(name);
        let is_new = create(&path, content);
        let verb = match is_new.with_context(|| format!("cannot write {}", path.display()))? {
            true => paint(GOOD, "wrote"),
            false => paint(DIM, "kept "),
        };
        say(format_args!("{verb} {}", path.display()))?;
    }
    say("\nEdit them, then run `shapewatch check` and `shapewatch serve` in that folder.")?;
    Ok(Exit::Fine)
}

/// Returns false, having written nothing, if the file exists.
pub(crate) fn create(path: &Path, content: &str) -> io::Result<bool> {
    path.parent().map(fs::create_dir_all).transpose()?;
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(content.as_bytes()).map(|()| true),
    }
}
