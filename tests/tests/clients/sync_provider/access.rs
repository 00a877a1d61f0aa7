//! A client from which the access rules hide entries.

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{group, person, person_dn, ssha};
use dirmesh_tests::request::Change;
use dirmesh_tests::{GROUPS, Node};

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
