//! One server's single node, which is loaded once, when a workload first needs it, and then serves them all.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use dirmesh_tests::SUFFIX;
use dirmesh_tests::request::{self, Change};

use crate::channel::{Channel, Endpoint};
use crate::corpus::{Contents, Corpus};
use crate::generator::{Limit, Pool, Request, Run};
use crate::instance::{Instance, Product, Site};
use crate::reads::{self, Read};
use crate::report::Sample;
use crate::turn::Late;
use crate::usage::{self, Peak};
use crate::wide::Wide;
use crate::{ds389, rules};

pub const CONNECTIONS: usize = 32;

/// What a node is restarted with, for the few workloads that need more than its defaults.
#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    Default,
    /// Ten access rules.
    Rules,
    /// Serves peers and RFC 4533 clients.
    Provider,
}

pub struct Host<'a> {
    pub instance: Instance<'a>,
    pub corpus: &'a Corpus,
    /// Whether users have been added, renamed or deleted since the import.
    pub changed: bool,
    pub peak: Peak,
    contents: Contents,
    setup: Setup,
    /// One that failed is not tried again.
    import: Option<Result<Sample>>,
}

impl<'a> Host<'a> {
    pub fn new(site: &'a Site, product: Product, corpus: &'a Corpus, contents: Contents) -> Result<Self> {
        let instance = Instance::new(site, product, 1, contents)?;
        Ok(Self { instance, corpus, changed: false, peak: Peak::new(), contents, setup: Setup::Default, import: None })
    }

    /// The rate of the import, and its peak memory.
    pub fn load(&mut self) -> Result<Sample> {
        let import = self.import.get_or_insert_with(|| {
            let finished = self.instance.import(&self.corpus.ldif(self.contents)?)?;
            let sample = Sample::rate(self.corpus.entry_count(), finished.elapsed);
            Ok(sample.and(usage::mebibytes(finished.peak_anonymous_bytes)))
        });
        match import {
            Ok(sample) => Ok(sample.clone()),
            Err(error) if error.is::<Late>() => Err(Late).context("importing"),
            Err(error) => Err(anyhow!("importing: {error:#}")),
        }
    }

    /// Leaves the node running with warm caches, having seen that its data is there.
    pub fn serve(&mut self, setup: Setup) -> Result<()> {
        self.load()?;
        if setup != self.setup {
            self.stop();
            self.configure(setup)?;
        }
        if self.instance.is_started() {
            return Ok(());
        }
        self.start()?;
        if self.instance.product == Product::Ds389 {
            self.admin()?.call(request::modify(SUFFIX, Change::Replace, "aci", &[ds389::ACI]))?;
        }
        self.warm_up()
    }

    pub fn warm_up(&self) -> Result<()> {
        if self.contents == Contents::Wide {
            self.verify(&[Wide::new(self.corpus).count_of_all()])
        } else if self.changed {
            let kept = self.corpus.size() / 2;
            let users = (0..kept).step_by(1 + kept / 50_000).map(|number| reads::by_uid(&self.corpus.user(number)));
            self.verify(&users.collect::<Vec<_>>())
        } else {
            self.verify(&self.corpus.requests(Read::Dump))
        }
    }

    fn configure(&mut self, setup: Setup) -> Result<()> {
        let readers = self.corpus.group_dn(self.corpus.groups_of(0)[0]);
        let (is_slapd, node) = (self.instance.product == Product::Slapd, self.instance.node()?);
        let (last_lines, peers) = match setup {
            Setup::Default => Default::default(),
            Setup::Rules => (rules::ten(node.server(), &readers), Vec::new()),
            Setup::Provider if is_slapd => (vec!["overlay syncprov".to_owned()], Vec::new()),
            Setup::Provider => (Vec::new(), vec![node.tls_url()]),
        };
        node.configure(|settings| (settings.last_lines, settings.peers) = (last_lines, peers));
        self.setup = setup;
        Ok(())
    }

    /// Returns the time until it has answered a search.
    pub fn start(&mut self) -> Result<Duration> {
        let (search, start) = ([reads::whole(&dirmesh_tests::Entry::new(SUFFIX))], Instant::now());
        self.instance.start()?;
        self.peak.follow(self.instance.pid().ok());
        self.verify(&search)?;
        Ok(start.elapsed())
    }

    pub fn stop(&mut self) {
        self.end(Instance::stop);
    }

    pub fn kill(&mut self) {
        self.end(Instance::kill);
    }

    fn end(&mut self, how: fn(&mut Instance<'a>)) {
        if self.instance.is_started() {
            how(&mut self.instance);
            self.peak.follow(None);
        }
    }

    pub fn endpoint(&self) -> Endpoint {
        self.instance.endpoint()
    }

    pub fn admin(&self) -> Result<Channel> {
        self.endpoint().admin()
    }

    pub fn pool(&self, connections: usize) -> Result<Pool> {
        Pool::admin(&[self.endpoint()], connections)
    }

    pub fn verify(&self, requests: &[Request]) -> Result<()> {
        self.pool(requests.len().clamp(1, CONNECTIONS))?.run(requests, Limit::All)?.verified().map(drop)
    }

    /// The server's CPU time for some work. It runs on until the server is idle, to include what that put off.
    pub fn cpu_for<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
        let before = self.wait_until_idle()?;
        let outcome = work()?;
        Ok((outcome, self.wait_until_idle()? - before))
    }

    pub fn wait_until_idle(&self) -> Result<Duration> {
        usage::wait_until_idle(&[self.instance.pid()?])
    }

    pub fn timed(&self, pool: &mut Pool, requests: &[Request], limit: Limit) -> Result<(Run, Sample)> {
        let (run, cpu) = self.cpu_for(|| pool.run(requests, limit)?.verified())?;
        let sample = Sample::rate(run.operations, run.elapsed).with_cpu(cpu, run.operations);
        Ok((run, sample))
    }
}
