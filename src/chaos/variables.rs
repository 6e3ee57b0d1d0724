//! The environment that points a command at a session.

use std::collections::BTreeMap;

use super::backend::{Backend, Backends};

/// A provider of models, as its SDK, LangChain and LiteLLM find it.
struct Provider {
    /// Each of these outranks the others in some library, so one that is inherited would send
    /// calls past the session.
    urls: &'static [&'static str],
    path: &'static str,
    key: &'static str,
}

const PROVIDERS: [Provider; 5] = [
    Provider {
        urls: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        path: "/v1",
        key: "OPENAI_API_KEY",
    },
    Provider {
        urls: &[
            "ANTHROPIC_BASE_URL",
            "ANTHROPIC_API_URL",
            "ANTHROPIC_API_BASE",
        ],
        path: "",
        key: "ANTHROPIC_API_KEY",
    },
    Provider {
        urls: &["GROQ_BASE_URL", "GROQ_API_BASE"],
        path: "",
        key: "GROQ_API_KEY",
    },
    Provider {
        urls: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"],
        path: "",
        key: "GEMINI_API_KEY",
    },
    Provider {
        urls: &["DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"],
        path: "/v1",
        key: "DEEPSEEK_API_KEY",
    },
];

/// For a session at `url`. `redirected` has the variables of `--upstream-env`, with their new values.
pub(super) fn of(
    backends: &Backends,
    url: &str,
    redirected: BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let Backends { llm, mcp, rest, .. } = backends;
    let own = [
        ("SHAPEWATCH_CHAOS", Some("1".into())),
        ("SHAPEWATCH_URL", Some(url.into())),
        ("SHAPEWATCH_CHAOS_URL", Some(url.into())),
        (
            "SHAPEWATCH_MCP_URL",
            mcp.is_on().then(|| format!("{url}/mcp")),
        ),
        ("SHAPEWATCH_REST_URL", rest.is_on().then(|| url.into())),
    ];
    let mut all = Vec::from(own);
    for Provider { urls, path, key } in PROVIDERS {
        let given = urls.iter().find_map(|name| redirected.get(*name)).cloned();
        let address = given.or_else(|| llm.is_on().then(|| format!("{url}{path}")));
        all.extend(urls.iter().map(|name| (*name, address.clone())));
        // The SDKs do not start without a key, and the mock takes any.
        let needs_key = matches!(llm, Backend::Mock) && std::env::var_os(key).is_none();
        all.push((key, needs_key.then(|| "mock".into())));
    }
    let set = all
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value?)));
    set.chain(redirected).collect()
}
