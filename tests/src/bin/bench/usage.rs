//! What a server uses of the machine, as Linux reports it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dirmesh_tests::{Node, Server, files_under};
use rustix::fs::{Advice, SeekFrom, fadvise, seek};

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// Waits until the processes stop using the processor, though not for ever, and returns what they have used so far.
pub fn wait_until_idle(pids: &[u32]) -> Result<Duration> {
    let total = || pids.iter().map(|pid| cpu_time(*pid)).sum::<Result<Duration>>();
    let start = Instant::now();
    let mut before = total()?;
    loop {
        thread::sleep(Duration::from_millis(50));
        let now = total()?;
        if now == before || start.elapsed() > Duration::from_secs(5) {
            return Ok(now);
        }
        before = now;
    }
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
    let statm = fs::read_to_string(format!("/proc/{pid}/statm"))?;
    let pages: u64 = statm.split(' ').nth(1).context("an unknown format of /proc")?.parse()?;
    Ok(pages * rustix::param::page_size() as u64)
}

/// Blocks rather than lengths, since a map may be sparse.
pub fn disk_bytes(folder: &Path) -> io::Result<u64> {
    regular_files(folder).map(|path| Ok(fs::metadata(path)?.blocks() * 512)).sum()
}

pub fn sync_files(folder: &Path) -> io::Result<()> {
    regular_files(folder).try_for_each(|path| File::open(path)?.sync_all())
}

/// Part of slapd's tuning: its file is cached anew with no read-ahead, whose large folios would slow its writes.
/// dirmesh is left as its import left it, since no user would do this.
pub fn prepare_page_cache(node: &Node) -> io::Result<()> {
    if node.server() != Server::Slapd {
        return Ok(());
    }
    let file = File::open(node.data_dir().join("data.mdb"))?;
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
