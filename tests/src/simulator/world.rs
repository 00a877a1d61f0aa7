//! The cluster, its virtual time, and what each event does to it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::AddAssign;
use std::time::Duration;

use fastrand::Rng;
use replication::link::Holding;
use replication::link::Source;
use replication::{ServerId, Uuid};
use storage::Store;

use super::facts::Facts;
use super::ledger::Ledger;
use super::link::{Link, Scene, Weather};
use super::node::Node;
use super::{Broken, Event, Failure, Op, Saboteur, Story};

/// Far more than any sound link needs within one wait.
const MAX_RUNS_PER_LINK: usize = 50_000;

pub struct World<'s> {
    pub figures: Figures,
    pub(super) now: Duration,
    pub(super) nodes: Vec<Node>,
    pub(super) links: Vec<Link>,
    pub(super) ledger: Ledger,
    story: &'s Story,
    replays: bool,
    /// The links that each node is an end of.
    links_of: Vec<Vec<usize>>,
    /// Time jumps from one item to the next. An item is stale unless `wake_at` or its node's `sync_at` agrees with it.
    agenda: BinaryHeap<Reverse<(Duration, Due)>>,
    wake_at: Vec<Option<Duration>>,
    rng: Rng,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Due {
    Sync(usize),
    Link(usize),
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Figures {
    pub writes: u64,
    pub refusals: u64,
    pub connections: u64,
    /// Those that consumers received.
    pub messages: u64,
    /// Those that consumers sent.
    pub requests: u64,
    /// Of both, as framed for the wire.
    pub bytes: u64,
    /// Entries sent, by any kind of batch.
    pub changes: u64,
    pub comparison_requests: u64,
    pub replayed: u64,
    pub lost_disks: u64,
    /// Counted by a node after a restore, a clone or a wipe.
    pub repairs: u64,
    pub conflicts: u64,
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.writes += other.writes;
        self.refusals += other.refusals;
        self.connections += other.connections;
        self.messages += other.messages;
        self.requests += other.requests;
        self.bytes += other.bytes;
        self.changes += other.changes;
        self.comparison_requests += other.comparison_requests;
        self.replayed += other.replayed;
        self.lost_disks += other.lost_disks;
        self.repairs += other.repairs;
        self.conflicts += other.conflicts;
    }
}

impl<'s> World<'s> {
    /// The story's cluster, before any of its events.
    pub fn new(story: &'s Story) -> Result<Self, Failure> {
        let (mut rng, count) = (Rng::with_seed(story.seed), story.nodes);
        let node = |number| Node::new(number, Uuid::from_u128(rng.u128(..)), story.thorough);
        let nodes = (0..count).map(node).collect::<storage::Result<Vec<_>>>()?;
        let (mut links, mut links_of) = (Vec::new(), vec![Vec::new(); count]);
        for (a, b) in (0..count * count).map(|pair| (pair / count, pair % count)) {
            if story.topology.joins(a, b, count) {
                [a, b].into_iter().for_each(|end| links_of[end].push(links.len()));
                links.push(Link::new(&nodes[a], b, rng.u64(..)));
            }
        }
        let replays = story.events.iter().any(|event| matches!(event, Event::Replay(_)));
        let (figures, now, ledger, agenda) = Default::default();
        let wake_at = vec![None; links.len()];
        let mut world = Self { figures, now, nodes, links, ledger, story, replays, links_of, agenda, wake_at, rng };
        (0..world.links.len()).for_each(|link| world.wake(link, now));
        world.play(&Event::Write(0, Op::AddSuffix))?;
        Ok(world)
    }

