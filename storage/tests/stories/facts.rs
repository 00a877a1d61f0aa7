//! The small rules about facts and their stamps.

use dirmesh_storage::Operation;

use crate::mesh::*;

#[test]
fn a_write_beats_what_its_node_had_seen_whatever_the_clocks_say() {
    let [oslo, lima] = mesh();
    oslo.skew_seconds.set(365 * 86_400);
    oslo.replace(ADA, "title", &["from the future"]);
    lima.pull(&oslo);
    lima.replace(ADA, "title", &["later"]);
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(ADA, "title"), ["later"]);
}

#[test]
fn a_write_emits_only_its_net_effect() {
    let [oslo] = mesh();
    oslo.try_modify(ADA, &[(Operation::Add, "mail", &["a@x", "b@x"]), (Operation::Delete, "mail", &["a@x"])]).unwrap();
    assert_eq!(oslo.record(oslo.uuid(ADA)).attributes[&replication::Name::new(b"mail")].values.len(), 1);
}

#[test]
fn a_refused_write_leaves_no_trace() {
    let [oslo] = mesh();
    let before = oslo.directory();
    refusal(oslo.try_modify(ADA, &[(Operation::Add, "mail", &["a@x"]), (Operation::Delete, "sn", &[])]));
    assert_eq!(oslo.directory(), before);
    oslo.assert_sound();
}

#[test]
fn a_replace_voids_only_older_values() {
    let [oslo, lima] = mesh();
    lima.add_value(ADA, "mail", "older@x");
    oslo.replace(ADA, "mail", &["replaced@x"]);
    lima.add_value(ADA, "mail", "newer@x");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(ADA, "mail"), ["newer@x", "replaced@x"]);
}

#[test]
fn values_merge_by_their_normalized_form() {
    let [oslo, lima] = mesh();
    oslo.add_value(ADA, "title", "Countess");
    lima.add_value(ADA, "title", "COUNTESS");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(ADA, "title"), ["COUNTESS"]);
}

#[test]
fn two_concurrent_changes_leave_one_password() {
    let [oslo, lima] = mesh();
    oslo.add_value(ADA, "userPassword", "old");
    lima.pull(&oslo);
    for (node, new) in [(&oslo, "oslo"), (&lima, "lima")] {
        node.try_modify(
            ADA,
            &[(Operation::Delete, "userPassword", &["old"]), (Operation::Add, "userPassword", &[new])],
        )
        .unwrap();
    }
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values(ADA, "userPassword"), ["lima"]);
}

#[test]
fn a_second_password_can_stand_beside_one_that_is_kept() {
    let [oslo] = mesh();
    oslo.add_value(ADA, "userPassword", "one");
    oslo.add_value(ADA, "userPassword", "two");
    assert_eq!(oslo.values(ADA, "userPassword"), ["one", "two"]);
}

#[test]
fn entry_csn_is_the_highest_in_the_record_and_context_csn_is_the_cookie() {
    let [oslo, lima] = mesh();
    lima.add_value(ADA, "mail", "a@x");
    heal(&[&oslo, &lima]);
    let cookie = oslo.values("", "contextCSN");
    assert_eq!(cookie.len(), 2);
    assert_eq!(oslo.values(ADA, "entryCSN"), cookie[1..]);
}

#[test]
fn a_refresh_that_stops_early_has_sent_every_creation_that_its_cookie_covers() {
    let [oslo, lima] = mesh();
    oslo.add(EVE, &[]);
    oslo.add("uid=fay,ou=people", &[]);
    oslo.rename(EVE, "uid=eva,ou=people");
    while lima.pull_some(&oslo, 1) > 0 {}
    assert_eq!(lima.directory(), oslo.directory());
}

#[test]
fn a_delete_does_not_hide_the_older_adds_of_the_same_refresh() {
    let [oslo, lima] = mesh();
    // OpenLDAP ITS#10653.
    oslo.add(EVE, &[]);
    oslo.delete(BOB);
    heal(&[&oslo, &lima]);
    assert!(lima.has(EVE) && !lima.has(BOB));
}

#[test]
fn a_record_is_held_back_until_its_parent_arrives() {
    let [oslo, lima] = mesh();
    oslo.add("ou=new", &[]);
    oslo.add("uid=kid,ou=new", &[]);
    lima.fetch(&oslo, oslo.uuid("uid=kid,ou=new"));
    lima.assert_sound();
    assert_eq!(lima.search("(uid=kid)"), NONE);
    heal(&[&oslo, &lima]);
    assert!(lima.has("uid=kid,ou=new"));
}

#[test]
fn the_children_of_the_suffix_never_wait_for_it() {
    let [oslo, lima] = empty_mesh();
    oslo.add("", &[]);
    oslo.add("ou=a", &[]);
    lima.fetch(&oslo, oslo.uuid("ou=a"));
    assert!(lima.has("ou=a") && lima.is_glue(""));
    lima.assert_sound();
}

#[test]
fn two_suffix_entries_share_their_children() {
    let [oslo, lima] = empty_mesh();
    for (node, child) in [(&oslo, "ou=a"), (&lima, "ou=b")] {
        node.add("", &[]);
        node.add(child, &[]);
    }
    heal(&[&oslo, &lima]);
    assert_eq!(lima.search("(&)"), ["", "ou=a", "ou=b"]);
}

#[test]
fn modify_timestamp_is_when_this_node_learned_of_the_change_and_never_falls() {
    let [oslo, lima] = mesh();
    oslo.add_value(ADA, "mail", "a@x");
    lima.pull(&oslo);
    let learned = lima.values(ADA, "modifyTimestamp");
    assert!(learned > oslo.values(ADA, "modifyTimestamp"));
    lima.skew_seconds.set(-86_400);
    lima.add_value(ADA, "mail", "b@x");
    assert_eq!(lima.values(ADA, "modifyTimestamp"), learned);
}

#[test]
fn renaming_a_member_or_its_ancestor_raises_the_modify_timestamp_of_the_group() {
    let [oslo] = mesh();
    for (name, target) in [(ADA, "uid=al,ou=people"), ("ou=people", "ou=folk")] {
        let before = oslo.values(STAFF, "modifyTimestamp");
        oslo.rename(name, target);
        assert!(oslo.values(STAFF, "modifyTimestamp") > before);
    }
    oslo.assert_sound();
}
