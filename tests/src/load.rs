//! Clients that keep writing in the background, whatever happens to their nodes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::code::{NO_SUCH_OBJECT, SUCCESS, UNAVAILABLE};
use crate::entry::{person, person_dn};
use crate::{Client, Ledger, Write, wait_until};

/// Keeps the entries of all workers apart, so that no two writes conflict.
static WORKERS: AtomicUsize = AtomicUsize::new(0);

pub struct Load {
    stopping: Arc<AtomicBool>,
    workers: Vec<Handle>,
}

struct Handle {
    node: usize,
    acknowledged: Arc<AtomicUsize>,
    thread: JoinHandle<()>,
}

impl Load {
    /// One worker for each pair of node id and URL.
    pub fn start(targets: Vec<(usize, String)>, ledger: &Ledger) -> Self {
        Self::spawn(targets, ledger, false)
    }

    /// The same for nodes that must stay up: a lost connection or any refusal fails the test.
    pub fn flawless(targets: Vec<(usize, String)>, ledger: &Ledger) -> Self {
        Self::spawn(targets, ledger, true)
    }

    fn spawn(targets: Vec<(usize, String)>, ledger: &Ledger, flawless: bool) -> Self {
        let stopping = Arc::new(AtomicBool::new(false));
        // Bounds the total rate, so that ten unoptimised nodes on two cores still send their heartbeats.
        let pause = Duration::from_millis(2) * targets.len() as u32;
        let start = |(node, url)| {
            let acknowledged = Arc::new(AtomicUsize::new(0));
            let worker = Worker {
                url,
                pause,
                flawless,
                ledger: ledger.clone(),
                stopping: stopping.clone(),
                acknowledged: acknowledged.clone(),
            };
            Handle { node, acknowledged, thread: thread::spawn(move || worker.run()) }
        };
        let workers = targets.into_iter().map(start).collect();
        Self { stopping, workers }
    }

    /// Returns once each worker at these nodes has had `count` more writes acknowledged.
    #[track_caller]
    pub fn wait_for_writes(&self, nodes: &[usize], count: usize) {
        let workers = self.workers.iter().filter(|worker| nodes.contains(&worker.node));
        let goals: Vec<_> = workers.map(|worker| (worker, worker.acknowledged.load(Relaxed) + count)).collect();
        assert!(!goals.is_empty(), "nothing writes to the nodes {nodes:?}");
        for (worker, goal) in goals {
            wait_until(&format!("node {} acknowledges {count} more writes", worker.node), || {
                assert!(!worker.thread.is_finished(), "the worker at node {} failed", worker.node);
                worker.acknowledged.load(Relaxed) >= goal
            });
        }
    }

    #[track_caller]
    pub fn stop(mut self) {
        self.stopping.store(true, Relaxed);
        for worker in self.workers.drain(..) {
            assert!(worker.thread.join().is_ok(), "the worker at node {} failed", worker.node);
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stopping.store(true, Relaxed);
    }
}

struct Worker {
    url: String,
    pause: Duration,
    flawless: bool,
    ledger: Ledger,
    stopping: Arc<AtomicBool>,
    acknowledged: Arc<AtomicUsize>,
}

impl Worker {
    fn run(self) {
        let name = WORKERS.fetch_add(1, Relaxed);
        let mut connection = None;
        for number in (0..).take_while(|_| !self.stopping.load(Relaxed)) {
            thread::sleep(self.pause);
            assert!(!self.flawless || number == 0 || connection.is_some(), "{} failed its client", self.url);
            let Some(mut client) = connection.take().or_else(|| Client::try_admin(&self.url).ok()) else { continue };
            // After a doubtful write the entry is left alone, since the next one could fail for either reason.
            if life_of(&format!("load{name}-{number}"), number).iter().all(|write| self.write(&mut client, write)) {
                connection = Some(client);
            }
        }
    }

    fn write(&self, client: &mut Client, write: &Write) -> bool {
        let answer = self.ledger.write(client, write);
        let succeeded = answer.as_ref().is_ok_and(|outcome| *outcome == SUCCESS);
        assert!(succeeded || !self.flawless, "{write:?} at {}: {answer:?}", self.url);
        let Ok(outcome) = answer else { return false };
        let node_is_empty = outcome == NO_SUCH_OBJECT && self.acknowledged.load(Relaxed) == 0;
        if node_is_empty || outcome == UNAVAILABLE {
            return false;
        }
        assert_eq!(outcome, SUCCESS, "{write:?} at {}", self.url);
        self.acknowledged.fetch_add(1, Relaxed);
        thread::sleep(self.pause);
        true
    }
}

/// An add, and in turn nothing more, a modify, a rename, or a modify and a delete.
fn life_of(uid: &str, number: usize) -> Vec<Write> {
    let dn = person_dn(uid);
    let add = Write::Add(person(uid).with("description", "new"));
    let modify = Write::Replace { dn: dn.clone(), name: "description".into(), value: "changed".into() };
    match number % 4 {
        0 => vec![add],
        1 => vec![add, modify],
        2 => vec![add, Write::Rename { dn, rdn: format!("uid={uid}-renamed") }],
        _ => vec![add, modify, Write::Delete { dn }],
    }
}
