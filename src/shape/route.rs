//! Names an HTTP call after its route: `GET /items/A-104` is the tool `GET /items/{id}`.
//!
//! A segment is kept only if it reads like a word that an API's author chose. These rules never
//! depend on earlier traffic, which a counter then uses to decide on the words that are left.

pub(crate) const ID: &str = "{id}";
const MAX_SEGMENTS: usize = 10;
/// Past this length, the rest of a route is left out of its name.
const MAX_NAME: usize = 120;

/// Words that name an endpoint even where a collection's member could stand: `/items/search`.
const ENDPOINTS: &str = "active add all api archive auth autocomplete available batch batches \
    bulk by cancel categories check config count create current default delete detail details \
    download edit events export featured fetch filter find get graphql health history import \
    index info latest list login logout lookup me meta metadata mine new popular preview query \
    recent refresh register remove run runs schema search self send settings stats status stream \
    submit suggest summary sync top trending types update upload validate verify";

/// Plurals that group endpoints rather than records: `/tools/weather`.
const GROUPS: &str = "actions apis commands docs functions graphs maps methods news plugins \
    procedures reports series services settings skills stats tools utils ws";

/// Singular words that a value follows: `/user/alice`.
const HOLDERS: &str = "account apikey city company country customer domain email id invite item \
    key name order org package password person people product profile pypi secret session sku \
    slug symbol tag team tenant ticker token u user username wiki";

/// Other words that need no proof of being the provider's.
const NOUNS: &str = "cart catalog chat comment completion data document embedding file forecast \
    inventory invoice issue job mcp message model payment post price quote record repo response \
    rest review rpc stock task ticket weather";

const FORMATS: &str = "csv html json jsonl ndjson pdf php aspx txt xml yaml yml";
pub(super) const TOKEN_PREFIXES: &str =
    "bearer gho ghp ghs glpat pat pk rk secret sk tok whsec xoxb xoxp";
const TOP_LEVEL_DOMAINS: &str = "ai app co com de dev edu fr gov io net org uk";
const WORDS_WITH_DIGITS: &str = "2fa a2a ec2 i18n ipv4 ipv6 k8s oauth2 s3";

/// The tool that a request belongs to. `target` is a path, a whole URL, or `host/path`, which
/// alone keeps its host in the name.
pub fn tool_name(method: &str, target: &str) -> String {
    let mut name = String::with_capacity(method.len() + 48);
    name.push_str(method);
    name.make_ascii_uppercase();
    name.push(' ');
    let path = path_of(target);
    let (authority, path) = path.split_once('/').unwrap_or((path, ""));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let in_host = |c: &char| c.is_ascii_alphanumeric() || ".-_:[]".contains(*c);
    name.extend(host.chars().filter(in_host).take(MAX_NAME / 2));
    let segments = path.split('/').filter(|part| !part.is_empty());
    let (mut previous, mut values_due) = ("", 0);
    for (index, segment) in segments.enumerate() {
        if index == MAX_SEGMENTS || name.len() > MAX_NAME {
            return name + "/...";
        }
        let (stem, suffix) = split_suffix(segment);
        let kept = is_version(stem, previous)
            || (is_wording(stem) && (values_due == 0 || is_endpoint(stem)));
        name.extend(["/", if kept { stem } else { ID }, suffix]);
        values_due = if kept {
            values_after(stem)
        } else {
            values_due.saturating_sub(1)
        };
        previous = stem;
    }
    if previous.is_empty() {
        name.push('/');
    }
    name
}

/// The path of a path or a URL, without credentials, host, query or fragment.
pub(crate) fn path_of(target: &str) -> &str {
    let target = target.split(['?', '#']).next().unwrap_or_default();
    match target.split_once("://") {
        Some((scheme, rest)) if !scheme.contains('/') => {
            rest.find('/').map_or("", |at| &rest[at..])
        }
        _ => target,
    }
}

/// A tool's name as what comes before its path, the path, and what follows it.
pub(crate) fn parts(tool: &str) -> (&str, &str, &str) {
    let last = tool.rfind('/').unwrap_or(tool.len());
    let word = tool[..last].rfind(' ').unwrap_or(0);
    let start = tool[word..].find('/').map_or(last, |at| word + at);
    let end = tool[last..].find(' ').map_or(tool.len(), |at| last + at);
    (&tool[..start], &tool[start..end], &tool[end..])
}

/// Whether [`tool_name`] could have made this name.
pub(crate) fn could_have_named(tool: &str) -> bool {
    let (head, path, _) = parts(tool);
    let methods = ["GET ", "POST ", "PUT ", "PATCH ", "DELETE "];
    let is_ours = |segment: &str| {
        let stem = split_suffix(segment).0;
        stem == ID || is_common(stem) || is_wording(stem)
    };
    methods.iter().any(|method| head.contains(method))
        && !path.is_empty()
        && path.split('/').skip(1).all(is_ours)
}

