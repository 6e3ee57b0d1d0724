//! The store as the schema `shapewatch` of a PostgreSQL database, shared by a fleet.

use std::collections::HashMap;
use std::error::Error;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::BytesMut;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, SimpleQueryMessage, Statement};

use super::libpq::Address;
use super::{Access, Backend, Db, Row, Value, schema};
use crate::params;

/// The longest wait for any one answer from the server.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The server ends the session of a daemon that froze or was cut off, which frees its locks.
const SESSION: &str = "SET search_path = shapewatch; SET client_min_messages = warning;
    SET idle_session_timeout = '15s'; SET idle_in_transaction_session_timeout = '15s'";

/// How long a second connection may take to show whether it shares the first one's session.
const SECOND_CONNECTION: Duration = Duration::from_secs(2);

pub(crate) struct Server {
    address: Address,
    keeps_sessions: AtomicBool,
}

impl Server {
    pub(crate) fn at(url: &str) -> Result<Self> {
        Ok(Self {
            address: url.parse()?,
            keeps_sessions: AtomicBool::new(false),
        })
    }

    /// Connects to the first host that will do.
    async fn first_host(&self) -> Result<Client> {
        let mut failures = Vec::new();
        for host in &self.address.hosts {
            let patience = *host.get_connect_timeout().unwrap_or(&TIMEOUT);
            let failure = match timeout(patience, self.dial(host)).await {
                Ok(Ok(client)) => return self.check_sessions(host, client).await,
                Ok(Err(error)) => format!("{:#}", anyhow!(error)),
                Err(_) => format!("the database did not answer within {patience:?}"),
            };
            failures.push(failure);
        }
        bail!(failures.join("; "))
    }

    async fn dial(&self, host: &Config) -> Result<Client, tokio_postgres::Error> {
        let tls = &self.address.tls;
        let (client, connection) = match host.connect(tls.clone()).await {
            Err(error) if self.address.may_go_plain(host) && refuses_tls(&error) => {
                let mut plain = host.clone();
                plain.ssl_mode(SslMode::Disable).connect(tls.clone()).await
            }
            connected => connected,
        }?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// The lead and the settings belong to a session, so this must pass before either is touched.
    /// A pooler that lends sessions by transaction gives one client several, or two clients the same.
    async fn check_sessions(&self, host: &Config, client: Client) -> Result<Client> {
        if self.keeps_sessions.load(Relaxed) {
            return Ok(client);
        }
        let first = session_id(&client).await?;
        let mut is_ours = session_id(&client).await? == first;
        let second = async { session_id(&self.dial(host).await?).await };
        // A pool of sessions may have no other to give, which is no fault.
        if let Ok(Ok(second)) = timeout(SECOND_CONNECTION, second).await {
            is_ours &= second != first;
        }
        ensure!(
            is_ours && session_id(&client).await? == first,
            "the database is behind a pooler in transaction mode, where no daemon can hold the lead\n  \
             fix: connect to the server itself, or to a pool with pool_mode = session"
        );
        self.keeps_sessions.store(true, Relaxed);
        Ok(client)
    }
}

/// Whether the handshake failed, or pg_hba.conf has no line for this kind of connection.
fn refuses_tls(error: &tokio_postgres::Error) -> bool {
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        || error.to_string().contains("TLS handshake")
}

/// Asks in a way that leaves no prepared statement behind.
async fn session_id(client: &Client) -> Result<String> {
    let answer = timeout(TIMEOUT, client.simple_query("SELECT pg_backend_pid()")).await;
    let answer = answer.context("the database did not answer in time")??;
    let id = answer.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    Ok(id.context("the database named no session")?.into())
}

impl Backend for Server {
    fn connect(&self) -> Result<Box<dyn Db>> {
        let mut driver = Driver::new()?;
        let client = driver.runtime()?.block_on(self.first_host())?;
        driver.wait(client.batch_execute(SESSION))?;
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
        db.execute(
            "UPDATE format SET version = $1 WHERE version < $1",
            params![schema::FORMAT],
        )?;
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
        f.write_str(&self.address.name)
    }
}

/// Runs one connection's I/O on the calling thread. After a timeout it refuses all further work.
struct Driver(Option<Runtime>);

impl Driver {
    fn new() -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        Ok(Self(Some(builder.enable_all().build()?)))
    }

    fn runtime(&self) -> Result<&Runtime> {
        self.0.as_ref().context("the connection was given up")
    }

    fn wait<T>(&mut self, io: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let Ok(answer) = self
            .runtime()?
            .block_on(async { timeout(TIMEOUT, io).await })
        else {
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
