//! Clients that have moved write to the node while others still write to the provider.

use std::process::Command;
use std::time::UNIX_EPOCH;

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{base, group, people, person, person_dn, ssha};
use dirmesh_tests::request::Change::{Add, Delete};
use dirmesh_tests::{Authority, Cluster, GROUPS, Node, PEOPLE, SUFFIX, Server, Topology, run, wait_until};

use super::provider::*;

#[test]
fn the_writes_of_moved_clients_outlast_the_providers_changes_and_a_refresh() {
    let [ada, bob, eve, kim] = ["ada", "bob", "eve", "kim"].map(person_dn);
    let entries = [person("ada"), person("bob"), person("eve"), person("kim"), group("staff", &[&ada, &bob])];
    let (slapd, staff) = (provider(&[], &entries), format!("cn=staff,{GROUPS}"));
    let mut node = follower(&slapd.url());

    let (mut new, mut old) = (node.admin(), slapd.admin());
    assert_eq!(new.replace(&ada, "sn", "Lovelace"), SUCCESS);
    assert_eq!(new.replace(&ada, "displayName", "Moved"), SUCCESS);
    assert_eq!(new.modify(&staff, &[(Delete, "member", &[&bob])]), SUCCESS);
    assert_eq!(new.delete(&eve), SUCCESS);
    assert_eq!(new.rename(&kim, "uid=kimberly", None), SUCCESS);
    new.add_all(&[person("kim").with("title", "Stranger"), person("own")]);

    assert_eq!(old.replace(&ada, "title", "Countess"), SUCCESS);
    assert_eq!(old.replace(&ada, "displayName", "Later"), SUCCESS);
    assert_eq!(old.replace(&eve, "title", "Spy"), SUCCESS);
    assert_eq!(old.replace(&kim, "title", "Chef"), SUCCESS);
    assert_eq!(old.modify(&staff, &[(Add, "member", &[&kim])]), SUCCESS);
    assert_eq!(old.rename(&bob, "uid=robert", None), SUCCESS);
    assert_eq!(old.replace(&staff, "description", "Sent again, with robert"), SUCCESS);
    catch_up(&slapd, &node);

    let (shown, digest) = (node.admin().directory().unwrap(), node.status().digest);
    let expected = person("ada").with("sn", "Lovelace").with("title", "Countess").with("displayName", "Later");
    assert!(new.read(&ada, &[]).shows(&expected));
    assert_eq!(new.read(&staff, &[]).values("member"), [ada, person_dn("kimberly")]);
    assert_eq!(new.find("(title=Chef)").dns(), [person_dn("kimberly")]);
    assert!(!new.has(&eve) && new.has(&person_dn("own")));
    assert_eq!(conflicts(&node), [format!("deleted {eve}")]);

    node.kill();
    resume(&mut node);
    assert_eq!((node.admin().directory().unwrap(), node.status().digest), (shown, digest));
}

/// A `modifyTimestamp` tells only seconds apart.
fn wait_for_next_second() {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    let start = now();
    wait_until("the next second has begun", || now() > start);
}

#[test]
fn a_change_that_an_outage_held_up_does_not_undo_a_later_one() {
    let [ada, bob] = ["ada", "bob"].map(person_dn);
    let slapd = provider(&[], &["ada", "bob"].map(|uid| person(uid).with("userPassword", ssha("first"))));
    let mut node = follower(&slapd.url());
    node.reconfigure(|settings| settings.last_lines.clear());
    let (mut new, mut old) = (node.admin(), slapd.admin());
    for (name, value) in [("userPassword", &ssha("older")[..]), ("sn", "Older"), ("title", "Countess")] {
        assert_eq!(old.replace(&ada, name, value), SUCCESS);
    }
    assert_eq!(new.replace(&bob, "userPassword", &ssha("older")), SUCCESS);
    assert_eq!(old.replace(&bob, "userPassword", &ssha("newer")), SUCCESS);
    wait_for_next_second();
    assert_eq!(new.replace(&ada, "userPassword", &ssha("newer")), SUCCESS);
    assert_eq!(new.replace(&ada, "sn", "Newer"), SUCCESS);

    follow(&mut node, &slapd.url());
    node.reload();
    catch_up(&slapd, &node);
    let expected = person("ada").with("userPassword", ssha("newer")).with("sn", "Newer").with("title", "Countess");
    assert!(new.read(&ada, &[]).shows(&expected), "{:?}", new.read(&ada, &[]));
    assert_eq!(new.read(&bob, &[]).values("userPassword"), [ssha("newer")]);

    assert_eq!(old.replace(&ada, "userPassword", &ssha("newest")), SUCCESS);
    catch_up(&slapd, &node);
    assert_eq!(new.read(&ada, &[]).values("userPassword"), [ssha("newest")]);
}

