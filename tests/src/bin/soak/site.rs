//! The five nodes, each with a disk and a wall clock of its own.
//!
//! The caller must be in a mount namespace that ends with it.

use std::fs;
use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use dirmesh_tests::{Cluster, Node, Output, Topology, run};
use rustix::fs::statvfs;

pub const NODES: [usize; 5] = [1, 2, 3, 4, 5];
pub const WRITABLE: [usize; 4] = [1, 2, 3, 4];
pub const READ_ONLY: usize = 5;
/// Node 1 runs from first to last, since a restart would hide a leak.
pub const MORTAL: [usize; 4] = [2, 3, 4, 5];
/// Gets a tmpfs for all temporary files, so that a busy disk breaks no deadline and an interrupted run leaves nothing.
/// libfaketime leaves its own files here too.
pub const SCRATCH: &str = "/dev/shm";

/// A tmpfs takes only as much memory as it holds.
const DISK_BYTES: u64 = 4 << 30;
const RECYCLE_BIN: &str = r#"recycle_bin = "20s""#;

pub struct Site {
    pub cluster: Cluster,
    compare_seconds: NonZeroU32,
}

/// What a reload can change.
#[derive(Clone, Copy, Debug, Default)]
pub struct Variant {
    pub without_peer: Option<usize>,
    pub with_index: bool,
}

impl Site {
    /// Stopped and empty.
    pub fn new(compare_seconds: NonZeroU32) -> Result<Self> {
        mount_tmpfs(Path::new(SCRATCH));
        let mut site = Self { cluster: Cluster::stopped(NODES.len(), Topology::Mesh), compare_seconds };
        for id in NODES {
            let node = &mut site.cluster[id];
            fs::create_dir(node.data_dir())?;
            mount_tmpfs(&node.data_dir());
            node.configure(|settings| settings.first_lines = vec![RECYCLE_BIN.to_owned()]);
            site.configure(id, Variant::default());
            site.set_clock(id, 0)?;
        }
        Ok(site)
    }

    /// Does nothing to a node that is running.
    pub fn start(&mut self, id: usize) {
        if !self.cluster[id].is_started() {
            let file = format!("FAKETIME_TIMESTAMP_FILE={}", self.file(id, "clock").display());
            self.cluster[id].start_with_faked_clock(&[&file, "FAKETIME_CACHE_DURATION=1"]);
        }
    }

    /// Sets the node's wall clock this far ahead of the true time, within a second.
    pub fn set_clock(&self, id: usize, seconds: i64) -> io::Result<()> {
        fs::rename(self.cluster[id].write_file("clock.new", &format!("{seconds:+}\n")), self.file(id, "clock"))
    }

    pub fn reload(&mut self, id: usize, variant: Variant) {
        self.configure(id, variant);
        if self.cluster[id].is_started() {
            let output = self.cluster[id].run("reload", &[]);
            // A new index needs room.
            if !output.stderr.contains("is full") {
                output.success();
            }
        }
    }

    fn configure(&mut self, id: usize, variant: Variant) {
        let providers = WRITABLE.into_iter().filter(|&other| other != id && Some(other) != variant.without_peer);
        let peers = providers.map(|other| format!("ldaps://{}", self.cluster.link(id, other).address())).collect();
        let indexed: &[&str] = if variant.with_index { &["description"] } else { &[] };
        self.cluster[id].configure(|settings| {
            settings.peers = peers;
            settings.last_lines = vec![
                format!("read_only = {}", id == READ_ONLY),
                format!("compare_every = \"{}s\"", self.compare_seconds),
                format!("[indexes]\nsubstring = {indexed:?}"),
            ];
        });
    }

    /// Shrinks the disk to what it holds, which costs no memory, unlike a file that fills it.
    pub fn fill_disk(&self, id: usize) -> Result<()> {
        // That fails if the node has written more meanwhile.
        for _ in 0..100 {
            if self.resize_disk(id, used_bytes(&self.cluster[id])?).status.success() {
                return Ok(());
            }
        }
        bail!("cannot shrink the disk of node {id}")
    }

    pub fn free_disk(&self, id: usize) {
        self.resize_disk(id, DISK_BYTES).success();
    }

    fn resize_disk(&self, id: usize, bytes: u64) -> Output {
        let options = format!("remount,size={bytes}");
        run(Command::new("mount").args(["-o", &options, "tmpfs"]).arg(self.cluster[id].data_dir()))
    }

    /// Replaces the node's one backup.
    pub fn back_up(&self, id: usize) {
        self.cluster[id].run("backup", &[&self.file(id, "backup").to_string_lossy()]).success();
    }

    pub fn restore(&mut self, id: usize) {
        self.cluster[id].kill();
        self.cluster[id].run("restore", &["--force", &self.file(id, "backup").to_string_lossy()]).success();
        self.start(id);
    }

    /// Copies each node's log, config and store into `folder`.
    pub fn keep_evidence(&self, folder: &Path) {
        for id in NODES {
            run(Command::new("cp").arg("-a").arg(self.cluster[id].folder()).arg(folder.join(format!("node{id}"))));
        }
    }

    fn file(&self, id: usize, name: &str) -> PathBuf {
        self.cluster[id].folder().join(name)
    }
}

pub fn used_bytes(node: &Node) -> io::Result<u64> {
    let disk = statvfs(node.data_dir())?;
    Ok((disk.f_blocks - disk.f_bfree) * disk.f_frsize)
}

fn mount_tmpfs(folder: &Path) {
    run(Command::new("mount").args(["-t", "tmpfs", "-o", &format!("size={DISK_BYTES},mode=700"), "tmpfs"]).arg(folder))
        .success();
}
