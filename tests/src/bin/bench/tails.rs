//! The 99th percentile of a search by uid, alone and while the node does something heavy.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dirmesh_tests::request::{self, filter};
use dirmesh_tests::{SUFFIX, Scope};

use crate::channel::Channel;
use crate::corpus::Contents;
use crate::data::Directory;
use crate::generator::{Limit, Request};
use crate::host::{CONNECTIONS, Host};
use crate::instance::Instance;
use crate::reads::Read;
use crate::report::Sample;
use crate::turn::{Late, Turn};
use crate::writes::{Write, Writes};

const READ_EVERY: Duration = Duration::from_millis(1);
const NO_SUCH_OBJECT: Option<u32> = Some(32);

#[derive(Clone, Copy)]
pub enum Beside {
    Nothing,
    /// Adds and modifies on 32 connections.
    Writes,
    /// One connection that scans, again and again.
    Scan,
    /// An empty peer that is being filled.
    FirstCopy,
}

pub fn measure(host: &mut Host, beside: Beside, turn: Turn) -> Result<Sample> {
    let time = 2 * turn.time;
    let (sample, ()) = match beside {
        Beside::Nothing => read_during(host, move || {
            thread::sleep(time);
            Ok(())
        })?,
        Beside::Scan => {
            let (mut pool, scans) = (host.pool(1)?, host.corpus.requests(Read::Scan));
            let scans: &[Request] = &scans;
            read_during(host, || pool.run(scans, Limit::Repeat { time, steps: 1 })?.verified().map(drop))?
        }
        Beside::Writes => {
            host.changed = true;
            let (mut pool, writes) = (host.pool(CONNECTIONS)?, Writes::new(Write::Mixed, host.corpus, turn));
            let write = || pool.run_made(writes.most(), |number| writes.request(number), Limit::Within(time));
            let (sample, run) = read_during(host, write)?;
            (sample, host.verify(&writes.checks(run.verified()?.operations)).context("reading the writes back")?)
        }
        Beside::FirstCopy => {
            let (_peer, mut channel) = begin_copy(host)?;
            let directory: &Directory = host.corpus;
            read_during(host, || wait_for_copy(&mut channel, directory, time))?
        }
    };
    Ok(sample)
}

/// Searches at a steady pace for as long as `work` takes.
///
/// A search that is due while an earlier one is still unanswered counts its wait too. Otherwise a stall of a whole
/// second would be one slow search among a thousand, and not show.
fn read_during<T: Send>(host: &Host, work: impl FnOnce() -> Result<T> + Send) -> Result<(Sample, T)> {
    let (mut pool, searches) = (host.pool(1)?, host.corpus.requests(Read::Search));
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        let (mut waits, mut due) = (Vec::new(), Instant::now());
        for search in searches.iter().cycle() {
            if let Some(early) = due.checked_duration_since(Instant::now()) {
                thread::sleep(early);
                // Waking late is not the server's doing.
                due = Instant::now();
            }
            pool.run(&[search], Limit::All)?.verified()?;
            waits.push(due.elapsed());
            due += READ_EVERY;
            if worker.is_finished() {
                break;
            }
        }
        waits.sort_unstable();
        let p99 = Sample::of(waits[(waits.len() * 99).div_ceil(100) - 1].as_secs_f64() * 1e6);
        Ok((p99, worker.join().expect("the load does not panic")?))
    })
}

/// Returns an empty peer once it knows of the suffix, and a connection to it.
fn begin_copy<'a>(host: &Host<'a>) -> Result<(Instance<'a>, Channel)> {
    let mut peer = Instance::new(host.instance.site, host.instance.product, 2, Contents::Plain)?;
    peer.set_peers(vec![host.instance.tls_endpoint().address]);
    // Made now, or a small copy would be over first.
    host.corpus.requests(Read::Search);
    peer.start()?;
    let (mut channel, start) = (peer.endpoint().admin()?, Instant::now());
    while look_up(&mut channel, SUFFIX)? == NO_SUCH_OBJECT {
        ensure!(start.elapsed() < peer.site.deadline, Late);
        thread::sleep(READ_EVERY);
    }
    Ok((peer, channel))
}

/// Until the peer shows the file's last entry, or for `time`.
fn wait_for_copy(peer: &mut Channel, directory: &Directory, time: Duration) -> Result<()> {
    let (last, start) = (directory.group_dn(directory.group_count() - 1), Instant::now());
    while start.elapsed() < time && look_up(peer, &last)? != Some(0) {
        thread::sleep(20 * READ_EVERY);
    }
    Ok(())
}

fn look_up(channel: &mut Channel, dn: &str) -> Result<Option<u32>> {
    channel.exchange(request::search(dn, Scope::Base, filter::everything(), &["1.1"]), |_| {})
}
