//! Large attributes, long names and long values.

use std::cell::Cell;
use std::rc::Rc;

use dirmesh_storage::{Operation, Store};

use crate::mesh::*;

#[test]
fn a_large_attribute_merges_like_a_small_one() {
    let [oslo, lima] = mesh();
    let mails: Vec<_> = (0..200).map(|number| format!("m{number:03}@x")).collect();
    for part in mails.chunks(40) {
        oslo.try_modify(ADA, &[(Operation::Add, "mail", &Vec::from_iter(part.iter().map(String::as_str)))]).unwrap();
    }
    lima.pull(&oslo);
    oslo.remove_value(ADA, "mail", "m000@x");
    lima.add_value(ADA, "mail", "new@x");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(ADA, "mail").len(), 200);
    assert_eq!(lima.search("(mail=m000@x)"), NONE);
    assert_eq!(lima.search("(mail=*00@*)"), [ADA]);
    lima.replace(ADA, "mail", &["only@x"]);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(ADA, "mail"), ["only@x"]);
    assert_eq!(oslo.search("(mail=m*)"), NONE);
}

#[test]
fn long_values_that_differ_only_at_the_end_stay_apart() {
    let [oslo, lima] = mesh();
    let [one, two] = ["1", "2"].map(|end| "v".repeat(20_000) + end);
    oslo.add_value(ADA, "cn", &one);
    lima.add_value(ADA, "cn", &two);
    lima.add_value(BOB, "cn", &one);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.search(&format!("(cn={two})")), [ADA]);
    oslo.remove_value(ADA, "cn", &one);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.search(&format!("(cn={one})")), [BOB]);
}

#[test]
fn long_dns_can_be_members_and_be_renamed_also_on_disk() {
    let [oslo, lima] = empty_mesh();
    let folder = tempfile::tempdir().unwrap();
    let disk = on_disk(folder.path());
    let top = format!("ou={}", "t".repeat(900));
    let [one, two] = ["1", "2"].map(|end| format!("uid={}{end},{top}", "u".repeat(900)));
    oslo.add("", &[]);
    oslo.add(&top, &[]);
    lima.pull(&oslo);
    oslo.add(STAFF, &[&format!("member: {one}")]);
    lima.add(&one, &[]);
    lima.add(&two, &[]);
    heal(&[&oslo, &lima, &disk]);
    disk.store.checkpoint().unwrap();
    assert_eq!(disk.search("(memberOf=cn=staff,o=x)"), [one.as_str()]);
    disk.rename(&top, "ou=short");
    disk.store.checkpoint().unwrap();
    heal(&[&oslo, &lima, &disk]);
    assert_eq!(oslo.values(STAFF, "member"), [one.replace(&top, "ou=short")]);
}

#[test]
fn adding_a_member_to_a_large_group_writes_and_sends_what_it_does_for_a_small_one() {
    let [oslo, lima] = mesh();
    let folder = tempfile::tempdir().unwrap();
    let disk = on_disk(folder.path());
    let members: Vec<_> = (0..3000).map(|number| format!("member: uid=u{number},ou=people")).collect();
    (0..300).for_each(|number| oslo.add(&format!("uid=u{number},ou=people"), &[]));
    for (group, size) in [("cn=small", 10), ("cn=large", 3000)] {
        oslo.add(group, &Vec::from_iter(members[..size].iter().map(String::as_str)));
    }
    disk.pull(&oslo);
    lima.pull(&oslo);
    let cost = |group| {
        // The lesser of two, since a write now and then also extends the log.
        let costs = [ADA, BOB].map(|member| {
            let before = bytes_written();
            disk.add_value(group, "member", member);
            (bytes_written() - before, lima.pull_some(&disk, usize::MAX))
        });
        costs[0].min(costs[1])
    };
    let (small, large) = (cost("cn=small"), cost("cn=large"));
    assert!(large.0 <= 2 * small.0 && large.1 <= 2 * small.1, "{small:?} against {large:?}");
}

fn on_disk(folder: &std::path::Path) -> Node {
    Node::on(Store::open(folder, settings(9)).unwrap(), Rc::new(Cell::new(1_900_000_000)))
}

/// By this thread, which is the one that writes the log. Zero where the system does not tell.
fn bytes_written() -> u64 {
    let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap_or_default();
    counters.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).unwrap_or(0)
}
