//! What a server uses of the machine, as Linux reports it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dirmesh_tests::files_under;
use rustix::fs::{Advice, SeekFrom, fadvise, seek};

use crate::turn::Late;

const MEMORY_SAMPLED_EVERY: Duration = Duration::from_millis(20);

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// Waits until the processes stop using the processor, though not for ever, and returns what they have used so far.
pub fn wait_until_idle(pids: &[u32]) -> Result<Duration> {
    // The heartbeats of a large mesh never stop.
    let murmur = Duration::from_millis(10) * (pids.len() / 4) as u32;
    let start = Instant::now();
    let mut before = total_cpu_time(pids)?;
    loop {
        thread::sleep(Duration::from_millis(50));
        let now = total_cpu_time(pids)?;
        if now <= before + murmur || start.elapsed() > Duration::from_secs(5) {
            return Ok(now);
        }
        before = now;
    }
}

pub fn total_cpu_time(pids: &[u32]) -> Result<Duration> {
    pids.iter().map(|pid| cpu_time(*pid)).sum()
}

/// User and system time of all threads, past and present.
fn cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The program's name, in brackets, may hold spaces. utime and stime are the 12th and 13th fields after it.
    let fields = stat.rsplit_once(") ").context("an unknown format of /proc")?.1.split(' ');
    let ticks = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

/// Mapped files included.
pub fn resident_bytes(pid: u32) -> Result<u64> {
    memory(pid, "VmRSS:").context("the server's memory is not in /proc")
}

/// What no file backs. Nothing once the process has ended.
fn anonymous_bytes(pid: u32) -> u64 {
    memory(pid, "RssAnon:").unwrap_or(0)
}

fn memory(pid: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<u64>().ok()? << 10)
}

/// The most anonymous memory that a server has had, over all its starts. Linux keeps no such peak, so it is sampled.
pub struct Peak(Arc<(AtomicU32, AtomicU64)>);

impl Peak {
    pub fn new() -> Self {
        let peak = Self(Arc::default());
        let watched = Arc::downgrade(&peak.0);
        thread::spawn(move || {
            while watched.upgrade().map(|shared| Self(shared).bytes()).is_some() {
                thread::sleep(MEMORY_SAMPLED_EVERY);
            }
        });
        peak
    }

    pub fn follow(&self, pid: Option<u32>) {
        self.0.0.store(pid.unwrap_or(0), Relaxed);
    }

    pub fn bytes(&self) -> u64 {
        let (pid, most) = &*self.0;
        let now = anonymous_bytes(pid.load(Relaxed));
        most.fetch_max(now, Relaxed).max(now)
    }
}

pub struct Finished {
    pub elapsed: Duration,
    pub peak_anonymous_bytes: u64,
}

/// Runs a program that must succeed, with its standard output going to `output`.
pub fn run(command: &mut Command, output: &Path, deadline: Duration) -> Result<Finished> {
    let errors = tempfile::NamedTempFile::new()?;
    command.stdout(File::create(output)?).stderr(errors.reopen()?);
    let (start, mut peak_anonymous_bytes) = (Instant::now(), 0);
    let mut child = command.spawn().with_context(|| format!("starting {command:?}"))?;
    loop {
        let elapsed = start.elapsed();
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&fs::read(errors)?));
            return Ok(Finished { elapsed, peak_anonymous_bytes });
        }
        if elapsed > deadline {
            child.kill().and_then(|()| child.wait())?;
            bail!(Late);
        }
        peak_anonymous_bytes = peak_anonymous_bytes.max(anonymous_bytes(child.id()));
        thread::sleep((elapsed / 100).clamp(Duration::from_micros(100), MEMORY_SAMPLED_EVERY));
    }
}

/// Blocks rather than lengths, since a map may be sparse.
pub fn disk_bytes(folder: &Path) -> io::Result<u64> {
    regular_files(folder).map(|path| Ok(fs::metadata(path)?.blocks() * 512)).sum()
}

pub fn sync_files(folder: &Path) -> io::Result<()> {
    regular_files(folder).try_for_each(|path| File::open(path)?.sync_all())
}

/// Caches a sparse file anew with no read-ahead, whose large folios would slow writes to it.
pub fn cache_page_by_page(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    fadvise(&file, 0, None, Advice::DontNeed)?;
    fadvise(&file, 0, None, Advice::Random)?;
    // The file is as long as the map, and nearly all of it is one hole at the end.
    let (mut offset, mut chunk) = (0, vec![0; 1 << 20]);
    while let Ok(data) = seek(&file, SeekFrom::Data(offset)) {
        offset = data + (&file).read(&mut chunk)? as u64;
    }
    Ok(())
}

fn regular_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    files_under(folder).into_iter().filter(|path| path.is_file())
}
