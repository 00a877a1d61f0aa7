//! `dirmesh renew`: new certificates from the cluster CA, and `dirmesh fingerprint`, which names one to revoke.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::CommandResult;
use super::cluster_folder::{ClusterFolder, FolderError, read};
use super::init::{CERTIFICATE_FILE, InitError, KEY_FILE};
use crate::certificates::Subject;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `init` wrote, with the cluster CA
    dir: PathBuf,
    /// A node to renew, once per node [default: all]
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    /// Replace the key too, as after a leak
    #[arg(long)]
    new_key: bool,
}

pub fn run(args: &Args) -> CommandResult {
    let cluster = ClusterFolder::open(&args.dir)?;
    let mut nodes = args.hosts.iter().map(|name| cluster.node_named(name)).collect::<Result<Vec<_>, _>>()?;
    if nodes.is_empty() {
        nodes.clone_from(&cluster.nodes);
    }
    // All are read first, so that a damaged one leaves every node as it was.
    let subject = |name: &String| {
        let path = args.dir.join(name).join(CERTIFICATE_FILE);
        Subject::of_pem(read(&path)?.as_bytes()).map_err(|error| FolderError::Certificate { path, error })
    };
    let subjects = nodes.iter().map(subject).collect::<Result<Vec<_>, _>>()?;

    let mut out = io::stdout().lock();
    for (name, subject) in nodes.iter().zip(subjects) {
        let folder = args.dir.join(name);
        let put = |file, text: &str| replace(&folder, file, text).map_err(|error| InitError::writing(&folder, error));
        if args.new_key {
            let new = cluster.authority.issue(&subject.name, &subject.hosts)?;
            put(KEY_FILE, &new.key)?;
            put(CERTIFICATE_FILE, &new.certificate)?;
            writeln!(out, "Renewed {name}. To revoke its old key, list \"{}\".", subject.fingerprint())?;
        } else {
            put(CERTIFICATE_FILE, &cluster.authority.renew(&subject)?)?;
            writeln!(out, "Renewed {name}.")?;
        }
    }
    let and_key = if args.new_key { " and node.key" } else { "" };
    Ok(writeln!(out, "Copy each {CERTIFICATE_FILE}{and_key} to its host, and run `dirmesh reload` there.")?)
}

/// A node that is served from this folder may reload at any moment, and must never find half a file.
fn replace(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    File::open(folder)?.sync_all()
}

#[derive(clap::Args)]
pub struct FingerprintArgs {
    /// A node's certificate, in PEM
    certificate: PathBuf,
}

pub fn fingerprint(FingerprintArgs { certificate: path }: &FingerprintArgs) -> CommandResult {
    let pem = fs::read(path).map_err(|error| format!("cannot read {} ({error}); check the path", path.display()))?;
    let subject = Subject::of_pem(&pem).map_err(|error| FolderError::Certificate { path: path.clone(), error })?;

    Ok(writeln!(io::stdout(), "{}", subject.fingerprint())?)
}
