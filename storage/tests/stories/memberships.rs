//! Memberships follow the entry, not its name.

use dirmesh_storage::upkeep::ConflictKind;
use dirmesh_storage::{Operation, Refusal};

use crate::mesh::*;

#[test]
fn a_member_added_during_its_rename_shows_under_the_new_dn() {
    let [oslo, lima] = mesh();
    oslo.add_value(STAFF, "member", BOB);
    lima.rename(BOB, "uid=rob,ou=a");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(STAFF, "member"), [ADA, "uid=rob,ou=a"]);
    assert_eq!(oslo.values("uid=rob,ou=a", "memberOf"), [STAFF]);
    assert_eq!(oslo.search("(member=uid=rob,ou=a,o=x)"), [STAFF]);
}

#[test]
fn a_stranger_who_takes_over_a_dn_inherits_nothing() {
    let [oslo, lima] = mesh();
    oslo.add_value(STAFF, "member", BOB);
    lima.delete(BOB);
    lima.add(BOB, &[]);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(STAFF, "member"), [ADA]);
    assert_eq!(oslo.values(BOB, "memberOf"), NONE);
}

#[test]
fn a_link_to_a_twin_is_hidden() {
    let [oslo, lima] = mesh();
    oslo.add(EVE, &[]);
    lima.add(EVE, &[]);
    lima.add_value(STAFF, "member", EVE);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(STAFF, "member"), [ADA]);
    assert_eq!(lima.search("(memberOf=cn=staff,o=x)"), [ADA]);
}

#[test]
fn glue_has_no_memberships() {
    let [oslo, lima] = mesh();
    oslo.add_value(STAFF, "member", "ou=a");
    oslo.delete("ou=a");
    lima.add("uid=kid,ou=a", &[]);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(STAFF, "member"), [ADA]);
    assert_eq!(oslo.values("ou=a", "memberOf"), NONE);
}

#[test]
fn a_literal_matches_by_name() {
    let [oslo, lima] = mesh();
    oslo.add_value(STAFF, "member", EVE);
    lima.add(EVE, &[]);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(EVE, "memberOf"), [STAFF]);
}

#[test]
fn an_add_binds_the_literals_that_name_its_dn() {
    let [oslo, lima] = mesh();
    oslo.add(EVE, &[]);
    oslo.delete(EVE);
    lima.add_value(STAFF, "member", EVE);
    lima.add(EVE, &[]);
    oslo.fetch(&lima, lima.uuid(EVE));
    oslo.rename(EVE, "uid=eva,ou=people");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(STAFF, "member"), [ADA, "uid=eva,ou=people"]);
}

#[test]
fn a_rename_first_binds_the_literals_below_the_old_dn() {
    let [oslo, lima] = mesh();
    oslo.add_value(STAFF, "member", EVE);
    lima.add(EVE, &[]);
    heal(&[&oslo, &lima]);
    lima.rename("ou=people", "ou=folk");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(STAFF, "member"), ["uid=ada,ou=folk", "uid=eve,ou=folk"]);
}

#[test]
fn a_delete_first_binds_the_literals_that_name_the_entry() {
    let [oslo, lima] = mesh();
    oslo.add_value(STAFF, "member", EVE);
    lima.add(EVE, &[]);
    heal(&[&oslo, &lima]);
    lima.delete(EVE);
    lima.add(EVE, &[]);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(STAFF, "member"), [ADA]);
}

#[test]
fn a_binding_cannot_undo_a_concurrent_removal() {
    let [oslo, lima] = mesh();
    oslo.add_value(STAFF, "member", EVE);
    lima.pull(&oslo);
    oslo.remove_value(STAFF, "member", EVE);
    lima.add(EVE, &[]);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(STAFF, "member"), [ADA]);
}

#[test]
fn removing_a_member_removes_every_value_that_shows_as_its_dn() {
    let [oslo, lima] = mesh();
    oslo.add_value(STAFF, "member", EVE);
    lima.add(EVE, &[]);
    lima.add_value(STAFF, "member", EVE);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(STAFF, "member"), [ADA, EVE]);
    oslo.remove_value(STAFF, "member", EVE);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(STAFF, "member"), [ADA]);
}

#[test]
fn checks_see_only_shown_values() {
    let [oslo] = mesh();
    oslo.add_value(STAFF, "member", BOB);
    oslo.delete(BOB);
    assert!(matches!(
        refusal(oslo.try_modify(STAFF, &[(Operation::Delete, "member", &[BOB])])),
        Refusal::NoSuchValue(_)
    ));
    assert!(matches!(refusal(oslo.try_modify(STAFF, &[(Operation::Delete, "member", &[ADA])])), Refusal::Schema(_)));
}

#[test]
fn a_replace_also_voids_hidden_links() {
    let [oslo] = mesh();
    let bob = oslo.uuid(BOB);
    oslo.add_value(STAFF, "member", BOB);
    oslo.delete(BOB);
    oslo.replace(STAFF, "member", &[ADA]);
    oslo.undelete(bob);
    assert_eq!(oslo.values(STAFF, "member"), [ADA]);
}

#[test]
fn deleting_the_last_member_succeeds_and_lists_the_group() {
    let [oslo, lima] = mesh();
    oslo.delete(ADA);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(STAFF, "member"), NONE);
    assert_eq!(lima.conflicts(), [(ConflictKind::Schema, STAFF.into())]);
}
