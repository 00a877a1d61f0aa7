//! The table of concurrent writes, row by row.

use dirmesh_storage::upkeep::ConflictKind;
use dirmesh_storage::{Operation, Refusal};

use crate::mesh::*;

#[test]
fn writes_to_different_attributes_and_values_all_stand() {
    let [oslo, lima] = mesh();
    oslo.add_value(ADA, "mail", "a@oslo");
    lima.add_value(ADA, "mail", "a@lima");
    lima.replace(ADA, "title", &["Countess"]);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(ADA, "mail"), ["a@lima", "a@oslo"]);
    assert_eq!(oslo.values(ADA, "title"), ["Countess"]);
    assert_eq!(oslo.conflicts(), []);
}

#[test]
fn of_two_values_for_a_single_valued_attribute_the_later_stands() {
    let [oslo, lima] = mesh();
    lima.add_value(ADA, "displayName", "First");
    oslo.add_value(ADA, "displayName", "Second");
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(ADA, "displayName"), ["Second"]);
}

#[test]
fn of_two_replaces_the_later_stands() {
    let [oslo, lima] = mesh();
    oslo.replace(ADA, "mail", &["a@x", "b@x"]);
    lima.replace(ADA, "mail", &["c@x"]);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(ADA, "mail"), ["c@x"]);
}

#[test]
fn a_modify_and_a_rename_of_the_entry_and_its_ancestor_all_stand() {
    let [oslo, lima] = mesh();
    oslo.add_value(ADA, "mail", "a@x");
    lima.rename(ADA, "uid=al,ou=people");
    lima.rename("ou=people", "ou=folk,ou=a");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values("uid=al,ou=folk,ou=a", "mail"), ["a@x"]);
}

#[test]
fn a_rename_and_a_move_both_stand() {
    let [oslo, lima] = mesh();
    oslo.rename(ADA, "uid=al,ou=people");
    lima.rename(ADA, "uid=ada,ou=a");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.search("(|(uid=ada)(uid=al))"), ["uid=al,ou=a"]);
    assert_eq!(oslo.values("uid=al,ou=a", "uid"), ["al"]);
}

#[test]
fn of_two_renames_the_later_stands_and_the_other_leaves_a_plain_value() {
    let [oslo, lima] = mesh();
    oslo.rename(ADA, "uid=one,ou=people");
    lima.rename(ADA, "uid=two,ou=people");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values("uid=two,ou=people", "uid"), ["one", "two"]);
}

#[test]
fn of_two_moves_the_later_stands() {
    let [oslo, lima] = mesh();
    oslo.rename(ADA, "uid=ada,ou=a");
    lima.rename(ADA, "uid=ada,ou=b");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.search("(uid=ada)"), ["uid=ada,ou=b"]);
}

#[test]
fn the_values_of_the_rdn_are_shown_despite_a_later_replace() {
    let [oslo, lima] = mesh();
    oslo.rename(ADA, "uid=al,ou=people");
    lima.replace(ADA, "uid", &["ada", "lovelace"]);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values("uid=al,ou=people", "uid"), ["ada", "al", "lovelace"]);
    assert_eq!(oslo.search("(uid=al)"), ["uid=al,ou=people"]);
}

#[test]
fn a_delete_beats_a_later_modify_which_is_kept_and_listed() {
    let [oslo, lima] = mesh();
    let bob = oslo.uuid(BOB);
    oslo.delete(BOB);
    lima.add_value(BOB, "mail", "b@x");
    heal(&[&oslo, &lima]);
    assert!(!lima.has(BOB));
    assert_eq!(oslo.conflicts(), [(ConflictKind::Deleted, BOB.into())]);
    oslo.undelete(bob);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(BOB, "mail"), ["b@x"]);
    assert_eq!(lima.conflicts(), []);
}

#[test]
fn a_delete_beats_an_earlier_move_that_it_had_not_seen() {
    let [oslo, lima] = mesh();
    lima.rename(BOB, "uid=bob,ou=a");
    oslo.delete(BOB);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.search("(uid=bob)"), NONE);
    assert_eq!(oslo.conflicts(), [(ConflictKind::Deleted, "uid=bob,ou=a".into())]);
}

#[test]
fn a_delete_that_saw_every_write_is_not_listed() {
    let [oslo, lima] = mesh();
    lima.add_value(BOB, "mail", "b@x");
    oslo.pull(&lima);
    oslo.delete(BOB);
    lima.delete(BOB);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.conflicts(), []);
}

