//! `dirmesh check`: the config, and everything in the store that is derived from its records.

use std::io::{self, Write};

use storage::Store;

use super::{CommandResult, NodeArgs};
use crate::control;
use crate::setup::Setup;

const UNSOUND: &str = "what is derived from the store's records does not match them; \
                       stop the node and run `dirmesh check --repair`, which changes no entry's data";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// Rewrite whatever does not match the records. The node must be stopped
    #[arg(long)]
    repair: bool,
}

pub fn run(args: &Args) -> CommandResult {
    let (setup, mut out) = (Setup::load(&args.node.config)?, io::stdout().lock());
    writeln!(out, "The config is valid.")?;
    if !Store::exists(&setup.config.data_dir) {
        return Ok(writeln!(out, "There is no store yet.")?);
    }
    if args.repair {
        let store = control::open_stopped(&setup)?;
        let rows = store.repair()?;
        store.close()?;
        return match rows {
            0 => Ok(writeln!(out, "The store is sound, and needed no repair.")?),
            _ => Ok(writeln!(out, "Rewrote {rows} rows. The store is sound now.")?),
        };
    }
    let (findings, totals) = {
        let store = control::open_for_reading(&setup)?;
        let snapshot = store.snapshot()?;
        (snapshot.verify()?, snapshot.totals()?)
    };
    if findings.is_empty() {
        return Ok(writeln!(out, "The store is sound: {} entries, digest {}.", totals.entries, totals.summary.digest)?);
    }
    findings.iter().try_for_each(|finding| writeln!(out, "{finding}"))?;
    Err(UNSOUND.into())
}
