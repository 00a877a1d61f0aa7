//! Four failures of other clustered systems, each played against dirmesh.

use dirmesh_tests::entry::{base, people, person, person_dn};
use dirmesh_tests::{Cluster, Proxy, Topology, wait_until};

/// OpenLDAP ITS#10653. A refresh applies its deletes first and moves the cookie to the newest of them, then drops
/// the older adds as not new enough. All nodes end with one contextCSN, so nothing asks for the lost entries again.
fn play_its10653(fault: fn(&Proxy)) {
    let mut cluster = Cluster::mesh(3);
    let old = people("old", 15);
    cluster.at(1).add_all(&old);
    cluster.settle();

    cluster.isolate(1, fault);
    let mut alone = cluster.at(1);
    alone.add_all(&people("early", 20));
    for entry in &old[..5] {
        alone.delete(&entry.dn);
    }
    for (number, entry) in old[5..10].iter().enumerate() {
        alone.rename(&entry.dn, &format!("uid=renamed{number}"));
    }
    alone.add_all(&people("late", 5));
    cluster.at(2).add_all(&people("majority", 5));
    cluster.at(3).replace(&old[10].dn, "description", "changed by the majority");
    assert!(!cluster[2].admin().has(&person_dn("early0")), "the partition leaks");

    cluster.heal();
    cluster.settle();
    for id in cluster.ids() {
        assert_eq!(cluster[id].admin().find("(uid=early*)").dns().len(), 20, "at node {id}");
    }
}

#[test]
fn its10653_adds_older_than_a_delete_survive_links_that_close() {
    play_its10653(Proxy::cut);
}

#[test]
fn its10653_adds_older_than_a_delete_survive_links_that_stall() {
    play_its10653(Proxy::stall);
}

/// openais accepted a commit token left over from an earlier ring, and aborted.
#[test]
fn openais_bytes_of_an_old_connection_change_nothing_after_a_newer_one() {
    let mut cluster = Cluster::mesh(2);
    let (ada, bob) = (person_dn("ada"), person_dn("bob"));
    cluster.at(1).add(person("ada"));
    cluster.settle();

    // Node 2 is told at once that its connection has ended. Node 1 has to notice the silence.
    let old = [cluster.link(2, 1).hold(), cluster.link(1, 2).hold()];
    cluster.at(1).replace(&ada, "description", "stale");
    cluster.at(2).add(person("bob"));
    wait_until("both old connections hold bytes", || old.iter().all(|held| held.bytes() > 0));
    old[0].hang_up_on_dialler();
    cluster.settle();
    cluster.at(1).replace(&ada, "description", "fresh");
    cluster.at(2).delete(&bob);
    cluster.settle();
    cluster.wait_until_linked();
    let before = disconnects(&cluster, &[1, 2]);

    for held in old {
        held.deliver();
    }
    cluster.at(1).add_all(&people("one", 10));
    cluster.at(2).add_all(&people("two", 10));
    cluster.settle();

    for id in cluster.ids() {
        assert_eq!(cluster[id].admin().read(&ada, &[]).value("description"), "fresh");
        assert!(!cluster[id].admin().has(&bob));
    }
    assert_eq!(disconnects(&cluster, &[1, 2]), before, "the end of an old connection took down the new one");
}

/// When ten corosync nodes started at once, they saw members leave that never had, and those stayed dropped.
#[test]
fn corosync_ten_nodes_that_start_at_once_never_report_a_peer_lost() {
    let mut cluster = Cluster::stopped(10, Topology::Mesh);
    let all = cluster.ids();
    cluster.import(1, &[base(), people("old", 50)].concat());

    let load = cluster.load(&all);
    cluster.start_all();
    load.wait_for_writes(&all, 30);
    load.stop();
    cluster.settle();
    cluster.wait_until_linked();

    assert_eq!(disconnects(&cluster, &all), []);
}

/// OpenSAF ticket 3317. As a 3/3/4 split merged, two "peer is up" events raced, and a healthy node rebooted.
#[test]
fn opensaf_a_three_way_split_heals_while_nodes_die_and_links_flap() {
    let mut cluster = Cluster::mesh(10);
    let all = cluster.ids();
    let sides: [&[usize]; 3] = [&[1, 2, 3], &[4, 5, 6], &[7, 8, 9, 10]];
    let load = cluster.load(&all);
    cluster.split(&sides, Proxy::cut);
    load.wait_for_writes(&all, 10);

    // Each round tells the survivors once more that peers on the other sides are up, and then takes one away.
    for (witness, victim) in [(4, 1), (7, 4), (2, 7)] {
        cluster.split(&sides, Proxy::cut);
        let dialled = cluster.link(witness, victim).connections();
        cluster.heal();
        wait_until("the sides begin to merge", || cluster.link(witness, victim).connections() > dialled);
        cluster[victim].kill();
    }
    cluster.start_all();
    load.wait_for_writes(&all, 10);
    load.stop();
    cluster.settle();
    cluster.wait_until_linked();

    // Nothing ever came between the survivors of one side.
    for survivors in sides.map(|side| &side[1..]) {
        let mut lost = disconnects(&cluster, survivors);
        lost.retain(|loss| survivors.contains(&loss.peer));
        assert_eq!(lost, []);
    }
}

#[derive(Debug, PartialEq)]
struct Loss {
    node: usize,
    peer: usize,
    times: u64,
}

/// The links that these nodes report having lost. All their links must be live.
fn disconnects(cluster: &Cluster, nodes: &[usize]) -> Vec<Loss> {
    let mut losses = Vec::new();
    for &node in nodes {
        for peer in cluster[node].status().peers.iter().filter(|peer| peer.disconnects > 0) {
            losses.push(Loss { node, peer: peer.server_id.expect("a known peer"), times: peer.disconnects });
        }
    }
    losses
}
