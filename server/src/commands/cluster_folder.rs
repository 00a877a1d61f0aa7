//! The folder that `init` wrote, as later commands find it: the cluster CA, and a folder per node.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::init::{CA_CERTIFICATE_FILE, CA_KEY_FILE, CONFIG_FILE};
use crate::certificates::{Authority, CertificateError, Credentials};

pub(super) struct ClusterFolder {
    pub(super) dir: PathBuf,
    pub(super) authority: Authority,
    /// The names of the nodes' folders, sorted. Never empty.
    pub(super) nodes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum FolderError {
    #[error("cannot read {} ({error}); name the folder that `dirmesh init` wrote, as its owner", path.display())]
    Read { path: PathBuf, error: io::Error },
    #[error("cannot use {}: {error}", path.display())]
    Certificate { path: PathBuf, error: CertificateError },
    #[error("{} holds no node's folder; copy one back from its host", .0.display())]
    NoNodes(PathBuf),
    #[error("there is no node {name:?}; name one of {}", known.join(", "))]
    NoSuchNode { name: String, known: Vec<String> },
    #[error("{} is not a config with a `server_id`; find the fault with `dirmesh check`", .0.display())]
    Config(PathBuf),
}

impl ClusterFolder {
    pub(super) fn open(dir: &Path) -> Result<Self, FolderError> {
        let [certificate, key] = [CA_CERTIFICATE_FILE, CA_KEY_FILE].map(|name| dir.join(name));
        let authority = Authority::load(Credentials { certificate: read(&certificate)?, key: read(&key)? })
            .map_err(|error| FolderError::Certificate { path: key, error })?;
        let listing = fs::read_dir(dir).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let listing = listing.map_err(|error| FolderError::Read { path: dir.into(), error })?;
        let names = listing.iter().filter_map(|item| item.file_name().into_string().ok());
        let mut nodes: Vec<_> =
            names.filter(|name| !name.starts_with('.') && dir.join(name).join(CONFIG_FILE).is_file()).collect();
        nodes.sort();
        if nodes.is_empty() {
            return Err(FolderError::NoNodes(dir.into()));
        }
        Ok(Self { dir: dir.into(), authority, nodes })
    }

    pub(super) fn node_named(&self, name: &str) -> Result<String, FolderError> {
        let found = self.nodes.iter().find(|node| node.eq_ignore_ascii_case(name)).cloned();
        found.ok_or_else(|| FolderError::NoSuchNode { name: name.into(), known: self.nodes.clone() })
    }
}

pub(super) fn read(path: &Path) -> Result<String, FolderError> {
    fs::read_to_string(path).map_err(|error| FolderError::Read { path: path.into(), error })
}
