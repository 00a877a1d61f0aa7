//! The commands for conflicts, the recycle bin and checking the store.

use std::process::Command;

use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::{base, group, person, person_dn, unit};
use dirmesh_tests::{Cluster, Node, Proxy, SUFFIX, run, wait_until};
use serde_json::Value;

fn conflicts(node: &Node) -> Vec<Value> {
    serde_json::from_str(&node.run("conflicts", &["--json"]).success()).unwrap()
}

fn converge(cluster: &Cluster) {
    cluster.heal();
    wait_until("the digests agree", || cluster[1].status().digest == cluster[2].status().digest);
}

/// Runs the listed command that has `word` in it, as an admin who pastes it into a shell would.
fn paste(node: &Node, word: &str) -> String {
    let listing = node.run("conflicts", &[]).success();
    let line = listing.lines().map(str::trim).find(|line| line.starts_with("dirmesh ") && line.contains(word));
    let script = line.unwrap_or_else(|| panic!("no {word} in:\n{listing}")).replacen("dirmesh", "\"$0\"", 1);
    run(Command::new("sh").args(["-c", &script]).arg(node.server().binary())).success()
}

fn with_twins(uid: &str) -> Cluster {
    let cluster = Cluster::mesh(2);
    cluster.isolate(2, Proxy::cut);
    for id in [1, 2] {
        cluster[id].admin().add_all(&[person(uid).with("mail", format!("from{id}@example.com"))]);
    }
    converge(&cluster);
    cluster
}

#[test]
fn a_twin_is_told_alike_on_both_nodes_and_merged_by_the_printed_command() {
    let (cluster, ada) = (with_twins("ada"), person_dn("ada"));
    let listed = conflicts(&cluster[1]);
    assert_eq!((listed.len(), &listed[0]["kind"], &listed[0]["dn"]), (1, &"twin".into(), &ada.as_str().into()));
    assert_eq!(listed[0]["writes"], conflicts(&cluster[2])[0]["writes"]);
    assert_eq!(cluster[2].status().conflicts, 1);
    let words = cluster[1].run("conflicts", &[]).success();
    assert!(words.contains("The twin was added on server 2 at 2") && words.contains("differ in mail"), "{words}");

    paste(&cluster[2], "--merge");
    converge(&cluster);
    assert_eq!(cluster[1].admin().read(&ada, &["mail"]).values("mail").len(), 2);
    assert_eq!(cluster[1].run("conflicts", &[]).success(), "No conflicts.\n");
}

#[test]
fn a_name_with_quotes_and_control_characters_is_safe_to_print_and_to_paste() {
    let cluster = with_twins("o'neil $HOME \x1b[2J");
    assert!(!cluster[1].run("conflicts", &[]).success().contains('\x1b'));
    assert!(paste(&cluster[1], "--rename").contains("o'neil $HOME"));
    assert_eq!(cluster[1].admin().find("(mail=*)").dns().len(), 2);
}

#[test]
fn a_change_that_lost_to_a_delete_comes_back_with_the_entry() {
    let (cluster, ada) = (Cluster::mesh(2), person_dn("ada"));
    cluster[1].admin().add_all(&[person("ada")]);
    converge(&cluster);
    cluster.isolate(2, Proxy::cut);
    assert_eq!(cluster[1].admin().delete(&ada), SUCCESS);
    assert_eq!(cluster[2].admin().replace(&ada, "title", "Countess"), SUCCESS);
    converge(&cluster);
    assert_eq!(conflicts(&cluster[2])[0]["kind"], "deleted");

    paste(&cluster[1], "undelete");
    converge(&cluster);
    assert_eq!(cluster[2].admin().read(&ada, &["title"]).value("title"), "Countess");
}

