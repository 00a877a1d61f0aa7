//! A client that takes all it can of something shared leaves enough for the others.

use std::fs;

use dirmesh_tests::ber::{INTEGER, SEQUENCE, constructed, integer, string};
use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::person_dn;
use dirmesh_tests::request::{self, Change, filter, message};
use dirmesh_tests::{Node, Reply, SUFFIX, Scope, Wire, wait_until};

use crate::fixed_limits::with_control;
use crate::limits::{ADMIN_LIMIT_EXCEEDED, BUSY, assert_says, limited, login, next_result, user};

pub fn wire_of(node: &Node, uid: &str) -> Wire {
    Wire::bound(node.address(), &person_dn(uid), "pw").unwrap()
}

/// Leaves the search open. It is charged three times its size, and once more while it is a message.
fn first_page(wire: &mut Wire, megabytes: usize) -> Reply {
    let search = request::search(SUFFIX, Scope::Subtree, filter::everything(), &[&"x".repeat(megabytes * 1_000_000)]);
    let paged = constructed(SEQUENCE, &[integer(INTEGER, 1), string("")]);
    wire.send(&with_control(2, search, "1.2.840.113556.1.4.319", &paged)).unwrap();
    next_result(wire)
}

#[test]
fn paged_searches_hold_256_mib_on_a_connection_and_half_the_budget_for_an_account() {
    let node = limited("", vec![user("eve"), user("ada")]);
    let mut wires = [(); 3].map(|()| wire_of(&node, "eve"));
    for wire in &mut wires[..2] {
        assert_says(&first_page(wire, 60), 0, "");
        assert_says(&first_page(wire, 21), 0, "");
        assert_says(&first_page(wire, 7), ADMIN_LIMIT_EXCEEDED, "this connection");
    }
    assert_says(&first_page(&mut wires[2], 15), BUSY, "this account");
    assert_says(&first_page(&mut wires[2], 0), 0, "");
    assert_says(&first_page(&mut wire_of(&node, "ada"), 15), 0, "");
}

#[test]
fn others_log_in_and_change_passwords_while_one_account_overfills_the_queue_of_slow_hashes() {
    let mut node = limited("", vec![user("eve"), user("ada")]);
    node.reconfigure(|settings| settings.first_lines.push("audit_log = 'audit'".into()));
    let count = |code: u32| {
        fs::read_to_string(node.folder().join("audit")).unwrap().matches(&format!("\"result\":{code}")).count()
    };
    let change = |id| message(id, request::modify(&person_dn("eve"), Change::Replace, "userPassword", &["clear"]));
    let changes: Vec<_> = (2..130).flat_map(change).collect();
    let mut flood = [(); 16].map(|()| wire_of(&node, "eve"));
    flood.iter_mut().for_each(|wire| wire.send(&changes).unwrap());
    wait_until("the queue is full", || count(BUSY) > 0);

    let (mut ada, dn) = (login(&node, "ada"), person_dn("ada"));
    assert_eq!(ada.replace(&dn, "userPassword", "new"), SUCCESS);
    assert_eq!(ada.bind(&dn, "new"), SUCCESS);
    assert!(count(0) < 1000, "she waited behind the flood");
}
