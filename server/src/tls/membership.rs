//! Whether a peer belongs to the cluster. That is asked after each handshake, after each reload, and when its
//! certificate ends.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustls::CommonState;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::parse_x509_certificate;

use super::identity::expiry;
use super::verifier::AnyClusterNode;
use super::{Tls, TlsError};
use crate::certificates::Fingerprint;

/// The certificates that the other end of a connection has proved.
pub struct PeerChain(Vec<CertificateDer<'static>>);

impl PeerChain {
    pub fn of(connection: &CommonState) -> Self {
        Self(connection.peer_certificates().unwrap_or_default().to_vec())
    }

    /// Until the next of them is out of date. One that already is cannot have been part of the proof.
    pub fn time_left(&self) -> Duration {
        let certificates = self.0.iter().filter_map(|der| parse_x509_certificate(der).ok());
        // A certificate is valid through its last second.
        let ends = certificates.map(|(_, certificate)| expiry(&certificate) + Duration::from_secs(1));
        ends.filter_map(|end| end.duration_since(SystemTime::now()).ok()).min().unwrap_or(Duration::from_secs(1))
    }
}

#[derive(Clone)]
pub(super) struct Members {
    pub(super) issued: Arc<AnyClusterNode>,
    pub(super) revoked: Vec<Fingerprint>,
}

impl Members {
    /// For a handshake that has just verified the chain.
    pub(super) fn refuse_revoked(&self, chain: &PeerChain) -> Result<(), TlsError> {
        match chain.0.first().and_then(|certificate| Fingerprint::of_der(certificate)) {
            Some(key) if self.revoked.contains(&key) => Err(TlsError::Revoked(key)),
            Some(_) => Ok(()),
            None => Err(explained(rustls::CertificateError::BadEncoding.into())),
        }
    }
}

impl Tls {
    /// Whether a peer that was admitted under other settings would be admitted under these.
    pub fn still_admits(&self, chain: &PeerChain) -> Result<(), TlsError> {
        let members = &self.cluster.as_ref().ok_or(TlsError::NoCluster)?.members;
        let (own, rest) = chain.0.split_first().ok_or_else(|| explained(rustls::Error::NoCertificatesPresented))?;
        members.issued.verify(own, rest, UnixTime::now()).map_err(explained)?;
        members.refuse_revoked(chain)
    }
}

fn explained(error: rustls::Error) -> TlsError {
    TlsError::with_peer(std::io::Error::other(error))
}
