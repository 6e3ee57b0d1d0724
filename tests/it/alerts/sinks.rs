//! Each sink against a stand-in on loopback.

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use shapewatch::alert::{Alert, Message, Retry, signature};
use shapewatch::incident::{Event, EventKind, Severity};
use shapewatch::shape::time::{SECOND, WEEK};

use super::{message, opened, removed, route, then};
use crate::support::{Mailbox, Received, Receiver};

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
const PAGER: &str = "pagerduty: {url: URL, routing_key: key}";

/// The request that a sink makes. `URL` in its keys stands for the receiver.
async fn request(keys: &str, message: &Message) -> Received {
    let receiver = Receiver::start().await;
    let route = route(&keys.replace("URL", &receiver.url));
    route.sink.send(message).await.unwrap();
    receiver.requests().remove(0)
}

/// Every text from outside is markup, a mention, a line break, and too long.
fn unruly(number: usize) -> Event {
    let text = format!(
        "<!channel> @everyone ```*x*<b>&\r\nBcc: x {}",
        "é<".repeat(300)
    );
    let path = |field| format!("$[{}]", json!(format!("{field}{text}")));
    Event {
        changes: (0..100).map(|field| removed(&path(field))).collect(),
        diff: (0..100)
            .map(|field| format!("-{}:string", path(field)))
            .collect(),
        agents: vec![text.clone(); 20],
        trace_ids: vec![text.clone(); 20],
        ..opened(&format!("{number}{text}"))
    }
}

fn unruly_messages() -> [Message; 2] {
    [message([unruly(0)]), message((0..60).map(unruly))]
}

fn length(text: &Value) -> usize {
    text.as_str().unwrap_or_default().encode_utf16().count()
}