    /// Returns why the event could not happen, if it could not.
    pub fn play(&mut self, event: &Event) -> Result<Option<String>, Failure> {
        use Event::*;
        let refuse = |weather: &mut Weather| weather.refused = true;
        match *event {
            Write(node, _)
            | Submit(node, _)
            | Crash(node)
            | Backup(node)
            | Restore(node)
            | Wipe(node)
            | Retire(node)
                if self.nodes[node].retired =>
            {
                return Ok(Some("the node is gone".into()));
            }
            Write(node, ref op) => return self.write(node, op, true),
            Submit(node, ref op) => return self.write(node, op, false),
            Wait(millis) => self.run_for(Duration::from_millis(millis))?,
            Settle if self.links.iter().all(|link| link.weather == Weather::default()) => self.settle()?,
            Settle => return Ok(Some("the network is not whole".into())),
            Cut(a, b) => self.change_weather(|ends| ends == [a, b] || ends == [b, a], refuse),
            Isolate(node) => self.change_weather(|ends| ends.contains(&node), refuse),
            Split(at) => self.change_weather(|[a, b]| (a < at) != (b < at), refuse),
            OneWay(a, b) => self.change_weather(|ends| ends == [a, b], refuse),
            Stall(a, b) => {
                self.change_weather(|ends| ends == [a, b], |weather| weather.requests_stalled = true);
                self.change_weather(|ends| ends == [b, a], |weather| weather.responses_stalled = true);
            }
            Flaky(node, count) => self.change_weather(|[a, _]| a == node, |weather| weather.breaks_after = Some(count)),
            Stutter(node) => self.change_weather(|[a, _]| a == node, |weather| weather.stutters = true),
            Mend => self.change_weather(|_| true, |weather| *weather = Weather::default()),
            Replay(node) => {
                for link in self.links_of[node].clone() {
                    if self.links[link].ends[0] == node {
                        self.with_link(link, Link::replay)?;
                    }
                }
            }
            Crash(node) => self.restart(node, self.copy_disk(node)?),
            Clock(node, days) => self.nodes[node].skew_days = days,
            Backup(node) => self.nodes[node].backup = Some(self.copy_disk(node)?),
            Restore(node) => {
                let Some(backup) = &self.nodes[node].backup else { return Ok(Some("there is no backup".into())) };
                return self.replace_disk(node, backup.fork(self.nodes[node].settings.clone())?, None);
            }
            CopyDisk(a, b) | Clone(a, b) if a == b || self.nodes[a].retired || self.nodes[b].retired => {
                return Ok(Some("that takes two nodes".into()));
            }
            CopyDisk(a, b) => {
                return self.replace_disk(b, self.nodes[a].store.fork(self.nodes[b].settings.clone())?, None);
            }
            Clone(a, b) => return self.replace_disk(b, self.copy_disk(a)?, Some(self.nodes[a].settings.server)),
            Wipe(node) => return self.replace_disk(node, Store::in_memory(self.nodes[node].settings.clone())?, None),
            Retire(node) => return self.retire(node),
        }
        Ok(None)
    }

    /// The event in words, with the DNs that it would touch now.
    pub(super) fn describe(&self, event: &Event) -> String {
        let (Event::Write(node, op) | Event::Submit(node, op)) = event else { return event.to_string() };
        match self.nodes[*node].store.snapshot().and_then(|snapshot| op.request(&snapshot)) {
            Ok(request) => format!("{event} {request}."),
            Err(_) => format!("{event} tries {op:?}."),
        }
    }

    fn write(&mut self, node: usize, op: &Op, waits: bool) -> Result<Option<String>, Failure> {
        let uuid = Uuid::from_u128(self.rng.u128(..));
        // Often no time passes, so that writes on different nodes tie on the clock.
        let pause = Duration::from_micros(self.rng.u64(..2) * 300);
        self.run_for(pause)?;
        let refusal = self.nodes[node].write(op, uuid, self.now)?;
        *if refusal.is_some() { &mut self.figures.refusals } else { &mut self.figures.writes } += 1;
        if refusal.is_none() && waits {
            self.sync(node)?;
        } else if refusal.is_none() {
            if self.story.saboteur == Some(Saboteur::AckBeforeSync) {
                self.ledger.acknowledge(std::mem::take(&mut self.nodes[node].unsynced));
            }
            self.sync_soon(node);
        }
        Ok(refusal)
    }

    fn change_weather(&mut self, picks: impl Fn([usize; 2]) -> bool, change: impl Fn(&mut Weather)) {
        for link in 0..self.links.len() {
            if picks(self.links[link].ends) {
                change(&mut self.links[link].weather);
                self.wake(link, self.now);
            }
        }
    }

    fn copy_disk(&self, node: usize) -> storage::Result<Store> {
        self.nodes[node].store.fork(self.nodes[node].settings.clone())
    }

    fn restart(&mut self, node: usize, store: Store) {
        self.nodes[node].restart(store, Uuid::from_u128(self.rng.u128(..)));
        for link in self.links_of[node].clone() {
            match self.links[link].ends {
                [local, _] if local == node => self.links[link].consumer_restarted(&self.nodes[node]),
                [local, _] => self.links[link].provider_died(&mut self.nodes[local], self.now),
            }
            self.wake(link, self.now);
        }
    }

