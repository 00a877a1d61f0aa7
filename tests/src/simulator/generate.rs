//! From a seed to a story.
//!
//! Each story draws its own mix of operations and faults. With everything in every story, the faults that need many
//! events of one kind, such as cycles, would hardly occur.

use fastrand::Rng;

use super::{Attr, Edit, Event, Op, Settlement, Story, TOP, Topology, Value};

const NAMES: [char; 6] = ['a', 'b', 'g', 'c', 'h', 'd'];

impl Story {
    pub fn from_seed(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let nodes = match rng.u32(..10_000) {
            0..3 => rng.usize(13..=100),
            3..100 => rng.usize(6..=12),
            100..700 => 5,
            700..2_000 => 4,
            2_000..6_500 => 3,
            _ => 2,
        };
        // A mesh costs the square of its size.
        let first = usize::from(nodes > 12 && rng.u8(..10) > 0);
        let topology = [Topology::Mesh, Topology::Chain, Topology::Ring, Topology::Star][rng.usize(first..4)];
        let (max_latency_millis, window) = ([1, 10, 10, 60, 250][rng.usize(..5)], [1, 2, 8][rng.usize(..3)]);
        let thorough = nodes <= 12 && rng.u8(..4) == 0;
        let events = Author::new(rng, nodes).events();
        Self { seed, nodes, topology, max_latency_millis, window, thorough, saboteur: None, events }
    }
}

struct Author {
    rng: Rng,
    nodes: usize,
    names: &'static [char],
    attrs: Vec<Attr>,
    ops: [u32; 11],
    faults: [u32; 17],
}

impl Author {
    fn new(mut rng: Rng, nodes: usize) -> Self {
        let mut ops = [4, 3, 1, 3, 4, 5, 4, 2, 1, 1, 1].map(|weight| weight * [0, 1, 1, 3][rng.usize(..4)]);
        let mut faults = [2, 3, 2, 2, 2, 2, 1, 3, 1, 2, 2, 2, 3, 1, 1, 1, 1].map(|weight| weight * rng.u32(..3));
        // Only where no disk forgets can a repair by digest be held against the links.
        if rng.u8(..5) < 3 {
            faults[11..16].fill(0);
        }
        let mut attrs = vec![Attr::Description, Attr::DisplayName, Attr::Password, Attr::Counter, Attr::Cn];
        rng.shuffle(&mut attrs);
        attrs.truncate(rng.usize(1..=3));
        // A cycle takes two moves that match, and a third to undo it.
        if rng.u8(..6) == 0 {
            ops[4] = 60;
        }
        ops[0] += 1;
        faults[1] += 1;
        Self { names: &NAMES[..rng.usize(3..=NAMES.len())], rng, nodes, attrs, ops, faults }
    }

    /// Up to three acts. The nodes meet between them, so that later writes fall on twins, glue and cycles.
    fn events(mut self) -> Vec<Event> {
        let mut events = Vec::new();
        let latecomer = (self.nodes > 2 && self.rng.u8(..6) == 0).then_some(self.nodes - 1);
        events.extend(latecomer.map(Event::Isolate));
        for (at, &name) in self.names.iter().enumerate().take(self.rng.usize(2..=5)) {
            let under = if at > 0 && self.rng.u8(..4) == 0 { self.names[self.rng.usize(..at)] } else { TOP };
            events.push(Event::Write(0, self.add(name, under)));
        }
        match latecomer {
            Some(_) => events.push(Event::Wait(900)),
            // The faults strike during the first copies.
            None if self.rng.u8(..10) == 0 => {}
            None => events.push(Event::Settle),
        }
        if self.faults[12] > 0 {
            events.push(Event::Backup(self.node()));
        }
        if let Some(node) = latecomer {
            // Its first copy comes in pieces, from providers that differ.
            events.push(Event::Cut(0, 1));
            events.extend((0..4).map(|_| Event::Write(self.rng.usize(..2), self.op())));
            events.extend([Event::Mend, Event::Cut(0, 1), Event::Flaky(node, 3), Event::Wait(2_000)]);
        }
        for act in 0..[1, 2, 2, 3][self.rng.usize(..4)] {
            if act > 0 {
                events.extend([Event::Mend, Event::Settle]);
            }
            self.act(&mut events);
        }
        events
    }

    fn act(&mut self, events: &mut Vec<Event>) {
        if self.rng.u8(..3) > 0 {
            events.push(Event::Split(self.rng.usize(1..self.nodes)));
        }
        let most = if self.rng.u8(..30) == 0 { 80 } else { 18 };
        for _ in 0..self.rng.usize(4..most) {
            let event = match self.rng.u8(..20) {
                0..11 => Event::Write(self.node(), self.op()),
                11 => Event::Submit(self.node(), self.op()),
                12..14 => Event::Wait(self.rng.u64(1..40)),
                14 => Event::Wait(self.rng.u64(40..1_000)),
                15 => Event::Wait(self.rng.u64(500..4_000)),
                _ => self.fault(events),
            };
            events.push(event);
        }
    }

