//! Whatever is sent, the daemon stays within `max_memory` and goes on watching.

use std::process::Command;

use super::*;

const MIB: usize = 1 << 20;

fn word(n: usize) -> String {
    String::from_iter([1, 26, 676].map(|place| char::from(b'a' + (n / place % 26) as u8)))
}

/// 9,400 paths in 20 KB.
fn deep_calls(tools: std::ops::Range<usize>) -> String {
    let nest = "[".repeat(46) + "0" + &"]".repeat(46);
    let fields = Vec::from_iter((0..200).map(|n| format!(r#""{}":{nest}"#, word(n))));
    let body = fields.join(",");
    String::from_iter(tools.map(|n| format!("{{\"tool\":\"t{n}\",\"body\":{{{body}}}}}\n")))
}

/// Has the kernel refuse the daemon more memory. The limit counts what is reserved and never
/// touched, such as the stacks of threads, so it is above the budget.
fn cap(daemon: &Daemon) {
    let (pid, limit) = (
        daemon.process.id().to_string(),
        format!("--data={}", 256 * MIB),
    );
    let capped = Command::new("prlimit")
        .args(["--pid", &pid, &limit])
        .status();
    assert!(capped.unwrap().success());
}

#[tokio::test]
#[ignore = "takes a minute and needs prlimit: .ci/suites/daemon runs it"]
async fn a_flood_of_paths_stays_within_the_budget_and_idle_tools_come_back_whole() {
    // As the files in deploy/ set it.
    let folder = Folder::new().env("MALLOC_ARENA_MAX", "1");
    folder.write("shapewatch.yaml", "max_memory: 128MiB");
    let daemon = folder.serve(&[]).await;
    cap(&daemon);
    // An unoptimised program is some 50 MiB by itself, which a released one is not.
    let limit = daemon.peak_memory() + 128 * MIB;
    daemon.send(history(TOOL)).await;
    let baseline = daemon.get(&format!("/v1/baselines?tool={TOOL}")).await;

    let (_, report) = answer(daemon.upload(deep_calls(0..250))).await;
    assert_has(&report["rejected"][0]["error"], "send smaller batches");
    let accepted = report["accepted"].as_u64().unwrap() as usize;
    for first in (accepted..80).step_by(10) {
        let (_, report) = answer(daemon.upload(deep_calls(first..first + 10))).await;
        assert_eq!(report["accepted"], 10);
    }
    let (status, refusal) = answer(daemon.upload(gzip(&vec![b' '; MIB]).repeat(50))).await;
    assert_eq!(status, 413);
    assert_has(refusal, "max_memory");
    assert!(daemon.peak_memory() < limit);
    daemon.kill().await;

    let daemon = folder.serve(&[]).await;
    cap(&daemon);
    crate::support::wait_until("every tool", async || {
        daemon.get("/v1/tools").await.as_array().unwrap().len() > 80
    })
    .await;
    assert_eq!(
        daemon.get(&format!("/v1/baselines?tool={TOOL}")).await,
        baseline
    );
    let first = daemon.get("/v1/tools/t0").await;
    assert_eq!(first["paths"].as_array().unwrap().len(), 9401);
    daemon.send(calls(5, wrapped)).await;
    assert_eq!(daemon.incident("warning").await["tool"], TOOL);
    assert!(daemon.peak_memory() < limit);
}

#[tokio::test]
async fn an_event_is_small_however_much_changed() {
    let folder = Folder::new();
    let hook = folder.webhook().await;
    let daemon = folder.serve(&[]).await;
    let call = |value: Value| {
        let fields = (0..160).map(|n| ("long_".repeat(18) + &word(n), value.clone()));
        json!({"tool": TOOL, "body": Value::from_iter(fields)})
    };
    daemon.send((0..60).map(|n| call(json!(n)))).await;
    daemon.send((0..8).map(|n| call(json!([n])))).await;
    let event = hook.received(1).await[0].json();
    assert!(event.to_string().len() < 80 << 10);
    let told = event["changes"].as_array().unwrap().len() as u64;
    assert_eq!(told + event["more_changes"].as_u64().unwrap(), 160);
}
