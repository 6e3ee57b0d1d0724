//! Judges what providers say of themselves in passing, on whichever daemon hears it.

use std::collections::HashMap;

use anyhow::Result;
use tokio::sync::{Mutex, mpsc};

use super::Daemon;
use crate::drift::{Change, LONGEST_NAME, ToolKey, Witness};
use crate::incident::Verdict;
use crate::ingest::statement::{Declared, Said, Statement};
use crate::probe::{Overheard, Watched};
use crate::store::heard;
use crate::wire::clock;

const MOST_WAITING: usize = 256;
/// Counting each environment and agent.
const MOST_SERVERS: usize = 1000;

pub(super) struct Inbox {
    sender: mpsc::Sender<Statement>,
    waiting: Mutex<mpsc::Receiver<Statement>>,
    /// Held while a server's record is read, changed and written.
    turn: Mutex<()>,
    /// What each tool's headers last announced. They repeat it in every response.
    notices: parking_lot::Mutex<HashMap<ToolKey, Vec<Change>>>,
}

impl Default for Inbox {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(MOST_WAITING);
        Self {
            sender,
            waiting: Mutex::new(receiver),
            turn: Mutex::default(),
            notices: Default::default(),
        }
    }
}

impl Inbox {
    pub(super) fn forget_notices(&self) {
        self.notices.lock().clear();
    }
}

pub(super) fn start(daemon: &Daemon) {
    let this = daemon.clone();
    daemon.spawn(async move {
        let mut waiting = this.statements.waiting.lock().await;
        while let Some(Some(statement)) = this.shutdown.run_until_cancelled(waiting.recv()).await {
            if let Err(error) = this.hear(statement).await {
                tracing::warn!("cannot record what a server declared: {error:#}");
            }
        }
    });
}

impl Daemon {
    /// Never waits. A statement that finds no room is made again with a later response.
    pub(super) fn hear_soon(&self, statement: Statement) {
        if !self.is_old_news(&statement) {
            let _ = self.statements.sender.try_send(statement);
        }
    }

    /// Returns once what follows from the statement is stored.
    pub(crate) async fn hear(&self, statement: Statement) -> Result<()> {
        let (key, agent) = (self.key_of(&statement), statement.agent.as_deref());
        let names = [&*key.tool, &*key.env, agent.unwrap_or_default()];
        let is_name = |it: &str| it.len() <= LONGEST_NAME && !it.contains(char::is_control);
        if self.is_old_news(&statement) || !names.into_iter().all(is_name) {
            return Ok(());
        }
        match statement.said {
            Said::Ending(notices) => self.hear_notices(key, notices).await,
            Said::Declared(declared) => {
                let agent = statement.agent.unwrap_or_default();
                self.hear_server(key, agent, declared).await
            }
        }
    }

    fn key_of(&self, statement: &Statement) -> ToolKey {
        let settings = self.settings();
        let env = statement.env.as_ref().unwrap_or(&settings.env);
        let key = ToolKey::new(&statement.tool, env);
        if self.roster.has(&key) || !matches!(statement.said, Said::Ending(_)) {
            return key;
        }
        // Headers come with the name of a route as it is before anything is learned.
        (self
            .roster
            .routes()
            .name((&key.tool, env), Witness::Nobody, &settings.secret))
        .0
    }

    fn is_old_news(&self, statement: &Statement) -> bool {
        let Said::Ending(notices) = &statement.said else {
            return false;
        };
        self.statements.notices.lock().get(&self.key_of(statement)) == Some(notices)
    }

    async fn hear_notices(&self, key: ToolKey, notices: Vec<Change>) -> Result<()> {
        let tool = key.clone();
        // A call that was refused must not bring its tool in by this door.
        if self
            .view(move |engine, _| engine.keys().any(|it| *it == tool))
            .await?
        {
            let verdict = Verdict::overheard(key.clone(), "headers", notices.clone(), clock::now());
            self.record_verdicts(vec![verdict]).await?;
        }
        let mut known = self.statements.notices.lock();
        if known.len() >= 2 * self.settings().max_tools {
            known.clear();
        }
        known.insert(key, notices);
        Ok(())
    }

    async fn hear_server(&self, key: ToolKey, agent: String, declared: Declared) -> Result<()> {
        let _turn = self.statements.turn.lock().await;
        let (server, by) = (key.clone(), agent.clone());
        let stored = self.store.read(move |db| {
            let known: Option<Overheard> = heard::server(db, &server, &by)?;
            let has_room = known.is_some() || heard::count_servers(db)? < MOST_SERVERS;
            Ok(has_room.then(|| known.unwrap_or_default()))
        });
        let Some(before) = stored.await? else {
            tracing::warn!("{key} is not watched: the limit is {MOST_SERVERS} MCP servers");
            return Ok(());
        };
        let (server, prefix) = (key.clone(), declared.prefix.clone());
        let watched = self.view(move |engine, _| Watched::beside(&server, &prefix, engine));
        let (watched, now) = (watched.await?, clock::now());
        let mut known = before.clone();
        let verdicts = known.take_in((&key, &agent), &declared, &watched, now);
        if known == before {
            return Ok(());
        }
        // In this order, a crash in between only has the next listing judged again.
        if !verdicts.is_empty() {
            self.record_verdicts(verdicts).await?;
        }
        let save = (self.store).write(move |db| heard::save_server(db, &key, &agent, &known, now));
        save.await
    }

    async fn record_verdicts(&self, verdicts: Vec<Verdict>) -> Result<()> {
        let record = self.change(move |engine, _| {
            let events = verdicts
                .iter()
                .flat_map(|it| engine.record_probe(it.clone()));
            Ok(((), events.collect()))
        });
        record.await
    }
}