#[test]
fn a_follower_that_was_put_back_to_an_old_state_brings_back_no_password() {
    let (dns, with_password) = (["ada", "late"].map(person_dn), |uid| person(uid).with("userPassword", ssha("first")));
    let slapd = provider(&[], &[with_password("ada")]);
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    follow(&mut cluster[1], &slapd.url());
    cluster.start_all();
    wait_until_same(&slapd, &cluster[2]);
    cluster[1].stop();
    let old_state = cluster[1].copy_data();
    resume(&mut cluster[1]);
    slapd.admin().add_all(&[with_password("late")]);
    assert_eq!(slapd.admin().replace(&dns[0], "userPassword", &ssha("second")), SUCCESS);
    wait_until_same(&slapd, &cluster[2]);
    cluster[1].stop();
    wait_for_next_second();
    for dn in &dns {
        assert_eq!(cluster[2].admin().replace(dn, "userPassword", &ssha("moved")), SUCCESS);
    }

    cluster[1].put_back(&old_state);
    resume(&mut cluster[1]);
    catch_up(&slapd, &cluster[2]);
    for dn in &dns {
        assert_eq!(cluster[2].admin().read(dn, &[]).values("userPassword"), [ssha("moved")]);
    }
}

#[test]
fn a_delete_at_the_provider_lists_only_an_entry_that_a_moved_client_changed() {
    let slapd = provider(&[], &[person("ada"), person("bob")]);
    let node = follower(&slapd.url());
    assert_eq!(node.admin().replace(&person_dn("ada"), "sn", "Lovelace"), SUCCESS);
    for dn in ["ada", "bob"].map(person_dn) {
        assert_eq!(slapd.admin().replace(&dn, "title", "Leaving"), SUCCESS);
        assert_eq!(slapd.admin().delete(&dn), SUCCESS);
    }
    wait_until_same(&slapd, &node);
    assert_eq!(conflicts(&node), [format!("deleted {}", person_dn("ada"))]);
}

#[test]
fn a_node_that_was_loaded_from_a_slapcat_takes_only_what_has_changed_since() {
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(person_dn);
    let entries = [person("ada").with("userPassword", ssha("old")), person("bob"), person("eve"), person("gone")];
    let (slapd, staff) =
        (provider(&[], &[&entries[..], &[group("staff", &[&ada, &bob])]].concat()), format!("cn=staff,{GROUPS}"));
    let mut node = Node::stopped();
    node.import_text(&slapcat(&slapd)).success();
    node.start();

    let (mut new, mut old) = (node.admin(), slapd.admin());
    assert_eq!(new.replace(&ada, "userPassword", &ssha("moved")), SUCCESS);
    assert_eq!(new.modify(&staff, &[(Delete, "member", &[&bob])]), SUCCESS);
    assert_eq!(new.delete(&eve), SUCCESS);
    assert_eq!(old.replace(&ada, "sn", "Lovelace"), SUCCESS);
    assert_eq!(old.rename(&bob, "uid=robert", None), SUCCESS);
    assert_eq!(old.delete(&person_dn("gone")), SUCCESS);
    let untouched = new.read(GROUPS, &["entryCSN"]);

    follow(&mut node, &slapd.url());
    node.reload();
    catch_up(&slapd, &node);
    assert_eq!(node.anonymous().bind(&ada, "moved"), SUCCESS);
    assert_eq!(new.read(&ada, &[]).value("sn"), "Lovelace");
    assert_eq!(new.read(&staff, &[]).values("member"), [&ada]);
    assert_eq!(new.read(GROUPS, &["entryCSN"]), untouched);
    assert_eq!(new.find("(uid=*)").dns(), ["ada", "robert"].map(person_dn));
    assert_eq!(conflicts(&node), [""; 0]);
}