    fn fault(&mut self, earlier: &[Event]) -> Event {
        let a = self.node();
        let b = (a + self.rng.usize(1..self.nodes)) % self.nodes;
        let backed_up =
            || earlier.iter().rev().find_map(|e| if let Event::Backup(node) = e { Some(*node) } else { None });
        match pick(&mut self.rng, &self.faults) {
            0 => Event::Cut(a, b),
            1 => Event::Isolate(a),
            2 => Event::Split(a.max(b)),
            3 => Event::OneWay(a, b),
            4 => Event::Stall(a, b),
            5 => Event::Flaky(a, self.rng.u32(1..8)),
            6 => Event::Stutter(a),
            7 => Event::Mend,
            8 => Event::Replay(a),
            9 => Event::Crash(a),
            10 => Event::Clock(a, [365, -2, 0][self.rng.usize(..3)]),
            11 => Event::Backup(a),
            12 => Event::Restore(backed_up().unwrap_or(a)),
            13 => Event::CopyDisk(a, b),
            14 => Event::Clone(a, b),
            15 => Event::Wipe(a),
            _ => Event::Retire(a),
        }
    }

    fn op(&mut self) -> Op {
        let (name, other, place) = (self.name(), self.name(), self.place());
        let place = if place == name { self.place() } else { place };
        match pick(&mut self.rng, &self.ops) {
            0 if self.rng.u8(..12) == 0 => Op::AddSuffix,
            0 => self.add(name, place),
            1 => Op::Delete(name),
            2 if self.rng.u8(..20) == 0 => Op::DeleteSubtree(TOP),
            2 => Op::DeleteSubtree(name),
            3 => Op::Rename { name, to: other, under: self.rng.bool().then_some(place), keep_old: self.rng.bool() },
            4 => Op::Move(name, place),
            5 if self.rng.u8(..100) == 0 => Op::Inflate(name),
            5 => Op::Modify(name, (0..1 + self.rng.u8(..4) / 3).map(|_| self.edit()).collect()),
            6 => {
                let group = if self.rng.bool() { 'g' } else { name };
                let values = vec![self.member()];
                Op::Modify(group, vec![self.edit_of(Attr::Member, values)])
            }
            7 => Op::Undelete(name, (self.rng.u8(..3) == 0).then_some(other)),
            8 => Op::Purge(name),
            9 => Op::Resolve(
                name,
                [Settlement::Dismiss, Settlement::Merge, Settlement::Rename(other)][self.rng.usize(..3)],
            ),
            _ => Op::AgeBin,
        }
    }

    fn add(&mut self, name: char, under: char) -> Op {
        let count = if name >= 'g' { self.rng.u8(1..3) } else { 0 };
        Op::Add { name, under, members: (0..count).map(|_| self.member()).collect() }
    }

    fn edit(&mut self) -> Edit {
        let attr = self.attrs[self.rng.usize(..self.attrs.len())];
        let value = match attr {
            Attr::Counter if self.rng.u8(..3) == 0 => return Edit::Increment,
            Attr::Cn => Value::Text(self.name()),
            _ => Value::Text(self.rng.char('1'..='2')),
        };
        self.edit_of(attr, vec![value])
    }

    fn edit_of(&mut self, attr: Attr, values: Vec<Value>) -> Edit {
        match self.rng.u8(..10) {
            0..4 => Edit::Add(attr, values),
            4..6 => Edit::Delete(attr, values),
            6 => Edit::Delete(attr, Vec::new()),
            _ => Edit::Replace(attr, values),
        }
    }

    fn member(&mut self) -> Value {
        if self.rng.u8(..3) == 0 { Value::Below(self.name(), self.place()) } else { Value::Entry(self.name()) }
    }

    fn node(&mut self) -> usize {
        self.rng.usize(..self.nodes)
    }

    fn name(&mut self) -> char {
        self.names[self.rng.usize(..self.names.len())]
    }

    fn place(&mut self) -> char {
        if self.rng.u8(..3) == 0 { TOP } else { self.name() }
    }
}

fn pick(rng: &mut Rng, weights: &[u32]) -> usize {
    let (drawn, mut sum) = (rng.u32(..weights.iter().sum::<u32>()), 0);
    let passes = |weight: &u32| {
        sum += weight;
        drawn < sum
    };
    weights.iter().position(passes).expect("the draw is below the sum")
}
