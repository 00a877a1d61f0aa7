//! Short stories, with what clients see at their end.

use dirmesh_tests::simulator::Event::*;
use dirmesh_tests::simulator::Topology::{Chain, Mesh};
use dirmesh_tests::simulator::{Attr, Op, Story};

use crate::{add, healed, names, replace, shown};

#[test]
fn its_10653_an_add_older_than_a_delete_in_the_same_refresh_arrives() {
    let story = Story::new(2, Mesh, vec![add(0, 'a'), Settle, Cut(0, 1), add(0, 'b'), Write(0, Op::Delete('a'))]);
    let world = healed(&story);
    assert_eq!(names(&world, 1), ["cn=b,o=x", "o=x"]);
    assert_eq!(world.figures.comparison_requests, 0);
}

#[test]
fn a_restored_node_that_writes_before_it_has_caught_up_loses_nothing() {
    let events = vec![Settle, Backup(1), add(1, 'a'), Settle, Cut(0, 1), Restore(1), add(1, 'b')];
    let story = Story::new(2, Mesh, events);
    let world = healed(&story);
    assert_eq!(names(&world, 1), ["cn=a,o=x", "cn=b,o=x", "o=x"]);
    assert_eq!(world.figures.repairs, 1);
}

#[test]
fn a_clone_and_its_original_both_keep_their_writes() {
    let story = Story::new(3, Chain, vec![Settle, Isolate(1), Clone(0, 2), add(0, 'a'), add(2, 'b')]);
    assert_eq!(names(&healed(&story), 1), ["cn=a,o=x", "cn=b,o=x", "o=x"]);
}

#[test]
fn an_old_backup_does_not_bring_back_a_purged_entry() {
    let purge = [Write(0, Op::Delete('a')), Write(0, Op::AgeBin), Settle, Restore(1)];
    let story = Story::new(2, Mesh, [&[add(0, 'a'), Settle, Backup(1)], &purge[..]].concat());
    assert_eq!(names(&healed(&story), 1), ["o=x"]);
}

#[test]
fn a_write_beats_what_its_node_had_seen_from_a_clock_a_year_ahead() {
    let [first, second] = [(0, '2'), (1, '3')].map(|(node, value)| replace(node, 'a', Attr::Description, value));
    let story = Story::new(2, Mesh, vec![add(0, 'a'), Clock(0, 365), Clock(1, -2), first, Settle, Crash(1), second]);
    assert_eq!(shown(&healed(&story), 0, Attr::Description)[0].1, ["3"]);
}

#[test]
fn the_writes_of_a_node_that_never_returns_spread_from_whoever_has_them() {
    let story = Story::new(3, Mesh, vec![Settle, Isolate(2), add(0, 'a'), Wait(100), Retire(0)]);
    assert_eq!(names(&healed(&story), 2), ["cn=a,o=x", "o=x"]);
}

#[test]
fn moves_that_form_a_cycle_are_broken_and_listed() {
    let moves = [Write(0, Op::Move('a', 'b')), Wait(1), Write(1, Op::Move('b', 'a'))];
    let story = Story::new(2, Mesh, [&[add(0, 'a'), add(0, 'b'), Settle, Cut(0, 1)], &moves[..]].concat());
    let world = healed(&story);
    assert_eq!(names(&world, 0), ["cn=a,cn=b,o=x", "cn=b,o=x", "o=x"]);
    assert_eq!(world.figures.conflicts, 1);
}
