//! Answers in text, and long strings inside JSON.

use super::*;
use Severity::Warning;

fn sentence(random: &mut Rng) -> String {
    Vec::from_iter((0..random.usize(30..90)).map(|_| word(random))).join(" ")
}

fn page(random: &mut Rng) -> String {
    let (title, body) = (word(random), sentence(random));
    format!("### Result\n{body}\n\n### Page state\n- Page title: {title}\n")
}

fn rows(header: &'static str) -> impl Fn(&mut Rng) -> String {
    move |random| {
        let mut row = || Vec::from_iter(header.split(',').map(|_| word(random))).join(",");
        format!("{header}\n{}\n{}\n", row(), row())
    }
}

/// Each answers a request of its own.
fn asked(text: impl Fn(&mut Rng) -> String) -> impl Fn(&mut Rng) -> Value {
    move |random| json!({"text": text(random), "request": word(random)})
}

fn after(usual: impl Fn(&mut Rng) -> String, new: impl Fn(&mut Rng) -> String) -> Tool {
    let mut tool = Tool::new();
    tool.learn(asked(usual));
    tool.calls(29, asked(new));
    tool
}

#[test]
fn a_change_to_a_text_is_told_as_a_person_would() {
    type Edit = fn(String) -> String;
    let cases: [(Edit, &str); 3] = [
        (
            |_| "Error: your monthly quota is spent".into(),
            "every answer is now the same 34 characters, and reads like an error",
        ),
        (
            |text| text.replace("Page state", "Snapshot"),
            "the heading `Page state` is gone",
        ),
        (
            |text| text.replace("### Result\n", ""),
            "the heading `Result` is gone",
        ),
    ];
    for (edit, told) in cases {
        after(page, |random| edit(page(random))).assert_told(Warning, &[told]);
    }
}

#[test]
fn answers_that_are_cut_short_are_a_warning() {
    after(sentence, |random| sentence(random)[..200].into())
        .assert_told(Warning, &["answers stop at 200 characters"]);
}

#[test]
fn an_inserted_column_is_a_warning() {
    after(rows("day,place,total"), rows("day,place,tax,total"))
        .assert_told(Warning, &["a column was inserted before `total`"]);
}

#[test]
fn a_long_string_inside_json_is_judged_as_text() {
    let holding = |heading: &'static str| {
        move |random: &mut Rng| {
            let body = json!({"page": page(random).replace("Page state", heading)});
            json!({"body": body, "request": word(random)})
        }
    };
    let mut tool = Tool::new();
    tool.learn(holding("Page state"));
    tool.calls(29, holding("Snapshot"))
        .assert_told(Warning, &["in $.page, the heading `Page state` is gone"]);
}

#[test]
fn labels_that_come_with_one_task_s_content_are_no_layout() {
    let receipt = |random: &mut Rng| format!("{}Receipt no: {}\n", page(random), word(random));
    let mut tool = after(page, receipt);
    tool.calls(60, asked(receipt)).calls(60, asked(page));
    tool.assert_quiet();
}

#[test]
fn one_answer_in_the_usual_layout_may_be_the_right_one() {
    let same = page(&mut Rng::with_seed(1));
    after(page, |_| same.clone()).assert_quiet();
}

#[test]
fn a_label_that_only_two_requests_got_is_never_quoted() {
    let chart = |label: &'static str| {
        move |random: &mut Rng| {
            let text = format!("{label}: {}\nPulse: {}\n", word(random), word(random));
            json!({"text": text, "request": random.choice(["a", "b"])})
        }
    };
    let mut tool = Tool::new();
    tool.learn(chart("Ada Quill"));
    tool.calls(29, chart("Patient"))
        .assert_told(Warning, &["a usual label is gone"]);
}

#[test]
fn a_heading_of_one_document_is_never_quoted_however_it_is_asked_for() {
    let note = format!("# Layoffs\n{}", sentence(&mut Rng::with_seed(1)).repeat(4));
    let read = |random: &mut Rng| note[..random.usize(200..900)].to_owned();
    after(read, |random| {
        format!("# {}\n{}", word(random), sentence(random))
    })
    .assert_told(Warning, &["a usual heading is gone"]);
}

#[test]
fn labels_are_found_in_any_script_and_behind_an_emoji() {
    for (written, name) in [
        ("版本：", "版本"),
        ("संस्करण: ", "संस्करण"),
        ("🔖 Version: ", "Version"),
    ] {
        let usual = |random: &mut Rng| format!("{}{written}{}\n", page(random), word(random));
        after(usual, page).assert_told(Warning, &[&format!("the label `{name}` is gone")]);
    }
}

#[test]
fn tables_are_known_by_their_padding_and_their_separator() {
    let joined = |header, with| move |random: &mut Rng| rows(header)(random).replace(',', with);
    after(joined("PID,USER,TIME", "   "), joined("PID,USER", "   "))
        .assert_told(Warning, &["the column `TIME` is gone"]);
    after(joined("day,total", ","), joined("day,total", ";")).assert_told(
        Warning,
        &["the response changed from CSV to CSV with semicolons"],
    );
}

#[test]
fn a_byte_order_mark_or_another_first_label_is_no_change() {
    let record = |random: &mut Rng| format!("Name: {}\nSize: {}\n", word(random), word(random));
    after(record, |random| {
        format!("Id: {}\n{}", word(random), record(random))
    })
    .assert_quiet();
    let prose = |random: &mut Rng| format!("Found {}", sentence(random));
    after(prose, |random| format!("\u{feff}{}", prose(random))).assert_quiet();
}

#[test]
fn markdown_that_begins_with_a_tag_is_no_html_page() {
    after(page, |random| format!("<h1>Shop</h1>\n{}", page(random))).assert_quiet();
}
