//! What every outgoing connection shares.

use std::net::{SocketAddr, ToSocketAddrs};

/// Makes ring the process's TLS provider. Building a TLS client or server panics without one.
pub fn install_tls() {
    // An error only means that it is installed already.
    let _ = tls_provider().install_default();
}

#[allow(
    deprecated,
    reason = "the other provider needs more than a C compiler to build"
)]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// An HTTP client that follows no redirect, so credentials go only where they were aimed.
pub fn client() -> reqwest::ClientBuilder {
    install_tls();
    reqwest::Client::builder()
        .user_agent(concat!("shapewatch/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
}

/// The causes of a failed request, without its URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error.without_url()))
}

/// Whether a URL's host, which has IPv6 addresses in brackets, is this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// A response's whole body, unless it passes `limit` bytes.
pub async fn body(mut response: reqwest::Response, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    let broken = |error| anyhow::anyhow!(describe(error));
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        body.extend_from_slice(&chunk);
        anyhow::ensure!(
            body.len() <= limit,
            "the response is over {} MiB",
            limit >> 20
        );
    }
    Ok(body)
}

/// Resolves `HOST:PORT`, to IPv4 if there is a choice.
pub fn socket_address(text: &str) -> Option<SocketAddr> {
    text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6)
}
