//! Client certificates, which must never be confused with those of peers.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use schema::escape_dn_value;

use super::identity;
use crate::config::{Config, ConfigError, TlsFiles};

/// Asks clients for a certificate from `client_ca`. Unless one is required, it also serves those that have none.
pub(super) fn verifier(
    config: &Config,
    files: &TlsFiles,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, ConfigError> {
    let Some(ca) = &files.client_ca else { return Ok(WebPkiClientVerifier::no_client_auth()) };
    if let Some(replication) = &config.replication
        && identity::are_related(config, ca, &replication.ca)?
    {
        let message = "`client_ca` is the cluster CA, or one of the two issued the other, so a client could pass for \
                       a peer and read every hash; use a separate CA for clients";
        return Err(config.error_at(ca.span(), message));
    }
    let (roots, _) = identity::authorities(config, ca)?;
    let builder = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone());
    let builder = if files.require_client_certificate { builder } else { builder.allow_unauthenticated() };
    builder.build().map_err(|error| config.error_at(ca.span(), error))
}

/// The subject as an LDAP DN, which has its RDNs in the opposite order.
pub(super) fn subject(certificate: &CertificateDer<'_>) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let mut rdns = Vec::new();
    for rdn in certificate.subject().iter() {
        let parts = rdn.iter().map(|part| {
            Some(format!("{}={}", part.attr_type().to_id_string(), escape_dn_value(part.as_str().ok()?.as_bytes())))
        });
        rdns.push(parts.collect::<Option<Vec<_>>>()?.join("+"));
    }
    rdns.reverse();
    Some(rdns.join(",")).filter(|subject| !subject.is_empty())
}
