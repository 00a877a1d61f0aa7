//! A history as data. Any part of a story's events is a story too, which is what lets it shrink.

use std::fmt;

use super::{Op, Saboteur};

/// Starts with the suffix entry on node 0, and every other node empty.
#[derive(Clone, Debug)]
pub struct Story {
    /// Decides UUIDs and delays.
    pub seed: u64,
    pub nodes: usize,
    pub topology: Topology,
    pub max_latency_millis: u64,
    /// How many messages a provider's socket takes before it has to wait.
    pub window: usize,
    /// Also checks each write against a single server, and each commit against the store's own oracle.
    pub thorough: bool,
    pub saboteur: Option<Saboteur>,
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Topology {
    Mesh,
    Chain,
    Ring,
    Star,
    /// This many nodes form a mesh, and each other node is joined to two of them.
    Hubs(usize),
}

#[derive(Clone, Debug)]
pub enum Event {
    Write(usize, Op),
    /// A write that waits for the next sync, and so is not acknowledged if a crash comes first.
    Submit(usize, Op),
    /// In milliseconds.
    Wait(u64),
    /// Waits until every node has everything, if the network is whole.
    Settle,
    Cut(usize, usize),
    Isolate(usize),
    /// Cuts the nodes below this number from the rest.
    Split(usize),
    /// The first node cannot dial the second, though the second can dial it.
    OneWay(usize, usize),
    /// Whatever the first node sends to the second is held up, with no error.
    Stall(usize, usize),
    /// Each connection that the node dials breaks after this many messages.
    Flaky(usize, u32),
    /// What the node is sent arrives twice.
    Stutter(usize),
    Mend,
    /// The messages and the end of the node's old connections arrive again.
    Replay(usize),
    Crash(usize),
    /// Sets the node's wall clock this many days from the true time.
    Clock(usize, i64),
    Backup(usize),
    Restore(usize),
    /// The second node starts from a copy of the first one's disk.
    CopyDisk(usize, usize),
    /// The same, and it takes the first one's server id too.
    Clone(usize, usize),
    Wipe(usize),
    Retire(usize),
}

impl Story {
    pub fn new(nodes: usize, topology: Topology, events: Vec<Event>) -> Self {
        Self { seed: 0, nodes, topology, max_latency_millis: 10, window: 4, thorough: true, saboteur: None, events }
    }
}

impl Topology {
    pub(super) fn joins(self, a: usize, b: usize, nodes: usize) -> bool {
        a != b
            && match self {
                Self::Mesh => true,
                Self::Chain => a.abs_diff(b) == 1,
                Self::Ring => a.abs_diff(b) == 1 || a.abs_diff(b) == nodes - 1,
                Self::Star => a == 0 || b == 0,
                Self::Hubs(hubs) => {
                    let (hub, other) = (a.min(b), a.max(b));
                    other < hubs || hub == other % hubs || hub == (other + 1) % hubs
                }
            }
    }
}

impl Event {
    pub(super) fn nodes_mut(&mut self) -> Vec<&mut usize> {
        use Event::*;
        match self {
            Wait(_) | Settle | Mend => Vec::new(),
            Write(a, _) | Submit(a, _) | Flaky(a, _) | Clock(a, _) => vec![a],
            Isolate(a) | Split(a) | Stutter(a) | Replay(a) | Crash(a) => vec![a],
            Backup(a) | Restore(a) | Wipe(a) | Retire(a) => vec![a],
            Cut(a, b) | OneWay(a, b) | Stall(a, b) | CopyDisk(a, b) | Clone(a, b) => vec![a, b],
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(node, _) => write!(f, "A client of node {node}"),
            Self::Submit(node, _) => write!(f, "Not waiting for the result, a client of node {node}"),
            Self::Wait(millis) => write!(f, "{millis} ms pass."),
            Self::Settle => write!(f, "The nodes are given time to catch up."),
            Self::Cut(a, b) => write!(f, "Node {a} is cut from node {b}."),
            Self::Isolate(node) => write!(f, "Node {node} is cut from all others."),
            Self::Split(at) => write!(f, "The nodes below {at} are cut from the rest."),
            Self::OneWay(a, b) => write!(f, "Node {a} can no longer dial node {b}."),
            Self::Stall(a, b) => write!(f, "What node {a} sends to node {b} is held up."),
            Self::Flaky(node, count) => write!(f, "Node {node}'s connections now break after {count} messages."),
            Self::Stutter(node) => write!(f, "Messages to node {node} now arrive twice."),
            Self::Mend => write!(f, "The network is mended."),
            Self::Replay(node) => write!(f, "Node {node}'s old connections are replayed to it."),
            Self::Crash(node) => write!(f, "Node {node} crashes and restarts."),
            Self::Clock(node, days) => write!(f, "Node {node}'s clock is set {days:+} days from the true time."),
            Self::Backup(node) => write!(f, "Node {node} is backed up."),
            Self::Restore(node) => write!(f, "Node {node} is restored from its backup."),
            Self::CopyDisk(a, b) => write!(f, "Node {b} restarts on a copy of node {a}'s disk."),
            Self::Clone(a, b) => write!(f, "Node {b} becomes a clone of node {a}, server id and all."),
            Self::Wipe(node) => write!(f, "Node {node} restarts with an empty disk."),
            Self::Retire(node) => write!(f, "Node {node} dies and never returns."),
        }
    }
}
