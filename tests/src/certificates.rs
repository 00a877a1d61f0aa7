//! A throwaway certificate authority.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ldap3::{LdapConnSettings, LdapError};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::{ClientConfig, RootCertStore};

use crate::Client;

#[derive(Clone)]
pub struct Authority(Arc<CertifiedIssuer<'static, KeyPair>>);

impl Authority {
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, format!("Test CA {}", fastrand::u32(..)));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate().expect("a key");
        Self(Arc::new(CertifiedIssuer::self_signed(params, key).expect("a CA certificate")))
    }

    /// Writes `node.crt` and `node.key`, good for both ends of a link on loopback.
    pub fn certify(&self, folder: &Path) {
        self.certify_for(folder, Duration::from_secs(10 * 365 * 86_400));
    }

    pub fn certify_for(&self, folder: &Path, life: Duration) {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()]).expect("valid names");
        params.distinguished_name.push(DnType::CommonName, format!("Test node {}", fastrand::u32(..)));
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        params.not_after = (SystemTime::now() + life).into();
        let key = KeyPair::generate().expect("a key");
        let certificate = params.signed_by(&key, &self.0).expect("a node certificate");
        fs::write(folder.join("node.crt"), certificate.pem()).expect("a writable folder");
        fs::write(folder.join("node.key"), key.serialize_pem()).expect("a writable folder");
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Fails unless the server shows a certificate from this authority.
    pub fn connect(&self, url: &str) -> Result<Client, LdapError> {
        Client::open(url, LdapConnSettings::new().set_config(self.client_config()))
    }

    /// For a client that trusts this authority alone, and has no certificate of its own.
    pub fn client_config(&self) -> Arc<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().expect("the default versions");
        Arc::new(builder.with_root_certificates(self.roots()).with_no_client_auth())
    }

    pub fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).expect("a valid CA certificate");
        roots
    }
}
