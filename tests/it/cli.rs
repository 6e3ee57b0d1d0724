//! What every command has in common.

use std::process::Stdio;

use crate::support::Folder;

#[tokio::test]
async fn an_unknown_command_is_an_error() {
    let output = Folder::new().run(&["frobnicate"]).await.exits(2);
    assert!(output.stderr.contains("frobnicate"));
}

#[tokio::test]
async fn completions_know_the_commands() {
    let output = Folder::new().run(&["completions", "bash"]).await.exits(0);
    assert!(output.stdout.contains("completions"));
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::new();
    let mut command = folder.command(&["completions", "bash"]);
    let child = command.stdout(writer).stderr(Stdio::piped()).spawn();
    let output = child.unwrap().wait_with_output().await.unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[tokio::test]
async fn a_closed_pipe_hides_no_finding() {
    let folder = Folder::new();
    folder.write(
        "baselines/t.yaml",
        "{tool: t, fields: {$: object, $.n: number}}",
    );
    folder.write("calls.jsonl", r#"{"tool":"t","body":{}}"#);
    folder.write("a.json", "{}");
    for args in [
        &["replay", "--strict", "calls.jsonl"][..],
        &["replay", "--strict", "calls.jsonl", "--json"],
        &["diff", "baselines/t.yaml", "a.json", "--json"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = folder.command(args).stdout(writer).status().await.unwrap();
        assert_eq!(status.code(), Some(1), "{args:?}");
    }
}

#[tokio::test]
async fn the_daemons_address_is_read_as_the_hooks_read_it() {
    let folder = Folder::new().env("SHAPEWATCH_URL", "");
    folder.write("baselines/t.yaml", "{tool: t, fields: {$: object}}");
    folder.run(&["probe", "suggest", "t"]).await.exits(0);

    let daemon = folder.serve(&[]).await;
    let address = daemon.url.trim_start_matches("http://");
    folder.run(&["status", "--url", address]).await.exits(0);
    folder.run(&["status", "--url", "ftp://x"]).await.exits(2);
}

#[tokio::test]
async fn settings_under_the_other_extension_are_not_passed_over() {
    let folder = Folder::new();
    folder.write("shapewatch.yml", "env: staging");
    let output = folder.run(&["check"]).await.exits(2);
    assert!(
        output.stderr.contains("name it shapewatch.yaml"),
        "{output:?}"
    );
}
