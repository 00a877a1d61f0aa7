//! The sockets that clients and peers connect to.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream, lookup_host};
use tokio::time::{sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::config::{Address, ListenUrl};
use crate::node::Node;
use crate::peer;
use crate::session::{self, Origin, Stream};
use crate::tls::Accepted;

const BACKLOG: u32 = 4096;
/// After a failed accept, most likely for lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {url}: {cause}; stop whatever uses it, or change `listen`")]
pub struct ListenError {
    url: ListenUrl,
    cause: io::Error,
}

#[derive(Default)]
pub struct Listeners {
    accepting: HashMap<ListenUrl, AbortOnDropHandle<()>>,
    connections: TaskTracker,
}

/// Sockets that are bound and not served yet, so that a failure to bind one changes nothing.
pub struct Bound(Vec<(ListenUrl, Socket)>);

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listeners {
    /// Binds those of `urls` that are new.
    pub async fn bind(&self, urls: &[ListenUrl]) -> Result<Bound, ListenError> {
        let mut bound = Vec::new();
        for url in urls.iter().filter(|url| !self.accepting.contains_key(url)) {
            let socket = match url {
                ListenUrl::Ldap(address) | ListenUrl::Ldaps(address) => bind_tcp(address).await.map(Socket::Tcp),
                // Any local user may connect, as to a port.
                ListenUrl::Ldapi(path) => bind_unix(path, 0o666).await.map(Socket::Unix),
            };
            bound.push((url.clone(), socket.map_err(|cause| ListenError { url: url.clone(), cause })?));
        }
        Ok(Bound(bound))
    }

    /// Serves the new sockets, and closes those that the node's settings no longer list. Connections stay.
    pub fn serve(&mut self, node: &Arc<Node>, bound: Bound) {
        self.accepting.retain(|url, _| node.setup().config.listen.contains(url));
        for (url, socket) in bound.0 {
            tracing::info!("listening on {url}");
            let task = accept_all(node.clone(), socket, matches!(url, ListenUrl::Ldaps(_)), self.connections.clone());
            self.accepting.insert(url, AbortOnDropHandle::new(tokio::spawn(task)));
        }
    }

    /// Takes no more connections, and waits for the open ones to end.
    pub async fn drain(mut self, patience: Duration) {
        self.accepting.clear();
        self.connections.close();
        if timeout(patience, self.connections.wait()).await.is_err() {
            tracing::warn!("closing {} connections that did not finish", self.connections.len());
        }
    }
}

async fn bind_tcp(address: &Address) -> io::Result<TcpListener> {
    let address = lookup_host(address.as_pair()).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit both.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Replaces a socket that an earlier run left behind, but not one that is in use, nor any other file.
pub async fn bind_unix(path: &Path, mode: u32) -> io::Result<UnixListener> {
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket())
        && UnixStream::connect(path).await.is_err()
    {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
    Ok(listener)
}

async fn accept_all(node: Arc<Node>, socket: Socket, tls: bool, connections: TaskTracker) {
    let mut failing = false;
    loop {
        let node = node.clone();
        let accepted = match &socket {
            Socket::Tcp(listener) => listener.accept().await.map(|(stream, from)| match tls {
                true => connections.spawn(shake_hands(node, stream, from)),
                false => connections.spawn(session::serve(node, Stream::Plain(stream), Origin::Tcp(from))),
            }),
            Socket::Unix(listener) => listener.accept().await.and_then(|(stream, _)| {
                let origin = stream.peer_cred().map(|peer| Origin::Unix { uid: peer.uid(), gid: peer.gid() })?;
                Ok(connections.spawn(session::serve(node, Stream::Unix(stream), origin)))
            }),
        };
        if let Err(error) = &accepted {
            if !failing {
                tracing::warn!("cannot accept a connection: {error}; raise the limit on open files");
            }
            sleep(ACCEPT_PAUSE).await;
        }
        failing = accepted.is_err();
    }
}

async fn shake_hands(node: Arc<Node>, stream: TcpStream, from: SocketAddr) {
    let setup = node.setup();
    let Some(tls) = &setup.tls else { return };
    let accepted = timeout(setup.config.limits.handshake_time, Box::pin(tls.accept(stream))).await;
    drop(setup);
    match accepted {
        Ok(Ok(Accepted::Client(stream))) => {
            session::serve(node, Stream::Tls(Box::new(stream)), Origin::Tcp(from)).await
        }
        Ok(Ok(Accepted::Peer(stream))) => Box::pin(peer::provide(node, stream, from)).await,
        Ok(Err(error)) => node.peers.complain(from.ip(), &error),
        Err(_) => tracing::debug!("{from} did not finish its TLS handshake in time"),
    }
}
