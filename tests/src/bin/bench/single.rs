//! The workloads of one node.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dirmesh_tests::request::{self, Change};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Authority, Entry, Node, SUFFIX, Server, Wire};

use crate::data::{Directory, password};
use crate::generator::{Limit, Pool, Request, Run};
use crate::pages::{Listing, Pager};
use crate::reads::{self, Read};
use crate::report::Sample;
use crate::writes::{Write, Writes};
use crate::{Turn, rules, upkeep, usage};

/// Members in one modify while a large group is set up, to stay below any server's limit on a message.
const MEMBERS_AT_ONCE: usize = 5000;

#[derive(Clone, Copy)]
pub enum Job {
    Import,
    Disk,
    Memory,
    /// With this many connections.
    Read(Read, usize),
    Write(Write, usize),
    GroupAdd,
    GroupRead,
    PagedDump,
    SortedPage,
    Backup,
    Restore,
    Export,
    Check,
}

/// One server's node, which is loaded and started when a workload first needs that.
pub struct Single<'a> {
    node: Node,
    directory: &'a Directory,
    ldif: fn(&Directory) -> io::Result<PathBuf>,
    imported: bool,
    has_rules: bool,
}

impl<'a> Single<'a> {
    pub fn new(server: Server, directory: &'a Directory, parent: &Path) -> Self {
        let node = Node::new(server, 1, &Authority::generate(), parent);
        Self { node, directory, ldif: Directory::ldif, imported: false, has_rules: false }
    }

    /// A node apart, so that what slapd needs for these searches costs it nothing in the other workloads.
    pub fn for_applications(server: Server, directory: &'a Directory, parent: &Path) -> Self {
        let mut single = Self { ldif: Directory::ldif_with_history, ..Self::new(server, directory, parent) };
        if server == Server::Slapd {
            single.node.configure(|settings| {
                settings.first_lines.push("moduleload sssvlv".to_owned());
                settings
                    .last_lines
                    .push("index modifyTimestamp eq\noverlay sssvlv\nsssvlv-max 64\nsssvlv-maxperconn 64".to_owned());
            });
        }
        single
    }

    pub fn with_rules(server: Server, directory: &'a Directory, parent: &Path) -> Self {
        Self { has_rules: true, ..Self::new(server, directory, parent) }
    }

    pub fn measure(&mut self, job: Job, turn: Turn) -> Result<Sample> {
        let sample = match job {
            Job::Import => self.import().map(|elapsed| Sample::rate(self.directory.entry_count(), elapsed)),
            Job::Disk => self.disk(),
            Job::Memory => self.memory(),
            Job::Read(read, connections) => self.read(read, connections, turn),
            Job::Write(write, connections) => self.write(write, connections, turn),
            Job::GroupAdd => self.group_add(turn),
            Job::GroupRead => self.group_read(turn),
            Job::PagedDump => self.list(&Listing::dump(self.directory.users()), turn),
            Job::SortedPage => self.list(&Listing::sorted(self.directory.users()), turn),
            Job::Backup => self.while_serving(upkeep::backup),
            Job::Restore => self.restore(),
            Job::Export => {
                let entries = self.directory.entry_count();
                self.while_serving(|node| upkeep::export(node, entries))
            }
            Job::Check => self.while_serving(upkeep::check),
        };
        // The next turn is another server's, and gets the machine to itself.
        if self.node.is_started() {
            usage::wait_until_idle(&[self.node.pid()])?;
        }
        sample
    }

    fn import(&mut self) -> Result<Duration> {
        if self.imported {
            self.node.wipe_data();
        }
        let elapsed = import(&self.node, &(self.ldif)(self.directory)?)?;
        self.imported = true;
        Ok(elapsed)
    }

    fn disk(&mut self) -> Result<Sample> {
        if !self.imported {
            self.import()?;
        }
        Ok(Sample::of(usage::mebibytes(usage::disk_bytes(&self.node.data_dir())?)))
    }

    /// From a fresh start, which ends with a dump.
    fn memory(&mut self) -> Result<Sample> {
        if self.node.is_started() {
            self.node.stop();
        }
        self.serve()?;
        Ok(Sample::of(usage::mebibytes(usage::resident_bytes(self.node.pid())?)))
    }

    /// The dump warms the caches, and shows that the import was whole.
    fn serve(&mut self) -> Result<()> {
        if self.node.is_started() {
            return Ok(());
        }
        if !self.imported {
            self.import()?;
        }
        if self.has_rules {
            let (groups, user) = (self.directory.groups(), self.directory.users()[0].dn.as_str());
            let readers = groups.iter().find(|group| group.values("member").contains(&user));
            let rules = rules::ten(self.node.server(), &readers.context("the first user is in no group")?.dn);
            self.node.configure(|settings| settings.last_lines = rules);
        }
        usage::prepare_page_cache(&self.node)?;
        self.node.start();
        self.verify(&[reads::dump(self.directory.users())])
    }

    fn read(&mut self, read: Read, connections: usize, turn: Turn) -> Result<Sample> {
        self.serve()?;
        let requests = read.requests(self.directory, &mut self.directory.random(turn.number));
        let user = &self.directory.users()[0];
        let mut pool = if read.as_user() {
            Pool::bound(&[self.node.address()], connections, &user.dn, &password(user.value("uid")))?
        } else {
            self.admin(connections)?
        };
        let (steps, weight) = (read.steps(), read.weight(self.directory));
        // What reads every entry is warm from the first dump.
        if weight == 1 {
            pool.run(&requests, Limit::Repeat { time: turn.time / 5, steps })?.verified()?;
        }
        let (run, cpu) = self.timed(&mut pool, &requests, Limit::Repeat { time: turn.time, steps })?;
        Ok(Sample::rate(run.operations * weight, run.elapsed).with_cpu(cpu, run.operations * weight))
    }

