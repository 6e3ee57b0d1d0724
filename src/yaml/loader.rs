//! Reads files and folders of definitions, gathering every mistake on the way.

use std::io::{self, ErrorKind, Read};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::node::{self, Content, Node};
use super::read::{Mistake, read};
use super::variables::Variables;
use super::{ConfigError, ConfigErrors, Located};

/// Each mistake costs one more reading of its definition.
const MOST_MISTAKES: usize = 50;

/// Load everything through one loader, then call [`Loader::finish`].
#[derive(Clone, Default)]
pub struct Loader {
    variables: Variables,
    errors: Vec<ConfigError>,
    /// Where unknown keys go, if they are not errors.
    warnings: Option<Vec<ConfigError>>,
}

impl Loader {
    pub fn new() -> Self {
        Self::default()
    }

    /// Supplies a variable, whatever the environment says.
    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.0.insert(name.into(), value.into());
        self
    }

    /// Makes an unknown key a warning, for files that other programs read too.
    pub fn lenient(mut self) -> Self {
        self.warnings = Some(Vec::new());
        self
    }

    /// The sound definitions in every YAML file under `folder`. No folder means none.
    pub fn folder<T: DeserializeOwned>(&mut self, folder: &Path) -> Vec<Located<T>> {
        match yaml_files(folder) {
            Ok(files) => files.iter().flat_map(|file| self.list(file)).collect(),
            Err(error) => {
                self.unreadable(folder, &error);
                Vec::new()
            }
        }
    }

    /// The sound definitions in a file that holds one, a list, or several documents.
    pub fn list<T: DeserializeOwned>(&mut self, file: &Path) -> Vec<Located<T>> {
        let documents = self.contents(file).and_then(|yaml| self.parse(file, &yaml));
        let nodes = documents.into_iter().flatten();
        let nodes = nodes.flat_map(|document| match document.content {
            Content::List(items) => items,
            _ => vec![document],
        });
        nodes
            .filter_map(|node| self.definition(file, &node))
            .collect()
    }

    /// A whole file as one value. `None` means that a mistake is reported, as a missing file is.
    pub fn file<T: DeserializeOwned>(&mut self, file: &Path) -> Option<Located<T>> {
        let yaml = self.contents(file)?;
        self.text(file, &yaml)
    }

    /// Like [`Loader::file`], for YAML that is at hand already. Empty text is an empty mapping.
    pub fn text<T: DeserializeOwned>(&mut self, file: &Path, yaml: &str) -> Option<Located<T>> {
        match self.parse(file, yaml)?.as_slice() {
            [] => self.text(file, "{}"),
            [document] => self.definition(file, document),
            [_, second, ..] => {
                let problem = "a second document starts here";
                self.fail(file, second.line, problem, "remove the `---` above it");
                None
            }
        }
    }

    /// Adds a mistake that shows only after reading: see [`super::Origin::error`].
    pub fn report(&mut self, error: ConfigError) {
        self.errors.push(error);
    }

    pub fn warnings(&self) -> &[ConfigError] {
        self.warnings.as_deref().unwrap_or_default()
    }

    /// What was `loaded`, unless any mistake was found.
    pub fn finish<T>(mut self, loaded: T) -> Result<T, ConfigErrors> {
        self.errors
            .sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        self.errors.dedup();
        match self.errors.is_empty() {
            true => Ok(loaded),
            false => Err(ConfigErrors(self.errors)),
        }
    }

    fn contents(&mut self, file: &Path) -> Option<String> {
        let text = read_text(file);
        text.map_err(|error| self.unreadable(file, &error)).ok()
    }

    fn parse(&mut self, file: &Path, yaml: &str) -> Option<Vec<Node>> {
        let fix = "check the indentation (plain spaces, no tabs or no-break spaces), and quote \
                   text that starts with a symbol or holds `: `, ` #` or brackets";
        node::parse(yaml, &self.variables)
            .map_err(|(line, cause)| self.fail(file, line, format!("invalid YAML: {cause}"), fix))
            .ok()
    }

    fn definition<T: DeserializeOwned>(&mut self, file: &Path, node: &Node) -> Option<Located<T>> {
        let errors_before = self.errors.len();
        while self.errors.len() < errors_before + MOST_MISTAKES {
            let mistake = match read(PhantomData, node) {
                Err(mistake) => mistake,
                Ok(_) if self.errors.len() > errors_before => break,
                Ok(value) => {
                    let origin = node.origin(file);
                    return Some(Located { value, origin });
                }
            };
            match &mut self.warnings {
                Some(warnings) if mistake.unknown_key && mistake.dropped => {
                    warnings.push(worded(file, &mistake));
                }
                _ if mistake.echo && self.errors.len() > errors_before => {}
                _ => self.errors.push(worded(file, &mistake)),
            }
            if !mistake.dropped {
                break;
            }
        }
        None
    }

    fn unreadable(&mut self, path: &Path, error: &io::Error) {
        let fix = match error.kind() {
            ErrorKind::InvalidData => "save it as UTF-8",
            _ => "check its name and its permissions",
        };
        self.fail(path, 1, format!("cannot be read: {error}"), fix);
    }

    fn fail(&mut self, file: &Path, line: usize, problem: impl Into<String>, fix: &str) {
        self.errors.push(ConfigError {
            file: file.into(),
            line,
            problem: problem.into(),
            fix: fix.into(),
        });
    }
}

fn worded(file: &Path, mistake: &Mistake) -> ConfigError {
    let under = mistake.key.as_ref().map(|key| format!("in `{key}`: "));
    ConfigError {
        file: file.into(),
        line: mistake.line.unwrap_or(1),
        problem: under.unwrap_or_default() + &mistake.problem,
        fix: mistake.fix.clone().unwrap_or("correct that value".into()),
    }
}

/// A file's text, from UTF-8 or from the UTF-16 that a byte order mark announces.
pub(crate) fn read_text(file: &Path) -> io::Result<String> {
    let mut text = String::new();
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(std::fs::File::open(file)?)
        .read_to_string(&mut text)?;
    Ok(text)
}

pub(crate) fn is_yaml(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
}

/// The `.yaml` and `.yml` files in and below `folder`, sorted. Hidden names are left out:
/// editors keep drafts there, and Kubernetes a second copy of everything that it mounts.
pub(crate) fn yaml_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut files = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if name.starts_with('.') {
            continue;
        } else if entry.path().is_dir() {
            files.extend(yaml_files(&entry.path())?);
        } else if is_yaml(&entry.path()) {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}
