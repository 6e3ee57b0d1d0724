//! The files in `.agentbreak/`.

use crate::support::Folder;

#[tokio::test]
async fn init_writes_sound_files_and_never_overwrites() {
    let folder = Folder::new();
    folder.run(&["chaos", "validate"]).await.exits(2);
    folder.run(&["chaos", "init"]).await.exits(0);
    let valid = folder.run(&["chaos", "validate"]).await.exits(0);
    assert_eq!(
        valid.stdout,
        "Config valid: llm_enabled=True mcp_enabled=False scenarios=2 tools=0\n"
    );
    assert_eq!(valid.stderr, "");
    folder.write(".agentbreak/scenarios.yaml", "preset: brownout");
    folder.run(&["chaos", "init"]).await.exits(0);
    assert_eq!(
        folder.read(".agentbreak/scenarios.yaml"),
        "preset: brownout"
    );
}

#[tokio::test]
async fn unknown_keys_are_warnings_and_empty_ones_are_defaults() {
    let folder = Folder::new();
    folder.write(
        ".agentbreak/application.yaml",
        "colour: red\nllm:\n  auth:\nmcp: {enabled: false, upstream_url: '${UNSET_URL}'}\nserve:\n",
    );
    let scenario = "- name: a\n  owner: me\n  target: llm_chat\n  match:\n  tags:\n  fault: {kind: invalid_json, shade: 1}\n  schedule: {mode: random, odds: 1}";
    folder.write(
        ".agentbreak/scenarios.yaml",
        format!("preset: brownout\npresets: [standard]\nscenarios:\n{scenario}"),
    );
    let valid = folder.run(&["chaos", "validate"]).await.exits(0);
    assert!(valid.stdout.contains("scenarios=9"), "{valid:?}");
    for key in ["colour", "owner", "shade", "odds"] {
        assert!(valid.stderr.contains(key), "{key}: {}", valid.stderr);
    }
}

#[tokio::test]
async fn a_mistake_is_named_with_its_place() {
    let one =
        |target, fault| format!("scenarios:\n- {{name: a, target: {target}, fault: {fault}}}");
    for (application, scenarios, named) in [
        (
            "serve: {}\nllm: {mode: proxy}",
            String::new(),
            "application.yaml:2: in `llm`: a proxy needs",
        ),
        (
            "llm: {mode: proxy, upstream_url: $UNSET_URL}",
            String::new(),
            "UNSET_URL is not set",
        ),
        (
            "mcp: {enabled: true, mode: mock}",
            String::new(),
            "registry.json",
        ),
        ("", "preset: mild".into(), "scenarios.yaml:1"),
        ("", one("queue", "{kind: invalid_json}"), "scenarios.yaml:2"),
        ("", one("llm_chat", "{kind: http_error}"), "`status_code`"),
    ] {
        let folder = Folder::new();
        folder.write(".agentbreak/application.yaml", application);
        folder.write(".agentbreak/scenarios.yaml", scenarios);
        let refused = folder.run(&["chaos", "validate"]).await.exits(2);
        assert!(
            refused.stderr.contains(named),
            "{named}: {}",
            refused.stderr
        );
    }
}
