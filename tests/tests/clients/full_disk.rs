//! A disk that really fills: a small tmpfs, in a mount namespace that ends with the node.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::process::Command;

use dirmesh_tests::code::{SUCCESS, UNAVAILABLE};
use dirmesh_tests::entry::{base, person, person_dn};
use dirmesh_tests::{Cluster, Node, Topology, Write, wait_until};

/// `data` becomes a link through /proc, by which commands outside the namespace reach the folder too.
fn start_on_small_disk(node: &mut Node) {
    let script = r#"mkdir "$0/disk" && mount -t tmpfs -o size=96m,mode=700 tmpfs "$0/disk" &&
        ln -s "/proc/$$/root$0/disk" "$0/data" && exec "$@""#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c", script]).arg(node.folder());
    node.start_under(&mut unshare);
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_confirms_nothing_and_recovers() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    cluster[1].start();
    start_on_small_disk(&mut cluster[2]);
    cluster.at(1).add_all(&base());
    cluster.at(1).add(person("ada"));
    cluster.settle();

    let filler = cluster[2].data_dir().join("filler");
    let filled = io::copy(&mut io::Read::take(io::repeat(1), 128 << 20), &mut File::create(&filler).unwrap());
    assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
    let large = |uid: &str| person(uid).with("description", "x".repeat(200_000));
    let mut admin = cluster[2].admin();
    // The log has claimed some room in advance.
    let mut outcomes = (0..500).map(|at| cluster.ledger().write(&mut admin, &Write::Add(large(&format!("p{at}")))));
    let refusal = outcomes.find(|outcome| *outcome.as_ref().unwrap() != SUCCESS).unwrap().unwrap();
    assert!(refusal == UNAVAILABLE && refusal.message.contains("full"), "{refusal:?}");
    cluster[2].wait_for_alarm("full disk");
    assert_eq!(admin.find("(uid=ada)").dns(), [person_dn("ada")]);

    let cookie = cluster[2].status_json(&[])["cookie"].take();
    cluster.at(1).add(large("from-peer").with("title", "y".repeat(200_000)));
    cluster[2].wait_for_link_error("full");
    assert_eq!(cluster[2].status_json(&[])["cookie"], cookie);
    assert!(!admin.has(&person_dn("from-peer")));
    cluster[1].wait_for_verdicts(&["behind"]);

    fs::remove_file(filler).unwrap();
    cluster[2].wait_for_no_alarm();
    wait_until("writes resume", || cluster.ledger().write(&mut admin, &Write::Add(large("after"))).unwrap() == SUCCESS);
    cluster.settle();
}

#[test]
fn a_node_that_fills_its_own_disk_can_be_exported_and_recovers() {
    let mut node = Node::stopped();
    start_on_small_disk(&mut node);
    let filler = node.data_dir().join("filler");
    fs::write(&filler, vec![1; 48 << 20]).unwrap();
    let (mut admin, ledger) = (node.admin(), dirmesh_tests::Ledger::default());
    admin.add_all(&base());
    let mut add = |at: usize| {
        let entry = person(&format!("p{at}")).with("description", "x".repeat(200_000));
        ledger.write(&mut admin, &Write::Add(entry)).unwrap()
    };
    let taken = (0..1000).position(|at| add(at) != SUCCESS).unwrap();
    node.wait_for_alarm("full disk");
    // LMDB resolves the link to the data, so this must run where the disk is mounted.
    let mut export = Command::new("nsenter");
    export.args(["--user", "--mount", "--preserve-credentials", "--target", &node.pid().to_string()]);
    export.arg(node.server().binary()).args(["export", "--config"]).arg(node.config());
    assert_eq!(dirmesh_tests::run(&mut export).success().matches("\ndn: uid=p").count(), taken);

    fs::remove_file(filler).unwrap();
    node.wait_for_no_alarm();
    wait_until("writes resume", || add(taken) == SUCCESS);
}
