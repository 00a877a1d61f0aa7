//! What all the tasks of a running node share. It knows none of those tasks.

mod gate;
mod peers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use replication::Uuid;
use storage::{Store, Transaction};
use tokio::sync::watch;
use tokio::task::block_in_place;

use self::gate::Gate;
pub use self::gate::{Pass, Refusal};
pub use self::peers::PeerReport;
use self::peers::Peers;
use crate::audit;
use crate::config::PeerUrl;
use crate::metrics::Metrics;
use crate::password::Pool;
use crate::policy::Failures;
use crate::setup::Setup;
use crate::writer::{Length, Writer};

/// Slow password checks that may wait for a thread before more are answered with `busy`.
const MAX_WAITING_HASHES: usize = 1024;

pub struct Node {
    pub store: Store,
    pub passwords: Pool,
    pub failures: Failures,
    pub peers: Peers,
    pub metrics: Metrics,
    pub gate: Gate,
    pub audit: Arc<audit::Log>,
    /// Random, and new at each start.
    pub instance: Uuid,
    setup: watch::Sender<Arc<Setup>>,
    started: Instant,
    writer: Writer,
    is_stopping: AtomicBool,
    stop: watch::Sender<bool>,
}

impl Node {
    pub fn open(setup: Setup) -> storage::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            store: Store::open(&setup.config.data_dir, setup.store.clone())?,
            // Half the cores at most, so that a flood of binds leaves room for searches.
            passwords: Pool::new(cores.div_ceil(2), MAX_WAITING_HASHES),
            failures: Failures::default(),
            peers: Peers::default(),
            metrics: Metrics::default(),
            gate: Gate::open(),
            audit: Arc::default(),
            instance: Uuid::new_v4(),
            setup: watch::Sender::new(Arc::new(setup)),
            started: Instant::now(),
            writer: Writer::default(),
            is_stopping: AtomicBool::new(false),
            stop: watch::Sender::default(),
        })
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.borrow().clone()
    }

    /// Changes at each reload.
    pub fn setups(&self) -> watch::Receiver<Arc<Setup>> {
        self.setup.subscribe()
    }

    /// Applies new settings to the store, and to every request from now on.
    pub async fn reconfigure(&self, setup: Setup) -> storage::Result<()> {
        let _turn = self.writer.turn().await;
        block_in_place(|| self.store.reconfigure(setup.store.clone()))?;
        self.setup.send_replace(Arc::new(setup));
        Ok(())
    }

    /// The list of peers may include the node itself.
    pub fn other_nodes(&self) -> Vec<(PeerUrl, PeerReport)> {
        let mut peers = self.peers.reports();
        peers.retain(|(_, report)| report.status.identity.as_ref().is_none_or(|peer| peer.instance != self.instance));
        peers
    }

    /// By a clock that never steps.
    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// Runs a short write on the caller's task, and returns once it is durable. A refusal waits too, since it may rest
    /// on an earlier write that is not durable yet.
    pub async fn write<T>(&self, work: impl FnOnce(&Transaction<'_>) -> storage::Result<T>) -> storage::Result<T> {
        self.writer.write(&self.store, &self.metrics, Length::Short, work).await
    }

    /// The same for a write that may take long, which then must not hold up the other tasks of its thread.
    pub async fn write_long<T>(&self, work: impl FnOnce(&Transaction<'_>) -> storage::Result<T>) -> storage::Result<T> {
        self.writer.write(&self.store, &self.metrics, Length::Long, work).await
    }

    /// How many writes may have been long. What they wrote may take long to read too.
    pub fn long_writes(&self) -> u64 {
        self.writer.long_writes()
    }

    /// Changes after each write has become durable.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.writer.commits()
    }

    /// Resolves once the node has been told to stop.
    pub async fn stopping(&self) {
        // The sender lives as long as `self`, so this cannot fail.
        let _ = self.stop.subscribe().wait_for(|&stop| stop).await;
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Acquire)
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Release);
        self.stop.send_replace(true);
    }
}
