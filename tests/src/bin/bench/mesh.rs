//! The workloads of several nodes in a full mesh over TLS, with no proxy between them.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{error, fmt, thread};

use anyhow::{Context, Result, ensure};
use dirmesh_tests::entry::person;
use dirmesh_tests::{Authority, Node, Server};
use serde_json::Value;

use crate::data::Directory;
use crate::generator::{Limit, Pool, Request};
use crate::report::{Sample, median};
use crate::writes::{Write, Writes};
use crate::{Turn, reads, single, usage};

const CONNECTIONS: usize = 32;
const MISSED_WRITES: usize = 5000;
const HEALED_WRITES: usize = 100;
const REPAIRED_RECORDS: usize = 10;

#[derive(Clone, Copy)]
pub enum Job {
    /// An empty third node, from its start until it holds everything.
    FirstCopy,
    /// One write, until both other nodes show it.
    Latency,
    /// Adds and modifies sent to this many nodes, until all three show them.
    Write { nodes: usize },
    /// A node that missed writes, from its start until it has them.
    CatchUp,
    /// The same for a few writes, as a time.
    Heal,
    /// A node that lacks records which its cookie covers, from its start until it has them.
    Repair,
    /// What all nodes receive from their peers during a repair.
    RepairTraffic,
}

/// A node still lacked something at the deadline.
#[derive(Debug)]
pub struct Behind;

impl error::Error for Behind {}

impl fmt::Display for Behind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("did not converge before the deadline")
    }
}

pub struct Mesh<'a> {
    server: Server,
    size: usize,
    directory: &'a Directory,
    parent: &'a Path,
    /// None until first needed, and again after a failure.
    nodes: Vec<Node>,
    /// No node has started since the links were last seen to work.
    linked: bool,
    probes: usize,
}

impl<'a> Mesh<'a> {
    pub fn new(server: Server, size: usize, directory: &'a Directory, parent: &'a Path) -> Self {
        Self { server, size, directory, parent, nodes: Vec::new(), linked: false, probes: 0 }
    }

    pub fn measure(&mut self, job: Job, turn: Turn) -> Result<Sample> {
        let sample = self.try_measure(job, turn);
        if sample.is_err() {
            self.nodes.clear();
        }
        sample
    }

    fn try_measure(&mut self, job: Job, turn: Turn) -> Result<Sample> {
        if self.nodes.is_empty() {
            self.start()?;
        }
        if !self.linked {
            self.wait_until_linked(turn)?;
        }
        let sample = match job {
            Job::FirstCopy => self.first_copy(turn),
            Job::Latency => self.latency(turn),
            Job::Write { nodes } => self.write(nodes, turn),
            Job::CatchUp => {
                let count = MISSED_WRITES.min(self.directory.size() / 2);
                self.catch_up(Write::Mixed, count, turn).map(|elapsed| Sample::rate(count, elapsed))
            }
            Job::Heal => self.catch_up(Write::Modify, HEALED_WRITES, turn).map(Sample::milliseconds),
            Job::Repair => self.repair(turn).map(Sample::milliseconds),
            Job::RepairTraffic => self.repair(turn).and_then(|_| self.traffic_until_agreed(turn)),
        }?;
        self.wait_until_idle()?;
        Ok(sample)
    }

    fn start(&mut self) -> Result<()> {
        self.linked = false;
        let authority = Authority::generate();
        self.nodes = (1..=self.size).map(|id| Node::new(self.server, id, &authority, self.parent)).collect();
        let urls: Vec<String> = self.nodes.iter().map(Node::tls_url).collect();
        for node in &mut self.nodes {
            let others = urls.iter().filter(|url| **url != node.tls_url()).cloned().collect();
            node.configure(|settings| settings.peers = others);
            single::import(node, &self.directory.ldif_with_stamps()?)?;
            usage::prepare_page_cache(node)?;
        }
        self.nodes.iter_mut().for_each(Node::spawn);
        self.nodes.iter_mut().for_each(Node::wait_until_serving);
        Ok(())
    }

    /// Has each node add a user that all must show, so that no turn is charged for links coming up.
    fn wait_until_linked(&mut self, turn: Turn) -> Result<()> {
        for index in 0..self.nodes.len() {
            self.probes += 1;
            let user = person(&format!("probe-{}", self.probes));
            self.nodes[index].admin().add_all(std::slice::from_ref(&user));
            wait_until_shown(&self.nodes, &[reads::whole(&user)], turn)?;
        }
        // A write can be relayed around a link that is down, and both servers dial again within a second.
        thread::sleep(Duration::from_secs(1));
        self.linked = true;
        self.wait_until_idle()
    }

    fn wait_until_idle(&self) -> Result<()> {
        let pids: Vec<u32> = self.nodes.iter().filter(|node| node.is_started()).map(Node::pid).collect();
        usage::wait_until_idle(&pids).map(drop)
    }

    fn first_copy(&mut self, turn: Turn) -> Result<Sample> {
        let groups = self.directory.groups();
        let checks: Vec<_> = self.directory.users().iter().chain(&groups).map(reads::whole).collect();
        self.nodes[self.size - 1].stop();
        self.nodes[self.size - 1].wipe_data();
        Ok(Sample::rate(self.directory.entry_count(), self.rejoin(&checks, turn)?))
    }

    fn catch_up(&mut self, write: Write, count: usize, turn: Turn) -> Result<Duration> {
        let writes = Writes::new(write, count, self.directory, turn);
        self.nodes[self.size - 1].stop();
        Pool::admin(&[self.nodes[0].address()], CONNECTIONS)?.run(&writes.requests, Limit::All)?.verified()?;
        wait_until_shown(&self.nodes[..self.size - 1], writes.checks(count), turn)?;
        self.rejoin(writes.checks(count), turn)
    }

