//! What the links of a healthy cluster carry.

use super::{Attr, Broken, Edit, Event, Failure, Figures, Op, Story, TOP, Topology, Value, World};

const WRITES: usize = 10;
/// Far enough apart that no two writes share a message.
const MILLIS_APART: u64 = 100;
/// The time that is counted, with writes and without: whole heartbeats, and enough for the last write to spread.
const WINDOW_MILLIS: u64 = 2_000;

/// Over all links, in both directions, without TLS and keepalives.
#[derive(Debug)]
pub struct Traffic {
    /// Beyond what an idle cluster sends in the same time, as are the messages.
    pub bytes_per_write: f64,
    pub messages_per_write: f64,
    pub idle_bytes_per_second: f64,
}

/// Replaces one short value at one node after another. Every node has written before, so cookies are at full length.
pub fn traffic(nodes: usize, topology: Topology) -> Result<Traffic, Failure> {
    let replace = |node: usize, number: usize| {
        let letter = char::from_u32('一' as u32 + number as u32).expect("there are more CJK letters than server ids");
        Event::Write(node, Op::Modify('a', vec![Edit::Replace(Attr::Description, vec![Value::Text(letter)])]))
    };
    let story = Story { thorough: false, ..Story::new(nodes, topology, Vec::new()) };
    let mut world = World::new(&story)?;
    play(&mut world, [Event::Write(0, Op::Add { name: 'a', under: TOP, members: Vec::new() }), Event::Settle])?;
    play(&mut world, (0..nodes).map(|node| replace(node, node)))?;
    let start = play(&mut world, [Event::Settle, Event::Wait(WINDOW_MILLIS)])?;
    let idle = play(&mut world, [Event::Wait(WINDOW_MILLIS)])?;
    let write = |number| [replace(number * nodes / WRITES, nodes + number), Event::Wait(MILLIS_APART)];
    let rest = Event::Wait(WINDOW_MILLIS - WRITES as u64 * MILLIS_APART);
    let busy = play(&mut world, (0..WRITES).flat_map(write).chain([rest]))?;
    world.heal()?;

    let per_write = |count: fn(&Figures) -> u64| {
        ((count(&busy) - count(&idle)) as f64 - (count(&idle) - count(&start)) as f64) / WRITES as f64
    };
    Ok(Traffic {
        bytes_per_write: per_write(|figures| figures.bytes),
        messages_per_write: per_write(|figures| figures.messages + figures.requests),
        idle_bytes_per_second: (idle.bytes - start.bytes) as f64 * 1e3 / WINDOW_MILLIS as f64,
    })
}

/// Returns the figures so far.
fn play(world: &mut World<'_>, events: impl IntoIterator<Item = Event>) -> Result<Figures, Failure> {
    for event in events {
        if let Some(refusal) = world.play(&event)? {
            return Err(Broken::WrongWrite.because(format!("{event:?} was refused: {refusal}")));
        }
    }
    Ok(world.figures)
}
