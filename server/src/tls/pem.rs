//! Files with certificates, keys or passwords, as editors save them. Each error starts with the file's path.

use std::fs;
use std::path::Path;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub fn read(file: &Path) -> Result<Vec<u8>, String> {
    let bytes = fs::read(file).map_err(|error| {
        format!("{} cannot be read ({error}); correct the path, or let this user read the file", file.display())
    })?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

/// At least one.
pub fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(&read(file)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!(
            "{} holds no certificate in PEM; name a file with a whole BEGIN CERTIFICATE block",
            file.display()
        )),
    }
}

pub fn private_key(file: &Path) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(&read(file)?).map_err(|_| {
        format!("{} holds no private key in PEM without a passphrase; convert it with `openssl pkey`", file.display())
    })
}
