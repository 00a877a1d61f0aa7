//! The limits that no key sets, each just below and just above.

use std::io::{ErrorKind, Read};
use std::net::TcpStream;

use dirmesh_tests::ber::{self, BOOLEAN, INTEGER, OCTET_STRING, SEQUENCE, constructed, element, integer, string};
use dirmesh_tests::code::*;
use dirmesh_tests::entry::{base, people, person, person_dn, ssha, unit};
use dirmesh_tests::request::{self, Change, filter, message};
use dirmesh_tests::{Node, PEOPLE, SUFFIX, Scope, Wire, wait_until};

use crate::limits::{ADMIN_LIMIT_EXCEEDED, BUSY, admin_wire, assert_says, limited, login, next_result, user};

/// A message with one critical control.
pub fn with_control(id: u32, operation: Vec<u8>, oid: &str, value: &[u8]) -> Vec<u8> {
    let control = constructed(SEQUENCE, &[string(oid), element(BOOLEAN, &[0xff]), element(OCTET_STRING, value)]);
    constructed(SEQUENCE, &[integer(INTEGER, id), operation, element(0xa0, &control)])
}

fn sorted_search(id: u32, keys: &[&str]) -> Vec<u8> {
    let keys: Vec<_> = keys.iter().map(|key| element(SEQUENCE, &string(key))).collect();
    let search = request::search(PEOPLE, Scope::OneLevel, filter::everything(), &["1.1"]);
    with_control(id, search, "1.2.840.113556.1.4.473", &constructed(SEQUENCE, &keys))
}

#[test]
fn a_dn_has_at_most_16_kib_and_128_levels() {
    let node = limited("", vec![]);
    let mut admin = node.admin();
    let of_bytes = |bytes: usize| unit(&"x".repeat(bytes - "ou=,".len() - SUFFIX.len()), SUFFIX);
    let nested = std::iter::successors(Some(unit("a", SUFFIX)), |parent| Some(unit("a", &parent.dn)));
    let levels: Vec<_> = nested.take(127).collect();
    admin.add_all(&levels[..126]);
    admin.add_all(&[of_bytes(16 << 10)]);
    assert!(admin.has(&levels[125].dn) && admin.has(&of_bytes(16 << 10).dn));
    for (entry, limit) in [(&of_bytes((16 << 10) + 1), "16384 bytes"), (&levels[126], "128 levels")] {
        let refusal = admin.add(entry);
        assert!(refusal == INVALID_DN_SYNTAX && refusal.message.contains(limit), "{refusal:?}");
    }
}

#[test]
fn a_sort_has_at_most_eight_keys() {
    let node = limited("", people("p", 3));
    let (mut wire, keys) = (admin_wire(&node), ["cn", "sn", "uid", "l", "st", "o", "ou", "title", "street"]);
    for (count, code, text) in [(8, 0, ""), (9, UNWILLING_TO_PERFORM.0, "at most 8 keys")] {
        wire.send(&sorted_search(2, &keys[..count])).unwrap();
        assert_says(&next_result(&mut wire), code, text);
    }
}

#[test]
fn a_connection_has_at_most_eight_sorts_under_way() {
    // Enough that no sort ends in its first slice.
    let wordy = people("p", 200).into_iter().map(|entry| entry.with("description", "é".repeat(2000)));
    let node = limited("", wordy.collect());
    let mut wire = admin_wire(&node);
    wire.send(&(1..=9).flat_map(|id| sorted_search(id, &["description"])).collect::<Vec<_>>()).unwrap();
    let refusal = next_result(&mut wire);
    assert_eq!(refusal.id, 9);
    assert_says(&refusal, BUSY, "too many sorts");
    (0..8).for_each(|_| assert_says(&next_result(&mut wire), 0, ""));
}

#[test]
fn a_transaction_has_at_most_ten_thousand_updates() {
    let node = limited("", vec![]);
    let mut wire = admin_wire(&node);
    for (updates, last_code, commit_code) in [(10_000, 0, 0), (10_001, ADMIN_LIMIT_EXCEEDED, UNWILLING_TO_PERFORM.0)] {
        wire.send(&message(2, element(0x77, &element(0x80, b"1.3.6.1.1.21.1")))).unwrap();
        let started = next_result(&mut wire);
        let mut fields = &started.body[..];
        let (_, identifier) = std::iter::from_fn(|| ber::take(&mut fields)).last().unwrap();
        let mut codes = Vec::new();
        for numbers in (1..=updates).collect::<Vec<u32>>().chunks(500) {
            let update = |&number: &u32| {
                let modify = request::modify(PEOPLE, Change::Replace, "l", &[number.to_string()]);
                with_control(2 + number, modify, "1.3.6.1.1.21.2", identifier)
            };
            wire.send(&numbers.iter().flat_map(update).collect::<Vec<_>>()).unwrap();
            codes.extend(numbers.iter().map(|_| next_result(&mut wire).code.unwrap()));
        }
        assert_eq!(codes.pop(), Some(last_code));
        assert!(codes.iter().all(|&code| code == 0));
        let commit = element(0x81, &element(SEQUENCE, &element(OCTET_STRING, identifier)));
        wire.send(&message(2, constructed(0x77, &[element(0x80, b"1.3.6.1.1.21.3"), commit]))).unwrap();
        assert_says(&next_result(&mut wire), commit_code, "");
        assert_eq!(node.admin().read(PEOPLE, &[]).value("l"), "10000");
    }
}

