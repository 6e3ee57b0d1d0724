//! Traffic passes unchanged, whatever becomes of watching it.

use std::sync::Arc;

use axum::Router;
use axum::response::AppendHeaders;
use http::StatusCode;
use shapewatch::proxy::{Config, Loss, MAX_BODY};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{fed_upstream, proxy_to, start};
use crate::support::{Receiver, client, serve};

async fn send_raw(url: &str, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&url["http://".len()..]).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn read_head(stream: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8(head).unwrap().to_lowercase()
}

#[tokio::test]
async fn bytes_status_and_headers_pass_both_ways() {
    let upstream = Receiver::start().await;
    let cookies = || AppendHeaders([("set-cookie", "a=1"), ("set-cookie", "b=2")]);
    upstream.answer(move |_| (StatusCode::IM_A_TEAPOT, cookies(), &b"\xff{ raw"[..]));
    let (url, _) = start(proxy_to(&format!("{}/base/?key=1", upstream.url))).await;

    let request = client()
        .put(format!("{url}/a%2Fb?x=%20&x=2"))
        .body(&b"\x00body"[..]);
    let request = request
        .bearer_auth("t")
        .header("connection", "x-hop")
        .header("x-hop", "1");
    let response = request.send().await.unwrap();

    assert_eq!(response.status(), 418);
    assert_eq!(
        Vec::from_iter(response.headers().get_all("set-cookie")),
        ["a=1", "b=2"]
    );
    assert_eq!(response.bytes().await.unwrap(), &b"\xff{ raw"[..]);
    let got = &upstream.requests()[0];
    assert_eq!(
        format!("{} {}", got.method, got.uri),
        "PUT /base/a%2Fb?key=1&x=%20&x=2"
    );
    assert_eq!(got.body, &b"\x00body"[..]);
    assert_eq!(
        [got.header("authorization"), got.header("x-hop")],
        ["Bearer t", ""]
    );
    assert_eq!(format!("http://{}", got.header("host")), upstream.url);
}

#[tokio::test]
async fn a_stream_arrives_chunk_by_chunk_and_a_hang_up_reaches_the_upstream() {
    let (upstream, feed) = fed_upstream("text/event-stream").await;
    let (url, _) = start(proxy_to(&upstream)).await;
    let mut response = client().get(url).send().await.unwrap();
    for chunk in ["data: 1\n\n", "data: 2\n\n"] {
        feed.send(Ok(chunk.into())).unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), chunk);
    }
    drop(response);

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, _) = start(proxy_to(&format!(
        "http://{}",
        listener.local_addr().unwrap()
    )))
    .await;
    let waiting = send_raw(&url, "GET / HTTP/1.1\r\nhost: x\r\n\r\n").await;
    let (mut served, _) = listener.accept().await.unwrap();
    read_head(&mut served).await;
    drop(waiting);
    assert_eq!(served.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn calls_run_concurrently() {
    let all_here = Arc::new(tokio::sync::Barrier::new(20));
    let upstream =
        serve(Router::new().fallback(async move || all_here.wait().await.is_leader().to_string()))
            .await;
    let (url, _) = start(proxy_to(&upstream)).await;
    let client = client();
    let calls = futures_util::future::join_all((0..20).map(|_| client.get(&url).send())).await;
    assert!(calls.into_iter().all(|call| call.unwrap().status() == 200));
}

#[tokio::test]
async fn an_upgrade_becomes_a_tunnel() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, _) = start(proxy_to(&format!(
        "http://{}",
        listener.local_addr().unwrap()
    )))
    .await;
    let upgrade = "connection: upgrade\r\nupgrade: websocket\r\n\r\n";
    let mut near = send_raw(&url, &format!("GET /ws HTTP/1.1\r\nhost: x\r\n{upgrade}")).await;
    let (mut far, _) = listener.accept().await.unwrap();
    assert!(read_head(&mut far).await.contains("upgrade: websocket"));
    far.write_all(format!("HTTP/1.1 101 Switching\r\n{upgrade}A").as_bytes())
        .await
        .unwrap();
    assert!(read_head(&mut near).await.starts_with("http/1.1 101"));
    assert_eq!(near.read_u8().await.unwrap(), b'A');
    near.write_u8(b'B').await.unwrap();
    assert_eq!(far.read_u8().await.unwrap(), b'B');
}

#[tokio::test]
async fn no_request_can_choose_another_host() {
    let (upstream, other) = (Receiver::start().await, Receiver::start().await);
    let (url, _) = start(proxy_to(&upstream.url)).await;
    let host = &other.url["http://".len()..];
    for (line, status) in [
        (format!("GET http://{host}/a"), "200"),
        (format!("GET //{host}/a"), "200"),
        (format!("CONNECT {host}"), "405"),
    ] {
        let mut stream = send_raw(&url, &format!("{line} HTTP/1.1\r\nhost: {host}\r\n\r\n")).await;
        assert_eq!(&read_head(&mut stream).await[9..12], status, "{line}");
    }
    assert_eq!((upstream.requests().len(), other.requests().len()), (2, 0));
}

