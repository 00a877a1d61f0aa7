//! `dirmesh add-node`: the folder for one more node, configured like one that the cluster has.

use std::collections::HashSet;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Component, Path, PathBuf};

use toml_edit::{Array, DocumentMut, Item, TableLike, Value, value};

use super::CommandResult;
use super::cluster_folder::{ClusterFolder, FolderError, read};
use super::init::{self, CA_CERTIFICATE_FILE, CERTIFICATE_FILE, CONFIG_FILE, InitError, KEY_FILE, Ports, shell_word};
use super::staging::Staging;
use crate::certificates::Subject;
use crate::config::{ListenUrl, PeerUrl};

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `init` wrote, with the cluster CA
    dir: PathBuf,
    /// The new node's host name or IP address
    #[arg(long, value_name = "NAME")]
    host: String,
    /// The node whose config to start from [default: the one with the highest server id]
    #[arg(long, value_name = "NAME")]
    like: Option<String>,
    /// [default: one above the highest in the folder]
    #[arg(long, value_name = "ID", value_parser = clap::value_parser!(i64).range(1..=4095))]
    server_id: Option<i64>,
    /// Take changes from peers, and refer clients' writes to them
    #[arg(long)]
    read_only: bool,
    #[command(flatten)]
    ports: Ports,
}

struct Sibling {
    name: String,
    server_id: i64,
    config: DocumentMut,
}

/// What all nodes know together, since an older node's folder lacks the peers that were added after it.
struct Mesh {
    peers: Vec<String>,
    revoked: Vec<String>,
}

impl Mesh {
    fn of(cluster: &ClusterFolder, siblings: &[Sibling]) -> Self {
        let revoked = union(siblings.iter().flat_map(|sibling| setting(&sibling.config, "replication", "revoked")));
        let is_revoked = |sibling: &&Sibling| {
            let pem = read(&cluster.dir.join(&sibling.name).join(CERTIFICATE_FILE)).unwrap_or_default();
            Subject::of_pem(pem.as_bytes()).is_ok_and(|subject| revoked.contains(&subject.fingerprint().to_string()))
        };
        let (retired, active): (Vec<_>, Vec<_>) = siblings.iter().partition(is_revoked);
        let mut peers = union(active.iter().flat_map(|sibling| setting(&sibling.config, "replication", "peers")));
        for sibling in retired {
            let (own, host) = (url_of(sibling), format!("ldaps://{}", sibling.name));
            let is_at_host = |url: &str| *url == host || url.rsplit_once(':').is_some_and(|(start, _)| start == host);
            peers.retain(|url| Some(url) != own.as_ref() && !is_at_host(url));
        }
        Self { peers, revoked }
    }

    fn apply(self, replication: &mut dyn TableLike, was_alone: bool) {
        // No list may name a model that ran alone.
        let own = replication.get("peers").filter(|_| was_alone).map(texts).unwrap_or_default();
        replication.insert("peers", value(Array::from_iter(union(own.into_iter().chain(self.peers)))));
        if !self.revoked.is_empty() {
            replication.insert("revoked", value(Array::from_iter(self.revoked)));
        }
    }
}

fn union(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}

fn setting(config: &DocumentMut, table: &str, key: &str) -> Vec<String> {
    config.get(table).and_then(|table| table.get(key)).map(texts).unwrap_or_default()
}

pub fn run(args: &Args) -> CommandResult {
    let cluster = ClusterFolder::open(&args.dir)?;
    let node = args.ports.node(&args.host);
    node.check()?;
    let siblings = siblings(&cluster)?;
    let server_id = free_id(&siblings, args.server_id)?;
    let like = args.like.as_deref().map(|name| cluster.node_named(name)).transpose()?;
    let mesh = like.is_some().then(|| Mesh::of(&cluster, &siblings));
    let candidates = siblings.into_iter().filter(|sibling| like.as_ref().is_none_or(|name| sibling.name == *name));
    let mut model = candidates.max_by_key(|sibling| sibling.server_id).ok_or(FolderError::NoNodes(args.dir.clone()))?;

    let was_alone = !model.config.contains_key("replication");
    if was_alone {
        let peers = Array::from_iter(url_of(&model));
        table(&mut model.config, "replication")?.insert("peers", value(peers));
    }
    if let Some(mesh) = mesh {
        mesh.apply(table(&mut model.config, "replication")?, was_alone);
    }
    let has_peer_certificate = !setting(&model.config, "replication", "certificate").is_empty();
    let replaced = setting(&model.config, "tls", "certificate").pop();
    let replaced = replaced.filter(|path| has_peer_certificate || path.trim_start_matches("./") != CERTIFICATE_FILE);
    adapt(&mut model.config, &node, server_id, args.read_only)?;
    let mut files = node.files(&cluster.authority, model.config.to_string())?;
    // Such as schema files, and the admin's password file.
    for text in texts(model.config.as_item()) {
        let path = args.dir.join(&model.name).join(&text);
        let inside = Path::new(&text).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if inside && path.is_file() && files.iter().all(|(name, _)| !path.ends_with(name.trim_start_matches("./"))) {
            files.push((text, read(&path)?));
        }
    }
    let folder = args.dir.join(&node.name);
    write(&folder, &files).map_err(|error| InitError::writing(&folder, error))?;

    let mut out = io::stdout().lock();
    writeln!(out, "Wrote {}: server {server_id}, configured like {}.", folder.display(), model.name)?;
    writeln!(out, "Copy the folder to its host, and start it there:")?;
    writeln!(out, "  dirmesh serve --config {}", shell_word(&folder.join(CONFIG_FILE).to_string_lossy()))?;
    if let Some(path) = replaced {
        writeln!(
            out,
            "{} shows clients {path}, but the new node shows one from the cluster CA. \
             If clients do not trust that CA, give it a certificate of its own in [tls].",
            model.name
        )?;
    }
    if was_alone {
        writeln!(out, "{} runs alone. Uncomment its [replication] table, and reload it.", model.name)?;
    }
    if !args.read_only {
        let url = node.peer_url();
        writeln!(out, "On every other node, add \"{url}\" to `replication.peers` and run `dirmesh reload`.")?;
        writeln!(out, "Until then, they do not get the new node's writes.")?;
    }
    Ok(())
}

