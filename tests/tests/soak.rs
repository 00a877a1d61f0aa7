//! The soak passes a sound cluster, and its judge notices each kind of harm.
#![cfg(feature = "clients")]

use std::process::Command;

use dirmesh_tests::Server;

/// Whether a short soak passed, and all that it printed.
fn soak(arguments: &str) -> (bool, String) {
    let evidence = tempfile::tempdir().expect("a temporary folder");
    let mut soak = Command::new(env!("CARGO_BIN_EXE_soak"));
    soak.env("DIRMESH", Server::Dirmesh.binary()).env("TMPDIR", evidence.path());
    // It has deadlines of its own.
    let output = soak.args(["--people", "20"]).args(arguments.split(' ')).output().expect("the soak starts");
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[track_caller]
fn assert_caught(sabotage: &str, complaint: &str) {
    let (passed, text) = soak(&format!("--seconds 300 --round-seconds 0 --faults 0 --sabotage {sabotage}"));
    assert!(!passed && text.contains(complaint) && text.contains("logs and stores"), "{text}");
}

#[test]
fn a_round_of_faults_passes() {
    let (passed, text) = soak("--seconds 0 --round-seconds 4 --faults 8");
    assert!(passed, "{text}");
}

#[test]
fn a_lost_entry_is_caught() {
    assert_caught("lose", "lost: uid=victim");
}

#[test]
fn a_revived_entry_is_caught() {
    assert_caught("revive", "not gone: uid=victim");
}

#[test]
fn a_node_that_stays_behind_is_caught() {
    assert_caught("diverge --patience-seconds 20", "gave up waiting until the nodes agree");
}

#[test]
fn a_node_that_exits_is_caught() {
    assert_caught("exit", "node 1 ended by itself");
}

#[test]
fn a_repair_that_nothing_explains_is_caught() {
    assert_caught("repair", "repairs that nothing explains");
}

#[test]
fn a_leak_is_caught() {
    assert_caught("leak", "descriptors keeps growing");
}
