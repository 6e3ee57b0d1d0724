//! `tap`, sending to a daemon, against two `cat`s. The daemon's own time is not counted here.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::daemon::Daemon;
use crate::measure::{Row, binary, compare};
use crate::responses::SIZES;
use crate::running::Running;

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"lookup","arguments":{"sku":"A-104"}}}
"#;
const SERVER: [&str; 3] = [
    "sh",
    "-c",
    r#"while read -r _; do printf '%s\n' "$REPLY_LINE"; done"#,
];
/// Longer than `tap` holds a batch back, so that the cost of sending it is counted.
const SETTLE: Duration = Duration::from_millis(400);

pub fn rows() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for ((size, response), calls) in SIZES.into_iter().zip([5000, 4000, 500]) {
        let folder = tempfile::tempdir()?;
        let daemon = Daemon::start(folder.path())?;
        let url = format!("http://{}", daemon.address);
        let body = response(&mut fastrand::Rng::with_seed(1));
        let reply = format!(
            r#"{{"jsonrpc":"2.0","id":1,"result":{{"content":[],"structuredContent":{body}}}}}"#
        );
        let start = |command: &mut Command, input: Stdio| {
            Running::start(
                command
                    .env("REPLY_LINE", &reply)
                    .stdin(input)
                    .stdout(Stdio::piped()),
            )
        };
        let tap = start(
            Command::new(binary())
                .args(["tap", "--url", &url, "--"])
                .args(SERVER),
            Stdio::piped(),
        )?;
        let mut asking = start(&mut Command::new("cat"), Stdio::piped())?;
        let mut server = start(
            Command::new(SERVER[0]).args(&SERVER[1..]),
            output(&mut asking)?.into(),
        )?;
        let answering = start(&mut Command::new("cat"), output(&mut server)?.into())?;
        let (mut ours, mut theirs) = (Relay::of(vec![tap])?, Relay::of(vec![asking, answering])?);
        let comparison = compare(|| ours.cost(calls), || theirs.cost(calls))?;
        ensure!(daemon.calls()? >= ours.calls, "`tap` left calls unwatched");
        rows.push(
            Row::ratio(
                format!("`tap`, a call with a {size} result"),
                "a pipe relay",
                comparison,
            )
            .at_most(2.0),
        );
    }
    Ok(rows)
}

fn output(process: &mut Running) -> Result<ChildStdout> {
    process.0.stdout.take().context("no output")
}

struct Relay {
    processes: Vec<Running>,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    calls: u64,
}

impl Relay {
    fn of(mut processes: Vec<Running>) -> Result<Self> {
        let input = processes[0].0.stdin.take().context("no input")?;
        let output = BufReader::with_capacity(
            1 << 17,
            output(processes.last_mut().context("no process")?)?,
        );
        Ok(Self {
            processes,
            input,
            output,
            calls: 0,
        })
    }

    fn cpu(&self) -> Result<Duration> {
        self.processes.iter().map(Running::cpu).sum()
    }

    /// Its cost for one call and its reply, one at a time as an agent makes them.
    fn cost(&mut self, calls: u32) -> Result<Duration> {
        let before = self.cpu()?;
        for _ in 0..calls {
            self.input.write_all(CALL.as_bytes())?;
            ensure!(self.output.skip_until(b'\n')? > 0, "the relay ended");
        }
        self.calls += u64::from(calls);
        std::thread::sleep(SETTLE);
        Ok((self.cpu()? - before) / calls)
    }
}
