//! The workloads and their targets.

use crate::reads::Read;
use crate::writes::Write;
use crate::{healing, mesh, single};

pub struct Workload {
    /// A number at its end is the connections, each with one request outstanding.
    pub name: &'static str,
    pub job: Job,
    pub measure: Measure,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// How many times better than the best peer dirmesh means to be.
    Times(f64),
    /// In the workload's unit. Only dirmesh runs such a workload.
    AtMost(f64),
    None,
}

#[derive(Clone, Copy)]
pub enum Job {
    Single(single::Job),
    /// On a node whose users have `memberOf` and a spread of `modifyTimestamp`.
    Application(single::Job),
    /// On a node with ten access rules.
    Guarded(single::Job),
    Mesh(mesh::Job),
    Healing(healing::Job),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    /// More is better.
    Rate(&'static str),
    /// One connection's rate is bound by waking a core, so it is judged by CPU per operation, at no lower a rate.
    Cpu,
    /// Less is better.
    Cost(&'static str),
}

const OPERATIONS: Measure = Measure::Rate("ops/s");
const ENTRIES: Measure = Measure::Rate("entries/s");
const SECONDS: Measure = Measure::Cost("s");

/// In the order in which they run: reads count on the data as it was imported, so all that changes it comes later.
pub const WORKLOADS: &[Workload] = &[
    one("import", single::Job::Import, ENTRIES, 10.0),
    one("disk", single::Job::Disk, Measure::Cost("MiB"), 2.0),
    one("rss", single::Job::Memory, Measure::Cost("MiB"), 2.0),
    one("search-32", single::Job::Read(Read::Search, 32), OPERATIONS, 2.5),
    one("user-search-32", single::Job::Read(Read::UserSearch, 32), OPERATIONS, 2.5),
    one("bind-32", single::Job::Read(Read::Bind, 32), OPERATIONS, 2.0),
    one("search-1", single::Job::Read(Read::Search, 1), Measure::Cpu, 2.0),
    one("user-search-1", single::Job::Read(Read::UserSearch, 1), Measure::Cpu, 2.0),
    one("bind-1", single::Job::Read(Read::Bind, 1), Measure::Cpu, 2.0),
    one("login", single::Job::Read(Read::Login, 32), OPERATIONS, 2.5),
    one("substring", single::Job::Read(Read::Substring, 32), OPERATIONS, 3.0),
    one("and-or", single::Job::Read(Read::AndOr, 32), OPERATIONS, 3.0),
    one("dump", single::Job::Read(Read::Dump, 1), ENTRIES, 5.0),
    one("scan", single::Job::Read(Read::Scan, 1), ENTRIES, 3.0),
    application("paged-dump", single::Job::PagedDump, ENTRIES),
    application("sorted-page", single::Job::SortedPage, OPERATIONS),
    application("member-of", single::Job::Read(Read::MemberOf, 32), OPERATIONS),
    application("poll", single::Job::Read(Read::Poll, 32), OPERATIONS),
    guarded("rules-search-32", single::Job::Read(Read::UserSearch, 32)),
    one("export", single::Job::Export, SECONDS, 2.0),
    command("check", single::Job::Check),
    command("backup", single::Job::Backup),
    command("restore", single::Job::Restore),
    one("modify-1", single::Job::Write(Write::Modify, 1), OPERATIONS, 2.0),
    one("modify-32", single::Job::Write(Write::Modify, 32), OPERATIONS, 10.0),
    one("add-1", single::Job::Write(Write::Add, 1), OPERATIONS, 3.0),
    one("add-32", single::Job::Write(Write::Add, 32), OPERATIONS, 10.0),
    one("group-add", single::Job::GroupAdd, OPERATIONS, 5.0),
    one("group-read", single::Job::GroupRead, OPERATIONS, 1.5),
    three("repl-sync", mesh::Job::FirstCopy, ENTRIES, 20.0),
    three("repl-latency", mesh::Job::Latency, Measure::Cost("ms"), 2.0),
    three("repl-write", mesh::Job::Write { nodes: 1 }, OPERATIONS, 10.0),
    three("repl-write-all", mesh::Job::Write { nodes: 3 }, OPERATIONS, 10.0),
    three("repl-catchup", mesh::Job::CatchUp, OPERATIONS, 10.0),
    two("heal-small", healing::Job::Small(mesh::Job::Heal), "ms", Target::None),
    two("heal-large", healing::Job::Large(mesh::Job::Heal), "ms", Target::None),
    two("heal-growth", healing::Job::Growth, "times", Target::AtMost(2.0)),
    two("repair", healing::Job::Large(mesh::Job::Repair), "ms", Target::AtMost(1000.0)),
    two("repair-traffic", healing::Job::Large(mesh::Job::RepairTraffic), "kB", Target::AtMost(1000.0)),
];

const fn one(name: &'static str, job: single::Job, measure: Measure, target: f64) -> Workload {
    Workload { name, job: Job::Single(job), measure, target: Target::Times(target) }
}

const fn application(name: &'static str, job: single::Job, measure: Measure) -> Workload {
    Workload { name, job: Job::Application(job), measure, target: Target::Times(2.0) }
}

const fn guarded(name: &'static str, job: single::Job) -> Workload {
    Workload { name, job: Job::Guarded(job), measure: OPERATIONS, target: Target::Times(2.0) }
}

/// The target is for a million entries.
const fn command(name: &'static str, job: single::Job) -> Workload {
    Workload { name, job: Job::Single(job), measure: SECONDS, target: Target::AtMost(30.0) }
}

const fn two(name: &'static str, job: healing::Job, unit: &'static str, target: Target) -> Workload {
    Workload { name, job: Job::Healing(job), measure: Measure::Cost(unit), target }
}

const fn three(name: &'static str, job: mesh::Job, measure: Measure, target: f64) -> Workload {
    Workload { name, job: Job::Mesh(job), measure, target: Target::Times(target) }
}

impl Measure {
    pub fn unit(self) -> &'static str {
        match self {
            Self::Rate(unit) | Self::Cost(unit) => unit,
            Self::Cpu => "ops/s",
        }
    }
}
