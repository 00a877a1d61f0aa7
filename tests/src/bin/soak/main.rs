//! Five real nodes under reads, writes and faults, in rounds. After each round everything heals and is judged.

mod faults;
mod judge;
mod levels;
mod sabotage;
mod site;
mod work;

use std::num::NonZeroU32;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use dirmesh_tests::Entry;
use fastrand::Rng;

use crate::faults::Faults;
use crate::judge::Judge;
use crate::levels::{Levels, MIN_ROUNDS};
use crate::sabotage::Sabotage;
use crate::site::{MORTAL, NODES, SCRATCH, Site, WRITABLE};
use crate::work::{Tally, Worker};

/// Only in the other rounds does a repair count as a failure.
const ROUNDS_PER_RESTORE: usize = 3;

/// Runs five nodes, one of them read-only, under load and faults, and checks dirmesh's promises after each round.
#[derive(Parser)]
struct Options {
    /// How long to run. The round that is under way then is finished.
    #[arg(long, default_value_t = 3600)]
    seconds: u64,
    /// Decides the faults and the writes, though not how they interleave.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The most writes per second, over all nodes. Each comes with a read.
    #[arg(long, default_value = "100")]
    rate: NonZeroU32,
    /// How many people the directory holds.
    #[arg(long, default_value_t = 1000)]
    people: usize,
    /// How long a round's load and faults last.
    #[arg(long, default_value_t = 60)]
    round_seconds: u32,
    /// How many faults strike in a round.
    #[arg(long, default_value_t = 20)]
    faults: u32,
    /// The time between comparisons of digests on a link.
    #[arg(long, default_value = "30")]
    compare_seconds: NonZeroU32,
    /// How long the nodes may take to agree.
    #[arg(long, default_value_t = 300)]
    patience_seconds: u64,
    /// Do harm behind the judge's back, so that the run must fail.
    #[arg(long)]
    sabotage: Option<Sabotage>,
    /// Given by the soak to itself, once it has a mount namespace of its own: the temporary folder outside it.
    #[arg(long, hide = true)]
    outside: Option<PathBuf>,
}

struct Soak {
    options: Options,
    site: Site,
    faults: Faults,
    levels: Levels,
    rng: Rng,
    started: Instant,
    rounds: usize,
    tally: Tally,
    repairs: u64,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let Some(outside) = options.outside.clone() else {
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--mount"]).arg(env::current_exe()?);
        unshare.env("TMPDIR", SCRATCH).arg("--outside").arg(env::temp_dir());
        return Err(unshare.args(env::args_os().skip(1)).exec()).context("cannot run unshare; tests/soak gets it");
    };
    let mut rng = Rng::with_seed(options.seed);
    let (site, faults, started) = (Site::new(options.compare_seconds)?, Faults::new(rng.fork()), Instant::now());
    let (levels, rounds, tally, repairs) = Default::default();
    let mut soak = Soak { options, site, faults, levels, rng, started, rounds, tally, repairs };
    // The harness fails by panicking, and has then said why.
    let outcome = catch_unwind(AssertUnwindSafe(|| soak.run())).unwrap_or_else(|_| Err(anyhow!("see the panic above")));
    let Err(error) = outcome else {
        let unjudged = format!(" That they level off is judged only from {MIN_ROUNDS} rounds on.");
        println!("passed: {}{}", soak.summary(), if soak.rounds < MIN_ROUNDS { &unjudged } else { "" });
        return Ok(ExitCode::SUCCESS);
    };
    println!("{error:#}\nFAILED: {}", soak.summary());
    let folder = tempfile::Builder::new().prefix("dirmesh-soak-").tempdir_in(outside)?.keep();
    fs::write(folder.join("faults.log"), soak.faults.journal.join("\n") + "\n")?;
    soak.site.keep_evidence(&folder);
    println!("The nodes' logs and stores, and the list of faults, are in {}", folder.display());
    Ok(ExitCode::FAILURE)
}

impl Soak {
    fn run(&mut self) -> Result<()> {
        NODES.into_iter().for_each(|id| self.site.start(id));
        work::populate(&self.site.cluster, self.options.people, &mut self.rng);
        let mut judge = Judge::new(self.patience());
        let mut entries = judge.judge(&mut self.site.cluster, false)?.entries;
        MORTAL.into_iter().for_each(|id| self.site.back_up(id));

        while self.rounds == 0 || self.started.elapsed().as_secs() < self.options.seconds {
            self.rounds += 1;
            let restored = self.rng.choice(MORTAL).filter(|_| self.rounds.is_multiple_of(ROUNDS_PER_RESTORE));
            self.play_round(entries, restored)?;
            if let Some(sabotage) = self.options.sabotage {
                let patience = self.patience();
                sabotage.commit(&mut self.site, &mut self.faults, patience)?;
            }
            let healed = Instant::now();
            let verdict = judge.judge(&mut self.site.cluster, restored.is_some())?;
            let level = self.levels.measure(&self.site.cluster, self.tally.deletes)?;
            self.repairs += verdict.repairs;
            println!(
                "{} s: round {} judged in {} s; {} writes so far, {} entries, {} conflicts, {} repairs{}; {level}",
                self.started.elapsed().as_secs(),
                self.rounds,
                healed.elapsed().as_secs(),
                self.tally.writes,
                verdict.entries.len(),
                verdict.conflicts,
                verdict.repairs,
                restored.map(|id| format!(" after restoring node {id}")).unwrap_or_default(),
            );
            self.levels.judge(false)?;
            entries = verdict.entries;
        }
        NODES.into_iter().for_each(|id| self.site.cluster[id].stop());
        self.levels.judge(true)
    }

