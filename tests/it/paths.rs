use shapewatch::shape::{Path, Step};

#[test]
fn a_path_reads_back_as_it_is_written() {
    for text in [
        "$",
        "$.items[].sku",
        "$.users.*.name",
        r#"$["a.b"][0]"#,
        "$.text(json).id",
        r#"$[""]"#,
    ] {
        assert_eq!(text.parse::<Path>().unwrap().to_string(), text);
    }
}

#[test]
fn any_key_survives_being_written_and_read() {
    let mut random = fastrand::Rng::with_seed(1);
    let alphabet: Vec<char> = "a1_-.*[]\"\\$() \n\u{1b}\u{9b}é😀".chars().collect();
    for _ in 0..crate::support::rounds(5000) {
        let key: String = (0..random.usize(..6))
            .map(|_| alphabet[random.usize(..alphabet.len())])
            .collect();
        let path: Path = [Step::Key(key.as_str().into()), Step::Each]
            .into_iter()
            .collect();
        let text = path.to_string();
        assert!(!text.contains(char::is_control), "{text:?}");
        assert_eq!(text.parse::<Path>().unwrap(), path);
        // Whatever a user types is a path or an error, never a panic.
        if let Ok(typed) = format!("${key}").parse::<Path>() {
            assert_eq!(typed.to_string().parse::<Path>().unwrap(), typed);
        }
    }
}

#[test]
fn a_bad_path_says_what_is_wrong() {
    for (text, cause) in [
        ("sku", "start with `$`"),
        ("$.a b", "plain word"),
        ("$[1", "`]` is missing"),
    ] {
        let error = text.parse::<Path>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
