//! Invented responses of three sizes, and recordings of them.

use std::fmt::Write;
use std::time::Duration;

use fastrand::Rng;
use shapewatch::shape::time::Timestamp;

pub type Response = fn(&mut Rng) -> String;

pub const SIZES: [(&str, Response); 3] = [
    ("100 B", stock),
    ("3 KB", |random| page(random, 9)),
    ("65 KB", |random| page(random, 195)),
];

pub fn stock(random: &mut Rng) -> String {
    let (sku, quantity) = (random.u32(100..999), random.u32(..400) * random.u32(..2));
    let warehouse = ["\"DEN-2\"", "\"ATL-1\"", "\"SEA-4\""]
        .get(random.usize(..225) / 74)
        .unwrap_or(&"null");
    let (available, time) = (quantity > 0, time(random));
    format!(
        r#"{{"sku":"A-{sku}","available":{available},"quantity":{quantity},"warehouse":{warehouse},"updated_at":"{time}"}}"#
    )
}

/// Its optional fields combine so freely that nearly every fingerprint is new.
pub fn irregular(random: &mut Rng) -> String {
    let names = Vec::from_iter(('a'..='x').filter(|_| random.bool()));
    let fields = names
        .iter()
        .map(|name| format!(r#""field_{name}":{}"#, random.u32(100..999)));
    format!("{{{}}}", Vec::from_iter(fields).join(","))
}

pub fn page(random: &mut Rng, orders: usize) -> String {
    let orders = Vec::from_iter((0..orders).map(|_| order(random))).join(",");
    format!(
        r#"{{"orders":[{orders}],"total":{},"next":null}}"#,
        random.u32(1000..9000)
    )
}

fn order(random: &mut Rng) -> String {
    let (id, time, price) = (random.u64(..), time(random), random.u32(1000..9000));
    let state = ["paid", "shipped", "refunded"][random.usize(..3)];
    let [name, city, note] = [2, 1, 12].map(|count| words(random, count));
    let coupon = if random.u32(..5) == 0 {
        r#","coupon":"SPRING""#
    } else {
        ""
    };
    format!(
        r#"{{"id":"ord_{id:016x}","state":"{state}","created_at":"{time}","customer":{{"name":"{name}","address":{{"city":"{city}","verified":true}}}},"lines":[{{"sku":"A-{price}","price":{price}.5}},{{"sku":"B-7","price":{price}}}],"note":"{note}"{coupon}}}"#
    )
}

fn words(random: &mut Rng, count: usize) -> String {
    let word = |_| String::from_iter((0..random.u32(3..9)).map(|_| random.lowercase()));
    Vec::from_iter((0..count).map(word)).join(" ")
}

fn time(random: &mut Rng) -> Timestamp {
    Timestamp::from_secs(random.i64(1_783_000_000..1_784_000_000))
}

/// JSON lines, as hooks write them: `calls` spread over the `period` that ends at `end`.
pub fn recording(
    calls: u32,
    tools: u32,
    (end, period): (Timestamp, Duration),
    mut response: impl FnMut(&mut Rng, u32) -> String,
) -> String {
    let (mut random, mut lines) = (Rng::with_seed(1), String::new());
    for call in 0..calls {
        let (tool, at, latency) = (
            random.u32(..tools),
            end - period / calls * (calls - call),
            random.u32(80..600),
        );
        let body = response(&mut random, call);
        let _ = writeln!(
            lines,
            r#"{{"tool":"tool_{tool}","at":"{at}","status":200,"latency_ms":{latency},"body":{body}}}"#
        );
    }
    lines
}

/// What every cost of watching is held against.
pub fn parse_to_values(lines: &str) {
    for line in lines.lines() {
        std::hint::black_box(serde_json::from_str::<serde_json::Value>(line).expect("it is JSON"));
    }
}
