//! From raw responses to one combined alert.

use super::*;
use crate::support::{Mailbox, client, wait_until};

#[tokio::test]
async fn drift_warns_and_the_probe_makes_it_critical_by_mail_and_webhook() {
    let folder = Folder::new();
    let (api, hook, mailbox) = (
        api_answering(record).await,
        folder.webhook().await,
        Mailbox::start().await,
    );
    folder.write(
        "probes/inventory.yaml",
        probe(&api, "schedule: '0 0 1 1 *'"),
    );
    let email = format!(
        "{{smtp: '{}', from: watch@example.com, to: [team@example.com]}}",
        mailbox.url
    );
    folder.write("alerts/mail.yaml", format!("name: mail\nemail: {email}"));
    let daemon = folder.serve(&[]).await;
    daemon.send(history(TOOL)).await;
    api.received(1).await;

    let call_twice = async || {
        for _ in 0..2 {
            let response = client().get(&api.url).send().await.unwrap();
            daemon
                .post(
                    &format!("/v1/tools/{TOOL}/calls?status=200"),
                    &response.json().await.unwrap(),
                )
                .await;
        }
    };
    let mut wraps = false;
    api.answer(move |_| {
        wraps = !wraps;
        axum::Json(if wraps { wrapped() } else { record() })
    });
    for _ in 0..4 {
        call_twice().await;
        daemon.assert_quiet().await;
    }
    call_twice().await;

    let events: Vec<_> = hook
        .received(2)
        .await
        .iter()
        .map(|request| request.json())
        .collect();
    let told = |event: &Value| ["event", "severity", "title"].map(|key| event[key].clone());
    assert_eq!(
        told(&events[0]),
        ["opened", "warning", "new response variant"]
    );
    assert_eq!(
        told(&events[1]),
        ["escalated", "critical", "known contract assertion failed"]
    );
    assert_eq!(events[0]["id"], events[1]["id"]);
    assert_eq!(
        [
            &events[0]["changes"][0]["kind"],
            &events[0]["changes"][0]["to"]
        ],
        ["moved", "$.data"]
    );
    let mails = mailbox.received(2).await;
    assert_has(
        mails[0].header("subject"),
        "lookup_inventory (production): new response variant",
    );
    assert_has(
        mails[1].header("subject"),
        "known contract assertion failed",
    );
    assert_has(mails[1].part("text/plain"), "+$.data.available:bool");
    assert_has(
        daemon.text("/metrics").await,
        "shapewatch_open_incidents{severity=\"critical\"} 1\n",
    );
    assert_has(daemon.stop().await, "known contract assertion failed");
}

#[tokio::test]
async fn a_failed_probe_warns_first_and_the_incident_ends_by_itself() {
    let folder = Folder::new();
    let (api, hook) = (api_answering(wrapped).await, folder.webhook().await);
    folder.write("probes/inventory.yaml", probe(&api, "every: 200ms"));
    let daemon = folder.serve(&[]).await;
    let warning = daemon.incident("warning").await;
    assert_eq!(warning["title"], "probe failed");
    assert_has(
        daemon.command(&["status"]).await.exits(1).stdout,
        "no traffic",
    );

    daemon
        .send([history(TOOL), calls(5, wrapped)].concat())
        .await;
    assert_eq!(daemon.incident("critical").await["id"], warning["id"]);

    api.answer(|_| axum::Json(record()));
    wait_until("the resolution", async || {
        daemon.send(calls(20, record)).await;
        hook.requests()
            .last()
            .is_some_and(|last| last.json()["event"] == "resolved")
    })
    .await;
    let resolved = daemon
        .command(&["incidents", "--resolved", "--json"])
        .await
        .exits(0)
        .json();
    assert_eq!(resolved[0]["id"], warning["id"]);
}

#[tokio::test]
async fn the_demo_tells_the_story_and_leaves_nothing_behind() {
    let folder = Folder::new();
    let story = folder
        .run(&["demo", "--once", "--listen", "127.0.0.1:0"])
        .await
        .exits(0)
        .stdout;
    let (warning, critical) = story.split_once("known contract assertion failed").unwrap();
    assert_has(warning, "After 5 there is an alert");
    assert_has(warning, "new response variant");
    assert_has(warning, "+$.data.available:bool");
    assert_has(critical, "inventory-contract failed");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn the_demo_stays_up_and_can_be_accepted() {
    let folder = Folder::new();
    let mut demo = Daemon::of(folder.spawn(&["demo", "--listen", "127.0.0.1:0"])).await;
    demo.process.logged("stays up").await;
    demo.command(&["accept", TOOL]).await.exits(0);
    demo.process.logged("[RESOLVED]").await;
    demo.stop().await;
}
