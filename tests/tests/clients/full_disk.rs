//! A disk that really fills: a small tmpfs, in a mount namespace of its own.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Command;

use dirmesh_tests::code::{SUCCESS, UNAVAILABLE};
use dirmesh_tests::entry::{base, person, person_dn};
use dirmesh_tests::{Cluster, Daemon, Entry, Ledger, Node, PEOPLE, Scope, Signal, Topology, Write, wait_until};

/// The process that keeps the namespace, so that the disk outlives a node.
struct SmallDisk(Daemon);

impl SmallDisk {
    /// `data` becomes a link through /proc, by which commands outside the namespace reach the folder too.
    fn start(node: &mut Node) -> Self {
        let script = r#"mkdir "$0/disk" && mount -t tmpfs -o size=96m,mode=700 tmpfs "$0/disk" &&
            ln -s "/proc/$$/root$0/disk" "$0/data" && exec sleep infinity"#;
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c", script]).arg(node.folder());
        let mut disk = Self(Daemon::spawn(&mut unshare, &node.folder().join("server.log")));
        wait_until("the disk is mounted", || {
            assert_eq!(disk.0.exit_status(), None, "the disk cannot be mounted");
            node.data_dir().exists()
        });
        node.start_under(&mut disk.enter());
        disk
    }

    /// LMDB resolves the link to the data, so whatever opens it must run where the disk is mounted.
    fn enter(&self) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--user", "--mount", "--preserve-credentials", "--target", &self.0.pid().to_string()]);
        nsenter
    }
}

fn fill(filler: &Path) {
    let mut file = File::options().create(true).append(true).open(filler).unwrap();
    let filled = io::copy(&mut io::Read::take(io::repeat(1), 128 << 20), &mut file);
    assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
}

fn large(uid: &str) -> Entry {
    person(uid).with("description", "x".repeat(200_000))
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_confirms_nothing_and_recovers() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    cluster[1].start();
    let _disk = SmallDisk::start(&mut cluster[2]);
    cluster.at(1).add_all(&base());
    cluster.at(1).add(person("ada"));
    cluster.settle();

    let filler = cluster[2].data_dir().join("filler");
    fill(&filler);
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
    let disk = SmallDisk::start(&mut node);
    let filler = node.data_dir().join("filler");
    fs::write(&filler, vec![1; 48 << 20]).unwrap();
    let (mut admin, ledger) = (node.admin(), Ledger::default());
    admin.add_all(&base());
    let mut add = |at: usize| ledger.write(&mut admin, &Write::Add(large(&format!("p{at}")))).unwrap();
    let taken = (0..1000).position(|at| add(at) != SUCCESS).unwrap();
    node.wait_for_alarm("full disk");
    let mut export = disk.enter();
    export.arg(node.server().binary()).args(["export", "--config"]).arg(node.config());
    assert_eq!(dirmesh_tests::run(&mut export).success().matches("\ndn: uid=p").count(), taken);

    fs::remove_file(filler).unwrap();
    node.wait_for_no_alarm();
    wait_until("writes resume", || add(taken) == SUCCESS);
}

#[test]
fn a_node_restarts_on_a_full_disk_with_every_acknowledged_write_and_recovers() {
    for signal in [Signal::KILL, Signal::TERM] {
        let mut node = Node::stopped();
        let (disk, filler) = (SmallDisk::start(&mut node), node.data_dir().join("filler"));
        let mut admin = node.admin();
        admin.add_all(&[base(), vec![large("ada")]].concat());
        fill(&filler);
        let taken = (0..500).position(|at| admin.add(&large(&format!("p{at}"))) != SUCCESS).unwrap();
        node.end_with(signal);
        fill(&filler);

        node.start_under(&mut disk.enter());
        let count = |node: &Node| node.admin().search(PEOPLE, Scope::OneLevel, "(uid=*)", &["1.1"]).dns().len();
        assert_eq!(count(&node), taken + 1);
        assert_eq!(node.admin().add(&large("refused")), UNAVAILABLE);
        node.wait_for_alarm("full disk");

        fs::remove_file(filler).unwrap();
        wait_until("writes resume", || node.admin().add(&large("after")) == SUCCESS);
        node.wait_for_no_alarm();
        node.stop();
        node.start_under(&mut disk.enter());
        assert_eq!(count(&node), taken + 2);
    }
}
