//! Measures dirmesh, on its default settings, beside a tuned slapd: the same data, the same requests, every reply
//! checked. Progress goes to stderr and a Markdown table to stdout. `tests/bench` builds and runs it.

mod data;
mod generator;
mod healing;
mod mesh;
mod pages;
mod reads;
mod report;
mod rules;
mod single;
mod upkeep;
mod usage;
mod workloads;
mod writes;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser};
use dirmesh_tests::Server;
use tempfile::TempDir;

use crate::data::Directory;
use crate::healing::Healing;
use crate::mesh::{Behind, Mesh};
use crate::report::{Cell, Report, Sample};
use crate::single::Single;
use crate::workloads::{Job, Target, WORKLOADS};

/// Measures dirmesh beside a tuned slapd, and prints a Markdown table.
#[derive(Parser)]
struct Options {
    /// Users on one node or two. Three nodes hold a tenth as many, and a large group half.
    #[arg(long, default_value_t = 100_000, value_parser = at_least(data::MIN_USERS))]
    users: usize,
    /// A figure is the median of this many turns.
    #[arg(long, default_value_t = 3, value_parser = at_least(1))]
    rounds: usize,
    /// The length of a turn. Writes to one node get twice as long, or end when their requests run out.
    #[arg(long, default_value = "1", value_parser = seconds)]
    seconds: Duration,
    /// The servers to measure, separated by commas.
    #[arg(long, value_delimiter = ',', default_value = "dirmesh,slapd")]
    servers: Vec<Server>,
    /// The workloads to run, separated by commas; all by default.
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|w| w.name)))]
    workloads: Vec<String>,
    /// The seconds that nodes get to agree.
    #[arg(long, default_value = "40", value_parser = seconds)]
    deadline: Duration,
    /// Decides the data and the requests.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Where the servers keep their data; beside this program by default, since /tmp may not be on a disk.
    #[arg(long)]
    dir: Option<PathBuf>,
}

fn at_least(least: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..)
}

fn seconds(text: &str) -> Result<Duration> {
    Duration::try_from_secs_f64(text.parse()?).ok().filter(|time| !time.is_zero()).context("it must be above 0")
}

/// One server's turn at one workload.
#[derive(Clone, Copy)]
struct Turn {
    /// The same for all servers in a round, and never used again: it seeds the requests and names what they write.
    number: usize,
    time: Duration,
    deadline: Duration,
}

/// One server's nodes. None runs until a workload needs it.
struct Stages<'a> {
    single: Single<'a>,
    applications: Single<'a>,
    guarded: Single<'a>,
    mesh: Mesh<'a>,
    healing: Healing<'a>,
}

impl Stages<'_> {
    fn measure(&mut self, job: Job, turn: Turn) -> Result<Sample> {
        match job {
            Job::Single(job) => self.single.measure(job, turn),
            Job::Application(job) => self.applications.measure(job, turn),
            Job::Guarded(job) => self.guarded.measure(job, turn),
            Job::Mesh(job) => self.mesh.measure(job, turn),
            Job::Healing(job) => self.healing.measure(job, turn),
        }
    }
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let parent =
        options.dir.clone().map_or_else(|| env::current_exe().map(|exe| exe.with_file_name("bench-data")), Ok)?;
    fs::create_dir_all(&parent).with_context(|| format!("creating {}", parent.display()))?;
    let folder = TempDir::new_in(parent.canonicalize()?)?;
    // A missing server is found, and dirmesh is built, before any clock runs.
    options.servers.iter().for_each(|server| eprintln!("{server}: {}", server.binary().display()));

    let directory = |name, users| Directory::new(users, options.seed, folder.path().join(name));
    let large = directory("large", options.users);
    let small = directory("small", (options.users / 10).max(data::MIN_USERS));
    let tiny = directory("tiny", healing::SMALL_USERS);
    let stages = |&server| Stages {
        single: Single::new(server, &large, folder.path()),
        applications: Single::for_applications(server, &large, folder.path()),
        guarded: Single::with_rules(server, &large, folder.path()),
        mesh: Mesh::new(server, 3, &small, folder.path()),
        healing: Healing::new(server, &tiny, &large, folder.path()),
    };
    let mut stages: Vec<_> = options.servers.iter().map(stages).collect();

    let mut report = Report::new(&options.servers);
    let mut turn = Turn { number: 0, time: options.seconds, deadline: options.deadline };
    let mut sound = true;
    let chosen = |name| options.workloads.is_empty() || options.workloads.iter().any(|chosen| chosen == name);
    for workload in WORKLOADS.iter().filter(|workload| chosen(workload.name)) {
        let mut cells = vec![Cell::default(); stages.len()];
        for _ in 0..options.rounds {
            turn.number += 1;
            for ((server, stages), cell) in options.servers.iter().zip(&mut stages).zip(&mut cells) {
                let Cell::Samples(samples) = cell else { continue };
                if matches!(workload.target, Target::AtMost(_)) && *server != Server::Dirmesh {
                    continue;
                }
                match stages.measure(workload.job, turn) {
                    Ok(sample) => {
                        eprintln!("{:16} {server:8} {}", workload.name, sample.describe(workload));
                        samples.push(sample);
                    }
                    Err(error) => {
                        eprintln!("{:16} {server:8} {error:#}", workload.name);
                        // A peer that does not converge is a finding. Anything else is a fault.
                        sound &= error.is::<Behind>() && *server != Server::Dirmesh;
                        *cell = if error.is::<Behind>() { Cell::DidNotConverge } else { Cell::Failed };
                    }
                }
            }
        }
        report.add(workload, &cells);
    }

    let Options { users, rounds, seconds, .. } = options;
    let build = if cfg!(debug_assertions) { " This is a debug build: its figures mean nothing." } else { "" };
    println!("{users} users, {} on three nodes; medians of {rounds} turns of {seconds:?}.{build}\n", small.size());
    print!("{report}");
    Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
