//! Alerts from a real daemon: order, crashes, dead sinks, acks and silences.

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

use super::{break_tool, healthy_calls};
use crate::support::{Daemon, Folder, Mailbox, Receiver, wait_for, wait_until};

fn hook(name: &str, url: &str, more: &str) -> String {
    format!("- {{name: {name}, webhook: {{url: '{url}'}}, {more}}}\n")
}

fn folder_with(sinks: &[String]) -> Folder {
    let folder = Folder::new().env("USER", "on-call");
    folder.write("alerts/sinks.yaml", sinks.concat());
    folder
}

/// A port that stays ours and refuses every connection.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

async fn sink_state(daemon: &Daemon, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for("the first sink's state", async || {
        Some(daemon.get("/v1/alerts").await["sinks"][0].take()).filter(&holds)
    })
    .await
}

async fn settled(daemon: &Daemon) {
    sink_state(daemon, |sink| sink["pending"] == 0).await;
}

async fn accept(daemon: &Daemon, tool: &str) {
    daemon
        .post(&format!("/v1/tools/{tool}/accept"), &json!({}))
        .await;
}

/// `TOOL EVENT` for each request so far.
fn heard(receiver: &Receiver) -> Vec<String> {
    let bodies = receiver
        .requests()
        .into_iter()
        .map(|request| request.json());
    bodies
        .map(|body| format!("{} {}", body["tool"], body["event"]).replace('"', ""))
        .collect()
}

#[tokio::test]
async fn an_alert_outlives_sigkill_with_its_receiver_down_and_arrives_once() {
    let (_socket, down) = closed_port();
    let folder = folder_with(&[hook("hook", &down, "")]);
    let daemon = folder.serve(&[]).await;
    let incident = break_tool(&daemon, "stock").await;
    sink_state(&daemon, |sink| sink["error"].is_string()).await;
    daemon.kill().await;

    let receiver = Receiver::start().await;
    folder.write("alerts/sinks.yaml", hook("hook", &receiver.url, ""));
    let daemon = folder.serve(&[]).await;
    let request = receiver.received(1).await.remove(0);
    let id = incident["id"].as_str().unwrap();
    assert_eq!(request.header("webhook-id"), format!("{id}-1"));
    assert_eq!(
        request.json()["url"],
        format!("{}/incidents/{id}", daemon.url)
    );
    settled(&daemon).await;
    daemon.kill().await;

    // A repeat after this restart would have to come before the resolution.
    let daemon = folder.serve(&[]).await;
    accept(&daemon, "stock").await;
    receiver.received(2).await;
    assert_eq!(heard(&receiver), ["stock opened", "stock resolved"]);
}

#[tokio::test]
async fn a_failing_sink_shows_in_status_and_metrics_and_catches_up_in_order() {
    let receiver = Receiver::start().await;
    receiver.answer(|_| StatusCode::BAD_GATEWAY);
    let folder = folder_with(&[hook("hook", &format!("{}/s3cret", receiver.url), "")]);
    let daemon = folder.serve(&[]).await;
    break_tool(&daemon, "stock").await;
    accept(&daemon, "stock").await;
    let shows = async |line: &str| daemon.text("/metrics").await.contains(line);
    wait_until("the gauges", async || {
        shows("shapewatch_sink_failing{sink=\"hook\"} 1").await
            && shows("shapewatch_deliveries_pending{sink=\"hook\"} 2").await
    })
    .await;
    let status = folder.run(&["status", "--url", &daemon.url]).await.exits(1);
    assert!(status.stdout.contains("502 Bad Gateway"), "{status:?}");

    receiver.answer(|_| StatusCode::OK);
    settled(&daemon).await;
    let mut ids: Vec<_> = receiver
        .requests()
        .iter()
        .map(|it| it.header("webhook-id").to_owned())
        .collect();
    ids.dedup();
    assert!(
        matches!(&ids[..], [a, b] if a.ends_with("-1") && b.ends_with("-2")),
        "{ids:?}"
    );
    assert!(shows("shapewatch_deliveries_total{result=\"sent\",sink=\"hook\"} 2").await);
    folder.run(&["status", "--url", &daemon.url]).await.exits(0);
    let log = daemon.stop().await;
    assert!(
        log.contains("[WARNING] stock (production)") && !log.contains("s3cret"),
        "{log}"
    );
}

