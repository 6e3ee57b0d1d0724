//! What release 0.1.0 stored opens whole. `tests/fixtures/0.1.0/make.py` wrote the stores with that
//! release's binary, and `.ci/suites/postgres` runs these tests again on its PostgreSQL dump.
//!
//! The tests ask only what a user can, so they hold whatever becomes of the stored formats.

mod detection;
mod mcp;
mod records;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use shapewatch::shape::time::{MINUTE, Timestamp};

use crate::support::{Daemon, Folder, Process, Received, Receiver};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/0.1.0")
        .join(name)
}

fn unpacked(name: &str) -> Vec<u8> {
    let (file, mut bytes) = (std::fs::File::open(fixture(name)).unwrap(), Vec::new());
    let mut unpacker = flate2::read::GzDecoder::new(file);
    unpacker.read_to_end(&mut bytes).unwrap();
    bytes
}

fn unpacked_json(name: &str) -> Value {
    serde_json::from_slice(&unpacked(name)).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Asserts that `now` says all that `was` said. It may say more.
#[track_caller]
fn assert_keeps(now: &Value, was: &Value, place: &str) {
    match (now, was) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, was) in fields {
                assert_keeps(&now[key], was, &format!("{place}.{key}"));
            }
        }
        (Value::Array(items), Value::Array(before)) if items.len() == before.len() => {
            for (i, (now, was)) in items.iter().zip(before).enumerate() {
                assert_keeps(now, was, &format!("{place}[{i}]"));
            }
        }
        (Value::Number(now), Value::Number(was)) => {
            let gap = now.as_f64().unwrap() - was.as_f64().unwrap();
            assert!(gap.abs() < 0.005, "{place} was {was}, and is {now}");
        }
        _ => assert_eq!(now, was, "{place}"),
    }
}

/// Each item of a list, with only these of its fields.
fn only(items: &Value, keys: &[&str]) -> Value {
    let pick =
        |item: &Value| -> Value { keys.iter().map(|&key| (key, item[key].clone())).collect() };
    list(items).iter().map(pick).collect()
}

/// The released daemon's folder and store, with stand-ins for all that it talked to.
struct Site {
    folder: Folder,
    /// What the released daemon said of its store, just before it was killed.
    seen: Value,
    /// More of what the tools answer.
    later: Value,
    hook: Receiver,
    inventory: Receiver,
    tracker: Receiver,
}

impl Site {
    async fn restore() -> Self {
        let later = unpacked_json("later.json.gz");
        let (hook, inventory, tracker) =
            tokio::join!(Receiver::start(), Receiver::start(), Receiver::start());
        let folder = Folder::new()
            .env("HOOK_URL", &hook.url)
            .env("INVENTORY_URL", &inventory.url)
            .env("MCP_URL", &tracker.url)
            .env("PROBE_EVERY", "200ms");
        for name in ["shapewatch.yaml", "probes/all.yaml", "alerts/hook.yaml"] {
            folder.write(name, std::fs::read(fixture("project").join(name)).unwrap());
        }
        let seen = match folder.database() {
            Some(url) => {
                let dump = folder.write("dump.sql", unpacked("postgres/dump.sql.gz"));
                let mut psql = std::process::Command::new("psql");
                let psql = psql.args([url, "-v", "ON_ERROR_STOP=1", "-qf"]).arg(dump);
                assert!(psql.output().unwrap().status.success());
                unpacked_json("postgres/seen.json.gz")
            }
            None => {
                let store = unpacked("sqlite/shapewatch.db.gz");
                folder.write(".shapewatch/shapewatch.db", store);
                unpacked_json("sqlite/seen.json.gz")
            }
        };
        let site = Self {
            folder,
            seen,
            later,
            hook,
            inventory,
            tracker,
        };
        site.inventory_is("changed");
        site.tracker_lists(site.later["listing"].clone());
        site
    }

