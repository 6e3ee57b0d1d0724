//! Counts calls on the threads that receive them, and commits the counts in groups.
//!
//! Each shard has its own counter and lock. One thread sweeps all shards into a single journal row,
//! together with the batches' idempotency keys, and only then answers those who wait.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::DaemonError;
use super::budget::Budget;
use super::metrics::Metrics;
use super::problems::{Duty, Problems};
use crate::drift::{Counter, Delta, Observation, Roster, Settings};
use crate::shape::time::Timestamp;
use crate::store::journal::{self, BatchKey};
use crate::store::{Db, Store};
use crate::wire::clock;

/// How long calls that nobody waits for may stay uncommitted.
const IDLE: Duration = Duration::from_millis(500);
/// The least time between commits to a shared database, whatever the traffic.
const SHARED_PACE: Duration = Duration::from_millis(10);
/// The same on SQLite, while several clients are sending. A lone client never waits.
const CROWD_PACE: Duration = Duration::from_millis(1);

/// Each shard's counter remembers every tool that it has met. Once the first holds this many
/// paths, about 5 MB, it does all the counting rather than be copied for every core.
const LARGEST_TO_COPY: usize = 50_000;

type Answer = Result<(), DaemonError>;

/// What is known about some calls that arrived together.
pub(crate) struct Parcel {
    /// In bytes, unpacked.
    pub size: usize,
    /// Makes it safe to send them again.
    pub key: Option<BatchKey>,
    /// The calls that the hook says it lost.
    pub dropped: u32,
    /// What the sender's clock read as it sent them.
    pub sent_at: Option<Timestamp>,
}

pub(crate) struct Intake {
    shards: Vec<Mutex<Shard>>,
    roster: Roster,
    /// The uploads that are being counted.
    counting: AtomicUsize,
    is_large: AtomicBool,
    budget: Budget,
    /// The bytes that were counted and are not committed yet.
    uncommitted: AtomicUsize,
    committer: OnceLock<Thread>,
    metrics: Arc<Metrics>,
    problems: Arc<Problems>,
}

/// Aligned so that two shards never share a cache line.
#[repr(align(128))]
struct Shard {
    counter: Counter,
    group: Group,
}

/// What one transaction commits.
#[derive(Default)]
struct Group {
    delta: Delta,
    dropped: u64,
    /// Kept apart, since each counts only if its key is new.
    batches: Vec<Batch>,
    waiting: Vec<oneshot::Sender<Answer>>,
    /// The calls in `delta` that no sender will send again.
    unanswered: u64,
    /// In bytes.
    weight: usize,
}

struct Batch {
    key: BatchKey,
    delta: Delta,
    dropped: u64,
}

impl Shard {
    /// Leaves the counter empty.
    fn settle(&mut self) {
        self.group.delta.merge(self.counter.take());
    }
}

fn new_counter(shard: usize, settings: &Arc<Settings>, roster: &Roster, budget: Budget) -> Counter {
    let paths = match shard {
        0 => budget.counted_paths(),
        _ => LARGEST_TO_COPY.min(budget.counted_paths()),
    };
    Counter::sharing(settings.clone(), roster.clone()).limited_to(paths)
}

impl Intake {
    pub(crate) fn new(
        shards: usize,
        settings: &Arc<Settings>,
        roster: Roster,
        budget: Budget,
        metrics: Arc<Metrics>,
        problems: Arc<Problems>,
    ) -> Self {
        let shard = |index| {
            let counter = new_counter(index, settings, &roster, budget);
            Mutex::new(Shard {
                counter,
                group: Group::default(),
            })
        };
        Self {
            shards: (0..shards).map(shard).collect(),
            roster,
            counting: AtomicUsize::new(0),
            is_large: AtomicBool::new(false),
            budget,
            uncommitted: AtomicUsize::new(0),
            committer: OnceLock::new(),
            metrics,
            problems,
        }
    }

