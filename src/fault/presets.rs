//! The ready-made sets of scenarios, under the names that AgentBreak gives them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Kind, Match, Scenario, Schedule, Spec, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    Standard,
    StandardMcp,
    StandardAll,
    Brownout,
    McpSlowTools,
    McpToolFailures,
    McpMixedTransient,
}

impl Preset {
    pub fn scenarios(self) -> Vec<Scenario> {
        let llm = |name, fault, share| scenario(Target::LlmChat, name, fault, share);
        let mcp = |name, fault, share| scenario(Target::McpTool, name, fault, share);
        match self {
            Self::Standard => vec![
                llm("std-llm-rate-limit", error(429), 0.2),
                llm("std-llm-server-error", error(500), 0.1),
                llm("std-llm-latency", slow(Kind::Latency, 3, 8), 0.2),
                llm("std-llm-invalid-json", plain(Kind::InvalidJson), 0.1),
                llm("std-llm-empty-response", plain(Kind::EmptyResponse), 0.1),
                llm(
                    "std-llm-schema-violation",
                    plain(Kind::SchemaViolation),
                    0.1,
                ),
            ],
            Self::StandardMcp => vec![
                mcp("std-mcp-unavailable", error(503), 0.2),
                mcp("std-mcp-timeout", slow(Kind::Timeout, 5, 15), 0.2),
                mcp("std-mcp-latency", slow(Kind::Latency, 3, 8), 0.2),
                mcp("std-mcp-empty-response", plain(Kind::EmptyResponse), 0.1),
                mcp("std-mcp-invalid-json", plain(Kind::InvalidJson), 0.1),
                mcp(
                    "std-mcp-schema-violation",
                    plain(Kind::SchemaViolation),
                    0.1,
                ),
                mcp("std-mcp-wrong-content", plain(Kind::WrongContent), 0.1),
            ],
            Self::StandardAll => [Self::Standard, Self::StandardMcp]
                .map(Self::scenarios)
                .concat(),
            Self::Brownout => vec![
                llm("brownout-latency", slow(Kind::Latency, 5, 15), 0.2),
                llm("brownout-errors", error(429), 0.3),
            ],
            Self::McpSlowTools => vec![mcp("mcp-slow-tools", slow(Kind::Latency, 5, 15), 0.9)],
            Self::McpToolFailures => vec![mcp("mcp-tool-failures", error(503), 0.3)],
            Self::McpMixedTransient => vec![
                mcp(
                    "mcp-mixed-transient-latency",
                    slow(Kind::Latency, 5, 15),
                    0.1,
                ),
                mcp("mcp-mixed-transient-errors", error(503), 0.2),
            ],
        }
    }
}

fn scenario(target: Target, name: &str, fault: Spec, share: f64) -> Scenario {
    Scenario {
        name: name.into(),
        summary: format!("{} on {:.0}% of calls", fault.kind, share * 100.0),
        target,
        matches: Match::default(),
        fault: fault.try_into().expect("a preset's faults are sound"),
        schedule: Schedule::random(share),
        tags: Vec::new(),
    }
}

fn plain(kind: Kind) -> Spec {
    Spec {
        kind,
        ..Spec::default()
    }
}

fn error(status: u16) -> Spec {
    Spec {
        status_code: Some(status),
        ..plain(Kind::HttpError)
    }
}

fn slow(kind: Kind, least_secs: u64, most_secs: u64) -> Spec {
    Spec {
        min_ms: Some(least_secs * 1000),
        max_ms: Some(most_secs * 1000),
        ..plain(kind)
    }
}
