//! Holds the layout in docs/architecture.md: imports point one way, and folders form no circles.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A module imports only from those before it.
const ORDER: [&str; 18] = [
    "shape",
    "drift",
    "fault",
    "incident",
    "ingest",
    "yaml",
    "wire",
    "store",
    "baseline",
    "probe",
    "proxy",
    "alert",
    "chaos",
    "trial",
    "daemon",
    "api",
    "dashboard",
    "cli",
];

fn pattern(source: &str) -> Regex {
    Regex::new(source).unwrap()
}

static NOT_CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r##"(?s)//[^\n]*|r#".*?"#|'(?:[^'\\]|\\.)'|"(?:[^"\\]|\\.)*""##));
static UNIT_TESTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)#\[cfg\(test\)\]\s*mod \w+ \{.*?\n\}"));
static USE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(pub(?:\([\w: ]+\))? )?\buse ([^;]+);"));
static GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"([\w:]*)\{([^{}]*)\}"));
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"pub\([\w: ]+\)|mod \w+;"));
static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.?[A-Za-z_]\w*(?:::\w+)*"));

/// What one file says about other files.
struct File {
    name: String,
    /// The path behind each name that a `use` brings in.
    imported: BTreeMap<String, String>,
    /// The paths that its own code needs. Merely handing a name on with `pub use` needs nothing.
    needed: BTreeSet<String>,
}

impl File {
    fn parse(name: &str, text: &str) -> Self {
        let code = NOT_CODE.replace_all(text, "");
        let code = UNIT_TESTS.replace_all(&code, "");
        let (mut imported, mut needed) = (BTreeMap::new(), BTreeSet::new());
        for statement in USE.captures_iter(&code) {
            for leaf in leaves(&statement[2]) {
                let (path, alias) = leaf.split_once(" as ").unwrap_or((&leaf, ""));
                let path = path.trim_end_matches("::self");
                let name = Some(alias)
                    .filter(|it| !it.is_empty())
                    .or(path.rsplit("::").next());
                imported.insert(name.unwrap().into(), path.into());
                needed.extend(statement.get(1).is_none().then(|| path.into()));
            }
        }
        let code = USE.replace_all(&code, "");
        let code = DECLARATION.replace_all(&code, "");
        let is_path = |it: &&str| it.contains("::") || it.starts_with(char::is_uppercase);
        let words = PATH.find_iter(&code).map(|it| it.as_str());
        needed.extend(
            words
                .filter(is_path)
                .map(|it| it.trim_start_matches('.').into()),
        );
        Self {
            name: name.into(),
            imported,
            needed,
        }
    }

    fn folder(&self) -> &str {
        self.name.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
}

/// `a::{b, c::{d}}` gives `a::b` and `a::c::d`.
fn leaves(tree: &str) -> Vec<String> {
    let items = |list: &str, prefix: &str| -> Vec<String> {
        let items = list.split(',').map(str::trim).filter(|it| !it.is_empty());
        items.map(|item| format!("{prefix}{item}")).collect()
    };
    match GROUP.captures(tree) {
        Some(group) => leaves(&GROUP.replace(tree, items(&group[2], &group[1]).join(","))),
        None => items(tree, ""),
    }
}

/// The files of a crate, by the path of their module.
struct Sources(BTreeMap<String, File>);

impl Sources {
    fn of<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let module = |(name, text): (&str, &str)| {
            let path = name.trim_end_matches(".rs").trim_end_matches("/mod");
            (
                format!("crate::{}", path.replace('/', "::")),
                File::parse(name, text),
            )
        };
        Self(files.into_iter().map(module).collect())
    }

