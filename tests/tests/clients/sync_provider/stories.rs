//! What can happen to a provider and its clients, one thing at a time.

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{self, group, person, person_dn, person_under, unit};
use dirmesh_tests::request::Change;
use dirmesh_tests::{
    Authority, Cluster, Entry, GROUPS, Node, PEOPLE, Proxy, SUFFIX, Scope, Server, wait_for, wait_until,
};

use super::mirror::Mirror;
use super::replica::{PERSISTING, POLLING, Replica};
use super::{compare, heal};

const ALL: &str = "(objectClass=*)";

/// One client of each kind.
struct Clients {
    persisting: Replica,
    polling: Replica,
    listener: Mirror,
    poller: Mirror,
}

impl Clients {
    #[track_caller]
    fn of(provider: &Node) -> Self {
        let [persisting, polling] = [PERSISTING, POLLING].map(|mode| Replica::start(&provider.url(), mode));
        let mut clients = Self { persisting, polling, listener: Mirror::of(ALL), poller: Mirror::of(ALL) };
        clients.listener.persist(provider);
        clients.await_copies_of(provider);
        clients
    }

    fn stop(&mut self) {
        self.persisting.0.stop();
        self.polling.0.stop();
        self.listener.stop();
    }

    #[track_caller]
    fn follow(&mut self, provider: &Node) {
        self.persisting.follow(&provider.url(), PERSISTING);
        self.polling.follow(&provider.url(), POLLING);
        self.listener.persist(provider);
        self.await_copies_of(provider);
    }

    #[track_caller]
    fn await_copies_of(&mut self, provider: &Node) {
        self.poller.poll(provider);
        self.listener.await_copy_of(provider);
        self.persisting.await_copy_of(provider);
        self.polling.await_copy_of(provider);
    }
}

fn staff(provider: &Node) {
    let [ada, bob] = ["ada", "bob"].map(person_dn);
    provider.admin().add_all(&[person("ada"), person("bob"), person("eve"), group("staff", &[&ada, &bob])]);
}

#[track_caller]
fn rename(provider: &Node, renames: &[(&str, &str)]) {
    for (from, to) in renames {
        assert_eq!(provider.admin().rename(&format!("{from},{SUFFIX}"), to, None), SUCCESS);
    }
}

/// Two units change names, and each has a child with the same RDN. So do two leaves.
fn swap_names(provider: &Node) {
    let [ada, bob, third] = ["ada", "bob", "third"].map(|uid| format!("uid={uid},ou=people"));
    rename(provider, &[(&ada, "uid=third"), (&bob, "uid=ada"), (&third, "uid=bob")]);
    rename(provider, &[("ou=people", "ou=third"), ("ou=groups", "ou=people"), ("ou=third", "ou=groups")]);
}

#[test]
fn clients_follow_memberships_and_subtree_renames() {
    let node = Node::single();
    staff(&node);
    let (mut clients, mut admin, staff) = (Clients::of(&node), node.admin(), format!("cn=staff,{GROUPS}"));
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(person_dn);
    assert_eq!(admin.modify(&staff, &[(Change::Add, "member", &[&eve]), (Change::Delete, "member", &[&ada])]), SUCCESS);
    assert_eq!(admin.replace(&ada, "userPassword", &entry::ssha("new")), SUCCESS);
    assert_eq!(admin.delete(&bob), SUCCESS);
    clients.await_copies_of(&node);
    assert_eq!(clients.persisting.0.anonymous().bind(&ada, "new"), SUCCESS);
    // This one keeps the value of its old RDN.
    assert_eq!(admin.ldap().modifydn(&ada, "cn=Person ada", false, None).unwrap().rc, 0);
    clients.await_copies_of(&node);
    for names in [("ou=people", "ou=folk"), ("ou=groups", "ou=teams")] {
        rename(&node, &[names]);
        clients.await_copies_of(&node);
    }
    assert!(!clients.persisting.0.log().contains("syncrep"), "{}", clients.persisting.0.log());
}

