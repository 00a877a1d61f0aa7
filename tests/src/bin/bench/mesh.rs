//! The workloads of several nodes in a full mesh over TLS, with no proxy between them.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dirmesh_tests::entry::person;
use dirmesh_tests::request;
use serde_json::Value;

use crate::corpus::{Contents, Corpus};
use crate::generator::{Limit, Pool, Request};
use crate::host::CONNECTIONS;
use crate::instance::{Instance, Product, Site};
use crate::report::{Sample, median};
use crate::turn::{Late, Turn};
use crate::writes::{Write, Writes};
use crate::{reads, usage};

const MISSED_WRITES: usize = 5000;
const HEALED_WRITES: usize = 100;
const REPAIRED_RECORDS: usize = 10;
/// The writes that can have been the last to arrive.
const WATCHED_WRITES: usize = 2 * CONNECTIONS;
/// Enough writes that the kernel's ticks of CPU time do not blur their cost.
const COST_PASSES: usize = 5;
/// Two heartbeats.
const IDLE_TIME: Duration = Duration::from_secs(2);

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
    /// Bytes and CPU per write over all nodes, and what they send and use when idle.
    Cost,
}

pub struct Mesh<'a> {
    corpus: &'a Corpus,
    nodes: Vec<Instance<'a>>,
    /// No node has started since the links were last seen to work.
    linked: bool,
}

impl<'a> Mesh<'a> {
    /// Running, with the data on every node.
    pub fn new(site: &'a Site, product: Product, size: usize, corpus: &'a Corpus) -> Result<Self> {
        // Suppliers of 389 DS that did not get their data from one another refuse to talk.
        let (contents, importers) =
            if product == Product::Ds389 { (Contents::Plain, 1) } else { (Contents::Stamped, size) };
        let mut nodes = (1..=size).map(|id| Instance::new(site, product, id, contents)).collect::<Result<Vec<_>>>()?;
        let addresses: Vec<_> = nodes.iter().map(|node| node.tls_endpoint().address).collect();
        for (node, own) in nodes.iter_mut().zip(&addresses) {
            node.set_peers(addresses.iter().copied().filter(|address| address != own).collect());
        }
        let ldif = corpus.ldif(contents)?;
        nodes[..importers].iter_mut().try_for_each(|node| node.import(&ldif).map(drop))?;
        nodes.iter_mut().try_for_each(Instance::start)?;
        nodes[importers..].iter().try_for_each(|newcomer| nodes[0].enrol(newcomer))?;
        Ok(Self { corpus, nodes, linked: false })
    }

    /// After a failure, the mesh is of no more use.
    pub fn measure(&mut self, job: Job, turn: Turn) -> Result<Sample> {
        if !self.linked {
            self.wait_until_linked(turn)?;
        }
        let sample = match job {
            Job::FirstCopy => self.first_copy(),
            Job::Latency => self.latency(turn),
            Job::Write { nodes } => self.write(nodes, turn),
            Job::CatchUp => {
                let count = MISSED_WRITES.min(self.corpus.size() / 2);
                self.catch_up(Write::Mixed, count, turn).map(|elapsed| Sample::rate(count, elapsed))
            }
            Job::Heal => self.catch_up(Write::Modify, HEALED_WRITES, turn).map(Sample::milliseconds),
            Job::Repair => self.repair(turn).map(Sample::milliseconds),
            Job::RepairTraffic => self.repair(turn).and_then(|_| Ok(Sample::of(self.traffic_once_agreed()? / 1e3))),
            Job::Cost => self.cost(turn),
        }?;
        self.wait_until_idle()?;
        Ok(sample)
    }

