//! What happens on one connection: several operations at once, abandon, unbind and TLS.

use std::collections::BTreeMap;

use dirmesh_tests::ber::{ENUMERATED, SEARCH_DONE, SEARCH_ENTRY, SEQUENCE, element, integer};
use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{base, people, person};
use dirmesh_tests::request::{self, filter, message};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Node, PEOPLE, SUFFIX, Scope, Wire};

use crate::fixed_limits::with_control;

fn admin_wire(node: &Node) -> Wire {
    Wire::bound(node.address(), ADMIN, ADMIN_PASSWORD).unwrap()
}

fn read_suffix() -> Vec<u8> {
    request::search(SUFFIX, Scope::Base, filter::everything(), &[])
}

#[test]
fn operations_sent_together_are_each_answered_once() {
    let node = Node::single();
    let adds = people("p", 40).into_iter().map(|entry| request::add(&entry));
    let operations = adds.flat_map(|add| [add, read_suffix()]);
    let bytes: Vec<u8> = (100..).zip(operations).flat_map(|(id, operation)| message(id, operation)).collect();
    let mut wire = admin_wire(&node);
    wire.send(&bytes).unwrap();

    let mut replies: BTreeMap<u32, Vec<Option<u32>>> = BTreeMap::new();
    for _ in 0..40 * 3 {
        let reply = wire.receive().unwrap().expect("an open connection");
        replies.entry(reply.id).or_default().push(reply.code);
    }
    let (add, search) = (vec![Some(0)], vec![None, Some(0)]);
    assert_eq!(replies, (100..180).zip([add, search].into_iter().cycle()).collect());
    assert_eq!(node.admin().find("(uid=*)").dns().len(), 40);
}

#[test]
fn an_abandoned_search_stops_and_the_connection_goes_on() {
    // More than the sockets can buffer, so the search cannot end while the client is not reading.
    let total = 1500;
    let bulky = people("p", total).into_iter().map(|entry| entry.with("audio", "x".repeat(20_000)));
    let mut node = Node::stopped();
    node.import(&base().into_iter().chain(bulky).collect::<Vec<_>>());
    node.start();

    let mut wire = admin_wire(&node);
    wire.send(&message(2, request::search(PEOPLE, Scope::OneLevel, filter::everything(), &[]))).unwrap();
    assert_eq!(wire.receive().unwrap().unwrap().tag, SEARCH_ENTRY);
    // A bind waits for what is outstanding (RFC 4511 section 4.2.1), so nothing of the search can follow its result.
    wire.send(&message(3, request::abandon(2))).unwrap();
    wire.send(&message(4, request::bind(ADMIN, ADMIN_PASSWORD))).unwrap();

    let mut entries = 1;
    let result = loop {
        match wire.receive().unwrap().expect("an open connection") {
            reply if reply.tag == SEARCH_ENTRY => entries += 1,
            reply => break reply,
        }
    };
    assert_eq!((result.id, result.code), (4, Some(0)), "neither the search nor the abandon has a result");
    assert!(entries < total, "the search ran to its end");
}

#[test]
fn abandoning_what_is_not_running_is_ignored() {
    let node = Node::single();
    let mut wire = admin_wire(&node);
    wire.send(&[message(2, request::abandon(77)), message(3, read_suffix())].concat()).unwrap();
    let replies = [(); 2].map(|()| wire.receive().unwrap().unwrap()).map(|reply| (reply.id, reply.tag));
    assert_eq!(replies, [(3, SEARCH_ENTRY), (3, SEARCH_DONE)]);
}

#[test]
fn an_abandon_with_an_unknown_critical_control_is_not_carried_out() {
    let node = Node::single();
    let mut wire = admin_wire(&node);
    let persistent =
        with_control(2, read_suffix(), "1.3.6.1.4.1.4203.1.9.1.1", &element(SEQUENCE, &integer(ENUMERATED, 3)));
    let bind = message(4, request::bind(ADMIN, ADMIN_PASSWORD));
    wire.send(&[persistent, with_control(3, request::abandon(2), "1.2.3", &[]), bind].concat()).unwrap();
    let mut replies = std::iter::from_fn(|| wire.receive().unwrap()).take_while(|reply| reply.id != 4);
    assert!(replies.any(|reply| reply.tag == SEARCH_DONE), "the search was still there for the bind to end");
}

#[test]
fn a_filter_of_an_unknown_kind_or_attribute_is_undefined() {
    let node = Node::single();
    let mut wire = admin_wire(&node);
    for unknown in [element(0xaa, b"later"), element(0x87, b"shoeSize")] {
        let either = filter::or(&[unknown.clone(), filter::not(unknown)]);
        wire.call(2, request::search(SUFFIX, Scope::Base, either, &[])).expect("success, with no entry before it");
    }
}

#[test]
fn an_unbind_closes_the_connection_without_a_reply() {
    let node = Node::single();
    let mut wire = admin_wire(&node);
    wire.send(&message(2, request::unbind())).unwrap();
    assert!(wire.receive().unwrap().is_none());
}

#[test]
fn ldaps_serves_a_client_that_has_no_certificate() {
    let node = Node::single();
    let mut admin = node.over_ldaps().bound(ADMIN, ADMIN_PASSWORD);
    assert_eq!(admin.add(&person("ada")), SUCCESS);
    assert!(admin.has(&person("ada").dn));
}

#[test]
fn start_tls_secures_a_plain_connection() {
    let node = Node::single();
    let mut admin = node.over_start_tls().bound(ADMIN, ADMIN_PASSWORD);
    assert!(admin.ldap().get_peer_certificate().unwrap().is_some());
    assert!(admin.has(SUFFIX));
}
