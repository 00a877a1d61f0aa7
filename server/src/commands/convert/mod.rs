//! `dirmesh convert`.

use super::CommandResult;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args) -> CommandResult {
    Err("`convert` is not built yet".into())
}
