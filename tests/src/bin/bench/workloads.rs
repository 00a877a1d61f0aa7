//! The workloads, their groups and their targets.

use std::time::Duration;

use dirmesh_tests::simulator::Topology;

use crate::corpus::Contents;
use crate::groups::Size;
use crate::instance::Product;
use crate::pages::Listing;
use crate::reads::Read;
use crate::single::Job as Single;
use crate::stage::{Job, Users};
use crate::tails::Beside;
use crate::tools::Tool;
use crate::writes::Write;
use crate::{mesh, upkeep, wide};

const OPERATIONS: Measure = Measure::Rate("ops/s");
const ENTRIES: Measure = Measure::Rate("entries/s");
const MILLISECONDS: Measure = Measure::Cost("ms");
const MEBIBYTES: Measure = Measure::Cost("MiB");
const IDLE_TRAFFIC: Measure = Measure::Cost("kB/s");
const BYTES_PER_WRITE: Measure = Measure::Cost("B/write");
/// 256 MB, in MiB.
const MOST_MEMORY: Target = Target::AtMost(244);
const HUBS: usize = 4;

#[derive(Clone)]
pub struct Workload {
    pub group: &'static str,
    pub job: Job,
    /// The first has the workload's name. A number at its end is mostly the connections.
    pub rows: Vec<Row>,
    pub products: &'static [Product],
    /// One turn, whatever the rounds: its figure is steady, or it takes long.
    pub once: bool,
}

