//! Acknowledges incidents and silences alerts.

use std::time::Duration;

use super::{Daemon, DaemonError, decider};
use crate::alert::{Ack, Mutes, Silence, SinkStatus, mutes, outbox};
use crate::incident::Event;
use crate::shape::time::{DAY, SECOND};
use crate::wire::clock;

const LONGEST_SILENCE_DAYS: u32 = 30;
const LONGEST_TEXT: usize = 500;

impl Daemon {
    /// Each sink's state, and the acks and silences that hold now.
    pub(crate) async fn alerting(&self) -> anyhow::Result<(Vec<SinkStatus>, Mutes)> {
        let config = self.config();
        let read = self.store.read(move |db| {
            let sinks = config
                .alerts
                .iter()
                .map(|route| outbox::status(db, route, clock::now()));
            Ok((
                sinks.collect::<Result<_, _>>()?,
                mutes::active(db, clock::now())?,
            ))
        });
        read.await
    }

    /// Acknowledges open incidents. Whoever says so again keeps their first ack.
    pub(crate) async fn ack(
        &self,
        open: Vec<Event>,
        by: Option<String>,
    ) -> Result<Vec<Ack>, DaemonError> {
        let (by, now) = (decider(by)?, clock::now());
        let saved = self.store.write(move |db| {
            let held = mutes::active(db, now)?;
            let ack = |incident: &Event| match held.ack(&incident.id).filter(|it| it.by == by) {
                Some(earlier) => Ok(earlier.clone()),
                None => {
                    let ack = Ack::of(incident, &by, now);
                    tracing::info!(incident = ack.incident, by, "acknowledged");
                    mutes::save_ack(db, &ack).map(|()| ack)
                }
            };
            open.iter().map(ack).collect()
        });
        Ok(saved.await?)
    }

    /// Returns the silence, and how many of the known tools it covers.
    pub(crate) async fn silence(
        &self,
        tool: String,
        env: Option<String>,
        duration: Duration,
        reason: Option<String>,
        by: Option<String>,
    ) -> Result<(Silence, usize), DaemonError> {
        check_silence(&tool, [&env, &reason], duration).map_err(DaemonError::invalid)?;
        let keys = self
            .view(|engine, _| Vec::from_iter(engine.keys().cloned()))
            .await?;
        let now = clock::now();
        let silence = Silence {
            id: format!("{:012x}", fastrand::u64(..1 << 48)),
            exact: keys.iter().any(|key| *key.tool == tool),
            tool,
            env,
            by: decider(by)?,
            at: now,
            until: now + duration,
            reason: reason.filter(|reason| !reason.is_empty()),
            lifted_by: None,
        };
        let saved = self
            .store
            .write(|db| mutes::save_silence(db, &silence).map(|()| silence));
        let silence = saved.await?;
        tracing::info!(tool = silence.tool, by = silence.by, until = %silence.until, "silenced");
        let covered = keys
            .iter()
            .filter(|key| silence.covers(&key.tool, &key.env));
        let covered = covered.count();
        Ok((silence, covered))
    }

    /// `wanted` is a silence's id, or its tool or pattern as it was written.
    pub(crate) async fn lift(
        &self,
        wanted: String,
        env: Option<String>,
        by: Option<String>,
    ) -> Result<Vec<Silence>, DaemonError> {
        let (by, now) = (decider(by)?, clock::now());
        let lifted = self.store.write(move |db| {
            let mut silences = mutes::silences(db, now)?;
            silences.retain(|silence| silence.id == wanted || silence.tool == wanted);
            silences.retain(|silence| env.is_none() || env == silence.env);
            if silences.is_empty() {
                let problem =
                    format!("{wanted:?} names no silence: `shapewatch silence` lists them");
                return Err(DaemonError::not_found(problem).into());
            }
            for silence in &mut silences {
                (silence.until, silence.lifted_by) = (now, Some(by.clone()));
                mutes::save_silence(db, silence)?;
                tracing::info!(tool = silence.tool, by, "silence lifted");
            }
            Ok(silences)
        });
        Ok(lifted.await?)
    }
}

fn check_silence(
    tool: &str,
    texts: [&Option<String>; 2],
    duration: Duration,
) -> Result<(), String> {
    let is_unfit = |text: &str| text.len() > LONGEST_TEXT || text.contains(char::is_control);
    if tool.is_empty() {
        Err("name a tool, or `*` for all".into())
    } else if is_unfit(tool) || texts.into_iter().flatten().any(|text| is_unfit(text)) {
        Err(format!(
            "the tool, environment and reason must each be one line of at most {LONGEST_TEXT} bytes"
        ))
    } else if !(SECOND..=LONGEST_SILENCE_DAYS * DAY).contains(&duration) {
        Err(format!(
            "a silence lasts from a second to {LONGEST_SILENCE_DAYS} days"
        ))
    } else {
        Ok(())
    }
}
