//! The structure of a text: its form, and the labels that a reader finds its parts by.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{NodeId, Path, PathTree, Rules, Scalar, Visitor, Walker, unescape};

const LONGEST_LABEL: usize = 48;
/// An error is short, and says so at its start.
const LONGEST_ERROR: usize = 1000;
const START_OF_ERROR: usize = 120;
const ERROR_PHRASES: [&str; 16] = [
    "error",
    "exception",
    "traceback",
    "failed",
    "unauthorized",
    "forbidden",
    "denied",
    "invalid",
    "quota",
    "rate limit",
    "too many",
    "timed out",
    "unavailable",
    "sign in",
    "log in",
    "try again",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Form {
    Prose,
    Markdown,
    Table,
    Csv,
    Xml,
    Html,
    Yaml,
    Tsv,
    SemicolonCsv,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LabelKind {
    Heading,
    /// The words before a colon or in brackets at the start of a line.
    Label,
    Column,
    Element,
    /// Two columns that stand side by side, as `place, day`.
    Columns,
}

/// Written as its kind and its name, as in `heading Page state`. Each number in a name is `#`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Label {
    pub kind: LabelKind,
    pub name: String,
}

pub struct Outline {
    pub form: Form,
    /// In order, each once.
    pub labels: Vec<Label>,
}

impl Form {
    pub fn name(self) -> &'static str {
        match self {
            Self::Prose => "prose",
            Self::Markdown => "Markdown",
            Self::Table => "a table",
            Self::Csv => "CSV",
            Self::Xml => "XML",
            Self::Html => "HTML",
            Self::Yaml => "YAML",
            Self::Tsv => "tab-separated values",
            Self::SemicolonCsv => "CSV with semicolons",
        }
    }
}

impl LabelKind {
    pub const ALL: [Self; 5] = [
        Self::Heading,
        Self::Label,
        Self::Column,
        Self::Element,
        Self::Columns,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Heading => "heading",
            Self::Label => "label",
            Self::Column => "column",
            Self::Element => "element",
            Self::Columns => "columns",
        }
    }
}

impl Label {
    fn new(kind: LabelKind, written: &str) -> Self {
        let mut name = String::with_capacity(written.len());
        for letter in written.trim().chars().filter(|it| !it.is_control()) {
            if !letter.is_ascii_digit() {
                name.push(letter);
            } else if !name.ends_with('#') {
                name.push('#');
            }
        }
        Self { kind, name }
    }
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut labels = Vec::new();
        let form = if text.starts_with('<') && text.ends_with('>') {
            markup(text, &mut labels)
        } else if let Some((form, header)) = csv_header(text).or_else(|| aligned_header(text)) {
            columns(&header, &mut labels);
            form
        } else {
            lines(text, &mut labels)
        };
        let mut seen = foldhash::HashSet::default();
        labels.retain(|label| seen.insert((label.kind as u8, label.name.clone())));
        Self { form, labels }
    }

    /// Whether a string could have any label. Most strings are words, ids and names.
    #[inline]
    pub fn may_be_in(written: &[u8]) -> bool {
        matches!(written.first(), Some(b'#' | b'[' | b'=' | b'<'))
            || memchr::memchr3(b':', b'\\', b'\n', written).is_some()
    }
}

/// The outline of a text response, or of the first string at each path if that has any label.
pub fn outlines(rules: Rules, response: &[u8]) -> BTreeMap<Path, Outline> {
    #[derive(Default)]
    struct First(BTreeMap<NodeId, Option<Outline>>);

    impl Visitor for First {
        fn begin(&mut self) {
            self.0.clear();
        }

        fn scalar(&mut self, _: &PathTree, node: NodeId, value: Scalar) {
            if let Scalar::String(written) = value {
                let outline =
                    || Some(Outline::of(&unescape(written))).filter(|it| !it.labels.is_empty());
                self.0.entry(node).or_insert_with(outline);
            }
        }
    }

    let (mut walker, mut first) = (Walker::new(rules), First::default());
    walker.walk(response, &mut first);
    if walker.found_text() {
        return [(
            Path::root(),
            Outline::of(&String::from_utf8_lossy(response)),
        )]
        .into();
    }
    let found = first.0.into_iter();
    found
        .filter_map(|(node, outline)| Some((walker.tree().path(node), outline?)))
        .collect()
}

