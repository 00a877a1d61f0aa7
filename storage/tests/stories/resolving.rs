//! What a conflict tells, and settling it.

use dirmesh_storage::Refusal;
use dirmesh_storage::upkeep::{Act, ConflictKind, Resolution};

use crate::mesh::*;

#[test]
fn a_conflict_tells_who_wrote_what_where_and_when_by_the_wall_clock() {
    let [oslo, lima] = mesh();
    // This write drags the CSNs of both nodes a year ahead.
    oslo.skew_seconds.set(365 * 86_400);
    oslo.add_value(ADA, "mail", "a@x");
    oslo.skew_seconds.set(0);
    lima.pull(&oslo);
    oslo.delete(BOB);
    lima.add_value(BOB, "mail", "b@x");
    heal(&[&oslo, &lima]);
    let conflict = oslo.store.snapshot().unwrap().conflicts().unwrap().remove(0);
    let told: Vec<_> = conflict.writes.iter().map(|write| (write.act, write.server().unwrap().0)).collect();
    assert_eq!((told, conflict.attributes), (vec![(Act::Deleted, 1), (Act::Modified, 2)], vec!["mail".to_owned()]));
    assert!(conflict.writes.iter().all(|write| write.author.as_ref().unwrap().unix_seconds < 1_800_001_000));
}

#[test]
fn a_conflict_of_any_kind_can_be_dismissed_on_every_node() {
    let [oslo, lima] = mesh();
    twin_eves(&oslo, &lima);
    oslo.delete(ADA);
    lima.add_value(ADA, "mail", "a@x");
    cycle(&oslo, &lima);
    let conflicts = oslo.store.snapshot().unwrap().conflicts().unwrap();
    assert_eq!(conflicts.len(), 4);
    conflicts.iter().for_each(|conflict| oslo.try_resolve(conflict.uuid, Resolution::Dismiss).unwrap());
    lima.add_value(STAFF, "description", "still empty");
    heal(&[&oslo, &lima]);
    assert_eq!(lima.conflicts(), []);
}

#[test]
fn a_write_that_the_dismissal_had_not_seen_lists_the_entry_again() {
    let [oslo, lima] = mesh();
    let bob = oslo.uuid(BOB);
    oslo.delete(BOB);
    lima.add_value(BOB, "mail", "one@x");
    oslo.pull(&lima);
    oslo.try_resolve(bob, Resolution::Dismiss).unwrap();
    lima.add_value(BOB, "mail", "two@x");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.conflicts(), [(ConflictKind::Deleted, BOB.into())]);
}

#[test]
fn a_merge_brings_values_but_no_password_and_no_second_single_value() {
    let [oslo, lima] = mesh();
    let twin = twin_eves(&oslo, &lima);
    lima.try_resolve(twin, Resolution::Merge).unwrap();
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(EVE, "mail"), ["eve@lima", "eve@oslo"]);
    assert_eq!(oslo.values(EVE, "employeeNumber"), ["7"]);
    assert_eq!(oslo.values(EVE, "displayName"), ["Oslo"]);
    assert_eq!(oslo.values(EVE, "userPassword"), ["oslo"]);
    assert_eq!((oslo.conflicts(), oslo.bin(EVE)), (vec![], vec![twin]));
}

#[test]
fn a_merge_brings_members_and_memberships() {
    let [oslo, lima] = mesh();
    oslo.add("cn=new", &["member: uid=ada,ou=people"]);
    lima.add("cn=new", &["member: uid=bob,ou=people", "member: uid=eve,ou=people"]);
    lima.add_value(STAFF, "member", "cn=new");
    let twin = lima.uuid("cn=new");
    heal(&[&oslo, &lima]);
    oslo.try_resolve(twin, Resolution::Merge).unwrap();
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values("cn=new", "member"), [ADA, BOB, EVE]);
    assert_eq!(lima.values("cn=new", "memberOf"), [STAFF]);
}

#[test]
fn a_renamed_twin_is_an_entry_of_its_own() {
    let [oslo, lima] = mesh();
    let twin = twin_eves(&oslo, &lima);
    let rename = |name| oslo.try_resolve(twin, Resolution::Rename(rdn(name)));
    assert!(matches!(refusal(rename("uid=bob")), Refusal::AlreadyExists));
    for wrong in ["", "uid=eva,ou=a"] {
        assert!(matches!(refusal(rename(wrong)), Refusal::Unwilling(_)));
    }
    rename("uid=eva").unwrap();
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values("uid=eva,ou=people", "userPassword"), ["lima"]);
    assert_eq!(lima.search("(uid=eve)"), [EVE]);
    assert_eq!(lima.conflicts(), []);
}

#[test]
fn an_entry_without_a_conflict_cannot_be_resolved() {
    let [oslo] = mesh();
    for resolution in [Resolution::Dismiss, Resolution::Merge, Resolution::Rename(rdn("uid=al"))] {
        refusal(oslo.try_resolve(oslo.uuid(ADA), resolution));
    }
}