    fn play_round(&mut self, entries: Vec<Entry>, restored: Option<usize>) -> Result<()> {
        let workers = self.deal(entries);
        let pause = Duration::from_secs(WRITABLE.len() as u64) / self.options.rate.get();
        let over = AtomicBool::new(false);
        thread::scope(|scope| {
            let _ending = Ending(&over);
            let clients: Vec<_> = workers.iter().map(|worker| scope.spawn(|| drive(worker, pause, &over))).collect();
            self.inflict_faults(&workers, restored, &over)?;
            over.store(true, Relaxed);
            clients.into_iter().try_for_each(|client| client.join().map_err(|_| anyhow!("a client panicked"))?)
        })?;
        workers.iter().for_each(|worker| self.tally += lock(worker).tally);
        self.faults.end_all(&mut self.site)
    }

    /// Shares the people out among the clients of the nodes that take writes.
    fn deal(&mut self, mut entries: Vec<Entry>) -> [Mutex<Worker>; NODES.len()] {
        entries.retain(|entry| entry.has("userPassword"));
        self.rng.shuffle(&mut entries);
        let mut shares = entries.chunks(entries.len().div_ceil(WRITABLE.len()).max(1));
        let quota = self.options.people / WRITABLE.len();
        NODES.map(|id| {
            let people = shares.next().unwrap_or_default().to_vec();
            Mutex::new(Worker::new(&self.site.cluster, id, people, quota, self.rng.fork()))
        })
    }

    fn inflict_faults(&mut self, workers: &[Mutex<Worker>], restored: Option<usize>, over: &AtomicBool) -> Result<()> {
        let (start, length) = (Instant::now(), Duration::from_secs(self.options.round_seconds.into()));
        let mut events: Vec<_> = (0..self.options.faults).map(|_| None).chain(restored.map(Some)).collect();
        self.rng.shuffle(&mut events);
        let gaps = events.len() as u32 + 1;
        for (event, gap) in events.into_iter().zip(1..) {
            self.wait_until(start + length * gap / gaps, over)?;
            match event {
                _ if over.load(Relaxed) => break,
                None => self.faults.strike(&mut self.site)?,
                Some(id) => {
                    let (mut waiting, patience) = (lock(&workers[id - 1]), self.patience());
                    self.faults.restore(id, self.rng.bool(), &mut self.site, patience)?;
                    waiting.forget_people();
                }
            }
        }
        self.wait_until(start + length, over)
    }

    /// Ends faults as their time comes.
    fn wait_until(&mut self, moment: Instant, over: &AtomicBool) -> Result<()> {
        while Instant::now() < moment && !over.load(Relaxed) {
            self.faults.end_due(&mut self.site)?;
            thread::sleep(Duration::from_millis(50));
        }
        self.site.cluster.assert_alive();
        Ok(())
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(self.options.patience_seconds)
    }

    fn summary(&self) -> String {
        let Tally { writes, reads, refused, unanswered, .. } = self.tally;
        let faults: String = self.faults.counts.iter().map(|(kind, count)| format!("{count} {kind}, ")).collect();
        format!(
            "seed {}, {} rounds in {} s; {writes} writes acknowledged, {refused} refused, {unanswered} unanswered, \
             {reads} reads; {faults}{} repairs after restores; at most {}.",
            self.options.seed,
            self.rounds,
            self.started.elapsed().as_secs(),
            self.repairs,
            self.levels.peak(),
        )
    }
}

/// Keeps one client at its pace until the round is over.
fn drive(worker: &Mutex<Worker>, pause: Duration, over: &AtomicBool) -> Result<()> {
    let _ending = Ending(over);
    while !over.load(Relaxed) {
        let start = Instant::now();
        lock(worker).step()?;
        // Never no pause at all, so that a restore can take the lock.
        thread::sleep(pause.saturating_sub(start.elapsed()).max(pause / 10));
    }
    Ok(())
}

/// A panic ends the round, and is reported there.
fn lock(worker: &Mutex<Worker>) -> MutexGuard<'_, Worker> {
    worker.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the round for all threads when one ends, in whatever way.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