    /// Has each node add a user that all must show, so that no turn is charged for links coming up.
    fn wait_until_linked(&mut self, turn: Turn) -> Result<()> {
        let mut checks = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let user = person(&format!("probe-{}-{index}", turn.number));
            node.endpoint().admin()?.call(request::add(&user))?;
            checks.push(reads::whole(&user));
        }
        wait_until_shown(&self.nodes, &checks)?;
        // A write can be relayed around a link that is down, and all servers dial again within a second.
        thread::sleep(Duration::from_secs(1));
        self.linked = true;
        self.wait_until_idle()
    }

    fn pids(&self) -> Vec<u32> {
        self.nodes.iter().filter_map(|node| node.pid().ok()).collect()
    }

    fn wait_until_idle(&self) -> Result<()> {
        usage::wait_until_idle(&self.pids()).map(drop)
    }

    fn last(&mut self) -> &mut Instance<'a> {
        self.nodes.last_mut().expect("a mesh has nodes")
    }

    fn first_copy(&mut self) -> Result<Sample> {
        let users = (0..self.corpus.size()).map(|number| self.corpus.user(number));
        let groups = (0..self.corpus.group_count()).map(|number| self.corpus.group(number));
        let checks: Vec<_> = users.chain(groups).map(|entry| reads::whole(&entry)).collect();
        self.last().stop();
        self.last().wipe()?;
        Ok(Sample::rate(self.corpus.entry_count(), self.rejoin(&checks, true)?))
    }

    fn catch_up(&mut self, write: Write, count: usize, turn: Turn) -> Result<Duration> {
        let writes = Writes::new(write, self.corpus, turn);
        let checks = writes.checks(count);
        self.last().stop();
        pool(&self.nodes[..1], CONNECTIONS)?.run(&writes.requests(count), Limit::All)?.verified()?;
        wait_until_shown(&self.nodes[..self.nodes.len() - 1], &checks)?;
        self.rejoin(&checks, false)
    }

    /// The last node is put back to a copy from before its own writes, and writes again while it is alone. That
    /// moves its cookie past the writes that it lost, so only the digests can find them.
    fn repair(&mut self, turn: Turn) -> Result<Duration> {
        let writes = Writes::new(Write::Modify, self.corpus, turn);
        let (checks, last) = (writes.checks(REPAIRED_RECORDS), self.nodes.len() - 1);
        self.last().stop();
        let copy = self.last().node()?.copy_data();
        self.last().start()?;
        pool(&self.nodes[last..], 1)?.run(&writes.requests(REPAIRED_RECORDS), Limit::All)?.verified()?;
        wait_until_shown(&self.nodes, &checks)?;

        self.nodes.iter_mut().for_each(Instance::stop);
        self.last().node()?.put_back(&copy);
        usage::sync_files(&self.last().data_dir())?;
        self.last().start()?;
        self.last().endpoint().admin()?.call(request::add(&person(&format!("alone-{}", turn.number))))?;
        let lost = pool(&self.nodes[last..], 1)?.run(&checks, Limit::All)?.wrong.len();
        ensure!(lost == checks.len(), "the old copy lacks only {lost} of the writes");
        self.last().stop();
        self.nodes[..last].iter_mut().try_for_each(Instance::start)?;
        self.rejoin(&checks, false)
    }

    /// The bytes that all nodes have received from their peers, once all links are live and all digests equal.
    fn traffic_once_agreed(&mut self) -> Result<f64> {
        let start = Instant::now();
        loop {
            let status = |node: &mut Instance| Ok(node.node()?.status_json(&[]));
            let reports: Vec<Value> = self.nodes.iter_mut().map(status).collect::<Result<_>>()?;
            let links = || reports.iter().filter_map(|report| report["peers"].as_array()).flatten();
            let agreed = reports.iter().all(|report| report["digest"] == reports[0]["digest"]);
            if agreed && links().all(|link| link["state"] == "live") {
                let bytes: Option<f64> = links().map(|link| link["received_bytes"].as_f64()).sum();
                return bytes.context("a status with no `received_bytes`");
            }
            ensure!(start.elapsed() < self.nodes[0].site.deadline, Late);
        }
    }

    /// The time from starting the last node until it passes `checks`.
    fn rejoin(&mut self, checks: &[Request], is_empty: bool) -> Result<Duration> {
        self.wait_until_idle()?;
        self.linked = false;
        let (start, last) = (Instant::now(), self.nodes.len() - 1);
        self.last().start()?;
        if is_empty {
            self.nodes[0].enrol(&self.nodes[last])?;
        }
        Ok(wait_until_shown(&self.nodes[last..], checks)? - start)
    }

    fn latency(&self, turn: Turn) -> Result<Sample> {
        let writes = Writes::new(Write::Modify, self.corpus, turn);
        let mut pools = self.nodes.chunks(1).map(|node| pool(node, 1)).collect::<Result<Vec<_>>>()?;
        let (mut milliseconds, began) = (Vec::new(), Instant::now());
        while milliseconds.is_empty() || began.elapsed() < turn.time {
            let (write, check) = ([writes.request(milliseconds.len())], [writes.check(milliseconds.len())]);
            let start = Instant::now();
            pools[0].run(&write, Limit::All)?.verified()?;
            for pool in &mut pools[1..] {
                while !pool.run(&check, Limit::All)?.wrong.is_empty() {
                    ensure!(start.elapsed() < self.nodes[0].site.deadline, Late);
                }
            }
            milliseconds.push(start.elapsed().as_secs_f64() * 1e3);
        }
        Ok(Sample::of(median(milliseconds).expect("at least one write")))
    }

    fn write(&self, nodes: usize, turn: Turn) -> Result<Sample> {
        let writes = Writes::new(Write::Mixed, self.corpus, turn);
        let (requests, checks) = (writes.requests(writes.most()), writes.checks(writes.most()));
        let mut pool = pool(&self.nodes[..nodes], CONNECTIONS)?;
        let start = Instant::now();
        let done = pool.run(&requests, Limit::Within(turn.time))?.verified()?.operations;
        Ok(Sample::rate(done, wait_until_shown(&self.nodes, &checks[..done])? - start))
    }

    /// Modifies each user several times, through all nodes. Only the last few are read back before the CPU time is taken.
    fn cost(&mut self, turn: Turn) -> Result<Sample> {
        let (writes, count, pids) =
            (Writes::new(Write::Modify, self.corpus, turn), COST_PASSES * self.corpus.size(), self.pids());
        let (requests, checks) = (writes.requests(count), writes.checks(count));
        let mut pool = pool(&self.nodes, CONNECTIONS)?;
        let cpu = || usage::total_cpu_time(&pids);

        self.traffic_once_agreed()?;
        let (first_read, at_first) = (Instant::now(), self.traffic_once_agreed()?);
        let idle_from = cpu()?;
        thread::sleep(IDLE_TIME);
        let idle_cpu = (cpu()? - idle_from).div_duration_f64(IDLE_TIME);
        let (idle_time, before) = (first_read.elapsed(), self.traffic_once_agreed()?);
        let idle_bytes = (before - at_first) / idle_time.as_secs_f64();

        let busy_from = cpu()?;
        pool.run(&requests, Limit::All)?.verified()?;
        wait_until_shown(&self.nodes, &checks[checks.len() - WATCHED_WRITES..])?;
        let busy_cpu = usage::wait_until_idle(&pids)? - busy_from;
        let bytes = self.traffic_once_agreed()? - before;
        wait_until_shown(&self.nodes, &checks)?;
        Ok(Sample::of(bytes / count as f64).with_cpu(busy_cpu, count).and(idle_bytes / 1e3).and(100.0 * idle_cpu))
    }
}

