//! The harness itself: a fault that is not injected, or a loss that is not noticed, would pass every other test.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use dirmesh_tests::entry::{base, person, person_dn};
use dirmesh_tests::{Cluster, Proxy, wait_until};

fn proxy_and_listener() -> (Proxy, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (Proxy::to(listener.local_addr().unwrap()), listener)
}

/// The dialler's end, and the target's.
fn connect(proxy: &Proxy, listener: &TcpListener) -> (TcpStream, TcpStream) {
    (TcpStream::connect(proxy.address()).unwrap(), listener.accept().unwrap().0)
}

fn rest_of(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_cut_closes_old_and_new_connections() {
    let (proxy, listener) = proxy_and_listener();
    let (dialler, target) = connect(&proxy, &listener);
    proxy.cut();
    let late = TcpStream::connect(proxy.address()).unwrap();
    assert_eq!([dialler, target, late].map(rest_of), ["", "", ""]);
    assert_eq!(proxy.connections(), 1);
}

#[test]
fn a_connection_is_cut_after_its_allowance() {
    let (proxy, listener) = proxy_and_listener();
    proxy.cut_after(5);
    let (dialler, mut target) = connect(&proxy, &listener);
    target.write_all(b"0123456789").unwrap();
    assert_eq!(rest_of(dialler), "01234");
}

#[test]
fn held_bytes_arrive_after_those_of_a_newer_connection() {
    let (proxy, listener) = proxy_and_listener();
    let (old_dialler, mut old_target) = connect(&proxy, &listener);
    let held = proxy.hold();
    old_target.write_all(b"old").unwrap();
    drop(old_target);
    wait_until("the proxy holds the bytes", || held.bytes() > 0);

    let (new_dialler, mut new_target) = connect(&proxy, &listener);
    new_target.write_all(b"new").unwrap();
    drop(new_target);
    assert_eq!(rest_of(new_dialler), "new");
    old_dialler.set_nonblocking(true).unwrap();
    assert!(old_dialler.peek(&mut [0]).is_err());

    held.deliver();
    old_dialler.set_nonblocking(false).unwrap();
    assert_eq!(rest_of(old_dialler), "old");
}

#[test]
fn the_ledger_notices_each_kind_of_fault() {
    let cluster = Cluster::mesh(1);
    cluster.at(1).add_all(&["lost", "deleted", "changed"].map(person));
    cluster.at(1).delete(&person_dn("deleted"));
    cluster.at(1).replace(&person_dn("changed"), "sn", "new");
    assert_eq!(cluster.ledger().faults(&cluster[1].admin().directory().unwrap()), [""; 0]);

    let faults = cluster.ledger().faults(&[base(), ["deleted", "changed", "stranger"].map(person).to_vec()].concat());
    let kinds: Vec<_> = faults.iter().filter_map(|fault| fault.split(':').next()).collect();
    assert_eq!(kinds, ["wrong", "not gone", "lost", "never written"]);
}
