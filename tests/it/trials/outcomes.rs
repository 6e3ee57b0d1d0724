//! Every outcome of a trial reads the same in the command, its JSON, JUnit, the lists and the pages.

use axum::Json;
use serde_json::json;
use shapewatch::wire::llm::Provider;

use super::stand_in::{GOOD_KEY, LIMITED_KEY, StandIn};
use crate::support::{Folder, Output, Receiver, wait_until};

async fn trial(folder: &Folder, line: &str) -> Output {
    folder
        .run(&Vec::from_iter(
            ["trial"].into_iter().chain(line.split_whitespace()),
        ))
        .await
}

#[tokio::test]
async fn the_command_its_json_and_the_pages_agree_on_every_outcome() {
    let url = StandIn::start(Provider::Groq).await.url;
    let folder = Folder::new()
        .env("GROQ_API_KEY", GOOD_KEY)
        .env("GROQ_BASE_URL", &url);
    let daemon = folder.serve(&[]).await;
    let outcomes = [
        ("careful", "green", None),
        ("credulous", "amber", None),
        ("clumsy", "red", None),
        ("unknown", "inconclusive", Some("no such model")),
        ("overloaded --concurrency 8", "inconclusive", Some("529")),
        (
            "patchy --tasks weather-*,code-*",
            "inconclusive",
            Some("cases are not scored: provider error"),
        ),
        (
            "patchy --tasks search-*,calculator-*,database-*,weather-*",
            "inconclusive",
            Some("they decide whether it is green"),
        ),
        ("aloof", "inconclusive", Some("did not call its tool")),
    ];
    for ((model, outcome, reason), id) in outcomes.into_iter().zip(1..) {
        let ran = trial(
            &folder,
            &format!("run --provider groq --junit out.xml --model {model}"),
        )
        .await;
        let (ran, junit) = (
            ran.exits(if reason.is_some() { 2 } else { 0 }),
            folder.read("out.xml"),
        );
        let json = daemon.get(&format!("/v1/trials/{id}")).await;
        assert_eq!(
            json,
            trial(&folder, &format!("show {id} --json")).await.json()
        );
        assert_eq!(json["outcome"], outcome, "{model}");
        assert_eq!(
            ["zone", "health"].map(|it| json.get(it).is_some()),
            [reason.is_none(); 2]
        );
        assert_eq!(junit.contains("<error"), reason.is_some());

        let list = daemon.text("/trials").await;
        let row = list.split(&format!("id=\"run-{id}\"")).nth(1).unwrap();
        let shown = [
            ran.stdout,
            trial(&folder, "history -n 1").await.stdout,
            row.split("</tr>").next().unwrap().into(),
            daemon.text(&format!("/trials/{id}")).await,
        ];
        let health = json["health"].as_f64().map(|it| format!("{it:.1}"));
        for text in &shown {
            assert!(text.contains(outcome), "{model}: {text}");
            assert!(
                text.contains(reason.or(health.as_deref()).unwrap()),
                "{model}: {text}"
            );
            assert!(reason.is_none() || !text.contains('%'), "{model}: {text}");
        }
        let Some(reason) = reason else { continue };
        assert!(json["inconclusive"].as_str().unwrap().contains(reason) && junit.contains(reason));
        let compared = [
            trial(&folder, &format!("compare 2 {id}"))
                .await
                .exits(2)
                .stdout,
            daemon
                .get(&format!("/v1/trials/2/compare/{id}"))
                .await
                .to_string(),
            daemon
                .text(&format!("/trials/compare?run=2&run={id}"))
                .await,
        ];
        for text in compared {
            assert!(
                text.contains(reason)
                    && !text.contains("detection\",")
                    && !text.contains("is better"),
                "{text}"
            );
        }
    }
}

#[tokio::test]
async fn a_metric_that_no_case_measured_is_shown_as_none() {
    let (url, folder) = (
        StandIn::start(Provider::Groq).await.url,
        Folder::new().env("GROQ_API_KEY", GOOD_KEY),
    );
    let line = format!("run --provider groq --base-url {url} --model careful --modes none");
    trial(&folder, &line).await.exits(0);
    let listed = trial(&folder, "history").await.stdout;
    let cells: Vec<_> = listed.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(cells[6..], ["amber", "-", "-", "100%"]);
    let page = folder.serve(&[]).await.text("/trials").await;
    assert!(!page.contains(">0%<"), "{page}");
}

#[tokio::test]
async fn a_wait_and_its_cause_show_while_they_last() {
    let url = StandIn::start(Provider::Groq).await.url;
    let line =
        format!("trial run --provider groq --base-url {url} --tasks weather-* --model stuck");
    for (key, words) in [
        (LIMITED_KEY, "rate limit"),
        (GOOD_KEY, "with no answer for"),
    ] {
        let folder = Folder::new().env("GROQ_API_KEY", key);
        let daemon = folder.serve(&[]).await;
        let mut process = folder.spawn(&Vec::from_iter(line.split(' ')));
        process.logged(words).await;
        wait_until("the list to say so", async || {
            daemon.text("/trials").await.contains(words)
        })
        .await;
        let (run, page) = (
            daemon.get("/v1/trials/1").await,
            daemon.text("/trials/1").await,
        );
        assert_eq!(
            (&run["outcome"], run.get("zone")),
            (&json!("running"), None)
        );
        assert!(run["waiting"].as_str().unwrap().contains(words) && page.contains(words));
        assert_eq!(page.contains(" 0 provider errors"), key == GOOD_KEY);
        assert!(!page.contains("/stop"), "only the command can stop it");
    }
}

#[tokio::test]
async fn the_key_of_a_disabled_account_is_not_ok() {
    let server = Receiver::start().await;
    server.answer(|_| Json(json!({"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]})));
    let line = format!(
        "check-key --provider gemini --model m --json --base-url {}",
        server.url
    );
    assert_eq!(
        trial(&Folder::new(), &line).await.exits(1).json()[0]["status"],
        "disabled"
    );
}

#[tokio::test]
async fn a_login_page_says_nothing_of_a_key() {
    let server = Receiver::start().await;
    server.answer(|_| "<html>Sign in</html>");
    let line = format!(
        "check-key --provider openai --json --base-url {}",
        server.url
    );
    let run = trial(&Folder::new(), &line).await.exits(2);
    assert!(run.stderr.contains("is not in openai's format"), "{run:?}");
}
