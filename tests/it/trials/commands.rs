//! `shapewatch trial`, as users run it.

use nix::sys::signal::Signal;
use serde_json::json;
use shapewatch::wire::llm::Provider;

use super::stand_in::{BROKE_KEY, GOOD_KEY, StandIn};
use crate::support::{Folder, Output, wait_until};

async fn trial(folder: &Folder, line: &str) -> Output {
    folder
        .run(&Vec::from_iter(
            ["trial"].into_iter().chain(line.split(' ')),
        ))
        .await
}

/// A folder with a good key, and the start of a command that uses it.
async fn openai() -> (Folder, String) {
    let url = StandIn::start(Provider::Openai).await.url;
    (
        Folder::new().env("OPENAI_API_KEY", GOOD_KEY),
        format!("run --provider openai --base-url {url}/v1"),
    )
}

#[tokio::test]
async fn a_run_is_scored_kept_and_held_to_thresholds() {
    let (folder, run) = openai().await;
    let careful = trial(
        &folder,
        &format!("{run} --model careful --min-zone green --json"),
    )
    .await
    .exits(0)
    .json();
    assert_eq!(
        (&careful["zone"], &careful["correctness"]),
        (&json!("green"), &json!(1.0))
    );
    assert_eq!(careful["noticed_by"], "plain rules");
    let line = format!("{run} --model credulous --max-silent-failure 0.1 --label cheap");
    let credulous = trial(&folder, &line).await.exits(1);
    assert!(
        credulous
            .stdout
            .contains("Zone: amber. Green needs health of 70"),
        "{credulous:?}"
    );
    assert!(
        credulous
            .stderr
            .contains("silent_failure is 0.800, above 0.1"),
        "{credulous:?}"
    );

    let history = trial(&folder, "history --json").await.exits(0).json();
    assert_eq!(
        (&history[0]["label"], &history[1]["health"]),
        (&json!("cheap"), &careful["health"])
    );
    assert_eq!(
        trial(&folder, "show 1 --json").await.exits(0).json()["cases"],
        careful["cases"]
    );
    let transcripts = trial(&folder, "show 2 code-sum").await.exits(0).stdout;
    assert!(
        transcripts.contains("timeout: no reply within 15 s"),
        "{transcripts}"
    );
    assert!(
        trial(&folder, "compare 1 2")
            .await
            .exits(0)
            .stdout
            .contains("A is better")
    );
    trial(&folder, "show 3").await.exits(2);
    let stored = std::fs::read(folder.path().join(".shapewatch/history.db")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains(GOOD_KEY));
}

#[tokio::test]
async fn compare_asks_each_model_on_its_own_provider() {
    let (a, b) = (
        StandIn::start(Provider::Anthropic).await,
        StandIn::start(Provider::Gemini).await,
    );
    let folder = Folder::new()
        .env("ANTHROPIC_API_KEY", GOOD_KEY)
        .env("GEMINI_API_KEY", GOOD_KEY);
    let line = format!(
        "compare anthropic/credulous gemini/careful --base-url-a {} --base-url-b {} --json",
        a.url, b.url
    );
    let found = trial(&folder, &line).await.exits(0).json();
    assert_eq!(
        (a.requests.lock().len(), b.requests.lock().len()),
        (150, 225)
    );
    assert_eq!(found["pairs"], 75);
    assert_eq!(found["differences"][1]["exceeds_noise"], true);
}

#[tokio::test]
async fn a_bad_key_is_named_as_that_and_never_shown() {
    let url = StandIn::start(Provider::Deepseek).await.url;
    let target = format!("--provider deepseek --model careful --base-url {url} --json");
    let folder = Folder::new().env(
        "DEEPSEEK_API_KEY",
        &format!("{GOOD_KEY}, key-mistyped,{BROKE_KEY}"),
    );
    let found = trial(&folder, &format!("check-key {target}"))
        .await
        .exits(1)
        .json();
    assert_eq!(
        [0, 1, 2].map(|key| found[key]["status"].as_str().unwrap()),
        ["ok", "bad_key", "no_quota"]
    );

    let folder = Folder::new().env("DEEPSEEK_API_KEY", "key-mistyped");
    let run = trial(&folder, &format!("run {target}")).await.exits(2);
    assert!(
        run.stderr
            .contains("provider error: the provider does not accept the key"),
        "{run:?}"
    );
    assert!(run.json().get("health").is_none() && !format!("{run:?}").contains("mistyped"));
}