#[test]
fn a_password_has_at_most_4_kib_whether_in_clear_or_hashed() {
    let node = limited("", vec![user("ada")]);
    let (mut ada, dn, longest) = (login(&node, "ada"), person_dn("ada"), "x".repeat(4096));
    for start in ["{SSHA}", ""] {
        assert_eq!(ada.replace(&dn, "userPassword", &format!("{start:x<4097}")), CONSTRAINT_VIOLATION);
        assert_eq!(ada.replace(&dn, "userPassword", &format!("{start:x<4096}")), SUCCESS);
    }
    assert_eq!(ada.bind(&dn, &longest), SUCCESS);
    assert_eq!(ada.bind(&dn, &format!("{longest}x")), INVALID_CREDENTIALS);
}

#[test]
fn a_request_and_an_entry_have_at_most_sixteen_passwords() {
    let hashes: Vec<_> = (0..18).map(|number| ssha(&number.to_string())).collect();
    let hashes: Vec<_> = hashes.iter().map(String::as_str).collect();
    let node = limited("", vec![person("ada").with_all("userPassword", hashes.iter().copied())]);
    let dn = person_dn("ada");
    let mut ada = node.anonymous().bound(&dn, "17");
    let mut write = |change, name, values: &[&str]| ada.modify(&dn, &[(change, name, values)]).code.0;
    assert_eq!(write(Change::Delete, "userPassword", &hashes[..1]), 0);
    assert_eq!(write(Change::Replace, "userPassword", &hashes[..17]), ADMIN_LIMIT_EXCEEDED);
    assert_eq!(write(Change::Replace, "userPassword", &hashes[..16]), 0);
    assert_eq!(write(Change::Add, "userPassword", &hashes[16..17]), ADMIN_LIMIT_EXCEEDED);
    assert_eq!(write(Change::Add, "userPassword;lang-en", &hashes[16..17]), UNWILLING_TO_PERFORM.0);
}

#[test]
fn a_hash_above_the_caps_on_cost_matches_no_password_and_import_says_so() {
    let (key, crypt) = ("A".repeat(43), ".".repeat(43));
    let caps = [
        (format!("{{ARGON2}}$argon2id$v=19$m=65536,t=#,p=1${key}${key}"), "16", "17"),
        (format!("{{PBKDF2-SHA256}}#${key}${key}"), "2000000", "2000001"),
        (format!("{{CRYPT}}$5$rounds=#$salt${crypt}"), "1000000", "1000001"),
        (format!("{{CRYPT}}$2b$#${}", ".".repeat(53)), "15", "16"),
        (format!("{{CRYPT}}$y$j#T$salt${crypt}"), "D", "E"),
        // Both made by slappasswd, from "right".
        (
            "{ARGON2}$argon2i$v=19$m=#".into(),
            "262144,t=1,p=1$6vy1vD8u3DfZptKObu3WPQ$KOMQbuORJ7xAJ/N9H9ruZacnO+w5SIdEwg3uJ2Ix1K0",
            "262145,t=1,p=1$ZJatAWsIyegC+MwCtF6+mg$17BoB2MeQkfU/adElWBjk9RvBMJ+3rh0PDkU3pwZ+E4",
        ),
    ];
    let accounts = caps.iter().enumerate().flat_map(|(at, (pattern, within, beyond))| {
        [("within", within), ("beyond", beyond)]
            .map(|(side, cost)| person(&format!("{side}{at}")).with("userPassword", pattern.replace('#', cost)))
    });
    let accounts: Vec<_> = accounts.collect();
    let said = Node::stopped().import_text(&dirmesh_tests::entry::ldif(base().iter().chain(&accounts))).stderr;
    assert!(said.matches("uid=beyond").count() == caps.len() && !said.contains("uid=within"), "{said}");

    let node = limited("", accounts);
    assert_eq!(node.anonymous().bind(&person_dn("within5"), "right"), SUCCESS);
    for at in 0..caps.len() {
        assert_eq!(node.anonymous().bind(&person_dn(&format!("beyond{at}")), "right"), INVALID_CREDENTIALS);
    }
}

#[test]
fn at_most_128_refused_connections_wait_for_their_notice() {
    let node = limited("connections = 1\nhandshake_time = '10m'", vec![]);
    let _only_client = crate::connections::served(&node, "");
    // None of them begins its handshake, so none can be told.
    let open = || {
        let stream = TcpStream::connect(node.tls_address()).unwrap();
        stream.set_nonblocking(true).unwrap();
        stream
    };
    let is_waiting = |mut stream: &TcpStream| stream.read(&mut [0]).is_err_and(|it| it.kind() == ErrorKind::WouldBlock);
    let mut waiting = Vec::new();
    wait_until("one of 129 is closed, and no other", || {
        waiting.resize_with(129, open);
        wait_until("one is closed", || !waiting.iter().all(is_waiting));
        waiting.retain(is_waiting);
        waiting.len() == 128
    });
    assert!(Wire::connect(node.address()).unwrap().receive().unwrap().is_none());
}
