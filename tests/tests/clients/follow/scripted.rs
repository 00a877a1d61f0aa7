//! What a provider may send, but slapd cannot be made to on cue.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use dirmesh_tests::ber::{
    self, BOOLEAN, ENUMERATED, INTEGER, OCTET_STRING, SEQUENCE, SET, constructed, element, string,
};
use dirmesh_tests::entry::{self, Entry, person, person_dn, person_under, unit};
use dirmesh_tests::{Node, PEOPLE, Port, SUFFIX, wait_for, wait_until};

use super::provider::*;

const PRESENT_PHASE: u8 = 0xa2;
const DELETE_PHASE: u8 = 0xa1;

struct Script {
    listener: TcpListener,
    node: Node,
    _port: Port,
}

/// A connection on which the node has bound and asked to sync.
struct Call {
    socket: TcpStream,
    request: String,
}

impl Script {
    /// The node has copied [`entry::base`] and ada, as entries 1 to 4, up to the cookie `first`.
    fn begin() -> (Self, Call) {
        let (port, mut node) = (Port::reserve(), Node::stopped());
        let listener = TcpListener::bind(port.address()).unwrap();
        listener.set_nonblocking(true).unwrap();
        follow(&mut node, &format!("ldap://{}", port.address()));
        node.start();
        let script = Self { listener, node, _port: port };
        let mut call = script.answer();
        call.send_base();
        call.send_entry(4, &person("ada"));
        call.end_phase(DELETE_PHASE, "first", true);
        wait_for_link(&script.node, |link| link["state"] == "live");
        (script, call)
    }

    fn answer(&self) -> Call {
        let (socket, _) = wait_for("the node dials", || self.listener.accept().map_err(|error| error.to_string()));
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut call = Call { socket, request: String::new() };
        call.read_request();
        call.send(1, &[result(ber::BIND_RESPONSE, 0)]);
        call.read_request();
        call
    }

    #[track_caller]
    fn wait_for_people(&self, dns: &[String]) {
        wait_until(&format!("the node shows {dns:?}"), || self.node.admin().find("(uid=*)").dns() == dns);
    }
}

impl Call {
    fn read_request(&mut self) {
        let mut bytes = Vec::new();
        while ber::take(&mut &bytes[..]).is_none() {
            let mut byte = [0];
            self.socket.read_exact(&mut byte).unwrap();
            bytes.extend(byte);
        }
        self.request = String::from_utf8_lossy(&bytes).into_owned();
    }

    fn send(&mut self, id: u32, parts: &[Vec<u8>]) {
        self.socket.write_all(&constructed(SEQUENCE, &[ber::integer(INTEGER, id), parts.concat()])).unwrap();
    }

    fn send_base(&mut self) {
        (1..).zip(entry::base()).for_each(|(number, entry)| self.send_entry(number, &entry));
    }

    fn send_entry(&mut self, number: u8, entry: &Entry) {
        let attribute = |(name, values): &(String, Vec<String>)| {
            constructed(
                SEQUENCE,
                &[string(name), constructed(SET, &Vec::from_iter(values.iter().map(|it| string(it))))],
            )
        };
        let attributes = constructed(SEQUENCE, &Vec::from_iter(entry.attributes.iter().map(attribute)));
        let state = constructed(SEQUENCE, &[ber::integer(ENUMERATED, 1), uuid(number)]);
        let control = constructed(SEQUENCE, &[string("1.3.6.1.4.1.4203.1.9.1.2"), element(OCTET_STRING, &state)]);
        self.send(2, &[constructed(ber::SEARCH_ENTRY, &[string(&entry.dn), attributes]), element(0xa0, &control)]);
    }

    fn send_info(&mut self, tag: u8, fields: &[Vec<u8>]) {
        let name = element(0x80, b"1.3.6.1.4.1.4203.1.9.1.4");
        self.send(2, &[constructed(0x79, &[name, element(0x81, &constructed(tag, fields))])]);
    }

    fn send_ids(&mut self, cookie: &str, deletes: bool, numbers: &[u8]) {
        let uuids = constructed(SET, &Vec::from_iter(numbers.iter().copied().map(uuid)));
        self.send_info(0xa3, &[string(cookie), element(BOOLEAN, &[deletes.into()]), uuids]);
    }

    fn end_phase(&mut self, phase: u8, cookie: &str, done: bool) {
        self.send_info(phase, &[string(cookie), element(BOOLEAN, &[done.into()])]);
    }
}

fn uuid(number: u8) -> Vec<u8> {
    element(OCTET_STRING, &[number; 16])
}

