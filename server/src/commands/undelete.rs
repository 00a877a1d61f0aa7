//! `dirmesh undelete`.

use super::{CommandResult, NodeArgs};
use crate::order::Order;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// The deleted entry. Of several that had one DN, the one that was deleted last comes back
    #[arg(value_name = "DN-OR-UUID")]
    entry: String,
    /// Bring it back under another name, such as uid=ada2
    #[arg(long, value_name = "RDN")]
    rename: Option<String>,
}

pub fn run(args: Args) -> CommandResult {
    args.node.submit(Order::Undelete { entry: args.entry, rdn: args.rename })
}
