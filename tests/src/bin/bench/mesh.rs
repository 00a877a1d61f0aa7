//! The workloads of three nodes in a full mesh over TLS, with no proxy between them.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{error, fmt, thread};

use anyhow::{Result, ensure};
use dirmesh_tests::entry::person;
use dirmesh_tests::{Authority, Node, Server};

use crate::data::Directory;
use crate::generator::{Limit, Pool, Request};
use crate::report::{Sample, median};
use crate::writes::{Write, Writes};
use crate::{Turn, reads, single, usage};

const CONNECTIONS: usize = 32;
const MISSED_WRITES: usize = 5000;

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
    directory: &'a Directory,
    parent: &'a Path,
    /// None until first needed, and again after a failure.
    nodes: Vec<Node>,
    /// No node has started since the links were last seen to work.
    linked: bool,
    probes: usize,
}

impl<'a> Mesh<'a> {
    pub fn new(server: Server, directory: &'a Directory, parent: &'a Path) -> Self {
        Self { server, directory, parent, nodes: Vec::new(), linked: false, probes: 0 }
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
            Job::CatchUp => self.catch_up(turn),
        }?;
        self.wait_until_idle()?;
        Ok(sample)
    }

    fn start(&mut self) -> Result<()> {
        self.linked = false;
        let authority = Authority::generate();
        self.nodes = (1..=3).map(|id| Node::new(self.server, id, &authority, self.parent)).collect();
        let urls: Vec<String> = self.nodes.iter().map(Node::tls_url).collect();
        for node in &mut self.nodes {
            let others = urls.iter().filter(|url| **url != node.tls_url()).cloned().collect();
            node.configure(|settings| settings.peers = others);
            single::import(node, self.directory.ldif_with_stamps()?)?;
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
        self.nodes[2].stop();
        self.nodes[2].wipe_data();
        Ok(Sample::rate(self.directory.entry_count(), self.rejoin(&checks, turn)?))
    }

    fn catch_up(&mut self, turn: Turn) -> Result<Sample> {
        let count = MISSED_WRITES.min(self.directory.size() / 2);
        let writes = Writes::new(Write::Mixed, count, self.directory, turn);
        self.nodes[2].stop();
        Pool::admin(&[self.nodes[0].address()], CONNECTIONS)?.run(&writes.requests, Limit::All)?.verified()?;
        wait_until_shown(&self.nodes[..2], writes.checks(count), turn)?;
        Ok(Sample::rate(count, self.rejoin(writes.checks(count), turn)?))
    }

    /// The time from starting the third node until it passes `checks`.
    fn rejoin(&mut self, checks: &[Request], turn: Turn) -> Result<Duration> {
        self.wait_until_idle()?;
        self.linked = false;
        let start = Instant::now();
        self.nodes[2].start();
        Ok(wait_until_shown(&self.nodes[2..], checks, turn)? - start)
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