    /// The last node is put back to a copy from before its own writes, and writes again while it is alone. That
    /// moves its cookie past the writes that it lost, so only the digests can find them.
    fn repair(&mut self, turn: Turn) -> Result<Duration> {
        let writes = Writes::new(Write::Modify, REPAIRED_RECORDS, self.directory, turn);
        let checks = writes.checks(REPAIRED_RECORDS);
        let last = self.size - 1;
        self.nodes[last].stop();
        let copy = self.nodes[last].copy_data();
        self.nodes[last].start();
        Pool::admin(&[self.nodes[last].address()], 1)?.run(&writes.requests, Limit::All)?.verified()?;
        wait_until_shown(&self.nodes, checks, turn)?;

        self.nodes.iter_mut().for_each(Node::stop);
        self.nodes[last].put_back(&copy);
        usage::sync_files(&self.nodes[last].data_dir())?;
        self.nodes[last].start();
        self.nodes[last].admin().add_all(&[person(&format!("alone-{}", turn.number))]);
        let lost = Pool::admin(&[self.nodes[last].address()], 1)?.run(checks, Limit::All)?.wrong.len();
        ensure!(lost == checks.len(), "the old copy lacks only {lost} of the writes");
        self.nodes[last].stop();
        self.nodes[..last].iter_mut().for_each(Node::start);
        self.rejoin(checks, turn)
    }

    /// Since the nodes started, up to when all links are live and all digests equal.
    fn traffic_until_agreed(&self, turn: Turn) -> Result<Sample> {
        let start = Instant::now();
        loop {
            let status = |node: &Node| serde_json::from_str(&node.run("status", &["--json"]).success());
            let reports: Vec<Value> = self.nodes.iter().map(status).collect::<Result<_, _>>()?;
            let links = || reports.iter().filter_map(|report| report["peers"].as_array()).flatten();
            let agreed = reports.iter().all(|report| report["digest"] == reports[0]["digest"]);
            if agreed && links().all(|link| link["state"] == "live") {
                let bytes: Option<u64> = links().map(|link| link["received_bytes"].as_u64()).sum();
                return Ok(Sample::of(bytes.context("a status with no `received_bytes`")? as f64 / 1e3));
            }
            ensure!(start.elapsed() < turn.deadline, Behind);
        }
    }

    /// The time from starting the last node until it passes `checks`.
    fn rejoin(&mut self, checks: &[Request], turn: Turn) -> Result<Duration> {
        self.wait_until_idle()?;
        self.linked = false;
        let start = Instant::now();
        self.nodes[self.size - 1].start();
        Ok(wait_until_shown(&self.nodes[self.size - 1..], checks, turn)? - start)
    }

    fn latency(&self, turn: Turn) -> Result<Sample> {
        let writes = Writes::new(Write::Modify, self.directory.size(), self.directory, turn);
        let mut pools = self.nodes.iter().map(|node| Pool::admin(&[node.address()], 1)).collect::<Result<Vec<_>>>()?;
        let mut milliseconds = Vec::new();
        let began = Instant::now();
        for (write, check) in writes.pairs() {
            let start = Instant::now();
            pools[0].run(&[write], Limit::All)?.verified()?;
            for pool in &mut pools[1..] {
                while !pool.run(&[check], Limit::All)?.wrong.is_empty() {
                    ensure!(start.elapsed() < turn.deadline, Behind);
                }
            }
            milliseconds.push(start.elapsed().as_secs_f64() * 1e3);
            if began.elapsed() > turn.time {
                break;
            }
        }
        Ok(Sample::of(median(milliseconds).expect("at least one write")))
    }

    fn write(&self, nodes: usize, turn: Turn) -> Result<Sample> {
        let writes = Writes::new(Write::Mixed, 2 * self.directory.size(), self.directory, turn);
        let addresses: Vec<_> = self.nodes[..nodes].iter().map(Node::address).collect();
        let mut pool = Pool::admin(&addresses, CONNECTIONS)?;
        let start = Instant::now();
        let done = pool.run(&writes.requests, Limit::Within(turn.time))?.verified()?.operations;
        Ok(Sample::rate(done, wait_until_shown(&self.nodes, writes.checks(done), turn)? - start))
    }
}

/// Returns when all `nodes` were first seen to pass all `checks`.
///
/// Polling with every check would take the processors from the servers. So it watches the last few, which arrive
/// last, and the rest are verified once the clock has stopped. If any of those fail, the clock runs on.
fn wait_until_shown(nodes: &[Node], checks: &[Request], turn: Turn) -> Result<Instant> {
    let start = Instant::now();
    let mut watched = Vec::new();
    for node in nodes {
        watched.push((Pool::admin(&[node.address()], 4)?, checks.iter().collect::<Vec<_>>()));
    }
    loop {
        for (pool, pending) in &mut watched {
            for _ in 0..2 * CONNECTIONS {
                let Some(check) = pending.pop() else { break };
                while !pool.run(&[check], Limit::All)?.wrong.is_empty() {
                    ensure!(start.elapsed() < turn.deadline, Behind);
                    thread::sleep(Duration::from_millis(2));
                }
            }
        }
        let shown = Instant::now();
        for (pool, pending) in &mut watched {
            *pending = pool.run(pending, Limit::All)?.wrong.iter().map(|(index, _)| pending[*index]).collect();
        }
        if watched.iter().all(|(_, pending)| pending.is_empty()) {
            return Ok(shown);
        }
    }
}
