//! The nodes that a cluster's folder has already, and what they know together.

use std::collections::HashSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, TableLike, Value};

use crate::certificates::Subject;
use crate::commands::cluster_folder::{ClusterFolder, FolderError, read};
use crate::commands::init::{CERTIFICATE_FILE, CONFIG_FILE};
use crate::config::{Address, ListenUrl, PeerUrl};

/// Its config is not checked, since it may name files that exist only on its host.
pub(super) struct Sibling {
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) server_id: i64,
    pub(super) config: DocumentMut,
}

impl Sibling {
    pub(super) fn all_in(cluster: &ClusterFolder) -> Result<Vec<Self>, FolderError> {
        let sibling = |name: &String| {
            let folder = cluster.dir.join(name);
            let path = folder.join(CONFIG_FILE);
            let config = read(&path)?.parse::<DocumentMut>().map_err(|_| FolderError::Config(path.clone()))?;
            let server_id = config.get("server_id").and_then(Item::as_integer).ok_or(FolderError::Config(path))?;
            Ok(Self { name: name.clone(), folder, server_id, config })
        };
        cluster.nodes.iter().map(sibling).collect()
    }

    pub(super) fn setting(&self, table: &str, key: &str) -> Vec<String> {
        self.config.get(table).and_then(|table| table.get(key)).map(texts).unwrap_or_default()
    }

    pub(super) fn runs_alone(&self) -> bool {
        !self.config.contains_key("replication")
    }

    /// The addresses of its first `ldap://` and its first `ldaps://` listener.
    pub(super) fn listeners(&self) -> [Option<Address>; 2] {
        let listen = self.config.get("listen").map(texts).unwrap_or_default();
        let urls: Vec<_> = listen.iter().filter_map(|url| ListenUrl::parse(url, Path::new("")).ok()).collect();
        [false, true].map(|is_tls| {
            urls.iter().filter(|url| matches!(url, ListenUrl::Ldaps(_)) == is_tls).find_map(ListenUrl::address).cloned()
        })
    }

    /// Where peers reach it.
    pub(super) fn url(&self) -> Option<String> {
        let [_, Some(mut address)] = self.listeners() else { return None };
        if address.host.parse::<IpAddr>().is_ok_and(|host| host.is_unspecified()) {
            address.host.clone_from(&self.name);
        }
        Some(PeerUrl(address).to_string())
    }

    pub(super) fn is_revoked(&self, revoked: &[String]) -> bool {
        let pem = read(&self.folder.join(CERTIFICATE_FILE)).unwrap_or_default();
        Subject::of_pem(pem.as_bytes()).is_ok_and(|subject| revoked.contains(&subject.fingerprint().to_string()))
    }
}

/// An older node's folder lacks the peers that were added after it, and any folder may lack a revocation.
pub(super) struct Mesh {
    pub(super) peers: Vec<String>,
    pub(super) revoked: Vec<String>,
}

impl Mesh {
    pub(super) fn of(siblings: &[Sibling]) -> Self {
        let revoked = union(siblings.iter().flat_map(|sibling| sibling.setting("replication", "revoked")));
        let (retired, active): (Vec<_>, Vec<_>) = siblings.iter().partition(|sibling| sibling.is_revoked(&revoked));
        // No list may name a node that runs alone.
        let alone = active.iter().filter(|sibling| sibling.runs_alone()).filter_map(|sibling| sibling.url());
        let mut peers = union(alone.chain(active.iter().flat_map(|sibling| sibling.setting("replication", "peers"))));
        for sibling in retired {
            let (own, host) = (sibling.url(), format!("ldaps://{}", sibling.name));
            let is_at_host = |url: &str| *url == host || url.rsplit_once(':').is_some_and(|(start, _)| start == host);
            peers.retain(|url| Some(url) != own.as_ref() && !is_at_host(url));
        }
        Self { peers, revoked }
    }
}

fn union(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}

pub(super) fn free_id(siblings: &[Sibling], wanted: Option<i64>) -> Result<i64, String> {
    let next = siblings.iter().map(|sibling| sibling.server_id).max().unwrap_or(0).saturating_add(1);
    let id = wanted.unwrap_or(next);
    match siblings.iter().find(|sibling| sibling.server_id == id) {
        Some(holder) => Err(format!("{} is server {id} already; give another --server-id", holder.name)),
        None if !(1..=4095).contains(&id) => Err("the highest server id is taken; give a free --server-id".into()),
        None => Ok(id),
    }
}

/// Every string at or below `item`.
pub(super) fn texts(item: &Item) -> Vec<String> {
    match item {
        Item::Value(Value::String(text)) => vec![text.value().clone()],
        Item::Value(Value::Array(values)) => values.iter().filter_map(Value::as_str).map(String::from).collect(),
        _ => item.as_table_like().into_iter().flat_map(TableLike::iter).flat_map(|(_, item)| texts(item)).collect(),
    }
}
