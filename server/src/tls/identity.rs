//! Reads the certificates and the key that the config names, and reports faults at the line that names them.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::sign::CertifiedKey;
use x509_parser::certificate::X509Certificate;

use super::pem;
use crate::config::{Config, ConfigError, Spanned, TlsFiles};

pub(super) struct Identity {
    pub(super) key: CertifiedKey,
    pub(super) expires: SystemTime,
}

impl Identity {
    pub(super) fn load(config: &Config, files: &TlsFiles, provider: &CryptoProvider) -> Result<Self, ConfigError> {
        let certificate_file = PemFile { config, path: &files.certificate };
        let key_file = PemFile { config, path: &files.key };
        let chain = certificate_file.read(pem::certificates)?;
        let certificate = certificate_file.parse(&chain[0])?;
        let key = key_file.read(pem::private_key)?;
        let key = provider.key_provider.load_private_key(key).map_err(|_| {
            key_file.fault("holds a kind of key that is not supported; use ECDSA, Ed25519, or RSA of 2048 bits or more")
        })?;
        // Compared here because rustls's own check refuses X.509 v1 certificates, which serve clients well enough.
        if key.public_key().is_none_or(|public| public.as_ref() != certificate.public_key().raw) {
            return Err(key_file.fault(format_args!(
                "does not match the first certificate in {}; use the key that the certificate was issued for, \
                 and put this node's certificate before any CA's",
                files.certificate.get_ref().display()
            )));
        }
        let others = chain[1..].iter().filter_map(|der| certificate_file.parse(der).ok());
        Ok(Self { expires: chain_expiry(certificate, others.collect()), key: CertifiedKey::new(chain, key) })
    }
}

/// The first end among a certificate and its issuers. Of two for one issuer, as when it is cross-signed, the later counts.
fn chain_expiry<'a>(certificate: X509Certificate<'a>, others: Vec<X509Certificate<'a>>) -> SystemTime {
    let (issuers, rest): (Vec<_>, _) =
        others.into_iter().partition(|other| other.subject().as_raw() == certificate.issuer().as_raw());
    let own = expiry(&certificate);
    issuers.into_iter().max_by_key(expiry).map_or(own, |issuer| own.min(chain_expiry(issuer, rest)))
}

/// The cluster's CAs, and when the last runs out. There are two while one replaces another.
pub(super) fn authorities(
    config: &Config,
    path: &Spanned<PathBuf>,
) -> Result<(RootCertStore, SystemTime), ConfigError> {
    let file = PemFile { config, path };
    let (mut roots, mut expires) = (RootCertStore::empty(), UNIX_EPOCH);
    for certificate in file.read(pem::certificates)? {
        expires = expires.max(expiry(&file.parse(&certificate)?));
        roots.add(certificate).map_err(|error| {
            file.fault(format_args!(
                "cannot serve as a CA ({error}); name a CA's certificate, such as the ca.crt of `dirmesh init`"
            ))
        })?;
    }
    Ok((roots, expires))
}

/// Whether a CA in one file has the key of a CA in the other, or names it as its issuer.
pub(super) fn are_related(
    config: &Config,
    one: &Spanned<PathBuf>,
    other: &Spanned<PathBuf>,
) -> Result<bool, ConfigError> {
    let (one, other) = (PemFile { config, path: one }, PemFile { config, path: other });
    let others = other.read(pem::certificates)?;
    for first in one.read(pem::certificates)? {
        for second in &others {
            let (a, b) = (one.parse(&first)?, other.parse(second)?);
            let issued = |by: &X509Certificate, to: &X509Certificate| by.subject().as_raw() == to.issuer().as_raw();
            if a.public_key().raw == b.public_key().raw || issued(&a, &b) || issued(&b, &a) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

pub(super) fn expiry(certificate: &X509Certificate) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(certificate.validity().not_after.timestamp().try_into().unwrap_or(0))
}

struct PemFile<'a> {
    config: &'a Config,
    path: &'a Spanned<PathBuf>,
}

impl PemFile<'_> {
    fn read<T>(&self, parse: pem::Parse<T>) -> Result<T, ConfigError> {
        pem::Files::default()
            .read(self.path.get_ref(), parse)
            .map_err(|error| self.config.error_at(self.path.span(), error))
    }

    fn parse<'der>(&self, der: &'der [u8]) -> Result<X509Certificate<'der>, ConfigError> {
        match x509_parser::parse_x509_certificate(der) {
            Ok((_, certificate)) => Ok(certificate),
            Err(_) => Err(self.fault("holds a damaged certificate; copy it again, or issue a new one")),
        }
    }

    fn fault(&self, message: impl Display) -> ConfigError {
        self.config.error_at(self.path.span(), format_args!("{} {message}", self.path.get_ref().display()))
    }
}
