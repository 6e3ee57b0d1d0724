//! Alerts to the real Alertmanager and mailpit, and to the Standard Webhooks library.

use serde_json::{Value, json};
use tokio::process::Command;

use super::break_tool;
use crate::support::{Folder, Process, Receiver, client, wait_for};

fn free_address() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().to_string()
}

fn start(folder: &Folder, line: &str) -> Process {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(folder.path());
    Process::start(command)
}

/// Asks until the reply is as wanted, which also waits for the server to start.
async fn reply(url: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    wait_for(url, async || {
        client()
            .get(url)
            .send()
            .await
            .ok()?
            .json()
            .await
            .ok()
            .filter(&is_wanted)
    })
    .await
}

#[tokio::test]
#[ignore = "needs Alertmanager: .ci/suites/alerts runs it"]
async fn alertmanager_fires_escalates_and_resolves() {
    let (folder, address) = (Folder::new(), free_address());
    let (pager, api) = (Receiver::start().await, Receiver::start().await);
    let config = json!({
        "route": {"receiver": "pager", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url}]}],
    });
    folder.write("alertmanager.yml", config.to_string());
    let flags = "--config.file=alertmanager.yml --storage.path=state --cluster.listen-address=";
    let _server = start(
        &folder,
        &format!("prometheus-alertmanager {flags} --web.listen-address={address}"),
    );
    folder.write(
        "alerts/am.yaml",
        format!("{{name: am, alertmanager: {{url: 'http://{address}', labels: {{team: shop}}}}}}"),
    );
    let probe = format!(
        "{{name: sku, tool: stock, every: 1s, http: {{url: '{}'}}, expect: {{fields: {{$.sku: string}}}}}}",
        api.url
    );
    folder.write("probes/sku.yaml", probe);
    let answer = |body: Value| api.answer(move |_| axum::Json(body.clone()));
    answer(json!({"sku": "A-104"}));
    let paged = async |severity: &str, status: &str| {
        wait_for(&format!("{severity} {status}"), async || {
            let mut alerts = pager
                .requests()
                .into_iter()
                .map(|request| request.json()["alerts"][0].take());
            alerts
                .find(|alert| alert["labels"]["severity"] == severity && alert["status"] == status)
        })
        .await
    };

    let daemon = folder.serve(&[]).await;
    let incident = break_tool(&daemon, "stock").await;
    let firing = paged("warning", "firing").await;
    assert_eq!(
        (&firing["labels"]["incident"], &firing["labels"]["team"]),
        (&incident["id"], &json!("shop"))
    );
    assert!(
        firing["annotations"]["summary"]
            .as_str()
            .unwrap()
            .contains("$.quantity is missing")
    );

    answer(json!({}));
    paged("critical", "firing").await;
    paged("warning", "resolved").await;

    answer(json!({"sku": "A-104"}));
    daemon.post("/v1/tools/stock/accept", &json!({})).await;
    paged("critical", "resolved").await;
    reply(&format!("http://{address}/api/v2/alerts"), |firing| {
        *firing == json!([])
    })
    .await;
}

/// Starts mailpit with the self-signed certificate `ca.pem`, and a login. Returns its SMTP
/// address and the address of its API.
async fn mailpit(folder: &Folder, flags: &str) -> (Process, String, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    folder.write("ca.pem", identity.cert.pem());
    folder.write("key.pem", identity.signing_key.serialize_pem());
    folder.write("logins", "watch:hunter2");
    let (smtp, web) = (free_address(), free_address());
    let always = "--disable-version-check --smtp-disable-rdns --smtp-tls-cert ca.pem --smtp-tls-key key.pem --smtp-auth-file logins";
    let server = start(
        folder,
        &format!("mailpit --smtp {smtp} --listen {web} {always} {flags}"),
    );
    let api = format!("http://{web}/api/v1");
    reply(&format!("{api}/messages"), |_| true).await;
    wait_for("SMTP", async || {
        tokio::net::TcpStream::connect(&smtp).await.ok()
    })
    .await;
    (server, smtp, api)
}

fn mail_sink(name: &str, keys: &str) -> String {
    format!(
        "- {{name: {name}, email: {{from: watch@example.com, to: [team@example.com], username: watch, {keys}}}}}\n"
    )
}

