//! Paths, types and fingerprints.

use shapewatch::shape::{MAX_PATHS, Shape};

use super::*;

fn lines(response: &str) -> String {
    Shape::of(response.as_bytes()).lines().join(" ")
}

#[test]
fn a_shape_is_its_sorted_lines() {
    for (response, shape) in [
        (
            r#"{"b":[{"c":1},{"c":null}],"a":1.5}"#,
            "$.a:number $.b:array $.b[].c:null $.b[].c:number $.b[]:object $:object",
        ),
        (
            r#"{"a.b":true,"\u0061":[]}"#,
            r#"$.a:array $:object $["a.b"]:bool"#,
        ),
        (
            r#"{"text":" {\"id\":1}"}"#,
            "$.text(json).id:number $.text(json):object $.text:string $:object",
        ),
        (r#"{"text":"{not json}"}"#, "$.text:string $:object"),
        ("\u{feff}[]", "$:array"),
        ("{\"a\":1} and more", "$:text"),
        ("", "$:text"),
    ] {
        assert_eq!(lines(response), shape, "{response}");
    }
}

#[test]
fn keys_that_look_like_data_collapse_and_fields_with_digits_do_not() {
    let data = [
        "10234",
        "2026-07-20",
        "v1.2.3",
        "a@example.com",
        "cus_9s6XKzkNRiz8i3",
        "550e8400-e29b-41d4-a716-446655440000",
    ];
    for key in data {
        assert_eq!(
            lines(&json!({key: 1}).to_string()),
            "$.*:number $:object",
            "{key}"
        );
    }
    for key in [
        "address1",
        "sha256",
        "ipv4",
        "iso8601",
        "x509",
        "p99",
        "base64Url",
    ] {
        assert_eq!(
            lines(&json!({key: 1}).to_string()),
            format!("$.{key}:number $:object")
        );
    }
}

#[test]
fn too_many_paths_or_levels_are_truncated_visibly() {
    let mut random = Rng::with_seed(1);
    let wide = Value::from_iter((0..2 * MAX_PATHS).map(|_| (word(&mut random), 1)));
    assert!(Shape::of(wide.to_string().as_bytes()).truncated());
    assert!(Shape::of(("[".repeat(100_000) + &"]".repeat(100_000)).as_bytes()).truncated());
}
