//! The cluster CA, and the certificates that it issues to nodes.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

// Long lives, since an expiry stops replication and nothing renews these unasked.
const CA_LIFE: Duration = Duration::days(20 * 365);
const NODE_LIFE: Duration = Duration::days(10 * 365);
/// A node whose clock is behind must still accept a new certificate.
const BACKDATING: Duration = Duration::days(1);

#[derive(Debug, thiserror::Error)]
#[error("cannot make a certificate ({0}); host names must be ASCII")]
pub struct CertificateError(#[from] rcgen::Error);

/// A certificate and its P-256 key, in PEM.
pub struct Credentials {
    pub certificate: String,
    pub key: String,
}

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    credentials: Credentials,
}

impl Authority {
    pub fn generate() -> Result<Self, CertificateError> {
        let key = KeyPair::generate()?;
        // The end of the public key sets the name apart, so that a client can trust two clusters at once.
        let mark: String = key.public_key_raw().iter().rev().take(4).map(|byte| format!("{byte:02x}")).collect();
        let mut params = params(&format!("dirmesh cluster CA {mark}"), &[], CA_LIFE)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let credentials = Credentials { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        Ok(Self { issuer: Issuer::new(params, key), credentials })
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// For a node that clients reach by any of `hosts`, which are names or IP addresses. It both dials and listens.
    pub fn issue(&self, name: &str, hosts: &[String]) -> Result<Credentials, CertificateError> {
        let key = KeyPair::generate()?;
        let mut params = params(name, hosts, NODE_LIFE)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        Ok(Credentials { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

fn params(name: &str, hosts: &[String], life: Duration) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    // RFC 5280 bounds a common name at 64 characters, and a host name may be longer.
    params.distinguished_name.push(DnType::CommonName, name.chars().take(64).collect::<String>());
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - BACKDATING, now + life);
    Ok(params)
}
