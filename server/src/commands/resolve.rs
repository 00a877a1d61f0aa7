//! `dirmesh resolve`.

use replication::Uuid;

use super::{CommandResult, NodeArgs};
use crate::order::Order;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("how").required(true))]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// The entry, as `dirmesh conflicts` lists it
    uuid: Uuid,
    /// Leave all as it stands, and take the entry off the list
    #[arg(long, group = "how")]
    dismiss: bool,
    /// Put a twin's values and memberships, but not its password, into the holder, and delete the twin
    #[arg(long, group = "how")]
    merge: bool,
    /// Give a twin another name, such as uid=ada2
    #[arg(long, group = "how", value_name = "RDN")]
    rename: Option<String>,
}

pub fn run(args: Args) -> CommandResult {
    args.node.submit(match args.rename {
        Some(rdn) => Order::Rename { uuid: args.uuid, rdn },
        None if args.merge => Order::Merge(args.uuid),
        None => Order::Dismiss(args.uuid),
    })
}
