//! The store behind a test folder: SQLite, or PostgreSQL when `TEST_POSTGRES_URL` names a server.
//!
//! `.ci/suites/postgres` sets it, and so runs the same tests on the other database.

use shapewatch::store::Store;

use super::Folder;

impl Folder {
    /// The address of this folder's own PostgreSQL database, if the tests run on one.
    pub fn database(&self) -> Option<&str> {
        let server = std::env::var("TEST_POSTGRES_URL").ok()?;
        Some(self.database.get_or_init(|| {
            let name = format!("test_{}", fastrand::u64(..));
            let create = format!("CREATE DATABASE {name}");
            let mut psql = std::process::Command::new("psql");
            psql.args([&format!("{server}/postgres"), "-qc", &create]);
            assert!(psql.status().unwrap().success());
            format!("{server}/{name}")
        }))
    }

    /// The store that `serve` would open here. On SQLite, drop it before starting a daemon.
    pub async fn store(&self) -> Store {
        let database = self.database().map(str::to_owned);
        let data = self.path().join(".shapewatch");
        let open =
            move || database.map_or_else(|| Store::sqlite(&data), |url| Store::postgres(&url));
        tokio::task::spawn_blocking(open).await.unwrap().unwrap()
    }
}
