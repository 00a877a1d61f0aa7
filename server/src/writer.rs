//! How the tasks of a node take turns to write, and share a sync.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use storage::{Store, Ticket, Transaction};
use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use crate::clock;
use crate::metrics::Metrics;

/// The longest that a sync waits for the writes that are queued.
const GATHERING: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Writer {
    /// Writers queue here, where waiting blocks no thread, rather than at the store's own lock.
    writing: Mutex<()>,
    syncing: Mutex<()>,
    long_writes: AtomicU64,
    commits: watch::Sender<()>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Length {
    Short,
    /// Must not hold up the other tasks of its thread.
    Long,
}

impl Writer {
    /// Keeps all writes out.
    pub async fn turn(&self) -> MutexGuard<'_, ()> {
        self.writing.lock().await
    }

    pub async fn write<T>(
        &self,
        store: &Store,
        metrics: &Metrics,
        length: Length,
        work: impl FnOnce(&Transaction<'_>) -> storage::Result<T>,
    ) -> storage::Result<T> {
        let (turn, long) = (self.turn().await, length == Length::Long);
        let pause = store.pause();
        if !pause.is_zero() {
            sleep(pause).await;
        }
        let write = || store.write(clock::unix_micros(), work);
        let (outcome, ticket) = if long || store.is_congested() { block_in_place(write) } else { write() };
        drop(turn);
        self.long_writes.fetch_add(long.into(), Ordering::Relaxed);
        self.make_durable(store, metrics, ticket).await?;
        outcome
    }

    /// Whoever comes first syncs for all.
    async fn make_durable(&self, store: &Store, metrics: &Metrics, ticket: Ticket) -> storage::Result<()> {
        if !store.is_durable(ticket) {
            let _turn = self.syncing.lock().await;
            if !store.is_durable(ticket) {
                // A sync costs the CPU of two writes, so those that are already queued go first, and share it.
                drop(timeout(GATHERING, self.turn()).await);
                let began = Instant::now();
                wake_another_worker();
                store.sync()?;
                metrics.count_sync(began.elapsed());
            }
        }
        self.commits.send_replace(());
        Ok(())
    }

    pub fn long_writes(&self) -> u64 {
        self.long_writes.load(Ordering::Relaxed)
    }

    pub fn commits(&self) -> watch::Receiver<()> {
        self.commits.subscribe()
    }
}

/// Lets this worker block for a moment while another watches the sockets and takes over its queue. `block_in_place`
/// would do too, but then the result waits for one more thread to wake. Tokio keeps the last task spawned for the worker
/// itself, and calls for help only for the one before it.
fn wake_another_worker() {
    for _ in 0..2 {
        tokio::spawn(async {});
    }
}
