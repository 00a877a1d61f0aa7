//! Plays a range of seeds, and prints one line of figures. A failure is shrunk and told.

use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use clap::Parser;
use dirmesh_tests::simulator::{Figures, Story, report, shrink};

/// Plays simulated histories of a dirmesh cluster, and checks its promises after each.
#[derive(Parser)]
struct Options {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to play.
    #[arg(long, default_value_t = 10_000)]
    count: u64,
    /// How many threads play them. By default, one for each core.
    #[arg(long)]
    jobs: Option<std::num::NonZeroUsize>,
    /// Stop after this many failures.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    max_failures: u64,
    /// Tell each history in full, whether or not it fails.
    #[arg(long)]
    tell: bool,
}

#[derive(Default)]
struct Tally {
    histories: u64,
    failures: u64,
    most_nodes: usize,
    figures: Figures,
}

fn main() -> ExitCode {
    let options = Options::parse();
    // A panic is reported as its history's failure, and shrinking would repeat it many times.
    std::panic::set_hook(Box::new(|_| {}));
    let (started, next, tally) = (Instant::now(), AtomicU64::new(0), Mutex::new(Tally::default()));
    let jobs = options.jobs.or(thread::available_parallelism().ok()).map_or(1, usize::from);
    thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(|| work(&options, &next, &tally)))));

    let Tally { histories, failures, most_nodes, figures } = tally.into_inner().expect("no worker panics");
    let seconds = started.elapsed().as_secs_f64();
    println!(
        "{histories} histories from seed {}, {failures} failed, {seconds:.1} s, {:.0}/s; up to {most_nodes} nodes, \
         {} writes, {} refused, {} connections, {} messages, {} replayed, {} disks lost, {} conflicts, {} repairs",
        options.from,
        histories as f64 / seconds,
        figures.writes,
        figures.refusals,
        figures.connections,
        figures.messages,
        figures.replayed,
        figures.lost_disks,
        figures.conflicts,
        figures.repairs,
    );
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn work(options: &Options, next: &AtomicU64, tally: &Mutex<Tally>) {
    let tally = || tally.lock().expect("no worker panics");
    while let offset = next.fetch_add(1, Ordering::Relaxed)
        && offset < options.count
        && tally().failures < options.max_failures
    {
        let story = Story::from_seed(options.from.wrapping_add(offset));
        let outcome = story.play();
        let mut tally = tally();
        tally.histories += 1;
        tally.most_nodes = tally.most_nodes.max(story.nodes);
        tally.failures += u64::from(outcome.is_err());
        tally.figures += outcome.clone().unwrap_or_default();
        drop(tally);
        if options.tell {
            eprintln!("Seed {}: {}\n", story.seed, report(&story));
        } else if outcome.is_err() {
            eprintln!("Seed {} fails. Shrunk: {}\n", story.seed, report(&shrink(&story)));
        }
    }
}
