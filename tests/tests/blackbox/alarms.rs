//! Faults that raise an alarm and stop nothing. Those that need other programs are among the `clients` tests.

use std::time::{Duration, SystemTime};

use dirmesh_tests::entry::{people, person, person_dn};
use dirmesh_tests::{Authority, Cluster, Node, Proxy, Topology};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};

use crate::reload::{add_badge_schema, badged};

#[test]
fn an_entry_of_an_unknown_class_is_kept_and_relayed() {
    let mut cluster = Cluster::running(3, Topology::Chain);
    add_badge_schema(&mut cluster[1]);
    add_badge_schema(&mut cluster[3]);
    cluster.at(1).add(badged("ada"));
    cluster.settle();
    for id in cluster.ids() {
        cluster[id].wait_for_alarm("schema mismatch");
    }
    assert_eq!(cluster[3].admin().find("(badge=gold)").dns(), [person_dn("ada")]);

    add_badge_schema(&mut cluster[2]);
    cluster.ids().into_iter().for_each(|id| cluster[id].wait_for_no_alarm());
    assert_eq!(cluster[2].admin().find("(&(objectClass=badged)(badge=gold))").dns(), [person_dn("ada")]);
}

#[test]
fn a_cloned_node_is_named_and_loses_no_write() {
    let mut cluster = Cluster::mesh(3);
    cluster.at(2).add(person("before"));
    cluster.settle();
    cluster[2].stop();
    cluster[3].stop();
    cluster[3].put_back(&cluster[2].copy_data());
    cluster[3].configure(|settings| settings.server_id = 2);
    cluster.split(&[&[1], &[2], &[3]], Proxy::cut);
    cluster.start_all();
    for round in 0..3 {
        cluster.at(2).add_all(&people(&format!("original{round}-"), 3));
        cluster.at(3).add_all(&people(&format!("clone{round}-"), 3));
    }
    cluster.heal();
    cluster.settle();

    let alarm = cluster[1].wait_for_alarm("duplicate server id");
    assert!([2, 3].iter().all(|&id| alarm.contains(&cluster.link(1, id).address().to_string())), "{alarm}");
    assert!(cluster[3].wait_for_alarm("duplicate server id").contains("this node"));
    cluster.at(3).add(person("linked-clone"));
    cluster.at(2).add(person("linked-original"));
    cluster.settle();
}

#[test]
fn a_certificate_near_its_end_is_an_alarm_until_it_is_renewed() {
    let (node, authority) = (Node::single(), Authority::generate());
    authority.certify_for(node.folder(), Duration::from_secs(3 * 86_400));
    node.reload();
    node.wait_for_alarm("certificate expiry");
    assert!(node.run("status", &["--check"]).failure().contains("certificate expiry"));

    authority.certify(node.folder());
    node.reload();
    node.run("status", &["--check"]).success();
}

#[test]
fn an_issuer_in_the_chain_that_is_near_its_end_is_an_alarm() {
    let node = Node::single();
    let [root, issuer, leaf] = [("root", 900), ("issuer", 3), ("leaf", 900)].map(|(name, days)| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_after = (SystemTime::now() + Duration::from_secs(days * 86_400)).into();
        (params, KeyPair::generate().unwrap())
    });
    let chain = [(&leaf, &issuer), (&issuer, &root)]
        .map(|((params, key), by)| params.signed_by(key, &Issuer::from_params(&by.0, &by.1)).unwrap().pem());
    node.write_file("node.crt", &chain.concat());
    node.write_file("node.key", &leaf.1.serialize_pem());
    node.reload();
    assert!(node.run("status", &["--check"]).failure().contains("certificate expiry"));
}
