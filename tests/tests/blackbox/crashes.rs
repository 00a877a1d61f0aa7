//! SIGKILL under load. It spares the page cache, so `clients/durability.rs` shows the rest.

use std::process::Command;

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{people, person};
use dirmesh_tests::{Cluster, Node, Proxy};

#[test]
fn a_lone_node_killed_again_and_again_keeps_every_acknowledged_write() {
    let mut cluster = Cluster::mesh(1);
    let load = cluster.load(&[1; 8]);
    for _ in 0..5 {
        load.wait_for_writes(&[1], 10);
        cluster[1].kill();
        cluster[1].start();
    }
    load.wait_for_writes(&[1], 1);
    load.stop();
    cluster.settle();
}

#[test]
fn nodes_killed_in_turn_under_load_lose_nothing() {
    let mut cluster = Cluster::mesh(3);
    let load = cluster.load(&[1, 1, 2, 2, 3, 3]);
    for (victim, others) in [(1, [2, 3]), (2, [1, 3]), (3, [1, 2])] {
        load.wait_for_writes(&[victim], 20);
        cluster[victim].kill();
        load.wait_for_writes(&others, 20);
        cluster[victim].start();
    }
    load.stop();
    cluster.settle();
}

#[test]
fn a_cluster_killed_whole_under_load_loses_nothing() {
    let mut cluster = Cluster::mesh(3);
    let load = cluster.load(&[1, 2, 3]);
    load.wait_for_writes(&[1, 2, 3], 50);
    for id in cluster.ids() {
        cluster[id].kill();
    }
    load.stop();
    cluster.start_all();
    cluster.settle();
}

#[test]
fn writes_that_no_peer_had_pulled_spread_after_a_kill() {
    let mut cluster = Cluster::mesh(3);
    cluster.isolate(1, Proxy::cut);
    cluster.at(1).add_all(&people("unshared", 20));
    cluster[1].kill();
    cluster.heal();
    cluster[1].start();
    cluster.settle();
}

#[test]
fn a_node_with_little_address_space_still_starts() {
    let mut node = Node::single();
    node.kill();
    node.start_under(Command::new("sh").args(["-c", "ulimit -v $((100 << 20)) && exec \"$@\"", "sh"]));
    assert_eq!(node.admin().add(&person("ada")), SUCCESS);
    node.run("check", &[]).success();
}
