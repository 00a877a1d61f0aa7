//! What must hold once the faults have ended and the clients have stopped.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, bail, ensure};
use dirmesh_tests::{Cluster, Entry, Status};

use crate::site::NODES;
use crate::work::is_contested;

pub struct Judge {
    patience: Duration,
    /// Each node's count of repairs, and the length of its log, at the last verdict.
    before: [(u64, usize); NODES.len()],
}

pub struct Verdict {
    /// What the ledger now expects, with no doubt left.
    pub entries: Vec<Entry>,
    pub repairs: u64,
    pub conflicts: usize,
}

impl Judge {
    pub fn new(patience: Duration) -> Self {
        Self { patience, before: Default::default() }
    }

    /// The soak imports nothing and no origin dies for good, so only a node that was `restored` explains a repair.
    pub fn judge(&mut self, cluster: &mut Cluster, restored: bool) -> Result<Verdict> {
        let statuses = patiently(self.patience, "the nodes agree", || {
            cluster.assert_alive();
            calm_statuses(cluster)
        })?;
        // No second chance: nodes with one digest that call themselves live must show everything.
        let directory = cluster.agreed_directory(|entry| !is_contested(entry)).map_err(Error::msg)?;
        let mut repairs = 0;
        for ((id, status), (counted, logged)) in NODES.into_iter().zip(&statuses).zip(&mut self.before) {
            let check = cluster[id].run("check", &[]);
            ensure!(check.status.success(), "`check` fails on node {id}:\n{}{}", check.stdout, check.stderr);

            let log = cluster[id].log();
            let named: Vec<&str> = log[*logged..].lines().filter(|line| line.contains("repaired ")).collect();
            // A restore puts the count back too, and the log does not name every entry.
            let new = status.repairs.saturating_sub(*counted).max(named.len() as u64);
            ensure!(new == 0 || restored, "node {id} made {new} repairs that nothing explains:\n{}", named.join("\n"));
            (*counted, *logged) = (status.repairs, log.len());
            repairs += new;
        }
        Ok(Verdict { entries: cluster.ledger().resolve(&directory), repairs, conflicts: statuses[0].conflicts })
    }
}

/// Every link is live, no alarm is left, and all nodes have one cookie and one digest.
fn calm_statuses(cluster: &Cluster) -> Result<[Status; NODES.len()], String> {
    let statuses = NODES.map(|id| cluster[id].status());
    for status in &statuses {
        if !status.alarms.is_empty() || status.peers.iter().any(|peer| peer.state != "live") {
            return Err(format!("a node has not recovered: {status:#?}"));
        }
        if (&status.digest, &status.cookie) != (&statuses[0].digest, &statuses[0].cookie) {
            return Err(format!("two nodes differ: {:#?}", [&statuses[0], status]));
        }
    }
    Ok(statuses)
}

/// Like the tests' `wait_for`, but for as long as the user allows.
pub fn patiently<T>(patience: Duration, what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(why) if start.elapsed() > patience => bail!("gave up waiting until {what}: {why}"),
            Err(_) => thread::sleep(Duration::from_millis(300)),
        }
    }
}
