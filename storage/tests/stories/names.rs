//! A client's write acts on what that client saw.

use dirmesh_storage::{Operation, Refusal};

use crate::mesh::*;

#[test]
fn a_delete_also_deletes_the_twins_at_the_dn() {
    let [oslo, lima] = mesh();
    twin_eves(&oslo, &lima);
    oslo.delete(EVE);
    heal(&[&oslo, &lima]);
    assert!(!lima.has(EVE));
    assert_eq!(lima.bin(EVE).len(), 2);
}

#[test]
fn a_rename_also_deletes_the_twins_at_the_dn() {
    let [oslo, lima] = mesh();
    twin_eves(&oslo, &lima);
    lima.rename(EVE, "uid=eva,ou=people");
    heal(&[&oslo, &lima]);
    assert!(!oslo.has(EVE));
    assert_eq!(oslo.values("uid=eva,ou=people", "userPassword"), ["oslo"]);
}

#[test]
fn a_rename_takes_along_the_children_of_every_record_at_the_dn() {
    let [oslo, lima] = mesh();
    for (node, child) in [(&oslo, "uid=one,ou=new"), (&lima, "uid=two,ou=new")] {
        node.add("ou=new", &[]);
        node.add(child, &[]);
    }
    heal(&[&oslo, &lima]);
    oslo.rename("ou=new", "ou=moved,ou=a");
    heal(&[&oslo, &lima]);
    assert_eq!(lima.search("(|(uid=one)(uid=two))"), ["uid=one,ou=moved,ou=a", "uid=two,ou=moved,ou=a"]);
    assert!(!lima.has("ou=new"));
}

#[test]
fn glue_counts_as_existing_but_takes_no_data() {
    let [oslo, lima] = mesh();
    oslo.delete("ou=a");
    lima.add("uid=kid,ou=a", &[]);
    heal(&[&oslo, &lima]);
    assert!(matches!(refusal(oslo.try_rename("ou=b", "ou=a", true)), Refusal::AlreadyExists));
    assert!(matches!(
        refusal(oslo.try_modify("ou=a", &[(Operation::Add, "description", &["x"])])),
        Refusal::Unwilling(_)
    ));
}

#[test]
fn moving_a_member_of_a_cycle_makes_nothing_else_jump() {
    let [oslo, lima] = mesh();
    cycle(&oslo, &lima);
    oslo.rename("ou=a,ou=b", "ou=a,ou=people");
    heal(&[&oslo, &lima]);
    assert_eq!(lima.search("(|(ou=a)(ou=b))"), ["ou=a,ou=people", "ou=b"]);
    assert_eq!(lima.conflicts(), []);
}

#[test]
fn a_cycle_is_broken_over_deleted_records_too() {
    let [oslo, lima] = mesh();
    oslo.rename("ou=a", "ou=a,ou=b");
    oslo.delete("ou=a,ou=b");
    lima.rename("ou=b", "ou=b,ou=a");
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.search("(|(ou=a)(ou=b))"), ["ou=b"]);
}

#[test]
fn a_rename_that_keeps_the_old_value_writes_it_again() {
    let [oslo, lima] = mesh();
    oslo.rename(ADA, "uid=one,ou=people");
    lima.try_rename(ADA, "uid=two,ou=people", false).unwrap();
    heal(&[&oslo, &lima]);
    assert_eq!(oslo.values("uid=two,ou=people", "uid"), ["ada", "one", "two"]);
}

#[test]
fn an_entry_renamed_onto_a_dn_yields_to_one_added_there_before() {
    let [oslo, lima] = mesh();
    oslo.add(EVE, &["mail: eve@x"]);
    lima.rename(BOB, EVE);
    heal(&[&oslo, &lima]);
    assert_eq!(lima.values(EVE, "mail"), ["eve@x"]);
}

#[test]
fn the_suffix_cannot_be_renamed() {
    let [oslo] = mesh();
    assert!(matches!(refusal(oslo.write(|txn| txn.rename(&dn(""), &rdn("o=y"), true, ADMIN))), Refusal::Unwilling(_)));
}

#[test]
fn an_entry_cannot_move_below_itself_or_be_deleted_over_its_children() {
    let [oslo] = mesh();
    assert!(matches!(
        refusal(oslo.try_rename("ou=people", "ou=people,uid=ada,ou=people", true)),
        Refusal::Unwilling(_)
    ));
    assert!(matches!(refusal(oslo.write(|txn| txn.delete(&dn("ou=people"), ADMIN))), Refusal::NotLeaf));
}
