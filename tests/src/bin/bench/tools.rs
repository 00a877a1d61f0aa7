//! The commands that need no node. Each runs in a new folder.

use std::fs::{self, File};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use dirmesh_tests::{Demo, Node, SUFFIX, Server};
use tempfile::TempDir;

use crate::instance::Site;
use crate::report::Sample;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Init,
    AddNode,
    Renew,
    Fingerprint,
    HashPassword,
    Convert,
    Man,
    Completions,
    /// Until it has printed its commands.
    Demo,
}

pub fn measure(site: &Site, tool: Tool) -> Result<Sample> {
    let folder = TempDir::new_in(&site.folder)?;
    let folder = folder.path();
    fs::write(folder.join("input"), "a password\n")?;
    let run = |arguments: &[&str]| {
        let mut command = Command::new(Server::Dirmesh.binary());
        site.run(command.args(arguments).current_dir(folder).stdin(File::open(folder.join("input"))?))
    };
    let init = ["init", "out", "--suffix", SUFFIX, "--host", "a.test", "--host", "b.test", "--host", "c.test"];
    if matches!(tool, Tool::AddNode | Tool::Renew) {
        run(&init)?;
    }
    let (finished, output) = match tool {
        Tool::Init => run(&init)?,
        Tool::AddNode => run(&["add-node", "out", "--host", "d.test"])?,
        Tool::Renew => run(&["renew", "out"])?,
        Tool::Fingerprint => {
            site.authority.certify(folder);
            run(&["fingerprint", "node.crt"])?
        }
        Tool::HashPassword => run(&["hash-password"])?,
        Tool::Convert => {
            let slapd = Node::new(Server::Slapd, 1, &site.authority, folder);
            run(&["convert", &slapd.config().to_string_lossy(), "out"])?
        }
        Tool::Man => run(&["man", "out"])?,
        Tool::Completions => run(&["completions", "bash"])?,
        Tool::Demo => {
            let start = Instant::now();
            let _demo = Demo::start();
            return Ok(Sample::milliseconds(start.elapsed()));
        }
    };
    ensure!(!output.is_empty() || folder.join("out").is_dir(), "the command printed nothing and wrote nothing");
    Ok(Sample::milliseconds(finished.elapsed))
}
