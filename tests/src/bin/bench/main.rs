//! Measures dirmesh, on its default settings, beside a tuned slapd and a tuned 389 DS: the same data, the same
//! requests, every reply checked. Progress goes to stderr and a Markdown table to stdout. `tests/bench` builds and
//! runs it.

mod channel;
mod corpus;
mod data;
mod ds389;
mod generator;
mod groups;
mod host;
mod instance;
mod mesh;
mod options;
mod pages;
mod reads;
mod report;
mod rules;
mod simulated;
mod single;
mod stage;
mod tails;
mod tools;
mod turn;
mod upkeep;
mod usage;
mod wide;
mod workloads;
mod writes;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::Parser;
use tempfile::TempDir;

use crate::instance::{Product, Site};
use crate::options::Options;
use crate::report::{Cell, Report};
use crate::stage::{Corpora, Stage, Users};
use crate::turn::{Late, Turn};
use crate::workloads::Workload;

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let workloads = options.chosen()?;
    if options.list {
        list(&workloads);
        return Ok(ExitCode::SUCCESS);
    }
    let parent =
        options.dir.clone().map_or_else(|| env::current_exe().map(|exe| exe.with_file_name("bench-data")), Ok)?;
    fs::create_dir_all(&parent).with_context(|| format!("creating {}", parent.display()))?;
    let folder = TempDir::new_in(parent.canonicalize()?)?;
    let mut products = options.servers.clone();
    products.retain(|product| workloads.iter().any(|workload| workload.products.contains(product)));
    // A missing server is found, and dirmesh is built, before any clock runs.
    for product in &products {
        eprintln!("{product}: {}", product.binary()?.display());
    }

    let site = Site::new(folder.path(), options.tls, options.deadline())?;
    let corpora = Corpora::new(options.users, options.seed, &site);
    let mut stages: Vec<_> = products.iter().map(|product| Stage::new(*product, &site, &corpora)).collect();
    let (mut report, mut sound, start) = (Report::new(&products), true, Instant::now());
    let mut turn = Turn { number: 0, round: 0, rounds: 0, time: options.seconds };
    for sharing in workloads.chunk_by(|one, next| one.job.shares_nodes_with(next.job)) {
        for workload in sharing {
            turn.rounds = if workload.once { 1 } else { options.rounds };
            let cells = take_turns(workload, &mut stages, &mut turn, start);
            let mut ours = products.iter().zip(&cells).filter(|(product, _)| **product == Product::Dirmesh);
            sound &= ours.all(|(_, cell)| matches!(cell, Cell::Samples(_)));
            report.add(&workload.rows, &cells);
        }
        stages.iter_mut().for_each(Stage::clear);
    }

    let Options { users, rounds, seconds, tls, .. } = options;
    let (tenth, clients) = (corpora.of(Users::Tenth).size(), if tls { "with TLS" } else { "without TLS" });
    let build = if cfg!(debug_assertions) { " This is a debug build: its figures mean nothing." } else { "" };
    println!(
        "{users} users, {tenth} on three nodes; clients {clients}; medians of {rounds} turns of {seconds:?}.{build}"
    );
    print!("\n{report}");
    Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The servers take turns within each round. One that fails or is late sits out the rest.
fn take_turns(workload: &Workload, stages: &mut [Stage], turn: &mut Turn, start: Instant) -> Vec<Cell> {
    let mut cells = vec![Cell::Samples(Vec::new()); stages.len()];
    for round in 0..turn.rounds {
        (turn.number, turn.round) = (turn.number + 1, round);
        for (stage, cell) in stages.iter_mut().zip(&mut cells) {
            let (Cell::Samples(samples), true) = (&mut *cell, workload.products.contains(&stage.product)) else {
                continue;
            };
            let outcome = stage.measure(workload.job, *turn);
            let text =
                outcome.as_ref().map_or_else(|error| format!("{error:#}"), |sample| sample.describe(&workload.rows));
            eprintln!("{:4} s  {:16} {:8} {text}", start.elapsed().as_secs(), workload.name(), stage.product);
            match outcome {
                Ok(sample) => samples.push(sample),
                Err(error) if error.is::<Late>() => *cell = Cell::Late,
                Err(_) => *cell = Cell::Failed,
            }
        }
    }
    cells
}

fn list(workloads: &[Workload]) {
    let mut groups: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    workloads.iter().for_each(|workload| groups.entry(workload.group).or_default().push(workload.name()));
    groups.iter().for_each(|(group, names)| println!("{group}: {}", names.join(" ")));
}
