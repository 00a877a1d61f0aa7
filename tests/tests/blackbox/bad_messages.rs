//! A message that cannot be read ends its own connection, with a notice, and nothing else.

use dirmesh_tests::ber::{INTEGER, SEQUENCE, constructed, element, integer};
use dirmesh_tests::code::PROTOCOL_ERROR;
use dirmesh_tests::request::{self, filter, message};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Node, SUFFIX, Scope, Wire};

#[track_caller]
fn assert_ends_its_connection_alone(bytes: &[u8]) {
    let mut node = Node::single();
    let mut bystander = node.admin();
    for (dn, password) in [("", ""), (ADMIN, ADMIN_PASSWORD)] {
        let mut wire = Wire::bound(node.address(), dn, password).unwrap();
        wire.send(bytes).unwrap();
        let notice = wire.receive().unwrap().expect("a notice before the connection closes");
        assert!(notice.is_notice_of_disconnection(), "{notice:?}");
        assert_eq!(notice.code, Some(PROTOCOL_ERROR.0));
        assert!(wire.receive().unwrap().is_none(), "the connection stays open");
    }
    assert!(bystander.has(SUFFIX));
    assert!(node.admin().has(SUFFIX));
    node.assert_alive();
}

#[test]
fn another_protocol_is_disconnected() {
    assert_ends_its_connection_alone(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
}

#[test]
fn a_message_with_no_operation_is_disconnected() {
    assert_ends_its_connection_alone(&constructed(SEQUENCE, &[integer(INTEGER, 2)]));
}

#[test]
fn an_operation_longer_than_its_message_is_disconnected() {
    assert_ends_its_connection_alone(&message(2, vec![0x63, 0x7f, 0x04, 0x00]));
}

#[test]
fn an_unknown_operation_is_disconnected() {
    assert_ends_its_connection_alone(&message(2, element(0x7e, &[])));
}

#[test]
fn an_oversized_message_is_disconnected_before_its_body_arrives() {
    assert_ends_its_connection_alone(&[SEQUENCE, 0x84, 0x7f, 0xff, 0xff, 0xff]);
}

#[test]
fn a_length_beyond_64_bits_is_disconnected() {
    assert_ends_its_connection_alone(&[[SEQUENCE, 0x89].as_slice(), &[0xff; 9]].concat());
}

#[test]
fn a_filter_nested_ten_thousand_deep_is_refused() {
    let mut node = Node::single();
    let deep = (0..10_000).fold(filter::everything(), |inner, _| filter::not(inner));
    let mut wire = Wire::bound(node.address(), ADMIN, ADMIN_PASSWORD).unwrap();
    wire.send(&message(2, request::search(SUFFIX, Scope::Base, deep, &[]))).unwrap();

    let reply = wire.receive().unwrap().expect("a result or a notice");
    assert!(reply.code.is_some_and(|code| code != 0), "{reply:?}");
    assert!(node.admin().has(SUFFIX));
    node.assert_alive();
}

#[test]
fn clients_that_stop_in_mid_message_hold_up_nobody() {
    let node = Node::single();
    let bind = message(1, request::bind(ADMIN, ADMIN_PASSWORD));
    let (head, tail) = bind.split_at(10);
    let mut slow: Vec<Wire> = (0..40).map(|_| Wire::connect(node.address()).unwrap()).collect();
    slow.iter_mut().for_each(|wire| wire.send(head).unwrap());

    assert!(node.admin().has(SUFFIX));
    slow[0].send(tail).unwrap();
    assert_eq!(slow[0].receive().unwrap().unwrap().code, Some(0));
}
