//! The workloads of one node.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dirmesh_tests::request;
use dirmesh_tests::{Entry, GROUPS, PEOPLE, SUFFIX};

use crate::corpus::Corpus;
use crate::data::password;
use crate::generator::{Limit, Pool};
use crate::groups::{self, Size};
use crate::host::{CONNECTIONS, Host, Setup};
use crate::instance::Product;
use crate::pages::Listing;
use crate::reads::{self, Read};
use crate::report::Sample;
use crate::tails::{self, Beside};
use crate::turn::Turn;
use crate::wide::Wide;
use crate::writes::{Write, Writes};
use crate::{upkeep, usage};

/// Enough that a server has a handshake to work on while the others' clients compute.
const DIALLERS: usize = 4;

#[derive(Clone, Copy)]
pub enum Job {
    Import,
    Disk,
    /// After a dump, mapped files included.
    Resident,
    /// Over all that the node has served in this run, without mapped files.
    PeakMemory,
    /// With this many connections.
    Read(Read, usize),
    Write(Write, usize),
    /// A user's searches, under ten access rules.
    GuardedRead,
    List(fn(&Corpus) -> Listing),
    SyncRefresh,
    Connect,
    PhotoWrite,
    GroupAdd(Size),
    GroupRead(Size),
    MoveSubtree,
    Tail(Beside),
    Sustain(Duration),
    Start,
    Recover,
    Upkeep(upkeep::Job),
}

pub fn measure(host: &mut Host, job: Job, turn: Turn) -> Result<Sample> {
    let sample = attempt(host, job, turn);
    // The next turn is another server's, and gets the machine to itself.
    if sample.is_err() {
        host.kill();
    } else if host.instance.is_started() {
        host.wait_until_idle()?;
    }
    sample
}

fn attempt(host: &mut Host, job: Job, turn: Turn) -> Result<Sample> {
    match job {
        Job::Import | Job::Disk => {}
        Job::GuardedRead => host.serve(Setup::Rules)?,
        Job::SyncRefresh | Job::Tail(Beside::FirstCopy) => host.serve(Setup::Provider)?,
        _ => host.serve(Setup::Default)?,
    }
    match job {
        Job::Import => host.load(),
        Job::Disk => host.load().and_then(|_| Ok(Sample::bytes(usage::disk_bytes(&host.instance.data_dir())?))),
        Job::Resident => Ok(Sample::bytes(usage::resident_bytes(host.instance.pid()?)?)),
        Job::PeakMemory => Ok(Sample::bytes(host.peak.bytes())),
        Job::Read(kind, connections) => read(host, kind, connections, turn),
        Job::Write(kind, connections) => write(host, kind, connections, turn),
        Job::GuardedRead => read(host, Read::UserSearch, CONNECTIONS, turn),
        Job::List(listing) => list(host, &listing(host.corpus), turn),
        Job::SyncRefresh => list(host, &Listing::refresh(host.corpus), turn),
        Job::Connect => connect(host, turn),
        Job::PhotoWrite => write_photos(host, turn),
        Job::GroupAdd(size) => groups::add_members(host, size, turn),
        Job::GroupRead(size) => groups::read(host, size, turn),
        Job::MoveSubtree => move_subtree(host),
        Job::Tail(beside) => tails::measure(host, beside, turn),
        Job::Sustain(time) => sustain(host, time, turn),
        Job::Start => restart(host, turn),
        Job::Recover => recover(host, turn),
        Job::Upkeep(job) => upkeep::measure(host, job, turn),
    }
}

fn read(host: &Host, read: Read, connections: usize, turn: Turn) -> Result<Sample> {
    let (requests, uid) = (host.corpus.requests(read), host.corpus.name(0).uid);
    let mut pool = if read.as_user() {
        Pool::bound(&[host.endpoint()], connections, &host.corpus.dn(0), &password(&uid))?
    } else {
        host.pool(connections)?
    };
    let (steps, weight) = (read.steps(), read.weight(host.corpus));
    // What reads every entry is warm from the first dump.
    if weight == 1 {
        pool.run(&requests, Limit::Repeat { time: turn.time / 5, steps })?.verified()?;
    }
    Ok(host.timed(&mut pool, &requests, Limit::Repeat { time: turn.time, steps })?.1.weighted(weight))
}

fn list(host: &Host, listing: &Listing, turn: Turn) -> Result<Sample> {
    let (mut channel, product) = (host.admin()?, host.instance.product);
    let ((count, elapsed), cpu) = host.cpu_for(|| repeat(turn.time, || listing.fetch(&mut channel, product)))?;
    Ok(Sample::rate(count, elapsed).with_cpu(cpu, count))
}

/// Returns the sum of what `work` returned, and how long it all took.
fn repeat(time: Duration, mut work: impl FnMut() -> Result<usize>) -> Result<(usize, Duration)> {
    let (start, mut count) = (Instant::now(), 0);
    while count == 0 || start.elapsed() < time {
        count += work()?;
    }
    Ok((count, start.elapsed()))
}

