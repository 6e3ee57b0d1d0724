//! Trials that the daemon runs for its dashboard.

use reqwest::Method;
use serde_json::{Value, json};
use shapewatch::wire::llm::Provider;

use super::stand_in::{GOOD_KEY, StandIn};
use crate::support::{Daemon, Folder, wait_for};

async fn once(daemon: &Daemon, id: u32, member: &str, value: Value) -> Value {
    let ask = async || {
        Some(daemon.get(&format!("/v1/trials/{id}")).await).filter(|run| run[member] == value)
    };
    wait_for(&format!("{member} of trial {id} to be {value}"), ask).await
}

#[tokio::test]
async fn trials_are_started_followed_stopped_and_compared() {
    let (url, folder) = (StandIn::start(Provider::Groq).await.url, Folder::new());
    let daemon = folder.serve(&[]).await;
    let model = |name| json!({"provider": "groq", "model": name, "base_url": url, "key": GOOD_KEY});
    let start = json!({"models": [model("careful"), model("stuck")], "seed": 7});
    assert_eq!(
        daemon.post("/v1/trials", &start).await,
        json!({"ids": [1, 2]})
    );
    assert_eq!(
        once(&daemon, 1, "state", json!("finished")).await["seed"],
        7
    );
    // Four of the stuck task's cases take up every place.
    assert_eq!(
        once(&daemon, 2, "scored", json!(40)).await["state"],
        "running"
    );
    daemon.post("/v1/trials/2/stop", &json!({})).await;
    once(&daemon, 2, "state", json!("stopped")).await;
    assert_eq!(daemon.get("/v1/trials/1/compare/2").await["pairs"], 40);
    assert_eq!(
        daemon.get("/v1/trials").await,
        folder.run(&["trial", "history", "--json"]).await.json()
    );

    daemon
        .post("/v1/trials", &json!({"models": [model("stuck")]}))
        .await;
    let log = daemon.stop().await;
    assert_eq!(
        folder.run(&["trial", "show", "3", "--json"]).await.json()["state"],
        "stopped"
    );
    let stored = std::fs::read(folder.path().join(".shapewatch/history.db")).unwrap();
    assert!(!(log + &String::from_utf8_lossy(&stored)).contains(GOOD_KEY));
}

#[tokio::test]
async fn the_daemons_key_goes_only_to_the_daemons_own_provider() {
    let (own, other) = (
        StandIn::start(Provider::Groq).await,
        StandIn::start(Provider::Groq).await,
    );
    let folder = Folder::new()
        .env("GROQ_API_KEY", GOOD_KEY)
        .env("GROQ_BASE_URL", &own.url);
    let daemon = folder.serve(&[]).await;
    let model =
        |url: Option<&str>| json!({"provider": "groq", "model": "careful", "base_url": url});
    let start = json!({"models": [model(None), model(Some(&other.url))], "tasks": ["code-sum"]});
    daemon.post("/v1/trials", &start).await;
    once(&daemon, 1, "scored", json!(5)).await;
    once(&daemon, 2, "state", json!("stopped")).await;
    assert!(other.requests.lock().iter().all(|(key, _)| key.is_empty()));

    let refused = [
        (json!({}), "one model or two"),
        (
            json!({"models": [model(None)], "tasks": ["absent"]}),
            "no task is called",
        ),
        (
            json!({"models": [model(None)], "repeat": 1_000_000}),
            "at most 10000",
        ),
        (json!({"command": ["true"]}), "unknown field"),
    ];
    for (start, problem) in refused {
        let reply = daemon
            .request(Method::POST, "/v1/trials")
            .json(&start)
            .send()
            .await
            .unwrap();
        assert!(
            reply.status().is_client_error() && reply.text().await.unwrap().contains(problem),
            "{problem}"
        );
    }
}
