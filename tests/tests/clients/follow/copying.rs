//! What a node takes from its provider.

use std::fs;

use dirmesh_tests::code::{INVALID_CREDENTIALS, SUCCESS};
use dirmesh_tests::entry::{self, group, person, person_dn, person_under, ssha, unit};
use dirmesh_tests::request::Change::Add;
use dirmesh_tests::{Authority, Cluster, GROUPS, Node, PEOPLE, SUFFIX, Topology, files_under, wait_until};

use super::provider::*;

#[test]
fn a_copy_keeps_uuids_timestamps_hashes_and_locks_and_no_password_in_clear() {
    let mut slapd = slapd(1, &Authority::generate());
    slapd.configure(|settings| settings.first_lines.push("moduleload ppolicy".into()));
    let ada = person("ada").with("userPassword", ssha("ada's")).with("createTimestamp", "20010203040506Z");
    let ada = ada.with("modifyTimestamp", "20110203040506Z").with("modifiersName", "cn=someone");
    let history = "20200101000000Z#1.3.6.1.4.1.1466.115.121.1.40#16#clear-as-day-old";
    let bob = person("bob").with("userPassword", "clear-as-day").with("pwdHistory", history);
    let eve = person("eve").with("userPassword", ssha("eve's")).with("pwdAccountLockedTime", "000001010000Z");
    slapd.import(&[entry::base(), vec![ada, bob, eve]].concat());
    slapd.start();
    slapd.admin().add_all(&[group("staff", &[&person_dn("ada")])]);
    let mut node = follower(&slapd.url());

    let kept = ["*", "entryUUID", "createTimestamp", "modifyTimestamp", "creatorsName", "modifiersName", "memberOf"];
    assert_eq!(node.admin().read(&person_dn("ada"), &kept), slapd.admin().read(&person_dn("ada"), &kept));
    assert_eq!(node.anonymous().bind(&person_dn("ada"), "ada's"), SUCCESS);
    assert_eq!(node.anonymous().bind(&person_dn("bob"), "clear-as-day"), SUCCESS);
    assert_eq!(node.anonymous().bind(&person_dn("eve"), "eve's"), INVALID_CREDENTIALS);
    assert_eq!(node.status().conflicts, 0);
    diff(&slapd, &node, &[]).success();

    // The same password in clear is no change, so it does not undo a new one.
    assert_eq!(node.admin().replace(&person_dn("bob"), "userPassword", &ssha("newer")), SUCCESS);
    assert_eq!(slapd.admin().replace(&person_dn("bob"), "title", "Chef"), SUCCESS);
    catch_up(&slapd, &node);
    assert_eq!(node.anonymous().bind(&person_dn("bob"), "newer"), SUCCESS);
    node.stop();
    for file in files_under(&node.data_dir()).into_iter().filter(|file| file.is_file()) {
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains("clear-as-day"), "{file:?}");
    }
    node.run("check", &[]).success();
}

#[test]
fn every_kind_of_change_arrives_live_and_reaches_the_peers() {
    let slapd = provider(&[], &[person("ada"), person("bob"), person("eve")]);
    let mut cluster = Cluster::stopped(2, Topology::Mesh);
    follow(&mut cluster[1], &slapd.url());
    cluster.start_all();
    wait_until_same(&slapd, &cluster[2]);

    let (mut old, staff) = (slapd.admin(), format!("cn=staff,{GROUPS}"));
    old.add_all(&[group("staff", &[&person_dn("ada"), &person_dn("eve"), &person_dn("late")]), person("late")]);
    assert_eq!(old.modify(&person_dn("bob"), &[(Add, "mail", &["b@example.com", "bob@example.com"])]), SUCCESS);
    assert_eq!(old.replace(&person_dn("bob"), "sn", "BOB"), SUCCESS);
    assert_eq!(old.rename(&person_dn("late"), "uid=later", None), SUCCESS);
    assert_eq!(old.delete(&person_dn("eve")), SUCCESS);
    wait_until_same(&slapd, &cluster[2]);

    // The provider sends one entry for the whole subtree, and nothing for what refint does to the group.
    assert_eq!(old.rename(PEOPLE, "ou=all", None), SUCCESS);
    wait_until_same(&slapd, &cluster[2]);
    let new = person_under("new", &format!("ou=all,{SUFFIX}"));
    old.add_all(std::slice::from_ref(&new));
    assert_eq!(old.modify(&staff, &[(Add, "member", &[&new.dn])]), SUCCESS);
    wait_until_same(&slapd, &cluster[2]);
    assert_eq!(cluster[2].admin().find(&format!("(memberOf={staff})")).dns().len(), 3);
    assert_eq!(wait_for_link(&cluster[1], |_| true)["disconnects"], 0);
    assert_eq!(conflicts(&cluster[2]), [""; 0]);
}

