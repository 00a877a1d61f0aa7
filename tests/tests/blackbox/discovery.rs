//! What the server tells of itself and of its entries: the root DSE, the subschema and operational attributes.

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::person;
use dirmesh_tests::{ADMIN, Entry, Node, PEOPLE, SUFFIX};

fn names(entry: &Entry) -> Vec<&str> {
    entry.attributes.iter().map(|(name, _)| name.as_str()).collect()
}

#[test]
fn anyone_reads_the_root_dse_even_of_an_empty_node() {
    let mut node = Node::stopped();
    node.start();
    let root = node.anonymous().read("", &["+"]);
    assert_eq!(root.value("namingContexts"), SUFFIX);
    assert_eq!(root.value("supportedLDAPVersion"), "3");
    assert!(root.values("supportedExtension").contains(&"1.3.6.1.4.1.1466.20037"), "StartTLS: {root:?}");
    assert!(root.values("supportedFeatures").contains(&"1.3.6.1.4.1.4203.1.5.2"), "@class: {root:?}");
}

#[test]
fn anyone_reads_the_built_in_schema() {
    let node = Node::single();
    let mut client = node.anonymous();
    let root = client.read("", &["subschemaSubentry"]);
    let subschema = client.read(root.value("subschemaSubentry"), &["+"]);
    let expected = [
        ("objectClasses", "'groupOfNames'"),
        ("objectClasses", "'account'"),
        ("objectClasses", "'inetOrgPerson'"),
        ("objectClasses", "'posixAccount'"),
        ("attributeTypes", "'entryUUID'"),
        ("matchingRules", "'caseIgnoreMatch'"),
        ("ldapSyntaxes", "1.3.6.1.4.1.1466.115.121.1.15"),
    ];
    for (attribute, part) in expected {
        assert!(subschema.values(attribute).iter().any(|value| value.contains(part)), "no {part} in {attribute}");
    }
}

#[test]
fn operational_attributes_come_only_when_asked_for() {
    let node = Node::single();
    let mut admin = node.admin();
    let ada = person("ada");
    assert_eq!(admin.add(&ada), SUCCESS);

    assert_eq!(names(&admin.read(&ada.dn, &["*"])), ["cn", "objectClass", "sn", "uid"]);
    assert_eq!(names(&admin.read(&ada.dn, &["SN", "entryuuid"])), ["entryUUID", "sn"]);
    assert!(admin.read(&ada.dn, &["1.1"]).attributes.is_empty());

    let operational = admin.read(&ada.dn, &["+"]);
    assert!(!operational.has("cn"));
    assert_eq!(operational.value("creatorsName"), ADMIN);
    assert_eq!(operational.value("entryDN"), ada.dn);
    assert_eq!(operational.value("structuralObjectClass"), "inetOrgPerson");
    assert_eq!(operational.value("hasSubordinates"), "FALSE");
    assert!(operational.value("createTimestamp").ends_with('Z'));
    assert_eq!(admin.read(PEOPLE, &["hasSubordinates"]).value("hasSubordinates"), "TRUE");
    assert_eq!(admin.find(&format!("(entryUUID={})", operational.value("entryUUID"))).dns(), [&ada.dn]);
}

#[test]
fn a_modify_raises_the_entry_csn_and_keeps_the_uuid() {
    let node = Node::single();
    let mut admin = node.admin();
    let before = admin.read(PEOPLE, &["+"]);
    assert_eq!(admin.replace(PEOPLE, "description", "Everyone"), SUCCESS);
    let after = admin.read(PEOPLE, &["+"]);

    assert!(after.value("entryCSN") > before.value("entryCSN"));
    assert!(after.value("modifyTimestamp") >= before.value("modifyTimestamp"));
    assert_eq!(after.value("entryUUID"), before.value("entryUUID"));
    assert_eq!(after.value("createTimestamp"), before.value("createTimestamp"));
}

/// RFC 4529.
#[test]
fn a_class_in_the_attribute_list_stands_for_its_attributes() {
    let node = Node::single();
    let ada = person("ada").with("mail", "ada@example.com").with("telephoneNumber", "+44 20 7946 0000");
    assert_eq!(node.admin().add(&ada), SUCCESS);
    assert_eq!(names(&node.admin().read(&ada.dn, &["@person"])), ["cn", "objectClass", "sn", "telephoneNumber"]);
}
