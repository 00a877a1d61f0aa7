//! How a sync search begins, waits and ends.

use std::fs;
use std::process::Command;

use dirmesh_tests::ber::{self, constructed, element, integer, string};
use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{people, person, person_dn};
use dirmesh_tests::request::{self, filter};
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Daemon, Entry, Node, PEOPLE, Reply, SUFFIX, Scope, Wire, run, wait_until};

use crate::debian;

const SYNC: &str = "1.3.6.1.4.1.4203.1.9.1.1";
const INTERMEDIATE: u8 = 0x79;

fn ldapsearch(node: &Node, arguments: &[&str]) -> Command {
    let mut command = Command::new(debian::file("usr/bin/ldapsearch"));
    command.args(["-x", "-H", &node.url(), "-D", ADMIN, "-w", ADMIN_PASSWORD, "-b", PEOPLE]).args(arguments);
    command
}

fn connect(node: &Node) -> Wire {
    Wire::bound(node.address(), ADMIN, ADMIN_PASSWORD).unwrap()
}

fn ask_to_persist(wire: &mut Wire, id: u32, base: &str) {
    let value = constructed(ber::SEQUENCE, &[integer(ber::ENUMERATED, 3)]);
    let control = constructed(ber::SEQUENCE, &[string(SYNC), element(ber::OCTET_STRING, &value)]);
    let search = request::search(base, Scope::Subtree, filter::everything(), &[]);
    wire.send(&request::message(id, [search, constructed(0xa0, &[control])].concat())).unwrap();
}

/// The entries up to the next other message, and that message.
fn read_on(wire: &mut Wire) -> (usize, Reply) {
    let mut replies = std::iter::from_fn(|| wire.receive().unwrap()).enumerate();
    replies.find(|(_, reply)| reply.tag != ber::SEARCH_ENTRY).unwrap()
}

fn persist(wire: &mut Wire, id: u32, base: &str) {
    ask_to_persist(wire, id, base);
    assert_eq!(read_on(wire).1.tag, INTERMEDIATE);
}

#[track_caller]
fn assert_ends(wire: &mut Wire, id: u32, code: u32) {
    let reply = read_on(wire).1;
    assert_eq!((reply.id, reply.code), (id, Some(code)));
}

#[test]
fn ldapsearch_hears_of_its_own_content_alone() {
    let node = Node::single();
    let (mut admin, ada, log) = (node.admin(), person_dn("ada"), node.folder().join("heard"));
    assert!(admin.read("", &["+"]).values("supportedControl").contains(&SYNC));
    let _search = Daemon::spawn(&mut ldapsearch(&node, &["-E", "!sync=rp", "(uid=ada)"]), &log);
    let heard = || fs::read_to_string(&log).unwrap();
    wait_until("the refresh is done", || heard().contains("refresh done"));
    admin.add_all(&[person("bob"), person("ada")]);
    wait_until("the add is heard", || heard().contains(" added"));
    assert_eq!(admin.replace(&ada, "sn", "Lovelace"), SUCCESS);
    wait_until("the change is heard", || heard().contains(" modified") && heard().contains("sn: Lovelace"));
    assert_eq!(admin.delete(&person_dn("bob")), SUCCESS);
    assert_eq!(admin.delete(&ada), SUCCESS);
    wait_until("the delete is heard", || heard().contains(" deleted"));
    assert_eq!(heard().matches("SyncState").count(), 3, "{}", heard());
}

#[test]
fn a_cookie_holds_only_for_its_own_search() {
    let node = Node::single();
    node.admin().add_all(&people("user", 3));
    let poll =
        |cookie: &str, filter| run(&mut ldapsearch(&node, &["-E", &format!("!sync=ro/{cookie}"), filter])).success();
    let first = poll("nonsense", "(uid=*)");
    let cookie = first.lines().find_map(|line| line.strip_prefix("# cookie: ")).unwrap();
    let added = [&first, &poll(cookie, "(uid=*)"), &poll(cookie, "(sn=*)")].map(|text| text.matches(" added").count());
    assert_eq!(added, [3, 0, 3]);

    // A client that loses its connection during a reload is left with a cookie that brings another.
    let reload = poll(cookie, "(sn=*)");
    assert!(reload.find("# cookie: ") < reload.find(" added"));
    let interim = reload.lines().find_map(|line| line.strip_prefix("# cookie: ")).unwrap();
    assert_eq!(poll(interim, "(sn=*)").matches(" added").count(), 3);
}

#[test]
fn what_a_sync_search_cannot_do_is_refused() {
    let node = Node::single();
    for (more, code) in [(["-a", "always"], 2), (["-E", "pr=5/noprompt"], 2), (["-z", "1"], 4)] {
        node.admin().add_all(&people(&format!("for{}-", more[0]), 1));
        assert_eq!(run(ldapsearch(&node, &["-E", "!sync=ro"]).args(more)).status.code(), Some(code));
    }
    let mut anonymous = Wire::connect(node.address()).unwrap();
    ask_to_persist(&mut anonymous, 1, SUFFIX);
    assert_ends(&mut anonymous, 1, 50);
}

