//! What each release wrote must go on being read. `tests/fixtures/make` makes the current version's fixtures.

#[path = "../../fixtures/messages.rs"]
mod messages;
#[path = "../../fixtures/shown.rs"]
mod shown;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use dirmesh_tests::code::{INVALID_CREDENTIALS, SUCCESS};
use dirmesh_tests::entry::{person, person_dn};
use dirmesh_tests::{Cluster, GROUPS, Node, SUFFIX, Topology, run, wait_until};
use serde_json::Value;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

fn versions() -> Vec<PathBuf> {
    let paths = fs::read_dir(FIXTURES).unwrap().map(|item| item.unwrap().path());
    let folders: Vec<_> = paths.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

fn unpack(version: &Path, node: &Node) {
    run(Command::new("tar").arg("-xzmof").arg(version.join("store.tar.gz")).arg("-C").arg(node.folder())).success();
}

#[test]
fn the_store_of_a_killed_node_of_each_version_opens() {
    for version in versions() {
        let cluster = Cluster::stopped(2, Topology::Mesh);
        unpack(&version, &cluster[1]);
        assert_whole(cluster, &version);
    }
}

#[test]
fn the_last_write_of_each_store_is_only_in_its_log() {
    for version in versions() {
        let node = Node::stopped();
        unpack(&version, &node);
        ["log.0", "log.1"].into_iter().for_each(|log| fs::remove_file(node.data_dir().join(log)).unwrap());
        let export = node.run("export", &[]).success();
        assert!(export.contains("uid=ada") && !export.contains("uid=logged"), "{version:?}");
    }
}

#[test]
fn a_backup_of_each_version_restores() {
    for version in versions() {
        let cluster = Cluster::stopped(2, Topology::Mesh);
        cluster[1].run("restore", &[version.join("backup").to_str().unwrap()]).success();
        assert_whole(cluster, &version);
    }
}

#[test]
fn peer_messages_keep_their_bytes() {
    let pinned = fs::read_to_string(Path::new(FIXTURES).join(env!("CARGO_PKG_VERSION")).join("messages.txt")).unwrap();
    let now = messages::listing();
    for (now, pinned) in now.lines().zip(pinned.lines()) {
        assert_eq!(now, pinned, "a change on the wire needs a new `VERSION` in replication/src/link/wire.rs");
    }
    assert_eq!(now.lines().count(), pinned.lines().count());
}

/// Node 1 has the fixture's data, node 2 is empty, and both are stopped.
fn assert_whole(mut cluster: Cluster, version: &Path) {
    let expected = fs::read_to_string(version.join("entries.ldif")).unwrap();
    cluster[1].start();
    cluster[1].run("check", &[]).success();
    assert_eq!(shown::entries(&cluster[1]), expected, "{version:?}");
    assert_contents(&cluster[1]);

    cluster[2].start();
    wait_until("the first copy is whole", || cluster[2].status().digest == cluster[1].status().digest);
    wait_until("the copy is served", || cluster[2].admin().has(SUFFIX));
    assert_eq!(cluster[2].admin().directory(), cluster[1].admin().directory());
    assert_contents(&cluster[2]);

    assert_takes_writes(&cluster[1]);
    wait_until("the writes have spread", || cluster[2].status().digest == cluster[1].status().digest);
    for id in [1, 2] {
        cluster[id].run("check", &[]).success();
        assert_eq!(cluster[id].status().repairs, 0);
    }
}

fn assert_contents(node: &Node) {
    let (mut admin, [ada, bob, twin, logged]) = (node.admin(), ["ada", "bob", "twin", "logged"].map(person_dn));
    for (dn, password) in [(&ada, "ada-secret"), (&bob, "bob-secret")] {
        assert_eq!(node.anonymous().bind(dn, password), SUCCESS);
        assert_eq!(node.anonymous().bind(dn, "wrong"), INVALID_CREDENTIALS);
    }
    assert_eq!(admin.find("(mail=ADA@example.com)").dns(), [&ada]);
    assert_eq!(admin.find("(cn=*son log*)").dns(), [&logged]);
    assert_eq!(admin.find(&format!("(memberOf={})", staff())).dns(), [&ada, &bob]);
    assert_eq!(admin.find("(member=cn=outsider,o=elsewhere)").dns(), [staff()]);
    assert_eq!(admin.read(&bob, &[]).values("description").len(), 70);
    assert_eq!(admin.read(&twin, &[]).value("title"), "first");
    assert!(admin.read(&format!("ou=gone,{SUFFIX}"), &[]).values("objectClass").contains(&"glue"));

    let conflicts: Vec<Value> = serde_json::from_str(&node.run("conflicts", &["--json"]).success()).unwrap();
    assert!(conflicts.iter().any(|conflict| conflict["kind"] == "twin" && conflict["dn"] == *twin), "{conflicts:?}");
}

fn assert_takes_writes(node: &Node) {
    let (mut admin, [binned, bob, lovelace]) = (node.admin(), ["binned", "bob", "lovelace"].map(person_dn));
    assert_eq!(admin.add(&person("new")), SUCCESS);
    assert_eq!(admin.rename(&person_dn("ada"), "uid=lovelace", None), SUCCESS);
    node.run("undelete", &[&binned]).success();
    node.run("undelete", &[&person_dn("purged")]).failure();
    assert_eq!(admin.read(&staff(), &[]).values("member"), ["cn=outsider,o=elsewhere", &binned, &bob, &lovelace]);
}

fn staff() -> String {
    format!("cn=staff,{GROUPS}")
}
