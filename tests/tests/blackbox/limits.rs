//! The limits on one request, each just below and just above.

use dirmesh_tests::code::{PROTOCOL_ERROR, SIZE_LIMIT_EXCEEDED, SUCCESS};
use dirmesh_tests::entry::{base, group, people, person, person_dn, ssha};
use dirmesh_tests::request::{self, filter, message};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Client, Entry, GROUPS, Node, Reply, SUFFIX, Scope, Wire};
use ldap3::adapters::PagedResults;
use ldap3::controls::{RefreshMode, SyncRequest};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

pub const ADMIN_LIMIT_EXCEEDED: u32 = 11;
pub const BUSY: u32 = 51;
const TIME_LIMIT_EXCEEDED: u32 = 3;
/// Of address space that can be written, which the allocator reserves by the gigabyte.
const MEMORY_CAP_BYTES: u64 = 2 << 30;

/// A node with these lines in `[limits]`, which dies if its memory runs away.
pub fn limited(limits: &str, entries: Vec<Entry>) -> Node {
    let mut node = Node::stopped();
    node.configure(|settings| settings.last_lines.push(format!("[limits]\n{limits}")));
    node.import(&base().into_iter().chain(entries).collect::<Vec<_>>());
    node.start();
    restrict(&node, Resource::Data, MEMORY_CAP_BYTES);
    node
}

pub fn restrict(node: &Node, resource: Resource, limit: u64) {
    let limit = Rlimit { current: Some(limit), maximum: Some(limit) };
    prlimit(Pid::from_raw(node.pid().cast_signed()), resource, limit).unwrap();
}

pub fn admin_wire(node: &Node) -> Wire {
    Wire::bound(node.address(), ADMIN, ADMIN_PASSWORD).unwrap()
}

#[track_caller]
pub fn assert_says(reply: &Reply, code: u32, text: &str) {
    let said = String::from_utf8_lossy(&reply.body);
    assert!(reply.code == Some(code) && said.contains(text), "{:?}: {said}", reply.code);
}

fn result_of(mut wire: Wire, message: &[u8]) -> Reply {
    wire.send(message).unwrap();
    next_result(&mut wire)
}

/// Passes over entries.
pub fn next_result(wire: &mut Wire) -> Reply {
    std::iter::repeat_with(|| wire.receive().unwrap().unwrap()).find(|reply| reply.code.is_some()).unwrap()
}

fn root_search(filter: Vec<u8>) -> Vec<u8> {
    message(2, request::search("", Scope::Base, filter, &[]))
}

fn message_of(bytes: usize) -> Vec<u8> {
    let padded = |length| root_search(filter::equal("cn", &"x".repeat(length)));
    (bytes - 80..bytes).map(padded).find(|message| message.len() == bytes).unwrap()
}

#[test]
fn a_message_is_small_before_a_bind_and_larger_after_it() {
    let node = limited("message_size = '1MiB'", vec![]);
    let anonymous = || Wire::connect(node.address()).unwrap();
    assert_says(&result_of(anonymous(), &message_of(256 << 10)), 0, "");
    assert_says(&result_of(anonymous(), &message_of((256 << 10) + 1)), PROTOCOL_ERROR.0, "bind first");
    assert_says(&result_of(admin_wire(&node), &message_of(1 << 20)), 0, "");
    assert_says(&result_of(admin_wire(&node), &message_of((1 << 20) + 1)), PROTOCOL_ERROR.0, "limits.message_size");
}

#[test]
fn a_filter_has_at_most_ten_thousand_terms_and_sixty_levels() {
    let node = limited("", vec![]);
    let answer = |filter| result_of(admin_wire(&node), &root_search(filter));
    let wide = |terms: usize| filter::or(&vec![filter::equal("cn", "x"); terms - 1]);
    let deep = |levels: usize| (0..levels).fold(filter::everything(), |inner, _| filter::not(inner));
    assert_says(&answer(wide(10_000)), 0, "");
    assert_says(&answer(wide(10_001)), ADMIN_LIMIT_EXCEEDED, "10000");
    assert_says(&answer(deep(60)), 0, "");
    assert_says(&answer(deep(61)), ADMIN_LIMIT_EXCEEDED, "60");
}

pub fn user(uid: &str) -> Entry {
    person(uid).with("userPassword", ssha("pw"))
}

pub fn login(node: &Node, uid: &str) -> Client {
    node.anonymous().bound(&person_dn(uid), "pw")
}

