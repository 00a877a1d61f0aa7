//! Each LDAP operation on one node, with its main result codes.

use dirmesh_tests::code::*;
use dirmesh_tests::entry::{group, people, person, person_dn, person_under, ssha, unit};
use dirmesh_tests::request::Change::{Add, Delete, Replace};
use dirmesh_tests::{ADMIN, Client, Entry, GROUPS, Node, PEOPLE, SUFFIX, Scope};

const ADA: &str = "uid=ada,ou=people,dc=example,dc=com";
const BOB: &str = "uid=bob,ou=people,dc=example,dc=com";
const NOBODY: &str = "uid=nobody,ou=people,dc=example,dc=com";

fn node_with_ada_and_bob() -> (Node, Client) {
    let node = Node::single();
    let mut admin = node.admin();
    let ada = person("ada").with("cn", "Ada Lovelace").with("mail", "ada@example.com").with("title", "Countess");
    admin.add_all(&[ada.with("userPassword", ssha("engine")), person("bob").with("cn", "Bob Kahn")]);
    (node, admin)
}

#[test]
fn a_bind_needs_the_right_name_and_password() {
    let (node, _) = node_with_ada_and_bob();
    let mut client = node.anonymous();
    assert_eq!(client.bind(ADA, "engine"), SUCCESS);
    assert_eq!(client.bind("UID=Ada, OU=People, DC=Example, DC=Com", "engine"), SUCCESS);
    assert_eq!(client.bind("", ""), SUCCESS);
    for (dn, password) in [(ADA, "Engine"), (ADMIN, "engine"), (BOB, "engine"), (NOBODY, "engine")] {
        assert_eq!(client.bind(dn, password), INVALID_CREDENTIALS, "{dn}");
    }
    assert_eq!(client.bind(ADA, ""), UNWILLING_TO_PERFORM); // RFC 4513 section 5.1.2.
    assert_eq!(client.bind("no dn", "engine"), INVALID_DN_SYNTAX);
}

#[test]
fn an_added_entry_reads_back_as_it_was_given() {
    let node = Node::single();
    let entry = person("zoe").with("cn", "Zoë  Müller").with_all("mail", ["Z@example.com", "zoe@example.com"]);
    assert_eq!(node.admin().add(&entry), SUCCESS);
    let read = node.admin().read(&entry.dn, &[]);
    assert!(read.shows(&entry) && entry.shows(&read), "{read:?}");
}

#[test]
fn an_add_is_checked_against_the_tree_and_the_schema() {
    let (_node, mut admin) = node_with_ada_and_bob();
    let eve = || person("eve");
    assert_eq!(admin.add(&person("ADA")), ENTRY_ALREADY_EXISTS);
    let orphan = admin.add(&person_under("eve", &format!("ou=nowhere,{PEOPLE}")));
    assert_eq!((orphan.code, orphan.matched_dn.as_str()), (NO_SUCH_OBJECT, PEOPLE));
    assert_eq!(admin.add(&eve().without("sn")), OBJECT_CLASS_VIOLATION);
    assert_eq!(admin.add(&eve().with("uidNumber", "7")), OBJECT_CLASS_VIOLATION);
    assert_eq!(admin.add(&eve().with("shoeSize", "38")), UNDEFINED_ATTRIBUTE_TYPE);
    assert_eq!(admin.add(&eve().with("seeAlso", "no dn")), INVALID_ATTRIBUTE_SYNTAX);
    assert_eq!(admin.add(&eve().with_all("displayName", ["One", "Two"])), CONSTRAINT_VIOLATION);
    assert_eq!(admin.add(&eve().with_all("cn", ["Eve", "EVE"])), ATTRIBUTE_OR_VALUE_EXISTS);
    assert!(!admin.has(&eve().dn));
}

#[test]
fn a_search_keeps_to_its_scope() {
    let (_node, mut admin) = node_with_ada_and_bob();
    let mut search = |base, scope| admin.search(base, scope, "(objectClass=*)", &[]);
    assert_eq!(search(PEOPLE, Scope::Base).dns(), [PEOPLE]);
    assert_eq!(search(SUFFIX, Scope::OneLevel).dns(), [GROUPS, PEOPLE]);
    assert_eq!(search(PEOPLE, Scope::Subtree).dns(), [PEOPLE, ADA, BOB]);
    let missing = search(NOBODY, Scope::Base).outcome;
    assert_eq!((missing.code, missing.matched_dn.as_str()), (NO_SUCH_OBJECT, PEOPLE));
}