#[test]
fn persistent_searches_are_limited_and_end_by_cancel_abandon_bind_or_stop() {
    let mut node = Node::single();
    let wire = &mut connect(&node);
    (10..26).for_each(|id| persist(wire, id, SUFFIX));
    ask_to_persist(wire, 26, SUFFIX);
    assert_ends(wire, 26, 11);

    let target = constructed(ber::SEQUENCE, &[integer(ber::INTEGER, 10)]);
    let cancel = constructed(0x77, &[element(0x80, b"1.3.6.1.1.8"), element(0x81, &target)]);
    wire.send(&request::message(27, cancel)).unwrap();
    assert_ends(wire, 10, 118);
    assert_ends(wire, 27, 0);
    (11..25).for_each(|id| wire.send(&request::message(28, request::abandon(id))).unwrap());
    wire.send(&request::message(29, request::bind(ADMIN, ADMIN_PASSWORD))).unwrap();
    assert_ends(wire, 25, 118);
    assert_ends(wire, 29, 0);

    persist(wire, 30, PEOPLE);
    assert_eq!(node.admin().delete(PEOPLE), SUCCESS);
    assert_ends(wire, 30, 32);
    persist(wire, 31, SUFFIX);
    node.stop();
    assert_ends(wire, 31, 52);
}

#[test]
fn a_persistent_search_outlasts_the_idle_and_search_times() {
    let mut node = Node::single();
    node.reconfigure(|settings| settings.last_lines.push("[limits]\nidle_time = \"2s\"\nsearch_time = \"1s\"".into()));
    let mut wire = connect(&node);
    persist(&mut wire, 2, SUFFIX);
    assert!(connect(&node).receive().unwrap().unwrap().is_notice_of_disconnection());
    node.admin().add_all(&[person("ada")]);
    assert_eq!(read_on(&mut wire).0, 1);
}

#[test]
fn nothing_queues_for_a_client_that_does_not_read() {
    const WRITES: usize = 200;
    let node = Node::single();
    let (mut admin, mut wire) = (node.admin(), connect(&node));
    admin.add_all(&[person("ada").with("jpegPhoto", "x".repeat(400_000))]);
    persist(&mut wire, 2, SUFFIX);
    for number in 1..=WRITES {
        assert_eq!(admin.replace(&person_dn("ada"), "sn", &format!("version {number}")), SUCCESS);
    }
    let is_last = |reply: &Reply| String::from_utf8_lossy(&reply.body).contains(&format!("version {WRITES}"));
    let entries = std::iter::from_fn(|| wire.receive().unwrap()).filter(|reply| reply.tag == ber::SEARCH_ENTRY);
    // Only as many as the sockets' buffers took.
    assert!(entries.map(|reply| is_last(&reply)).position(|is_last| is_last).unwrap() < WRITES / 2);
}

#[test]
fn a_forged_cookie_brings_all_of_the_content() {
    let node = Node::single();
    node.admin().add_all(&people("user", 3));
    let crowd: String = (0..2000).map(|id| format!("20200101000000.000000Z#000000#{id:03x}#000000;")).collect();
    let csns = [
        "99991231235960.999999Z#ffffff#fff#ffffff",
        "00000101000000.000000Z#000000#fff#000000",
        "20200101000000.000000Z#000001#fff#0000é",
        "20200101000000.000000Z#ffffffff#ffff#+00",
        &crowd,
    ];
    for (name, csn) in ["", "rid=001,", "rid=99999999,"].into_iter().flat_map(|name| csns.map(|csn| (name, csn))) {
        let text = run(&mut ldapsearch(&node, &["-E", &format!("!sync=ro/{name}csn={csn}"), "(uid=*)"])).success();
        assert!(people("user", 3).iter().all(|user| text.contains(&user.dn)), "{name}{csn}");
    }
}

#[test]
fn a_search_follows_the_alias_at_its_base_to_a_new_target() {
    let (node, alias) = (Node::single(), format!("cn=chief,{SUFFIX}"));
    let (mut admin, log) = (node.admin(), node.folder().join("heard"));
    let entry = Entry::new(&alias).with_all("objectClass", ["alias", "extensibleObject"]);
    admin.add_all(&[person("ada"), person("bob"), entry.with("aliasedObjectName", person_dn("ada"))]);
    let _search = Daemon::spawn(&mut ldapsearch(&node, &["-b", &alias, "-a", "find", "-E", "!sync=rp"]), &log);
    let heard = || fs::read_to_string(&log).unwrap();
    wait_until("the refresh is done", || heard().contains("refresh done"));
    assert_eq!(admin.replace(&alias, "aliasedObjectName", &person_dn("bob")), SUCCESS);
    wait_until("one target takes the other's place", || heard().contains(" deleted") && heard().contains("uid: bob"));
}