#[test]
fn children_and_groups_may_be_older_than_their_parents_and_members() {
    let slapd = provider(&[], &[group("staff", &[&person_dn("ada")]), person("ada"), unit("new", SUFFIX)]);
    let ada = format!("uid=ada,ou=people,ou=new,{SUFFIX}");
    assert_eq!(slapd.admin().rename(PEOPLE, "ou=people", Some(&format!("ou=new,{SUFFIX}"))), SUCCESS);
    wait_for_refint(&slapd, &ada);
    let node = follower(&slapd.url());
    wait_until_same(&slapd, &node);
    assert_eq!(node.admin().read(&ada, &["memberOf"]).value("memberOf"), format!("cn=staff,{GROUPS}"));
}

#[test]
fn an_entry_that_the_schema_lacks_is_kept_and_listed_until_its_schema_is_loaded() {
    let schema = "attributetype ( 1.3.6.1.4.1.32473.1 NAME 'badge' SUP name )\n\
                  objectclass ( 1.3.6.1.4.1.32473.2 NAME 'door' SUP top STRUCTURAL MUST badge )\n";
    let mut slapd = slapd(1, &Authority::generate());
    slapd.configure(|settings| settings.first_lines.push(schema.into()));
    slapd.start();
    let door = entry::Entry::new(format!("badge=Front,{SUFFIX}")).with("objectClass", "door").with("badge", "Front");
    slapd.admin().add_all(&[entry::base(), vec![door.clone()]].concat());
    let mut node = follower(&slapd.url());
    wait_until_same(&slapd, &node);
    assert_eq!(conflicts(&node), [format!("schema {}", door.dn)]);

    node.write_file("door.schema", schema);
    node.reconfigure(|settings| settings.last_lines.push("[schema]\nfiles = [\"door.schema\"]".into()));
    wait_for_link(&node, |link| link["state"] == "live");
    wait_until_same(&slapd, &node);
    assert_eq!(node.admin().find("(badge=FRONT)").dns(), [&door.dn]);
    assert_eq!(conflicts(&node), [""; 0]);
}

#[test]
fn values_that_were_copied_as_text_follow_their_entry_once_the_config_says_so() {
    let slapd = provider(&[], &[person("ada"), person("bob").with("manager", person_dn("ada"))]);
    let mut node = follower(&slapd.url());
    node.reconfigure(|settings| settings.first_lines.push("link_attributes = [\"manager\"]".into()));
    wait_for_link(&node, |link| link["state"] == "live");
    assert_eq!(slapd.admin().rename(&person_dn("ada"), "uid=countess", None), SUCCESS);
    catch_up(&slapd, &node);
    assert_eq!(node.admin().read(&person_dn("bob"), &[]).values("manager"), [person_dn("countess")]);
}

#[test]
fn a_group_that_is_sent_before_refint_has_mended_it_keeps_its_member() {
    let slapd = provider(&[], &[group("a", &[&format!("cn=a,{GROUPS}")])]);
    let node = follower(&slapd.url());
    for (old, new) in [("cn=a", "cn=b"), ("cn=b", "cn=c")] {
        assert_eq!(slapd.admin().rename(&format!("{old},{GROUPS}"), new, None), SUCCESS);
        wait_for_refint(&slapd, &format!("{new},{GROUPS}"));
        wait_until_same(&slapd, &node);
    }
}

fn wait_for_refint(slapd: &Node, member: &str) {
    wait_until("refint has run", || !slapd.admin().find(&format!("(member={member})")).entries.is_empty());
}
