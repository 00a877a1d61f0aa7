//! The cluster CA, and the certificates that it issues to nodes.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData, SubjectPublicKeyInfo,
};
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use sha2::{Digest, Sha256};
use time::{Duration, OffsetDateTime};
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

// Long lives, since an expiry stops replication and nothing renews these unasked.
const CA_LIFE: Duration = Duration::days(20 * 365);
const NODE_LIFE: Duration = Duration::days(10 * 365);
/// A node whose clock is behind must still accept a new certificate.
const BACKDATING: Duration = Duration::days(366);

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("cannot make a certificate ({0}); host names must be ASCII")]
    Issue(#[from] rcgen::Error),
    #[error("it holds no certificate in PEM; name a node's own, such as its node.crt")]
    Unreadable,
    #[error("it is not the key of a CA in ca.crt; put back the two files that `dirmesh init` wrote")]
    WrongKey,
}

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

    /// The certificate file may list other CAs too, as it does while one replaces another.
    pub fn load(credentials: Credentials) -> Result<Self, CertificateError> {
        let key = KeyPair::from_pem(&credentials.key).map_err(|_| CertificateError::WrongKey)?;
        let fingerprint = Some(Fingerprint::of_key(&key.subject_public_key_info()));
        let mut listed = CertificateDer::pem_slice_iter(credentials.certificate.as_bytes()).map_while(Result::ok);
        let own = listed.find(|der| Fingerprint::of_der(der) == fingerprint).ok_or(CertificateError::WrongKey)?;
        Ok(Self { issuer: Issuer::from_ca_cert_der(&own, key)?, credentials })
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// For a node that clients reach by any of `hosts`, which are names or IP addresses. It both dials and listens.
    pub fn issue(&self, name: &str, hosts: &[String]) -> Result<Credentials, CertificateError> {
        let key = KeyPair::generate()?;
        Ok(Credentials { certificate: self.sign(name, hosts, &key)?, key: key.serialize_pem() })
    }

    /// The same names and key with new dates, so that a revocation covers every certificate that a node has had.
    pub fn renew(&self, subject: &Subject) -> Result<String, CertificateError> {
        self.sign(&subject.name, &subject.hosts, &SubjectPublicKeyInfo::from_der(&subject.public_key)?)
    }

    fn sign(&self, name: &str, hosts: &[String], key: &impl PublicKeyData) -> Result<String, CertificateError> {
        let mut params = params(name, hosts, NODE_LIFE)?;
        // The default is made from the key, and clients refuse two certificates with one issuer and serial number.
        params.serial_number = Some(replication::Uuid::new_v4().as_bytes().to_vec().into());
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.issuer)?.pem())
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

/// Whom a certificate was issued to.
pub struct Subject {
    pub name: String,
    pub hosts: Vec<String>,
    public_key: Vec<u8>,
}

impl Subject {
    pub fn of_pem(pem: &[u8]) -> Result<Self, CertificateError> {
        let der = CertificateDer::from_pem_slice(pem).map_err(|_| CertificateError::Unreadable)?;
        let (_, certificate) = parse_x509_certificate(&der).map_err(|_| CertificateError::Unreadable)?;
        let name = certificate.subject().iter_common_name().find_map(|name| name.as_str().ok()).unwrap_or("node");
        let names = certificate.subject_alternative_name().map_err(|_| CertificateError::Unreadable)?;
        let hosts = names.iter().flat_map(|names| &names.value.general_names).filter_map(|name| match *name {
            GeneralName::DNSName(host) => Some(host.into()),
            GeneralName::IPAddress(&[a, b, c, d]) => Some(IpAddr::from([a, b, c, d]).to_string()),
            GeneralName::IPAddress(bytes) => Some(IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_string()),
            _ => None,
        });
        Ok(Self { name: name.into(), hosts: hosts.collect(), public_key: certificate.public_key().raw.into() })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of_key(&self.public_key)
    }
}

/// Whether a client that dials `host` would take the name in the first certificate of `pem`.
pub fn is_valid_for(pem: &[u8], host: &str) -> bool {
    let (Ok(der), Ok(host)) = (CertificateDer::from_pem_slice(pem), ServerName::try_from(host)) else { return false };
    ParsedCertificate::try_from(&der).is_ok_and(|parsed| verify_server_name(&parsed, &host).is_ok())
}

/// The SHA-256 of a certificate's public key. One of the whole certificate would not do for revoking it: its holder can
/// rewrite an ECDSA signature into another that is just as valid.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn of_der(certificate: &[u8]) -> Option<Self> {
        parse_x509_certificate(certificate).ok().map(|(_, certificate)| Self::of_key(certificate.public_key().raw))
    }

    fn of_key(subject_public_key_info: &[u8]) -> Self {
        Self(Sha256::digest(subject_public_key_info).into())
    }
}

// The prefix keeps out a fingerprint of a whole certificate, as openssl prints it, which would revoke nothing.
impl FromStr for Fingerprint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = text.strip_prefix("key:").and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        let digest = bytes.and_then(|bytes| bytes.try_into().ok());
        digest.map(Self).ok_or("this is not a key's fingerprint; write what `dirmesh fingerprint node.crt` prints")
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "key:{}", BASE64_STANDARD.encode(self.0))
    }
}
