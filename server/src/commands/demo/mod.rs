//! `dirmesh demo`: three real nodes in one process, linked over TLS through relays that a person can cut.

mod cluster;
mod data;
mod its10653;

use std::io::{self, BufRead, Write};

use cluster::Cluster;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::CommandResult;
use super::serve::stop_signal;
use crate::daemon;
use crate::wording::quoted;

const SUFFIX: &str = "dc=example,dc=com";
const HELP: &str = "Type here:
  cut N      cut node N off from the others (clients still reach it)
  heal       end all cuts
  status     show each node's entries and digest
  its10653   play the partition in which OpenLDAP loses acknowledged writes
  quit       stop and remove everything, as Ctrl-C does";

#[derive(clap::Args)]
pub struct Args {
    /// Play OpenLDAP's ITS#10653, show the outcome, and stop
    #[arg(long)]
    its10653: bool,
}

pub fn run(args: &Args) -> CommandResult {
    let folder = tempfile::Builder::new().prefix("dirmesh-demo-").tempdir()?;
    let runtime = daemon::runtime()?;
    let outcome = runtime.block_on(async {
        let (told_to_stop, mut hangup) = (stop_signal()?, signal(SignalKind::hangup())?);
        tokio::select! {
            outcome = show(args, folder.path()) => outcome,
            () = told_to_stop => Ok(()),
            _ = hangup.recv() => Ok(()),
        }
    });
    // The cluster has been dropped, so its nodes are stopping. They need the folder until they are done.
    daemon::leave(runtime);
    outcome
}

async fn show(args: &Args, folder: &std::path::Path) -> CommandResult {
    let cluster = Cluster::start(&folder.join("cluster")).await?;
    data::plant(cluster.node(1)).await?;
    cluster.settle().await?;
    if args.its10653 {
        return its10653::play(&cluster).await;
    }
    say(&welcome(&cluster))?;

    let mut lines = typed_lines();
    while let Some(line) = lines.recv().await {
        let outcome = match line.to_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
            [] => Ok(()),
            ["cut", number @ ("1" | "2" | "3")] => {
                cluster.cut(number.parse()?);
                say(&format!("Node {number} is cut off. Write on both sides, then type `heal`."))
            }
            ["heal"] => cluster.heal().await,
            ["status"] => cluster.describe(),
            ["its10653"] => its10653::play(&cluster).await,
            ["quit" | "exit"] => return Ok(()),
            _ => say(HELP),
        };
        outcome.or_else(|error| say(&format!("That failed: {error}")))?;
    }
    // With no terminal, as in a container, it runs until it is stopped.
    std::future::pending().await
}

fn welcome(cluster: &Cluster) -> String {
    let admin = format!("-x -D cn=admin,{SUFFIX} -w {}", quoted(&cluster.password));
    let [ca, config] = [cluster.ca(), cluster.config(1)].map(|path| quoted(&path.to_string_lossy()));
    let (first, second, third) = (cluster.url(1, "ldap"), cluster.url(2, "ldaps"), cluster.url(3, "ldap"));
    let pages = cluster.pages().join("  ");
    format!(
        "Three nodes are replicating over TLS. Paste these into another terminal:

ldapsearch -H {first} {admin} -b {SUFFIX} -LLL '(uid=ada)' '*' memberOf
LDAPTLS_CACERT={ca} ldapsearch -H {second} {admin} -b {SUFFIX} -LLL dn
ldapsearch -H {third} {admin} -b {SUFFIX} -LLL '(objectClass=groupOfNames)'
printf 'dn: uid=zoe,ou=people,{SUFFIX}\\nobjectClass: account\\n' | ldapadd -H {first} {admin}
{} status --config {config}

Each node has a status page, with Prometheus metrics at /metrics:
  {pages}

{HELP}",
        quoted(&std::env::current_exe().unwrap_or_else(|_| "dirmesh".into()).to_string_lossy())
    )
}

/// A thread of its own, since a read from a terminal cannot be cancelled and must not delay the exit.
fn typed_lines() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut typed = io::stdin().lock().split(b'\n').map_while(Result::ok);
        typed.try_for_each(|line| sender.blocking_send(String::from_utf8_lossy(&line).into()))
    });
    lines
}

fn say(text: &str) -> CommandResult {
    Ok(writeln!(io::stdout(), "{text}")?)
}
