//! What one request may hold, and what large messages may hold together.

use dirmesh_tests::ber::{self, SEQUENCE, constructed, element, string};
use dirmesh_tests::code::{ATTRIBUTE_OR_VALUE_EXISTS, INSUFFICIENT_ACCESS_RIGHTS};
use dirmesh_tests::entry::people;
use dirmesh_tests::request::{self, filter, message};
use dirmesh_tests::{PEOPLE, Scope, Wire, wait_until};

use crate::fairness::wire_of;
use crate::fixed_limits::with_control;
use crate::limits::{ADMIN_LIMIT_EXCEEDED, BUSY, admin_wire, assert_says, limited, next_result, user};

const SET: u8 = 0x31;
const REPLACE: &[u8] = &[0x0a, 1, 2];

fn attribute(values: usize) -> Vec<u8> {
    constructed(SEQUENCE, &[string("description"), element(SET, &string("").repeat(values))])
}

fn add(counts: &[usize]) -> Vec<u8> {
    let attributes: Vec<_> = counts.iter().copied().map(attribute).collect();
    message(2, constructed(0x68, &[string(PEOPLE), constructed(SEQUENCE, &attributes)]))
}

fn modify(counts: &[usize]) -> Vec<u8> {
    let changes: Vec<_> = counts.iter().map(|&it| constructed(SEQUENCE, &[REPLACE.to_vec(), attribute(it)])).collect();
    message(2, constructed(0x66, &[string(PEOPLE), constructed(SEQUENCE, &changes)]))
}

#[track_caller]
fn assert_answer(wire: &mut Wire, request: &[u8], code: u32, text: &str) {
    wire.send(request).unwrap();
    assert_says(&next_result(wire), code, text);
}

#[test]
fn a_request_has_at_most_two_million_values_over_all_its_attributes() {
    let node = limited("", vec![user("eve")]);
    let mut eve = wire_of(&node, "eve");
    assert_answer(&mut eve, &modify(&[1, 1_999_999]), INSUFFICIENT_ACCESS_RIGHTS.0, "");
    assert_answer(&mut eve, &modify(&[2, 1_999_999]), ADMIN_LIMIT_EXCEEDED, "2000000 values");
    assert_answer(&mut eve, &add(&[2, 1_999_999]), ADMIN_LIMIT_EXCEEDED, "2000000 values");
}

#[test]
fn a_request_has_at_most_ten_thousand_attributes_changes_names_or_controls() {
    let node = limited("", vec![user("eve")]);
    let mut eve = wire_of(&node, "eve");
    let search = |names| request::search(PEOPLE, Scope::Base, filter::everything(), &vec!["cn"; names]);
    let controls = |count| element(0xa0, &element(SEQUENCE, &string("1.2.3")).repeat(count));
    let requests = |count| {
        [
            (add(&vec![1; count]), ATTRIBUTE_OR_VALUE_EXISTS.0, "10000 attributes"),
            (modify(&vec![1; count]), INSUFFICIENT_ACCESS_RIGHTS.0, "10000 changes"),
            (message(2, search(count)), 0, "10000 attribute names"),
            (message(2, [search(1), controls(count)].concat()), 0, "10000 controls"),
        ]
    };
    for ((within, code, text), (beyond, ..)) in requests(10_000).into_iter().zip(requests(10_001)) {
        assert_answer(&mut eve, &within, code, "");
        assert_answer(&mut eve, &beyond, ADMIN_LIMIT_EXCEEDED, text);
    }
}

/// Sends only the header of a message. The small search ahead of it is answered once the header has been charged.
fn announce(wire: &mut Wire, mebibytes: u32) {
    let search = message(2, request::search("", Scope::Base, filter::everything(), &["1.1"]));
    let header = [&[SEQUENCE, 0x84][..], &((mebibytes << 20) - 6).to_be_bytes()].concat();
    assert_answer(wire, &[search, header].concat(), 0, "");
}

#[test]
fn unfinished_messages_and_decoded_values_hold_half_the_budget_for_an_account() {
    let node = limited("", vec![user("eve"), user("ada")]);
    let unfinished = |mebibytes| {
        let mut wire = wire_of(&node, "eve");
        announce(&mut wire, mebibytes);
        wire
    };
    let mut held: Vec<_> = [64; 7].into_iter().chain([56]).map(unfinished).collect();
    // Some 10 MiB are left. These messages are far smaller, but their values take 8 and 16 MB.
    let (within, beyond, denied) = (modify(&[100_000]), modify(&[200_000]), INSUFFICIENT_ACCESS_RIGHTS.0);
    assert_answer(&mut wire_of(&node, "eve"), &within.repeat(2), denied, "");
    assert_answer(&mut wire_of(&node, "eve"), &beyond, BUSY, "this account");
    assert_says(&next_result(&mut unfinished(11)), BUSY, "this account");
    assert_answer(&mut wire_of(&node, "ada"), &beyond, denied, "");

    held.pop();
    wait_until("the share of a closed connection comes back", || {
        let mut eve = wire_of(&node, "eve");
        eve.send(&beyond).unwrap();
        next_result(&mut eve).code == Some(denied)
    });
}

#[test]
fn a_search_with_many_terms_gives_way_after_one_slow_candidate() {
    let wordy = people("p", 8).into_iter().map(|entry| entry.with("description", "y".repeat(2000)));
    let node = limited("", wordy.collect());
    let heavy = filter::or(&(0..2000).map(|it| filter::contains("description", &it.to_string())).collect::<Vec<_>>());
    let search = |id, filter| message(id, request::search(PEOPLE, Scope::OneLevel, filter, &["1.1"]));
    let mut wire = admin_wire(&node);
    wire.send(&[search(2, filter::not(heavy)), search(3, filter::equal("uid", "p0"))].concat()).unwrap();
    let results = [(); 2].map(|()| next_result(&mut wire)).map(|reply| (reply.id, reply.code));
    assert_eq!(results, [(3, Some(0)), (2, Some(0))]);
}

#[test]
fn a_transaction_is_charged_for_each_value() {
    let node = limited("", vec![]);
    let mut wire = admin_wire(&node);
    wire.send(&message(2, element(0x77, &element(0x80, b"1.3.6.1.1.21.1")))).unwrap();
    let started = next_result(&mut wire);
    let mut fields = &started.body[..];
    let (_, identifier) = std::iter::from_fn(|| ber::take(&mut fields)).last().unwrap();
    // Each is 200 KB as sent and 8 MB as held, of the 256 MiB that a connection may hold.
    let modify = request::modify(PEOPLE, request::Change::Replace, "description", &vec![""; 100_000]);
    let update = with_control(3, modify, "1.3.6.1.1.21.2", identifier);
    let replies = (0..33).map(|_| {
        wire.send(&update).unwrap();
        next_result(&mut wire)
    });
    let (queued, refusal) = replies.enumerate().find(|(_, reply)| reply.code != Some(0)).expect("one is refused");
    assert_says(&refusal, ADMIN_LIMIT_EXCEEDED, "too much memory");
    assert!(queued >= 28, "{queued}");
}
