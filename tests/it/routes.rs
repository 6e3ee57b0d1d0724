//! Routes become tool names, and the data in a URL does not.

use shapewatch::shape::route::tool_name;

use crate::support::rounds;

#[test]
fn keeps_the_wording_of_a_route() {
    for path in [
        "/",
        "/items",
        "/items/search",
        "/users/me",
        "/v1beta2/chat/completions",
        "/v1/messages/count_tokens",
        "/rest/api/3/issue",
        "/data/2.5/weather",
        "/api/chat.postMessage",
        "/tools/weather",
        "/oauth2/token",
        "/v1/current.json",
        "/.well-known/openid-configuration",
    ] {
        assert_eq!(tool_name("get", path), format!("GET {path}"));
    }
}

#[test]
fn folds_the_data_in_a_route() {
    for (target, want) in [
        ("/items/A-104?token=abc#top", "/items/{id}"),
        ("/items/42/reviews/7/", "/items/{id}/reviews/{id}"),
        ("https://ann:pw@example.com/items/1", "/items/{id}"),
        ("https://example.com?next=/a", "/"),
        ("ann:pw@127.0.0.1:8080/items/1", "127.0.0.1:8080/items/{id}"),
        ("/users/alice/orders", "/users/{id}/orders"),
        ("/repos/octo/hello/issues", "/repos/{id}/{id}/issues"),
        ("/find/ann@example.com", "/find/{id}"),
        ("/find/ann%40example.com", "/find/{id}"),
        ("/whois/example.com", "/whois/{id}"),
        ("/quote/AAPL", "/quote/{id}"),
        ("/hook/xKqPzRtWmNbV", "/hook/{id}"),
        ("/hook/sk-live-abc", "/hook/{id}"),
        ("/bot123:AAHdqTcv/getMe", "/{id}/getMe"),
        ("/orders/42.json", "/orders/{id}.json"),
        ("/jobs/42:cancel", "/jobs/{id}:cancel"),
        ("/day/2026-07-20", "/day/{id}"),
        ("/go/münchen", "/go/{id}"),
    ] {
        assert_eq!(tool_name("GET", target), format!("GET {want}"), "{target}");
    }
}

#[test]
fn any_url_gives_a_short_plain_name() {
    let pieces = [
        "/", "/", "/", "items", "v1", "api", "+", "1", ".", ":", "json", "get", "É", "@", "%2F",
        "?", "://", "Ab", "-", "\n", "beta", "v",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..rounds(2000) {
        let target: String = (0..random.usize(..60))
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        let name = tool_name("GET", &target);
        let plain = |c: char| c.is_ascii_alphanumeric() || "/{}.:-_".contains(c);
        let route = name.strip_prefix("GET ").unwrap();
        assert!(
            name.len() <= 200 && route.chars().all(plain),
            "{target:?} gave {name:?}"
        );
    }
}

#[test]
fn random_tokens_are_folded() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..rounds(2000) {
        let token: String = (0..random.usize(20..48))
            .map(|_| random.alphanumeric())
            .collect();
        assert_eq!(
            tool_name("GET", &format!("/hook/{token}")),
            "GET /hook/{id}",
            "{token}"
        );
    }
}
