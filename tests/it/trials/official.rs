//! The official SDKs against the stand-ins, and as a team's own agent.

use axum::Json;
use http::StatusCode;
use serde_json::{from_value, json};
use shapewatch::wire::llm::{Failure, Model, Provider};

use super::stand_in::StandIn;
use crate::support::{Folder, Receiver, counterpart};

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

#[tokio::test]
#[ignore = "needs the providers' SDKs; run by .ci/suites/sdk-clients"]
async fn every_ending_that_a_providers_sdk_knows_is_sorted_rightly() {
    let (replies, server) = (
        counterpart("llm_endings.py", &[]).await,
        Receiver::start().await,
    );
    let replies = replies.as_array().unwrap();
    assert!(replies.len() > 60, "{replies:?}");
    for reply in replies {
        let status = StatusCode::from_u16(from_value(reply["status"].clone()).unwrap()).unwrap();
        let body = reply["body"].clone();
        server.answer(move |_| (status, Json(body.clone())));
        let (provider, api) = from_value(reply["through"].clone()).unwrap();
        let model = Model::new(provider, "m", Some(&server.url), api, vec![]).unwrap();
        let sorted = match model.check_keys().await.remove(0) {
            Ok(()) => "whole",
            Err(Failure::CutOff(_)) => "cut off",
            Err(Failure::Unavailable(_)) => "overloaded",
            Err(Failure::RateLimited(_)) => "rate limited",
            Err(Failure::BadToolCall) => "bad call",
            Err(Failure::Disabled) => "disabled",
            Err(other) => panic!("{other}: {reply}"),
        };
        assert_eq!(sorted, reply["is"], "{reply}");
    }
}
