//! What the links promise about their own work.

use dirmesh_tests::simulator::Event::*;
use dirmesh_tests::simulator::Topology::{Chain, Mesh};
use dirmesh_tests::simulator::{Attr, Event, Op, Story};

use crate::{add, add_below, healed, names, play, replace, shown, told};

/// More than one read of the change index, and more than one of a first copy.
const MANY: usize = 26 * 21;

fn many_adds(node: usize) -> Vec<Event> {
    let parents = ('a'..='z').map(|name| add(node, name));
    // CJK letters have no case to fold, and there are enough of them.
    let children = ('a'..='z').flat_map(|under| ('一'..).take(20).map(move |name| add_below(node, name, under)));
    parents.chain(children).collect()
}

#[test]
fn an_old_epochs_events_change_nothing() {
    let story = Story::new(2, Mesh, vec![Settle, add(0, 'a'), Settle, Cut(0, 1), Wait(10), Mend, Settle, Replay(1)]);
    let mut world = told(&story);
    let connections = world.figures.connections;
    play(&mut world, [add(0, 'b'), Wait(100)]);
    assert!(world.figures.replayed >= 5);
    assert_eq!((names(&world, 1).len(), world.figures.connections), (3, connections));
}

#[test]
fn a_repeated_event_changes_nothing() {
    let writes = [add(0, 'a'), add(0, 'b'), add(0, 'c'), Wait(500), replace(0, 'a', Attr::Description, '2'), Wait(50)];
    let [once, twice] = [Mend, Stutter(1)].map(|first| {
        let story = Story::new(2, Mesh, [&[first], &writes[..], &[Write(0, Op::Delete('b')), Wait(3_000)]].concat());
        let world = told(&story);
        (shown(&world, 1, Attr::Description), world.figures)
    });
    assert_eq!((&twice.0, twice.0.len()), (&once.0, 3));
    assert!(twice.1.changes > once.1.changes);
    assert_eq!((twice.1.connections, twice.1.comparison_requests), (2, 0));
}

#[test]
fn a_checkpoint_never_advances_a_skipped_id() {
    // Node 2 skips node 0's writes at node 1, and does not know yet that its own link to node 0 is dead.
    let events = vec![Settle, Wait(2_000), Stall(0, 2), add(0, 'a'), Wait(50), add(1, 'b'), Wait(50)];
    let story = Story::new(3, Mesh, events);
    let mut world = told(&story);
    assert_eq!(names(&world, 2), ["cn=b,o=x", "o=x"]);

    // Skipping is only a delay: the write comes through node 1 before the dead link times out.
    play(&mut world, [Wait(2_100)]);
    assert_eq!(names(&world, 2), ["cn=a,o=x", "cn=b,o=x", "o=x"]);
    assert_eq!(world.heal(), Ok(()));
}

#[test]
fn a_healthy_mesh_sends_a_change_once_per_node() {
    let story = Story::new(5, Mesh, vec![Settle, Wait(1_500)]);
    let mut world = told(&story);
    let before = world.figures.changes;
    play(&mut world, ('a'..='j').zip(0..).flat_map(|(name, at)| [add(at % 5, name), Wait(130)]));
    assert_eq!(world.figures.changes - before, 10 * 4);
    assert_eq!(names(&world, 4).len(), 11);
}

#[test]
fn a_write_is_not_sent_back_to_the_node_that_took_it() {
    let story = Story::new(2, Mesh, vec![Settle, add(0, 'a'), Wait(100), add(1, 'b'), Wait(3_000)]);
    assert_eq!(told(&story).figures.changes, 3, "the suffix, and each entry once");
}

#[test]
fn a_restored_node_gets_its_own_writes_back_by_cookie() {
    let story = Story::new(2, Mesh, vec![Settle, Backup(1), add(1, 'a'), Settle, Restore(1)]);
    let world = healed(&story);
    assert_eq!((names(&world, 1).len(), world.figures.repairs), (2, 0));
}

#[test]
fn a_refresh_finishes_over_links_that_break_again_and_again() {
    let events = [vec![Settle, Cut(0, 1)], many_adds(0), vec![Mend, Flaky(1, 4), Wait(300_000)]].concat();
    let story = Story { thorough: false, ..Story::new(2, Mesh, events) };
    let mut world = told(&story);
    assert_eq!(names(&world, 1).len(), MANY + 1);
    assert!(world.figures.connections > 100);
    assert_eq!((world.figures.changes, world.heal()), (MANY as u64 + 1, Ok(())));
}

#[test]
fn a_first_copy_finishes_over_links_that_break_again_and_again() {
    let events = [vec![Cut(0, 1)], many_adds(0), vec![Mend, Flaky(1, 4), Wait(20_000)]].concat();
    let story = Story { thorough: false, ..Story::new(2, Mesh, events) };
    let mut world = told(&story);
    assert!(world.figures.changes > 0 && names(&world, 1).is_empty(), "a part of a copy is not shown");
    play(&mut world, [Crash(1), Wait(300_000)]);
    assert_eq!(names(&world, 1).len(), MANY + 1);
    assert_eq!(world.heal(), Ok(()));
}

#[test]
fn a_refresh_and_a_first_copy_span_many_reads_of_the_store() {
    let events = [vec![Cut(1, 2), Wait(1_000), Cut(0, 1)], many_adds(0)].concat();
    let story = Story { thorough: false, ..Story::new(3, Chain, events) };
    let mut world = told(&story);
    play(&mut world, [Mend, Cut(1, 2), Wait(2_000)]);
    assert_eq!((names(&world, 1).len(), world.heal()), (MANY + 1, Ok(())));
    assert_eq!(names(&world, 2).len(), MANY + 1);
}

#[test]
fn comparing_equal_nodes_costs_no_request() {
    let story = Story::new(3, Mesh, vec![add(0, 'a'), Settle, Wait(60_000), Crash(1)]);
    assert_eq!(healed(&story).figures.comparison_requests, 0);
}

#[test]
fn a_link_that_swallows_traffic_is_replaced() {
    let story = Story::new(2, Mesh, vec![Settle, Stall(0, 1), add(0, 'a'), Wait(3_500)]);
    let world = healed(&story);
    assert_eq!((world.figures.connections, names(&world, 1).len()), (4, 2));
}

#[test]
fn a_fact_overwritten_by_one_still_to_come_is_fetched_but_is_no_repair() {
    // Node 1 has the suffix and `a`. The add of `b` fills its socket, so it is never sent the first replace.
    let slow = [add(0, 'a'), Settle, Wait(1_500), Cut(1, 2), Stall(0, 1), Stall(3, 1), add(0, 'b'), Wait(1)];
    let [first, second] = [(0, '2'), (3, '3')].map(|(node, value)| replace(node, 'a', Attr::Description, value));
    let overwritten = [first, Wait(100), Isolate(2), second, Wait(100)];
    let compared = [Mend, Stall(3, 1), Cut(0, 2), Cut(2, 3), Wait(500)];
    let story = Story { window: 1, ..Story::new(4, Mesh, [&slow[..], &overwritten, &compared].concat()) };
    let mut world = told(&story);
    assert_eq!(shown(&world, 1, Attr::Description)[0].1, ["2"]);
    assert_eq!((world.heal(), world.figures.repairs), (Ok(()), 0));
    assert_eq!(shown(&world, 1, Attr::Description)[0].1, ["3"]);
}