    fn list(&mut self, listing: &Listing, turn: Turn) -> Result<Sample> {
        self.serve()?;
        let (mut pager, pids) = (Pager::admin(self.node.address())?, [self.node.pid()]);
        let before = usage::wait_until_idle(&pids)?;
        let (start, mut count) = (Instant::now(), 0);
        while start.elapsed() < turn.time {
            count += listing.fetch(&mut pager)?;
        }
        let sample = Sample::rate(count, start.elapsed());
        Ok(sample.with_cpu(usage::wait_until_idle(&pids)? - before, count))
    }

    fn while_serving(&mut self, command: impl FnOnce(&Node) -> Result<Duration>) -> Result<Sample> {
        self.serve()?;
        Ok(Sample::of(command(&self.node)?.as_secs_f64()))
    }

    fn restore(&mut self) -> Result<Sample> {
        self.while_serving(upkeep::backup)?;
        self.node.stop();
        let elapsed = upkeep::restore(&self.node)?;
        self.serve().context("reading the restored node")?;
        Ok(Sample::of(elapsed.as_secs_f64()))
    }

    fn write(&mut self, write: Write, connections: usize, turn: Turn) -> Result<Sample> {
        self.serve()?;
        // About what the fastest server could take in a turn. Fewer adds, lest its directory outgrow the others'.
        let most = if write == Write::Add { self.directory.size() / 2 } else { self.directory.size() * 2 };
        let writes = Writes::new(write, if connections == 1 { most / 4 } else { most }, self.directory, turn);
        // Twice as long as reads, so that work which a server puts off falls inside the turn.
        let (run, cpu) = self.timed(&mut self.admin(connections)?, &writes.requests, Limit::Within(2 * turn.time))?;
        self.verify(writes.checks(run.operations)).context("reading the writes back")?;
        Ok(Sample::rate(run.operations, run.elapsed).with_cpu(cpu, run.operations))
    }

    fn group_add(&mut self, turn: Turn) -> Result<Sample> {
        let group = self.large_group("written", "groupOfNames", "member")?;
        let everyone: Vec<&str> = self.directory.users().iter().map(|user| user.dn.as_str()).collect();
        let (members, others) = everyone.split_at(everyone.len() / 2);
        let join = |dn| Request::plain(request::modify(&group.dn, Change::Add, "member", &[dn]));
        let requests: Vec<_> = others.iter().map(join).collect();

        let (run, cpu) = self.timed(&mut self.admin(1)?, &requests, Limit::Within(turn.time))?;
        let grown = group.clone().with_all("member", everyone[..members.len() + run.operations].iter().copied());
        self.verify(&[reads::whole(&grown)]).context("reading the group back")?;
        self.change_members(&group.dn, Change::Delete, "member", &others[..run.operations])?;
        Ok(Sample::rate(run.operations, run.elapsed).with_cpu(cpu, run.operations))
    }

    /// With `uniqueMember`, which slapd is set to keep in the layout that it reads fastest.
    fn group_read(&mut self, turn: Turn) -> Result<Sample> {
        let requests = [reads::whole(&self.large_group("read", "groupOfUniqueNames", "uniqueMember")?)];
        self.verify(&requests)?;
        let (run, cpu) = self.timed(&mut self.admin(1)?, &requests, Limit::Repeat { time: turn.time, steps: 1 })?;
        Ok(Sample::rate(run.operations, run.elapsed).with_cpu(cpu, run.operations))
    }

    /// A group of the first half of the users, added if it is not there yet.
    fn large_group(&mut self, name: &str, class: &str, attribute: &str) -> Result<Entry> {
        self.serve()?;
        let half = &self.directory.users()[..self.directory.size() / 2];
        let members: Vec<&str> = half.iter().map(|user| user.dn.as_str()).collect();
        let group = Entry::new(format!("cn={name},{SUFFIX}")).with("objectClass", class).with("cn", name);
        if !self.node.admin().has(&group.dn) {
            self.node.admin().add_all(&[group.clone().with(attribute, members[0])]);
            self.change_members(&group.dn, Change::Add, attribute, &members[1..])?;
        }
        Ok(group.with_all(attribute, members))
    }

    fn change_members(&self, dn: &str, change: Change, attribute: &str, members: &[&str]) -> Result<()> {
        let mut wire = Wire::bound(self.node.address(), ADMIN, ADMIN_PASSWORD)?;
        for (id, some) in (2..).zip(members.chunks(MEMBERS_AT_ONCE)) {
            wire.call(id, request::modify(dn, change, attribute, some)).context("setting up a large group")?;
        }
        Ok(())
    }

    /// The CPU time runs on until the server is idle, so that it includes what the server put off.
    fn timed(&self, pool: &mut Pool, requests: &[Request], limit: Limit) -> Result<(Run, Duration)> {
        let pids = [self.node.pid()];
        let before = usage::wait_until_idle(&pids)?;
        let run = pool.run(requests, limit)?.verified()?;
        Ok((run, usage::wait_until_idle(&pids)? - before))
    }

    fn verify(&self, requests: &[Request]) -> Result<()> {
        self.admin(requests.len().min(32))?.run(requests, Limit::All)?.verified().map(drop)
    }

    fn admin(&self, connections: usize) -> Result<Pool> {
        Pool::admin(&[self.node.address()], connections)
    }
}

/// The time includes a sync of the files, which `slapadd -q` leaves out.
pub fn import(node: &Node, ldif: &Path) -> Result<Duration> {
    let mut command = node.import_command(ldif);
    let start = Instant::now();
    upkeep::timed(&mut command)?;
    usage::sync_files(&node.data_dir())?;
    Ok(start.elapsed())
}
