//! Who may do what when the config has no access rules, and how passwords are kept.

use std::fs;

use dirmesh_tests::code::*;
use dirmesh_tests::entry::{base, person, ssha};
use dirmesh_tests::{Client, Node, files_under};

const ADA: &str = "uid=ada,ou=people,dc=example,dc=com";
const BOB: &str = "uid=bob,ou=people,dc=example,dc=com";

fn node_and_ada() -> (Node, Client) {
    let node = Node::single();
    node.admin().add_all(&["ada", "bob"].map(|uid| person(uid).with("userPassword", ssha(&format!("{uid}-secret")))));
    let ada = node.anonymous().bound(ADA, "ada-secret");
    (node, ada)
}

#[test]
fn an_anonymous_client_neither_reads_nor_writes() {
    let (node, _) = node_and_ada();
    let before = node.admin().directory();
    let mut client = node.anonymous();

    let found = client.find("(uid=ada)");
    assert_eq!((found.outcome.code, found.entries), (INSUFFICIENT_ACCESS_RIGHTS, vec![]));
    assert_eq!(client.compare(ADA, "uid", "ada"), INSUFFICIENT_ACCESS_RIGHTS);
    for outcome in [client.add(&person("eve")), client.replace(ADA, "sn", "changed"), client.delete(ADA)] {
        assert_ne!(outcome, SUCCESS);
    }
    assert_eq!(node.admin().directory(), before);
}

#[test]
fn a_user_reads_everything_but_passwords() {
    let (_node, mut ada) = node_and_ada();
    let bob = ada.read(BOB, &["*", "userPassword"]);
    assert!(bob.shows(&person("bob")) && !bob.has("userPassword"), "{bob:?}");
    assert!(ada.find("(&(uid=bob)(userPassword=*))").dns().is_empty());
    assert_eq!(ada.compare(BOB, "userPassword", &ssha("bob-secret")), INSUFFICIENT_ACCESS_RIGHTS);
}

#[test]
fn a_user_changes_their_own_password_and_nothing_else() {
    let (node, mut ada) = node_and_ada();
    assert_eq!(ada.replace(ADA, "sn", "Byron"), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.replace(BOB, "userPassword", "taken"), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.add(&person("eve")), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.delete(BOB), INSUFFICIENT_ACCESS_RIGHTS);
    assert_eq!(ada.rename(ADA, "uid=augusta", None), INSUFFICIENT_ACCESS_RIGHTS);

    assert_eq!(ada.replace(ADA, "userPassword", "new-secret"), SUCCESS);
    assert_eq!(node.anonymous().bind(ADA, "ada-secret"), INVALID_CREDENTIALS);
    assert_eq!(node.anonymous().bind(ADA, "new-secret"), SUCCESS);
}

#[test]
fn a_failed_bind_leaves_the_connection_anonymous() {
    let (node, _) = node_and_ada();
    let mut client = node.admin();
    assert_eq!(client.bind(ADA, "wrong"), INVALID_CREDENTIALS);
    assert_eq!(client.find("(uid=ada)").outcome, INSUFFICIENT_ACCESS_RIGHTS);
}

#[test]
fn a_password_in_clear_is_stored_as_argon2id() {
    let node = Node::single();
    let password = "correct-horse-battery";
    assert_eq!(node.admin().add(&person("ada").with("userPassword", password)), SUCCESS);

    let stored = node.admin().read(ADA, &["userPassword"]);
    assert!(stored.value("userPassword").starts_with("{ARGON2}$argon2id$"), "{stored:?}");
    assert_eq!(node.anonymous().bind(ADA, password), SUCCESS);
    assert_eq!(node.anonymous().bind(ADA, stored.value("userPassword")), INVALID_CREDENTIALS);
    assert_eq!(node.admin().compare(ADA, "userPassword", password), COMPARE_TRUE);
    for file in files_under(node.folder()).iter().filter(|file| file.is_file()) {
        let bytes = fs::read(file).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(password), "{file:?} holds the password");
    }
}

#[test]
fn a_hashed_password_is_stored_as_given_even_after_a_bind() {
    let (node, _) = node_and_ada();
    assert_eq!(node.admin().read(ADA, &["userPassword"]).value("userPassword"), ssha("ada-secret"));
}

#[test]
fn secrets_of_a_sites_schema_are_hidden_even_if_stored_before_they_were_secrets() {
    let schema = |pin: &str| {
        let octets = "EQUALITY octetStringMatch SYNTAX 1.3.6.1.4.1.1466.115.121.1.40";
        format!(
            "attributetype ( 1.3.6.1.4.1.32473.1.1 NAME 'pin' {pin} {octets} )\n\
             attributetype ( 1.3.6.1.4.1.32473.1.2 NAME 'oathSecret' {octets} )\n"
        )
    };
    let mut node = Node::stopped();
    node.write_file("site.schema", &schema(""));
    node.configure(|settings| settings.last_lines.push("[schema]\nfiles = ['site.schema']".into()));
    let bob = person("bob").with_all("objectClass", ["inetOrgPerson", "extensibleObject"]);
    let people = vec![person("ada").with("userPassword", ssha("pw")), bob.with("pin", "1").with("oathSecret", "1")];
    node.import(&[base(), people].concat());
    for (supertype, shows_pin) in [("", true), ("SUP userPassword", false)] {
        node.write_file("site.schema", &schema(supertype));
        node.start();
        let mut ada = node.anonymous().bound(ADA, "pw");
        for (name, is_shown) in [("pin", shows_pin), ("oathSecret", false), ("sn", true)] {
            assert_eq!(["*", name].map(|asked| ada.read(BOB, &[asked]).has(name)), [is_shown; 2], "{name}");
            assert_eq!(ada.find(&format!("({name}=*)")).dns().contains(&BOB), is_shown, "{name}");
            assert!(node.admin().read(BOB, &["*"]).has(name));
        }
        node.stop();
    }
}
