//! Several nodes, a proxy on every link between them, and one ledger. Nodes go by their server ids, from 1.

use std::collections::BTreeMap;
use std::env;
use std::ops::{Index, IndexMut};

use crate::{Authority, Entry, Ledger, Load, Node, Proxy, Server, Writer, entry, wait_for};

pub struct Cluster {
    nodes: Vec<Node>,
    /// By consumer and provider.
    links: BTreeMap<(usize, usize), Proxy>,
    ledger: Ledger,
}

#[derive(Clone, Copy, Debug)]
pub enum Topology {
    Mesh,
    /// Each node knows only those whose ids are next to its own.
    Chain,
}

impl Cluster {
    #[track_caller]
    pub fn mesh(size: usize) -> Self {
        Self::running(size, Topology::Mesh)
    }

    /// Every node holds [`entry::base`], and every link is live.
    #[track_caller]
    pub fn running(size: usize, topology: Topology) -> Self {
        let mut cluster = Self::stopped(size, topology);
        cluster.start_all();
        cluster.at(1).add_all(&entry::base());
        cluster.settle();
        cluster.wait_until_linked();
        cluster
    }

    /// Empty nodes.
    pub fn stopped(size: usize, topology: Topology) -> Self {
        let authority = Authority::generate();
        let node = |id| Node::new(Server::under_test(), id, &authority, &env::temp_dir());
        let mut cluster = Self { nodes: (1..=size).map(node).collect(), links: [].into(), ledger: Ledger::default() };
        for consumer in 1..=size {
            let knows = |provider: &usize| match topology {
                Topology::Mesh => *provider != consumer,
                Topology::Chain => provider.abs_diff(consumer) == 1,
            };
            for provider in (1..=size).filter(knows) {
                let proxy = Proxy::to(cluster[provider].tls_address());
                cluster[consumer].configure(|settings| settings.peers.push(format!("ldaps://{}", proxy.address())));
                cluster.links.insert((consumer, provider), proxy);
            }
        }
        cluster
    }

    pub fn ids(&self) -> Vec<usize> {
        self.nodes.iter().map(Node::id).collect()
    }

    /// Starts all the stopped nodes at the same moment.
    #[track_caller]
    pub fn start_all(&mut self) {
        self.nodes.iter_mut().filter(|node| !node.is_started()).for_each(Node::spawn);
        self.nodes.iter_mut().for_each(Node::wait_until_serving);
    }

    #[track_caller]
    pub fn at(&self, id: usize) -> Writer {
        Writer { client: self[id].admin(), ledger: self.ledger.clone() }
    }

    #[track_caller]
    pub fn import(&self, id: usize, entries: &[Entry]) {
        self[id].import(entries);
        self.ledger.expect(entries);
    }

    /// Starts a writing client for each id. An id may be given more than once.
    pub fn load(&self, ids: &[usize]) -> Load {
        Load::start(ids.iter().map(|&id| (id, self[id].url())).collect(), &self.ledger)
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }
}

/// The network.
impl Cluster {
    /// The link that `consumer` dials, to pull from `provider`.
    pub fn link(&self, consumer: usize, provider: usize) -> &Proxy {
        &self.links[&(consumer, provider)]
    }

    /// Applies `fault`, such as [`Proxy::cut`] or [`Proxy::stall`], to every link that leaves one of the `sides`.
    pub fn split(&self, sides: &[&[usize]], fault: impl Fn(&Proxy)) {
        let side_of = |id| sides.iter().position(|side| side.contains(id));
        for ((consumer, provider), link) in &self.links {
            if side_of(consumer) != side_of(provider) {
                fault(link);
            }
        }
    }

    pub fn isolate(&self, id: usize, fault: impl Fn(&Proxy)) {
        self.split(&[&[id]], fault);
    }

    pub fn heal(&self) {
        self.links.values().for_each(Proxy::heal);
    }
}

/// Waiting for agreement.
impl Cluster {
    /// Fails unless every started node comes to show the ledger's directory, with the same entryUUIDs and digest.
    #[track_caller]
    pub fn settle(&mut self) {
        wait_for("every node shows every acknowledged write", || {
            self.assert_alive();
            self.agreed_directory(|_| true).and_then(|_| self.verify_digests())
        });
    }

    #[track_caller]
    pub fn assert_alive(&mut self) {
        self.nodes.iter_mut().filter(|node| node.is_started()).for_each(Node::assert_alive);
    }

    /// Fails unless every node comes to report all its peers as live.
    #[track_caller]
    pub fn wait_until_linked(&self) {
        for node in self.reporting() {
            wait_for(&format!("all links of node {} are live", node.id()), || {
                let peers = node.status().peers;
                let expected = self.links.keys().filter(|(consumer, _)| *consumer == node.id()).count();
                let live = peers.iter().filter(|peer| peer.state == "live").count();
                if live == expected { Ok(()) } else { Err(format!("{peers:#?}")) }
            });
        }
    }

    /// The directory, if every started node shows the same one, and the ledger allows the part that it `knows`.
    pub fn agreed_directory(&self, knows: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>, String> {
        let mut first = None;
        for node in self.nodes.iter().filter(|node| node.is_started()) {
            let id = node.id();
            let directory = node.admin().directory().map_err(|error| format!("node {id}: {error}"))?;
            let faults =
                self.ledger.faults(&directory.iter().filter(|entry| knows(entry)).cloned().collect::<Vec<_>>());
            if !faults.is_empty() {
                let some = faults[..faults.len().min(25)].join("\n");
                return Err(format!("node {id} departs from the ledger in {} ways:\n{some}", faults.len()));
            }
            let (first_id, expected) = first.get_or_insert_with(|| (id, directory.clone()));
            if directory != *expected {
                let odd = directory.iter().zip(&*expected).find(|(ours, theirs)| ours != theirs);
                return Err(format!("nodes {id} and {first_id} differ: {odd:#?}"));
            }
        }
        Ok(first.map(|(_, directory)| directory).unwrap_or_default())
    }

    fn verify_digests(&self) -> Result<(), String> {
        let digests: Vec<_> = self.reporting().map(|node| (node.id(), node.status().digest)).collect();
        let agree = digests.windows(2).all(|pair| pair[0].1 == pair[1].1);
        if agree { Ok(()) } else { Err(format!("the digests differ: {digests:?}")) }
    }

    /// The started nodes that have a `status` command.
    fn reporting(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_started() && node.server() == Server::Dirmesh)
    }
}

impl Index<usize> for Cluster {
    type Output = Node;

    fn index(&self, id: usize) -> &Node {
        &self.nodes[id - 1]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, id: usize) -> &mut Node {
        &mut self.nodes[id - 1]
    }
}
