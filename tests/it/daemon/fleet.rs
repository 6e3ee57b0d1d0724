//! Several daemons on one PostgreSQL database. `.ci/suites/postgres` starts one and runs these.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::*;
use crate::support::wait_until;

fn database(folder: &Folder) -> &str {
    folder.database().expect("TEST_POSTGRES_URL names a server")
}

fn sql(folder: &Folder, statement: &str) -> String {
    let mut psql = std::process::Command::new("psql");
    let output = psql
        .args([database(folder), "-Atc", statement])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// The leader and a follower.
async fn pair(folder: &Folder) -> (Daemon, Daemon) {
    database(folder);
    (folder.serve(&[]).await, folder.serve(&[]).await)
}

impl Daemon {
    async fn leads(&self) -> bool {
        self.get("/v1/status").await["leader"] == true
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn three_changed_responses_at_each_of_two_daemons_make_one_alert() {
    let folder = Folder::new();
    let hook = folder.webhook().await;
    let (leader, follower) = pair(&folder).await;
    follower.send(history(TOOL)).await;
    leader.send(calls(3, wrapped)).await;
    leader.assert_quiet().await;
    follower.send(calls(3, wrapped)).await;
    let started = Instant::now();
    let alert = hook.received(1).await[0].json();
    println!("the fleet's alert came after {:.1?}", started.elapsed());
    for daemon in [&leader, &follower] {
        assert_eq!(daemon.incident("warning").await["id"], alert["id"]);
        assert_eq!(daemon.calls_seen(TOOL).await, u64::from(HISTORY) + 6);
    }

    follower.command(&["accept", TOOL]).await.exits(0);
    leader.assert_quiet().await;
    let events: Vec<_> = hook
        .received(2)
        .await
        .iter()
        .map(|it| it.json()["event"].clone())
        .collect();
    assert_eq!(events, ["opened", "resolved"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_daemon_probes_and_another_takes_over_when_it_dies_or_freezes() {
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let folder = Folder::new();
        let (api, hook) = (api_answering(record).await, folder.webhook().await);
        hook.answer(|_| http::StatusCode::BAD_GATEWAY);
        folder.write("probes/p.yaml", probe(&api, "every: 200ms"));
        let (leader, follower) = pair(&folder).await;
        follower
            .send([history("other"), calls_of("other", 5, wrapped)].concat())
            .await;
        let refused = hook.received(1).await[0].json();
        api.received(3).await;
        assert!(!follower.text("/metrics").await.contains("probe_runs_total"));

        leader.signal(signal);
        let started = Instant::now();
        wait_until("a new leader", async || follower.leads().await).await;
        println!(
            "after {signal} another daemon led within {:.1?}",
            started.elapsed()
        );
        hook.answer(|_| http::StatusCode::OK);
        api.received(api.requests().len() + 3).await;
        wait_until("the delivery", async || {
            follower.get("/v1/status").await["sinks"][0]["pending"] == 0
        })
        .await;
        assert!(
            hook.requests()
                .iter()
                .all(|it| it.json()["id"] == refused["id"])
        );

        if signal == Signal::SIGSTOP {
            leader.signal(Signal::SIGCONT);
            wait_until("the old leader to follow", async || {
                !leader.leads().await && leader.health().await == 200
            })
            .await;
            leader.send(calls_of("other", 1, wrapped)).await;
            assert_eq!(follower.calls_seen("other").await, u64::from(HISTORY) + 6);
        }
    }
}

/// A way to the database that is open while the switch is on. Returns its URL and the switch.
async fn cuttable(database: &str) -> (String, watch::Sender<bool>) {
    let mut url = url::Url::parse(database).unwrap();
    let server = url.socket_addrs(|| None).unwrap()[0];
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port()))
        .unwrap();
    let (switch, is_open) = watch::channel(true);
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, mut is_open) =
                (TcpStream::connect(server).await.unwrap(), is_open.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = is_open.wait_for(|is_open| !is_open) => {}
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                }
            });
        }
    });
    (url.into(), switch)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn while_the_database_is_away_the_proxy_flows_and_nothing_counts_twice() {
    let folder = Folder::new();
    let (url, switch) = cuttable(database(&folder)).await;
    let api = api_answering(record).await;
    let mut daemon = folder
        .serve(&[
            "--database",
            &url,
            "--proxy",
            &format!("127.0.0.1:0={}", api.url),
        ])
        .await;
    let proxy = daemon.proxy_url().await;
    let send = async |key: u64| {
        let request = || {
            daemon
                .upload(lines(&calls(10, record)))
                .header("idempotency-key", key)
        };
        wait_until("an answer", async || match answer(request()).await.0 {
            503 => false,
            status => status == 200 || panic!("{status}"),
        })
        .await;
    };
    let is_over = std::cell::Cell::new(false);
    let load = async {
        let mut sent = 0;
        while !is_over.get() {
            send(sent).await;
            sent += 1;
        }
        sent
    };
    let outages = async {
        for _ in 0..5 {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(50..150))).await;
            switch.send_replace(false);
            wait_until("a failing /health", async || daemon.health().await == 503).await;
            let proxied = crate::support::client().get(&proxy).send().await.unwrap();
            assert_eq!(proxied.status(), 200);
            switch.send_replace(true);
            wait_until("recovery", async || daemon.health().await == 200).await;
        }
        is_over.set(true);
    };
    let (sent, ()) = tokio::join!(load, outages);
    assert_eq!(daemon.calls_seen(TOOL).await, sent * 10);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_rolling_upgrade_loses_nothing_and_a_newer_format_is_refused() {
    let folder = Folder::new();
    let (first, second) = pair(&folder).await;
    first
        .send([history(TOOL), calls(2, wrapped)].concat())
        .await;
    // What a later version's migration does, under the daemons that still run.
    sql(
        &folder,
        "CREATE TABLE shapewatch.later (a BIGINT); ALTER TABLE shapewatch.tools ADD later TEXT;
        INSERT INTO shapewatch.migrations VALUES ('later', 0)",
    );
    first.stop().await;
    second.send(calls(2, wrapped)).await;
    let first = folder.serve(&[]).await;
    second.stop().await;
    first.send(calls(1, wrapped)).await;
    assert_eq!(first.incident("warning").await["changed_calls"], 5);

    sql(&folder, "UPDATE shapewatch.format SET version = 99");
    assert_has(
        folder.serve_in_vain(&[]).await.stop().await,
        "newer version",
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_sqlite_store_moves_in() {
    let folder = Folder::new();
    let url = database(&folder).to_owned();
    let folder = folder.env("SHAPEWATCH_DATABASE", "");
    let alone = folder.serve(&[]).await;
    alone
        .send([history(TOOL), calls(5, wrapped)].concat())
        .await;
    let incident = alone.incident("warning").await;
    let migrate = ["migrate", "--database", &url];
    assert_has(folder.run(&migrate).await.exits(2).stderr, "another daemon");
    alone.kill().await;
    folder.run(&migrate).await.exits(0);
    assert_has(folder.run(&migrate).await.exits(2).stderr, "already holds");

    let shared = folder.serve(&["--database", &url]).await;
    shared.send(calls(1, wrapped)).await;
    assert_eq!(shared.calls_seen(TOOL).await, u64::from(HISTORY) + 6);
    assert_eq!(shared.incident("warning").await["id"], incident["id"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_database_is_reached_over_verified_tls_and_its_password_never_shows() {
    let folder = Folder::new();
    let url = database(&folder).replacen('@', ":hunter2@", 1) + "?sslmode=verify-full";
    let refused = folder.serve_in_vain(&["--database", &url]).await;
    let refused = refused.text("/v1/status").await + &refused.stop().await;
    assert_has(&refused, "certificate");

    let root = std::env::var("TEST_POSTGRES_CERTIFICATE").unwrap();
    let daemon = folder
        .serve(&["--database", &format!("{url}&sslrootcert={root}")])
        .await;
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE datname = current_database() AND application_name = 'shapewatch'";
    assert_eq!(sql(&folder, encrypted), "t");
    let shown = refused + &daemon.text("/v1/status").await + &daemon.stop().await;
    assert!(!shown.contains("hunter2"), "{shown}");
}

/// With `--nocapture` this prints the figures in docs/fleet.md.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_load_of_twenty_daemons_does_not_grow_with_their_calls() {
    const ROUNDS: u32 = 10;
    let folder = Folder::new();
    sql(&folder, "CREATE EXTENSION pg_stat_statements");
    let mut daemons = Vec::new();
    for _ in 0..20 {
        daemons.push(folder.serve(&[]).await);
    }
    let totals = || {
        let totals = sql(
            &folder,
            "SELECT sum(calls), sum(wal_bytes), sum(total_exec_time) FROM pg_stat_statements
            WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())",
        );
        Vec::from_iter(totals.split('|').map(|total| total.parse::<f64>().unwrap()))
    };
    let mut loads = Vec::new();
    for calls_per_tool in [0, 1, 100] {
        let (before, started) = (totals(), Instant::now());
        let batch = Vec::from_iter(
            (0..5).flat_map(|tool| calls_of(&format!("tool-{tool}"), calls_per_tool, record)),
        );
        let batch = lines(&batch);
        for _ in 0..ROUNDS {
            let sent = daemons
                .iter()
                .filter(|_| calls_per_tool > 0)
                .map(async |daemon| {
                    let request = daemon
                        .upload(batch.clone())
                        .header("idempotency-key", fastrand::u64(..));
                    assert_eq!(answer(request).await.0, 200);
                });
            tokio::join!(join_all(sent), tokio::time::sleep(Duration::from_secs(1)));
        }
        let seconds = started.elapsed().as_secs_f64();
        let load = Vec::from_iter(
            totals()
                .iter()
                .zip(before)
                .map(|(after, before)| (after - before) / seconds),
        );
        let calls = f64::from(ROUNDS) * 100.0 * calls_per_tool as f64 / seconds;
        println!(
            "each second: {calls:.0} calls, {:.0} statements, {:.0} bytes of log, {:.1} ms executing",
            load[0], load[1], load[2]
        );
        loads.push(load);
    }
    assert_eq!(
        daemons[7].calls_seen("tool-0").await,
        u64::from(ROUNDS) * 20 * 101
    );
    assert!(
        loads[2][0] < 1.5 * loads[1][0] && loads[2][1] < 10.0 * loads[1][1],
        "{loads:?}"
    );
}