#[test]
fn clients_that_were_stopped_catch_up_with_names_that_changed_hands() {
    let mut node = Node::single();
    staff(&node);
    let old = unit("old", SUFFIX);
    node.admin().add_all(&[person_under("ada", GROUPS), old.clone(), person_under("kim", &old.dn)]);
    let mut clients = Clients::of(&node);
    clients.stop();
    assert_eq!(node.admin().rename(&format!("uid=kim,{}", old.dn), "uid=kim", Some(PEOPLE)), SUCCESS);
    assert_eq!(node.admin().delete(&old.dn), SUCCESS);
    swap_names(&node);
    node.kill();
    node.start();
    clients.follow(&node);

    node.admin().add_all(&[person("zoe")]);
    assert_eq!(clients.poller.poll(&node).sent, [person_dn("zoe")]);
    assert!(clients.poller.poll(&node).named.is_empty());
    clients.await_copies_of(&node);
}

#[test]
fn clients_get_the_older_writes_twins_and_glue_of_a_healed_partition() {
    let cluster = Cluster::mesh(2);
    let lab = unit("lab", SUFFIX);
    cluster[1].admin().add_all(std::slice::from_ref(&lab));
    staff(&cluster[1]);
    heal(&cluster);
    let mut clients = Clients::of(&cluster[1]);
    cluster.isolate(1, Proxy::cut);
    cluster[2].admin().add_all(&[person("kim").with("title", "first"), person_under("lee", &lab.dn), person("old")]);
    assert_eq!(cluster[2].admin().replace(&person_dn("ada"), "title", "older"), SUCCESS);
    cluster[1].admin().add_all(&[person("kim"), group("crew", &[&person_dn("kim")])]);
    assert_eq!(cluster[1].admin().replace(&person_dn("ada"), "sn", "newer"), SUCCESS);
    assert_eq!(cluster[1].admin().delete(&lab.dn), SUCCESS);
    clients.await_copies_of(&cluster[1]);
    heal(&cluster);
    assert!(cluster[1].admin().read(&lab.dn, &["*"]).values("objectClass").contains(&"glue"));
    clients.await_copies_of(&cluster[1]);
    rename(&cluster[1], &[("ou=lab", "ou=works")]);
    clients.await_copies_of(&cluster[1]);
    cluster[1].admin().add_all(&[unit("works", SUFFIX)]);
    clients.await_copies_of(&cluster[1]);
}

#[test]
fn clients_switch_to_a_node_with_another_history() {
    let cluster = Cluster::mesh(2);
    staff(&cluster[1]);
    cluster[1].admin().add_all(&[person_under("ada", GROUPS)]);
    heal(&cluster);
    cluster.isolate(1, Proxy::cut);
    swap_names(&cluster[2]);
    cluster[1].admin().add_all(&[person("kim")]);
    let mut clients = Clients::of(&cluster[1]);
    clients.follow(&cluster[2]);
    // Here nothing was ever renamed, so slapd's first reload fails.
    clients.follow(&cluster[1]);
    heal(&cluster);
    clients.await_copies_of(&cluster[1]);
}

#[test]
fn clients_go_back_with_a_restored_provider() {
    let mut node = Node::single();
    staff(&node);
    let backup = node.folder().join("backup").display().to_string();
    node.run("backup", &[&backup]).success();
    rename(&node, &[("uid=ada,ou=people", "uid=lovelace")]);
    node.admin().add_all(&[person("ada"), person("kim")]);
    let mut clients = Clients::of(&node);
    clients.stop();
    node.stop();
    node.run("restore", &["--force", &backup]).success();
    node.start();
    // The stream grows past the cookie's number again.
    node.admin().add_all(&entry::people("new", 5));
    clients.follow(&node);
}

