//! The one thread that reads and counts what the proxies have passed on, so that they never wait.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use tokio::sync::oneshot;

/// Their bodies have a limit of their own.
const MOST_WAITING: usize = 32_768;
/// Work is left to gather this long, since waking the thread for each call costs more than the call.
const PAUSE: Duration = Duration::from_millis(2);

type Work = Box<dyn FnOnce() + Send>;

static WAITING: AtomicUsize = AtomicUsize::new(0);

static QUEUE: LazyLock<Sender<Work>> = LazyLock::new(|| {
    let (queue, waiting) = channel::<Work>();
    thread::spawn(move || {
        while let Ok(first) = waiting.recv() {
            for work in [first].into_iter().chain(waiting.try_iter()) {
                work();
                WAITING.fetch_sub(1, Relaxed);
            }
            thread::sleep(PAUSE);
        }
    });
    queue
});

/// Whether it should be given no more for now.
pub(super) fn is_behind() -> bool {
    WAITING.load(Relaxed) >= MOST_WAITING
}

/// `work` must not panic.
pub(super) fn hand_over(work: impl FnOnce() + Send + 'static) {
    WAITING.fetch_add(1, Relaxed);
    let _ = QUEUE.send(Box::new(work));
}

/// Ends when all that was handed over so far is done.
pub(super) async fn catch_up() {
    let (done, waiting) = oneshot::channel::<()>();
    hand_over(move || drop(done));
    let _ = waiting.await;
}