/// Each connection makes a full TLS handshake, binds as a user and unbinds.
fn connect(host: &Host, turn: Turn) -> Result<Sample> {
    let endpoint = host.instance.tls_endpoint();
    let (dn, secret) = (host.corpus.dn(0), password(&host.corpus.name(0).uid));
    let visit = || endpoint.bound(&dn, &secret)?.send(&request::message(2, request::unbind())).map(|()| 1);
    let ((count, elapsed), cpu) = host.cpu_for(|| {
        thread::scope(|scope| {
            let diallers = [(); DIALLERS].map(|()| scope.spawn(|| repeat(turn.time, visit)));
            diallers.into_iter().try_fold((0, Duration::ZERO), |(count, elapsed), dialler| {
                let (own_count, own_elapsed) = dialler.join().expect("a dialler does not panic")?;
                Ok((count + own_count, elapsed.max(own_elapsed)))
            })
        })
    })?;
    Ok(Sample::rate(count, elapsed).with_cpu(cpu, count))
}

fn write(host: &mut Host, write: Write, connections: usize, turn: Turn) -> Result<Sample> {
    host.changed |= write != Write::Modify;
    let writes = Writes::new(write, host.corpus, turn);
    // Twice as long as reads, so that work which a server puts off falls inside the turn.
    let time = 2 * turn.time;
    // Making requests that cannot be sent in time would take longer than the turn.
    let top_rate = if connections == 1 || host.instance.product != Product::Dirmesh { 20_000.0 } else { 200_000.0 };
    let requests = writes.requests(writes.most().min((top_rate * time.as_secs_f64()) as usize).max(1));
    let (run, sample) = host.timed(&mut host.pool(connections)?, &requests, Limit::Within(time))?;
    host.verify(&writes.checks(run.operations)).context("reading the writes back")?;
    Ok(sample)
}

fn write_photos(host: &Host, turn: Turn) -> Result<Sample> {
    let (writes, checks) = Wide::new(host.corpus).new_photos(turn.number);
    let (run, sample) = host.timed(&mut host.pool(CONNECTIONS)?, &writes, Limit::Within(2 * turn.time))?;
    host.verify(&checks[..run.operations]).context("reading the photos back")?;
    Ok(sample)
}

/// Moves the unit that holds all users below another, and back. The figure is the mean of the two.
fn move_subtree(host: &Host) -> Result<Sample> {
    let (mut admin, mut elapsed) = (host.admin()?, Duration::ZERO);
    let rdn = "ou=people";
    for (from, parent) in [(PEOPLE, GROUPS), (&format!("{rdn},{GROUPS}"), SUFFIX)] {
        let start = Instant::now();
        admin.call(request::rename(from, rdn, Some(parent)))?;
        elapsed += start.elapsed();
        let moved = |number| {
            let user = host.corpus.user(number);
            reads::by_uid(&Entry { dn: format!("uid={},{rdn},{parent}", user.value("uid")), ..user })
        };
        let sample = (0..host.corpus.size()).step_by(1 + host.corpus.size() / 1000);
        host.verify(&sample.map(moved).collect::<Vec<_>>()).context("reading the moved users")?;
    }
    Ok(Sample::milliseconds(elapsed / 2))
}

/// The rate, and the longest wait. Requests are made as they are sent, since there are too many to hold.
fn sustain(host: &mut Host, time: Duration, turn: Turn) -> Result<Sample> {
    host.changed = true;
    let (writes, mut pool) = (Writes::new(Write::Sustained, host.corpus, turn), host.pool(CONNECTIONS)?);
    let (run, cpu) =
        host.cpu_for(|| pool.run_made(usize::MAX, |number| writes.request(number), Limit::Within(time))?.verified())?;
    host.verify(&writes.checks(run.operations)).context("reading the writes back")?;
    let sample = Sample::rate(run.operations, run.elapsed).with_cpu(cpu, run.operations);
    Ok(sample.and(run.longest_wait.as_secs_f64() * 1e3))
}

fn restart(host: &mut Host, turn: Turn) -> Result<Sample> {
    host.stop();
    let elapsed = host.start()?;
    if turn.round + 1 == turn.rounds {
        host.warm_up()?;
    }
    Ok(Sample::milliseconds(elapsed))
}

/// From SIGKILL at the end of heavy writes, all of which must be there afterwards.
fn recover(host: &mut Host, turn: Turn) -> Result<Sample> {
    host.changed = true;
    let writes = Writes::new(Write::Mixed, host.corpus, turn);
    let limit = Limit::Within(2 * turn.time);
    let run = host.pool(CONNECTIONS)?.run_made(writes.most(), |number| writes.request(number), limit)?.verified()?;
    host.kill();
    let elapsed = host.start()?;
    host.verify(&writes.checks(run.operations)).context("reading the writes back")?;
    Ok(Sample::milliseconds(elapsed))
}
