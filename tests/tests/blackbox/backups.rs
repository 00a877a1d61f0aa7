//! Backup and restore, as an operator uses them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{base, people, person, person_dn};
use dirmesh_tests::{Cluster, Node, files_under, wait_until};

/// Returns the file's path.
fn back_up(node: &Node) -> String {
    let path = node.folder().join("backup").display().to_string();
    node.run("backup", &[&path]).success();
    path
}

#[test]
fn a_backup_of_a_running_node_is_private_and_restores_elsewhere() {
    let node = Node::single();
    node.admin().add_all(&people("p", 20));
    let backup = back_up(&node);
    assert_eq!(fs::metadata(&backup).unwrap().permissions().mode() & 0o777, 0o600);

    let mut copy = Node::stopped();
    copy.run("restore", &[&backup]).success();
    copy.start();
    assert_eq!(copy.admin().directory().unwrap(), node.admin().directory().unwrap());
    assert_eq!(copy.admin().find("(uid=p7)").dns(), [person_dn("p7")]);
    assert_eq!(copy.admin().add(&person("ada")), SUCCESS);
}

#[test]
fn a_node_restored_from_a_backup_taken_under_load_gets_back_its_own_later_writes() {
    let mut cluster = Cluster::mesh(2);
    let load = cluster.load(&[1, 2]);
    load.wait_for_writes(&[1, 2], 20);
    let backup = back_up(&cluster[1]);
    load.stop();
    cluster.at(1).add(person("later"));
    cluster.settle();

    cluster[1].stop();
    cluster[1].run("restore", &["--force", &backup]).success();
    assert!(!cluster[1].run("export", &[]).success().contains("uid=later"));
    cluster[1].start();
    cluster.settle();
    assert!(cluster[1].admin().has(&person_dn("later")));
}

#[test]
fn a_cluster_that_was_rolled_back_refuses_a_forgotten_node() {
    let mut cluster = Cluster::mesh(3);
    let ada = person_dn("ada");
    assert_eq!(cluster[1].admin().add(&person("ada")), SUCCESS);
    let backup = back_up(&cluster[1]);
    assert_eq!(cluster[1].admin().delete(&ada), SUCCESS);
    wait_until("the mistake has spread", || cluster[3].status().digest == cluster[1].status().digest);

    (1..=3).for_each(|id| cluster[id].stop());
    cluster[1].run("restore", &["--force", "--new-cluster", &backup]).success();
    cluster[2].wipe_data();
    cluster[1].start();
    cluster[2].start();
    wait_until("node 2 has copied node 1", || cluster[2].status().digest == cluster[1].status().digest);

    cluster[3].start();
    for id in [1, 2] {
        let refused = |error: &String| error.contains("generation");
        wait_until("node 3 is refused", || cluster[id].status().peers.iter().flat_map(|peer| &peer.error).any(refused));
        assert!(cluster[id].admin().has(&ada));
    }
}

#[test]
fn a_damaged_or_cut_off_backup_is_refused_before_anything_is_touched() {
    let node = Node::stopped();
    node.import(&[base(), people("p", 50)].concat());
    let backup = back_up(&node);
    let whole = fs::read(&backup).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 0xff;

    let data = || files_under(&node.data_dir()).iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
    let before = data();
    for bad in [&flipped[..], &whole[..whole.len() - 1], &whole[..whole.len() / 2], &[]] {
        fs::write(&backup, bad).unwrap();
        let error = node.run("restore", &["--force", &backup]).failure();
        assert!(error.contains("damaged or cut off"), "{error}");
        assert!(data() == before);
    }
}

#[test]
fn restore_never_overwrites_data_unless_told_to_and_never_a_running_node() {
    let mut node = Node::single();
    let backup = back_up(&node);
    assert_eq!(node.admin().add(&person("ada")), SUCCESS);
    assert!(node.run("restore", &["--force", &backup]).failure().contains("stop it first"));
    node.kill();
    assert!(node.run("restore", &[&backup]).failure().contains("--force"));
    node.start();
    assert!(node.admin().has(&person_dn("ada")));
}