#[tokio::test]
async fn a_hung_sink_delays_no_other_and_no_shutdown() {
    let hung = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hung_url = format!("http://{}", hung.local_addr().unwrap());
    let receiver = Receiver::start().await;
    let folder = folder_with(&[hook("hung", &hung_url, ""), hook("well", &receiver.url, "")]);
    let daemon = folder.serve(&[]).await;
    break_tool(&daemon, "stock").await;
    let _unanswered = hung.accept().await.unwrap();
    receiver.received(1).await;
    let hung = sink_state(&daemon, |_| true).await;
    assert_eq!(
        (&hung["pending"], &hung["error"]),
        (&json!(1), &Value::Null),
        "its first attempt is still going"
    );
    daemon.stop().await;
}

#[tokio::test]
async fn a_sink_that_is_added_or_corrected_hears_of_open_incidents() {
    let (_socket, down) = closed_port();
    let folder = folder_with(&[hook("wrong", &down, "")]);
    let daemon = folder.serve(&[]).await;
    break_tool(&daemon, "stock").await;
    sink_state(&daemon, |sink| sink["error"].is_string()).await;
    let [corrected, added] = [Receiver::start().await, Receiver::start().await];
    folder.write(
        "alerts/sinks.yaml",
        hook("wrong", &corrected.url, "") + &hook("new", &added.url, ""),
    );
    for receiver in [corrected, added] {
        assert_eq!(receiver.received(1).await[0].json()["tool"], "stock");
    }
}

#[tokio::test]
async fn reminders_come_until_an_ack_which_a_new_change_clears() {
    let receiver = Receiver::start().await;
    let folder = folder_with(&[hook("hook", &receiver.url, "remind_every: 1s")]);
    let daemon = folder.serve(&[]).await;
    let run = async |args: &[&str]| folder.run(&[args, &["--url", &daemon.url]].concat()).await;
    assert!(
        run(&["ack", "stock"])
            .await
            .exits(2)
            .stderr
            .contains("no open incident")
    );
    break_tool(&daemon, "stock").await;
    assert_eq!(receiver.received(2).await[1].json()["reminder"], 1);

    assert!(
        run(&["ack", "stock"])
            .await
            .exits(0)
            .stdout
            .contains("as on-call")
    );
    let count = |tool: &str| {
        heard(&receiver)
            .iter()
            .filter(|it| it.starts_with(tool))
            .count()
    };
    // Another tool's reminders are the clock.
    break_tool(&daemon, "clock").await;
    wait_until("a reminder", async || count("clock") >= 2).await;
    let before = count("stock");
    wait_until("more reminders", async || count("clock") >= 4).await;
    assert_eq!(count("stock"), before);

    daemon
        .send(vec![json!({"tool": "stock", "body": {"sku": 7}}); 30])
        .await;
    wait_until("the news and its reminder", async || {
        count("stock") >= before + 2
    })
    .await;
    assert_eq!(daemon.get("/v1/alerts").await["acks"], json!([]));
}

#[tokio::test]
async fn a_silence_holds_alerts_across_a_restart_until_it_is_lifted_or_expires() {
    let receiver = Receiver::start().await;
    let folder = folder_with(&[hook("hook", &receiver.url, "")]);
    let daemon = folder.serve(&[]).await;
    let made = folder
        .run(&[
            "silence",
            "st*",
            "--reason",
            "migration",
            "--url",
            &daemon.url,
        ])
        .await;
    assert!(made.exits(0).stdout.contains("matches no tool so far"));
    break_tool(&daemon, "stock").await;
    daemon.stop().await;

    let daemon = folder.serve(&[]).await;
    let run = async |args: &[&str]| folder.run(&[args, &["--url", &daemon.url]].concat()).await;
    break_tool(&daemon, "price").await;
    receiver.received(1).await;
    assert_eq!(heard(&receiver), ["price opened"]);
    assert!(
        run(&["silence"])
            .await
            .exits(0)
            .stdout
            .contains("migration")
    );

    run(&["silence", "stock", "--duration", "2s"])
        .await
        .exits(0);
    run(&["silence", "st*", "--lift"]).await.exits(0);
    assert_eq!(receiver.received(2).await[1].json()["tool"], "stock");
    assert_eq!(run(&["silence", "--json"]).await.json(), json!([]));

    assert!(
        run(&["silence", "stock", "--for", "31d"])
            .await
            .exits(2)
            .stderr
            .contains("30 days")
    );
    let endless = daemon
        .request(Method::POST, "/v1/silences")
        .json(&json!({"tool": "stock"}));
    assert!(
        endless
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
            .contains("duration")
    );
}

