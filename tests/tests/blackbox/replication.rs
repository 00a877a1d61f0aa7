//! How changes travel: relay, first copy and refresh.

use std::iter;

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{base, group, people, person, person_dn};
use dirmesh_tests::request::Change;
use dirmesh_tests::{Cluster, Entry, Proxy, Topology, wait_until};

#[test]
fn writes_at_both_ends_of_a_chain_are_relayed_to_the_other() {
    let mut cluster = Cluster::running(4, Topology::Chain);
    cluster.at(1).add_all(&people("west", 10));
    cluster.at(4).add_all(&people("east", 10));
    cluster.settle();

    cluster.at(4).delete(&person_dn("west0"));
    cluster.at(1).rename(&person_dn("east0"), "uid=moved");
    cluster.settle();
}

#[test]
fn a_write_goes_around_a_link_that_has_fallen_silent() {
    let mut cluster = Cluster::mesh(3);
    cluster.link(3, 1).stall();
    cluster.at(1).add(person("ada"));
    cluster.settle();
}

#[test]
fn a_write_outlives_its_node_once_one_peer_has_it() {
    let mut cluster = Cluster::mesh(3);
    cluster.isolate(3, Proxy::cut);
    cluster.at(1).add(person("ada"));
    wait_until("node 2 has the write", || cluster[2].admin().has(&person_dn("ada")));
    cluster[1].kill();
    cluster.heal();
    cluster.settle();
}

#[test]
fn empty_nodes_get_a_first_copy_of_an_import_and_then_replicate() {
    let mut cluster = Cluster::stopped(3, Topology::Mesh);
    let staff = group("staff", &[&person_dn("old1"), &person_dn("old2")]);
    cluster.import(1, &[base(), people("old", 500), vec![staff]].concat());
    cluster.start_all();
    cluster.settle();

    cluster.at(2).replace(&person_dn("old7"), "description", "changed after the copy");
    cluster.at(3).delete(&person_dn("old8"));
    cluster.settle();
}

#[test]
fn one_file_imported_on_two_nodes_is_one_directory() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    let entries = [base(), people("old", 20)].concat();
    cluster.import(1, &entries);
    cluster.import(2, &entries);
    cluster.start_all();
    cluster.at(2).delete(&person_dn("old0"));
    cluster.settle();
    assert_eq!(cluster[1].status().conflicts, 0);
}

#[test]
fn a_first_copy_resumes_over_connections_that_keep_breaking() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    cluster.import(1, &[base(), bulky_people()].concat());
    cluster.link(2, 1).cut_after(256 * 1024);
    cluster.start_all();
    cluster.settle();
    assert!(cluster.link(2, 1).connections() > 2, "the copy was never interrupted");
}

#[test]
fn a_refresh_makes_progress_over_connections_that_keep_breaking() {
    let mut cluster = Cluster::mesh(2);
    cluster.isolate(1, Proxy::cut);
    cluster.at(1).add_all(&bulky_people());
    let before = cluster.link(2, 1).connections();
    cluster.link(2, 1).cut_after(256 * 1024);
    cluster.settle();
    assert!(cluster.link(2, 1).connections() > before + 2, "the refresh was never interrupted");
}

#[test]
fn an_entry_larger_than_any_connection_carries_still_arrives() {
    let mut cluster = Cluster::mesh(2);
    cluster.isolate(1, Proxy::cut);
    cluster.at(1).add(person("huge").with("description", "x".repeat(500_000)));
    cluster.link(2, 1).cut_after(64 * 1024);
    cluster.settle();
}

/// Over a megabyte, which no compression could bring down to one connection's allowance.
fn bulky_people() -> Vec<Entry> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = || iter::repeat_with(|| random.alphanumeric()).take(2000).collect::<String>();
    people("bulky", 600).into_iter().map(|entry| entry.with("description", noise())).collect()
}

#[test]
fn a_node_put_back_to_an_old_copy_catches_up_and_revives_nothing() {
    let mut cluster = Cluster::mesh(3);
    cluster.at(3).add_all(&people("old", 5));
    cluster.settle();
    cluster[3].stop();
    let copy = cluster[3].copy_data();
    cluster[3].start();
    cluster.at(3).add_all(&people("new", 5));
    cluster.at(1).delete(&person_dn("old0"));
    cluster.settle();

    cluster[3].stop();
    cluster[3].put_back(&copy);
    cluster[3].start();
    cluster.settle();
}

#[test]
fn members_added_on_both_sides_of_a_partition_survive() {
    let mut cluster = Cluster::mesh(2);
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(person_dn);
    let admins = group("admins", &[&eve]);
    cluster.at(1).add_all(&[person("ada"), person("bob"), person("eve"), admins.clone()]);
    cluster.settle();

    cluster.isolate(1, Proxy::cut);
    assert_eq!(cluster[1].admin().modify(&admins.dn, &[(Change::Add, "member", &[&ada])]), SUCCESS);
    assert_eq!(cluster[2].admin().modify(&admins.dn, &[(Change::Add, "member", &[&bob])]), SUCCESS);
    cluster.heal();

    cluster.ledger().expect(&[group("admins", &[&ada, &bob, &eve])]);
    cluster.settle();
}
