//! An admin's commands, each timed from its start until what it wrote is on disk.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use dirmesh_tests::{Node, Server};

use crate::usage;

pub fn backup(node: &Node) -> Result<Duration> {
    let file = backup_file(node);
    if file.exists() {
        fs::remove_file(&file)?;
    }
    let elapsed = timed(command(node, "backup").arg(&file))?;
    ensure!(fs::metadata(&file)?.len() > 0, "the backup is empty");
    Ok(elapsed)
}

/// Of the last backup, in place of the stopped node's data.
pub fn restore(node: &Node) -> Result<Duration> {
    node.wipe_data();
    let start = Instant::now();
    timed(command(node, "restore").arg(backup_file(node)))?;
    usage::sync_files(&node.data_dir())?;
    Ok(start.elapsed())
}

pub fn check(node: &Node) -> Result<Duration> {
    timed(&mut command(node, "check"))
}

/// Neither server syncs its standard output, so this alone ends in the page cache.
pub fn export(node: &Node, entries: usize) -> Result<Duration> {
    let mut export = match node.server() {
        Server::Dirmesh => command(node, "export"),
        Server::Slapd => {
            let mut slapcat = Command::new(Server::Slapd.binary());
            slapcat.args(["-T", "cat", "-o", "ldif-wrap=no", "-f"]).arg(node.config());
            slapcat
        }
    };
    let file = node.folder().join("export.ldif");
    let elapsed = timed(export.stdout(File::create(&file)?))?;
    let mut exported = 0;
    for line in BufReader::new(File::open(&file)?).split(b'\n') {
        exported += usize::from(line?.starts_with(b"dn:"));
    }
    fs::remove_file(file)?;
    ensure!(exported == entries, "the export holds {exported} of {entries} entries");
    Ok(elapsed)
}

fn backup_file(node: &Node) -> PathBuf {
    node.folder().join("backup")
}

/// Not through [`Node::run`], whose deadline and polling suit a test.
fn command(node: &Node, name: &str) -> Command {
    let mut command = Command::new(node.server().binary());
    command.args([name, "--config"]).arg(node.config());
    command
}

pub fn timed(command: &mut Command) -> Result<Duration> {
    let start = Instant::now();
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(start.elapsed())
}
