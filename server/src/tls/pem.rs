//! Files with certificates, keys or passwords, as editors save them. Each error starts with the file's path.

use std::collections::hash_map::{Entry, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Reads each file only once, since it may be a pipe.
#[derive(Default)]
pub struct Files {
    pub folder: PathBuf,
    known: HashMap<PathBuf, Vec<u8>>,
}

impl Files {
    /// Relative paths start at `folder`.
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), known: HashMap::new() }
    }

    /// `parse` is given the whole path and the content.
    pub fn read<T>(&mut self, file: &Path, parse: Parse<T>) -> Result<T, String> {
        let file = self.folder.join(file);
        let bytes = match self.known.entry(file.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(read(&file)?),
        };
        parse(&file, bytes)
    }
}

pub type Parse<T> = fn(&Path, &[u8]) -> Result<T, String>;

fn read(file: &Path) -> Result<Vec<u8>, String> {
    let bytes = fs::read(file).map_err(|error| {
        format!("{} cannot be read ({error}); correct the path, or let this user read the file", file.display())
    })?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

/// At least one.
pub fn certificates(file: &Path, bytes: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(bytes).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!(
            "{} holds no certificate in PEM; name a file with a whole BEGIN CERTIFICATE block",
            file.display()
        )),
    }
}

pub fn private_key(file: &Path, bytes: &[u8]) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(bytes).map_err(|_| {
        format!("{} holds no private key in PEM without a passphrase; convert it with `openssl pkey`", file.display())
    })
}
