//! `dirmesh explain`: why the access rules let a client do something, or do not.

use std::io::{self, Write};
use std::net::IpAddr;
use std::sync::Arc;

use super::{CommandResult, NodeArgs};
use crate::access::{Actor, Identity, PASSWORD, Right, Route};
use crate::control;
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// Whom the client is bound as. Without it, the client is anonymous
    #[arg(long = "as", value_name = "DN")]
    client: Option<String>,
    /// The client's IP address
    #[arg(long, value_name = "ADDRESS")]
    from: Option<IpAddr>,
    /// The client uses TLS
    #[arg(long)]
    tls: bool,
    /// What the client wants to do
    right: Right,
    /// The entry
    #[arg(value_name = "DN")]
    entry: String,
    /// One of its attributes. Without it, the question is about the entry
    attribute: Option<String>,
}

pub fn run(args: &Args) -> CommandResult {
    let setup = Setup::load(&args.node.config)?;
    let schema = &setup.store.schema;
    let parse = |text: &str| schema.parse_dn(text.as_bytes()).map_err(|error| format!("{text:?}: {error}"));
    let is_bind = args.right == Right::Bind;
    if is_bind && args.client.is_some() {
        return Err("for `bind`, the client is the entry itself; leave out --as".into());
    }
    let identity = match parse(if is_bind { &args.entry } else { args.client.as_deref().unwrap_or_default() })? {
        dn if dn.is_root() => Identity::Anonymous,
        dn if dn == setup.admin => Identity::Admin(dn),
        dn => Identity::User(dn),
    };
    let dn = parse(&args.entry)?;
    if !dn.is_within(&setup.store.suffix) {
        return Err(format!("access rules cover only the suffix; end the DN with {}", setup.store.suffix).into());
    }
    let attribute = args.attribute.as_deref().or(is_bind.then_some(PASSWORD));
    let attribute = attribute.map(|name| schema.description(name.as_bytes())).transpose()?;
    if args.right == Right::Write && attribute.is_none() {
        return Err("`write` is decided for each attribute; name one after the DN".into());
    }
    let store = control::open_for_reading(&setup)?;
    let (snapshot, route) = (store.snapshot()?, Route { address: args.from, is_private: args.tls });
    let actor = Actor::new(&setup.access, &Arc::new(identity), route, &snapshot)?;
    let text = actor.explain(&snapshot, args.right, &dn, attribute.as_ref().map(|it| it.text()))?;
    Ok(writeln!(io::stdout(), "{text}")?)
}
