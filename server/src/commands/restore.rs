//! `dirmesh restore`.

use std::io::{self, Write};
use std::path::PathBuf;

use storage::bulk::Restore;

use super::input::Input;
use super::progress::{Meter, counted};
use super::{CommandResult, NodeArgs};
use crate::control;
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// Replace the entries that the node holds
    #[arg(long)]
    force: bool,
    /// Roll the whole cluster back: give this on one node, and empty the others
    #[arg(long)]
    new_cluster: bool,
    /// The backup, or - for standard input
    #[arg(value_name = "IN")]
    file: PathBuf,
}

pub fn run(args: &Args) -> CommandResult {
    let setup = Setup::load(&args.node.config)?;
    control::check_owner(&setup.config.data_dir)?;
    let (mut input, meter) = (Input::open(&args.file)?, Meter::new());
    let entries = Restore { force: args.force, new_cluster: args.new_cluster }
        .run(&mut input.file, &setup.config.data_dir, &setup.store, &|progress| meter.show(progress))
        .map_err(|error| input.explain(error))?;
    drop(meter);
    let next = if args.new_cluster {
        "This node now refuses peers with the old data: stop each other node, empty its `data_dir`, and start it again."
    } else {
        "Once started, the node gets all later writes from its peers."
    };
    Ok(writeln!(io::stdout(), "Restored {}. {next}", counted(entries, "entry", "entries"))?)
}