#[derive(Clone)]
pub struct Row {
    pub name: String,
    pub measure: Measure,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// How many times better than the best peer dirmesh means to be.
    Times(f64),
    /// In the row's unit.
    AtMost(u64),
    /// At most this many times dirmesh's figure in another, earlier workload.
    Within(f64, &'static str),
    None,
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

/// In the order in which they run. Those that share nodes stand together, so that nodes are loaded once.
pub fn all(sustained: Duration, simulated_nodes: usize) -> Vec<Workload> {
    [as_imported(), changing(sustained), other_contents(), clusters(simulated_nodes), tools()].concat()
}

/// These count on the node's entries being as they were imported, and leave them so.
fn as_imported() -> Vec<Workload> {
    let read = |name, read, measure, times| {
        let connections = if measure == OPERATIONS { 32 } else { 1 };
        one(name, Single::Read(read, connections), measure).times(times)
    };
    let command = |name, job| one(name, Single::Upkeep(job), MILLISECONDS).alone();
    let slow_command = |name, job| command(name, job).once().target(Target::AtMost(30_000));
    let route = |name, path| command(name, upkeep::Job::Get(path));
    let core = vec![
        one("import", Single::Import, ENTRIES).times(10.0).once().and("memory", MEBIBYTES, MOST_MEMORY),
        one("disk", Single::Disk, MEBIBYTES).times(2.0).once(),
        one("rss", Single::Resident, MEBIBYTES).times(2.0).once(),
        read("search-32", Read::Search, OPERATIONS, 2.5),
        read("user-search-32", Read::UserSearch, OPERATIONS, 2.5),
        read("bind-32", Read::Bind, OPERATIONS, 2.0),
        read("search-1", Read::Search, Measure::Cpu, 2.0),
        read("user-search-1", Read::UserSearch, Measure::Cpu, 2.0),
        read("bind-1", Read::Bind, Measure::Cpu, 2.0),
        read("login", Read::Login, OPERATIONS, 2.5),
        read("substring", Read::Substring, OPERATIONS, 3.0),
        read("and-or", Read::AndOr, OPERATIONS, 3.0),
        read("dump", Read::Dump, ENTRIES, 5.0),
        read("scan", Read::Scan, ENTRIES, 3.0),
    ];
    let wide = vec![
        one("connect", Single::Connect, OPERATIONS),
        one("long-filter", Single::Read(Read::LongFilter, 4), OPERATIONS),
    ];
    let tails = vec![
        tail("p99-quiet", Beside::Nothing).target(Target::None),
        tail("p99-scan", Beside::Scan),
        tail("p99-copy", Beside::FirstCopy).without_389(),
    ];
    let applications = vec![
        one("sync-refresh", Single::SyncRefresh, ENTRIES).without_389(),
        one("rules-search-32", Single::GuardedRead, OPERATIONS).times(2.0).without_389(),
    ];
    let commands = vec![
        command("export", upkeep::Job::Export).times(2.0).without_389(),
        slow_command("check", upkeep::Job::Check),
        slow_command("backup", upkeep::Job::Backup),
        command("status", upkeep::Job::Status),
        command("reload", upkeep::Job::Reload),
        command("explain", upkeep::Job::Explain),
        command("conflicts", upkeep::Job::Conflicts),
        slow_command("restore", upkeep::Job::Restore),
        command("resolve", upkeep::Job::Resolve),
        command("undelete", upkeep::Job::Undelete),
        command("purge", upkeep::Job::Purge),
        route("http-page", "/"),
        route("http-metrics", "/metrics"),
        route("http-live", "/health/live"),
        route("http-ready", "/health/ready"),
    ];
    let start = one("start-up", Single::Start, MILLISECONDS).target(Target::AtMost(1000));
    [
        group("core", core),
        group("wide", wide),
        group("tails", tails),
        group("applications", applications),
        group("commands", commands),
        group("restarts", vec![start]),
    ]
    .concat()
}

/// On the same node. A rename or a delete takes a user away from all that follow but `sustained`.
fn changing(sustained: Duration) -> Vec<Workload> {
    let write = |name, write, connections| one(name, Single::Write(write, connections), OPERATIONS);
    let core = vec![
        write("modify-1", Write::Modify, 1).times(2.0),
        write("modify-32", Write::Modify, 32).times(10.0),
        write("add-1", Write::Add, 1).times(3.0),
        write("add-32", Write::Add, 32).times(10.0),
        one("group-add", Single::GroupAdd(Size::Half), OPERATIONS).times(5.0),
        one("group-read", Single::GroupRead(Size::Half), OPERATIONS).times(1.5),
    ];
    let wide = vec![
        one("huge-group-add", Single::GroupAdd(Size::Whole), OPERATIONS),
        one("huge-group-read", Single::GroupRead(Size::Whole), OPERATIONS),
        write("rename-32", Write::Rename, 32),
        write("delete-32", Write::Delete, 32),
    ];
    let sustained = one("sustained", Single::Sustain(sustained), OPERATIONS).alone().once();
    let recover = one("recovery", Single::Recover, MILLISECONDS).target(Target::AtMost(1000));
    [
        group("wide", vec![one("move-subtree", Single::MoveSubtree, MILLISECONDS)]),
        group("core", core),
        group("tails", vec![tail("p99-writes", Beside::Writes)]),
        group("restarts", vec![recover]),
        group("wide", wide),
        group("sustained", vec![sustained.and("pause", MILLISECONDS, Target::AtMost(100))]),
        group("core", vec![one("memory", Single::PeakMemory, MEBIBYTES).once().target(MOST_MEMORY)]),
    ]
    .concat()
}

fn other_contents() -> Vec<Workload> {
    let application = |name, job, measure| Workload::new(name, Job::Single(Contents::History, job), measure).times(2.0);
    let odd = |name, job| Workload::new(name, Job::Single(Contents::Wide, job), OPERATIONS);
    let read = |name, read| odd(name, Single::Read(Read::Wide(read), 32));
    let applications = vec![
        application("paged-dump", Single::List(Listing::dump), ENTRIES),
        application("sorted-page", Single::List(Listing::sorted), OPERATIONS),
        application("member-of", Single::Read(Read::MemberOf, 32), OPERATIONS),
        application("poll", Single::Read(Read::Poll, 32), OPERATIONS),
    ];
    let wide = vec![
        read("deep-search", wide::Read::Deep),
        read("deep-bind", wide::Read::DeepBind),
        read("non-ascii", wide::Read::NonAscii),
        read("many-groups", wide::Read::ManyGroups),
        read("many-member-of", wide::Read::ManyMemberOf),
        read("photo-read", wide::Read::Photo),
        odd("photo-write", Single::PhotoWrite),
    ];
    [group("applications", applications), group("wide", wide)].concat()
}

fn clusters(simulated_nodes: usize) -> Vec<Workload> {
    let three = |name, job, measure, times| Workload::new(name, Job::Mesh(3, Users::Tenth, job), measure).times(times);
    let two = |name, users, job| Workload::new(name, Job::Mesh(2, users, job), MILLISECONDS).alone();
    let real = |name, nodes| {
        let workload = Workload::new(name, Job::Mesh(nodes, Users::Few, mesh::Job::Cost), BYTES_PER_WRITE).alone();
        workload.once().and("idle", IDLE_TRAFFIC, Target::None).and(
            "idle-cpu",
            Measure::Cost("% of a core"),
            Target::None,
        )
    };
    let simulated = |name, topology| {
        let workload = Workload::new(name, Job::Simulated(simulated_nodes, topology), BYTES_PER_WRITE).alone().once();
        workload.and("messages", Measure::Cost("per write"), Target::None).and("idle", IDLE_TRAFFIC, Target::None)
    };
    let replication = vec![
        three("repl-sync", mesh::Job::FirstCopy, ENTRIES, 20.0),
        three("repl-latency", mesh::Job::Latency, MILLISECONDS, 2.0),
        three("repl-write", mesh::Job::Write { nodes: 1 }, OPERATIONS, 10.0),
        three("repl-write-all", mesh::Job::Write { nodes: 3 }, OPERATIONS, 10.0),
        three("repl-catchup", mesh::Job::CatchUp, OPERATIONS, 10.0),
    ];
    let traffic =
        Workload::new("repair-traffic", Job::Mesh(2, Users::All, mesh::Job::RepairTraffic), Measure::Cost("kB"));
    let healing = vec![
        two("heal-small", Users::Few, mesh::Job::Heal).without_389(),
        two("heal-large", Users::All, mesh::Job::Heal).without_389().target(Target::Within(2.0, "heal-small")),
        two("repair", Users::All, mesh::Job::Repair).target(Target::AtMost(1000)),
        traffic.alone().once().target(Target::AtMost(1000)),
    ];
    [
        group("replication", replication),
        group("healing", healing),
        group("meshes", vec![real("mesh-3", 3), real("mesh-10", 10), real("mesh-20", 20)]),
        group("simulated", vec![simulated("sim-mesh", Topology::Mesh), simulated("sim-hubs", Topology::Hubs(HUBS))]),
    ]
    .concat()
}

fn tools() -> Vec<Workload> {
    let tools = [
        ("init", Tool::Init),
        ("add-node", Tool::AddNode),
        ("renew", Tool::Renew),
        ("fingerprint", Tool::Fingerprint),
        ("hash-password", Tool::HashPassword),
        ("convert", Tool::Convert),
        ("man", Tool::Man),
        ("completions", Tool::Completions),
        ("demo", Tool::Demo),
    ];
    group("commands", tools.map(|(name, tool)| Workload::new(name, Job::Tool(tool), MILLISECONDS).alone()).into())
}

fn group(group: &'static str, workloads: Vec<Workload>) -> Vec<Workload> {
    workloads.into_iter().map(|workload| Workload { group, ..workload }).collect()
}

fn one(name: &str, job: Single, measure: Measure) -> Workload {
    Workload::new(name, Job::Single(Contents::Plain, job), measure)
}

fn tail(name: &str, beside: Beside) -> Workload {
    one(name, Single::Tail(beside), Measure::Cost("µs")).target(Target::Within(3.0, "p99-quiet"))
}

impl Workload {
    fn new(name: &str, job: Job, measure: Measure) -> Self {
        let rows = vec![Row { name: name.to_owned(), measure, target: Target::None }];
        Self { group: "", job, rows, products: &[Product::Dirmesh, Product::Slapd, Product::Ds389], once: false }
    }

    pub fn name(&self) -> &str {
        &self.rows[0].name
    }

    /// The workload that this one's target is set against.
    pub fn baseline(&self) -> Option<&'static str> {
        if let Target::Within(_, other) = self.rows[0].target { Some(other) } else { None }
    }

    fn target(mut self, target: Target) -> Self {
        self.rows[0].target = target;
        self
    }

    fn times(self, times: f64) -> Self {
        self.target(Target::Times(times))
    }

    /// One more figure from the same turn.
    fn and(mut self, name: &str, measure: Measure, target: Target) -> Self {
        self.rows.push(Row { name: format!("{}-{name}", self.name()), measure, target });
        self
    }

    fn once(self) -> Self {
        Self { once: true, ..self }
    }

    fn alone(self) -> Self {
        Self { products: &[Product::Dirmesh], ..self }
    }

    fn without_389(self) -> Self {
        Self { products: &[Product::Dirmesh, Product::Slapd], ..self }
    }
}

impl Measure {
    pub fn unit(self) -> &'static str {
        match self {
            Self::Rate(unit) | Self::Cost(unit) => unit,
            Self::Cpu => "ops/s",
        }
    }
}
