//! The partition of OpenLDAP ITS#10653, played on the demo's cluster.

use std::ops::RangeInclusive;

use replication::Uuid;
use storage::Options;

use super::cluster::Cluster;
use super::{data, say};
use crate::commands::CommandResult;

const ACCOUNT: &[(&str, &str)] = &[("objectClass", "account")];

pub(super) async fn play(cluster: &Cluster) -> CommandResult {
    // Names of its own, so that it can be played again.
    let run = Uuid::new_v4().as_fields().1;
    let name = |what: &str| data::person(&format!("{what}-{run:04x}"));
    let probes =
        |side: u16, numbers: RangeInclusive<u8>| numbers.map(move |number| name(&format!("side{side}-{number}")));
    let one = cluster.node(1);
    cluster.settle().await?;
    for dn in [name("doomed"), name("old")] {
        data::add(one, &dn, ACCOUNT).await?;
    }
    cluster.settle().await?;

    say("Node 1 is cut off from nodes 2 and 3.")?;
    cluster.cut(1);
    let add_probes = async |side, numbers| {
        for dn in probes(side, numbers) {
            data::add(cluster.node(side), &dn, ACCOUNT).await?;
        }
        CommandResult::Ok(())
    };
    add_probes(1, 1..=20).await?;
    let [doomed, old, new] = ["doomed", "old", "new"].map(|what| data::parse(one, &name(what)));
    let (doomed, old, new, setup) = (doomed?, old?, new?, one.setup());
    let options = Options { by: setup.admin.text(), ..Options::default() };
    one.write(|txn| txn.delete(&doomed, options)).await?;
    one.write(|txn| txn.rename(&old, &new, true, options)).await?;
    add_probes(1, 21..=25).await?;
    say("Node 1 adds 20 entries, deletes one, renames another, and adds 5 more.")?;
    add_probes(2, 1..=25).await?;
    say("Node 2 adds 25 entries.")?;
    cluster.describe()?;

    say("The partition heals. Here OpenLDAP loses node 1's first 20 entries, and still shows equal contextCSNs.")?;
    cluster.heal().await?;
    let mut sound = true;
    for number in 1..=3 {
        let (node, mut found) = (cluster.node(number), [0, 0]);
        let snapshot = node.store.snapshot()?;
        for (side, count) in (1..).zip(&mut found) {
            for dn in probes(side, 1..=25) {
                *count += usize::from(snapshot.lookup(&data::parse(node, &dn)?)?.is_some());
            }
        }
        let applied =
            snapshot.lookup(&doomed)?.is_none() && snapshot.lookup(&old)?.is_none() && snapshot.lookup(&new)?.is_some();
        let rest = if applied { "and the delete and the rename" } else { "but NOT the delete and the rename" };
        say(&format!("  node {number} has {} of node 1's 25 entries, {} of node 2's 25, {rest}", found[0], found[1]))?;
        sound &= applied && found == [25, 25];
    }
    if sound { say("No write was lost.") } else { Err("a write was lost; please report this as a bug".into()) }
}