/// Whether a segment says nothing of anybody: a version, or words that many APIs use.
pub(crate) fn is_common(segment: &str) -> bool {
    let lists = [ENDPOINTS, GROUPS, HOLDERS, NOUNS, WORDS_WITH_DIGITS];
    let is_listed = |word: &str| lists.iter().any(|list| listed(list, word));
    let is_known = |word: &str| is_listed(word) || word.strip_suffix('s').is_some_and(is_listed);
    is_version(segment, "api") || words(segment).all(is_known)
}

pub(super) fn listed(list: &str, word: &str) -> bool {
    let (list, word) = (list.as_bytes(), word.as_bytes());
    let Some(first) = word.first() else {
        return false;
    };
    memchr::memchr_iter(first.to_ascii_lowercase(), list).any(|at| {
        let end = at + word.len();
        (at == 0 || list[at - 1] == b' ')
            && list.get(end).is_none_or(|&next| next == b' ')
            && list
                .get(at..end)
                .is_some_and(|it| it.eq_ignore_ascii_case(word))
    })
}

/// Parts a format or a custom method from its segment: `42.json`, `42:cancel`.
pub(crate) fn split_suffix(segment: &str) -> (&str, &str) {
    let Some(at) = segment.rfind(['.', ':']).filter(|&at| at > 0) else {
        return (segment, "");
    };
    let (stem, suffix) = segment.split_at(at);
    let known = match suffix.split_at(1) {
        (".", format) => listed(FORMATS, format),
        (_, method) => is_wording(method) && is_endpoint(method),
    };
    if known { (stem, suffix) } else { (segment, "") }
}

/// `v1`, `v2.1` and `v1beta2` anywhere; a bare `3` or `2.5` only where an API puts its version.
fn is_version(segment: &str, previous: &str) -> bool {
    let number = |text: &str| {
        let digits = |n: &str| matches!(n.len(), 1 | 2) && n.bytes().all(|b| b.is_ascii_digit());
        text.len() <= 4 && text.split('.').all(digits)
    };
    match segment.strip_prefix('v') {
        Some(rest) => match rest.split_once("beta").or_else(|| rest.split_once("alpha")) {
            Some((major, minor)) => number(major) && (minor.is_empty() || number(minor)),
            None => number(rest),
        },
        None => matches!(previous, "api" | "data") && segment.len() % 2 == 1 && number(segment),
    }
}

/// The words of `getUser`, `get_user`, `get-user` or `users.get`.
pub(super) fn words(segment: &str) -> impl Iterator<Item = &str> {
    segment.split(['-', '_', '.']).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let capital = rest.bytes().skip(1).position(|b| b.is_ascii_uppercase());
            let (word, tail) = rest.split_at(capital.map_or(rest.len(), |at| at + 1));
            rest = tail;
            (!word.is_empty()).then_some(word)
        })
    })
}

fn is_wording(segment: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphabetic() || b"-_.".contains(&byte);
    if segment.len() > 40 || !segment.bytes().all(plain) {
        return listed(WORDS_WITH_DIGITS, segment);
    }
    let count = words(segment).count();
    let token = count > 1 && words(segment).take(1).any(|it| listed(TOKEN_PREFIXES, it));
    let domain = (segment.rsplit_once('.')).is_some_and(|(_, end)| listed(TOP_LEVEL_DOMAINS, end));
    // Random letters and capitals fall into many tiny words.
    let choppy = segment.len() + 2 < 3 * count;
    (1..=5).contains(&count) && !(token || domain || choppy) && words(segment).all(is_word)
}

pub(super) fn is_word(word: &str) -> bool {
    let vowel = |byte: &u8| b"aeiouy".contains(&byte.to_ascii_lowercase());
    let hex = word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let speakable = word.as_bytes().split(vowel).all(|run| run.len() <= 5);
    word.len() <= 18 && speakable && !hex
}

pub(crate) fn is_endpoint(segment: &str) -> bool {
    words(segment).take(1).any(|word| listed(ENDPOINTS, word))
}

/// How many of the next segments are values even if they read like words.
fn values_after(segment: &str) -> usize {
    if segment == "repos" {
        return 2;
    }
    let last = words(segment).last().unwrap_or_default();
    let plural =
        last.ends_with('s') && !["ss", "us", "is", "ics"].iter().any(|e| last.ends_with(e));
    usize::from((plural && !listed(GROUPS, last)) || listed(HOLDERS, last))
}