    pub(crate) fn configure(&self, settings: &Arc<Settings>) {
        for (index, shard) in self.shards.iter().enumerate() {
            let mut shard = shard.lock();
            shard.settle();
            shard.counter = new_counter(index, settings, &self.roster, self.budget);
        }
    }

    /// There are more shards than threads that count, so one is nearly always free. Taking the
    /// first leaves the others empty.
    fn free_shard(&self) -> MutexGuard<'_, Shard> {
        if self.is_large.load(Ordering::Relaxed) {
            return self.shards[0].lock();
        }
        let free = self.shards.iter().find_map(Mutex::try_lock);
        free.unwrap_or_else(|| self.shards[fastrand::usize(..self.shards.len())].lock())
    }

    /// Counts a call that is committed soon, or lost if the store is away.
    pub(crate) fn observe(&self, call: &Observation) {
        if self.has_room().is_err() {
            return self.metrics.note_lost(1);
        }
        let mut shard = self.free_shard();
        match shard.counter.count(call, clock::now()) {
            Ok(()) => shard.group.unanswered += 1,
            Err(_) => self.metrics.rejected.inc(),
        }
        self.charge(&mut shard);
    }

    /// Refuses while commits lag too far behind counting.
    pub(crate) fn has_room(&self) -> Answer {
        if self.uncommitted.load(Ordering::Relaxed) <= 2 * self.budget.counts() {
            return Ok(());
        }
        self.committer.get().inspect(|committer| committer.unpark());
        let problem = "the calls that wait for the store fill their share of `max_memory`";
        Err(DaemonError::Overloaded(problem.into()))
    }

    /// Adds what the shard has just counted to what is uncommitted.
    fn charge(&self, shard: &mut Shard) {
        let weight = shard.counter.set_room(usize::MAX);
        shard.group.weight += weight;
        self.uncommitted.fetch_add(weight, Ordering::Relaxed);
    }

    /// Counts a parcel's calls at once. The future ends when they are committed.
    pub(crate) fn count<T>(
        &self,
        parcel: &Parcel,
        count: impl FnOnce(&mut Counter, Timestamp) -> T,
    ) -> (T, oneshot::Receiver<Answer>) {
        // Uploads that come one after another meet one counter, and so are sampled as in a replay.
        let is_alone = self.counting.fetch_add(1, Ordering::Relaxed) == 0;
        let mut shard = if is_alone {
            self.shards[0].lock()
        } else {
            self.free_shard()
        };
        if parcel.key.is_some() {
            shard.settle();
        }
        shard.counter.set_sent_at(parcel.sent_at);
        shard.counter.set_room(self.budget.counts());
        let counted = count(&mut shard.counter, clock::now());
        self.charge(&mut shard);
        shard.counter.set_sent_at(None);
        self.counting.fetch_sub(1, Ordering::Relaxed);
        let dropped = parcel.dropped.into();
        match parcel.key.map(|key| (key, shard.counter.take())) {
            // A batch that was refused whole may be corrected and sent under the same key.
            Some((key, delta)) if !delta.is_empty() => {
                shard.group.batches.push(Batch {
                    key,
                    delta,
                    dropped,
                });
            }
            _ => shard.group.dropped += dropped,
        }
        (counted, self.join(shard))
    }

    /// Ends when everything counted so far is committed.
    pub(crate) fn flush(&self) -> oneshot::Receiver<Answer> {
        self.join(self.free_shard())
    }

    fn join(&self, mut shard: MutexGuard<'_, Shard>) -> oneshot::Receiver<Answer> {
        let (sender, receiver) = oneshot::channel();
        shard.group.waiting.push(sender);
        let is_first = shard.group.waiting.len() == 1;
        drop(shard);
        if let Some(committer) = self.committer.get().filter(|_| is_first) {
            committer.unpark();
        }
        receiver
    }

    /// The requests that wait for the next commit.
    pub(crate) fn depth(&self) -> usize {
        let depth = |shard: &Mutex<Shard>| shard.lock().group.waiting.len();
        self.shards.iter().map(depth).sum()
    }

    /// The committer's thread. After `stop` it commits once more.
    pub(crate) fn run(&self, store: &Store, stop: &CancellationToken) {
        self.committer.get_or_init(thread::current);
        loop {
            let (started, is_last) = (Instant::now(), stop.is_cancelled());
            let crowd = self.commit(store, self.sweep());
            if is_last {
                return;
            }
            let pace = match crowd {
                1.. if store.is_shared() => SHARED_PACE,
                2.. => CROWD_PACE,
                _ => Duration::ZERO,
            };
            thread::sleep(pace.saturating_sub(started.elapsed()));
            thread::park_timeout(IDLE);
        }
    }

    fn sweep(&self) -> Group {
        let mut all = Group::default();
        for (index, shard) in self.shards.iter().enumerate() {
            let mut shard = shard.lock();
            if index == 0 {
                self.is_large
                    .store(shard.counter.size() > LARGEST_TO_COPY, Ordering::Relaxed);
            }
            shard.settle();
            // Routes that were renamed leave their old names behind.
            let settings = shard.counter.settings().clone();
            if shard.counter.tools() > 2 * settings.max_tools {
                shard.counter = new_counter(index, &settings, &self.roster, self.budget);
            }
            let group = take(&mut shard.group);
            drop(shard);
            all.delta.merge(group.delta);
            all.batches.extend(group.batches);
            all.waiting.extend(group.waiting);
            all.weight += group.weight;
            all.dropped += group.dropped;
            all.unanswered += group.unanswered;
        }
        all
    }

    /// Returns how many requests it answered.
    fn commit(&self, store: &Store, mut group: Group) -> usize {
        let result = self.recover(store).and_then(|()| {
            if group.delta.is_empty() && group.batches.is_empty() {
                return Ok(());
            }
            store.write_blocking(|db| group.write(db))
        });
        self.problems.note(Duty::Storing, &result);
        match result {
            Ok(()) => self.metrics.note_committed(&group.delta, group.dropped),
            Err(_) => self.metrics.note_lost(group.unanswered),
        }
        drop(group.delta);
        self.uncommitted.fetch_sub(group.weight, Ordering::Relaxed);
        let answer = self.availability();
        let crowd = group.waiting.len();
        for waiter in group.waiting {
            let _ = waiter.send(answer.clone());
        }
        crowd
    }

    /// After a failure nothing else may be written for a while, so the store is tested.
    fn recover(&self, store: &Store) -> Result<()> {
        if self.availability().is_err() {
            store.write_blocking(journal::add_ballast)?;
            store.write_blocking(journal::drop_ballast)?;
        }
        Ok(())
    }

    /// Refuses for as long as the latest commit has failed.
    pub(crate) fn availability(&self) -> Answer {
        let problem = self.problems.of(Duty::Storing);
        problem.map_or(Ok(()), |problem| Err(DaemonError::unavailable(problem)))
    }
}

impl Group {
    /// Afterwards `delta` and `dropped` include the batches that were new.
    fn write(&mut self, db: &mut dyn Db) -> Result<()> {
        // Daemons that claim the same keys do so in one order, and so cannot deadlock.
        let mut new = BTreeSet::new();
        for key in BTreeSet::from_iter(self.batches.iter().map(|batch| batch.key)) {
            new.extend(journal::claim(db, key, clock::now())?.then_some(key));
        }
        for batch in take(&mut self.batches)
            .into_iter()
            .filter(|it| new.remove(&it.key))
        {
            self.delta.merge(batch.delta);
            self.dropped += batch.dropped;
        }
        for row in self.delta.encode_in_rows() {
            journal::append(db, row)?;
        }
        Ok(())
    }
}
