//! The YAML loader: variables, secrets, mistakes, and files as people save them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use shapewatch::yaml::{ConfigErrors, Loader, Secret};

#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Service {
    name: String,
    port: Option<u16>,
    token: Option<Secret>,
    mode: Option<Mode>,
    path: Option<shapewatch::shape::Path>,
    #[serde(default)]
    extra: BTreeMap<String, Value>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Fast,
    Limit(u32),
}

fn load(yaml: &str, value: &str) -> Result<Service, ConfigErrors> {
    let mut loader = Loader::new().with_variable("V", value);
    let service = loader.text::<Service>(Path::new("a.yaml"), yaml);
    loader.finish(service).map(|found| found.unwrap().value)
}

#[test]
fn variables_expand_in_values_and_never_become_yaml() {
    let cases = [
        ("name: ${V}", "a: [b\n#c", "a: [b\n#c"),
        ("name: \"x ${V}\"", "\"", "x \""),
        ("{name: ${V}/y}", "x", "x/y"),
        ("name: ${V}", "${HOME}", "${HOME}"),
        ("name: ${V:-http://h:1}", "", "http://h:1"),
        ("name: ${SHAPEWATCH_UNSET:-d}", "", "d"),
        ("name: $${V}", "x", "${V}"),
        ("name: a # ${SHAPEWATCH_UNSET}", "", "a"),
        ("name: 1.10", "", "1.10"),
        ("name: 007", "", "007"),
        ("# é\nname: no", "", "no"),
    ];
    for (yaml, value, name) in cases {
        assert_eq!(load(yaml, value).unwrap().name, name, "{yaml}");
    }
    let yaml = "name: a\nport: ${V}\nmode: {limit: 3}\nextra: {a: ${V}, b: [1, -2.5, on, ~]}";
    let service = load(yaml, "80").unwrap();
    assert_eq!(service.port, Some(80));
    assert_eq!(service.mode, Some(Mode::Limit(3)));
    let extra = json!({"a": "80", "b": [1, -2.5, "on", null]});
    assert_eq!(json!(service.extra), extra);
}

#[test]
fn a_choice_may_be_written_with_capitals() {
    for word in ["Fast", "FAST"] {
        let service = load("name: a\nmode: ${V}", word).unwrap();
        assert_eq!(service.mode, Some(Mode::Fast));
    }
}

#[test]
fn every_mistake_is_reported_once_with_its_line_and_fix() {
    let yaml = "nmae: a\nport: 70000\ntoken: ${SHAPEWATCH_UNSET}\nmode: fats\n";
    let expected = "\
a.yaml:1: unknown key `nmae`
  fix: did you mean `name`?
a.yaml:2: in `port`: this number does not fit here
  fix: write a whole number from 0 to 65535
a.yaml:3: in `token`: the environment variable SHAPEWATCH_UNSET is not set
  fix: set SHAPEWATCH_UNSET, or give it a default: `${SHAPEWATCH_UNSET:-VALUE}`
a.yaml:4: in `mode`: `fats` is not a choice here
  fix: did you mean `fast`?";
    assert_eq!(load(yaml, "").unwrap_err().to_string(), expected);
    for (yaml, line) in [("name: a\nname: b", 2), ("\nport: 1", 2), ("a: [\n", 1)] {
        assert_eq!(load(yaml, "").unwrap_err().0[0].line, line, "{yaml}");
    }
}

#[test]
fn no_message_quotes_a_secret() {
    let cases = [
        "name: a\nport: ${V}",
        "name: a\nport: hunter2",
        "name: a\nmode: ${V}",
        "name: a\npath: ${V}",
        "name: a\ntoken: [hunter2]",
        "token: hunter2\n  name: [",
        "hunter2",
    ];
    for yaml in cases {
        let message = load(yaml, "hunter2").unwrap_err().to_string();
        assert!(!message.contains("hunter2"), "{message}");
    }
    let service = load("name: a\ntoken: ${V}", "hunter2").unwrap();
    assert!(!format!("{service:?}").contains("hunter2"));
}

#[test]
fn a_secret_is_text_as_written_or_a_file_that_may_rotate() {
    let token = |yaml: &str, value| load(yaml, value).unwrap().token.unwrap();
    assert_eq!(token("name: a\ntoken: 12e3", "").expose(), "12e3");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "first\r\n").unwrap();
    let yaml = "name: a\ntoken: {file: ${V}}";
    let secret = token(yaml, file.path().to_str().unwrap());
    fs::write(&file, "second\n").unwrap();
    assert_eq!((secret.expose(), &*secret.current()), ("first", "second"));
}

#[test]
fn a_folder_holds_definitions_lists_and_documents_however_they_are_saved() {
    let folder = tempfile::tempdir().unwrap();
    let utf16 = "\u{feff}name: é\r\n".encode_utf16();
    let utf16: Vec<_> = utf16.flat_map(u16::to_le_bytes).collect();
    let files: [(&str, &[u8]); 7] = [
        ("1.yaml", b"\xef\xbb\xbfname: 1.0\r\nport: 1\r\n"),
        ("2.YML", b"- &b {name: b, port: 2}\n- {<<: *b, name: c}"),
        ("3.yaml", b"---\nname: d\nextra:\n---\nname: e\n---\n"),
        ("4.yaml", &utf16),
        ("5.yaml", b"# nothing yet\n"),
        (".draft.yaml", b"["),
        ("notes.txt", b"["),
    ];
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let mut loader = Loader::new();
    let found = loader.folder::<Service>(folder.path());
    let found = loader.finish(found).unwrap();
    let names: Vec<_> = found.iter().map(|service| &service.name).collect();
    assert_eq!(names, ["1.0", "b", "c", "d", "e", "é"]);
    assert_eq!(found[2].port, Some(2));
    assert_eq!(found[0].origin.error("port", "", "").line, 2);
}

#[test]
fn a_lenient_loader_warns_of_unknown_keys() {
    let mut loader = Loader::new().lenient();
    let service = loader.text::<Service>(Path::new("a.yaml"), "name: a\ncolour: red");
    assert_eq!(service.unwrap().name, "a");
    assert_eq!(loader.warnings()[0].problem, "unknown key `colour`");
}
