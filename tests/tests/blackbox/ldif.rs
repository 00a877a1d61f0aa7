//! Import and export in pipes and scripts.

use std::process::Command;

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{base, ldif, people, person, person_dn};
use dirmesh_tests::{Cluster, Node, Output, Server, Topology, files_under, run};

/// `$0` is the binary and `$1` the node's config.
fn shell(node: &Node, script: &str) -> Output {
    let mut shell = Command::new("sh");
    run(shell.args(["-c", script]).arg(Server::Dirmesh.binary()).arg(node.config()).current_dir(node.folder()))
}

#[test]
fn an_import_reads_a_pipe() {
    let node = Node::stopped();
    node.write_file("in.ldif", &ldif(&base()));
    assert_eq!(shell(&node, r#"cat in.ldif | "$0" import --config "$1" -"#).success(), "Imported 3 entries.\n");
}

#[test]
fn an_export_ends_quietly_when_its_reader_does() {
    let node = Node::stopped();
    node.import(&[base(), people("p", 1000)].concat());
    let output = shell(&node, r#"("$0" export --config "$1"; echo "exit $?" >&2) | head -n 1"#);
    assert_eq!((&*output.stdout, &*output.stderr), ("dn: dc=example,dc=com\n", "exit 0\n"));
}

#[test]
fn a_dry_run_of_an_import_lists_all_faults_and_touches_nothing() {
    let node = Node::stopped();
    let bad = vec![person("ada").with("shoeSize", "38"), person("bob").without("sn")];
    node.write_file("in.ldif", &ldif(&[base(), bad].concat()));
    let output = shell(&node, r#""$0" import --config "$1" --dry-run in.ldif"#);
    assert!(output.stdout.contains("`shoeSize`") && output.stdout.contains("`sn`"), "{output:?}");
    assert!(output.failure().contains("2 faults"));
    assert!(!node.data_dir().exists());
}

#[test]
fn a_clear_password_imported_on_two_nodes_is_one_hash_that_binds() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    let entries = [base(), vec![person("ada").with("userPassword", "in clear")]].concat();
    let exports = [1, 2].map(|id| {
        cluster[id].import(&entries);
        cluster[id].run("export", &[]).success()
    });
    assert!(exports[0] == exports[1] && exports[0].contains("userPassword: {ARGON2}"), "{exports:?}");
    cluster[1].start();
    assert_eq!(cluster[1].anonymous().bind(&person_dn("ada"), "in clear"), SUCCESS);
}

#[test]
fn an_import_that_runs_out_of_room_says_so_and_leaves_nothing() {
    let node = Node::stopped();
    node.write_file("in.ldif", &ldif(&[base(), people("p", 1000)].concat()));
    // Like a quota, this limit cuts a write short although the disk has room.
    let error = shell(&node, r#"trap '' XFSZ; ulimit -f 1001; "$0" import --config "$1" in.ldif"#).failure();
    assert!(error.contains("is full; free some space, and run the command again"), "{error}");
    assert_eq!(files_under(&node.data_dir()), [node.data_dir().join("owner.lock")]);
}
