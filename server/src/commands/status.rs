//! `dirmesh status`: the running node's view of the cluster.

use std::io::{self, Write};

use replication::link::PeerState;

use super::{CommandResult, NodeArgs};
use crate::config::Config;
use crate::control::{self, Request};
use crate::status::Status;

/// A peer's write that has been owed for longer than this is not merely on its way.
const MAX_LAG_SECONDS: f64 = 5.0;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit with 1 unless the node is in sync and has no alarm
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> CommandResult {
    let status: Status = control::ask(&Config::load(&args.node.config)?.data_dir, &Request::Status)?;
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&status)?)?;
    } else {
        describe(&status, &mut out)?;
    }
    match trouble(&status).or(status.alarms.first().cloned()) {
        Some(trouble) if args.check => Err(trouble.into()),
        _ => Ok(()),
    }
}

/// Why the node is not in sync, if it is not.
pub fn trouble(status: &Status) -> Option<String> {
    if !status.ready {
        return Some("its first copy is under way".into());
    }
    status.peers.iter().find_map(|peer| match peer.state {
        PeerState::Live if peer.lag_seconds <= MAX_LAG_SECONDS => None,
        PeerState::Live => Some(format!("it is {:.0} s behind {}", peer.lag_seconds, peer.url)),
        state => Some(format!("the link to {} is {}", peer.url, state_name(state))),
    })
}

fn state_name(state: PeerState) -> String {
    format!("{state:?}").to_lowercase()
}

fn describe(status: &Status, out: &mut impl Write) -> io::Result<()> {
    let verdict = match trouble(status) {
        Some(trouble) => format!("is NOT in sync: {trouble}"),
        None if status.peers.is_empty() => "runs alone".into(),
        None => "is in sync".into(),
    };
    writeln!(out, "Server {} {verdict}.\n", status.server_id)?;
    writeln!(out, "suffix     {}{}", status.suffix, if status.read_only { " (read-only)" } else { "" })?;
    writeln!(out, "entries    {}", status.entries)?;
    writeln!(out, "digest     {}", status.digest)?;
    writeln!(
        out,
        "conflicts  {}{}",
        status.conflicts,
        if status.conflicts > 0 { " (see `dirmesh conflicts`)" } else { "" }
    )?;
    writeln!(out, "repairs    {}", status.repairs)?;
    for peer in &status.peers {
        let server = peer.server_id.map_or_else(String::new, |id| format!(" (server {id})"));
        let (state, lag, lost) = (state_name(peer.state), peer.lag_seconds, peer.disconnects);
        writeln!(out, "peer       {}{server}: {state}, lag {lag:.1} s, {lost} disconnects", peer.url)?;
        peer.error.iter().try_for_each(|error| writeln!(out, "           {error}"))?;
    }
    status.alarms.iter().try_for_each(|alarm| writeln!(out, "ALARM      {alarm}"))
}
