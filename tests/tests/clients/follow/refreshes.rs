//! Catching up after a time apart.

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{self, people, person, person_dn, person_under, unit};
use dirmesh_tests::{Authority, Node, PEOPLE, Proxy, SUFFIX, wait_until};

use super::provider::*;

/// Returns how the log words the deletes.
fn crash_and_resume(lines: &[&str]) -> String {
    let team = unit("team", SUFFIX);
    let slapd = provider(lines, &[people("p", 50), vec![team.clone(), person_under("kim", &team.dn)]].concat());
    let mut old = slapd.admin();
    assert_eq!(old.replace(SUFFIX, "description", "The session log starts here"), SUCCESS);
    let mut node = follower(&slapd.url());
    node.admin().add_all(&[unit("own", SUFFIX)]);
    node.kill();

    // An add that is older than a delete is what ITS#10653 loses.
    old.add_all(&[person("early")]);
    assert_eq!(old.delete(&person_dn("p1")), SUCCESS);
    assert_eq!(old.delete(&person_dn("p2")), SUCCESS);
    old.add_all(&[person("p2").with("title", "Another")]);
    assert_eq!(old.rename(&format!("uid=kim,{}", team.dn), "uid=kim", Some(PEOPLE)), SUCCESS);
    assert_eq!(old.delete(&team.dn), SUCCESS);
    old.add_all(std::slice::from_ref(&team));
    assert_eq!(old.rename(&person_dn("kim"), "uid=kim", Some(&team.dn)), SUCCESS);
    resume(&mut node);

    let link = wait_for_link(&node, |_| true);
    assert!(link["received"].as_u64() < Some(10) && link["deleted"] == 3, "{link}");
    assert_eq!(node.admin().delete(&format!("ou=own,{SUFFIX}")), SUCCESS);
    wait_until_same(&slapd, &node);
    assert_eq!(conflicts(&node), [""; 0]);
    node.run("check", &[]).success();
    node.log()
}

#[test]
fn a_node_resumes_after_a_crash_by_a_present_phase() {
    assert!(crash_and_resume(&[]).contains("the provider no longer lists uid=p1,"));
}

#[test]
fn a_node_resumes_after_a_crash_by_a_delete_phase() {
    assert!(crash_and_resume(&[SESSION_LOG]).contains("the provider deleted uid=p1,"));
}

#[test]
fn a_present_phase_that_breaks_off_deletes_nothing() {
    let slapd = provider(&[], &people("p", 600));
    let proxy = Proxy::to(slapd.address());
    let node = follower(&format!("ldap://{}", proxy.address()));
    let before = node.status().digest;
    // Less than half of the UUIDs fit.
    proxy.cut_after(5000);
    assert_eq!(slapd.admin().delete(&person_dn("p1")), SUCCESS);
    let connections = proxy.connections();
    wait_until("the node has tried again", || proxy.connections() >= connections + 3);
    assert_eq!(node.status().digest, before);
    assert!(node.run("status", &["--check"]).failure().contains("the link to the provider"));

    proxy.heal();
    wait_until_same(&slapd, &node);
}

#[test]
fn a_first_copy_that_a_crash_cut_short_is_finished() {
    let slapd = provider(&[], &people("p", 3000));
    let mut node = Node::stopped();
    follow(&mut node, &slapd.url());
    node.start();
    wait_until("the node has stored a part", || node.status().entries > 0);
    node.kill();
    assert_eq!(slapd.admin().delete(&person_dn("p1")), SUCCESS);
    resume(&mut node);
    wait_until_same(&slapd, &node);
}

#[test]
fn entries_that_another_provider_has_lost_go_to_the_bin_and_come_back_with_the_first() {
    let whole = provider(&[], &[person("ada"), person("bob"), person("eve")]);
    assert_eq!(whole.admin().replace(&person_dn("eve"), "title", "Spy"), SUCCESS);
    let all = whole.admin().search(
        SUFFIX,
        dirmesh_tests::Scope::Subtree,
        "(!(|(uid=ada)(uid=bob)))",
        &["*", "entryUUID", "entryCSN"],
    );
    let mut kept = all.entries;
    kept.sort_by_key(|entry| entry.dn.len());
    let mut holed = slapd(1, &Authority::generate());
    holed.import(&kept);
    holed.start();
    assert_eq!(holed.admin().replace(&person_dn("eve"), "title", "Agent"), SUCCESS);

    let mut node = follower(&whole.url());
    let bob = node.admin().read(&person_dn("bob"), &["*", "entryUUID"]);
    follow(&mut node, &holed.url());
    node.reload();
    wait_until_same(&holed, &node);
    assert!(node.log().contains(&format!("no longer lists {} ({})", bob.dn, bob.value("entryUUID"))));
    node.run("undelete", &[&bob.dn]).success();
    assert_eq!(node.admin().read(&bob.dn, &["*", "entryUUID"]), bob);

    assert_eq!(whole.admin().replace(&person_dn("eve"), "title", "Retired"), SUCCESS);
    follow(&mut node, &whole.url());
    node.reload();
    wait_until_same(&whole, &node);
}

#[test]
fn a_node_hears_every_provider_of_a_cluster_through_one_and_can_switch_to_another() {
    let authority = Authority::generate();
    let mut slapds = [1, 2].map(|id| slapd(id, &authority));
    join(&mut slapds);
    slapds[0].import(&[entry::base(), people("p", 50)].concat());
    slapds.iter_mut().for_each(Node::start);
    let [first, second] = &slapds;
    wait_until_same(first, second);
    catch_up(second, first);
    let mut node = follower(&first.url());

    for (round, followed) in [first, second, first].into_iter().enumerate() {
        node.stop();
        follow(&mut node, &followed.url());
        first.admin().add_all(&[person(&format!("away{round}"))]);
        assert_eq!(second.admin().delete(&person_dn(&format!("p{round}"))), SUCCESS);
        wait_until_same(first, second);
        resume(&mut node);
        for slapd in &slapds {
            slapd.admin().add_all(&[person(&format!("live{round}-{}", slapd.id()))]);
        }
        wait_until_same(first, second);
        wait_until_same(followed, &node);
        let link = wait_for_link(&node, |_| true);
        assert!(link["received"].as_u64() < Some(20), "{link}");
    }
}
