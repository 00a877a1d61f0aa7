//! A client from which the access rules hide entries.

use dirmesh_tests::code::{Outcome, SUCCESS};
use dirmesh_tests::entry::{group, person, person_dn, ssha};
use dirmesh_tests::request::Change;
use dirmesh_tests::{Client, GROUPS, Node, PEOPLE, Scope};

use super::mirror::Mirror;
use super::replica::{PERSISTING, Replica};

const READ: &str = "[[access]]\nwho = [\"users\"]\nallow = [\"read\"]";
const HIDE: &str = "[[access]]\nwho = [\"users\"]\nunless = [\"group:cn=trusted,ou=groups,dc=example,dc=com\"]\n\
                    filter = \"(description=hidden)\"\ndeny = [\"read\"]";

/// Two mirrors that bind as ada, of which the first persists.
fn open(rules: &[&str]) -> (Node, [Mirror; 2]) {
    let mut node = Node::single();
    let [ada, bob] = ["ada", "bob"].map(person_dn);
    node.admin().add_all(&[
        person("ada").with("userPassword", ssha("secret")),
        person("bob"),
        person("spy").with("description", "hidden"),
        group("staff", &[&ada, &bob]),
        group("trusted", &[&bob]),
    ]);
    set_rules(&mut node, rules);
    let mut mirrors = [(); 2].map(|()| Mirror::of("(objectClass=*)"));
    mirrors.iter_mut().for_each(|mirror| mirror.account = [ada.clone(), "secret".into()]);
    mirrors[0].persist(&node);
    mirrors[1].poll(&node);
    (node, mirrors)
}

fn set_rules(node: &mut Node, rules: &[&str]) {
    node.reconfigure(|settings| settings.last_lines = vec![rules.join("\n")]);
}

#[test]
fn a_hidden_entry_is_never_named() {
    let (node, [listener, mut poller]) = open(&[READ, HIDE]);
    let (mut admin, spy) = (node.admin(), person_dn("spy"));
    let uuid = admin.read(&spy, &["entryUUID"]).value("entryUUID").to_owned();
    assert_eq!(admin.replace(&spy, "sn", "changed"), SUCCESS);
    assert_eq!(admin.delete(&spy), SUCCESS);
    // This takes the group from its members' `memberOf`, and then one of them from sight.
    for hidden in [format!("cn=staff,{GROUPS}"), person_dn("bob")] {
        assert_eq!(admin.replace(&hidden, "description", "hidden"), SUCCESS);
        for state in [listener.await_copy_of(&node), poller.poll(&node)] {
            assert!(!state.named.contains(&uuid));
        }
    }
}

#[test]
fn clients_follow_a_change_of_rules_or_of_their_own_groups() {
    let (mut node, [listener, mut poller]) = open(&[READ]);
    let ada = person_dn("ada");
    let replica = Replica::start(&node.url(), &format!("{PERSISTING} binddn=\"{ada}\" credentials=secret"));
    let mut assert_spy_shows = |node: &Node, shows: bool| {
        let as_ada = || node.anonymous().bound(&ada, "secret");
        assert_eq!(as_ada().has(&person_dn("spy")), shows);
        listener.await_copy_of(node);
        poller.poll(node);
        replica.await_entries(|| as_ada().directory());
    };
    assert_spy_shows(&node, true);
    set_rules(&mut node, &[READ, HIDE]);
    assert_spy_shows(&node, false);
    for (change, shows) in [(Change::Add, true), (Change::Delete, false)] {
        assert_eq!(node.admin().modify(&format!("cn=trusted,{GROUPS}"), &[(change, "member", &[&ada])]), SUCCESS);
        assert_spy_shows(&node, shows);
    }
    node.reconfigure(|settings| settings.first_lines.push("# The rules move down a line, and stay the same.".into()));
    assert!(poller.poll(&node).sent.is_empty());
}

/// Bob is in staff, and staff is in trusted. `denial` ends a rule that denies users reading.
fn follow_denial(denial: &str, change: impl Fn(&mut Client) -> Outcome) {
    let (mut node, [listener, mut poller]) = open(&[READ]);
    let staff = format!("cn=staff,{GROUPS}");
    assert_eq!(node.admin().replace(&format!("cn=trusted,{GROUPS}"), "member", &staff), SUCCESS);
    set_rules(&mut node, &[READ, "[[access]]\nwho = [\"users\"]\ndeny = [\"read\"]", denial]);
    let seen = || {
        let mut ada = node.anonymous().bound(&person_dn("ada"), "secret");
        ada.search(PEOPLE, Scope::Subtree, "(uid=bob)", &["*", "memberOf"]).entries
    };
    let before = seen();
    listener.await_copy_of(&node);
    poller.poll(&node);
    assert_eq!(change(&mut node.admin()), SUCCESS);
    assert_ne!(seen(), before);
    listener.await_copy_of(&node);
    poller.poll(&node);
}

#[test]
fn losing_a_direct_membership_reloads_a_client() {
    let denial = format!("unless = [\"group/groupOfNames/member:cn=staff,{GROUPS}\"]\nfilter = \"(uid=bob)\"");
    follow_denial(&denial, |admin| admin.replace(&format!("cn=staff,{GROUPS}"), "member", &person_dn("bob")));
}

#[test]
fn a_rule_that_follows_chains_hides_attributes_of_an_entry_that_has_not_changed() {
    let filter = format!("(!(memberOf:1.2.840.113556.1.4.1941:=cn=trusted,{GROUPS}))");
    let denial = format!("attributes = [\"sn\"]\nfilter = \"{filter}\"");
    follow_denial(&denial, |admin| admin.replace(&format!("cn=trusted,{GROUPS}"), "member", &person_dn("spy")));
}

#[test]
fn a_group_that_another_s_new_name_hides_leaves_member_of() {
    let denial = format!("filter = \"(memberOf=cn=secret,{GROUPS})\"");
    follow_denial(&denial, |admin| admin.rename(&format!("cn=trusted,{GROUPS}"), "cn=secret", None));
}
