//! Where another server is and how to log in to it, with every file read and checked.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::config::{Credentials, ListenUrl};
use crate::tls::pem::{Files, certificates, private_key};

/// Equal when connecting to either would do the same.
#[derive(PartialEq)]
pub struct Remote {
    pub url: ListenUrl,
    pub(super) login: Login,
    /// Without any, those of the system count.
    authorities: Option<Vec<CertificateDer<'static>>>,
    identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
}

#[derive(PartialEq)]
pub(super) enum Login {
    Anonymous,
    Simple { dn: String, password: Vec<u8> },
    External,
}

impl Remote {
    pub fn new(url: &str, given: &Credentials, files: &mut Files) -> Result<Self, String> {
        // The text is not quoted, since a URL of the wrong form may hold a password.
        let url =
            ListenUrl::parse(url.trim(), &files.folder).map_err(|mend| format!("the URL cannot be used; {mend}"))?;
        if url.address().is_some_and(|address| address.host == "0.0.0.0" || address.port == 0) {
            return Err("the URL names no server; write one such as ldaps://ldap1.example.com".into());
        }
        let identity = match (&given.certificate, &given.key) {
            (Some(certificate), Some(key)) => {
                Some((files.read(certificate, certificates)?, files.read(key, private_key)?))
            }
            (None, None) => None,
            _ => return Err("a certificate and its key go together; give both".into()),
        };
        let login = match (&given.bind_dn, &given.password_file) {
            (Some(dn), Some(file)) if !dn.trim().is_empty() => {
                Login::Simple { dn: dn.clone(), password: files.read(file, password)? }
            }
            (None, None) if identity.is_some() || url.address().is_none() => Login::External,
            (None, None) => Login::Anonymous,
            _ => return Err("a bind DN and a password file go together; give both".into()),
        };
        let authorities = given.ca.as_ref().map(|ca| files.read(ca, certificates)).transpose()?;
        let remote = Self { url, login, authorities, identity };
        if remote.has_tls_files() {
            remote.tls()?;
        }
        Ok(remote)
    }

    pub fn is_anonymous(&self) -> bool {
        self.login == Login::Anonymous
    }

    /// Differs between logins that a server may show different data to.
    pub fn login_name(&self) -> &[u8] {
        match (&self.login, &self.identity) {
            (Login::Simple { dn, .. }, _) => dn.as_bytes(),
            (_, Some((chain, _))) => chain.first().map_or(&[], |certificate| certificate),
            (_, None) => &[],
        }
    }

    /// Whether an `ldap://` connection must use StartTLS. A password goes without TLS to loopback alone.
    pub(super) fn needs_tls(&self, is_loopback: bool) -> bool {
        self.has_tls_files() || !is_loopback && !self.is_anonymous()
    }

    fn has_tls_files(&self) -> bool {
        self.authorities.is_some() || self.identity.is_some()
    }

    pub(super) fn tls(&self) -> Result<Arc<ClientConfig>, String> {
        let mut roots = RootCertStore::empty();
        let authorities = self.authorities.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
        if let (0, _) = roots.add_parsable_certificates(authorities) {
            return Err("there is no usable CA to check the server by; name a file with its CA's certificate".into());
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let builder = builder.with_root_certificates(roots);
        Ok(Arc::new(match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => builder.with_client_auth_cert(chain.clone(), key.clone_key()).map_err(|error| {
                format!(
                    "the certificate and key cannot be used ({error}); name an X.509 v3 certificate and its own key"
                )
            })?,
        }))
    }
}

/// Spaces may be part of a password, but the line's end is the editor's.
fn password(file: &Path, bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut password = bytes.to_vec();
    while password.pop_if(|byte| matches!(byte, b'\r' | b'\n')).is_some() {}
    // Many servers take a bind with no password as an anonymous one.
    if password.is_empty() {
        Err(format!("{} is empty; write the password into it", file.display()))
    } else {
        Ok(password)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_password(text: &str) -> Result<Remote, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("secret"), text).unwrap();
        let given =
            Credentials { bind_dn: Some("cn=a".into()), password_file: Some("secret".into()), ..Default::default() };
        Remote::new("ldap://ldap.example.com", &given, &mut Files::at(folder.path()))
    }

    #[test]
    fn a_password_file_is_read_as_editors_save_it() {
        let login = with_password("\u{feff} pass word \r\n\r\n").unwrap().login;
        assert!(login == Login::Simple { dn: "cn=a".into(), password: b" pass word ".into() });
        assert!(with_password("\n").err().unwrap().contains("is empty"));
    }

    #[test]
    fn a_password_goes_without_tls_to_loopback_alone() {
        let remote = with_password("secret").unwrap();
        assert!(remote.needs_tls(false) && !remote.needs_tls(true));
    }
}
