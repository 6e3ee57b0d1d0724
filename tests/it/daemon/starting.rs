//! A daemon forwards from its first moment, whatever keeps it from monitoring, and recovers alone.

use super::*;
use crate::support::{Receiver, client, wait_until};

async fn forwards(proxy: &str) {
    let response = client().get(format!("{proxy}/items")).send().await;
    assert_eq!(response.unwrap().status(), 200);
}

async fn says(daemon: &Daemon, problem: &str) {
    assert_has(daemon.command(&["status"]).await.exits(1).stdout, problem);
    assert_has(daemon.process.log(), problem);
}

async fn recovers(daemon: &Daemon) {
    wait_until("the problems' end", async || {
        let status = daemon.request(Method::GET, "/v1/status").send().await;
        let status = async { status.ok()?.json::<Value>().await.ok() };
        status
            .await
            .is_some_and(|it| it["problems"] == json!([]) && it["leader"] == true)
    })
    .await;
}

#[tokio::test]
async fn with_its_database_away_it_forwards_and_says_that_it_is_not_ready() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let database = format!("postgres://a:hunter2@{}/a", closed.local_addr().unwrap());
    let proxy = format!("--proxy=0={}", Receiver::start().await.url);
    let folder = Folder::new();
    let mut daemon = folder
        .serve_in_vain(&[&proxy, "--database", &database])
        .await;
    forwards(&daemon.proxy_url().await).await;
    says(&daemon, "cannot start monitoring: cannot open postgres://").await;
    assert_has(
        daemon.command(&["status"]).await.stdout,
        "is not monitoring",
    );
    assert_eq!(daemon.health().await, 503);
    assert_has(daemon.text("/metrics").await, "shapewatch_healthy 0\n");
    let post = daemon
        .request(Method::POST, "/v1/calls")
        .json(&calls(1, record));
    assert_eq!(post.send().await.unwrap().status(), 503);
    assert!(!daemon.stop().await.contains("hunter2"));
}

#[tokio::test]
async fn a_damaged_store_is_waited_out_and_the_missed_calls_are_counted() {
    let folder = Folder::new().env("SHAPEWATCH_DATABASE", "");
    let file = folder.write(
        ".shapewatch/shapewatch.db",
        "not a database, and long enough to tell",
    );
    let proxy = format!("--proxy=0={}", Receiver::start().await.url);
    let mut daemon = folder.serve_in_vain(&[&proxy]).await;
    let proxy = daemon.proxy_url().await;
    forwards(&proxy).await;
    says(&daemon, "damaged").await;

    std::fs::remove_file(file).unwrap();
    recovers(&daemon).await;
    forwards(&proxy).await;
    wait_until("both calls", async || {
        let status = daemon.get("/v1/status").await;
        status["dropped_calls"] == 1 && status["tools"][0]["calls"] == 1
    })
    .await;
}

#[tokio::test]
async fn a_mistake_in_the_settings_leaves_their_proxies_running_and_the_api_shut() {
    let (folder, upstream) = (Folder::new(), Receiver::start().await);
    let proxies = format!("proxies: [{{listen: 0, upstream: '{}'}}]\n", upstream.url);
    folder.write(
        "shapewatch.yaml",
        format!("{proxies}tokns: {{admin: hunter2}}"),
    );
    let mut daemon = folder.serve_in_vain(&[]).await;
    let proxy = daemon.proxy_url().await;
    forwards(&proxy).await;
    says(&daemon, "shapewatch.yaml:2").await;
    assert_eq!(
        answer(daemon.request(Method::GET, "/v1/tools")).await.0,
        503
    );

    folder.write("shapewatch.yaml", "[oops");
    daemon.process.logged("invalid YAML").await;
    forwards(&proxy).await;
    folder.write("shapewatch.yaml", proxies);
    recovers(&daemon).await;
    forwards(&proxy).await;
}

#[tokio::test]
async fn why_it_cannot_start_is_told_only_to_those_with_the_token() {
    let folder = Folder::new().env("SHAPEWATCH_ADMIN_TOKEN", "admin");
    folder.write("shapewatch.yaml", "max_tool: 3");
    let daemon = folder.serve_in_vain(&[]).await;
    for (token, path, is_told) in [
        ("admin", "/v1/status", true),
        ("guess", "/v1/status", false),
        ("admin", "/health", false),
    ] {
        let reply = daemon
            .request(Method::GET, path)
            .bearer_auth(token)
            .send()
            .await;
        assert_eq!(
            reply.unwrap().text().await.unwrap().contains("max_tool"),
            is_told
        );
    }
}

#[tokio::test]
async fn a_mistake_in_one_sink_or_probe_costs_only_that_one() {
    let folder = Folder::new();
    let (hook, api) = (folder.webhook().await, api_answering(wrapped).await);
    let sound = probe(&api, "every: 1h");
    folder.write("probes/p.yaml", &sound);
    let daemon = folder.serve(&[]).await;
    let incident = daemon.incident("warning").await;
    hook.received(1).await;
    daemon.stop().await;

    folder.write("probes/p.yaml", "name: [oops");
    let typo = folder.write("alerts/x.yaml", "name: [oops");
    folder.run(&["check"]).await.exits(2);
    let daemon = folder.serve(&[]).await;
    says(&daemon, "alerts/x.yaml:1").await;
    assert_eq!(daemon.health().await, 200);
    crate::alerts::break_tool(&daemon, "other").await;
    wait_until("its alert", async || {
        hook.requests()
            .iter()
            .any(|it| it.json()["tool"] == "other")
    })
    .await;
    assert_has(
        daemon.text("/v1/incidents").await,
        incident["id"].as_str().unwrap(),
    );

    folder.write("probes/p.yaml", sound);
    std::fs::remove_file(typo).unwrap();
    recovers(&daemon).await;
}

#[tokio::test]
async fn a_proxy_whose_port_is_taken_stops_no_other_and_starts_once_it_is_free() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, upstream) = (taken.local_addr().unwrap(), Receiver::start().await);
    let flags =
        ["0".into(), address.to_string()].map(|at| format!("--proxy={at}={}", upstream.url));
    let folder = Folder::new();
    let mut daemon = folder.serve(&[&flags[0], &flags[1]]).await;
    forwards(&daemon.proxy_url().await).await;
    says(&daemon, "cannot listen there").await;
    drop(taken);
    recovers(&daemon).await;
    forwards(&format!("http://{address}")).await;
}
