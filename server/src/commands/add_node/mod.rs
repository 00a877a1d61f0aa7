//! `dirmesh add-node`: the folder for one more node, configured like one that the cluster has.

mod client_certificate;
mod siblings;

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use toml_edit::{Array, DocumentMut, TableLike, value};

use self::client_certificate::ClientCertificate;
use self::siblings::{Mesh, Sibling, free_id, texts};
use super::CommandResult;
use super::cluster_folder::{ClusterFolder, FolderError, read};
use super::init::{self, CA_CERTIFICATE_FILE, CERTIFICATE_FILE, CONFIG_FILE, InitError, KEY_FILE, Ports};
use super::staging::Staging;
use crate::wording::quoted;

#[derive(clap::Args)]
#[command(
    mut_arg("ldap_port", |arg| arg.help("The port for LDAP and StartTLS [default: as on the node to start from]")),
    mut_arg("ldaps_port", |arg| arg.help("The port for LDAPS and for peers [default: as on the node to start from]"))
)]
pub struct Args {
    /// The folder that `init` wrote, with the cluster CA
    dir: PathBuf,
    /// The new node's host name or IP address
    #[arg(long, value_name = "NAME")]
    host: String,
    /// The node whose config to start from [default: the one with the highest server id that is not revoked]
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

pub fn run(args: &Args) -> CommandResult {
    let cluster = ClusterFolder::open(&args.dir)?;
    let siblings = Sibling::all_in(&cluster)?;
    let (mesh, server_id) = (Mesh::of(&siblings), free_id(&siblings, args.server_id)?);
    let like = args.like.as_deref().map(|name| cluster.node_named(name)).transpose()?;
    let candidates = siblings.iter().filter(|sibling| like.as_ref().is_none_or(|name| sibling.name == *name));
    let model = candidates.max_by_key(|sibling| (!sibling.is_revoked(&mesh.revoked), sibling.server_id));
    let model = model.ok_or(FolderError::NoNodes(args.dir.clone()))?;

    let model_ports = model.listeners().map(|address| address.map(|address| address.port));
    let ports = args.ports.or(model_ports);
    let node = ports.node(&args.host);
    node.check()?;
    let (url, [_, listener]) = (node.peer_url().to_string(), node.listen_urls().map(|url| url.to_string()));
    let is_in_the_way = |other: &&Sibling| other.url().is_some_and(|theirs| theirs == url || theirs == listener);
    if let Some(holder) = siblings.iter().filter(|other| other.name != node.name).find(is_in_the_way) {
        return Err(format!("{} is at {url} already; give another --ldap-port and --ldaps-port", holder.name).into());
    }

    let for_clients = ClientCertificate::like(model, &node.host);
    let mut config = model.config.clone();
    // Unlike `insert`, this keeps the comment above the key.
    config["server_id"] = value(server_id);
    // One node is enough to copy an OpenLDAP provider.
    config.remove("follow");
    set_listeners(&mut config, &node, ports.has_ldap());
    set_peers(&mut config, mesh, &url, args.read_only)?;
    set_certificates(&mut config, for_clients.as_ref())?;

    let mut files = node.files(&cluster.authority, config.to_string())?;
    files.extend(for_clients.iter().flat_map(|it| it.files.clone()));
    // Such as schema files, and the admin's password file.
    for text in texts(config.as_item()) {
        let path = model.folder.join(&text);
        let is_own = files.iter().any(|(name, _)| path.ends_with(name.trim_start_matches("./")))
            || for_clients.as_ref().is_some_and(|it| it.names(&text));
        if is_inside(&text) && path.is_file() && !is_own {
            files.push((text, read(&path)?));
        }
    }
    let folder = args.dir.join(&node.name);
    write(&folder, &files).map_err(|error| InitError::writing(&folder, error))?;

    let mut out = io::stdout().lock();
    writeln!(out, "Wrote {}: server {server_id}, configured like {}.", folder.display(), model.name)?;
    if let Some(ClientCertificate { paths: [certificate, key], .. }) = for_clients.filter(|it| it.files.is_empty()) {
        let host = &node.host;
        writeln!(out, "It needs a certificate for {host} that clients trust, in {certificate}, and its key in {key}.")?;
    }
    writeln!(out, "Copy the folder to its host, and start it there:")?;
    writeln!(out, "  dirmesh serve --config {}", quoted(&folder.join(CONFIG_FILE).to_string_lossy()))?;
    if model.runs_alone() {
        writeln!(out, "{} runs alone. Uncomment its [replication] table, and reload it.", model.name)?;
    }
    if !args.read_only {
        writeln!(out, "On every other node, add \"{url}\" to `replication.peers` and run `dirmesh reload`.")?;
        writeln!(out, "Until then, they do not get the new node's writes.")?;
    }
    Ok(())
}

fn set_listeners(config: &mut DocumentMut, node: &init::Node, has_ldap: bool) {
    let sockets =
        config.get("listen").map(texts).unwrap_or_default().into_iter().filter(|url| url.starts_with("ldapi://"));
    let [ldap, ldaps] = node.listen_urls().map(|url| url.to_string());
    let listen: Vec<_> = has_ldap.then_some(ldap).into_iter().chain([ldaps]).chain(sockets).collect();
    config["listen"] = value(Array::from_iter(&listen));
    if let Some(listeners) =
        config.get_mut("proxy_protocol").and_then(|table| table.as_table_like_mut()?.get_mut("listeners"))
    {
        // Those were the model's, and the new node may have other addresses.
        let named = texts(listeners);
        *listeners = value(Array::from_iter(listen.iter().filter(|url| named.contains(url))));
    }
}

fn set_peers(config: &mut DocumentMut, mut mesh: Mesh, own: &str, read_only: bool) -> Result<(), String> {
    let replication = table(config, "replication")?;
    replication.remove("read_only");
    if read_only {
        replication.insert("read_only", value(true));
    } else if !mesh.peers.iter().any(|url| url == own) {
        mesh.peers.push(own.into());
    }
    replication.insert("ca", value(CA_CERTIFICATE_FILE));
    replication.insert("peers", value(Array::from_iter(mesh.peers)));
    if !mesh.revoked.is_empty() {
        replication.insert("revoked", value(Array::from_iter(mesh.revoked)));
    }
    Ok(())
}

fn set_certificates(config: &mut DocumentMut, for_clients: Option<&ClientCertificate>) -> Result<(), String> {
    for (at, (key, own)) in [("certificate", CERTIFICATE_FILE), ("key", KEY_FILE)].into_iter().enumerate() {
        table(config, "tls")?.insert(key, value(for_clients.map_or(own, |it| &it.paths[at])));
        match for_clients {
            Some(_) => table(config, "replication")?.insert(key, value(own)),
            None => table(config, "replication")?.remove(key),
        };
    }
    Ok(())
}

fn table<'a>(config: &'a mut DocumentMut, name: &str) -> Result<&'a mut dyn TableLike, String> {
    let table = config.entry(name).or_insert_with(toml_edit::table).as_table_like_mut();
    table.ok_or_else(|| format!("`{name}` is not a table in the config to start from; correct it, or use --like"))
}

/// Whether a path in a config stays within the node's folder.
fn is_inside(path: &str) -> bool {
    Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn write(folder: &Path, files: &[(String, String)]) -> io::Result<()> {
    let staging = Staging::new(folder)?;
    staging.write_all(Path::new(""), files)?;
    staging.commit()
}