    fn replace_disk(&mut self, node: usize, store: Store, server: Option<ServerId>) -> Result<Option<String>, Failure> {
        if store.snapshot()?.summary()?.holding != Holding::Whole && !self.is_whole_without(node)? {
            return Ok(Some("no whole copy would be left".into()));
        }
        let before = self.all_disks()?;
        self.nodes[node].settings.server = server.unwrap_or(self.nodes[node].settings.server);
        self.restart(node, store);
        self.ledger.forgetful = true;
        self.lose_disk(&before)
    }

    fn retire(&mut self, node: usize) -> Result<Option<String>, Failure> {
        if !self.is_whole_without(node)? || !self.is_connected_without(node) {
            return Ok(Some("the others could not do without it".into()));
        }
        let before = self.all_disks()?;
        self.restart(node, self.copy_disk(node)?);
        self.nodes[node].retired = true;
        self.lose_disk(&before)
    }

    fn lose_disk(&mut self, before: &Facts) -> Result<Option<String>, Failure> {
        self.figures.lost_disks += 1;
        self.ledger.lose_disk(before, &self.all_disks()?).map(|()| None)
    }

    pub(super) fn survivors(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| !node.retired)
    }

    fn all_disks(&self) -> storage::Result<Facts> {
        let disks = self.survivors().map(Node::facts).collect::<storage::Result<Vec<_>>>()?;
        Ok(disks.iter().flat_map(|facts| facts.iter().cloned()).collect())
    }

    /// Nodes that await a first copy wait for ever if no one has one to give, and that is as designed.
    fn is_whole_without(&self, node: usize) -> storage::Result<bool> {
        self.survivors().try_fold(false, |found, other| Ok(found || other.number != node && other.is_whole()?))
    }

    fn is_connected_without(&self, node: usize) -> bool {
        let mut unseen: Vec<usize> = self.survivors().map(|other| other.number).filter(|&at| at != node).collect();
        let mut pending = Vec::from_iter(unseen.pop());
        while let Some(at) = pending.pop() {
            pending.extend(unseen.extract_if(.., |other| self.story.topology.joins(at, *other, self.story.nodes)));
        }
        unseen.is_empty()
    }

    pub(super) fn run_for(&mut self, time: Duration) -> Result<(), Failure> {
        let end = self.now + time;
        for _ in 0..MAX_RUNS_PER_LINK * (self.links.len() + 1) {
            let Some(&Reverse((at, due))) = self.agenda.peek().filter(|next| next.0.0 <= end) else {
                self.now = end;
                return Ok(());
            };
            self.agenda.pop();
            self.now = at;
            match due {
                Due::Sync(node) if self.nodes[node].sync_at == Some(at) => self.sync(node)?,
                Due::Link(link) if self.wake_at[link] == Some(at) => self.run_link(link)?,
                _ => {}
            }
        }
        Err(Broken::Stuck.because("the links talk without pause".into()))
    }

    fn run_link(&mut self, link: usize) -> Result<(), Failure> {
        let local = self.links[link].ends[0];
        self.wake_at[link] = None;
        if !self.nodes[local].retired
            && let Some(next) = self.with_link(link, Link::run)?
        {
            self.wake(link, next.max(self.now));
        }
        // A batch stays written even if its connection has just ended.
        if self.links[link].take_wrote() {
            self.sync_soon(local);
        }
        Ok(())
    }

    fn with_link<T>(&mut self, link: usize, work: impl FnOnce(&mut Link, &mut Scene<'_>) -> T) -> T {
        let Self { now, story, replays, ledger, figures, .. } = self;
        let link = &mut self.links[link];
        let [local, remote] = self.nodes.get_disjoint_mut(link.ends).expect("a link joins two nodes");
        work(link, &mut Scene { now: *now, story, replays: *replays, local, remote, ledger, figures })
    }

    fn wake(&mut self, link: usize, at: Duration) {
        if self.wake_at[link].is_none_or(|planned| at < planned) {
            self.wake_at[link] = Some(at);
            self.agenda.push(Reverse((at, Due::Link(link))));
        }
    }

    fn sync_soon(&mut self, node: usize) {
        if self.nodes[node].sync_at.is_none() {
            let at = self.now + Duration::from_micros(self.rng.u64(100..8_000));
            self.nodes[node].sync_at = Some(at);
            self.agenda.push(Reverse((at, Due::Sync(node))));
        }
    }

    fn sync(&mut self, node: usize) -> Result<(), Failure> {
        self.nodes[node].sync(&mut self.ledger)?;
        for at in 0..self.links_of[node].len() {
            let link = self.links_of[node][at];
            if self.links[link].ends[1] == node || self.links[link].synced() {
                self.wake(link, self.now);
            }
        }
        Ok(())
    }
}
