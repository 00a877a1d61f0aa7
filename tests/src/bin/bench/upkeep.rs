//! What an admin or a monitor asks of a loaded node. A command is timed from its start until what it wrote is on disk.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dirmesh_tests::entry::{group, person};
use dirmesh_tests::{Entry, Http, Server, request};
use serde_json::Value;

use crate::host::{Host, Setup};
use crate::instance::Product;
use crate::report::Sample;
use crate::turn::Turn;
use crate::{reads, usage};

#[derive(Clone, Copy)]
pub enum Job {
    Export,
    Check,
    Backup,
    Restore,
    Status,
    Reload,
    Explain,
    Conflicts,
    Resolve,
    Undelete,
    Purge,
    /// An HTTP path.
    Get(&'static str),
}

pub fn measure(host: &mut Host, job: Job, turn: Turn) -> Result<Sample> {
    let elapsed = match job {
        Job::Export => export(host)?,
        Job::Check => run(host, &["check"])?.0,
        Job::Backup => backup(host)?,
        Job::Restore => restore(host)?,
        Job::Status => prints(host, &["status", "--json"], "\"digest\"")?,
        Job::Reload => run(host, &["reload"])?.0,
        Job::Explain => {
            let [client, entry] = [0, 1].map(|number| host.corpus.dn(number));
            prints(host, &["explain", "--as", &client, "read", &entry], "Allowed")?
        }
        Job::Conflicts => prints(host, &["conflicts", "--json"], "[")?,
        Job::Resolve => resolve(host, turn)?,
        Job::Undelete => {
            let user = deleted_user(host, turn, &[])?;
            let (elapsed, _) = run(host, &["undelete", &user.dn])?;
            host.verify(&[reads::whole(&user)])?;
            host.admin()?.call(request::delete(&user.dn))?;
            elapsed
        }
        Job::Purge => {
            let user = deleted_user(host, turn, &[])?;
            let (elapsed, _) = run(host, &["purge", &user.dn])?;
            ensure!(run(host, &["undelete", &user.dn]).is_err(), "a purged entry came back");
            elapsed
        }
        Job::Get(path) => get(host, path)?,
    };
    Ok(Sample::milliseconds(elapsed))
}

/// Neither server syncs its standard output, so this alone ends in the page cache.
fn export(host: &mut Host) -> Result<Duration> {
    let mut export = if host.instance.product == Product::Slapd {
        let mut slapcat = Command::new(Server::Slapd.binary());
        slapcat.args(["-T", "cat", "-o", "ldif-wrap=no", "-f"]).arg(host.instance.node()?.config());
        slapcat
    } else {
        command(host, &["export"])?
    };
    let file = host.instance.site.folder.join("export.ldif");
    let elapsed = usage::run(&mut export, &file, host.instance.site.deadline)?.elapsed;
    let (mut exported, entries) = (0, host.corpus.entry_count());
    for line in BufReader::new(File::open(&file)?).split(b'\n') {
        exported += usize::from(line?.starts_with(b"dn:"));
    }
    fs::remove_file(file)?;
    ensure!(exported == entries, "the export holds {exported} of {entries} entries");
    Ok(elapsed)
}

fn backup(host: &mut Host) -> Result<Duration> {
    let file = backup_file(host);
    if file.exists() {
        fs::remove_file(&file)?;
    }
    let (finished, _) = host.instance.site.run(command(host, &["backup"])?.arg(&file))?;
    ensure!(fs::metadata(&file)?.len() > 0, "the backup is empty");
    Ok(finished.elapsed)
}

/// In place of the stopped node's data.
fn restore(host: &mut Host) -> Result<Duration> {
    if !backup_file(host).exists() {
        backup(host)?;
    }
    host.stop();
    host.instance.wipe()?;
    let start = Instant::now();
    host.instance.site.run(command(host, &["restore"])?.arg(backup_file(host)))?;
    usage::sync_files(&host.instance.data_dir())?;
    let elapsed = start.elapsed();
    fs::remove_file(backup_file(host))?;
    host.serve(Setup::Default).context("reading the restored node")?;
    Ok(elapsed)
}

fn backup_file(host: &Host) -> PathBuf {
    host.instance.site.folder.join("backup")
}

/// A group that has lost its last member is the conflict that one node can have by itself.
fn resolve(host: &mut Host, turn: Turn) -> Result<Duration> {
    let name = format!("emptied-{}", turn.number);
    deleted_user(host, turn, &[&name])?;
    let dn = group(&name, &[]).dn;
    let listed = |host: &mut Host| {
        let conflicts: Vec<Value> = serde_json::from_str(&run(host, &["conflicts", "--json"])?.1)?;
        let conflict = conflicts.iter().find(|conflict| conflict["dn"] == *dn);
        anyhow::Ok(conflict.and_then(|conflict| conflict["uuid"].as_str().map(String::from)))
    };
    let uuid = listed(host)?.context("an empty group is not listed as a conflict")?;
    let (elapsed, _) = run(host, &["resolve", &uuid, "--dismiss"])?;
    ensure!(listed(host)?.is_none(), "a dismissed conflict is still listed");
    host.admin()?.call(request::delete(&dn))?;
    Ok(elapsed)
}

/// Adds a user and groups of them alone, and deletes the user.
fn deleted_user(host: &Host, turn: Turn, groups: &[&str]) -> Result<Entry> {
    let (user, mut admin) = (person(&format!("gone-{}", turn.number)), host.admin()?);
    admin.call(request::add(&user))?;
    groups.iter().try_for_each(|name| admin.call(request::add(&group(name, &[&user.dn]))))?;
    admin.call(request::delete(&user.dn))?;
    Ok(user)
}

/// The listener is on for this one request, so that the other workloads meet the default settings.
fn get(host: &mut Host, path: &str) -> Result<Duration> {
    let node = host.instance.node()?;
    let (http, start) = (Http::turn_on(node), Instant::now());
    let (page, elapsed) = (http.get(path), start.elapsed());
    node.reconfigure(|settings| settings.last_lines.clear());
    ensure!(page.code == 200 && !page.body.is_empty(), "{path} gave {page:?}");
    Ok(elapsed)
}

fn prints(host: &mut Host, arguments: &[&str], expected: &str) -> Result<Duration> {
    let (elapsed, output) = run(host, arguments)?;
    ensure!(output.contains(expected), "{arguments:?} printed no {expected}: {output}");
    Ok(elapsed)
}

fn run(host: &mut Host, arguments: &[&str]) -> Result<(Duration, String)> {
    let (finished, output) = host.instance.site.run(&mut command(host, arguments)?)?;
    Ok((finished.elapsed, output))
}

/// Not through `Node::run`, whose deadline and polling suit a test.
fn command(host: &mut Host, arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(Server::Dirmesh.binary());
    command.args(arguments).arg("--config").arg(host.instance.node()?.config());
    Ok(command)
}
