//! `status` as the answer to "is it in sync?", and what nodes do while it is not.

use dirmesh_tests::code::{SUCCESS, UNAVAILABLE};
use dirmesh_tests::entry::{base, people, person, person_dn};
use dirmesh_tests::{Cluster, Proxy, Topology, wait_until};

#[test]
fn check_fails_while_a_link_is_down() {
    let cluster = Cluster::mesh(2);
    assert!(cluster[1].run("status", &["--check"]).success().starts_with("Server 1 is in sync."));
    cluster.isolate(1, Proxy::cut);
    wait_until("the check fails", || !cluster[1].run("status", &["--check"]).status.success());
    assert!(cluster[1].run("status", &[]).success().contains("NOT in sync"));
    cluster[1].wait_for_verdicts(&["unreachable"]);
}

#[test]
fn check_fails_while_no_peer_pulls_from_a_writable_node() {
    let mut cluster = Cluster::mesh(2);
    cluster.link(2, 1).cut();
    wait_until("the check fails", || cluster[1].run("status", &["--check"]).stderr.contains("no peer pulls"));
    cluster[1].reconfigure(|settings| settings.last_lines.push("read_only = true".into()));
    wait_until("the check passes", || cluster[1].run("status", &["--check"]).status.success());
}

#[test]
fn a_node_that_was_rolled_back_is_owed_nothing_of_the_old_generation() {
    let mut cluster = Cluster::mesh(2);
    let backup = cluster[1].folder().join("backup").display().to_string();
    cluster[1].run("backup", &[&backup]).success();
    cluster[1].stop();
    assert_eq!(cluster[2].admin().add(&person("mistake")), SUCCESS);
    cluster[1].run("restore", &["--force", "--new-cluster", &backup]).success();
    cluster[1].start();
    let is_refused = || cluster[1].status().peers[0].error.as_ref().is_some_and(|error| error.contains("generation"));
    wait_until("node 2 is refused", is_refused);

    cluster[2].stop();
    cluster[2].wipe_data();
    cluster[2].start();
    cluster.wait_until_linked();
    assert_eq!(cluster[1].status_json(&[])["peers"][0]["lag_seconds"], 0.0);
}

#[test]
fn cluster_finds_a_peer_that_is_behind_although_this_nodes_link_is_live() {
    let mut cluster = Cluster::mesh(3);
    cluster[1].wait_for_verdicts(&["same", "same"]);
    cluster.link(2, 1).cut();
    cluster.link(2, 3).cut();
    cluster.at(1).add(person("ada"));
    assert!(cluster[1].run("status", &["--cluster", "--check"]).failure().contains("lacks writes of this node"));
    cluster.heal();
    cluster.settle();
    cluster[1].run("status", &["--cluster", "--check"]).success();
}

#[test]
fn cluster_finds_other_data_behind_the_same_cookie() {
    // Imports move no cookie, and node 2 cannot fetch what it lacks.
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    cluster.import(1, &[base(), vec![person("ada")]].concat());
    cluster.import(2, &base());
    cluster.link(2, 1).cut();
    cluster.start_all();
    cluster[1].wait_for_verdicts(&["diverged"]);
    cluster.heal();
    cluster[1].wait_for_verdicts(&["same"]);
}

#[test]
fn writes_in_flight_are_not_divergence() {
    let cluster = Cluster::mesh(3);
    let load = cluster.load(&[1, 2, 3]);
    for id in cluster.ids() {
        load.wait_for_writes(&[1, 2, 3], 10);
        cluster[id].run("status", &["--cluster", "--check"]).success();
    }
    load.stop();
}

#[test]
fn a_link_that_swallows_traffic_is_replaced() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    for id in cluster.ids() {
        cluster[id].configure(|settings| settings.last_lines.push("heartbeat = '200ms'\ntimeout = '2s'".into()));
    }
    cluster.import(1, &base());
    cluster.start_all();
    cluster.wait_until_linked();
    let _never_delivered = cluster.link(2, 1).hold();
    cluster.at(1).add(person("ada"));
    cluster.settle();
    assert!(cluster[2].status().peers[0].disconnects >= 1);
    assert!(cluster[2].log().contains("silent for 2s"));
}

#[test]
fn a_read_only_node_takes_changes_and_refers_writes() {
    let mut cluster = Cluster::mesh(2);
    cluster[2].reconfigure(|settings| settings.last_lines.push("read_only = true".into()));
    cluster.at(1).add(person("ada"));
    cluster.settle();

    let (mut admin, ada) = (cluster[2].admin(), person_dn("ada"));
    let refusal = admin.ldap().delete(&ada).unwrap();
    assert_eq!((refusal.rc, refusal.refs.len()), (10, 1), "{refusal:?}");
    assert!(refusal.refs[0].starts_with(&format!("ldaps://{}/", cluster.link(2, 1).address())), "{refusal:?}");
    for outcome in [admin.add(&person("bob")), admin.replace(&ada, "sn", "x"), admin.rename(&ada, "uid=x", None)] {
        assert_eq!(outcome.code.0, 10, "{outcome:?}");
    }
    cluster.settle();
}

#[test]
fn an_empty_node_is_unavailable_until_its_first_copy_is_whole_even_across_a_restart() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    // No connection gets an entry of this size across, so the copy starts and cannot end.
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(200_000).collect();
    cluster.import(1, &[base(), people("p", 50), vec![person("large").with("description", noise)]].concat());
    cluster.link(2, 1).cut_after(32 * 1024);
    cluster.start_all();
    wait_until("node 2 is copying", || cluster[2].status_json(&[])["ready"] == false);

    let assert_unavailable = |cluster: &Cluster| {
        assert_eq!(cluster[2].admin().find("(uid=*)").outcome, UNAVAILABLE);
        assert_eq!(cluster[2].admin().add(&person("early")), UNAVAILABLE);
        assert_eq!(cluster[2].anonymous().bind(&person_dn("p1"), "secret"), UNAVAILABLE);
        assert!(cluster[2].run("status", &["--check"]).failure().contains("first copy"));
    };
    assert_unavailable(&cluster);
    cluster.link(2, 1).cut();
    cluster[2].kill();
    cluster[2].start();
    assert_unavailable(&cluster);

    cluster.heal();
    cluster.settle();
    assert_eq!(cluster[2].admin().find("(uid=*)").outcome, SUCCESS);
}
