//! `dirmesh purge`.

use super::{CommandResult, NodeArgs};
use crate::order::Order;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// The deleted entry
    #[arg(value_name = "DN-OR-UUID")]
    entry: String,
    /// Purge every deleted entry that had this DN
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args) -> CommandResult {
    args.node.submit(Order::Purge { entry: args.entry, all: args.all })
}
