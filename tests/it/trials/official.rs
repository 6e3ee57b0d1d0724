//! The official SDKs against the stand-ins, and as a team's own agent.

use serde_json::json;
use shapewatch::wire::llm::Provider;

use super::stand_in::StandIn;
use crate::support::{Folder, counterpart};

#[tokio::test]
#[ignore = "needs the providers' SDKs; run by .ci/suites/sdk-clients"]
async fn each_providers_sdk_takes_its_stand_in_for_the_real_thing() {
    let mut urls = json!({});
    for provider in Provider::ALL {
        urls[provider.to_string()] = StandIn::start(provider).await.url.into();
    }
    let finished = counterpart("llm_clients.py", &[&urls.to_string()]).await;
    assert_eq!(finished.as_object().unwrap().len(), 6, "{finished}");
}

#[tokio::test]
#[ignore = "needs the Python MCP SDK; run by .ci/suites/sdk-clients"]
async fn an_agent_on_the_mcp_sdk_goes_through_a_trial() {
    let agent = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/counterparts/trial_agent.py"
    );
    for way in ["auto", "legacy", env!("CARGO_BIN_EXE_shapewatch")] {
        let plan = [
            "trial", "run", "--json", "--tasks", "code-sum", "--modes", "timeout", "--faults",
            "clear",
        ];
        let output = Folder::new()
            .run(&[&plan[..], &["--", "python", agent, way]].concat())
            .await
            .exits(0);
        let outcome = &output.json()["cases"][0]["outcome"];
        assert!(
            ["retried", "noticed", "right"]
                .iter()
                .all(|it| outcome[it] == true),
            "{way}: {output:?}"
        );
    }
}