/// Their configs are not checked, since they may name files that exist only on their hosts.
fn siblings(cluster: &ClusterFolder) -> Result<Vec<Sibling>, FolderError> {
    let sibling = |name: &String| {
        let path = cluster.dir.join(name).join(CONFIG_FILE);
        let config = read(&path)?.parse::<DocumentMut>().map_err(|_| FolderError::Config(path.clone()))?;
        let server_id = config.get("server_id").and_then(Item::as_integer).ok_or(FolderError::Config(path))?;
        Ok(Sibling { name: name.clone(), server_id, config })
    };
    cluster.nodes.iter().map(sibling).collect()
}

fn free_id(siblings: &[Sibling], wanted: Option<i64>) -> Result<i64, String> {
    let next = siblings.iter().map(|sibling| sibling.server_id).max().unwrap_or(0).saturating_add(1);
    let id = wanted.unwrap_or(next);
    match siblings.iter().find(|sibling| sibling.server_id == id) {
        Some(holder) => Err(format!("{} is server {id} already; give another --server-id", holder.name)),
        None if !(1..=4095).contains(&id) => Err("the highest server id is taken; give a free --server-id".into()),
        None => Ok(id),
    }
}

/// Where peers reach a node that has had none.
fn url_of(sibling: &Sibling) -> Option<String> {
    let listen = texts(sibling.config.get("listen")?).into_iter().find(|url| url.starts_with("ldaps://"))?;
    let mut address = ListenUrl::parse(&listen, Path::new("")).ok()?.address()?.clone();
    if address.host.parse::<IpAddr>().is_ok_and(|host| host.is_unspecified()) {
        address.host.clone_from(&sibling.name);
    }
    Some(PeerUrl(address).to_string())
}

/// Changes what is a node's own, and keeps the rest with its comments.
fn adapt(config: &mut DocumentMut, node: &init::Node, server_id: i64, read_only: bool) -> Result<(), String> {
    // Unlike `insert`, this keeps the comment above the key.
    config["server_id"] = value(server_id);
    let sockets =
        config.get("listen").map(texts).unwrap_or_default().into_iter().filter(|url| url.starts_with("ldapi://"));
    let listen: Vec<_> = node.listen_urls().map(|url| url.to_string()).into_iter().chain(sockets).collect();
    config["listen"] = value(Array::from_iter(&listen));
    // One node is enough to copy an OpenLDAP provider.
    config.remove("follow");
    if let Some(listeners) =
        config.get_mut("proxy_protocol").and_then(|table| table.as_table_like_mut()?.get_mut("listeners"))
    {
        // Those were the model's, and the new node may have other addresses.
        let named = texts(listeners);
        *listeners = value(Array::from_iter(listen.iter().filter(|url| named.contains(url))));
    }
    let tls = table(config, "tls")?;
    tls.insert("certificate", value(CERTIFICATE_FILE));
    tls.insert("key", value(KEY_FILE));

    let replication = table(config, "replication")?;
    let mut peers = replication.get("peers").map(texts).unwrap_or_default();
    for key in ["certificate", "key", "read_only"] {
        replication.remove(key);
    }
    let url = node.peer_url().to_string();
    if read_only {
        replication.insert("read_only", value(true));
    } else if !peers.contains(&url) {
        peers.push(url);
    }
    replication.insert("ca", value(CA_CERTIFICATE_FILE));
    replication.insert("peers", value(Array::from_iter(peers)));
    Ok(())
}

fn table<'a>(config: &'a mut DocumentMut, name: &str) -> Result<&'a mut dyn TableLike, String> {
    let table = config.entry(name).or_insert_with(toml_edit::table).as_table_like_mut();
    table.ok_or_else(|| format!("`{name}` is not a table in the config to start from; correct it, or use --like"))
}

/// Every string at or below `item`.
fn texts(item: &Item) -> Vec<String> {
    match item {
        Item::Value(Value::String(text)) => vec![text.value().clone()],
        Item::Value(Value::Array(values)) => values.iter().filter_map(Value::as_str).map(String::from).collect(),
        _ => item.as_table_like().into_iter().flat_map(TableLike::iter).flat_map(|(_, item)| texts(item)).collect(),
    }
}

fn write(folder: &Path, files: &[(String, String)]) -> io::Result<()> {
    let staging = Staging::new(folder)?;
    staging.write_all(Path::new(""), files)?;
    staging.commit()
}