#[test]
fn a_cycle_that_is_dismissed_on_a_stopped_node_is_gone_from_both() {
    let mut cluster = Cluster::mesh(2);
    let units = [unit("a", SUFFIX), unit("b", SUFFIX)];
    cluster[1].admin().add_all(&units);
    converge(&cluster);
    cluster.isolate(2, Proxy::cut);
    assert_eq!(cluster[1].admin().rename(&units[0].dn, "ou=a", Some(&units[1].dn)), SUCCESS);
    assert_eq!(cluster[2].admin().rename(&units[1].dn, "ou=b", Some(&units[0].dn)), SUCCESS);
    converge(&cluster);

    cluster[1].stop();
    assert_eq!(conflicts(&cluster[1])[0]["kind"], "cycle");
    paste(&cluster[1], "--dismiss");
    cluster[1].start();
    converge(&cluster);
    assert_eq!(cluster[2].status().conflicts, 0);
}

#[test]
fn undelete_by_dn_restores_memberships_and_needs_another_name_if_the_dn_is_taken() {
    let (node, ada) = (Node::single(), person_dn("ada"));
    let staff = group("staff", &[&ada]);
    node.admin().add_all(&[person("ada"), staff.clone()]);
    assert_eq!(node.admin().delete(&ada), SUCCESS);
    assert_eq!(conflicts(&node)[0]["kind"], "schema");
    node.admin().add_all(&[person("ada")]);

    assert!(node.run("undelete", &[&ada]).failure().contains("--rename"));
    node.run("undelete", &[&ada, "--rename", "uid=first"]).success();
    assert_eq!(node.admin().read(&staff.dn, &["member"]).value("member"), person_dn("first"));
    assert_eq!(node.status().conflicts, 0);
}

#[test]
fn purge_does_not_guess_between_entries_and_leaves_nothing_to_undelete_on_a_peer() {
    let (cluster, ada) = (Cluster::mesh(2), person_dn("ada"));
    for _ in 0..2 {
        cluster[1].admin().add_all(&[person("ada")]);
        assert_eq!(cluster[1].admin().delete(&ada), SUCCESS);
    }
    assert!(cluster[1].run("purge", &[&ada]).failure().contains("--all"));
    assert_eq!(cluster[1].run("purge", &[&ada, "--all"]).success().lines().count(), 2);
    converge(&cluster);
    assert!(cluster[2].run("undelete", &[&ada]).failure().contains("no entry at"));
}

#[test]
fn a_mistyped_order_is_refused_and_changes_nothing() {
    let node = Node::single();
    let (before, unknown) = (node.status().digest, "00000000-0000-4000-8000-000000000001");
    let live = node.admin().read(SUFFIX, &["entryUUID"]).value("entryUUID").to_owned();
    let orders: [(&str, &[&str], &str); 8] = [
        ("undelete", &["ada"], "neither a UUID nor a DN"),
        ("undelete", &[""], "no entry at"),
        ("undelete", &[&live], "not deleted"),
        ("purge", &[&live], "delete it first"),
        ("purge", &[unknown], "has this UUID"),
        ("resolve", &[&live], "--dismiss"),
        ("resolve", &[&live, "--merge"], "only a twin"),
        ("resolve", &[&live, "--rename", "="], "not an RDN"),
    ];
    for (command, arguments, expected) in orders {
        let error = node.run(command, arguments).failure();
        assert!(error.contains(expected), "{command} {arguments:?}: {error}");
    }
    assert_eq!(node.status().digest, before);
}

#[test]
fn check_passes_on_a_new_an_imported_a_running_and_a_killed_node() {
    let mut node = Node::stopped();
    node.run("check", &[]).success();
    node.import(&[base(), vec![person("ada"), group("staff", &[&person_dn("ada"), &person_dn("bob")])]].concat());
    node.run("check", &[]).success();
    node.start();
    node.admin().add_all(&[person("bob")]);
    assert!(node.run("check", &[]).success().contains("sound: 6 entries"));
    assert!(node.run("check", &["--repair"]).failure().contains("stop it first"));
    assert_eq!(node.admin().delete(&person_dn("ada")), SUCCESS);
    node.kill();
    assert!(node.run("check", &[]).success().contains("sound: 5 entries"));
    assert!(node.run("check", &["--repair"]).success().contains("needed no repair"));
}
