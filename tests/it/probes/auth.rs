//! Credentials and private authorities.

use std::sync::Arc;

use axum::Json;
use http::StatusCode;
use serde_json::json;
use shapewatch::incident::ProbeOutcome::{Passed, Unreachable};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{SECRET, api, load, run};
use crate::support::{Folder, Receiver};

#[tokio::test]
async fn each_kind_of_credential_reaches_its_header() {
    let api = api(json!({})).await;
    let cases = [
        ("{bearer: ${SECRET}}", "authorization", "Bearer hunter2"),
        (
            "{basic: {username: ann, password: ${SECRET}}}",
            "authorization",
            "Basic YW5uOmh1bnRlcjI=",
        ),
        ("{api_key: {value: ${SECRET}}}", "x-api-key", "hunter2"),
        (
            "{api_key: {header: Key, value: ${SECRET}}}",
            "key",
            "hunter2",
        ),
    ];
    for (auth, name, value) in cases {
        run(&load(
            &format!("http: {{url: ${{URL}}, auth: {auth}}}"),
            &api.url,
        ))
        .await;
        assert_eq!(api.requests().last().unwrap().header(name), value);
    }
}

#[tokio::test]
async fn an_oauth_token_is_reused_until_it_expires_or_is_refused() {
    let (api, issuer) = (api(json!({})).await, Receiver::start().await);
    let mut tokens = [("a", 3600), ("b", 0), ("c", 0), ("d", 0), ("e", 0)].into_iter();
    issuer.answer(move |_| {
        let (token, lifetime) = tokens.next().unwrap();
        Json(json!({"access_token": token, "expires_in": lifetime}))
    });
    let oauth = format!(
        "token_url: {}, client_id: ann, client_secret: ${{SECRET}}, scopes: [x, y]",
        issuer.url
    );
    let probe = load(
        &format!("http: {{url: ${{URL}}, auth: {{oauth2: {{{oauth}}}}}}}"),
        &api.url,
    );
    let last_token = || {
        api.requests()
            .pop()
            .unwrap()
            .header("authorization")
            .to_owned()
    };

    run(&probe).await;
    run(&probe).await;
    let asked = issuer.requests();
    assert_eq!((asked.len(), &*last_token()), (1, "Bearer a"));
    assert_eq!(asked[0].body, "grant_type=client_credentials&scope=x+y");
    assert_eq!(asked[0].header("authorization"), "Basic YW5uOmh1bnRlcjI=");

    api.answer(|request| match request.header("authorization") {
        "Bearer a" => StatusCode::UNAUTHORIZED,
        _ => StatusCode::OK,
    });
    assert_eq!(run(&probe).await.status.outcome, Passed);
    assert_eq!(last_token(), "Bearer b");
    run(&probe).await;
    assert_ne!(last_token(), "Bearer b");

    let refusal = json!({"error": "invalid_client", "error_description": SECRET});
    issuer.answer(move |_| (StatusCode::UNAUTHORIZED, Json(refusal.clone())));
    let failure =
        "no OAuth 2 token: the token endpoint answered 401 Unauthorized with invalid_client";
    assert_eq!(run(&probe).await.status.failures, [failure]);
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_it_is_named() {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let new_key = || rcgen::KeyPair::generate().unwrap();
    let authority = rcgen::CertifiedIssuer::self_signed(authority, new_key()).unwrap();
    let (host, key) = (
        rcgen::CertificateParams::new(["127.0.0.1".into()]),
        new_key(),
    );
    let certificate = host.unwrap().signed_by(&key, &authority).unwrap();
    let config =
        rustls::ServerConfig::builder_with_provider(shapewatch::wire::net::tls_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = config.with_single_cert(
        vec![certificate.into()],
        key.serialize_der().try_into().unwrap(),
    );
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            if let Ok(mut stream) = acceptor.accept(socket).await {
                let _ = stream.read(&mut [0; 4096]).await;
                let _ = stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await;
            }
        }
    });
    let folder = Folder::new();
    let file = folder.write("ca.pem", authority.pem());
    let trusting = load(&format!("http: {{url: ${{URL}}, ca: {file:?}}}"), &url);
    assert_eq!(run(&trusting).await.status.outcome, Passed);
    assert_eq!(
        run(&load("http: {url: ${URL}}", &url)).await.status.outcome,
        Unreachable
    );
}
