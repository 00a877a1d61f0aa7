//! `dirmesh status`: the running node's view of the cluster.

use std::io::{self, Write};

use serde::Serialize;

use super::progress::note;
use super::{CommandResult, NodeArgs};
use crate::config::Config;
use crate::control::{self, Request};
use crate::peer::survey::{Finding, Verdict};
use crate::setup::FollowReport;
use crate::status::{Status, state_name, trouble, verdict_given};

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
    /// Also ask each peer for its digest now, and compare
    #[arg(long)]
    cluster: bool,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<Vec<Finding>>,
}

pub fn run(args: &Args) -> CommandResult {
    let data_dir = match Config::load(&args.node.config) {
        Ok(config) => config.data_dir,
        // The node runs on the config that it last applied.
        Err(error) => {
            let Some(data_dir) = Config::data_dir_in(&args.node.config) else { return Err(error.into()) };
            note(format_args!("warning: the node cannot reload or restart with this config: {error}"));
            data_dir
        }
    };
    // First, since it can take seconds, by which the status would be old.
    let cluster = args.cluster.then(|| control::ask(&data_dir, &Request::Survey)).transpose()?;
    let answer = Answer { status: control::ask(&data_dir, &Request::Status)?, cluster };
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&answer)?)?;
    } else {
        describe(&answer, &mut out)?;
    }
    match answer.trouble().or(answer.status.alarms.first().cloned()) {
        Some(trouble) if args.check => Err(trouble.into()),
        _ => Ok(()),
    }
}

impl Answer {
    fn trouble(&self) -> Option<String> {
        let mut findings = self.cluster.iter().flatten();
        let odd = findings.find(|finding| !matches!(finding.verdict, Verdict::Same | Verdict::InFlight));
        trouble(&self.status).or(odd.map(explain))
    }
}

fn explain(Finding { url, verdict, error, .. }: &Finding) -> String {
    let verdict = match verdict {
        Verdict::Same => "has the same digest",
        Verdict::InFlight => "keeps up; writes in flight left no moment to compare digests",
        Verdict::Behind => "lacks writes of this node; see `dirmesh status` there",
        Verdict::Ahead => "has writes that this node lacks",
        Verdict::Apart => "and this node each lack writes of the other; see `dirmesh status` there",
        Verdict::Diverged => "has another digest for the same writes; unless a repair ends this, run `dirmesh check`",
        Verdict::Copying => "cannot be compared until a first copy is whole",
        Verdict::Unreachable => "could not be asked: ",
    };
    format!("{url} {verdict}{}", error.as_deref().unwrap_or_default())
}

fn describe(answer @ Answer { status, cluster }: &Answer, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Server {} {}.\n", status.server_id, verdict_given(answer.trouble(), status))?;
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
    if status.indexing {
        writeln!(out, "indexes    being built in the background")?;
    }
    for peer in &status.peers {
        let server = peer.server_id.map_or_else(String::new, |id| format!(" (server {id})"));
        let (state, lag, lost) = (state_name(peer.state), peer.lag_seconds, peer.disconnects);
        writeln!(out, "peer       {}{server}: {state}, lag {lag:.1} s, {lost} disconnects", peer.url)?;
        peer.error.iter().try_for_each(|error| writeln!(out, "           {error}"))?;
    }
    if let Some(FollowReport { url, state, disconnects, received, deleted, skipped, error }) = &status.follow {
        let state = state_name(*state);
        writeln!(out, "follows    {url}: {state}, {received} received, {deleted} deleted, {disconnects} disconnects")?;
        error.iter().chain(skipped).try_for_each(|error| writeln!(out, "           {error}"))?;
    }
    for finding in cluster.iter().flatten() {
        writeln!(out, "compared   {}", explain(finding))?;
    }
    status.alarms.iter().try_for_each(|alarm| writeln!(out, "ALARM      {alarm}"))
}
