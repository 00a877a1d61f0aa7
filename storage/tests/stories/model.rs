//! What the directory's model (RFC 4512) forbids, by whichever operation it is tried.

use dirmesh_storage::{Attribute, Refusal};
use replication::Uuid;

use crate::mesh::*;

fn add_with_classes(node: &Node, name: &str, values: &[(&str, &str)]) {
    let attribute = |&(name, value): &(&str, &str)| Attribute {
        description: SCHEMA.description(name.as_bytes()).unwrap(),
        values: vec![value.into()],
    };
    node.write(|txn| txn.add(&dn(name), values.iter().map(attribute).collect(), Uuid::new_v4(), ADMIN)).unwrap();
}

#[test]
fn nothing_is_added_or_moved_below_an_alias() {
    let [node] = mesh();
    let alias = [("objectClass", "alias"), ("objectClass", "extensibleObject"), ("aliasedObjectName", "ou=a,o=x")];
    add_with_classes(&node, "ou=there", &alias);
    assert!(matches!(refusal(node.try_add("uid=eve,ou=there", &[])), Refusal::BelowAlias));
    assert!(matches!(refusal(node.try_rename(ADA, "uid=ada,ou=there", true)), Refusal::BelowAlias));
}

#[test]
fn a_type_with_no_equality_rule_names_no_entry() {
    let [node] = mesh();
    assert!(matches!(refusal(node.try_add("fax=1", &["o: y"])), Refusal::RdnAttribute(_)));
    assert!(matches!(refusal(node.try_rename(ADA, "fax=1,ou=people", false)), Refusal::RdnAttribute(_)));
}

#[test]
fn a_rename_cannot_change_the_structural_class() {
    let [node] = mesh();
    add_with_classes(&node, "objectClass=device", &[("objectClass", "device"), ("cn", "printer")]);
    let renamed = node.try_rename("objectClass=device", "objectClass=applicationProcess", true);
    assert!(matches!(refusal(renamed), Refusal::StructuralClass));
}