    /// Starts today's daemon, on a clock that reads this long after the released one died.
    async fn open_after(&self, pause: Duration) -> Daemon {
        let died = Timestamp::from_secs(self.seen["at"].as_i64().unwrap());
        let proxy = format!("127.0.0.1:0={}", self.tracker.url);
        let arguments = ["serve", "--listen", "127.0.0.1:0", "--proxy", &proxy];
        let mut command = self.folder.command(&arguments);
        command.env("SHAPEWATCH_TEST_CLOCK", (died + pause).to_string());
        Daemon::of(Process::start(command)).await
    }

    async fn open(&self) -> Daemon {
        self.open_after(MINUTE).await
    }

    /// A tool's later calls, `healthy` or `changed`.
    fn calls(&self, state: &str, tool: &str) -> Vec<Value> {
        list(&self.later[state][tool]).to_vec()
    }

    fn inventory_is(&self, state: &str) {
        let body = self.calls(state, "lookup_inventory")[0]["body"].clone();
        self.inventory.answer(move |_| axum::Json(body.clone()));
    }

    /// Has the MCP server list these tools, and answer calls with the later results.
    fn tracker_lists(&self, tools: Value) {
        let results = self.later["results"].clone();
        self.tracker.answer(move |request: &Received| {
            let message = serde_json::from_slice::<Value>(&request.body).unwrap_or_default();
            let (id, params) = (&message["id"], &message["params"]);
            let result = match message["method"].as_str() {
                Some("initialize") => json!({
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "tracker", "version": "1.4.0"},
                }),
                Some("tools/list") => json!({"tools": tools}),
                Some("tools/call") => {
                    let mut known = list(&results[params["name"].as_str().unwrap()]).iter();
                    known
                        .find(|it| it["n"] == params["arguments"]["n"])
                        .unwrap()["result"]
                        .clone()
                }
                _ => {
                    let error = json!({"code": -32601, "message": "no such method"});
                    return axum::Json(json!({"jsonrpc": "2.0", "id": id, "error": error}));
                }
            };
            axum::Json(json!({"jsonrpc": "2.0", "id": id, "result": result}))
        });
    }

    /// The tool's incident that was open when the released daemon died.
    fn was_open(&self, tool: &str) -> &Value {
        let mut open = list(&self.seen["open"]).iter();
        open.find(|it| it["tool"] == tool).unwrap()
    }
}

impl Daemon {
    /// Sends calls a few at a time, as hooks do.
    async fn trickle(&self, calls: Vec<Value>) {
        for batch in calls.chunks(20) {
            self.send(batch.to_vec()).await;
        }
    }

    /// The tool's open incident once all calls so far are judged, or null.
    async fn open_incident(&self, tool: &str) -> Value {
        let open = self.get("/v1/incidents").await;
        let found = list(&open).iter().find(|it| it["tool"] == tool);
        found.cloned().unwrap_or_default()
    }

    /// Waits until the tool has a warning or worse, and returns its breaking changes.
    async fn breaking_changes(&self, tool: &str) -> Value {
        crate::support::wait_for(&format!("a warning about {tool}"), async || {
            let incident = self.open_incident(tool).await;
            let changes = incident["changes"].as_array()?.iter();
            let breaking = changes.filter(|it| it["breaking"] == true).cloned();
            let breaking = only(&breaking.collect(), &["kind", "path"]);
            (breaking != json!([])).then_some(breaking)
        })
        .await
    }

    /// Stops the daemon, which judges all that it has, and asserts that it never spoke of the tools.
    async fn assert_said_nothing_of(self, tools: &[&str]) {
        for tool in tools {
            assert_eq!(self.open_incident(tool).await, Value::Null, "{tool}");
        }
        let log = self.stop().await;
        for line in log.lines().filter(|line| line.contains("opened")) {
            assert!(!tools.iter().any(|tool| line.contains(tool)), "{line}");
        }
    }
}
