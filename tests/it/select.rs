//! Following a path through a parsed response.

use serde_json::{Value, json};
use shapewatch::shape::Path;

fn response() -> Value {
    json!({"items": [{"n": 1}, {}], "none": [], "map": {"a": 2}, "text": "{\"n\": 3}"})
}

#[test]
fn a_path_selects_values_and_says_where_it_broke_off() {
    let cases = [
        ("$.items[].n", json!([1, "object at 2"])),
        ("$.items[0].n", json!([1])),
        ("$.items[2]", json!(["array at 1"])),
        ("$.none[].n", json!([])),
        ("$.map.*", json!([2])),
        ("$.text(json).n", json!([3])),
        ("$.text.n", json!(["string at 1"])),
    ];
    let response = response();
    for (path, expected) in cases {
        let hits = path.parse::<Path>().unwrap().select(&response);
        let hits = hits.into_iter().map(|hit| match hit {
            Ok(value) => value.into_owned(),
            Err(gap) => format!("{} at {}", gap.found, gap.depth).into(),
        });
        assert_eq!(hits.collect::<Value>(), expected, "{path}");
    }
}
