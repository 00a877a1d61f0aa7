//! Subtree delete, Relax Rules, proxied authorization, transactions and password changes.

use std::collections::HashSet;

use dirmesh_tests::code::*;
use dirmesh_tests::entry::{person, person_dn, person_under, ssha, unit};
use dirmesh_tests::request::Change;
use dirmesh_tests::{Client, Node, PEOPLE};
use ldap3::Mod;
use ldap3::controls::{ProxyAuth, RawControl, RelaxRules, TxnSpec};
use ldap3::exop::{EndTxn, PasswordModify, StartTxn, WhoAmI};

const ADA: &str = "uid=ada,ou=people,dc=example,dc=com";

fn node_and_ada() -> (Node, Client) {
    let node = Node::single();
    node.admin().add_all(&[person("ada").with("userPassword", ssha("secret")), person("bob")]);
    let ada = node.anonymous().bound(ADA, "secret");
    (node, ada)
}

fn replace<'a>(name: &'a str, value: &'a str) -> Vec<Mod<&'a str>> {
    vec![Mod::Replace(name, HashSet::from([value]))]
}

pub fn start_transaction(client: &mut Client) -> String {
    let (reply, _) = client.ldap().extended(StartTxn).unwrap().success().unwrap();
    String::from_utf8(reply.val.unwrap()).unwrap()
}

#[test]
fn a_subtree_is_deleted_whole() {
    let node = Node::single();
    let (mut admin, team) = (node.admin(), unit("team", PEOPLE));
    admin.add_all(&[team.clone(), person_under("ada", &team.dn), person("bob")]);
    let control = RawControl { ctype: "1.2.840.113556.1.4.805".into(), crit: true, val: None };
    assert_eq!(admin.ldap().with_controls(control).delete(&team.dn).unwrap().rc, 0);
    assert_eq!(admin.find("(|(uid=*)(ou=team))").dns(), [person_dn("bob")]);
}

#[test]
fn only_the_admin_relaxes_the_rules() {
    let (node, mut ada) = node_and_ada();
    let (dn, uuid) = (person_dn("cy"), "11111111-2222-4333-8444-555555555555");
    let attributes = [("objectClass", "account"), ("entryUUID", uuid)].map(|(name, value)| (name, [value].into()));
    assert_eq!(node.admin().ldap().with_controls(RelaxRules).add(&dn, attributes.into()).unwrap().rc, 0);
    assert_eq!(ada.read(&dn, &["entryUUID"]).value("entryUUID"), uuid);

    let relaxed = ada.ldap().with_controls(RelaxRules).modify(ADA, replace("userPassword", "new"));
    assert_eq!(Code(relaxed.unwrap().rc), INSUFFICIENT_ACCESS_RIGHTS);
}

#[test]
fn the_admin_acts_as_a_user_with_that_users_rights() {
    let (node, mut ada) = node_and_ada();
    let mut admin = node.admin();
    let acting_as = |name: &str| ProxyAuth { authzid: name.into() };
    let who = admin.ldap().with_controls(acting_as("u:ada")).extended(WhoAmI).unwrap();
    assert_eq!(who.0.val.unwrap(), format!("dn:{ADA}").into_bytes());
    let write = admin.ldap().with_controls(acting_as(&format!("dn:{ADA}"))).modify(ADA, replace("sn", "Byron"));
    assert_eq!(Code(write.unwrap().rc), INSUFFICIENT_ACCESS_RIGHTS);

    assert_eq!(admin.ldap().with_controls(acting_as("u:nobody")).extended(WhoAmI).unwrap().1.rc, 123);
    for client in [&mut ada, &mut node.anonymous()] {
        assert_eq!(client.ldap().with_controls(acting_as("u:bob")).extended(WhoAmI).unwrap().1.rc, 123);
    }
}

#[test]
fn a_transaction_shows_nothing_until_it_commits() {
    let (node, mut ada) = node_and_ada();
    let mut admin = node.admin();
    let txn_id = &start_transaction(&mut admin);
    assert_eq!(Code(admin.ldap().extended(StartTxn).unwrap().1.rc), UNWILLING_TO_PERFORM);
    assert_eq!(admin.ldap().with_controls(TxnSpec { txn_id }).delete(&person_dn("bob")).unwrap().rc, 0);
    assert_eq!(
        admin.ldap().with_controls(TxnSpec { txn_id }).modify(ADA, replace("userPassword", "new")).unwrap().rc,
        0
    );
    assert!(ada.has(&person_dn("bob")));
    assert_eq!(Code(ada.ldap().extended(EndTxn { txn_id, commit: true }).unwrap().1.rc), UNWILLING_TO_PERFORM);

    assert_eq!(admin.ldap().extended(EndTxn { txn_id, commit: true }).unwrap().1.rc, 0);
    assert!(!ada.has(&person_dn("bob")));
    assert_eq!(ada.bind(ADA, "new"), SUCCESS);
}

#[test]
fn a_transaction_that_outgrows_its_bound_cannot_commit_in_part() {
    let mut node = Node::single();
    node.stop();
    node.configure(|settings| settings.last_lines.push("[limits]\nmessage_size = \"4KiB\"".into()));
    node.start();
    let (mut admin, text) = (node.admin(), "x".repeat(3000));
    let txn_id = &start_transaction(&mut admin);
    let mut queue = || admin.ldap().with_controls(TxnSpec { txn_id }).modify(PEOPLE, replace("description", &text));
    assert_eq!((queue().unwrap().rc, queue().unwrap().rc), (0, 11));
    assert_eq!(Code(admin.ldap().extended(EndTxn { txn_id, commit: true }).unwrap().1.rc), UNWILLING_TO_PERFORM);
    assert!(!admin.read(PEOPLE, &[]).has("description"));
}

#[test]
fn a_password_change_checks_the_old_password() {
    let (node, mut ada) = node_and_ada();
    let change = |old| PasswordModify { user_id: None, old_pass: Some(old), new_pass: Some("{not}hashed") };
    assert_eq!(Code(ada.ldap().extended(change("wrong")).unwrap().1.rc), UNWILLING_TO_PERFORM);
    assert_eq!(ada.ldap().extended(change("secret")).unwrap().1.rc, 0);
    assert_eq!(node.anonymous().bind(ADA, "{not}hashed"), SUCCESS);
}

#[test]
fn a_password_in_clear_stands_for_its_hash_in_a_delete_or_an_add() {
    let (node, mut ada) = node_and_ada();
    assert_eq!(ada.modify(ADA, &[(Change::Add, "userPassword", &["secret"])]), ATTRIBUTE_OR_VALUE_EXISTS);
    let mut swap =
        |old| ada.modify(ADA, &[(Change::Delete, "userPassword", &[old]), (Change::Add, "userPassword", &["new"])]);
    assert_eq!(swap("wrong"), NO_SUCH_ATTRIBUTE);
    assert_eq!(swap("secret"), SUCCESS);
    assert_eq!(node.anonymous().bind(ADA, "secret"), INVALID_CREDENTIALS);
    assert_eq!(node.anonymous().bind(ADA, "new"), SUCCESS);
}

#[test]
fn a_read_only_node_refers_writes_to_its_peers() {
    let (writable, mut node) = (Node::stopped(), Node::stopped());
    node.configure(|settings| {
        settings.peers = vec![writable.tls_url()];
        settings.last_lines.push("read_only = true".into());
    });
    node.start();
    let result = node.admin().ldap().delete(ADA).unwrap();
    assert_eq!((result.rc, result.refs), (10, vec![format!("{}/{ADA}", writable.tls_url())]));
}