    fn read() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let (mut unread, mut files) = (vec![root.clone()], Vec::new());
        while let Some(path) = unread.pop() {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            if path.is_dir() {
                unread.extend(path.read_dir().unwrap().map(|it| it.unwrap().path()));
            } else if name.ends_with(".rs") && name != "lib.rs" && name != "main.rs" {
                files.push((name.to_owned(), std::fs::read_to_string(&path).unwrap()));
            }
        }
        Self::of(files.iter().map(|(name, text)| (&**name, &**text)))
    }

    /// The module that defines what `path` names, as written in `module`.
    fn resolve(&self, module: &str, path: &str) -> String {
        let mut here = module.to_owned();
        for step in path.split("::") {
            let child = format!("{here}::{step}");
            let imported = self.0.get(&here).and_then(|file| file.imported.get(step));
            here = match (step, imported) {
                ("crate", _) => "crate".into(),
                ("self", _) => here,
                ("super", _) => here.rsplit_once("::").unwrap().0.into(),
                _ if self.0.contains_key(&child) => child,
                (_, Some(path)) if path.split("::").next() != Some(step) => {
                    let is_ours = |first| {
                        ["crate", "super", "self"].contains(&first)
                            || self.0.contains_key(&format!("{here}::{first}"))
                    };
                    if !path.split("::").next().is_some_and(is_ours) {
                        break;
                    }
                    let found = self.resolve(&here, path);
                    // A type or a function: what follows is a part of it.
                    if found.rsplit("::").next() != path.rsplit("::").next() {
                        return found;
                    }
                    found
                }
                _ => break,
            };
        }
        here
    }

    /// The other modules that define what these paths name.
    fn targets<'a>(&self, module: &str, paths: impl Iterator<Item = &'a String>) -> BTreeSet<&str> {
        let found = paths.filter_map(|path| self.0.get_key_value(&self.resolve(module, path)));
        found
            .map(|(it, _)| &**it)
            .filter(|it| *it != module)
            .collect()
    }

    fn upward_imports(&self) -> Vec<String> {
        let rank = |module: &str| {
            let top = module.split("::").nth(1).unwrap();
            let rank = ORDER.iter().position(|it| *it == top);
            rank.unwrap_or_else(|| {
                panic!("give `{top}` a place in ORDER and in docs/architecture.md")
            })
        };
        let mut found = Vec::new();
        for (module, file) in &self.0 {
            let own = rank(module);
            for target in self.targets(module, file.needed.iter().chain(file.imported.values())) {
                if rank(target) > own {
                    found.push(format!("{} -> {}", file.name, self.0[target].name));
                }
            }
        }
        found
    }

    /// Each import from another folder that leads back to the importing file.
    fn circles_across_folders(&self) -> Vec<String> {
        let needs: BTreeMap<&str, _> = (self.0.iter())
            .map(|(module, file)| (&**module, self.targets(module, file.needed.iter())))
            .collect();
        let leads = |from, to| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
            while let Some(module) = next.pop() {
                next.extend(needs[module].iter().copied().filter(|it| seen.insert(*it)));
            }
            seen.contains(to)
        };
        let mut found = Vec::new();
        for (&module, targets) in &needs {
            for &target in targets {
                let (from, to) = (&self.0[module], &self.0[target]);
                if from.folder() != to.folder() && leads(target, module) {
                    found.push(format!("{} -> {}", from.name, to.name));
                }
            }
        }
        found
    }
}

#[test]
fn a_module_imports_only_from_those_before_it() {
    let found = Sources::read().upward_imports();
    assert!(found.is_empty(), "these imports point upward: {found:#?}");
}

#[test]
fn no_circle_of_files_spans_folders() {
    let found = Sources::read().circles_across_folders();
    assert!(found.is_empty(), "these imports lead back: {found:#?}");
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let found = |text| {
        let files = [
            ("store/rows.rs", text),
            ("store/mod.rs", "mod rows;"),
            ("alert/mod.rs", "mod route; pub use route::Route;"),
            (
                "alert/route.rs",
                "use crate::store::rows; pub struct Route;",
            ),
        ];
        Sources::of(files).upward_imports()
    };
    for text in [
        "use crate::alert::Route;",
        "pub use crate::alert::Route as Way;",
        "use crate::{store, alert::{Route}};",
        "use super::super::alert::Route;",
        "fn f(_: crate::alert::Route) {}",
    ] {
        assert_eq!(found(text), ["store/rows.rs -> alert/route.rs"], "{text}");
    }
    assert!(found("// crate::alert::Route\nconst A: &str = \"crate::alert\";").is_empty());
}

#[test]
fn a_circle_is_found_through_the_names_that_a_folder_hands_on() {
    let found = |tape| {
        let files = [
            (
                "chaos/mod.rs",
                "pub use report::Report; pub use sweep::Tape;",
            ),
            ("chaos/report.rs", "use super::Tape;"),
            ("chaos/sweep/mod.rs", "pub use tape::Tape;"),
            ("chaos/sweep/tape.rs", tape),
        ];
        Sources::of(files).circles_across_folders()
    };
    assert!(found("pub struct Tape;").is_empty());
    assert_eq!(
        found("use crate::chaos::Report; pub struct Tape;"),
        [
            "chaos/report.rs -> chaos/sweep/tape.rs",
            "chaos/sweep/tape.rs -> chaos/report.rs"
        ]
    );
}
