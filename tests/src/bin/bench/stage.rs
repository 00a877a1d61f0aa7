//! The nodes that one server has running. They are set up by the first workload that needs them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};
use dirmesh_tests::simulator::Topology;

use crate::corpus::{Contents, Corpus};
use crate::data::{Directory, MIN_USERS};
use crate::host::Host;
use crate::instance::{Product, Site};
use crate::mesh::{self, Mesh};
use crate::report::Sample;
use crate::tools::{self, Tool};
use crate::turn::Turn;
use crate::{simulated, single};

const FEW_USERS: usize = 1000;

#[derive(Clone, Copy)]
pub enum Job {
    Single(Contents, single::Job),
    /// On this many nodes.
    Mesh(usize, Users, mesh::Job),
    Simulated(usize, Topology),
    Tool(Tool),
}

impl Job {
    pub fn shares_nodes_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Single(ours, _), Self::Single(theirs, _)) => ours == theirs,
            (Self::Mesh(nodes, users, _), Self::Mesh(other_nodes, other_users, _)) => {
                (nodes, users) == (other_nodes, other_users)
            }
            _ => false,
        }
    }
}

/// How many of `--users` a node holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Users {
    All,
    Tenth,
    Few,
}

/// A corpus for each of [`Users`].
pub struct Corpora([Corpus; 3]);

impl Corpora {
    pub fn new(users: usize, seed: u64, site: &Site) -> Self {
        let sizes = [users, (users / 10).max(MIN_USERS), users.min(FEW_USERS)];
        Self(sizes.map(|size| Corpus::new(Directory::new(size, seed), &site.folder)))
    }

    pub fn of(&self, users: Users) -> &Corpus {
        &self.0[users as usize]
    }
}

pub struct Stage<'a> {
    pub product: Product,
    site: &'a Site,
    corpora: &'a Corpora,
    host: Option<Host<'a>>,
    mesh: Option<Mesh<'a>>,
}

impl<'a> Stage<'a> {
    pub fn new(product: Product, site: &'a Site, corpora: &'a Corpora) -> Self {
        Self { product, site, corpora, host: None, mesh: None }
    }

    /// Ends the nodes, and frees their disk.
    pub fn clear(&mut self) {
        (self.host, self.mesh) = (None, None);
    }

    /// The harness panics when a node dies or hangs. That fails one workload, and the next gets new nodes.
    pub fn measure(&mut self, job: Job, turn: Turn) -> Result<Sample> {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.attempt(job, turn)));
        outcome.unwrap_or_else(|_| Err(anyhow!("the harness gave up, for the reason above")))
    }

    /// Nodes are held here meanwhile, so that a panic drops them and they print their logs.
    fn attempt(&mut self, job: Job, turn: Turn) -> Result<Sample> {
        let Self { product, site, corpora, .. } = *self;
        match job {
            Job::Single(contents, job) => {
                let new = || Host::new(site, product, corpora.of(Users::All), contents);
                let mut host = self.host.take().map_or_else(new, Ok)?;
                let sample = single::measure(&mut host, job, turn);
                // A move that failed half way has left the users where no other workload looks.
                self.host = (sample.is_ok() || !matches!(job, single::Job::MoveSubtree)).then_some(host);
                sample
            }
            Job::Mesh(nodes, users, job) => {
                let mut mesh =
                    self.mesh.take().map_or_else(|| Mesh::new(site, product, nodes, corpora.of(users)), Ok)?;
                let sample = mesh.measure(job, turn)?;
                self.mesh = Some(mesh);
                Ok(sample)
            }
            Job::Simulated(nodes, topology) => simulated::measure(nodes, topology),
            Job::Tool(tool) => tools::measure(site, tool),
        }
    }
}
