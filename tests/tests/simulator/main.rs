//! The real stores and links on virtual time. `tests/simulate` plays any number of seeds.

mod links;
mod outcomes;
mod sabotage;
mod seeds;

use dirmesh_tests::simulator::{Attr, Edit, Event, Op, Story, TOP, Value, World, report};

fn add(node: usize, name: char) -> Event {
    add_below(node, name, TOP)
}

fn add_below(node: usize, name: char, under: char) -> Event {
    Event::Write(node, Op::Add { name, under, members: Vec::new() })
}

fn replace(node: usize, name: char, attr: Attr, value: char) -> Event {
    Event::Write(node, Op::Modify(name, vec![Edit::Replace(attr, vec![Value::Text(value)])]))
}

/// Unlike a generated story, a written one must have none of its events refused.
fn play(world: &mut World<'_>, events: impl IntoIterator<Item = Event>) {
    for event in events {
        assert_eq!(world.play(&event), Ok(None), "{event:?}");
    }
}

/// The cluster after the story, with the network as the story left it.
fn told(story: &Story) -> World<'_> {
    let mut world = World::new(story).expect("a cluster starts");
    play(&mut world, story.events.clone());
    world
}

fn healed(story: &Story) -> World<'_> {
    let mut world = told(story);
    assert!(world.heal().is_ok(), "{}", report(story));
    world
}

fn shown(world: &World<'_>, node: usize, attr: Attr) -> Vec<(String, Vec<String>)> {
    world.values(node, attr).expect("the node can be read")
}

fn names(world: &World<'_>, node: usize) -> Vec<String> {
    shown(world, node, Attr::Cn).into_iter().map(|(dn, _)| dn).collect()
}
