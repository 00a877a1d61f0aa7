//! The recycle bin.

use dirmesh_storage::Refusal;
use dirmesh_storage::upkeep::ConflictKind;

use crate::mesh::*;

#[test]
fn an_undeleted_entry_has_its_uuid_password_and_memberships() {
    let [oslo, lima] = mesh();
    oslo.add_value(ADA, "userPassword", "secret");
    let ada = oslo.uuid(ADA);
    oslo.delete(ADA);
    lima.pull(&oslo);
    lima.undelete(ada);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.uuid(ADA), ada);
    assert_eq!(oslo.values(ADA, "userPassword"), ["secret"]);
    assert_eq!(oslo.values(ADA, "memberOf"), [STAFF]);
    assert!(oslo.bin(ADA).is_empty());
}

#[test]
fn an_undelete_does_not_undo_a_concurrent_change_of_password_or_members() {
    let [oslo, lima] = mesh();
    oslo.add_value(ADA, "userPassword", "old");
    oslo.add_value(STAFF, "member", BOB);
    lima.pull(&oslo);
    lima.replace(ADA, "userPassword", &["new"]);
    lima.remove_value(STAFF, "member", BOB);
    for name in [ADA, STAFF] {
        oslo.delete(name);
        oslo.undelete(oslo.bin(name)[0]);
    }
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(ADA, "userPassword"), ["new"]);
    assert_eq!(oslo.values(STAFF, "member"), [ADA]);
}

#[test]
fn an_undelete_leaves_one_value_in_a_single_valued_attribute() {
    let [oslo, lima] = mesh();
    oslo.add_value(BOB, "displayName", "Old");
    lima.pull(&oslo);
    lima.replace(BOB, "displayName", &["New"]);
    oslo.delete(BOB);
    oslo.undelete(oslo.bin(BOB)[0]);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(BOB, "displayName").len(), 1);
}

#[test]
fn an_undelete_outlasts_a_concurrent_purge() {
    let [oslo, lima] = mesh();
    let bob = oslo.uuid(BOB);
    oslo.delete(BOB);
    lima.pull(&oslo);
    oslo.undelete(bob);
    lima.purge(bob);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(BOB, "sn"), ["Someone"]);
}

#[test]
fn undeleting_onto_a_held_dn_needs_another_name() {
    let [oslo, lima] = mesh();
    let ada = oslo.uuid(ADA);
    oslo.delete(ADA);
    oslo.add(ADA, &[]);
    for taken in [None, Some("uid=ada"), Some("uid=bob")] {
        assert!(matches!(refusal(oslo.try_undelete(ada, taken)), Refusal::AlreadyExists));
    }
    oslo.try_undelete(ada, Some("uid=first")).unwrap();
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(STAFF, "member"), ["uid=first,ou=people"]);
    assert_eq!(lima.search("(uid=ada)"), [ADA]);
}

#[test]
fn the_bin_lists_the_last_deleted_first_and_a_holder_before_its_twin() {
    let [oslo, lima] = mesh();
    let (twin, holder) = (twin_eves(&oslo, &lima), oslo.uuid(EVE));
    oslo.delete(EVE);
    oslo.add(EVE, &[]);
    let last = oslo.uuid(EVE);
    oslo.delete(EVE);
    assert_eq!(oslo.bin(EVE), [last, holder, twin]);
}

#[test]
fn a_purge_erases_the_data_everywhere_and_no_old_copy_brings_it_back() {
    let [oslo, lima] = mesh();
    let (bob, backup) = (oslo.uuid(BOB), oslo.backup(3));
    oslo.delete(BOB);
    oslo.purge(bob);
    oslo.fetch(&backup, bob);
    heal(&[&oslo, &lima, &backup]);
    assert!(!backup.has(BOB) && backup.record(bob).attributes.is_empty() && backup.bin(BOB).is_empty());
    assert!(matches!(refusal(lima.try_undelete(bob, None)), Refusal::Unwilling(_)));
}

#[test]
fn a_purge_also_erases_what_was_written_after_the_delete() {
    let [oslo, lima] = mesh();
    let bob = oslo.uuid(BOB);
    oslo.delete(BOB);
    lima.add_value(BOB, "mail", "b@x");
    heal(&[&oslo, &lima]);
    oslo.purge(bob);
    heal(&[&oslo, &lima]);
    assert!(lima.record(bob).attributes.is_empty());
    assert_eq!(lima.conflicts(), []);
}

#[test]
fn a_write_that_arrives_after_the_purge_is_listed() {
    let [oslo, lima] = mesh();
    let bob = oslo.uuid(BOB);
    oslo.delete(BOB);
    oslo.purge(bob);
    lima.add_value(BOB, "mail", "b@x");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.conflicts(), [(ConflictKind::Deleted, BOB.into())]);
}

#[test]
fn a_purged_parent_still_gives_a_late_child_its_dn() {
    let [oslo, lima] = mesh();
    oslo.delete("ou=a");
    oslo.purge(oslo.bin("ou=a")[0]);
    lima.add("uid=kid,ou=a", &[]);
    heal(&[&oslo, &lima]);
    assert!(oslo.has("uid=kid,ou=a"));
}

#[test]
fn a_live_entry_can_be_neither_purged_nor_undeleted() {
    let [oslo] = mesh();
    let bob = oslo.uuid(BOB);
    refusal(oslo.write(|txn| txn.purge(bob)));
    refusal(oslo.try_undelete(bob, None));
    refusal(oslo.try_undelete(replication::Uuid::max(), None));
}

#[test]
fn the_bin_empties_by_running_time_and_not_by_the_clock() {
    let [oslo] = mesh();
    let age = |seconds| oslo.write(|txn| txn.age_bin(seconds, 100)).unwrap();
    oslo.delete(BOB);
    oslo.skew_seconds.set(365 * 86_400);
    assert_eq!(age(60), 0);
    oslo.delete("ou=a");
    assert_eq!([age(39), age(1), age(59), age(1)], [0, 1, 0, 1]);
    oslo.assert_sound();
}

#[test]
fn an_empty_bin_ages_without_a_write() {
    let [oslo] = mesh();
    let ticket = || oslo.store.write(0, |txn| txn.age_bin(60, 100)).1;
    assert_eq!(ticket(), ticket());
}

#[test]
fn a_bin_that_empties_during_a_partition_does_not_undo_an_undelete() {
    let [oslo, lima] = mesh();
    let bob = oslo.uuid(BOB);
    oslo.delete(BOB);
    lima.add_value(BOB, "mail", "b@x");
    heal(&[&oslo, &lima]);
    lima.undelete(bob);
    lima.add_value(BOB, "mail", "later@x");
    assert_eq!(oslo.write(|txn| txn.age_bin(100, 100)).unwrap(), 1);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(BOB, "mail"), ["b@x", "later@x"]);
}
