//! dirmesh as an RFC 4533 provider, to slapd, ldapsearch and python-ldap.

mod access;
mod histories;
mod mirror;
mod protocol;
pub(crate) mod replica;
mod stories;

use dirmesh_tests::{Cluster, Entry, wait_for};

/// The error names the first entries that differ.
fn compare(copy: &[Entry], original: &[Entry]) -> Result<(), String> {
    let only_in = |ours: &[Entry], theirs: &[Entry]| -> Vec<Entry> {
        ours.iter().filter(|entry| !theirs.contains(entry)).take(5).cloned().collect()
    };
    match copy == original {
        true => Ok(()),
        false => Err(format!("the copy has {:?}\nand lacks {:?}", only_in(copy, original), only_in(original, copy))),
    }
}

/// For two nodes that have taken writes which the ledger does not know.
#[track_caller]
fn heal(cluster: &Cluster) {
    cluster.heal();
    wait_for("the nodes agree", || compare(&cluster[1].admin().directory()?, &cluster[2].admin().directory()?));
}
