//! The dashboard over plain HTTP. tests/browser drives it in Chromium.

use http::{Method, StatusCode};
use serde_json::json;

use crate::alerts::{break_tool, healthy_calls};
use crate::support::Folder;

#[tokio::test]
async fn pages_are_whole_without_script_and_keep_outside_text_as_text() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    assert!(
        daemon
            .text("/")
            .await
            .contains("Waiting for the first call")
    );
    let incident = break_tool(&daemon, "<i>stock").await;
    let incident = format!("/incidents/{}", incident["id"].as_str().unwrap());
    for (path, words) in [
        ("/", "1 open incident"),
        (&incident, "$.quantity:number"),
        ("/tools?name=%3Ci%3Estock", "quantity"),
    ] {
        let reply = daemon.request(Method::GET, path).send().await.unwrap();
        let policy = reply.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        let page = reply.text().await.unwrap();
        assert!(
            page.contains(words) && page.contains("&lt;i&gt;stock") && !page.contains("<i>stock"),
            "{page}"
        );
    }
}

#[tokio::test]
async fn a_mistake_gets_a_page_that_names_it() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let incident = break_tool(&daemon, "stock").await;
    let action = |name| format!("/incidents/{}/{name}", incident["id"].as_str().unwrap());
    let post =
        |name, field: (&str, &str)| daemon.request(Method::POST, &action(name)).form(&[field]);
    for (request, status, cause) in [
        (
            daemon.request(Method::GET, "/incidents/0"),
            404,
            "no incident has the id",
        ),
        (
            daemon.request(Method::GET, "/tools?name=price"),
            404,
            "no tool is named",
        ),
        (
            daemon.request(Method::GET, "/?page=last"),
            400,
            "is not valid",
        ),
        (post("silence", ("duration", "1y")), 400, "30 days"),
        (post("accept", ("only", "")), 400, "at least one change"),
    ] {
        let reply = request.send().await.unwrap();
        assert_eq!(reply.status(), status);
        let page = reply.text().await.unwrap();
        assert!(
            page.starts_with("<!DOCTYPE html>") && page.contains(cause),
            "{page}"
        );
    }
}

#[tokio::test]
async fn only_the_admin_token_from_the_daemon_s_own_origin_may_act() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let incident = break_tool(&daemon, "stock").await;
    daemon.stop().await;
    let folder = folder
        .env("SHAPEWATCH_TOKEN", "send")
        .env("SHAPEWATCH_ADMIN_TOKEN", "admin");
    let daemon = folder.serve(&[]).await;
    let ack = format!("/incidents/{}/ack", incident["id"].as_str().unwrap());
    for (token, origin, status) in [
        ("wrong", &*daemon.url, StatusCode::UNAUTHORIZED),
        ("send", &daemon.url, StatusCode::FORBIDDEN),
        ("admin", "https://other.example", StatusCode::FORBIDDEN),
        ("admin", "null", StatusCode::FORBIDDEN),
        ("admin", &daemon.url, StatusCode::SEE_OTHER),
    ] {
        let request = daemon
            .request(Method::POST, &ack)
            .basic_auth("on-call", Some(token));
        let reply = request
            .header("origin", origin)
            .form(&json!({}))
            .send()
            .await
            .unwrap();
        assert_eq!(reply.status(), status, "{token} from {origin}");
    }
}

#[tokio::test]
async fn the_overview_is_not_fine_while_calls_are_refused() {
    let folder = Folder::new();
    folder.write("shapewatch.yaml", "max_tools: 2");
    let daemon = folder.serve(&[]).await;
    daemon.send(healthy_calls("a")).await;
    assert!(daemon.text("/").await.contains("Nothing needs you"));
    for (call, words) in [
        (
            json!({"body": 1}),
            "Calls rejected since this daemon started: 1",
        ),
        (
            json!({"tool": "c", "body": 1}),
            "The limit of 2 tools is reached",
        ),
    ] {
        daemon
            .post("/v1/calls", &json!([{"tool": "a", "body": {}}, call]))
            .await;
        let page = daemon.text("/").await;
        assert!(
            page.contains(words) && !page.contains("Nothing needs you"),
            "{page}"
        );
    }
}

#[tokio::test]
async fn a_browser_that_is_refused_gets_a_page_and_may_sign_in_again() {
    let folder = Folder::new()
        .env("SHAPEWATCH_TOKEN", "send")
        .env("SHAPEWATCH_ADMIN_TOKEN", "admin");
    let daemon = folder.serve(&[]).await;
    for (path, token, status, words) in [
        ("/", "", 401, "Sign in again"),
        ("/", "send", 401, "Sign in again"),
        ("/incidnets/1", "admin", 404, "href=\"./../\""),
    ] {
        let request = daemon
            .request(Method::GET, path)
            .header("accept", "text/html");
        let reply = request.basic_auth("", Some(token)).send().await.unwrap();
        assert_eq!(reply.status(), status);
        assert_eq!(
            reply.headers().contains_key("www-authenticate"),
            status == 401
        );
        assert!(reply.text().await.unwrap().contains(words));
    }
}

#[tokio::test]
async fn an_old_incident_is_found_and_rehearsed_as_it_was() {
    let folder = Folder::new();
    let daemon = folder.serve(&[]).await;
    let fine = json!({"tool": "login", "body": {"ok": true}});
    daemon.send(vec![fine.clone(); 2000]).await;
    daemon
        .send(vec![
            json!({"tool": "login", "status": 401, "body": {}});
            60
        ])
        .await;
    let id = daemon.incident("warning").await["id"].take();
    let id = id.as_str().unwrap();
    daemon.post("/v1/tools/login/accept", &json!({})).await;
    for number in 0..6 {
        break_tool(&daemon, &format!("later{number}")).await;
    }
    daemon.post("/v1/tools/later*/accept", &json!({})).await;
    assert!(!daemon.text("/").await.contains(id));
    for place in ["/?q=LOG", "/incidents", "/tools?name=login"] {
        assert!(daemon.text(place).await.contains(id), "{place}");
    }
    let scenario = daemon.text(&format!("/v1/incidents/{id}/scenario")).await;
    assert!(
        scenario.contains("401") && !scenario.contains("probability"),
        "{scenario}"
    );
}
