//! What a person can type into the demo.

use std::process::Command;

use dirmesh_tests::entry::{person, person_dn};
use dirmesh_tests::{ADMIN, Client, Demo, Page, Server, run, wait_until};

#[test]
fn writes_on_both_sides_of_a_cut_meet_after_heal() {
    let mut demo = Demo::start();
    let search = demo.commands().remove(0);
    let password = search.split(' ').skip_while(|&word| word != "-w").nth(1).unwrap().trim_matches('\'');
    let plain = demo
        .commands()
        .into_iter()
        .filter_map(|line| line.split(' ').find(|it| it.starts_with("ldap://")).map(String::from));
    let mut sides: Vec<_> = plain.map(|url| Client::connect(&url).bound(ADMIN, password)).collect();
    let pages = demo.pages();
    let is_in_sync = |page: usize| Page::get(pages[page], "/").unwrap().body.contains("is in sync");
    assert!(pages.len() == 3 && (0..3).all(is_in_sync));

    demo.say("cut 1", "Node 1 is cut off");
    wait_until("node 1's page shows the cut", || !is_in_sync(0));
    sides[0].add_all(&[person("left")]);
    sides[1].add_all(&[person("right")]);
    assert!(demo.say("status", "node 3:").contains("cut off"));
    assert!(!sides[0].has(&person_dn("right")) && !sides[1].has(&person_dn("left")));

    assert!(!demo.say("heal", "node 3:").contains("cut off"));
    assert!(sides[0].has(&person_dn("right")) && sides[1].has(&person_dn("left")));
    demo.say("cut 4", "cut N");
}

#[test]
fn its10653_loses_no_write() {
    let output = run(Command::new(Server::Dirmesh.binary()).args(["demo", "--its10653"])).success();
    assert_eq!(output.matches("25 of node 1's 25 entries, 25 of node 2's 25, and the delete").count(), 3, "{output}");
    assert!(output.ends_with("No write was lost.\n"), "{output}");
}
