//! Tells what kind of file a recording is, from its start.

use regex::bytes::Regex;

/// Enough of a file to tell its form by.
pub(super) const HEAD_BYTES: u64 = 4096;
/// Observations name their tool this early, and a response may mention one later.
const OBSERVATION_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Har,
    Otlp,
    Observations,
    /// A format that cannot be replayed, by its name. Its records are no tool's responses.
    Foreign(&'static str),
    Unknown,
}

const HAR: &str =
    r#"^\s*\{\s*"log"\s*:\s*\{\s*"(version|creator|browser|pages|entries|comment|_\w*)""#;
/// One export or an array of them. Tempo says `batches`, or has the export under `trace`.
const OTLP: &str = r#"(?x)^\s*\[?\s*\{\s*("trace"\s*:\s*\{\s*)?
    ( "resource(Spans|_spans)"
    | "batches"\s*:\s*\[\s*\{\s*"(resource|scopeSpans|instrumentationLibrarySpans)" )"#;

/// Each format's name, and patterns that must all match the start of a file in it.
const FOREIGN: &[(&str, &[&str])] = &[
    (
        "OTLP logs or metrics",
        &[r#"^\s*\[?\s*\{\s*"resource(Logs|Metrics)""#],
    ),
    (
        "OTLP in protobuf",
        &[
            r"(?s-u)^(.{4})?\n.{1,5}\n",
            r"[\x00-\x08\x12\x1a]",
            r"service\.name|telemetry\.sdk|gen_ai\.",
        ],
    ),
    (
        "a Jaeger trace",
        &[r#""traceID""#, r#""spanID""#, r#""operationName""#],
    ),
    (
        "a Zipkin trace",
        &[
            r#"^\s*\[[\s\[]*\{"#,
            r#""traceId""#,
            r#""(localEndpoint|binaryAnnotations)""#,
        ],
    ),
    (
        "the output of OpenTelemetry's console exporter",
        &[r#""context"\s*:\s*\{\s*"trace_id""#, r#""span_id""#],
    ),
    ("a Phoenix export of spans", &[r#""context\.span_id""#]),
    (
        "an OpenAI Agents trace",
        &[r#""object"\s*:\s*"trace(\.span)?""#],
    ),
    (
        "a LangSmith export of runs",
        &[r#""run_type"\s*:\s*"(tool|chain|llm|retriever|prompt|parser|embedding)""#],
    ),
    (
        "a Langfuse export",
        &[
            r#""(traceId|observations)""#,
            r#""type"\s*:\s*"(SPAN|GENERATION|TOOL|EVENT)""#,
        ],
    ),
    ("an MLflow trace", &[r#""mlflow\.(trace|span)\w*""#]),
    (
        "a list of spans outside an OTLP export",
        &[
            r#""span(Id|_id)""#,
            r#""attributes""#,
            r#""start(Time|_time)\w*""#,
        ],
    ),
    (
        "a VCR cassette",
        &[
            r#"^(\s*(---|#.*|version:.*))*\s*\{?\s*"?(http_)?interactions"?\s*:"#,
            r#"\brequest"?\s*:"#,
        ],
    ),
    (
        "a nock recording",
        &[r#"^\s*\[\s*\{\s*"scope"\s*:\s*"http"#, r#""method""#],
    ),
    (
        "a WireMock mapping",
        &[
            r#""request"\s*:\s*\{"#,
            r#""(urlPath|urlPattern|urlPathPattern)"|^\s*\{\s*"mappings""#,
        ],
    ),
    ("a Postman collection", &[r#""_postman_id""#]),
    ("a mitmproxy flow file", &[r"^\d+:\d+:\w+[;,]"]),
    ("a Claude Code transcript", &[r#""(parentUuid|leafUuid)""#]),
    (
        "a chat transcript",
        &[
            r#"^\s*\[?\s*\{([^\[]{0,400}"(messages|conversation|contents|traj|trajectory)"\s*:\s*\[\s*\{)?[^{\[]*"role"\s*:\s*"(system|developer|user|tool)""#,
            r#""(content|parts)"\s*:"#,
        ],
    ),
    (
        "a log of MCP messages",
        &[
            r#"^\s*\[?\s*\{[^{]*"method"\s*:\s*"(initialize|server/discover|tools/\w+)""#,
            r#""jsonrpc""#,
        ],
    ),
];

impl Form {
    pub(super) fn of(head: &[u8]) -> Self {
        let matches = |pattern: &str| Regex::new(pattern).is_ok_and(|it| it.is_match(head));
        let start = &head[..head.len().min(OBSERVATION_BYTES)];
        let has = |word: &str| memchr::memmem::find(start, word.as_bytes()).is_some();
        // The usual case, which is spared the patterns.
        let is_observation = start.starts_with(br#"{"tool":"#);
        let has_reply = || {
            ["\"body\"", "\"text\"", "\"mcp_result\""]
                .into_iter()
                .any(has)
        };
        if is_observation && has_reply() {
            Self::Observations
        } else if matches(HAR) {
            Self::Har
        } else if matches(OTLP) {
            Self::Otlp
        } else if has("\"tool\":") && has_reply() {
            Self::Observations
        } else {
            let is_it = |(_, patterns): &&(_, &[&str])| patterns.iter().copied().all(matches);
            FOREIGN
                .iter()
                .find(is_it)
                .map_or(Self::Unknown, |it| Self::Foreign(it.0))
        }
    }
}
