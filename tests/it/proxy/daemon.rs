//! Proxies inside the real daemon.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;

use super::counted;
use crate::support::{Folder, Receiver, client, serve, wait_until};

async fn fetch(url: String) -> (u16, String) {
    let response = client().get(url).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_change_behind_the_proxy_opens_an_incident() {
    let has_changed = Arc::new(AtomicBool::new(false));
    let seen = has_changed.clone();
    let item = async move || match json!({"sku": "A-104", "available": true}) {
        item if seen.load(Ordering::Relaxed) => Json(json!({"data": item})),
        item => Json(item),
    };
    let upstream = serve(Router::new().route("/items/{id}", get(item))).await;
    let folder = Folder::new();
    let mut daemon = folder.serve(&["--proxy", &format!("0={upstream}")]).await;
    let proxy = daemon.proxy_url().await;
    let client = client();
    for id in 0..230 {
        if id == 200 {
            // Tallies are kept by the second, and a change needs an edge to start at.
            tokio::time::sleep(shapewatch::shape::time::SECOND).await;
            has_changed.store(true, Ordering::Relaxed);
        }
        let response = client.get(format!("{proxy}/items/{id}")).send().await;
        assert!(response.unwrap().text().await.unwrap().contains("A-104"));
    }
    let incident = daemon.incident("warning").await;
    assert_eq!(incident["tool"], "GET /items/{id}");
    assert_eq!(incident["changes"][0]["to"], "$.data");
    daemon.stop().await;
    counted(&folder.serve(&[]).await, "GET /items/{id}", 230).await;
}

#[tokio::test]
async fn an_edit_moves_a_proxy_to_another_upstream_on_the_same_port() {
    let (old, new) = (Router::new().fallback("old"), Router::new().fallback("new"));
    let (old, new, folder) = (serve(old).await, serve(new).await, Folder::new());
    let file = |upstream: &str| {
        let routes = "[{match: 'GET /a/{x}', tool: lookup}]";
        let proxy =
            format!("{{listen: 0, upstream: '{upstream}', env: staging, routes: {routes}}}");
        folder.write("shapewatch.yaml", format!("proxies: [{proxy}]\n"))
    };
    file(&old);
    let mut daemon = folder.serve(&[]).await;
    let proxy = daemon.proxy_url().await;
    assert_eq!(fetch(format!("{proxy}/a/b")).await.1, "old");
    assert_eq!(counted(&daemon, "lookup", 1).await["env"], "staging");
    file(&format!("{new}/api"));
    wait_until("the new upstream", async || {
        fetch(format!("{proxy}/a/b")).await.1 == "new"
    })
    .await;
    file(&proxy);
    wait_until("the problem", async || {
        daemon.text("/v1/status").await.contains("its own upstream")
    })
    .await;
    daemon.get("/health").await;
    assert_eq!(fetch(format!("{proxy}/a/b")).await.1, "new");
}

#[tokio::test]
async fn a_proxy_that_cannot_start_stops_the_start() {
    let taken = serve(Router::new()).await;
    let flag = format!("{}=http://127.0.0.1:1", taken.trim_start_matches("http://"));
    for (flag, problem) in [
        (&*flag, "cannot listen there"),
        ("0=http://ann:hush@127.0.0.1:1", "in --proxy"),
    ] {
        let output = Folder::new()
            .run(&["serve", "--listen", "127.0.0.1:0", "--proxy", flag])
            .await
            .exits(2);
        assert!(
            output.stderr.contains(problem) && !output.stderr.contains("hush"),
            "{output:?}"
        );
    }
}

/// Other systems keep their certificates elsewhere than in `SSL_CERT_FILE`.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_https_upstream_must_have_a_trusted_certificate() {
    let identity = |folder: &Folder| {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        folder.write("key.pem", identity.signing_key.serialize_pem());
        folder.write("cert.pem", identity.cert.pem())
    };
    let (theirs, strangers) = (Folder::new(), Folder::new());
    theirs.write(
        "shapewatch.yaml",
        "tls: {certificate: cert.pem, key: key.pem}",
    );
    let trusted = [(identity(&theirs), 200), (identity(&strangers), 502)];
    let upstream = theirs.serve(&[]).await;
    for (certificate, status) in trusted {
        let folder = Folder::new().env("SSL_CERT_FILE", certificate.to_str().unwrap());
        let mut daemon = folder
            .serve(&["--proxy", &format!("0={}", upstream.url)])
            .await;
        assert_eq!(fetch(daemon.proxy_url().await + "/health").await.0, status);
    }
}

