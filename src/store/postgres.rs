//! The store as the schema `shapewatch` of a PostgreSQL database, shared by a fleet.

use std::collections::HashMap;
use std::error::Error;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::BytesMut;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::runtime::Runtime;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use super::{Access, Backend, Db, Row, Value, schema};
use crate::params;
use crate::wire::net;

/// The longest wait for any one answer from the server.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The server ends the session of a daemon that froze or was cut off, which frees its locks.
const SESSION: &str = "SET search_path = shapewatch; SET client_min_messages = warning;
    SET idle_session_timeout = '15s'; SET idle_in_transaction_session_timeout = '15s'";

pub(crate) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    name: String,
}

impl Server {
    pub(crate) fn at(url: &str) -> Result<Self> {
        let parsed = Url::parse(url).ok();
        let mut url = parsed
            .filter(|url| matches!(url.scheme(), "postgres" | "postgresql"))
            .context("write --database as postgres://USER:PASSWORD@HOST:PORT/NAME")?;
        let option = |name| {
            let pair = url.query_pairs().find(|(key, _)| key == name);
            pair.map(|(_, value)| value.into_owned())
        };
        let (mode, root) = (option("sslmode"), option("sslrootcert"));
        let pairs = url.query().unwrap_or_default().split('&');
        let others: Vec<_> = pairs
            .filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="))
            .collect();
        let others = others.join("&");
        url.set_query(Some(&*others).filter(|query| !query.is_empty()));

        let mut config: Config = url.as_str().parse().context("--database is not valid")?;
        config.ssl_mode(ssl_mode(mode.as_deref(), root.is_some(), &url)?);
        config.application_name("shapewatch");
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let (host, port) = (url.host_str().unwrap_or(""), url.port().unwrap_or(5432));
        Ok(Self {
            tls: MakeRustlsConnect::new(trusting(root.as_deref(), config.get_ssl_mode())?),
            config,
            name: format!("postgres://{host}:{port}{}", url.path()),
        })
    }
}

/// A certificate is always verified. A server on this machine is spoken to without one by default.
fn ssl_mode(mode: Option<&str>, root: bool, url: &Url) -> Result<SslMode> {
    Ok(match mode {
        None if root => SslMode::Require,
        None if url.host_str().is_none_or(net::is_loopback) => SslMode::Disable,
        None | Some("prefer") => SslMode::Prefer,
        Some("disable") => SslMode::Disable,
        Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(other) => bail!("sslmode={other} is unknown: use disable, prefer or verify-full"),
    })
}

fn trusting(root: Option<&str>, mode: SslMode) -> Result<rustls::ClientConfig> {
    let builder = rustls::ClientConfig::builder_with_provider(net::tls_provider().into())
        .with_safe_default_protocol_versions()?;
    let file = root.filter(|&file| file != "system");
    if file.is_none() && mode != SslMode::Disable {
        return Ok(builder.with_platform_verifier()?.with_no_client_auth());
    }
    let mut roots = rustls::RootCertStore::empty();
    if let Some(file) = file {
        let unreadable = || format!("cannot read sslrootcert {file}");
        for certificate in CertificateDer::pem_file_iter(file).with_context(unreadable)? {
            roots.add(certificate.with_context(unreadable)?)?;
        }
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

impl Backend for Server {
    fn connect(&self) -> Result<Box<dyn Db>> {
        let mut driver = Driver::new()?;
        let client = driver.wait(async {
            let (client, connection) = self.config.connect(self.tls.clone()).await?;
            tokio::spawn(connection);
            client.batch_execute(SESSION).await?;
            Ok(client)
        })?;
        let statements = HashMap::new();
        Ok(Box::new(Session {
            client,
            statements,
            driver,
        }))
    }

    fn begin(&self, access: Access) -> &'static str {
        match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
        }
    }

    fn prepare(&self, db: &mut dyn Db) -> Result<()> {
        db.execute("SELECT pg_advisory_xact_lock(7433, 1)", &[])?;
        // `IF NOT EXISTS` would ask for the right to create a schema even where there is one.
        let existing = "SELECT oid::bigint FROM pg_namespace WHERE nspname = 'shapewatch'";
        if db.query(existing, &[])?.is_empty() {
            db.execute("CREATE SCHEMA shapewatch", &[])?;
        }
        db.execute("CREATE TABLE IF NOT EXISTS format (version BIGINT)", &[])?;
        match db.query("SELECT version FROM format", &[])?.first() {
            Some(row) => schema::check_format(row.get(0)?)?,
            None => _ = db.execute("INSERT INTO format VALUES ($1)", params![schema::FORMAT])?,
        }
        Ok(())
    }

    fn dialect(&self, definition: &str) -> String {
        let definition = definition.replace("BLOB", "BYTEA");
        definition.replace("ROW_ID", "BIGSERIAL PRIMARY KEY")
    }

    fn election(&self) -> Option<&'static str> {
        Some("SELECT pg_try_advisory_lock(7433, 2)")
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Runs one connection's I/O on the calling thread. After a timeout it refuses all further work.
struct Driver(Option<Runtime>);

impl Driver {
    fn new() -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        Ok(Self(Some(builder.enable_all().build()?)))
    }

    fn wait<T>(&mut self, io: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let runtime = self.0.as_ref().context("the connection was given up")?;
        let Ok(answer) = runtime.block_on(async { tokio::time::timeout(TIMEOUT, io).await }) else {
            *self = Self(None);
            bail!("the database did not answer within {TIMEOUT:?}");
        };
        Ok(answer?)
    }
}

impl Drop for Driver {
    /// A runtime's own drop panics on an async thread.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

struct Session {
    client: Client,
    statements: HashMap<String, Statement>,
    driver: Driver,
}

impl Session {
    fn prepared(&mut self, sql: &str) -> Result<Statement> {
        if !self.statements.contains_key(sql) {
            let statement = self.driver.wait(self.client.prepare(sql))?;
            self.statements.insert(sql.into(), statement);
        }
        Ok(self.statements[sql].clone())
    }
}

impl Db for Session {
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        let statement = self.prepared(sql)?;
        self.driver
            .wait(self.client.execute_raw(&statement, params))
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        let statement = self.prepared(sql)?;
        let params: Vec<_> = params.iter().map(|p| p as &(dyn ToSql + Sync)).collect();
        let rows = self.driver.wait(self.client.query(&statement, &params))?;
        let values = |row: tokio_postgres::Row| (0..row.len()).map(|i| load(&row, i)).collect();
        let rows = rows.into_iter().map(values);
        rows.map(|values: Result<_>| values.map(Row)).collect()
    }

    fn skip_locked(&self) -> &'static str {
        "FOR UPDATE SKIP LOCKED"
    }
}

fn load(row: &tokio_postgres::Row, column: usize) -> Result<Value> {
    Ok(match *row.columns()[column].type_() {
        Type::BOOL => row.try_get::<_, Option<bool>>(column)?.into(),
        Type::INT8 => row.try_get::<_, Option<i64>>(column)?.into(),
        Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(column)?.into(),
        _ => row.try_get::<_, Option<String>>(column)?.into(),
    })
}

impl ToSql for Value {
    fn to_sql(
        &self,
        ty: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) => number.to_sql_checked(ty, out),
            // The one character that PostgreSQL's text cannot hold.
            Self::Text(text) => text.replace('\0', "\u{fffd}").to_sql_checked(ty, out),
            Self::Blob(bytes) => bytes.to_sql_checked(ty, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
