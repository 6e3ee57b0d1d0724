//! `init`, `check`, `status` and `incidents`.

use super::*;

#[tokio::test]
async fn init_writes_files_that_check_and_serve_take_and_overwrites_none() {
    let folder = Folder::new();
    folder.write("shapewatch.yaml", "env: mine");
    assert_has(
        folder.run(&["init"]).await.exits(0).stdout,
        "kept  shapewatch.yaml",
    );
    assert_eq!(folder.read("shapewatch.yaml"), "env: mine");
    folder.run(&["init", "fresh"]).await.exits(0);
    let checked = folder
        .run(&["check", "fresh", "--json"])
        .await
        .exits(0)
        .json();
    assert_eq!(
        checked,
        json!({"errors": [], "probes": 0, "sinks": 0, "baselines": 1})
    );
    let log = folder.serve(&[]).await.stop().await;
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
}

#[tokio::test]
async fn check_and_serve_name_every_mistake_with_file_line_and_fix() {
    let folder = Folder::new();
    folder.write("shapewatch.yaml", "env: a\nmax_tool: 3");
    folder.write("alerts/a.yaml", "name: a\n\nwebhok: {}");
    folder.write(
        "baselines/b.yaml",
        "tool: b\nfields:\n  $: object\n  $.a: strng",
    );
    let checked = folder.run(&["check"]).await.exits(2).stderr;
    for errors in [checked, folder.serve_in_vain(&[]).await.stop().await] {
        for part in [
            "shapewatch.yaml:2:",
            "alerts/a.yaml:3:",
            "baselines/b.yaml:4:",
            "fix:",
        ] {
            assert_has(&errors, part);
        }
    }
    let report = folder.run(&["check", "--json"]).await.exits(2).json();
    assert_eq!(report["errors"][0]["file"], "alerts/a.yaml");
}

#[tokio::test]
async fn status_and_incidents_exit_1_while_a_warning_is_open() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    assert_has(
        daemon.command(&["status"]).await.exits(0).stdout,
        "No calls yet",
    );
    daemon
        .send([history(TOOL), calls_of("young", 2, record)].concat())
        .await;
    let status = daemon.command(&["status"]).await.exits(0).stdout;
    assert_has(&status, "healthy");
    assert_has(&status, "learning");
    assert_has(
        daemon.command(&["incidents"]).await.exits(0).stdout,
        "No open incidents",
    );

    daemon.send(calls(5, wrapped)).await;
    assert_has(daemon.command(&["status"]).await.exits(1).stdout, "warning");
    assert_has(
        daemon.command(&["status", TOOL]).await.exits(1).stdout,
        "$.data.sku",
    );
    assert_has(
        daemon.command(&["incidents"]).await.exits(1).stdout,
        "moved to $.data",
    );
    assert_eq!(
        daemon
            .command(&["incidents", "young", "--json"])
            .await
            .exits(0)
            .json(),
        json!([])
    );
}

#[tokio::test]
async fn status_tells_of_dropped_calls_and_of_a_sink_that_fails() {
    let folder = Folder::new();
    folder
        .webhook()
        .await
        .answer(|_| http::StatusCode::BAD_GATEWAY);
    let daemon = folder.serve(&[]).await;
    let batch = lines(&[history(TOOL), calls(5, wrapped)].concat());
    answer(daemon.upload(batch).header("shapewatch-dropped", "7")).await;
    crate::support::wait_until("the sink's problem", async || {
        daemon
            .command(&["status"])
            .await
            .stdout
            .contains("cannot deliver to hook (1 waiting)")
    })
    .await;
    assert_has(
        daemon.command(&["status"]).await.stdout,
        "calls dropped since this daemon started: 7",
    );
}

#[tokio::test]
async fn without_a_daemon_a_command_says_how_to_start_one() {
    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", deaf.local_addr().unwrap());
    let output = Folder::new().run(&["status", "--url", &url]).await;
    assert_has(output.exits(2).stderr, "shapewatch serve");
}
