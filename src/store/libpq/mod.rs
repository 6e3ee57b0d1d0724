//! Reads `--database` as libpq reads a connection URL.

mod trust;

use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::wire::net;
use trust::Trust;

const FORM: &str = "write --database as postgres://USER:PASSWORD@HOST:PORT/NAME";
/// Where Debian's build and PostgreSQL's own keep the socket.
const USUAL_SOCKETS: &str = "/var/run/postgresql,/tmp";

/// The driver knows neither libpq's TLS modes nor how to give each host its own, so these options
/// are kept from it.
const OURS: [&str; 5] = ["sslmode", "sslrootcert", "host", "hostaddr", "port"];

pub(crate) struct Address {
    /// How to reach each host, in the order that they are tried.
    pub hosts: Vec<Config>,
    pub tls: MakeRustlsConnect,
    /// The URL without its credentials and options.
    pub name: String,
    verifies: bool,
}

impl Address {
    /// Whether a host that turns TLS down is asked again without it.
    pub(crate) fn may_go_plain(&self, host: &Config) -> bool {
        host.get_ssl_mode() == SslMode::Prefer && !self.verifies
    }
}

impl FromStr for Address {
    type Err = anyhow::Error;

    /// Errors never quote the URL, which may hold a password.
    fn from_str(url: &str) -> Result<Self> {
        let url = Parts::of(url.trim()).context(FORM)?;
        let shared = url.shared_settings()?;
        let (mode, root) = (url.option("sslmode"), url.option("sslrootcert"));
        let (tls_mode, trust) = security(mode.as_deref(), root)?;
        let places = url.places()?;
        let mut hosts = Vec::new();
        for (host, ip, port) in &places {
            let mut config = shared.clone();
            config.host(host).port(*port);
            if let Some(ip) = ip {
                config.hostaddr(*ip);
            }
            let is_local = ip.map_or(net::is_loopback(host), |ip| ip.is_loopback());
            config.ssl_mode(match tls_mode {
                _ if host.starts_with('/') && ip.is_none() => SslMode::Disable,
                Some(mode) => mode,
                None if is_local => SslMode::Disable,
                None => SslMode::Prefer,
            });
            // A standby is of no use to a daemon, so the list is searched for the primary.
            if places.len() > 1 && url.option("target_session_attrs").is_none() {
                config.target_session_attrs(TargetSessionAttrs::ReadWrite);
            }
            hosts.push(config);
        }
        let shown = places
            .iter()
            .map(|(host, _, port)| match host.contains(':') {
                true => format!("[{host}]:{port}"),
                false => format!("{}:{port}", host.replace('/', "%2F")),
            });
        Ok(Self {
            hosts,
            name: format!(
                "postgres://{}/{}",
                Vec::from_iter(shown).join(","),
                url.database
            ),
            verifies: !matches!(trust, Trust::Anyone),
            tls: MakeRustlsConnect::new(trust.client()?),
        })
    }
}

/// Whether TLS is used, unless that is left to each host, and which certificates pass.
fn security(mode: Option<&str>, root: Option<String>) -> Result<(Option<SslMode>, Trust)> {
    let tls_mode = match mode {
        None => root.as_ref().map(|_| SslMode::Require),
        Some("disable") => return Ok((Some(SslMode::Disable), Trust::Anyone)),
        Some("allow" | "prefer") => Some(SslMode::Prefer),
        Some("require" | "verify-ca" | "verify-full") => Some(SslMode::Require),
        Some(other) => bail!(
            "sslmode={other} is unknown: use disable, prefer, require, verify-ca or verify-full"
        ),
    };
    let trust = match (root, mode) {
        (Some(root), _) if root == "system" => Trust::System,
        (Some(file), _) => Trust::File {
            file,
            checks_name: matches!(mode, None | Some("verify-full")),
        },
        (None, Some("verify-ca" | "verify-full")) => Trust::System,
        (None, _) => Trust::Anyone,
    };
    Ok((tls_mode, trust))
}

/// A URL's parts, still escaped. A list of hosts is more than a general URL parser takes.
struct Parts<'a> {
    credentials: Option<&'a str>,
    hosts: &'a str,
    database: &'a str,
    options: Vec<(&'a str, &'a str)>,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let before_path = rest.split('/').next()?;
        let credentials = before_path.rsplit_once('@').map(|(before, _)| before);
        let rest = &rest[credentials.map_or(0, |it| it.len() + 1)..];
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
        let options = query.split('&').filter(|pair| !pair.is_empty());
        let options = options
            .map(|pair| pair.split_once('='))
            .collect::<Option<_>>()?;
        // An `@` this late follows a password with an unescaped `/`, which must not pass for a host.
        let is_sound = matches!(scheme, "postgres" | "postgresql") && !database.contains('@');
        is_sound.then_some(Self {
            credentials,
            hosts,
            database,
            options,
        })
    }

    fn option(&self, name: &str) -> Option<String> {
        let (_, value) = self.options.iter().rfind(|(key, _)| *key == name)?;
        Some(unescape(value)).filter(|value| !value.is_empty())
    }

    /// All that is the same for every host.
    fn shared_settings(&self) -> Result<Config> {
        let others = self.options.iter().filter(|(key, _)| !OURS.contains(key));
        let others = Vec::from_iter(others.map(|(key, value)| format!("{key}={value}")));
        let rest = format!("/{}?{}", self.database, others.join("&"));
        let parts = self.credentials.into_iter().chain([&*rest]);
        let parts = Vec::from_iter(parts.map(|part| part.replace('@', "%40")));
        let url = format!("postgres://{}", parts.join("@"));
        let mut config: Config = url.parse().context("--database is not valid")?;
        config.application_name("shapewatch");
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(config)
    }

    /// Each host's name or socket folder, its address if one is given, and its port.
    fn places(&self) -> Result<Vec<(String, Option<IpAddr>, u16)>> {
        let written = self
            .hosts
            .split(',')
            .map(|place| match place.rsplit_once(':') {
                Some((host, port)) if !port.ends_with(']') => (host, port),
                _ => (place, ""),
            });
        let (hosts, ports): (Vec<_>, Vec<_>) = written.unzip();
        let ips = self.option("hostaddr");
        let hosts = Some(unescape(&hosts.join(","))).filter(|hosts| !hosts.is_empty());
        let hosts = self.option("host").or(hosts).or(ips.clone());
        let hosts = Vec::from_iter(hosts.as_deref().unwrap_or(USUAL_SOCKETS).split(','));
        let ports = self.option("port").unwrap_or(ports.join(","));
        let ports = Vec::from_iter(ports.split(','));
        let ips = Vec::from_iter(ips.iter().flat_map(|ips| ips.split(',')));
        ensure!(
            [1, hosts.len()].contains(&ports.len()) && [0, hosts.len()].contains(&ips.len()),
            "--database must give one port or hostaddr for each host"
        );
        let place = |(index, host): (usize, &&str)| {
            let port = match ports[index % ports.len()] {
                "" => 5432,
                port => port.parse().context(FORM)?,
            };
            let ip = ips.get(index).map(|ip| ip.parse()).transpose();
            let host = host.trim_matches(['[', ']']).into();
            Ok((host, ip.context("hostaddr is no IP address")?, port))
        };
        hosts.iter().enumerate().map(place).collect()
    }
}

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}
