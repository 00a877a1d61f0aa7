//! A node's tasks, from its start to its stop.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::{JoinSet, block_in_place};

use crate::control::{self, ReloadRequests};
use crate::listen::Listeners;
use crate::node::Node;
use crate::setup::Setup;
use crate::{audit, chores, follow, http, logging, peer, task};

/// How long operations in flight get to finish.
pub const DRAIN: Duration = Duration::from_secs(3);

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub struct Daemon {
    pub node: Arc<Node>,
    listeners: Listeners,
    http: http::Listener,
    reload_requests: ReloadRequests,
    _tasks: JoinSet<()>,
}

/// With one worker, a sync would stop all reads.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
    tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()
}

/// Waits for the tasks that are ending. The runtime is never shut down: a task that is still inside `block_in_place`
/// would go on to use its timers, and panic.
pub fn leave(runtime: tokio::runtime::Runtime) {
    let metrics = runtime.metrics();
    let emptied = async {
        while metrics.num_alive_tasks() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    // Whatever is left ends with the process.
    let _ = runtime.block_on(async { tokio::time::timeout(DRAIN, emptied).await });
    std::mem::forget(runtime);
}

impl Daemon {
    /// Returns once clients can connect.
    pub async fn start(setup: Setup) -> Result<Self> {
        let data_dir = setup.config.data_dir.clone();
        let node = block_in_place(|| Node::open(setup))
            .map_err(|error| format!("cannot open {}: {error}", data_dir.display()))?;
        node.audit.switch_to(audit::Sink::open(&node.setup().config)?);
        let (node, mut listeners) = (Arc::new(node), Listeners::default());
        let bound = listeners.bind(&node.setup().config.listen).await?;
        let mut http = http::Listener::default();
        let http_bound = http.bind(&node.setup().config).await?;

        let (reloads, reload_requests) = mpsc::channel(1);
        let mut tasks = JoinSet::new();
        tasks.spawn(control::listen(node.clone(), reloads).await?);
        tasks.spawn(lasting("the watch for alarms", &node, chores::log_alarms));
        tasks.spawn(lasting("the emptying of the recycle bin", &node, chores::empty_bin));
        tasks.spawn(lasting("the check of groups", &node, chores::acquit_suspects));
        tracing::info!("server {} serves {}", node.setup().store.server, node.setup().store.suffix);
        follow::prepare(&node).await;
        peer::follow_setup(&node);
        tasks.spawn(lasting("the link to the provider", &node, follow::run));
        http.serve(&node, http_bound);
        listeners.serve(&node, bound);
        Ok(Self { node, listeners, http, reload_requests, _tasks: tasks })
    }

    /// Serves until [`Node::stop`], reloading at each `hangup` and when a command asks.
    pub async fn run(mut self, mut hangup: impl AsyncFnMut()) {
        loop {
            let asker = tokio::select! {
                biased;
                () = self.node.stopping() => break,
                () = hangup() => None,
                Some(asker) = self.reload_requests.recv() => Some(asker),
            };
            let outcome = self.reload().await.map_err(|error| format!("nothing was reloaded: {error}"));
            match &outcome {
                Ok(()) => tracing::info!("reloaded the config"),
                Err(error) => tracing::error!("{error}"),
            }
            if let Some(asker) = asker {
                // The command may have gone.
                let _ = asker.send(outcome);
            }
        }
        tracing::info!("stopping");
        drop(self.http);
        self.node.peers.drop_all();
        self.listeners.drain(DRAIN).await;
        // What is not in LMDB is still in the log, so a failure here loses nothing.
        if let Err(error) = block_in_place(|| self.node.store.close()) {
            tracing::warn!("the next start will replay the log: {error}");
        }
    }

    /// All of the file takes effect, or none.
    async fn reload(&mut self) -> Result<()> {
        let old = self.node.setup();
        let mut new = block_in_place(|| Setup::load(old.config.file()))?;
        new.carry_over(&old);
        let (before, after) = (old.timing(), new.timing());
        let fixed = [
            ("server_id", old.config.server_id == new.config.server_id),
            ("suffix", old.store.suffix == new.store.suffix),
            ("data_dir", old.config.data_dir == new.config.data_dir),
            ("replication.heartbeat", before.heartbeat == after.heartbeat),
            ("replication.timeout", before.timeout == after.timeout),
            ("replication.compare_every", before.compare_every == after.compare_every),
        ];
        if let Some((key, _)) = fixed.iter().find(|(_, same)| !same) {
            return Err(
                format!("`{key}` cannot change while the node runs; change it back, or restart the node").into()
            );
        }
        let bound = self.listeners.bind(&new.config.listen).await?;
        let http_bound = self.http.bind(&new.config).await?;
        let audit_sink = audit::Sink::open(&new.config)?;
        self.node.reconfigure(new).await?;
        self.node.audit.switch_to(audit_sink);
        self.http.serve(&self.node, http_bound);
        self.listeners.serve(&self.node, bound);
        peer::follow_setup(&self.node);
        logging::follow(&self.node.setup().config);
        Ok(())
    }
}

fn lasting<F>(name: &str, node: &Arc<Node>, run: fn(Arc<Node>) -> F) -> impl Future<Output = ()> + use<F>
where
    F: Future<Output = ()> + Send + 'static,
{
    let node = node.clone();
    task::keep_running(name.into(), move || run(node.clone()))
}