#[test]
fn an_entry_added_again_outlives_a_late_delete_of_the_old_one() {
    let [oslo, lima] = mesh();
    oslo.delete(BOB);
    oslo.add(BOB, &["mail: new@x"]);
    lima.delete(BOB);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(BOB, "mail"), ["new@x"]);
}

#[test]
fn of_two_entries_with_one_dn_the_older_holds_it_and_the_twin_is_listed() {
    let [oslo, lima] = mesh();
    let twin = twin_eves(&oslo, &lima);
    assert_eq!(lima.values(EVE, "userPassword"), ["oslo"]);
    assert_eq!(lima.search("(mail=eve@lima)"), NONE);
    assert!(lima.store.snapshot().unwrap().lookup_uuid(twin).unwrap().is_none());
    assert_eq!(lima.conflicts(), [(ConflictKind::Twin, EVE.into())]);
}

#[test]
fn twins_that_bring_nothing_are_not_listed() {
    let [oslo, lima] = mesh();
    for node in [&oslo, &lima] {
        node.add(EVE, &[]);
        node.add("cn=new", &["member: uid=eve,ou=people"]);
    }
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.conflicts(), []);
}

#[test]
fn an_equal_twin_is_listed_if_a_shown_group_links_to_it() {
    let [oslo, lima] = mesh();
    oslo.add(EVE, &[]);
    lima.add(EVE, &[]);
    lima.add_value(STAFF, "member", EVE);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.conflicts(), [(ConflictKind::Twin, EVE.into())]);
}

#[test]
fn the_children_of_both_claimants_appear_under_the_dn() {
    let [oslo, lima] = mesh();
    for (node, child) in [(&oslo, "uid=one,ou=new"), (&lima, "uid=two,ou=new")] {
        node.add("ou=new", &[]);
        node.add(child, &[]);
    }
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.search_in("ou=new", dirmesh_storage::Scope::One, "(&)"), ["uid=one,ou=new", "uid=two,ou=new"]);
}

#[test]
fn a_child_of_a_deleted_parent_keeps_its_dn_under_glue_that_goes_with_it() {
    let [oslo, lima] = mesh();
    oslo.add_value("ou=a", "description", "private");
    oslo.delete("ou=a");
    lima.add("uid=kid,ou=a", &[]);
    heal(&[&oslo, &lima]);
    assert!(oslo.is_glue("ou=a") && oslo.has("uid=kid,ou=a"));
    assert_eq!(oslo.values("ou=a", "description"), NONE);
    oslo.delete("uid=kid,ou=a");
    heal(&[&oslo, &lima]);
    assert!(!lima.has("ou=a"));
}

#[test]
fn an_add_at_the_dn_of_glue_takes_its_place() {
    let [oslo, lima] = mesh();
    oslo.delete("ou=a");
    lima.rename(BOB, "uid=bob,ou=a");
    heal(&[&oslo, &lima]);
    lima.add("ou=a", &[]);
    heal(&[&oslo, &lima]);
    assert!(!oslo.is_glue("ou=a") && oslo.has("uid=bob,ou=a"));
}

#[test]
fn the_latest_move_of_a_cycle_goes_under_the_suffix_and_is_listed() {
    let [oslo, lima] = mesh();
    cycle(&oslo, &lima);
    assert_eq!(oslo.search("(|(ou=a)(ou=b))"), ["ou=a,ou=b", "ou=b"]);
    assert_eq!(oslo.conflicts(), [(ConflictKind::Cycle, "ou=b".into())]);
}

#[test]
fn a_group_left_empty_is_served_and_listed_and_takes_writes_that_do_no_new_harm() {
    let [oslo, lima] = mesh();
    oslo.add_value(STAFF, "member", BOB);
    lima.pull(&oslo);
    oslo.remove_value(STAFF, "member", ADA);
    lima.remove_value(STAFF, "member", BOB);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(STAFF, "member"), NONE);
    assert_eq!(oslo.conflicts(), [(ConflictKind::Schema, STAFF.into())]);
    oslo.add_value(STAFF, "description", "empty");
    assert!(matches!(refusal(oslo.try_modify(STAFF, &[(Operation::Add, "mail", &["s@x"])])), Refusal::Schema(_)));
    oslo.add_value(STAFF, "member", ADA);
    assert_eq!(oslo.conflicts(), []);
}
