//! The demo's nodes, and the relays between them.

use std::fs::File;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use replication::link::PeerState;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::{SUFFIX, say};
use crate::commands::{CommandResult, init};
use crate::config::{Address, PeerUrl};
use crate::daemon::Daemon;
use crate::node::Node;
use crate::password;
use crate::setup::Setup;
use crate::status::Status;

const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
const NUMBERS: [u16; 3] = [1, 2, 3];
const PATIENCE: Duration = Duration::from_secs(60);

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) struct Cluster {
    pub(super) password: String,
    folder: PathBuf,
    nodes: Vec<Arc<Node>>,
    /// The numbers of the nodes that are cut off.
    cut: watch::Sender<Vec<u16>>,
    _relays: JoinSet<()>,
    /// Only the demo that has this tries the usual ports. Another could take one just as its node is about to.
    _claim: Option<UnixDatagram>,
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.nodes.iter().for_each(|node| node.stop());
    }
}

impl Cluster {
    pub(super) async fn start(folder: &Path) -> Result<Self> {
        let claim = SocketAddr::from_abstract_name("dirmesh-demo").and_then(|name| UnixDatagram::bind_addr(&name)).ok();
        let bind = |usual| bind(if claim.is_some() { usual } else { 0 });
        // Each port stays bound until its node starts, so that no other takes it.
        let mut sockets = NUMBERS
            .iter()
            .map(|number| Ok([bind(3890 + number)?, bind(6360 + number)?, bind(9390 + number)?]))
            .collect::<io::Result<Vec<_>>>()?;
        let port = |socket: &TcpListener| socket.local_addr().map(|address| address.port());
        let (cut, mut relays, mut plans) = (watch::Sender::default(), JoinSet::new(), Vec::new());
        for (from, [ldap, ldaps, _]) in NUMBERS.into_iter().zip(&sockets) {
            let mut peers = Vec::new();
            for (to, [_, target, _]) in NUMBERS.into_iter().zip(&sockets).filter(|&(to, _)| to != from) {
                let entrance = tokio::net::TcpListener::bind((HOST, 0)).await?;
                peers.push(PeerUrl(Address { host: HOST.to_string(), port: entrance.local_addr()?.port() }));
                relays.spawn(relay(entrance, port(target)?, [from, to], cut.subscribe()));
            }
            let (ldap_port, ldaps_port) = (port(ldap)?, port(ldaps)?);
            plans.push(init::Node {
                name: format!("node{from}"),
                host: HOST.to_string(),
                ldap_port,
                ldaps_port,
                peers: Some(peers),
            });
        }
        let password = password::generate()?;
        let plan =
            init::Cluster { suffix: SUFFIX.into(), admin_hash: password::hash(password.as_bytes())?, nodes: plans };

        let mut cluster =
            Self { password, folder: folder.into(), nodes: Vec::new(), cut, _relays: relays, _claim: claim };
        for (config, held) in plan.write(folder)?.iter().zip(sockets.drain(..)) {
            let [.., http] = &held;
            writeln!(File::options().append(true).open(config)?, "\n[http]\nlisten = \"{}\"", http.local_addr()?)?;
            let setup = Setup::load(config)?;
            drop(held);
            let daemon = Daemon::start(setup).await?;
            cluster.nodes.push(daemon.node.clone());
            tokio::spawn(daemon.run(std::future::pending));
        }
        Ok(cluster)
    }

    pub(super) fn node(&self, number: u16) -> &Node {
        &self.nodes[usize::from(number - 1)]
    }

    pub(super) fn url(&self, number: u16, scheme: &str) -> String {
        let urls = self.node(number).setup().config.listen.iter().map(ToString::to_string).collect::<Vec<_>>();
        urls.into_iter().find(|url| url.split(':').next() == Some(scheme)).unwrap_or_default()
    }

    pub(super) fn pages(&self) -> Vec<String> {
        let page = |node: &Arc<Node>| Some(format!("http://{}/", node.setup().config.http.as_ref()?.listen));
        self.nodes.iter().filter_map(page).collect()
    }

    pub(super) fn config(&self, number: u16) -> PathBuf {
        self.node(number).setup().config.file().into()
    }

    pub(super) fn ca(&self) -> PathBuf {
        self.folder.join(init::CA_CERTIFICATE_FILE)
    }

    pub(super) fn cut(&self, number: u16) {
        self.cut.send_modify(|cut| cut.push(number));
    }

    pub(super) async fn heal(&self) -> CommandResult {
        let began = Instant::now();
        self.settle().await?;
        say(&format!("Healed in {:.1} s.", began.elapsed().as_secs_f64()))?;
        self.describe()
    }

    /// Ends all cuts, and waits until every link is live and the digests agree.
    pub(super) async fn settle(&self) -> CommandResult {
        self.cut.send_modify(Vec::clear);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let all = self.statuses()?;
            if all
                .iter()
                .all(|one| one.digest == all[0].digest && one.peers.iter().all(|peer| peer.state == PeerState::Live))
            {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(format!("the nodes did not agree within {PATIENCE:?}; stop writing, and try again").into());
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    pub(super) fn describe(&self) -> CommandResult {
        self.statuses()?.iter().try_for_each(|Status { server_id, entries, digest, conflicts, .. }| {
            let cut = if self.cut.borrow().contains(server_id) { ", cut off" } else { "" };
            say(&format!("  node {server_id}: {entries} entries, digest {digest}, {conflicts} conflicts{cut}"))
        })
    }

    fn statuses(&self) -> storage::Result<Vec<Status>> {
        self.nodes.iter().map(|node| Status::of(node)).collect()
    }
}

/// The usual port, or any free one.
fn bind(usual: u16) -> io::Result<TcpListener> {
    TcpListener::bind((HOST, usual)).or_else(|_| TcpListener::bind((HOST, 0)))
}

/// Carries one node's connections to another, while neither is cut off.
async fn relay(entrance: tokio::net::TcpListener, target_port: u16, ends: [u16; 2], cut: watch::Receiver<Vec<u16>>) {
    while let Ok((mut inbound, _)) = entrance.accept().await {
        let mut cut = cut.clone();
        let carry = async move {
            let mut outbound = TcpStream::connect((HOST, target_port)).await?;
            inbound.set_nodelay(true)?;
            outbound.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut inbound, &mut outbound).await
        };
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = cut.wait_for(|cut| ends.iter().any(|end| cut.contains(end))) => {}
                _ = carry => {}
            }
        });
    }
}
