//! The daemon's proxy, watching, against nginx, only forwarding. It needs `nginx` and `wrk`.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::daemon::Daemon;
use crate::measure::{Row, compare};
use crate::responses::SIZES;
use crate::running::Running;

pub fn rows() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (size, response) in SIZES {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        std::fs::write(
            folder.join("response"),
            response(&mut fastrand::Rng::with_seed(1)),
        )?;
        let serving = "default_type application/json; open_file_cache max=1; root .; try_files /response =404;";
        let (_upstream, upstream) = nginx(folder, "", serving)?;
        let pool = format!(
            "upstream api {{ server {upstream}; keepalive 64; keepalive_requests 1000000000; }}"
        );
        let forwarding = "proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ''; proxy_buffers 4 64k;";
        let (theirs, address) = nginx(folder, &pool, forwarding)?;
        let config = format!("proxies: [{{listen: 0, upstream: 'http://{upstream}'}}]");
        std::fs::write(folder.join("shapewatch.yaml"), config)?;
        let daemon = Daemon::start(folder)?;
        let (ours, mut sent) = (daemon.proxy_address.as_ref().context("no proxy")?, 0);
        let comparison = compare(
            || load(&daemon.process, ours, &mut sent),
            || load(&theirs, &address, &mut 0),
        )?;
        ensure!(daemon.calls()? >= sent, "the proxy left calls unwatched");
        rows.push(
            Row::ratio(
                format!("the proxy, watching {size} responses"),
                "nginx",
                comparison,
            )
            .at_most(1.5),
        );
    }
    Ok(rows)
}

/// One process without a log. Returns its address too.
fn nginx(folder: &Path, http: &str, location: &str) -> Result<(Running, String)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let name = address.port();
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path {it};"));
    let file = folder.join(format!("{name}.conf"));
    let config = format!(
        "daemon off; master_process off; pid {name}.pid; error_log stderr; events {{}}
         http {{ access_log off; keepalive_requests 1000000000; {} {http}
                 server {{ listen {address}; location / {{ {location} }} }} }}",
        scratch.concat()
    );
    std::fs::write(&file, config)?;
    let running = Running::start(
        Command::new("nginx")
            .arg("-p")
            .arg(folder)
            .arg("-c")
            .arg(file),
    )?;
    for _ in 0..1000 {
        if TcpStream::connect(address).is_ok() {
            return Ok((running, address.to_string()));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    bail!("nginx did not start")
}

/// The proxy's cost for one request, over a second of them on 64 connections.
fn load(proxy: &Running, address: &str, sent: &mut u64) -> Result<Duration> {
    let before = proxy.cpu()?;
    let wrk = Command::new("wrk")
        .args([
            "-t1",
            "-c64",
            "-d1s",
            &format!("http://{address}/items/A-104?region=eu"),
        ])
        .output();
    let report = String::from_utf8(wrk.context("cannot run wrk: is it installed?")?.stdout)?;
    ensure!(
        !report.contains("Non-2xx") && !report.contains("Socket errors"),
        "{report}"
    );
    let count = report
        .split_once(" requests in")
        .and_then(|it| it.0.rsplit(' ').next());
    let requests: u32 = count.context("wrk sent nothing")?.parse()?;
    *sent += u64::from(requests);
    Ok((proxy.cpu()? - before) / requests.max(1))
}
