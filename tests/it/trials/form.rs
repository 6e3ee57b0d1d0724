//! The dashboard's form and list of trials.

use http::Method;
use serde_json::json;
use shapewatch::wire::llm::Provider;

use super::stand_in::{GOOD_KEY, StandIn};
use crate::support::{Daemon, Folder, wait_until};

async fn submit(daemon: &Daemon, url: &str, more: &[(&str, &str)]) -> reqwest::Response {
    let usual = [
        ("first_provider", "groq"),
        ("first_model", "stuck"),
        ("first_key", GOOD_KEY),
        ("first_url", url),
        ("judge_provider", "groq"),
        ("mode", "timeout"),
    ];
    let form = daemon
        .request(Method::POST, "/trials")
        .form(&[more, &usual].concat());
    form.send().await.unwrap()
}

#[tokio::test]
async fn a_double_click_starts_one_trial() {
    let (url, folder) = (StandIn::start(Provider::Groq).await.url, Folder::new());
    let daemon = folder.serve(&[]).await;
    let (a, b) = tokio::join!(submit(&daemon, &url, &[]), submit(&daemon, &url, &[]));
    let other = submit(&daemon, &url, &[("seed", "2")]).await;
    let places = [a, b, other].map(|it| it.headers()["location"].clone());
    assert_eq!(places, ["./trials/1", "./trials/1", "./trials/2"]);
    assert!(daemon.text("/trials/1").await.contains("trials/1/stop"));
}

#[tokio::test]
async fn a_refused_form_shows_the_field_at_fault_and_asks_for_the_key_again() {
    let (url, folder) = (StandIn::start(Provider::Groq).await.url, Folder::new());
    let daemon = folder.serve(&[]).await;
    for (given, at_fault) in [
        (("seed", "one"), "seed"),
        (("tasks", "absent"), "tasks"),
        (("judge_key", GOOD_KEY), "judge_model"),
        (("judge_provider", "gemini"), "judge_model"),
        (("second_url", &*url), "second_model"),
        (("first_url", "ftp://127.0.0.1"), "first_url"),
    ] {
        let more = [given, ("second_provider", "groq")];
        let reply = submit(&daemon, &url, &more).await;
        assert_eq!(reply.status(), 400, "{given:?}");
        let page = reply.text().await.unwrap();
        let (before, after) = page.split_once(&format!("name=\"{at_fault}\"")).unwrap();
        assert!(
            after.split('>').next().unwrap().contains("aria-invalid"),
            "{page}"
        );
        let section = before.rsplit_once("<details").map(|(_, it)| it);
        assert!(section.is_none_or(|it| it.starts_with(" open")), "{page}");
        assert!(page.contains("Enter the key again") && !page.contains(GOOD_KEY));
    }
    assert_eq!(daemon.get("/v1/trials").await, json!([]));
}

#[tokio::test]
async fn the_history_is_kept_in_the_data_folder_and_listed_in_pages() {
    let (url, folder) = (StandIn::start(Provider::Groq).await.url, Folder::new());
    let daemon = folder.serve(&["--data", "elsewhere"]).await;
    let model = json!({"provider": "groq", "model": "careful", "base_url": url, "key": GOOD_KEY});
    for seed in 7001..=7051 {
        let start =
            json!({"models": [model], "tasks": ["code-sum"], "modes": ["none"], "seed": seed});
        let send = || {
            daemon
                .request(Method::POST, "/v1/trials")
                .json(&start)
                .send()
        };
        wait_until("room for a trial", async || {
            send().await.unwrap().status().is_success()
        })
        .await;
    }
    let (first, second) = (
        daemon.text("/trials").await,
        daemon.text("/trials?page=2").await,
    );
    assert!(first.contains("trials?page=2") && !first.contains(">7001<"));
    assert!(second.contains(">1: groq/careful<") && second.contains(">7001<"));
    assert_eq!(daemon.get("/v1/trials?offset=50").await[0]["id"], 1);
    assert!(folder.path().join("elsewhere/history.db").exists());
    assert!(!folder.path().join(".shapewatch/history.db").exists());
}