#[test]
fn filters_match_by_the_rules_of_their_attributes() {
    let (_node, mut admin) = node_with_ada_and_bob();
    let cases: [(&str, &[&str]); 10] = [
        ("(cn=ADA   lovelace)", &[ADA]),
        ("(cn=a*love*e)", &[ADA]),
        ("(title=*ount*)", &[ADA]),
        ("(mail=*)", &[ADA]),
        ("(name=Bob Kahn)", &[BOB]),
        ("(|(uid=ada)(uid=bob)(uid=eve))", &[ADA, BOB]),
        ("(&(objectClass=person)(!(uid=ada)))", &[BOB]),
        ("(cn:caseExactMatch:=Bob Kahn)", &[BOB]),
        ("(cn:caseExactMatch:=bob kahn)", &[]),
        ("(!(shoeSize=38))", &[]), // The negation of Undefined is Undefined.
    ];
    for (filter, expected) in cases {
        assert_eq!(admin.find(filter).dns(), expected, "{filter}");
    }
}

#[test]
fn a_search_stops_at_the_size_limit_it_was_given() {
    let node = Node::single();
    let mut admin = node.admin();
    admin.add_all(&people("p", 5));
    let found = admin.with_size_limit(3).find("(uid=*)");
    assert_eq!((found.outcome.code, found.entries.len()), (SIZE_LIMIT_EXCEEDED, 3));
    assert_eq!(admin.with_size_limit(5).find("(uid=*)").dns().len(), 5);
}

#[test]
fn compare_tells_true_from_false_from_absent() {
    let (_node, mut admin) = node_with_ada_and_bob();
    assert_eq!(admin.compare(ADA, "cn", "ada lovelace"), COMPARE_TRUE);
    assert_eq!(admin.compare(ADA, "cn", "Ada Byron"), COMPARE_FALSE);
    assert_eq!(admin.compare(BOB, "mail", "bob@example.com"), NO_SUCH_ATTRIBUTE);
    assert_eq!(admin.compare(NOBODY, "cn", "Nobody"), NO_SUCH_OBJECT);
}

#[test]
fn a_modify_changes_the_entry_and_its_indexes() {
    let (_node, mut admin) = node_with_ada_and_bob();
    let outcome = admin
        .modify(ADA, &[(Add, "cn", &["Ada Byron"]), (Delete, "title", &[]), (Replace, "mail", &["a@example.org"])]);
    assert_eq!(outcome, SUCCESS);

    let ada = admin.read(ADA, &[]);
    assert_eq!(ada.values("cn"), ["Ada Byron", "Ada Lovelace"]);
    assert!(!ada.has("title"));
    assert_eq!(admin.find("(mail=a@example.org)").dns(), [ADA]);
    assert!(admin.find("(mail=ada@example.com)").dns().is_empty());
}

#[test]
fn a_modify_that_fails_changes_nothing() {
    let (_node, mut admin) = node_with_ada_and_bob();
    let before = admin.read(ADA, &[]);
    let harmless = (Replace, "title", &["Mathematician"][..]);
    assert_eq!(admin.modify(ADA, &[harmless, (Add, "cn", &["ADA LOVELACE"])]), ATTRIBUTE_OR_VALUE_EXISTS);
    assert_eq!(admin.modify(ADA, &[harmless, (Delete, "cn", &["Ada Byron"])]), NO_SUCH_ATTRIBUTE);
    assert_eq!(admin.modify(ADA, &[harmless, (Delete, "sn", &[])]), OBJECT_CLASS_VIOLATION);
    assert_eq!(
        admin.modify(ADA, &[harmless, (Replace, "createTimestamp", &["20200101000000Z"])]),
        CONSTRAINT_VIOLATION
    );
    assert_eq!(admin.modify(NOBODY, &[harmless]), NO_SUCH_OBJECT);
    assert_eq!(admin.read(ADA, &[]), before);
}

#[test]
fn only_a_leaf_can_be_deleted_and_its_name_is_then_free() {
    let (_node, mut admin) = node_with_ada_and_bob();
    assert_eq!(admin.delete(PEOPLE), NOT_ALLOWED_ON_NON_LEAF);
    assert_eq!(admin.delete(ADA), SUCCESS);
    assert_eq!(admin.delete(ADA), NO_SUCH_OBJECT);
    assert!(admin.find("(uid=ada)").dns().is_empty());
    assert_eq!(admin.add(&person("ada")), SUCCESS);
    assert!(!admin.read(ADA, &[]).has("mail"));
}

