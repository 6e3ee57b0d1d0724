//! The schemas for editors accept what the loader accepts, and catch its usual mistakes.

use serde_json::Value;

use crate::support::Folder;

#[tokio::test]
async fn each_schema_accepts_a_sound_file_and_refuses_a_mistake() {
    let cases = [
        (
            "config",
            "{max_tools: '${MOST}', tools: {t: {window: 5m, ignore: [$.a]}}}",
            "max_tools: many",
        ),
        (
            "probes",
            include_str!("../../probes/inventory.yaml"),
            "{name: p, expect: {fields: {$.a: {minimum: 1}}}}",
        ),
        (
            "scenarios",
            include_str!("../../src/cli/chaos/scenarios.yaml"),
            "presets: [mild]",
        ),
        (
            "alerts",
            include_str!("../../alerts/on-call.yaml"),
            "{name: a, min_severity: loud}",
        ),
        (
            "baselines",
            include_str!("../../baselines/lookup_inventory.yaml"),
            "{tool: t}",
        ),
        (
            "trial",
            include_str!("../../src/trial/builtin/tasks.yaml"),
            "task: []",
        ),
        (
            "application",
            include_str!("../../src/cli/chaos/application.yaml"),
            "llm: {mode: fake}",
        ),
    ];
    let folder = Folder::new();
    folder.run(&["schema", "--out", "schemas"]).await.exits(0);
    for (kind, sound, mistaken) in cases {
        let schema = folder.run(&["schema", kind]).await.exits(0);
        assert_eq!(schema.stdout, folder.read(&format!("schemas/{kind}.json")));
        let validator = jsonschema::validator_for(&schema.json()).unwrap();
        let read = |yaml| serde_saphyr::from_str::<Value>(yaml).unwrap();
        assert_eq!(
            validator
                .validate(&read(sound))
                .map_err(|why| why.to_string()),
            Ok(()),
            "{kind}"
        );
        assert!(!validator.is_valid(&read(mistaken)), "{kind}");
    }
}
