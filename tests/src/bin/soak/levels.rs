//! Whether memory, descriptors and files level off.

use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use dirmesh_tests::{Cluster, Node};

use crate::site::{NODES, used_bytes};

/// Fewer rounds show only the warming up.
pub const MIN_ROUNDS: usize = 9;
const MIB: u64 = 1 << 20;
/// A deleted entry leaves a tombstone for good, and a row in each group that it was ever in.
const BYTES_PER_DELETE: u64 = 2 << 10;

#[derive(Default)]
pub struct Levels(Vec<Level>);

/// The most that any node uses.
#[derive(Clone, Copy, Default)]
pub struct Level {
    memory_bytes: u64,
    descriptors: u64,
    disk_bytes: u64,
    deletes: u64,
}

impl Levels {
    /// Takes one round's level. `deletes` counts from the start.
    pub fn measure(&mut self, cluster: &Cluster, deletes: u64) -> Result<Level> {
        let levels = NODES.iter().map(|&id| Level::of(&cluster[id], deletes)).collect::<Result<Vec<_>>>()?;
        let level = Level::peak(&levels);
        self.0.push(level);
        Ok(level)
    }

    /// Compares the last third of the rounds with the middle one. Steady growth would put it higher by half.
    /// Until the run is `over`, the margin is wide, since the allocator takes many rounds to reach its level.
    pub fn judge(&self, over: bool) -> Result<()> {
        if self.0.len() < MIN_ROUNDS {
            return Ok(());
        }
        let mut thirds = self.0.rchunks(self.0.len() / 3).map(Level::peak);
        let (last, middle) = thirds.next().zip(thirds.next()).context("too few rounds")?;
        let tombstones = (last.deletes - middle.deletes) * BYTES_PER_DELETE;
        for (what, before, now, slack) in [
            ("memory", middle.memory_bytes, last.memory_bytes, 16 * MIB),
            ("descriptors", middle.descriptors, last.descriptors, 8),
            ("files", middle.disk_bytes, last.disk_bytes, 16 * MIB + tombstones),
        ] {
            ensure!(
                now <= before + before / if over { 8 } else { 3 } + slack,
                "the use of {what} keeps growing: from {middle} to {last}"
            );
        }
        Ok(())
    }

    pub fn peak(&self) -> Level {
        Level::peak(&self.0)
    }
}

impl Level {
    fn of(node: &Node, deletes: u64) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{}/status", node.pid()))?;
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
        Ok(Self {
            memory_bytes: memory.context("an unknown format of /proc")?.trim().parse::<u64>()? << 10,
            descriptors: fs::read_dir(format!("/proc/{}/fd", node.pid()))?.count() as u64,
            disk_bytes: used_bytes(node)?,
            deletes,
        })
    }

    fn peak(levels: &[Self]) -> Self {
        let most = |part: fn(&Self) -> u64| levels.iter().map(part).max().unwrap_or(0);
        Self {
            memory_bytes: most(|level| level.memory_bytes),
            descriptors: most(|level| level.descriptors),
            disk_bytes: most(|level| level.disk_bytes),
            deletes: most(|level| level.deletes),
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (memory, disk) = (self.memory_bytes / MIB, self.disk_bytes / MIB);
        write!(formatter, "{memory} MiB RssAnon, {} descriptors, {disk} MiB of files", self.descriptors)
    }
}
