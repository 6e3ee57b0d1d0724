//! Reaching PostgreSQL: TLS modes, sockets, several hosts and poolers. libpq is the oracle.

use std::net::TcpListener;
use std::process::Command;

use shapewatch::store::Store;

use crate::support::{Folder, Process, wait_until};

/// Runs a shell script in the folder as a user who may run a server, which root may not.
fn as_owner(folder: &Folder, script: &str) -> Command {
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    let mut command = Command::new("env");
    if is_root {
        Command::new("chown")
            .arg("postgres")
            .arg(folder.path())
            .status()
            .unwrap();
        command.args([
            "setpriv",
            "--reuid=postgres",
            "--regid=postgres",
            "--clear-groups",
        ]);
    }
    command
        .args(["sh", "-ec", script])
        .current_dir(folder.path());
    command
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

fn psql(url: &str, statement: &str) -> Option<String> {
    let output = Command::new("psql")
        .args([url, "-Atc", statement])
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    output.status.success().then(|| text.trim().into())
}

async fn open(url: &str) -> Result<Store, String> {
    let url = url.to_owned();
    let opened = tokio::task::spawn_blocking(move || Store::postgres(&url)).await;
    opened.unwrap().map_err(|error| format!("{error:#}"))
}

/// A server of the test's own, with certificates that are made as PostgreSQL's manual shows.
struct Server {
    folder: Folder,
    port: u16,
}

impl Server {
    fn start(certificate: &str, settings: &str) -> Self {
        let (folder, port) = (Folder::new(), free_port());
        let script = format!(
            "new='openssl req -new -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
            $new -x509 -subj /CN=root -keyout root.key -out root.crt
            $new -x509 -subj /CN=localhost -keyout other.key -out other.crt
            {certificate}
            initdb -D data -U test -A trust --no-sync
            cp server.crt server.key data
            pg_ctl -D data -l log -w start -o \"-h 127.0.0.1 -p {port} -k $PWD -c ssl=on {settings}\""
        );
        let output = as_owner(&folder, &script).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        Self { folder, port }
    }

    fn self_signed(settings: &str) -> Self {
        let own = "$new -x509 -subj /CN=localhost -keyout server.key -out server.crt; cp server.crt root.crt";
        Self::start(own, settings)
    }

    fn path(&self) -> &str {
        self.folder.path().to_str().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = as_owner(&self.folder, "pg_ctl -D data -m immediate stop").output();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_sslmode_connects_where_libpq_does() {
    let signed = "$new -subj /CN=localhost -keyout server.key |
        openssl x509 -req -CA root.crt -CAkey root.key -out server.crt";
    let named = format!("echo subjectAltName=DNS:db.test >names; {signed} -extfile names");
    let encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    for server in [
        Server::self_signed(""),
        Server::start(signed, "-c ssl_max_protocol_version=TLSv1.2"),
        Server::start(&named, ""),
    ] {
        let mut options = vec!["disable".to_owned(), "prefer".into(), "require".into()];
        for mode in ["require", "verify-ca", "verify-full"] {
            let roots = ["root", "other"];
            options.extend(
                roots.map(|root| format!("{mode}&sslrootcert={}/{root}.crt", server.path())),
            );
        }
        for host in ["localhost", "db.test"] {
            for mode in &options {
                let port = server.port;
                let url = format!(
                    "postgres://test@{host}:{port}/postgres?hostaddr=127.0.0.1&sslmode={mode}"
                );
                let ours = match open(&url).await {
                    Ok(store) => store
                        .read(|db| db.one(encrypted, &[])?.get::<bool>(0))
                        .await
                        .map_err(|it| it.to_string()),
                    Err(error) => Err(error),
                };
                let libpq = psql(&url, encrypted).map(|ssl| ssl == "t");
                assert_eq!(ours.clone().ok(), libpq, "{url}: {ours:?}");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sockets_work_and_a_list_of_hosts_is_searched_for_one_that_takes_writes() {
    let primary = Server::self_signed("");
    let standby = Server::self_signed("-c default_transaction_read_only=on");
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, socket) = (primary.port, primary.path());
    let ports = [
        free_port(),
        frozen.local_addr().unwrap().port(),
        standby.port,
        port,
    ];
    let hosts = ports.map(|port| format!("127.0.0.1:{port}")).join(",");
    for url in [
        format!("postgres:///postgres?host={socket}&port={port}&user=test"),
        format!("postgresql://test@/postgres?host={socket}&port={port}&sslmode=require"),
        format!(
            "postgres://test@{}:{port}/postgres",
            socket.replace('/', "%2F")
        ),
        format!("postgres://test:hunter@2@{hosts}/postgres?connect_timeout=2"),
    ] {
        let store = open(&url)
            .await
            .unwrap_or_else(|error| panic!("{url}: {error}"));
        assert!(!store.to_string().contains("hunter"));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_pooler_in_transaction_mode_is_named_and_left_as_it_was() {
    let (server, port) = (Server::self_signed(""), free_port());
    let target = format!(
        "host=127.0.0.1 port={} dbname=postgres user=test",
        server.port
    );
    let settings = format!(
        "[databases]\nby_session = {target} pool_mode=session\nby_transaction = {target} pool_mode=transaction\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
    );
    server.folder.write("pool.ini", settings);
    let _pooler =
        Process::start(as_owner(&server.folder, "exec /usr/sbin/pgbouncer pool.ini").into());
    let url = |pool| format!("postgres://test@127.0.0.1:{port}/{pool}");
    wait_until("the pooler", async || {
        psql(&url("by_session"), "SELECT 1").is_some()
    })
    .await;

    open(&url("by_session")).await.unwrap();
    let refusal = open(&url("by_transaction")).await.err().unwrap();
    assert!(refusal.contains("pooler in transaction mode"), "{refusal}");
    let path = psql(&url("by_transaction"), "SHOW search_path").unwrap();
    assert!(!path.contains("shapewatch"));
}

#[tokio::test]
async fn a_mistyped_address_is_refused_without_being_quoted() {
    for url in [
        "mysql://a:hunter2@localhost/x",
        "postgres://a:1/hunter2@localhost/x",
        "postgres://a:hunter2/x",
    ] {
        let refusal = open(url).await.err().unwrap();
        assert!(refusal.starts_with("write --database as"), "{refusal}");
        assert!(!refusal.contains("hunter2"));
    }
}