#[tokio::test]
async fn a_silent_upstream_is_a_502_and_a_failed_call() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, tap) = start(proxy_to(&format!(
        "http://{}",
        listener.local_addr().unwrap()
    )))
    .await;
    tokio::spawn(async move { drop(listener.accept().await) });
    let response = client()
        .get(format!("{url}/a?token=hush"))
        .send()
        .await
        .unwrap();
    assert_eq!(response.status(), 502);
    assert!(!response.text().await.unwrap().contains("hush"));
    assert_eq!(tap.next().await.body, None);
}

#[tokio::test]
async fn traffic_flows_when_watching_cannot_and_the_loss_is_counted() {
    let upstream = Receiver::start().await;
    let (url, tap) = start(proxy_to(&upstream.url)).await;
    for (path, encoding, length, loss) in [
        ("large", "identity", MAX_BODY + 1, Loss::TooLarge),
        ("damaged", "gzip", 10, Loss::Unreadable),
        ("panic", "identity", 10, Loss::Unreadable),
    ] {
        upstream.answer(move |_| ([("content-encoding", encoding)], vec![b' '; length]));
        let response = client().get(format!("{url}/{path}")).send().await.unwrap();
        assert_eq!(response.bytes().await.unwrap().len(), length);
        assert_eq!(tap.loss().await, loss);
    }
    let upload: Vec<u8> = (0..=255).collect::<Vec<u8>>().repeat(MAX_BODY / 256 + 1);
    client()
        .post(&url)
        .body(upload.clone())
        .send()
        .await
        .unwrap();
    assert!(upstream.requests()[3].body == upload);
    assert_eq!(tap.loss().await, Loss::TooLarge);
}

#[test]
fn a_wrong_flag_says_how_to_write_it() {
    for (flag, advice) in [
        ("http://127.0.0.1:1/?a=b", "127.0.0.1:8080=https://"),
        ("127.0.0.1:0=localhost:1", "such as https://"),
        (
            "127.0.0.1:0=http://ann:hush@127.0.0.1:1",
            "Authorization header",
        ),
    ] {
        let error = flag.parse::<Config>().unwrap_err().to_string();
        assert!(error.contains(advice) && !error.contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn an_upstream_connection_is_reused_until_the_upstream_closes_it() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, _) = start(proxy_to(&format!(
        "http://{}",
        listener.local_addr().unwrap()
    )))
    .await;
    tokio::spawn(async move {
        for number in 0.. {
            let (mut stream, _) = listener.accept().await.unwrap();
            for last in ["keep-alive", "close"] {
                read_head(&mut stream).await;
                let reply = format!(
                    "HTTP/1.1 200 OK\r\nconnection: {last}\r\ncontent-length: 1\r\n\r\n{number}"
                );
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        }
    });
    for want in ["0", "0", "1", "1", "2"] {
        assert_eq!(
            client()
                .get(&url)
                .send()
                .await
                .unwrap()
                .text()
                .await
                .unwrap(),
            want
        );
    }
}

#[tokio::test]
async fn a_location_that_names_the_upstream_leads_back_through_the_proxy() {
    let upstream = Receiver::start().await;
    for (base, location, want, then) in [
        ("", "UP/mcp/?a=%20#b", "PROXY/mcp/?a=%20#b", "/mcp/?a=%20"),
        ("", "/items", "/items", ""),
        ("", "http://127.0.0.1:1/", "http://127.0.0.1:1/", ""),
        ("/v1?key=1", "UP/v1/b?key=1&c", "PROXY/b?c", "/v1/b?key=1&c"),
        ("/v1", "/v1/b", "PROXY/b", "/v1/b"),
        ("/v1", "/v10", "UP/v10", ""),
        ("/mcp", "UP/mcp/", "PROXY//", "/mcp/"),
        ("/mcp/", "UP/mcp", "PROXY//", "/mcp"),
    ] {
        let location = location.replace("UP", &upstream.url);
        upstream.answer(move |_| {
            (
                StatusCode::TEMPORARY_REDIRECT,
                [("location", location.clone())],
            )
        });
        let (url, _) = start(proxy_to(&format!("{}{base}", upstream.url))).await;
        let want = want.replace("PROXY", &url).replace("UP", &upstream.url);
        assert_eq!(
            client().get(&url).send().await.unwrap().headers()["location"],
            want
        );
        if !then.is_empty() {
            client().get(want).send().await.unwrap();
            assert_eq!(upstream.requests().pop().unwrap().uri, then);
        }
    }
}

#[tokio::test]
async fn traffic_flows_while_counting_is_stuck() {
    struct Stuck(parking_lot::Mutex<std::sync::mpsc::Receiver<()>>);
    impl shapewatch::proxy::Tap for Stuck {
        fn observe(&self, _: shapewatch::drift::Observation<'_>) {
            let _ = self.0.lock().recv_timeout(crate::support::PATIENCE);
        }
        fn lost(&self, _: Loss) {}
    }
    let (release, stuck) = std::sync::mpsc::channel();
    let tap = Arc::new(Stuck(stuck.into()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let proxy = proxy_to(&Receiver::start().await.url).with_tap(tap);
    tokio::spawn(proxy.serve(listener, Default::default()));
    for _ in 0..10 {
        let request = client().get(&url).timeout(crate::support::PATIENCE / 2);
        assert_eq!(request.send().await.unwrap().status(), 200);
    }
    drop::<std::sync::mpsc::Sender<()>>(release);
}
