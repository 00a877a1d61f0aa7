//! Cuts a failing story down to what it needs, and tells it.

use std::fmt::Write;

use super::{Event, Op, Story};

/// A story from which no event and no node can be taken, and which breaks the same promise.
pub fn shrink(story: &Story) -> Story {
    let Err(failure) = story.play() else { return story.clone() };
    let fails = |candidate: &Story| candidate.play().is_err_and(|other| other.broken == failure.broken);
    let mut shortest = story.clone();
    while let Some(shorter) = simpler(&shortest).find(fails) {
        shortest = shorter;
    }
    shortest
}

/// The story in plain words, with its end, and then as code for a named test.
pub fn report(story: &Story) -> String {
    let mut told = Vec::new();
    let end =
        story.play_telling(Some(&mut told)).map_or_else(|failure| format!("{failure}."), |_| "All is well.".into());
    let mut text = format!("{} nodes form a {:?}, and node 0 has the suffix entry.\n", story.nodes, story.topology);
    for (number, line) in (1..).zip(told) {
        let _ = writeln!(text, "{number:3}. {line}");
    }
    format!("{text}{end}\n\n{story:?}")
}

/// The boldest cuts come first.
fn simpler(story: &Story) -> impl Iterator<Item = Story> + use<> {
    let (count, mut all) = (story.events.len(), Vec::new());
    let edited = |edit: &dyn Fn(&mut Vec<Event>)| {
        let mut story = story.clone();
        edit(&mut story.events);
        story
    };
    all.extend((0..story.nodes).rev().filter(|_| story.nodes > 2).map(|node| without_node(story, node)));
    for length in [16, 4, 1] {
        let cut = |from: usize| edited(&|events| drop(events.drain(from..count.min(from + length))));
        all.extend((0..count).step_by(length).rev().map(cut));
    }
    for (at, event) in story.events.iter().enumerate() {
        let plainer = match event {
            Event::Submit(node, op) => Event::Write(*node, op.clone()),
            Event::Write(node, Op::Modify(name, edits)) if edits.len() > 1 => {
                Event::Write(*node, Op::Modify(*name, edits[1..].into()))
            }
            _ => continue,
        };
        all.push(edited(&|events| events[at] = plainer.clone()));
    }
    all.into_iter()
}

fn without_node(story: &Story, gone: usize) -> Story {
    let mut story = Story { nodes: story.nodes - 1, ..story.clone() };
    story.events.retain_mut(|event| {
        let nodes = event.nodes_mut();
        let stays = nodes.iter().all(|node| **node != gone);
        nodes.into_iter().filter(|node| **node > gone).for_each(|node| *node -= 1);
        stays
    });
    story
}
