//! What tests share: the real binary in a folder of its own, a recording server, and waiting.

mod binary;
mod daemon;
mod database;
mod mailbox;
mod receiver;

use std::time::{Duration, Instant};

pub use binary::{Folder, Output, Process};
pub use daemon::Daemon;
pub use mailbox::{Mail, Mailbox};
pub use receiver::{Received, Receiver};

/// Long enough for a machine that is busy with other things.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks until there is an answer, and returns it.
pub async fn wait_for<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

pub async fn wait_until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    wait_for(what, async || holds().await.then_some(())).await;
}

pub fn client() -> reqwest::Client {
    let builder = shapewatch::wire::net::client().no_proxy().timeout(PATIENCE);
    builder.build().unwrap()
}

/// Serves on a free loopback port until the test ends. Returns `http://127.0.0.1:PORT`.
pub async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

/// How many cases a randomised test tries. Set `SHAPEWATCH_ROUNDS` for a longer pass.
pub fn rounds(usual: usize) -> usize {
    std::env::var("SHAPEWATCH_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

/// Runs a Python or JavaScript file of tests/counterparts to its end, and reads the JSON it prints.
pub async fn counterpart(script: &str, arguments: &[&str]) -> serde_json::Value {
    let program = if script.ends_with(".py") {
        "python"
    } else {
        "node"
    };
    let mut command = tokio::process::Command::new(program);
    command.arg(format!(
        "{}/tests/counterparts/{script}",
        env!("CARGO_MANIFEST_DIR")
    ));
    let running = command.args(arguments).kill_on_drop(true).output();
    let output = tokio::time::timeout(3 * PATIENCE, running)
        .await
        .expect("it ends")
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}
