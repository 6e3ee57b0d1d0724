//! Bounds the memory and the cores that incoming calls take.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;

use super::DaemonError;

const MIB: usize = 1 << 20;
/// A body up to this size is counted on an async thread, in well under a millisecond.
const SMALL: usize = 256 << 10;

/// What all uploads share.
pub(crate) struct Capacity {
    bytes: Arc<Semaphore>,
    limit: usize,
    cores: Semaphore,
}

impl Capacity {
    pub(crate) fn new(cores: usize, limit: usize) -> Self {
        Self {
            bytes: Arc::new(Semaphore::new(limit)),
            limit,
            cores: Semaphore::new(cores),
        }
    }

    /// Does work on `size` bytes, off the async threads if it is long.
    pub(crate) async fn work<T>(&self, size: usize, work: impl FnOnce() -> T) -> T {
        if size <= SMALL {
            return work();
        }
        let _core = self.cores.acquire().await;
        block_in_place(work)
    }
}

/// A share of the bytes in flight, taken as they arrive and given back on drop.
#[derive(Default)]
pub(crate) struct Memory(Option<OwnedSemaphorePermit>);

impl Memory {
    pub(crate) fn grow(&mut self, capacity: &Capacity, by: usize) -> Result<(), DaemonError> {
        let size = by + self.0.as_ref().map_or(0, |held| held.num_permits());
        // A tenth is kept for small bodies, so that a few huge ones shut nobody out.
        let reserve = capacity.limit / 10;
        if size > capacity.limit - reserve {
            let limit = (capacity.limit - reserve) / MIB;
            return Err(DaemonError::TooLarge(format!(
                "the body takes more than the limit of {limit} MiB that `max_memory` leaves it: send smaller batches"
            )));
        }
        let has_room = size <= SMALL || capacity.bytes.available_permits() >= by + reserve;
        let more = capacity.bytes.clone().try_acquire_many_owned(by as u32);
        let more = more.ok().filter(|_| has_room).ok_or_else(|| {
            let limit = capacity.limit / MIB;
            let problem = format!("the limit of {limit} MiB of calls in flight is reached");
            DaemonError::Overloaded(problem)
        })?;
        match &mut self.0 {
            Some(held) => held.merge(more),
            None => self.0 = Some(more),
        }
        Ok(())
    }
}
