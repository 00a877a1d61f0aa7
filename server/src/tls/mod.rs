//! TLS for clients and for peers, who share one port and are told apart by ALPN.
//!
//! A connection counts as a peer's only after it has proved a certificate from the cluster CA. Nothing here has a
//! deadline: the caller puts one around each handshake.

mod advice;
mod clients;
mod identity;
mod membership;
pub mod pem;
#[cfg(test)]
mod tests;
mod verifier;

use std::sync::Arc;
use std::time::SystemTime;

use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{Acceptor, NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::{LazyConfigAcceptor, TlsAcceptor, TlsConnector, client, server};

pub use self::advice::TlsError;
use self::identity::Identity;
use self::membership::Members;
pub use self::membership::PeerChain;
use self::verifier::AnyClusterNode;
use crate::certificates::Fingerprint;
use crate::config::{Config, ConfigError, PeerUrl};

/// The protocol name by which a peer announces itself.
pub const ALPN: &[u8] = b"dirmesh";

/// A node's certificates, ready for use. To reload them, load another.
#[derive(Clone)]
pub struct Tls {
    clients: Arc<ServerConfig>,
    cluster: Option<Cluster>,
    expires: SystemTime,
}

/// Both streams buffer their writes, so flush after each batch.
pub enum Accepted<S> {
    Client(server::TlsStream<S>),
    Peer(server::TlsStream<S>),
}

impl Tls {
    /// Gives `None` for a config with no `[tls]`.
    pub fn load(config: &Config) -> Result<Option<Self>, ConfigError> {
        let Some(files) = &config.tls else { return Ok(None) };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let unusable = |error| config.error_at(files.certificate.span(), format_args!("cannot set up TLS: {error}"));
        let Identity { key, mut expires } = Identity::load(config, files, &provider)?;
        let key = Arc::new(SingleCertAndKey::from(key));
        let mut clients = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .with_client_cert_verifier(clients::verifier(config, files, &provider)?)
            .with_cert_resolver(key.clone());
        if files.client_ca.is_some() {
            forbid_resumption(&mut clients);
        }
        let mut cluster = None;
        if let Some(replication) = &config.replication {
            let (roots, ca_expires) = identity::authorities(config, &replication.ca)?;
            expires = expires.min(ca_expires);
            let mut key = key;
            if let Some(files) = replication.membership.files(files) {
                let for_peers = Identity::load(config, &files, &provider)?;
                (key, expires) = (Arc::new(for_peers.key.into()), expires.min(for_peers.expires));
            }
            let revoked = replication.membership.revoked.clone();
            cluster = Some(Cluster::new(provider, Arc::new(roots), key, revoked).map_err(unusable)?);
        }
        Ok(Some(Self { clients: Arc::new(clients), cluster, expires }))
    }

    /// When the first runs out of this node's certificates, their issuers in the same files, and the cluster CA.
    pub fn expires(&self) -> SystemTime {
        self.expires
    }

    /// The subject of the certificate that a client has proved, as a DN. A peer's certificate names no client.
    pub fn client_subject(&self, chain: &[CertificateDer<'_>]) -> Option<String> {
        let (certificate, issuers) = chain.split_first()?;
        let is_peer =
            |cluster: &Cluster| cluster.diallers.verify_client_cert(certificate, issuers, UnixTime::now()).is_ok();
        if self.cluster.as_ref().is_some_and(is_peer) { None } else { clients::subject(certificate) }
    }

    /// The handshake on an ldaps:// port.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(&self, socket: S) -> Result<Accepted<S>, TlsError> {
        let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await.map_err(TlsError::with_client)?;
        let is_peer = start.client_hello().alpn().is_some_and(|mut names| names.any(|name| name == ALPN));
        match &self.cluster {
            Some(cluster) if is_peer => {
                let stream = start.into_stream(cluster.acceptor.clone()).await.map_err(TlsError::with_peer)?;
                cluster.members.refuse_revoked(&PeerChain::of(stream.get_ref().1))?;
                Ok(Accepted::Peer(stream))
            }
            // With no cluster, a peer is answered as a client. It learns why from the missing ALPN.
            _ => start.into_stream(self.clients.clone()).await.map(Accepted::Client).map_err(TlsError::with_client),
        }
    }

    /// The handshake after StartTLS, which never yields a peer. The caller has flushed the response, and must not
    /// read as LDAP any bytes that it buffered behind the request.
    pub async fn start_tls<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        socket: S,
    ) -> Result<server::TlsStream<S>, TlsError> {
        TlsAcceptor::from(self.clients.clone()).accept(socket).await.map_err(TlsError::with_client)
    }

    /// Connects to a peer. In TLS 1.3 its verdict on our certificate arrives after the handshake, as an error on the
    /// first read: pass that to [`TlsError::with_peer`].
    pub async fn dial(&self, url: &PeerUrl) -> Result<client::TlsStream<TcpStream>, TlsError> {
        let cluster = self.cluster.as_ref().ok_or(TlsError::NoCluster)?;
        let socket = TcpStream::connect(url.0.as_pair()).await.map_err(TlsError::Unreachable)?;
        let address = socket.set_nodelay(true).and_then(|()| socket.peer_addr()).map_err(TlsError::Unreachable)?;
        // The name is not verified. It is sent because a proxy may route by it.
        let name = ServerName::try_from(url.0.host.clone()).unwrap_or_else(|_| address.ip().into());
        let connector = TlsConnector::from(cluster.connector.clone());
        let stream = connector.connect(name, socket).await.map_err(TlsError::with_peer)?;
        cluster.members.refuse_revoked(&PeerChain::of(stream.get_ref().1))?;
        if stream.get_ref().1.alpn_protocol() == Some(ALPN) { Ok(stream) } else { Err(TlsError::NotAPeer) }
    }
}

#[derive(Clone)]
struct Cluster {
    acceptor: Arc<ServerConfig>,
    connector: Arc<ClientConfig>,
    members: Members,
    diallers: Arc<dyn ClientCertVerifier>,
}

impl Cluster {
    /// Sessions are never resumed, so that every link proves a certificate that is valid now.
    fn new(
        provider: Arc<CryptoProvider>,
        roots: Arc<RootCertStore>,
        key: Arc<SingleCertAndKey>,
        revoked: Vec<Fingerprint>,
    ) -> Result<Self, rustls::Error> {
        let diallers = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone())
            .build()
            .map_err(|error| rustls::Error::General(error.to_string()))?;
        let mut acceptor = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(diallers.clone())
            .with_cert_resolver(key.clone());
        acceptor.alpn_protocols = vec![ALPN.into()];
        forbid_resumption(&mut acceptor);

        let issued = Arc::new(AnyClusterNode { roots, algorithms: provider.signature_verification_algorithms });
        let mut connector = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(issued.clone())
            .with_client_cert_resolver(key);
        connector.alpn_protocols = vec![ALPN.into()];
        connector.resumption = Resumption::disabled();
        Ok(Self {
            acceptor: Arc::new(acceptor),
            connector: Arc::new(connector),
            members: Members { issued, revoked },
            diallers,
        })
    }
}

/// A resumed session takes over the certificate of the one before it unchecked, and is given tickets of its own. So a
/// certificate could go on logging in long after its end.
fn forbid_resumption(config: &mut ServerConfig) {
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
}
