//! The sockets that clients and peers connect to.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::config::ListenUrl;
use crate::node::Node;
use crate::origin::Origin;
use crate::peer;
use crate::proxy_header::{self, HeaderError};
use crate::session::{self, Stream};
use crate::socket::{accept, bind_tcp, bind_unix};
use crate::tls::{Accepted, TlsError};

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {url}: {cause}; {mend}")]
pub struct ListenError {
    url: ListenUrl,
    cause: io::Error,
    mend: &'static str,
}

#[derive(Default)]
pub struct Listeners {
    accepting: HashMap<Endpoint, Listener>,
    connections: TaskTracker,
}

/// What a URL binds. It leaves out the scheme, so that a reload can change that and keep the socket.
#[derive(Eq, Hash, PartialEq)]
struct Endpoint(ListenUrl);

impl Endpoint {
    fn of(url: &ListenUrl) -> Self {
        match url {
            // Each listener on port 0 gets a port of its own.
            ListenUrl::Ldaps(address) if address.port != 0 => Self(ListenUrl::Ldap(address.clone())),
            _ => Self(url.clone()),
        }
    }
}

struct Listener {
    url: watch::Sender<ListenUrl>,
    _task: AbortOnDropHandle<()>,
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
        for url in urls.iter().filter(|url| !self.accepting.contains_key(&Endpoint::of(url))) {
            let socket = match url {
                ListenUrl::Ldap(address) | ListenUrl::Ldaps(address) => bind_tcp(address).await.map(Socket::Tcp),
                // Any local user may connect, as to a port.
                ListenUrl::Ldapi(path) => bind_unix(path, 0o666).await.map(Socket::Unix),
            };
            bound.push((url.clone(), socket.map_err(|cause| self.explain(url, cause))?));
        }
        Ok(Bound(bound))
    }

    fn explain(&self, url: &ListenUrl, cause: io::Error) -> ListenError {
        let port = |url: &ListenUrl| url.address().map(|address| address.port);
        let mend = match cause.kind() {
            io::ErrorKind::AddrInUse
                if port(url).is_some() && self.accepting.keys().any(|ours| port(&ours.0) == port(url)) =>
            {
                "this node has that port under another address, so restart it to change `listen`"
            }
            io::ErrorKind::AddrInUse => "stop whatever uses it, or change `listen`",
            io::ErrorKind::PermissionDenied if port(url).is_some() => {
                "give dirmesh CAP_NET_BIND_SERVICE, as its systemd unit does, or use a port above 1023 in `listen`"
            }
            _ => "correct it in `listen`",
        };
        ListenError { url: url.clone(), cause, mend }
    }

    /// Serves the new sockets, and closes those that the node's settings no longer list. Connections stay.
    pub fn serve(&mut self, node: &Arc<Node>, bound: Bound) {
        let setup = node.setup();
        self.accepting.retain(|endpoint, listener| {
            let Some(url) = setup.config.listen.iter().find(|url| Endpoint::of(url) == *endpoint) else {
                tracing::info!("no longer listening on {}", *listener.url.borrow());
                return false;
            };
            if listener.url.send_replace(url.clone()) != *url {
                tracing::info!("listening on {url}");
            }
            true
        });
        for (url, socket) in bound.0 {
            tracing::info!("listening on {url}");
            let (endpoint, (url, current)) = (Endpoint::of(&url), watch::channel(url));
            let task = tokio::spawn(accept_all(node.clone(), socket, current, self.connections.clone()));
            self.accepting.insert(endpoint, Listener { url, _task: AbortOnDropHandle::new(task) });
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

async fn accept_all(node: Arc<Node>, socket: Socket, url: watch::Receiver<ListenUrl>, connections: TaskTracker) {
    match socket {
        Socket::Tcp(listener) => loop {
            let (stream, from) = accept(|| listener.accept()).await;
            let url = url.borrow();
            let proxied = node.setup().config.proxy_protocol.expects_header(&url, from.ip());
            connections.spawn(welcome(node.clone(), stream, from, proxied, matches!(*url, ListenUrl::Ldaps(_))));
        },
        Socket::Unix(listener) => loop {
            let (stream, _) = accept(|| listener.accept()).await;
            if let Ok(origin) = stream.peer_cred().map(|peer| Origin::Unix { uid: peer.uid() })
                && let Some(pass) = node.gate.admit(origin, &node.setup().config.connections)
            {
                connections.spawn(session::serve(node.clone(), Stream::Unix(stream), origin, pass));
            }
        },
    }
}

/// Takes a connection through whatever precedes LDAP, and serves it.
async fn welcome(node: Arc<Node>, mut stream: TcpStream, mut from: SocketAddr, proxied: bool, tls: bool) {
    let patience = node.setup().config.limits.handshake_time;
    if proxied {
        match timeout(patience, proxy_header::read(&mut stream, from)).await {
            Ok(Ok(client)) => from = client,
            Ok(Err(error @ HeaderError::Invalid)) => return node.gate.complain(from.ip(), &error),
            Ok(Err(error)) => return tracing::debug!("{from}: {error}"),
            Err(_) => return tracing::debug!("{from} did not send its PROXY header in time"),
        }
    }
    let Some(pass) = node.gate.admit(Origin::Tcp(from), &node.setup().config.connections) else { return };
    let stream = if tls {
        let Some(tls) = node.setup().tls.clone() else { return };
        match timeout(patience, Box::pin(tls.accept(stream))).await {
            Ok(Ok(Accepted::Client(stream))) => Stream::Tls(Box::new(stream)),
            Ok(Ok(Accepted::Peer(stream))) => {
                drop(pass);
                return Box::pin(peer::provide(node, stream, from)).await;
            }
            // Health checks end this way, and must not crowd out the complaints that matter.
            Ok(Err(error @ TlsError::Lost(_))) => return tracing::debug!("{from}: {error}"),
            Ok(Err(error)) => return node.gate.complain(from.ip(), &error),
            Err(_) => return tracing::debug!("{from} did not finish its TLS handshake in time"),
        }
    } else {
        Stream::Plain(stream)
    };
    session::serve(node, stream, Origin::Tcp(from), pass).await;
}