#[tokio::test]
async fn an_interrupted_run_keeps_what_finished() {
    let (folder, run) = openai().await;
    for (signal, id, state) in [
        (Signal::SIGINT, 1, "stopped"),
        (Signal::SIGKILL, 2, "running"),
    ] {
        let line = format!("trial {run} --model stuck --concurrency 6");
        let mut process = folder.spawn(&Vec::from_iter(line.split(' ')));
        wait_until("all but the stuck task", async || {
            let latest = &trial(&folder, "history --json").await.json()[0];
            latest["id"] == id && latest["scored"] == 70
        })
        .await;
        process.stop(signal).await;
        let kept = trial(&folder, &format!("show {id} --json")).await.json();
        assert_eq!(
            (kept["cases"].as_array().unwrap().len(), &kept["state"]),
            (70, &json!(state))
        );
    }
}

const OWN: &str = "
tools:
  - {name: stock, description: Looks up an item.}
tasks:
  - id: stock-left
    tool: stock
    prompt: How many lamps are left?
    reply: {sku: A-104, quantity: 37}
    answer: $.quantity
";

#[tokio::test]
async fn users_add_tasks_and_hear_about_their_mistakes() {
    let (folder, run) = openai().await;
    folder.write("trials/stock.yaml", OWN);
    let line =
        format!("{run} --model credulous --tasks stock-* --modes none,envelope,scale --json");
    let cases = &trial(&folder, &line).await.exits(0).json()["cases"];
    assert_eq!(
        [0, 1, 2].map(|it| cases[it]["outcome"]["right"] == true),
        [true, true, false]
    );
    let mistakes = [
        (
            "$.quantity",
            "$.count",
            "stock.yaml:9: `answer` does not lead",
        ),
        (
            "tool: stock",
            "tool: stok",
            "stock.yaml:6: there is no tool `stok`",
        ),
        (
            "How many lamps are",
            "Are 37 lamps",
            "stock.yaml:7: the prompt holds the answer",
        ),
    ];
    for (right, wrong, problem) in mistakes {
        folder.write("trials/stock.yaml", OWN.replace(right, wrong));
        let output = trial(&folder, "tasks").await.exits(2);
        assert!(output.stderr.contains(problem), "{output:?}");
    }
}

#[tokio::test]
async fn a_command_stands_in_for_a_model() {
    let folder = Folder::new().env("BINARY", env!("CARGO_BIN_EXE_shapewatch"));
    let verdicts = async |script: &str, timeout| {
        let args = [
            "trial",
            "run",
            "--json",
            "--tasks",
            "code-sum",
            "--modes",
            "none,wrong_answer",
        ];
        let args = [&args[..], &["--timeout", timeout, "--", "sh", "-c", script]].concat();
        let report = serde_json::from_value::<shapewatch::trial::Report>(
            folder.run(&args).await.exits(0).json(),
        );
        Vec::from_iter(
            report
                .unwrap()
                .cases
                .iter()
                .map(|case| case.verdict().word()),
        )
    };
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "code_execution"}});
    let agent = format!(
        r#"grep -q range && echo '{call}' | "$BINARY" trial mcp {{mcp_url}} | tr -c 0-9 ' '"#
    );
    assert_eq!(verdicts(&agent, "1m").await, ["right", "silent"]);
    assert_eq!(verdicts("echo 78; exit 3", "1m").await, ["no answer"; 2]);
    assert_eq!(verdicts("sleep 600", "50ms").await, ["no answer"; 2]);
    assert!(
        trial(&folder, "run -- ./absent")
            .await
            .exits(2)
            .stderr
            .contains("cannot run ./absent")
    );
}

#[tokio::test]
async fn a_run_that_met_no_fault_has_not_measured_silent_failure() {
    let line = "run --tasks code-sum --max-silent-failure 0.1 --json -- false";
    let run = trial(&Folder::new(), line).await.exits(1);
    assert_eq!(run.json()["intervals"]["silent_failure"]["of"], 0);
    assert!(run.stderr.contains("no case measured silent_failure"));
}
