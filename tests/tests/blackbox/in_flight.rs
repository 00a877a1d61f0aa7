//! How the operations in flight on one connection wait for each other, and how they do not.

use std::io::{Read, Write};
use std::sync::Arc;

use dirmesh_tests::ber::{INTEGER, SEARCH_ENTRY, SEQUENCE, constructed, element, integer};
use dirmesh_tests::entry::{people, person, unit};
use dirmesh_tests::request::{self, filter, message};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Node, PEOPLE, SUFFIX, Scope, Wire};
use rustls::{ClientConnection, StreamOwned};

use crate::limits::{admin_wire, limited};
use crate::peer_limits::trusting;

/// More than the sockets can buffer, so that a search for all of it cannot end while the client is not reading.
fn bulky_node(limits: &str) -> (Node, Wire) {
    let bulky = people("p", 1500).into_iter().map(|entry| entry.with("audio", "x".repeat(20_000)));
    let node = limited(limits, bulky.collect());
    let wire = admin_wire(&node);
    (node, wire)
}

fn dump() -> Vec<u8> {
    request::search(PEOPLE, Scope::OneLevel, filter::everything(), &[])
}

fn small_read() -> Vec<u8> {
    request::search(SUFFIX, Scope::Base, filter::everything(), &[])
}

fn cancel(id: u32) -> Vec<u8> {
    constructed(0x77, &[element(0x80, b"1.3.6.1.1.8"), element(0x81, &constructed(SEQUENCE, &[integer(INTEGER, id)]))])
}

/// Sends the operations at once, numbered from 2, and gives the id and code of each result as they come.
fn results(wire: &mut Wire, operations: Vec<Vec<u8>>) -> Vec<(u32, u32)> {
    let count = operations.len();
    wire.send(&(2..).zip(operations).flat_map(|(id, operation)| message(id, operation)).collect::<Vec<_>>()).unwrap();
    let replies = std::iter::repeat_with(|| wire.receive().unwrap().expect("an open connection"));
    replies.filter(|reply| reply.tag != SEARCH_ENTRY).map(|reply| (reply.id, reply.code.unwrap())).take(count).collect()
}

#[test]
fn a_small_read_passes_a_long_search_and_a_slow_write() {
    let (_node, mut wire) = bulky_node("");
    let slow_add = request::add(&person("ada").with("userPassword", "in-clear"));
    assert_eq!(results(&mut wire, vec![dump(), slow_add, small_read()])[0], (4, 0));
}

#[test]
fn a_bind_waits_for_a_long_search() {
    let (_node, mut wire) = bulky_node("");
    assert_eq!(results(&mut wire, vec![dump(), request::bind("", ""), small_read()]), [(2, 0), (3, 0), (4, 50)]);
}

#[test]
fn requests_beyond_the_limit_wait_their_turn() {
    let (_node, mut wire) = bulky_node("operations_in_flight = 2");
    assert_eq!(results(&mut wire, vec![dump(), small_read()]), [(3, 0), (2, 0)]);
    let mut ended = results(&mut wire, vec![dump(), dump(), small_read()]);
    assert_ne!(ended[0].0, 4);
    ended.sort_unstable();
    assert_eq!(ended, [(2, 0), (3, 0), (4, 0)]);
}

#[test]
fn cancel_ends_a_search_and_says_when_there_is_none() {
    let (_node, mut wire) = bulky_node("");
    assert_eq!(results(&mut wire, vec![dump(), cancel(2), cancel(2)]), [(2, 118), (3, 0), (4, 119)]);
}

#[test]
fn writes_sent_together_are_applied_in_order() {
    let node = Node::single();
    let mut wire = Wire::bound(node.address(), ADMIN, ADMIN_PASSWORD).unwrap();
    let top = unit("top", SUFFIX).with("userPassword", "slow-to-hash");
    let nested = std::iter::successors(Some(top), |parent| Some(unit("below", &parent.dn))).take(20);
    let results = results(&mut wire, nested.map(|entry| request::add(&entry)).collect());
    assert!(results.iter().all(|&(_, code)| code == 0), "{results:?}");
}

#[test]
fn a_request_sent_in_clear_behind_start_tls_is_never_carried_out() {
    let node = Node::single();
    let mut wire = Wire::connect(node.address()).unwrap();
    let start_tls = constructed(0x77, &[element(0x80, b"1.3.6.1.4.1.1466.20037")]);
    wire.send(&[message(1, start_tls), message(2, request::bind(ADMIN, ADMIN_PASSWORD))].concat()).unwrap();
    assert_eq!(wire.receive().unwrap().unwrap().code, Some(0));

    let tls = ClientConnection::new(Arc::new(trusting(&node).with_no_client_auth()), "localhost".try_into().unwrap());
    let (mut tls, mut replies) = (StreamOwned::new(tls.unwrap(), wire.into_stream()), Vec::new());
    tls.write_all(&[message(3, small_read()), message(4, request::unbind())].concat()).unwrap();
    tls.read_to_end(&mut replies).unwrap();

    let (_, first) = dirmesh_tests::ber::take(&mut &replies[..]).unwrap();
    let first = dirmesh_tests::ber::Message::parse(first).unwrap();
    assert_eq!((first.id, first.code()), (3, Some(50)));
}