fn pool(nodes: &[Instance], connections: usize) -> Result<Pool> {
    Pool::admin(&nodes.iter().map(Instance::endpoint).collect::<Vec<_>>(), connections)
}

/// Returns when all `nodes` were first seen to pass all `checks`.
///
/// Polling with every check would take the processors from the servers. So it watches the last few, which arrive
/// last, and the rest are verified once the clock has stopped. If any of those fail, the clock runs on.
fn wait_until_shown(nodes: &[Instance], checks: &[Request]) -> Result<Instant> {
    let start = Instant::now();
    let mut watched = Vec::new();
    for node in nodes.chunks(1) {
        watched.push((pool(node, 4)?, checks.iter().collect::<Vec<_>>()));
    }
    loop {
        for (pool, pending) in &mut watched {
            for _ in 0..WATCHED_WRITES {
                let Some(check) = pending.pop() else { break };
                while !pool.run(&[check], Limit::All)?.wrong.is_empty() {
                    ensure!(start.elapsed() < nodes[0].site.deadline, Late);
                    thread::sleep(Duration::from_millis(2));
                }
            }
        }
        let shown = Instant::now();
        for (pool, pending) in &mut watched {
            *pending = pool.run(pending, Limit::All)?.wrong.iter().map(|&index| pending[index]).collect();
        }
        if watched.iter().all(|(_, pending)| pending.is_empty()) {
            return Ok(shown);
        }
    }
}
