//! The certificate that a node shows clients, where it is not the one from the cluster CA.
//!
//! Clients trust its issuer and may not trust the cluster CA, so a new node must not quietly fall back on that.

use std::path::Path;

use super::siblings::Sibling;
use crate::certificates;
use crate::commands::cluster_folder::read;
use crate::commands::init::{CERTIFICATE_FILE, KEY_FILE};

pub(super) struct ClientCertificate {
    /// Of the certificate and its key, in the new node's config.
    pub(super) paths: [String; 2],
    /// The model's own, if they are valid for the new host too. A key goes to no host that has no use for it.
    pub(super) files: Vec<(String, String)>,
}

impl ClientCertificate {
    pub(super) fn like(model: &Sibling, host: &str) -> Option<Self> {
        let plain = |mut paths: Vec<String>| paths.pop().map(|path| path.trim_start_matches("./").to_owned());
        let theirs = [plain(model.setting("tls", "certificate"))?, plain(model.setting("tls", "key"))?];
        let for_peers = match model.runs_alone() {
            true => CERTIFICATE_FILE.into(),
            false => plain(model.setting("replication", "certificate"))?,
        };
        if theirs[0] == for_peers {
            return None;
        }
        let is_taken = theirs.iter().any(|path| [CERTIFICATE_FILE, KEY_FILE].contains(&path.as_str()));
        let paths = if is_taken { ["tls.crt", "tls.key"].map(String::from) } else { theirs.clone() };
        let contents = theirs.map(|path| read(&model.folder.join(&path)).ok().filter(|_| super::is_inside(&path)));
        let mut files = match contents {
            [Some(certificate), Some(key)] if certificates::is_valid_for(certificate.as_bytes(), host) => {
                paths.iter().cloned().zip([certificate, key]).collect()
            }
            _ => Vec::new(),
        };
        // One file may hold both.
        files.dedup();
        Some(Self { paths, files })
    }

    pub(super) fn names(&self, path: &str) -> bool {
        self.paths.iter().any(|own| Path::new(own) == Path::new(path.trim_start_matches("./")))
    }
}