#[test]
fn the_search_size_is_raised_for_an_account_and_for_a_nested_group() {
    let (ada, bob, inner) = (person_dn("ada"), person_dn("bob"), format!("cn=inner,{GROUPS}"));
    let limits = format!(
        "search_size = 3\n[[limits.raised]]\naccounts = ['{ada}']\nsearch_size = 5\n\
         [[limits.raised]]\ngroups = ['cn=outer,{GROUPS}']\nsearch_size = 7"
    );
    let named = vec![user("ada"), user("bob"), user("eve"), group("inner", &[&bob]), group("outer", &[&inner])];
    let node = limited(&limits, [named, people("p", 9)].concat());
    let first = |count| format!("(|{})", (0..count).map(|number| format!("(uid=p{number})")).collect::<String>());
    for (uid, limit) in [("eve", 3), ("ada", 5), ("bob", 7)] {
        let mut client = login(&node, uid);
        assert_eq!(client.find(&first(limit)).dns().len(), limit);
        let found = client.find(&first(limit + 1));
        assert_eq!((found.outcome.code, found.entries.len()), (SIZE_LIMIT_EXCEEDED, limit));
    }

    let mut bob = login(&node, "bob");
    assert_eq!(bob.find(&first(4)).outcome, SUCCESS);
    assert_eq!(node.admin().delete(&inner), SUCCESS);
    assert_eq!(bob.find(&first(4)).outcome, SIZE_LIMIT_EXCEEDED);
}

#[test]
fn the_search_total_ends_paging_and_a_sync_refresh_unless_it_is_raised() {
    let raised = format!("[[limits.raised]]\naccounts = ['{}']\nsearch_total = 9", person_dn("ada"));
    let entries = [vec![user("ada"), user("eve")], people("p", 9)].concat();
    let node = limited(&format!("search_size = 3\nsearch_total = 8\n{raised}"), entries);
    let cut = (8, SIZE_LIMIT_EXCEEDED.0);
    for (mut client, expected) in [(login(&node, "eve"), cut), (login(&node, "ada"), (9, 0)), (node.admin(), (9, 0))] {
        let (ldap, scope) = (client.ldap(), Scope::Subtree);
        let mut pages = ldap.streaming_search_with(PagedResults::new(2), SUFFIX, scope, "(uid=p*)", ["1.1"]).unwrap();
        let count = std::iter::from_fn(|| pages.next().unwrap()).count();
        assert_eq!((count, pages.result().rc), expected);

        let sync = SyncRequest { mode: RefreshMode::RefreshOnly, cookie: None, reload_hint: false };
        let refresh = ldap.with_controls(sync).search(SUFFIX, scope, "(uid=p*)", ["1.1"]).unwrap();
        assert_eq!((refresh.0.len(), refresh.1.rc), expected);
    }
}

#[test]
fn the_sync_total_holds_apart_from_the_search_total() {
    let raised = format!("[[limits.raised]]\naccounts = ['{}']\nsearch_total = 9\nsync_total = 0", person_dn("ada"));
    let entries = [vec![user("ada"), user("eve")], people("p", 9)].concat();
    let node = limited(&format!("search_total = 0\nsync_total = 4\n{raised}"), entries);
    for (name, paged) in [("eve", (0, SIZE_LIMIT_EXCEEDED.0)), ("ada", (9, 0))] {
        let mut client = login(&node, name);
        let (ldap, scope) = (client.ldap(), Scope::Subtree);
        let mut pages = ldap.streaming_search_with(PagedResults::new(2), SUFFIX, scope, "(uid=p*)", ["1.1"]).unwrap();
        let count = std::iter::from_fn(|| pages.next().unwrap()).count();
        assert_eq!((count, pages.result().rc), paged);

        for mode in [RefreshMode::RefreshOnly, RefreshMode::RefreshAndPersist] {
            let sync = SyncRequest { mode, cookie: None, reload_hint: false };
            let refresh = ldap.with_controls(sync).search(SUFFIX, scope, "(uid=p*)", ["1.1"]).unwrap();
            assert_eq!((refresh.0.len(), refresh.1.rc), (4, SIZE_LIMIT_EXCEEDED.0));
        }
    }
}

#[test]
fn the_search_time_ends_a_slow_search_unless_it_is_raised() {
    let raised = format!("[[limits.raised]]\naccounts = ['{}']\nsearch_time = '1m'", person_dn("ada"));
    let node =
        limited(&format!("search_time = '1ms'\n{raised}"), [vec![user("ada"), user("eve")], people("p", 500)].concat());
    let slow = format!("(|{})", "(description=*x*)".repeat(500));
    assert_eq!(login(&node, "eve").find(&slow).outcome.code.0, TIME_LIMIT_EXCEEDED);
    assert_eq!(login(&node, "ada").find(&slow).outcome, SUCCESS);
    assert!(node.admin().has(SUFFIX));
}

#[test]
fn a_raise_for_nobody_or_for_a_bad_dn_is_refused() {
    for (table, mend) in [("search_size = 5", "names nobody"), ("groups = ['staff']\nsearch_size = 5", "type=value")] {
        let mut node = Node::stopped();
        node.configure(|settings| settings.last_lines.push(format!("[[limits.raised]]\n{table}")));
        let error = node.run("check", &[]).failure();
        assert!(error.contains(mend), "{error}");
    }
}