#[test]
fn the_signature_matches_the_published_vector() {
    let (id, body) = ("msg_p5jXN8AQM9LWM0D4loKWxJek", br#"{"test": 2432232314}"#);
    let signed = signature(SECRET, id, 1_614_265_330, body).unwrap();
    assert_eq!(signed, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
}

#[test]
fn a_secret_without_its_prefix_signs_as_base64_and_as_text() {
    let sign = |secret| signature(secret, "id", 1, b"{}").unwrap();
    let both = [sign("whsec_a2V5"), sign("whsec_YTJWNQ==")].join(" ");
    assert_eq!(sign("a2V5"), both);
}

#[tokio::test]
async fn a_webhook_gets_one_signed_event() {
    let event = opened("a");
    let keys = format!("webhook: {{url: URL, secret: {SECRET}, headers: {{X-Team: ops}}}}");
    let got = request(&keys, &message([event.clone()])).await;
    assert_eq!(serde_json::from_slice::<Event>(&got.body).unwrap(), event);
    assert_eq!(
        got.json()["url"],
        format!("https://watch.example.com/incidents/{}", event.id)
    );
    assert_eq!(got.header("x-team"), "ops");
    let (id, timestamp) = (got.header("webhook-id"), got.header("webhook-timestamp"));
    assert_eq!(id, format!("{}-1", event.id));
    let signed = signature(SECRET, id, timestamp.parse().unwrap(), &got.body).unwrap();
    assert_eq!(got.header("webhook-signature"), signed);
}

#[tokio::test]
async fn each_service_s_answers_mean_what_it_says() {
    let (hook, slack, discord) = (
        "webhook: {url: URL}",
        "slack: {url: URL}",
        "discord: {url: URL}",
    );
    let cases = [
        (hook, 302, "", "", Retry::Message),
        (hook, 404, "", "Cannot POST /hunter2", Retry::Message),
        (hook, 410, "", "", Retry::Sink(WEEK)),
        (hook, 503, "7", "", Retry::Sink(7 * SECOND)),
        (
            hook,
            503,
            "Thu, 01 Jan 2015 00:00:00 GMT",
            "",
            Retry::Sink(Duration::ZERO),
        ),
        (slack, 400, "", "invalid_payload", Retry::Never),
        (slack, 429, "30", "", Retry::Sink(30 * SECOND)),
        (
            discord,
            429,
            "2",
            r#"{"retry_after": 1.5}"#,
            Retry::Sink(3 * SECOND / 2),
        ),
        (discord, 404, "", "", Retry::Sink(WEEK)),
        (PAGER, 400, "", "", Retry::Never),
        (PAGER, 500, "", "", Retry::Sink(30 * SECOND)),
    ];
    let receiver = Receiver::start().await;
    for (keys, status, wait, body, retry) in cases {
        let status = StatusCode::from_u16(status).unwrap();
        receiver.answer(move |_| (status, [("retry-after", wait), ("location", "/")], body));
        let route = route(&keys.replace("URL", &format!("{}/hunter2", receiver.url)));
        let failure = route.sink.send(&message([opened("a")])).await.unwrap_err();
        assert_eq!(failure.retry, retry, "{keys} {status}");
        assert!(failure.cause.contains(status.as_str()), "{failure}");
        assert!(!failure.cause.contains("hunter2"), "{failure}");
    }
    assert_eq!(receiver.requests().len(), cases.len());
}

#[tokio::test]
async fn slack_gets_no_mention_and_nothing_over_its_limits() {
    for message in unruly_messages() {
        let body = request("slack: {url: URL}", &message).await.json();
        assert!(body.to_string().contains("&lt;!channel&gt;"));
        assert_eq!(body.to_string().matches('<').count(), 1, "only the link");
        let blocks = body["blocks"].as_array().unwrap();
        assert!(blocks.len() <= 50 && length(&blocks[0]["text"]["text"]) <= 150);
        for text in blocks.iter().map(|block| &block["text"]) {
            assert!((1..=3000).contains(&length(&text["text"])));
            let fences = text["text"].as_str().unwrap().matches("```").count();
            assert!(text["type"] == "plain_text" || fences <= 2, "{text}");
        }
    }
}

#[tokio::test]
async fn discord_gets_no_mention_and_nothing_over_its_limits() {
    for message in unruly_messages() {
        let got = request("discord: {url: 'URL/?thread_id=7'}", &message).await;
        assert_eq!(got.uri.query(), Some("thread_id=7&wait=true"));
        let body = got.json();
        assert_eq!(body["allowed_mentions"], json!({"parse": []}));
        let embed = &body["embeds"][0];
        let fields = embed["fields"].as_array().unwrap();
        let fields = fields
            .iter()
            .map(|field| length(&field["name"]) + length(&field["value"]));
        let (title, text) = (length(&embed["title"]), length(&embed["description"]));
        assert!(title <= 256 && text <= 4096 && fields.clone().all(|field| field <= 1024));
        assert!(title + text + fields.sum::<usize>() <= 6000);
        assert_eq!(
            embed["description"].as_str().unwrap().matches('`').count(),
            6
        );
    }
    let got = request("discord: {url: URL}", &message([opened("a_b *c* __d__")])).await;
    let title = r"[WARNING] a_b \*c\* \_\_d\_\_ (production): new response variant";
    assert_eq!(got.json()["embeds"][0]["title"], title);
}

#[tokio::test]
async fn pagerduty_resolves_what_it_triggered() {
    let start = unruly(0);
    let end = then(&start, EventKind::Resolved, Severity::Warning);
    let trigger = request(PAGER, &message([start])).await.json();
    assert_eq!(trigger["event_action"], "trigger");
    assert_eq!(trigger["payload"]["severity"], "warning");
    assert!(length(&trigger["payload"]["summary"]) <= 1024);
    let resolve = request(PAGER, &message([end])).await.json();
    let key = &trigger["dedup_key"];
    assert_eq!(
        resolve,
        json!({"routing_key": "key", "dedup_key": key, "event_action": "resolve"})
    );
}

#[tokio::test]
async fn an_escalation_ends_the_warning_in_alertmanager() {
    let message = message([Alert {
        event: then(&opened("a"), EventKind::Escalated, Severity::Critical),
        previous: Some(Severity::Warning),
        ..Alert::default()
    }]);
    let got = request(
        "alertmanager: {url: URL/am/, labels: {team: ops}}",
        &message,
    )
    .await;
    assert_eq!(got.uri.path(), "/am/api/v2/alerts");
    let [ended, firing]: [Value; 2] = serde_json::from_slice(&got.body).unwrap();
    assert_eq!(ended["labels"]["severity"], "warning");
    assert_eq!(ended["endsAt"], json!(message.at));
    assert_eq!(firing["labels"]["severity"], "critical");
    assert_eq!(firing["labels"]["team"], "ops");
    assert!(firing["endsAt"].as_str() > ended["endsAt"].as_str());
}

#[tokio::test]
async fn mail_has_both_parts_and_outside_text_stays_text() {
    let mailbox = Mailbox::start().await;
    let keys = format!(
        "smtp: {}, from: watch@example.com, to: [team@example.com]",
        mailbox.url
    );
    let sink = route(&format!("email: {{{keys}}}")).sink;
    let plain = message([opened("lookup_inventory")]);
    sink.send(&plain).await.unwrap();
    sink.send(&message([unruly(0)])).await.unwrap();
    let mails = mailbox.received(2).await;
    assert_eq!(mails[0].header("subject"), plain.wording().subject);
    assert_eq!(
        mails[0].header("message-id"),
        format!("<{}@example.com>", plain.id())
    );
    assert_eq!(mails[0].part("text/plain"), plain.wording().to_string());
    assert_eq!(mails[1].header("bcc"), "");
    let page = mails[1].part("text/html");
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>"));

    mailbox.answer("451 try later");
    assert_eq!(
        sink.send(&plain).await.unwrap_err().retry,
        Retry::Sink(Duration::ZERO)
    );
    mailbox.answer("550 no such user");
    assert_eq!(sink.send(&plain).await.unwrap_err().retry, Retry::Never);
}
