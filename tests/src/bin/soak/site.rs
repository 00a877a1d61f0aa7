//! The five nodes, each with a small disk and a wall clock of its own.
//!
//! The caller must be in a mount namespace that ends with it.

use std::fs::{self, File};
use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use dirmesh_tests::{Cluster, Topology, run};
use rustix::fs::{FallocateFlags, fallocate, statvfs};

pub const NODES: [usize; 5] = [1, 2, 3, 4, 5];
pub const WRITABLE: [usize; 4] = [1, 2, 3, 4];
pub const READ_ONLY: usize = 5;
/// Node 1 runs from first to last, since a restart would hide a leak.
pub const MORTAL: [usize; 4] = [2, 3, 4, 5];
/// Gets a tmpfs for all temporary files, so that a busy disk breaks no deadline and an interrupted run leaves nothing.
/// libfaketime leaves its own files here too.
pub const SCRATCH: &str = "/dev/shm";

/// A tmpfs takes only as much memory as it holds.
const DISK_SIZE: &str = "size=512m,mode=700";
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

    pub fn reload(&mut self, id: usize, variant: Variant) -> Result<()> {
        self.configure(id, variant);
        if self.cluster[id].is_started() {
            let output = self.cluster[id].run("reload", &[]);
            let excused = self.filler(id).exists() && output.stderr.contains("full");
            ensure!(output.status.success() || excused, "node {id} refused to reload: {}", output.stderr);
        }
        Ok(())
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

    pub fn fill_disk(&self, id: usize) -> io::Result<()> {
        let filler = File::options().create(true).append(true).open(self.filler(id))?;
        // The node takes and frees room meanwhile, so an attempt can ask for too much.
        for _ in 0..100 {
            let disk = statvfs(self.cluster[id].data_dir())?;
            if disk.f_bavail == 0 {
                break;
            }
            match fallocate(&filler, FallocateFlags::empty(), filler.metadata()?.len(), disk.f_bavail * disk.f_frsize) {
                Ok(()) | Err(rustix::io::Errno::NOSPC) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub fn free_disk(&self, id: usize) -> io::Result<()> {
        if self.filler(id).exists() { fs::remove_file(self.filler(id)) } else { Ok(()) }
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
    pub fn keep_evidence(&mut self, folder: &Path) -> io::Result<()> {
        for id in NODES {
            self.free_disk(id)?;
            run(Command::new("cp").arg("-a").arg(self.cluster[id].folder()).arg(folder.join(format!("node{id}"))));
        }
        Ok(())
    }

    fn filler(&self, id: usize) -> PathBuf {
        self.cluster[id].data_dir().join("filler")
    }

    fn file(&self, id: usize, name: &str) -> PathBuf {
        self.cluster[id].folder().join(name)
    }
}

fn mount_tmpfs(folder: &Path) {
    run(Command::new("mount").args(["-t", "tmpfs", "-o", DISK_SIZE, "tmpfs"]).arg(folder)).success();
}