#[test]
fn a_rename_keeps_the_entry_and_needs_a_free_name() {
    let (_node, mut admin) = node_with_ada_and_bob();
    let uuid = admin.read(ADA, &["entryUUID"]).value("entryUUID").to_owned();
    assert_eq!(admin.rename(ADA, "uid=bob", None), ENTRY_ALREADY_EXISTS);
    assert_eq!(admin.rename(NOBODY, "uid=eve", None), NO_SUCH_OBJECT);
    assert_eq!(admin.rename(ADA, "uid=ada", Some(NOBODY)), NO_SUCH_OBJECT);
    assert_eq!(admin.rename(ADA, "uid=augusta", None), SUCCESS);

    let renamed = admin.read(&person_dn("augusta"), &["uid", "entryUUID"]);
    assert_eq!((renamed.value("uid"), renamed.value("entryUUID")), ("augusta", uuid.as_str()));
    assert!(!admin.has(ADA));
}

#[test]
fn a_subtree_moves_whole() {
    let node = Node::single();
    let mut admin = node.admin();
    let lab = unit("lab", PEOPLE);
    let team = unit("team", &lab.dn);
    admin.add_all(&[lab.clone(), team.clone(), person_under("eve", &team.dn)]);

    assert_ne!(admin.rename(&lab.dn, "ou=lab", Some(&team.dn)), SUCCESS, "an entry moved below itself");
    assert_eq!(admin.rename(&lab.dn, "ou=works", Some(SUFFIX)), SUCCESS);
    assert_eq!(admin.find("(uid=eve)").dns(), [format!("uid=eve,ou=team,ou=works,{SUFFIX}")]);
    assert_eq!(admin.search(PEOPLE, Scope::Subtree, "(objectClass=*)", &[]).dns(), [PEOPLE]);
}

#[test]
fn memberships_follow_a_rename_and_end_with_a_delete() {
    let (_node, mut admin) = node_with_ada_and_bob();
    let staff = group("staff", &[ADA, BOB]);
    admin.add_all(std::slice::from_ref(&staff));
    assert_eq!(admin.rename(ADA, "uid=augusta", None), SUCCESS);
    assert_eq!(admin.delete(BOB), SUCCESS);

    assert_eq!(admin.read(&staff.dn, &[]).values("member"), [person_dn("augusta")]);
    assert_eq!(admin.read(&person_dn("augusta"), &["memberOf"]).values("memberOf"), [&staff.dn]);
}

/// LMDB's keys end at 511 bytes, and these names differ only after that.
#[test]
fn very_long_dns_stay_apart() {
    let mut node = Node::single();
    let mut admin = node.admin();
    let parent = unit(&"u".repeat(3000), PEOPLE);
    let [one, two] = ["1", "2"].map(|end| person_under(&("x".repeat(3000) + end), &parent.dn));
    admin.add_all(&[parent, one.clone(), two.clone()]);
    assert_eq!(admin.add(&one), ENTRY_ALREADY_EXISTS);

    node.stop();
    node.start();
    let mut admin = node.admin();
    assert_eq!(admin.find(&format!("(uid={})", two.value("uid"))).dns(), [&two.dn]);
    assert_eq!(admin.delete(&one.dn), SUCCESS);
    assert!(admin.read(&two.dn, &[]).shows(&two));
}

#[test]
fn very_long_values_stay_apart() {
    let mut node = Node::single();
    let [one, two] = ["1", "2"].map(|end| "v".repeat(20_000) + end);
    let eve: Entry = person("eve").with_all("cn", [&one, &two]).with("description", "d".repeat(1 << 20));
    assert_eq!(node.admin().add(&eve), SUCCESS);
    assert_eq!(node.admin().modify(&eve.dn, &[(Delete, "cn", &[&one])]), SUCCESS);

    node.stop();
    node.start();
    let mut admin = node.admin();
    assert!(admin.find(&format!("(cn={one})")).dns().is_empty());
    assert_eq!(admin.find(&format!("(cn={two})")).dns(), [&eve.dn]);
    assert!(admin.read(&eve.dn, &[]).shows(&eve.with("cn", two)));
}
