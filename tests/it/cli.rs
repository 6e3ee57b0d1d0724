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
