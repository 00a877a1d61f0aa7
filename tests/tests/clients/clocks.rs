//! A wrong clock, by libfaketime, raises an alarm and stops nothing.

use std::fs;
use std::process::Command;

use dirmesh_tests::entry::{base, person, person_dn};
use dirmesh_tests::{Cluster, SUFFIX, Server, Topology, run};

/// With the certificates of `init`, whose dates must allow for a wrong clock too.
fn pair_with_second_clock_at(offset: &str) -> Cluster {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    let issued = tempfile::tempdir().unwrap();
    let mut init = Command::new(Server::Dirmesh.binary());
    run(init.arg("init").arg(issued.path()).args(["--suffix", SUFFIX, "--host", "node1", "--host", "node2"])).success();
    for id in cluster.ids() {
        for file in ["ca.crt", "node.crt", "node.key"] {
            fs::copy(issued.path().join(format!("node{id}/{file}")), cluster[id].folder().join(file)).unwrap();
        }
    }
    cluster[2].start_with_faked_clock(&[&format!("FAKETIME={offset}")]);
    cluster[1].start();
    cluster.at(1).add_all(&base());
    cluster.settle();
    cluster
}

fn assert_stops_nothing(offset: &str, [seen_from_first, seen_from_second]: [&str; 2]) {
    let mut cluster = pair_with_second_clock_at(offset);
    assert!(cluster[1].wait_for_alarm("clock skew").contains(seen_from_first));
    assert!(cluster[2].wait_for_alarm("clock skew").contains(seen_from_second));
    cluster.at(2).add(person("ada"));
    let overwrite_in_turn = |cluster: &mut Cluster| {
        for id in [1, 2, 1, 2] {
            cluster.settle();
            cluster.at(id).replace(&person_dn("ada"), "description", &format!("written at {id}"));
        }
        cluster.settle();
    };
    overwrite_in_turn(&mut cluster);

    cluster[2].stop();
    cluster[2].start();
    overwrite_in_turn(&mut cluster);
    cluster[1].wait_for_no_alarm();
}

#[test]
fn a_clock_a_year_ahead_stops_nothing() {
    assert_stops_nothing("+365d", ["ahead of", "behind"]);
}

#[test]
fn a_clock_two_days_behind_stops_nothing() {
    assert_stops_nothing("-2d", ["behind", "ahead of"]);
}
