//! Observations in every framing, and bad ones among them.

use shapewatch::ingest::calls::{Reader, Report};

use super::*;

const GOOD: &str = r#"{"tool":"t","body":{"a":[1]}}"#;

fn read(body: &str) -> Report {
    count_all(body.as_bytes(), &mut Tool::new().counter, START)
}

#[test]
fn framings_agree() {
    let pretty =
        serde_json::to_string_pretty(&serde_json::from_str::<Value>(GOOD).unwrap()).unwrap();
    for body in [
        format!("{GOOD}\n{GOOD}"),
        format!("\u{feff}{GOOD}\r\n\r\n{GOOD}\r\n"),
        format!("[{GOOD},{GOOD}]"),
        format!("[\n{pretty},\n{pretty}\n]\n"),
        format!("{pretty}\n{pretty}"),
    ] {
        let report = read(&body);
        assert_eq!((report.accepted, report.rejected.len()), (2, 0), "{body}");
    }
}

#[test]
fn a_bad_line_is_named_with_its_cause_and_costs_no_good_one() {
    let deep = format!(r#"{{"tool":"t","body":{}"#, "[".repeat(100_000));
    for (bad, cause) in [
        (r#"{"body":1}"#, "`tool` is missing"),
        (r#"{"tool":"","body":1}"#, "`tool` is empty"),
        (r#"{"tool":"a\nb","body":1}"#, "control character"),
        (r#"{"tool":"t"}"#, "one of `body`"),
        (r#"{"tool":"t","body":1,"text":"1"}"#, "both"),
        (r#"{"tool":"t","status":"ok","body":1}"#, "`status` must be"),
        (
            r#"{"tool":"t","latency_ms":-1,"body":1}"#,
            "`latency_ms` must be",
        ),
        (
            r#"{"tool":"t","at":"yesterday","body":1}"#,
            "`at` is no time",
        ),
        (
            r#"{"tool":"t","at":"2026-07-20 03:12:07","body":1}"#,
            "no time zone",
        ),
        (r#"{"tool":"t","body":"#, "ends before"),
        (r#"{"tool":"t","body":{"a":tru}}"#, "invalid JSON"),
        ("[1,2]", "is a JSON object"),
        ("oops", "invalid JSON"),
        (&deep, "nested deeper"),
    ] {
        let report = read(&format!("{GOOD}\n\n{bad}\n{GOOD}\n{GOOD}"));
        let [rejected] = &report.rejected[..] else {
            panic!("{report:?}")
        };
        assert_eq!((report.accepted, rejected.line), (3, 3), "{report:?}");
        assert!(rejected.error.contains(cause), "{report:?}");
    }
}

#[test]
fn in_an_array_the_place_is_named_and_a_missing_end_is_noticed() {
    let report = read(&format!("[{GOOD},7,{GOOD}]"));
    assert_eq!((report.accepted, report.rejected[0].line), (2, 2));
    assert!(
        read(&format!("[{GOOD},")).rejected[0]
            .error
            .contains("cut short")
    );
}

#[test]
fn spellings_of_a_time_agree() {
    let expected: Timestamp = "2026-07-13T03:12:07Z".parse().unwrap();
    for at in [
        json!("2026-07-13T05:12:07.000+02:00"),
        json!("2026-07-13 05:12:07 +0200"),
        json!("2026-07-13 03:12:07 UTC"),
        json!("Mon, 13 Jul 2026 03:12:07 GMT"),
        json!(expected.secs()),
        json!(expected.millis()),
        json!((expected.millis() * 1_000_000).to_string()),
    ] {
        let mut tool = Tool::new();
        tool.calls(1, |_| json!({"at": at, "body": 1}));
        assert_eq!(
            tool.engine.summaries(tool.now)[0].last_seen,
            Some(expected),
            "{at}"
        );
    }
}

#[test]
fn input_cut_anywhere_reads_as_it_does_whole() {
    let body = format!(
        "\u{feff}{GOOD}\n{{\"tool\":\"é\\u00e9\",\"latency_ms\":1.5e1,\"body\":[true,null]}}\n{{\"tool\":\n12\n{GOOD}"
    );
    let (body, whole) = (body.as_bytes(), format!("{:?}", read(&body)));
    for cut in 0..body.len() {
        let (mut reader, mut counter) = (Reader::default(), Tool::new().counter);
        let used = reader.read(&body[..cut], false, &mut counter, START, |_| {});
        reader.read(&body[used..], true, &mut counter, START, |_| {});
        assert_eq!(format!("{:?}", reader.report), whole, "cut at {cut}");
    }
}

#[test]
fn new_names_past_the_limit_are_refused_while_known_tools_get_in() {
    let mut tool = Tool::under(Settings {
        max_tools: 1,
        ..Settings::default()
    });
    tool.answers(1, item).restart();
    let report = count_all(
        format!("{}\n{GOOD}", r#"{"tool":"u","body":1}"#).as_bytes(),
        &mut tool.counter,
        START,
    );
    assert_eq!(report.accepted, 1);
    assert!(report.rejected[0].error.contains("limit of 1 tools"));
}