#[tokio::test]
async fn a_jump_in_failed_calls_alerts() {
    let receiver = Receiver::start().await;
    let folder = folder_with(&[hook("hook", &receiver.url, "")]);
    let daemon = folder.serve(&[]).await;
    daemon.send(healthy_calls("stock")).await;
    daemon
        .send(vec![
            json!({"tool": "stock", "status": 503, "text": "busy"});
            40
        ])
        .await;
    let alert = receiver.received(1).await[0].json();
    assert!(
        alert["summary"]
            .as_str()
            .unwrap()
            .contains("failed calls rose"),
        "{alert}"
    );
}

#[tokio::test]
async fn alert_test_says_what_each_sink_did() {
    let (receiver, (_socket, down)) = (Receiver::start().await, closed_port());
    let folder = folder_with(&[
        hook("well", &receiver.url, "tools: [other]"),
        hook("down", &down, ""),
    ]);
    let reports = folder
        .run(&["alert", "test", "--json"])
        .await
        .exits(1)
        .json();
    assert_eq!(
        (&reports[0]["delivered"], &reports[1]["delivered"]),
        (&json!(true), &json!(false))
    );
    assert!(
        reports[1]["error"].as_str().unwrap().contains("refused"),
        "{reports}"
    );
    assert_eq!(receiver.requests()[0].json()["drill"], true);
    folder.run(&["alert", "test", "well"]).await.exits(0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: .ci/suites/postgres runs it"]
async fn in_a_fleet_one_daemon_sends_and_another_takes_over_what_it_left() {
    let receiver = Receiver::start().await;
    let folder = folder_with(&[hook("hook", &receiver.url, "")]);
    let leader = folder.serve(&[]).await;
    let others = [folder.serve(&[]).await, folder.serve(&[]).await];
    assert_eq!(leader.get("/v1/status").await["leader"], true);
    break_tool(&others[0], "stock").await;
    receiver.received(1).await;
    settled(&others[1]).await;
    assert_eq!(heard(&receiver), ["stock opened"]);

    receiver.answer(|_| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]));
    accept(&others[1], "stock").await;
    sink_state(&leader, |sink| sink["error"].is_string()).await;
    leader.kill().await;
    receiver.answer(|_| StatusCode::OK);
    settled(&others[0]).await;
    assert_eq!(
        heard(&receiver),
        ["stock opened", "stock resolved", "stock resolved"]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: .ci/suites/postgres runs it"]
async fn in_a_fleet_groups_acks_and_silences_hold_on_every_daemon() {
    let receiver = Receiver::start().await;
    let folder = folder_with(&[hook("hook", &receiver.url, "")]);
    let leader = folder.serve(&[]).await;
    let [one, other] = [folder.serve(&[]).await, folder.serve(&[]).await];
    one.post("/v1/silences", &json!({"tool": "quiet", "duration": "1h"}))
        .await;
    let group = break_tool(&other, "quiet").await["group"].take();
    assert_eq!(break_tool(&one, "stock").await["group"], group);
    sink_state(&leader, |sink| sink["last_delivered"].is_string()).await;
    assert_eq!(heard(&receiver), ["stock opened"]);
    for daemon in [&one, &other] {
        daemon.post("/v1/acks", &json!({"incident": group})).await;
    }
    leader.kill().await;
    assert_eq!(
        one.get("/v1/alerts").await["acks"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    other
        .post("/v1/silences/lift", &json!({"silence": "quiet"}))
        .await;
    settled(&one).await;
    assert_eq!(heard(&receiver), ["stock opened", "quiet opened"]);
    let stock = other.post("/v1/tools/stock/accept", &json!({})).await;
    assert!(
        stock["open"].is_null()
            && one
                .text("/incidents?q=STO")
                .await
                .contains("accepted the change")
    );
}

fn mail_to_ann_and_bob(mailbox: &Mailbox) -> Folder {
    let email = json!({"smtp": mailbox.url, "from": "watch@example.com", "to": ["ann@example.com", "bob@example.com"]});
    folder_with(&[json!({"name": "mail", "email": email}).to_string()])
}

#[tokio::test]
async fn a_deferred_recipient_is_retried_alone_and_holds_up_no_other() {
    let mailbox = Mailbox::start().await;
    mailbox.answer_for("bob", "451 try later");
    let folder = mail_to_ann_and_bob(&mailbox);
    let daemon = folder.serve(&[]).await;
    break_tool(&daemon, "stock").await;
    let sink = sink_state(&daemon, |sink| sink["error"].is_string()).await;
    assert!(sink["error"].as_str().unwrap().contains("bob@example.com"));
    accept(&daemon, "stock").await;
    mailbox.received(2).await;

    mailbox.answer("250 ok");
    sink_state(&daemon, |sink| {
        sink["pending"] == 0 && sink["error"].is_null()
    })
    .await;
    let mails = mailbox.received(4).await;
    let heard = mails.iter().map(|mail| {
        assert_eq!(mail.header("to"), "ann@example.com, bob@example.com");
        format!(
            "{} {}",
            &mail.header("delivered-to")[1..4],
            &mail.header("subject")[1..8]
        )
    });
    let expected = ["ann WARNING", "ann RESOLVE", "bob WARNING", "bob RESOLVE"];
    assert_eq!(Vec::from_iter(heard), expected);
    assert!(
        daemon
            .stop()
            .await
            .contains("alert not delivered: for bob@")
    );
}

#[tokio::test]
async fn one_refused_recipient_fails_the_test_and_shows_in_the_status() {
    let mailbox = Mailbox::start().await;
    mailbox.answer_for("bob", "550 no such user");
    let folder = mail_to_ann_and_bob(&mailbox);
    let report = folder.run(&["alert", "test"]).await.exits(1).stdout;
    assert!(
        report.contains("bob@example.com") && !report.contains("ann@"),
        "{report}"
    );
    assert_eq!(
        mailbox.received(1).await[0].header("delivered-to"),
        "<ann@example.com>"
    );

    let daemon = folder.serve(&[]).await;
    break_tool(&daemon, "stock").await;
    let sink = sink_state(&daemon, |sink| {
        sink["pending"] == 0 && sink["error"].is_string()
    })
    .await;
    assert!(sink["last_delivered"].is_string() && sink["error"].to_string().contains("550"));
}

#[tokio::test]
async fn a_silenced_alerts_old_error_does_not_outlast_the_sinks_recovery() {
    let receiver = Receiver::start().await;
    receiver.answer(|_| StatusCode::BAD_GATEWAY);
    let folder = folder_with(&[hook("hook", &receiver.url, "")]);
    let daemon = folder.serve(&[]).await;
    break_tool(&daemon, "stock").await;
    sink_state(&daemon, |sink| sink["error"].is_string()).await;
    daemon
        .post("/v1/silences", &json!({"tool": "stock", "duration": "1h"}))
        .await;
    receiver.answer(|request| match request.json()["tool"].as_str() {
        Some("price") => StatusCode::OK,
        _ => StatusCode::BAD_GATEWAY,
    });
    break_tool(&daemon, "price").await;
    let sink = sink_state(&daemon, |sink| sink["last_delivered"].is_string()).await;
    assert_eq!(
        (&sink["error"], &sink["pending"]),
        (&Value::Null, &json!(1))
    );
}