/// The outlines as lines, such as `$ is Markdown` and `$ has heading Page state`.
pub(crate) fn lines_of(outlines: &BTreeMap<Path, Outline>) -> Vec<String> {
    let mut lines = Vec::new();
    for (path, outline) in outlines {
        lines.push(format!("{path} is {}", outline.form.name()));
        lines.extend(
            outline
                .labels
                .iter()
                .map(|label| format!("{path} has {label}")),
        );
    }
    lines
}

/// Whether a text that came as a success is more likely an error message.
pub fn reads_like_an_error(text: &str) -> bool {
    let start = || {
        text.lines()
            .next()
            .unwrap_or_default()
            .chars()
            .take(START_OF_ERROR)
    };
    text.len() <= LONGEST_ERROR && {
        let start: String = start().flat_map(char::to_lowercase).collect();
        ERROR_PHRASES.iter().any(|phrase| start.contains(phrase))
    }
}

fn markup(text: &str, labels: &mut Vec<Label>) -> Form {
    for tag in text.split('<').skip(1) {
        let name = tag
            .split(|it: char| it.is_whitespace() || "/>".contains(it))
            .next();
        let name = name.filter(|it| is_name(it));
        if name.is_some_and(|name| labels.iter().rev().take(16).all(|known| known.name != name)) {
            labels.extend(name.map(|name| Label::new(LabelKind::Element, name)));
        }
    }
    let is_html = |label: &Label| {
        ["html", "body", "div", "p"]
            .iter()
            .any(|it| label.name.eq_ignore_ascii_case(it))
    };
    if labels.iter().any(is_html) {
        Form::Html
    } else {
        Form::Xml
    }
}

/// The first line's cells, if they are names and the next line has as many.
fn csv_header(text: &str) -> Option<(Form, Vec<&str>)> {
    let mut lines = text.lines();
    let (first, second) = (lines.next()?, lines.next()?);
    let forms = [
        (',', Form::Csv),
        ('\t', Form::Tsv),
        (';', Form::SemicolonCsv),
    ];
    forms.into_iter().find_map(|(separator, form)| {
        let header = Vec::from_iter(first.split(separator).map(|it| it.trim().trim_matches('"')));
        let outside_quotes = second.split('"').step_by(2);
        let cells = 1 + outside_quotes
            .map(|it| it.matches(separator).count())
            .sum::<usize>();
        let is_column = |it: &&str| it.is_empty() || is_name(it) && !it.contains(": ");
        (header.len() >= 2 && header.len() == cells && header.iter().all(is_column))
            .then_some((form, header))
    })
}

/// The first line's words, if they head columns that are lined up with spaces, as `df` prints them.
fn aligned_header(text: &str) -> Option<(Form, Vec<&str>)> {
    let (first, rest) = text.split_once('\n')?;
    let words = || {
        first
            .split_whitespace()
            .map(|it| it.trim_start_matches('%'))
    };
    let is_padded = |line: &str| line.trim().contains("  ") || line.starts_with("--");
    let is_title = |word: &str| !word.starts_with(char::is_lowercase) && !word.ends_with(':');
    let is_header = words().count() >= 2
        && words().all(|word| !word.ends_with(':') && !word.contains('|'))
        && words()
            .filter(|word| is_name(word) && is_title(word))
            .count()
            * 3
            >= words().count() * 2
        && (is_padded(first)
            || rest.starts_with("--") && rest.lines().next()?.trim().contains(' '))
        && rest.lines().take(8).any(is_padded);
    is_header.then(|| (Form::Table, words().collect()))
}

