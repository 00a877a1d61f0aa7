//! The same seeded requests go to dirmesh and to slapd, and must get the same results and entries.
//!
//! `DIFFERENTIAL_SEEDS=100..200` tries other seeds.

mod generator;
mod known;
mod operation;

use std::env;
use std::ops::Range;

use dirmesh_tests::code::{ATTRIBUTE_OR_VALUE_EXISTS, SUCCESS};
use dirmesh_tests::{Authority, Client, Node, PEOPLE, SUFFIX, Scope, Server, entry};

use generator::Generator;
use operation::Operation;

const STEPS: usize = 600;

#[test]
fn random_requests_get_the_answers_that_slapd_gives() {
    let differences: Vec<String> = seeds().flat_map(play).collect();
    assert!(differences.is_empty(), "{} differences:\n\n{}", differences.len(), differences.join("\n\n"));
}

#[test]
fn a_move_that_respells_the_rdn_keeps_the_old_value_unless_told_to_delete_it() {
    let (_node, mut admin) = start(Server::under_test());
    admin.add_all(&[entry::unit("sales", SUFFIX)]);
    let moved = admin.ldap().modifydn(&format!("ou=sales,{SUFFIX}"), "ou=Sales", false, Some(PEOPLE));
    moved.unwrap().success().unwrap();
    let sales = admin.read(&format!("ou=sales,{PEOPLE}"), &[]);
    assert_eq!((&sales.dn, sales.value("ou")), (&format!("ou=Sales,{PEOPLE}"), "sales"));

    assert_eq!(admin.rename(&sales.dn, "ou=SALES", None), SUCCESS);
    assert_eq!(admin.read(&sales.dn, &[]).value("ou"), "SALES");
}

#[test]
fn an_add_that_gives_an_attribute_under_two_names_is_refused() {
    let (_node, mut admin) = start(Server::under_test());
    assert_eq!(admin.add(&entry::person("ada").with("commonName", "Ada")), ATTRIBUTE_OR_VALUE_EXISTS);
}

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("DIFFERENTIAL_SEEDS") else { return 0..8 };
    let (first, end) = text.split_once("..").expect("DIFFERENTIAL_SEEDS is a range, such as 100..200");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Goes on after a difference for as long as the two directories are the same.
fn play(seed: u64) -> Vec<String> {
    let ((_dirmesh, mut ours), (_slapd, mut theirs)) = (start(Server::under_test()), start(Server::Slapd));
    let (mut generator, mut differences) = (Generator::new(seed), Vec::new());
    let filter = "(objectClass=*)".to_owned();
    let dump = Operation::Search { base: SUFFIX.to_owned(), scope: Scope::Subtree, filter, attributes: &[] };
    generator.entries = entry::base();
    let (mut writes, mut finds) = (0, 0);

    for step in 0..STEPS {
        let operation = generator.operation();
        let (our_answer, their_answer) = (operation.send(&mut ours), operation.send(&mut theirs));
        // slapd 2.5 fails a rare, valid rename with "DN index add failed", and is then no model for what follows.
        if their_answer.outcome.message == "DN index add failed" && our_answer.outcome == SUCCESS {
            eprintln!("seed {seed} ends at step {step}, where slapd failed {operation:?}");
            break;
        }
        let mut note = |what| differences.push(format!("seed {seed}, step {step}: {operation:?}\n{what}"));
        if let Some(difference) = our_answer.difference(&their_answer)
            && !known::explains(&operation, &generator.entries, &our_answer.outcome, &their_answer.outcome)
        {
            note(difference);
        }
        if matches!(operation, Operation::Search { .. } | Operation::Compare { .. }) {
            finds += usize::from(!their_answer.entries.is_empty());
            continue;
        }
        writes += usize::from(their_answer.outcome == SUCCESS);
        let directory = dump.send(&mut theirs);
        if let Some(difference) = dump.send(&mut ours).difference(&directory) {
            note(format!("left different directories\n{difference}"));
            return differences;
        }
        generator.entries = directory.entries;
    }
    assert!(writes.min(finds) > STEPS / 20, "seed {seed} proves little: {writes} writes and {finds} finds");
    differences
}

fn start(server: Server) -> (Node, Client) {
    let mut node = Node::new(server, 1, &Authority::generate(), &env::temp_dir());
    node.start();
    let mut admin = node.admin();
    admin.add_all(&entry::base());
    (node, admin)
}