#[tokio::test]
async fn the_environment_s_proxy_is_used_unless_no_proxy_says_otherwise() {
    let (egress, upstream) = (Receiver::start().await, Receiver::start().await);
    let named = egress.url.replace("://", "://ann:hush@");
    for (no_proxy, want) in [("", (1, 0)), ("127.0.0.1", (1, 1))] {
        let folder = Folder::new()
            .env("HTTP_PROXY", &named)
            .env("NO_PROXY", no_proxy)
            .env("no_proxy", no_proxy);
        let mut daemon = folder
            .serve(&["--proxy", &format!("0={}", upstream.url)])
            .await;
        assert_eq!(fetch(daemon.proxy_url().await + "/a?b").await.0, 200);
        assert_eq!((egress.requests().len(), upstream.requests().len()), want);
    }
    let asked = &egress.requests()[0];
    assert_eq!(asked.uri.to_string(), format!("{}/a?b", upstream.url));
    assert_eq!(asked.header("proxy-authorization"), "Basic YW5uOmh1c2g=");
    assert_eq!(upstream.requests()[0].header("proxy-authorization"), "");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_https_upstream_is_reached_through_a_tunnel() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
    use tokio::net::{TcpListener, TcpStream};

    let theirs = Folder::new();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    theirs.write("key.pem", identity.signing_key.serialize_pem());
    theirs.write(
        "shapewatch.yaml",
        "tls: {certificate: cert.pem, key: key.pem}",
    );
    let certificate = theirs.write("cert.pem", identity.cert.pem());
    let upstream = theirs.serve(&[]).await;
    let egress = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let folder = Folder::new()
        .env("SSL_CERT_FILE", certificate.to_str().unwrap())
        .env(
            "HTTPS_PROXY",
            &format!("http://{}", egress.local_addr().unwrap()),
        )
        .env("NO_PROXY", "")
        .env("no_proxy", "");
    let mut daemon = folder
        .serve(&["--proxy", &format!("0={}", upstream.url)])
        .await;
    let address = upstream.url.replace("https://", "");
    let (tunnelled, proof) = tokio::sync::oneshot::channel();
    tokio::spawn(async move {
        let (mut near, mut head) = (BufReader::new(egress.accept().await?.0), String::new());
        while near.read_line(&mut head).await? > 2 {}
        let _ = tunnelled.send(head.starts_with(&format!("CONNECT {address} ")));
        near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        copy_bidirectional(&mut near, &mut TcpStream::connect(address).await?).await
    });
    assert_eq!(fetch(daemon.proxy_url().await + "/health").await.0, 200);
    assert_eq!({ proof }.try_recv(), Ok(true));
}

#[tokio::test]
async fn an_oauth_challenge_passes_unchanged_and_the_daemon_names_another_way_in() {
    let (folder, upstream) = (Folder::new(), Receiver::start().await);
    let challenge = format!(
        r#"Bearer resource_metadata="{}/.well-known/oauth-protected-resource""#,
        upstream.url
    );
    let sent = challenge.clone();
    upstream.answer(move |_| {
        (
            http::StatusCode::UNAUTHORIZED,
            [("www-authenticate", sent.clone())],
        )
    });
    let mut daemon = folder
        .serve(&["--proxy", &format!("0={}", upstream.url)])
        .await;
    for _ in 0..2 {
        let response = client()
            .post(daemon.proxy_url().await)
            .send()
            .await
            .unwrap();
        assert_eq!(response.headers()["www-authenticate"], challenge);
    }
    assert!(
        daemon.get("/v1/status").await["notes"][0]
            .to_string()
            .contains("watch_mcp")
    );
    assert_eq!(daemon.stop().await.matches("watch_mcp").count(), 1);
}
