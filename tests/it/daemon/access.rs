//! Tokens, TLS, and keeping other sites' pages out.

use super::*;

#[tokio::test]
async fn listening_beyond_loopback_needs_a_token() {
    let refused = Folder::new().run(&["serve", "--listen", "0.0.0.0:0"]).await;
    assert_has(refused.exits(2).stderr, "SHAPEWATCH_TOKEN");
}

#[tokio::test]
async fn the_send_token_only_sends_and_every_other_route_needs_the_admin_token() {
    let folder = Folder::new()
        .env("SHAPEWATCH_TOKEN", "sender")
        .env("SHAPEWATCH_ADMIN_TOKEN", "admin");
    let daemon = folder.serve(&[]).await;
    let for_senders = [
        "/v1/calls",
        "/v1/tools/{tool}/calls",
        "/v1/traces",
        "/v1/chaos/calls",
        "/metrics",
    ];
    let document = shapewatch::api::document();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let request = || {
                daemon.request(
                    method.to_uppercase().parse().unwrap(),
                    &path.replace(['{', '}'], ""),
                )
            };
            let mut refusals = Vec::new();
            for request in [
                request(),
                request().bearer_auth("admi"),
                request().bearer_auth("sender"),
                request().bearer_auth("admin"),
            ] {
                let status = request.send().await.unwrap().status().as_u16();
                refusals.push(Some(status).filter(|status| [401, 403].contains(status)));
            }
            let expected = match path.as_str() {
                "/health" => [None; 4],
                path if for_senders.contains(&path) => [Some(401), Some(401), None, None],
                _ => [Some(401), Some(401), Some(403), None],
            };
            assert_eq!(refusals, expected, "{method} {path}");
        }
    }
    let in_a_browser = daemon
        .request(Method::GET, "/v1/tools")
        .basic_auth("", Some("admin"));
    assert_eq!(answer(in_a_browser).await.0, 200);
    folder.run(&["status", "--url", &daemon.url]).await.exits(0);
    assert_has(
        daemon.command(&["status"]).await.exits(2).stderr,
        "SHAPEWATCH_ADMIN_TOKEN",
    );
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused() {
    let folder = Folder::new();
    folder.write("shapewatch.yaml", "url: https://watch.example.com");
    let daemon = folder.serve(&[]).await;
    for (header, value, status) in [
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "watch.example.com", 200),
        ("host", "other.example.com", 403),
        ("host", "localhost.example.com", 403),
        ("origin", &daemon.url, 200),
        ("origin", "https://watch.example.com", 200),
        ("origin", "http://localhost:3000", 403),
        ("origin", "https://other.example.com", 403),
        ("origin", "null", 403),
    ] {
        let request = daemon
            .upload(lines(&calls(1, record)))
            .header(header, value);
        assert_eq!(answer(request).await.0, status, "{header}: {value}");
    }
    assert_eq!(daemon.calls_seen(TOOL).await, 5);
}

#[tokio::test]
async fn it_serves_tls_and_the_commands_can_trust_a_private_authority() {
    let folder = Folder::new();
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    folder.write("cert.pem", issued.cert.pem());
    folder.write(
        "shapewatch.yaml",
        "tls: {certificate: cert.pem, key: key.pem}",
    );
    assert_has(folder.run(&["check"]).await.exits(2).stderr, "key.pem");
    folder.write("key.pem", issued.signing_key.serialize_pem());
    let daemon = folder.serve(&[]).await;
    assert!(daemon.url.starts_with("https://"));
    assert_has(
        daemon.command(&["status"]).await.exits(2).stderr,
        "certificate",
    );
    #[cfg(target_os = "linux")]
    {
        let trusting = folder.env("SSL_CERT_FILE", "cert.pem");
        trusting
            .run(&["status", "--url", &daemon.url])
            .await
            .exits(0);
    }
}