fn slapcat(slapd: &Node) -> String {
    run(Command::new(Server::Slapd.binary()).args(["-T", "cat", "-f"]).arg(slapd.config())).success()
}

#[test]
fn imported_entries_that_the_provider_hides_are_in_the_bin_until_it_shows_them() {
    let reader = person("reader").with("userPassword", ssha("reads"));
    let mut slapd = slapd(1, &Authority::generate());
    let rules = "access to filter=(|(uid=hidden)(uid=wanted)) by * none\naccess to * by * read";
    slapd.configure(|settings| settings.last_lines.insert(0, rules.into()));
    slapd.import(&[base(), vec![reader.clone(), person("hidden"), person("wanted")]].concat());
    slapd.start();
    let mut node = Node::stopped();
    node.import_text(&slapcat(&slapd)).success();
    node.start();
    node.admin().add_all(&[person("own")]);
    assert_eq!(node.admin().delete(&person_dn("wanted")), SUCCESS);
    node.run("undelete", &[&person_dn("wanted")]).success();

    node.write_file("secret", "reads");
    follow_with(&mut node, &format!("url = {:?}\nbind_dn = {:?}\npassword_file = 'secret'", slapd.url(), reader.dn));
    node.run("reload", &[]).success();
    catch_up(&slapd, &node);
    assert_eq!(node.admin().find("(uid=*)").dns(), ["own", "reader", "wanted"].map(person_dn));

    follow(&mut node, &slapd.url());
    node.reload();
    wait_until("the hidden entry is back", || node.admin().has(&person_dn("hidden")));
    node.run("check", &[]).success();
}

#[test]
fn an_import_that_shares_no_entry_with_the_provider_is_left_alone() {
    let (slapd, mut node) = (provider(&[], &[person("ada")]), Node::stopped());
    follow(&mut node, &slapd.url());
    node.import(&[base(), vec![person("own")]].concat());
    resume(&mut node);
    assert_eq!(node.admin().find("(uid=*)").dns(), ["ada", "own"].map(person_dn));
    assert!(node.log().contains("none of the imported entries"));
}

#[test]
fn a_follower_that_lost_its_disk_copies_its_peer_first() {
    let slapd = provider(&[], &people("p", 20));
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    follow(&mut cluster[1], &slapd.url());
    cluster.start_all();
    wait_until_same(&slapd, &cluster[2]);
    cluster[1].stop();
    cluster[1].wipe_data();
    assert_eq!(cluster[2].admin().replace(&person_dn("p1"), "sn", "Moved"), SUCCESS);
    assert_eq!(cluster[2].admin().rename(PEOPLE, "ou=all", None), SUCCESS);

    resume(&mut cluster[1]);
    slapd.admin().add_all(&[person("new")]);
    catch_up(&slapd, &cluster[2]);
    let found = cluster[2].admin().find("(|(sn=Moved)(sn=p1)(uid=new))");
    assert_eq!(found.dns(), ["new", "p1"].map(|uid| format!("uid={uid},ou=all,{SUFFIX}")));
    assert_eq!(found.entries[1].value("sn"), "Moved");
}

#[test]
fn a_member_that_was_listed_before_its_entry_is_found_under_the_name_that_it_has_here() {
    let (slapd, staff) = (provider(&[], &[group("staff", &[&person_dn("late")])]), format!("cn=staff,{GROUPS}"));
    let node = follower(&slapd.url());
    assert_eq!(node.admin().rename(PEOPLE, "ou=all", None), SUCCESS);
    slapd.admin().add_all(&[person("late")]);
    assert_eq!(slapd.admin().replace(&staff, "description", "Sent again"), SUCCESS);
    catch_up(&slapd, &node);
    assert_eq!(node.admin().read(&staff, &[]).values("member"), [format!("uid=late,ou=all,{SUFFIX}")]);
}