#[tokio::test]
#[ignore = "needs mailpit: .ci/suites/alerts runs it"]
async fn mailpit_gets_an_alert_and_its_resolution_and_fifty_tools_as_a_digest() {
    let folder = Folder::new();
    let (_server, smtp, api) = mailpit(&folder, "--smtp-require-starttls").await;
    folder.write(
        "alerts/mail.yaml",
        mail_sink(
            "mail",
            &format!("smtp: 'smtp://{smtp}', starttls: true, ca: ca.pem, password: hunter2"),
        ),
    );
    let newest = async |count: u64| {
        reply(&format!("{api}/messages"), |list| list["total"] == count).await;
        reply(&format!("{api}/message/latest"), |_| true).await
    };

    let daemon = folder.serve(&[]).await;
    break_tool(&daemon, "größe<b>").await;
    let mail = newest(1).await;
    assert_eq!(
        mail["Subject"],
        "[WARNING] größe<b> (production): new response variant"
    );
    assert!(
        mail["Text"]
            .as_str()
            .unwrap()
            .contains("-$.quantity:number")
    );
    assert!(mail["HTML"].as_str().unwrap().contains("größe&lt;b&gt;"));
    daemon.post("/v1/tools/größe<b>/accept", &json!({})).await;
    assert!(
        newest(2).await["Subject"]
            .as_str()
            .unwrap()
            .starts_with("[RESOLVED]")
    );

    let tools: Vec<_> = (0..50).map(|number| format!("tool_{number}")).collect();
    daemon
        .send(tools.iter().flat_map(|tool| super::healthy_calls(tool)))
        .await;
    daemon
        .send(tools.iter().flat_map(|tool| super::changed_calls(tool)))
        .await;
    assert_eq!(newest(3).await["Subject"], "[DIGEST] 50 tools: 50 warning");
}

#[tokio::test]
#[ignore = "needs mailpit: .ci/suites/alerts runs it"]
async fn mail_over_tls_needs_the_right_password_and_a_trusted_certificate() {
    let folder = Folder::new();
    let (_server, smtp, api) = mailpit(&folder, "--smtp-require-tls").await;
    let sinks = [
        ("right", "ca: ca.pem, password: hunter2"),
        ("wrong", "ca: ca.pem, password: hunter3"),
        ("untrusted", "password: hunter2"),
    ];
    let sinks =
        sinks.map(|(name, keys)| mail_sink(name, &format!("smtp: 'smtps://{smtp}', {keys}")));
    folder.write("alerts/mail.yaml", sinks.concat());
    let output = folder.run(&["alert", "test", "--json"]).await.exits(1);
    let errors = [0, 1, 2].map(|index| output.json()[index]["error"].to_string());
    assert!(
        errors[0] == "null" && errors[1].contains("535") && errors[2].contains("certificate"),
        "{errors:?}"
    );
    assert!(!output.stdout.contains("hunter"));
    reply(&format!("{api}/messages"), |list| list["total"] == 1).await;
}

#[tokio::test]
#[ignore = "needs the standardwebhooks package: .ci/suites/alerts runs it"]
async fn the_standard_webhooks_library_verifies_a_delivery() {
    verify_with("whsec_c2hhcGV3YXRjaCB0ZXN0IGtleSAwMTIz").await;
    verify_with("c2hhcGV3YXRjaCB0ZXN0IGtleSAwMQ==").await;
    verify_with("hunter2").await;
    verify_with("correct-horse_battery").await;
}

async fn verify_with(secret: &str) {
    let (folder, receiver) = (Folder::new(), Receiver::start().await);
    folder.write(
        "alerts/hook.yaml",
        format!(
            "{{name: hook, webhook: {{url: '{}', secret: {secret}}}}}",
            receiver.url
        ),
    );
    folder.run(&["alert", "test"]).await.exits(0);
    let request = receiver.requests().remove(0);
    let headers = ["webhook-id", "webhook-timestamp", "webhook-signature"]
        .map(|name| (name, request.header(name)));
    let verifies = async |body: &str| {
        let script = "import json, sys, standardwebhooks as s; s.Webhook(sys.argv[1]).verify(sys.argv[2], dict(json.loads(sys.argv[3])))";
        let arguments = ["-c", script, secret, body, &json!(headers).to_string()];
        Command::new("python")
            .args(arguments)
            .output()
            .await
            .unwrap()
            .status
            .success()
    };
    let body = std::str::from_utf8(&request.body).unwrap();
    assert!(verifies(body).await);
    assert!(!verifies(&body.replace("sample_tool", "another_tool")).await);
}
