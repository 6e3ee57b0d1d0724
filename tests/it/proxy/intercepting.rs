//! The attachment point for faults.

use std::sync::Arc;

use axum::response::IntoResponse;
use futures_util::future::BoxFuture;
use shapewatch::proxy::{self, Exchange, Injected, Interceptor, Reset, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{proxy_to, start};
use crate::support::{Receiver, client};

struct ByRoute;

impl Interceptor for ByRoute {
    fn intercept(&self, mut exchange: Exchange) -> BoxFuture<'_, Result<Response, Reset>> {
        Box::pin(async move {
            match &*exchange.call.tool {
                "GET /reset" => Err(Reset),
                "POST /echo" => Ok(exchange.body().clone().into_response()),
                _ => {
                    exchange.head.headers.insert("x-key", 7.into());
                    let (mut head, body) =
                        proxy::read_whole(exchange.forward().await).await.unwrap();
                    head.extensions.insert(Injected);
                    Ok(Response::from_parts(
                        head,
                        [b"[", &body[..], b"]"].concat().into(),
                    ))
                }
            }
        })
    }
}

#[tokio::test]
async fn an_interceptor_answers_rewrites_or_resets() {
    let upstream = Receiver::start().await;
    upstream.answer(|got| got.header("x-key").to_owned());
    let (url, tap) = start(proxy_to(&upstream.url).with_interceptor(Arc::new(ByRoute))).await;

    let rewritten = client().get(&url).send().await.unwrap();
    assert_eq!(rewritten.text().await.unwrap(), "[7]");
    let seen = tap.next().await;
    assert_eq!((seen.body.as_deref(), seen.injected), (Some("[7]"), true));

    let echoed = client()
        .post(format!("{url}/echo"))
        .body("hi")
        .send()
        .await
        .unwrap();
    assert_eq!(echoed.text().await.unwrap(), "hi");

    let mut stream = tokio::net::TcpStream::connect(&url["http://".len()..])
        .await
        .unwrap();
    stream
        .write_all(b"GET /reset HTTP/1.1\r\nhost: x\r\n\r\n")
        .await
        .unwrap();
    assert_eq!(
        stream.read_u8().await.unwrap_err().kind(),
        std::io::ErrorKind::ConnectionReset
    );
    assert_eq!(upstream.requests().len(), 1);
}