fn result(tag: u8, code: u32) -> Vec<u8> {
    constructed(tag, &[ber::integer(ENUMERATED, code), string(""), string("")])
}

#[test]
fn a_cookie_that_comes_with_a_delete_is_not_kept_without_the_rest_of_its_refresh() {
    let (script, call) = Script::begin();
    drop(call);
    script.answer().send_ids("second", true, &[4]);

    let mut call = script.answer();
    assert!(call.request.contains("first"), "{}", call.request);
    call.send_ids("second", false, &[1, 2, 3, 4]);
    call.end_phase(PRESENT_PHASE, "second", false);
    call.send_ids("second", true, &[4]);
    call.send_entry(5, &person("bob"));
    call.end_phase(DELETE_PHASE, "third", true);
    script.wait_for_people(&[person_dn("bob")]);
    drop(call);
    assert!(script.answer().request.contains("third"));
}

#[test]
fn a_cookie_is_not_used_under_another_login_which_may_be_shown_more() {
    let (mut script, _call) = Script::begin();
    script.node.reconfigure(|settings| {
        settings.last_lines.iter_mut().for_each(|line| *line = line.replace("cn=admin", "cn=auditor"));
    });
    let mut call = script.answer();
    assert!(!call.request.contains("first"), "{}", call.request);
    call.send_base();
    call.send_entry(4, &person("ada").with("title", "hidden before"));
    call.end_phase(DELETE_PHASE, "second", true);
    wait_until("the title arrives", || script.node.admin().find("(title=hidden before)").dns() == [person_dn("ada")]);
}

#[test]
fn a_provider_that_requires_a_refresh_is_read_whole_but_never_empties_the_node() {
    let (script, mut call) = Script::begin();
    call.send(2, &[result(ber::SEARCH_DONE, 4096)]);
    let mut call = script.answer();
    assert!(!call.request.contains("first"), "{}", call.request);
    call.end_phase(DELETE_PHASE, "empty", true);
    wait_for_error(&script.node, "shows no entry at all");
    assert_eq!(script.node.status().entries, 4);

    let mut call = script.answer();
    call.send_entry(5, &person("bob"));
    call.send_base();
    call.end_phase(DELETE_PHASE, "second", true);
    script.wait_for_people(&[person_dn("bob")]);
}

#[test]
fn a_child_whose_parent_the_provider_lost_stands_under_glue_until_the_parent_comes() {
    let (script, mut call) = Script::begin();
    let lost = unit("lost", PEOPLE);
    let kim = person_under("kim", &lost.dn);
    call.send_entry(5, &kim);
    let mut call = script.answer();
    call.send_base();
    call.send_entry(5, &kim);
    call.end_phase(DELETE_PHASE, "second", true);
    script.wait_for_people(&[kim.dn]);
    assert_eq!(script.node.admin().find("(objectClass=glue)").dns(), [&lost.dn]);

    call.send_entry(6, &lost);
    call.send_entry(6, &unit("found", SUFFIX));
    script.wait_for_people(&[format!("uid=kim,ou=found,{SUFFIX}")]);
    script.node.run("check", &[]).success();
}

#[test]
fn an_entry_that_cannot_be_stored_is_reported_and_garbage_only_ends_the_connection() {
    let (mut script, mut call) = Script::begin();
    call.send_entry(5, &person_under("far", "dc=elsewhere"));
    call.send_entry(6, &person("bob").with("uidNumber", "not a number").with("member", "not a DN"));
    script.wait_for_people(&["ada", "bob"].map(person_dn));
    assert!(script.node.run("status", &[]).success().contains("uid=far,dc=elsewhere was not copied"));
    script.node.run("status", &["--check"]).failure();
    script.node.run("check", &[]).success();

    call.send(2, &[element(ber::SEARCH_ENTRY, b"\x04\x7f")]);
    wait_for_error(&script.node, "cannot be read");
    script.answer().socket.write_all(b"\x30\x84\x7f\xff\xff\xff").unwrap();
    wait_for_error(&script.node, "over 256 MiB");
    script.node.assert_alive();
}

#[test]
fn a_parent_that_was_deleted_and_added_again_takes_its_children_along() {
    let (script, call) = Script::begin();
    drop(call);
    let mut call = script.answer();
    call.send_entry(4, &person("ada"));
    call.send_entry(5, &unit("people", SUFFIX));
    call.send_ids("second", true, &[2]);
    call.end_phase(DELETE_PHASE, "second", true);
    call.send_entry(5, &unit("all", SUFFIX));
    script.wait_for_people(&[format!("uid=ada,ou=all,{SUFFIX}")]);
}