#[test]
fn a_replica_of_openldap_is_taken_over_with_its_entries() {
    let mut old = Node::new(Server::Slapd, 1, &Authority::generate(), &std::env::temp_dir());
    old.configure(|settings| settings.last_lines.push("overlay syncprov".into()));
    old.start();
    old.admin().add_all(&[entry::base(), vec![person("ada"), person("bob")]].concat());
    let mut replica = Replica::start(&old.url(), PERSISTING);
    replica.await_copy_of(&old);

    let mut node = Node::stopped();
    let kept = old.admin().directory().unwrap().into_iter().filter(|entry| entry.dn != person_dn("bob"));
    node.import(&kept.map(|entry| entry.with("description", "moved")).collect::<Vec<_>>());
    node.start();
    replica.follow(&node.url(), PERSISTING);
    replica.await_copy_of(&node);
    assert_eq!(node.admin().delete(&person_dn("ada")), SUCCESS);
    replica.await_copy_of(&node);
}

#[test]
fn entries_enter_and_leave_a_filter_through_other_entries() {
    let (node, crew) = (Node::single(), format!("cn=crew,{GROUPS}"));
    let staff_dn = format!("cn=staff,{GROUPS}");
    staff(&node);
    node.admin().add_all(&[group("crew", &[&person_dn("eve")])]);
    let filters = ["", ":1.2.840.113556.1.4.1941:"].map(|rule| format!("(memberOf{rule}={staff_dn})"));
    let mut mirrors = filters.map(|filter| [(); 2].map(|()| Mirror::of(&filter)));
    for [listener, poller] in &mut mirrors {
        (listener.base, poller.base) = (PEOPLE, PEOPLE);
        listener.persist(&node);
    }
    for (change, member) in [(Change::Add, &crew), (Change::Delete, &person_dn("ada")), (Change::Delete, &crew)] {
        assert_eq!(node.admin().modify(&staff_dn, &[(change, "member", &[member])]), SUCCESS);
        for [listener, poller] in &mut mirrors {
            listener.await_copy_of(&node);
            poller.poll(&node);
        }
    }
}

#[test]
fn a_replica_of_part_of_the_tree_gets_entries_whose_parents_it_lacks() {
    let (node, filter) = (Node::single(), "(objectClass=person)");
    staff(&node);
    let replica = Replica::start(&node.url(), &format!("{PERSISTING} searchbase={PEOPLE} filter={filter}"));
    let persons = |node: &Node| node.admin().search(PEOPLE, Scope::Subtree, filter, &["*", "entryUUID"]).entries;
    let await_copy = || wait_for("the replica has them", || compare(&persons(&replica.0), &persons(&node)));
    await_copy();
    let lab = unit("lab", PEOPLE);
    node.admin().add_all(&[lab.clone(), person_under("kim", &lab.dn)]);
    await_copy();
    assert_eq!(node.admin().rename(&person_dn("ada"), "uid=ada", Some(GROUPS)), SUCCESS);
    rename(&node, &[("ou=lab,ou=people", "ou=works")]);
    await_copy();
}

#[test]
fn a_replica_that_has_entries_but_no_cookie_is_put_right() {
    let node = Node::single();
    staff(&node);
    let mut replica = Replica::stopped();
    replica.0.import(&node.admin().directory().unwrap().into_iter().map(stamped_long_ago).collect::<Vec<_>>());
    swap_names(&node);
    replica.follow(&node.url(), PERSISTING);
    replica.await_copy_of(&node);
}

fn stamped_long_ago(entry: Entry) -> Entry {
    entry.with("entryCSN", "20200101000000.000000Z#000000#fff#000001")
}

#[test]
fn a_reload_that_breaks_off_loses_nothing() {
    let people = entry::people("user", 600);
    let [first, second] = ["first", "second"].map(|title| {
        let mut node = Node::stopped();
        node.import(
            &[entry::base(), people.iter().map(|person| person.clone().with("title", title)).collect()].concat(),
        );
        node.start();
        node
    });
    let mut replica = Replica::start(&first.url(), PERSISTING);
    replica.await_copy_of(&first);
    replica.follow(&second.url(), PERSISTING);
    wait_until("the reload has begun", || !replica.0.admin().find("(title=second)").entries.is_empty());
    replica.0.kill();
    replica.follow(&first.url(), PERSISTING);
    replica.await_copy_of(&first);
}
