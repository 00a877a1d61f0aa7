//! A node that does not belong is refused, and the log and `status` say why.

use dirmesh_tests::entry::{base, person, person_dn};
use dirmesh_tests::{Authority, Cluster, Entry, Node, Topology, wait_for, wait_until};

#[track_caller]
fn assert_refuses_its_peer(node: &Node, cause: &str) {
    let peer = wait_for(&format!("the status of node {} blames the {cause}", node.id()), || {
        let peer = node.status().peers.remove(0);
        let blamed = peer.error.as_ref().is_some_and(|error| error.to_lowercase().contains(cause));
        if blamed { Ok(peer) } else { Err(format!("{peer:?}")) }
    });
    assert_ne!(peer.state, "live");
    wait_until(&format!("the log blames the {cause}"), || {
        node.log().to_lowercase().lines().any(|line| line.contains(cause) && line.contains(&peer.url))
    });
}

#[test]
fn a_peer_with_another_suffix_is_refused() {
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    let other = "dc=other,dc=org";
    cluster[2].configure(|settings| settings.suffix = other.to_owned());
    cluster[1].import(&base());
    cluster[2].import(&[Entry::new(other).with("objectClass", "domain").with("dc", "other")]);
    cluster.start_all();

    assert_refuses_its_peer(&cluster[1], "suffix");
    assert_refuses_its_peer(&cluster[2], "suffix");
    assert!(cluster[1].log().contains(other));
    assert_eq!([1, 2].map(|id| cluster[id].status().entries), [base().len(), 1]);
}

#[test]
fn a_peer_with_a_foreign_certificate_neither_gives_nor_takes() {
    let mut cluster = Cluster::mesh(2);
    cluster[2].stop();
    cluster.at(1).add(person("secret"));
    // It still trusts the cluster's CA, so it is node 1 that must refuse, in both directions.
    Authority::generate().certify(cluster[2].folder());
    cluster[2].start();
    cluster[2].admin().add_all(&[person("stranger")]);

    let dialled = |cluster: &Cluster| [cluster.link(1, 2).connections(), cluster.link(2, 1).connections()];
    let [in_before, out_before] = dialled(&cluster);
    wait_until("each has tried the other twice more", || {
        let [inward, outward] = dialled(&cluster);
        inward >= in_before + 2 && outward >= out_before + 2
    });
    assert_refuses_its_peer(&cluster[1], "certificate");
    assert_refuses_its_peer(&cluster[2], "certificate");
    assert!(!cluster[1].admin().has(&person_dn("stranger")));
    assert!(!cluster[2].admin().has(&person_dn("secret")));
}
