//! `dirmesh man` and `dirmesh completions`, both made from the definition of the command line.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, CommandResult};

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where to put them, such as /usr/local/share/man/man1
    dir: PathBuf,
}

#[derive(clap::Args)]
pub struct CompletionArgs {
    shell: Shell,
}

pub fn man(ManArgs { dir }: &ManArgs) -> CommandResult {
    let written = fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(Cli::command(), dir));
    Ok(written.map_err(|error| format!("cannot write to {} ({error}); name another folder", dir.display()))?)
}

pub fn completions(args: &CompletionArgs) -> CommandResult {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "dirmesh", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
