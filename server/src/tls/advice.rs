//! Turns TLS failures into what to mend.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError, Error};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot connect ({0}); check that the peer is running, and its URL in `replication.peers`")]
    Unreachable(io::Error),
    /// Routine for health checks and port scans, so not worth a warning.
    #[error("the connection was lost ({0}); if that repeats, see the log at the other end")]
    Lost(io::Error),
    #[error("{advice} ({cause})")]
    Refused { advice: &'static str, cause: Error },
    #[error(
        "the other end does not replicate; give it a [replication] table, and have any proxy pass TLS through unopened"
    )]
    NotAPeer,
    #[error("this node is not in a cluster; add a [replication] table to its config")]
    NoCluster,
    #[error("the peer's certificate is revoked ({0}); remove the peer, or give it a new key with `renew --new-key`")]
    Revoked(crate::certificates::Fingerprint),
}

impl TlsError {
    /// Explains an error from a handshake with a peer, or from reading its stream.
    pub fn with_peer(error: io::Error) -> Self {
        Self::explain(error, peer_advice)
    }

    pub fn with_client(error: io::Error) -> Self {
        Self::explain(error, client_advice)
    }

    fn explain(error: io::Error, advise: fn(&Error) -> &'static str) -> Self {
        match error.downcast::<Error>() {
            Ok(cause) => Self::Refused { advice: advise(&cause), cause },
            Err(error) => Self::Lost(error),
        }
    }
}

fn peer_advice(error: &Error) -> &'static str {
    match error {
        Error::InvalidCertificate(error) => certificate_advice(error),
        Error::NoCertificatesPresented => "the peer showed no certificate; give it one from the cluster CA",
        Error::AlertReceived(Alert::UnknownCA | Alert::DecryptError) => {
            "the peer does not trust this node's certificate; give both the same `replication.ca`, \
             and certificates from that CA"
        }
        Error::AlertReceived(Alert::CertificateExpired) => {
            "the peer finds this node's certificate out of date; renew it, or correct the clock that is wrong"
        }
        Error::AlertReceived(Alert::BadCertificate | Alert::UnsupportedCertificate | Alert::CertificateUnknown) => {
            "the peer refused this node's certificate; use one from the cluster CA that allows both serverAuth \
             and clientAuth"
        }
        Error::InvalidMessage(_) => "the other end does not speak TLS; list its ldaps:// port in `replication.peers`",
        _ => {
            "TLS with the peer failed; check that it is a dirmesh node, and that any proxy passes TLS through unopened"
        }
    }
}

fn certificate_advice(error: &CertificateError) -> &'static str {
    use CertificateError::*;
    match error {
        // Another cluster's CA may bear the same name, and then it is the signature that fails.
        UnknownIssuer | BadSignature => {
            "the peer's certificate is not from this cluster's CA; give both the same `replication.ca`, \
             and certificates from that CA"
        }
        Expired | ExpiredContext { .. } => "the peer's certificate has expired; renew it, or correct this node's clock",
        NotValidYet | NotValidYetContext { .. } => "the peer's certificate is not valid yet; correct the clocks",
        InvalidPurpose | InvalidPurposeContext { .. } => {
            "the peer's certificate is not meant for both directions; issue it with serverAuth and clientAuth"
        }
        _ => {
            "the peer's certificate cannot serve between nodes; issue it from the cluster CA as X.509 v3, \
             with CA:FALSE and a SHA-256 signature"
        }
    }
}

fn client_advice(error: &Error) -> &'static str {
    match error {
        Error::AlertReceived(
            Alert::UnknownCA | Alert::BadCertificate | Alert::CertificateUnknown | Alert::DecryptError,
        ) => {
            "the client does not trust this node's certificate; give it the CA's (LDAPTLS_CACERT for ldap-utils), \
             and have it connect by a name that the certificate lists"
        }
        Error::AlertReceived(Alert::CertificateExpired) => {
            "the client finds this node's certificate out of date; renew it, or correct the client's clock"
        }
        Error::InvalidMessage(_) => "the client did not speak TLS; have it use ldaps:// on this port",
        Error::PeerIncompatible(_) => "the client's TLS is too old; it needs 1.3, or 1.2 with ECDHE and an AEAD cipher",
        _ => "TLS with the client failed; see the client's own error",
    }
}