fn columns(header: &[&str], labels: &mut Vec<Label>) {
    let names = Vec::from_iter(header.iter().copied().filter(|it| is_name(it)));
    labels.extend(names.iter().map(|name| Label::new(LabelKind::Column, name)));
    // The first column has a neighbour too, so that one put before it shows.
    let neighbours = ["(start)"].iter().chain(&names).zip(&names);
    labels.extend(
        neighbours.map(|(left, right)| Label::new(LabelKind::Columns, &format!("{left}, {right}"))),
    );
}

fn lines(text: &str, labels: &mut Vec<Label>) -> Form {
    let (mut all, mut labelled, mut in_table, mut is_markdown) = (0, 0, 0, false);
    let mut previous = "";
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let item = line
            .strip_prefix("- ")
            .or(line.strip_prefix("* "))
            .unwrap_or(line);
        let hashes = item.len() - item.trim_start_matches('#').len();
        let is_heading = (1..=6).contains(&hashes) && item[hashes..].starts_with(' ');
        if is_heading || item.starts_with("==") {
            let name = item.trim_matches(['#', '=', ' ']);
            labels.extend(is_name(name).then(|| Label::new(LabelKind::Heading, name)));
        } else if line.contains('|')
            && line.contains("--")
            && line.bytes().all(|it| b"|-: +".contains(&it))
        {
            columns(&Vec::from_iter(previous.split('|').map(str::trim)), labels);
        } else if let Some(name) = label_at_start(item) {
            labels.push(Label::new(LabelKind::Label, name));
            labelled += 1;
        }
        is_markdown |= is_heading || line.starts_with("```");
        (all, in_table, previous) = (all + 1, in_table + usize::from(line.contains('|')), line);
    }
    match () {
        () if is_markdown => Form::Markdown,
        () if all >= 3 && in_table * 5 >= all * 4 => Form::Table,
        () if all >= 3 && labelled * 5 >= all * 4 => Form::Yaml,
        () => Form::Prose,
    }
}

/// `Total` in `Total: 3`, `**Total:** 3` and `[Total] 3`.
fn label_at_start(line: &str) -> Option<&str> {
    let line = line.trim_start_matches(|it: char| is_decoration(it) || it == ' ');
    let start = &line[..line.floor_char_boundary(LONGEST_LABEL + 6)];
    let (name, rest) = match (start.strip_prefix('['), start.split_once('：')) {
        (Some(rest), _) => rest.split_once(']')?,
        // A full-width colon has its space built in.
        (None, Some((name, _))) if !name.contains(':') => (name, ""),
        (None, _) => start.split_once(':')?,
    };
    let name = name.trim_matches('*');
    let is_whole = rest
        .trim_start_matches('*')
        .chars()
        .next()
        .is_none_or(char::is_whitespace);
    (is_whole && is_name(name)).then_some(name)
}

fn is_name(text: &str) -> bool {
    // Below U+2000 lie the marks that many scripts join their letters with.
    let is_part = |it: char| {
        it.is_alphanumeric() || " _-()/.:%'&".contains(it) || ('\u{300}'..'\u{2000}').contains(&it)
    };
    text.len() <= LONGEST_LABEL
        && text.starts_with(|it: char| it.is_alphabetic() || it == '_')
        && text.chars().all(is_part)
}

/// An emoji, a bullet or an arrow.
fn is_decoration(letter: char) -> bool {
    !letter.is_ascii() && !letter.is_alphanumeric()
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.name)
    }
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (word, name) = text.trim().split_once(' ').unwrap_or_default();
        let kind = LabelKind::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(word));
        kind.map(|kind| Self::new(kind, name)).ok_or_else(|| {
            let kinds = LabelKind::ALL.map(LabelKind::name).join(", ");
            format!(
                "{text:?} is no label: write one of {kinds}, and a name, as in `heading Page state`"
            )
        })
    }
}

impl TryFrom<String> for Label {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Label> for String {
    fn from(label: Label) -> Self {
        label.to_string()
    }
}
