//! Values and secrets are planted everywhere that they come in, and looked for wherever anything goes out.

use super::*;
use crate::support::{Mailbox, client};

/// Every planted value holds this, in one case or another.
const MARKER: &str = "zqxmarker";
const NUMBER: &str = "987654321";

fn planted() -> Value {
    let n = fastrand::u32(..);
    json!({
        "sku": format!("{MARKER}-{n}"),
        "state": MARKER,
        "quantity": NUMBER.parse::<u32>().unwrap(),
        "owners": {format!("{MARKER}{n}@example.com"): {"note": MARKER}},
        "inner": json!({"note": MARKER}).to_string(),
    })
}

#[tokio::test]
async fn no_value_or_secret_comes_out_anywhere() {
    let folder = Folder::new()
        .env("SECRET", &format!("{MARKER}-secret"))
        .env("SHAPEWATCH_LOG", "shapewatch=trace");
    let (api, hook, mailbox) = (
        api_answering(planted).await,
        Receiver::start().await,
        Mailbox::start().await,
    );
    let dead = Receiver::start().await;
    dead.answer(|_| http::StatusCode::BAD_GATEWAY);
    let definitions = [
        (
            "probes/p.yaml",
            json!({
                "name": "p", "tool": TOOL, "every": "1h",
                "http": {"url": format!("{}/?key=${{SECRET}}", api.url), "headers": {"Authorization": "Bearer ${SECRET}"}},
                "expect": {"fields": {"$.state": {"equals": "ok"}, "$.quantity": {"max": 5}, "$.owners.*.note": "number"}},
            }),
        ),
        (
            "alerts/a.yaml",
            json!([
                {"name": "hook", "min_severity": "info", "webhook": {"url": hook.url}},
                {"name": "dead", "slack": {"url": format!("{}/${{SECRET}}", dead.url)}},
                {"name": "mail", "email": {"smtp": mailbox.url, "from": "a@example.com", "to": ["b@example.com"]}},
            ]),
        ),
    ];
    for (name, definition) in definitions {
        folder.write(name, definition.to_string());
    }
    let mut daemon = folder
        .serve(&["--proxy", &format!("127.0.0.1:0={}", api.url)])
        .await;
    let proxy = daemon.proxy_url().await;
    let proxied = format!("{proxy}/users/{MARKER}@example.com/orders/{NUMBER}?token={MARKER}");
    client()
        .get(proxied)
        .bearer_auth(MARKER)
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();

    let mut all = history(TOOL);
    for call in &mut all {
        call["body"] = planted();
        (call["request"], call["request_kind"]) = (json!(MARKER), json!(MARKER));
    }
    all.extend(calls(
        20,
        || json!({"data": planted(), "state": MARKER.to_uppercase()}),
    ));
    all.push(json!({"tool": TOOL, "error": format!("no such user {MARKER}")}));
    all.push(json!({"tool": TOOL, "text": format!("<html>{MARKER}")}));
    daemon.send(all).await;
    let id = daemon.incident("critical").await["id"]
        .as_str()
        .unwrap()
        .to_owned();
    dead.received(1).await;

    let mut outputs = Vec::new();
    let pages = format!(
        "/ /incidents/{id} /tools?name={TOOL} /metrics /v1/status /v1/alerts /v1/baselines /v1/tools /v1/tools/{TOOL} /v1/incidents/{id}"
    );
    for path in pages.split(' ') {
        outputs.push((path.to_owned(), daemon.text(path).await));
    }
    crate::support::wait_until("the critical alert", async || {
        hook.requests()
            .iter()
            .any(|it| it.json()["severity"] == "critical")
    })
    .await;
    outputs.extend(
        hook.requests()
            .iter()
            .map(|it| ("webhook".into(), it.json().to_string())),
    );
    let mails = mailbox.received(1).await;
    outputs.extend(
        mails
            .iter()
            .map(|it| ("mail".into(), it.part("text/plain") + &it.part("text/html"))),
    );
    outputs.push(("store".into(), stored(&folder)));
    outputs.push(("log".into(), daemon.stop().await));
    outputs.push(("store at rest".into(), stored(&folder)));

    for (name, text) in outputs {
        let is_known = [TOOL, "dead"].iter().any(|word| text.contains(word));
        assert!(is_known, "{name} does not show what was planted");
        assert_holds_nothing_planted(&name, &text);
    }
}

#[tokio::test]
async fn no_text_of_an_answer_comes_out_anywhere() {
    let folder = Folder::new().env("SHAPEWATCH_LOG", "shapewatch=trace");
    let hook = Receiver::start().await;
    let alert = json!({"name": "hook", "min_severity": "info", "webhook": {"url": hook.url}});
    folder.write("alerts/a.yaml", alert.to_string());
    let daemon = folder.serve(&[]).await;

    // One answer in ten has a heading and a label that belong to one person.
    let answer = |n: usize| {
        let own = format!("## {MARKER} notes\n{MARKER} account: {NUMBER}\n");
        let own = if n.is_multiple_of(10) { &own } else { "" };
        format!("{MARKER} {n}\n## Stock\nItem: {MARKER} {n}\n{own}")
    };
    let mut all = history(TOOL);
    let usual = all.len();
    all.extend(calls(40, || json!(null)));
    for (n, call) in all.iter_mut().enumerate() {
        call.as_object_mut().unwrap().remove("body");
        call["request"] = n.to_string().into();
        call["text"] = match n < usual {
            true => answer(n).into(),
            false => format!("Error: {MARKER} is over its quota").into(),
        };
    }
    daemon.send(all).await;
    let id = daemon.incident("warning").await["id"].clone();
    let id = id.as_str().unwrap();

    let mut outputs = vec![(
        "webhook".into(),
        hook.received(1).await[0].json().to_string(),
    )];
    let pages = format!(
        "/ /incidents/{id} /tools?name={TOOL} /metrics /v1/baselines /v1/tools/{TOOL} /v1/tools/{TOOL}/explain?path=$ /v1/incidents/{id}"
    );
    for path in pages.split(' ') {
        outputs.push((path.to_owned(), daemon.text(path).await));
    }
    assert!(daemon.text("/v1/baselines").await.contains("heading Stock"));
    outputs.push(("store".into(), stored(&folder)));
    outputs.push(("log".into(), daemon.stop().await));
    outputs.push(("store at rest".into(), stored(&folder)));
    for (name, text) in outputs {
        assert_holds_nothing_planted(&name, &text);
    }
}

fn assert_holds_nothing_planted(name: &str, text: &str) {
    for secret in [MARKER, NUMBER] {
        let found = text
            .lines()
            .find(|line| line.to_lowercase().contains(secret));
        assert_eq!(found, None, "in {name}");
    }
}

/// Every byte of the store.
pub(super) fn stored(folder: &Folder) -> String {
    let bytes: Vec<u8> = match folder.database() {
        Some(url) => {
            let mut dump = std::process::Command::new("pg_dump");
            dump.arg(url)
                .env("PGOPTIONS", "-c bytea_output=escape")
                .output()
                .unwrap()
                .stdout
        }
        None => {
            let files = folder.path().join(".shapewatch").read_dir().unwrap();
            files
                .flat_map(|file| std::fs::read(file.unwrap().path()).unwrap())
                .collect()
        }
    };
    String::from_utf8_lossy(&bytes).into()
}
