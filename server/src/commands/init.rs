//! `dirmesh init`: a cluster CA, and one folder per node that can be copied to its host and served as it is.

use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use rustls::pki_types::DnsName;

use super::CommandResult;
use super::staging::Staging;
use crate::certificates::{Authority, CertificateError};
use crate::config::{Address, ListenUrl, PeerUrl};
use crate::password;
use crate::wording::quoted;

pub const CONFIG_FILE: &str = "dirmesh.toml";
pub const CERTIFICATE_FILE: &str = "node.crt";
pub const KEY_FILE: &str = "node.key";
pub const CA_CERTIFICATE_FILE: &str = "ca.crt";
pub const CA_KEY_FILE: &str = "ca.key";

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder
    dir: PathBuf,
    /// The DN at the top of the directory, such as dc=example,dc=com
    #[arg(long, value_name = "DN")]
    suffix: String,
    /// A node's host name or IP address, once per node [default: one node on this machine]
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    #[command(flatten)]
    ports: Ports,
}

#[derive(clap::Args)]
pub struct Ports {
    /// The port for LDAP and StartTLS [default: 389, or 3891 with no --host]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    ldap_port: Option<u16>,
    /// The port for LDAPS and for peers [default: 636, or 6361 with no --host]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    ldaps_port: Option<u16>,
}

impl Ports {
    /// With these for LDAP and LDAPS where none was given.
    pub(super) fn or(&self, [ldap, ldaps]: [Option<u16>; 2]) -> Self {
        Self { ldap_port: self.ldap_port.or(ldap), ldaps_port: self.ldaps_port.or(ldaps) }
    }

    pub(super) fn has_ldap(&self) -> bool {
        self.ldap_port.is_some()
    }

    pub(super) fn node(&self, host: &str) -> Node {
        self.node_named(host, host, [389, 636])
    }

    /// On ports that need no privilege, since this is for trying things out.
    pub(super) fn local_node(&self) -> Node {
        self.node_named("local", "127.0.0.1", [3891, 6361])
    }

    /// The port that was given for peers, if one was.
    pub(super) fn peer_port(&self) -> Option<u16> {
        self.ldaps_port
    }

    fn node_named(&self, name: &str, host: &str, [ldap_port, ldaps_port]: [u16; 2]) -> Node {
        Node {
            name: name.to_ascii_lowercase(),
            host: host.to_ascii_lowercase(),
            ldap_port: self.ldap_port.unwrap_or(ldap_port),
            ldaps_port: self.ldaps_port.unwrap_or(ldaps_port),
            peers: None,
        }
    }
}

pub fn run(args: &Args) -> CommandResult {
    let nodes = match args.hosts.as_slice() {
        [] => vec![args.ports.local_node()],
        hosts => hosts.iter().map(|host| args.ports.node(host)).collect(),
    };
    let clear = password::generate()?;
    let cluster = Cluster { suffix: args.suffix.clone(), admin_hash: password::hash(clear.as_bytes())?, nodes };
    let configs = cluster.write(&args.dir)?;

    let mut out = io::stdout().lock();
    writeln!(out, "Admin DN:       {}\nAdmin password: {clear}", cluster.admin_dn())?;
    writeln!(out, "Only its hash is stored, so note the password now.\n")?;
    let step =
        if args.hosts.is_empty() { "Start the node" } else { "Copy each folder to its host, and start it there" };
    writeln!(out, "{step}:")?;
    for config in configs {
        writeln!(out, "  dirmesh serve --config {}", quoted(&config.to_string_lossy()))?;
    }
    writeln!(out, "\nHave clients trust {}.", args.dir.join(CA_CERTIFICATE_FILE).display())?;
    let key = args.dir.join(CA_KEY_FILE);
    Ok(writeln!(out, "Keep {} off the nodes: whoever holds it can join the cluster.", key.display())?)
}

#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error("{} is not empty, and nothing is ever overwritten; remove it, or choose another name", .0.display())]
    NotEmpty(PathBuf),
    #[error("cannot write {} ({error}); name a folder that this user can create", dir.display())]
    Write { dir: PathBuf, error: io::Error },
    #[error("the suffix {0:?} is not a DN; write one such as dc=example,dc=com")]
    Suffix(String),
    #[error("{0:?} is not a host name or an IP address; give one such as ldap1.example.com, with no scheme or port")]
    Host(String),
    #[error("{0:?} cannot name a node's folder; give each node a plain name of its own")]
    Name(String),
    #[error("port {0} is given for both LDAP and LDAPS; choose two ports")]
    SamePort(u16),
    #[error("a cluster has from 1 to 4095 nodes, not {0}; change the list of hosts")]
    NodeCount(usize),
    #[error(transparent)]
    Certificate(#[from] CertificateError),
}

impl InitError {
    pub(super) fn writing(dir: &Path, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::DirectoryNotEmpty => Self::NotEmpty(dir.into()),
            _ => Self::Write { dir: dir.into(), error },
        }
    }
}

pub struct Cluster {
    pub suffix: String,
    pub admin_hash: String,
    /// They get the server ids 1, 2 and so on.
    pub nodes: Vec<Node>,
}

#[derive(Clone)]
pub struct Node {
    /// The name of its folder.
    pub name: String,
    /// The name or IP address that clients and peers reach it by.
    pub host: String,
    pub ldap_port: u16,
    pub ldaps_port: u16,
    /// What it dials, if not every node by its own address.
    pub peers: Option<Vec<PeerUrl>>,
}

impl Cluster {
    pub fn admin_dn(&self) -> String {
        format!("cn=admin,{}", self.suffix)
    }

    /// Fills `dir`, which must be new or empty, and gives the path of each node's config.
    pub fn write(&self, dir: &Path) -> Result<Vec<PathBuf>, InitError> {
        self.check()?;
        let failed = |error| InitError::writing(dir, error);
        let authority = Authority::generate()?;
        let staging = stage_cluster(dir, &authority).map_err(failed)?;
        for (server_id, node) in (1..).zip(&self.nodes) {
            let files = node.files(&authority, self.config(server_id, node))?;
            staging.write_all(Path::new(&node.name), &files).map_err(failed)?;
        }
        staging.commit().map_err(failed)?;
        Ok(self.nodes.iter().map(|node| dir.join(&node.name).join(CONFIG_FILE)).collect())
    }

    fn check(&self) -> Result<(), InitError> {
        if !schema::Schema::builtin().parse_dn(self.suffix.as_bytes()).is_ok_and(|dn| !dn.is_root()) {
            return Err(InitError::Suffix(self.suffix.clone()));
        }
        if !(1..=4095).contains(&self.nodes.len()) {
            return Err(InitError::NodeCount(self.nodes.len()));
        }
        for (at, node) in self.nodes.iter().enumerate() {
            node.check()?;
            if self.nodes[..at].iter().any(|earlier| earlier.name == node.name) {
                return Err(InitError::Name(node.name.clone()));
            }
        }
        Ok(())
    }

    pub(super) fn config(&self, server_id: u16, node: &Node) -> String {
        let [suffix, admin_dn, admin_hash] = [&self.suffix, &self.admin_dn(), &self.admin_hash].map(toml_text);
        let [ldap, ldaps] = node.listen_urls().map(toml_text);
        let peers = node.peers.clone().unwrap_or_else(|| self.nodes.iter().map(Node::peer_url).collect());
        let peers = peers.iter().map(toml_text).collect::<Vec<_>>().join(", ");
        let off = if self.nodes.len() == 1 && node.peers.is_none() { "# " } else { "" };
        format!(
            r#"# One dirmesh node. Relative paths start at this file's folder.

server_id = {server_id}  # No two nodes may share one.
suffix = {suffix}
data_dir = "data"
listen = [{ldap}, {ldaps}]
# plaintext_binds = "loopback"  # Passwords without TLS: or "anywhere", or "nowhere".
# recycle_bin = "30d"  # How long a deleted entry can be brought back.
# log_level = "info"

[admin]
dn = {admin_dn}
# To change it, put what `dirmesh hash-password` prints here, on every node.
password = {admin_hash}

[tls]
certificate = "{CERTIFICATE_FILE}"
key = "{KEY_FILE}"

# Whoever holds a certificate from this CA is a peer, and can read everything.
# The list may include this node, so that all nodes can share it.
{off}[replication]
{off}ca = "{CA_CERTIFICATE_FILE}"
{off}peers = [{peers}]
# read_only = true  # Take changes from peers, and refer clients' writes to them.

[schema]
files = []  # OpenLDAP .schema or .ldif files, besides the built-in schema.

# These are the default access rules. The first [[access]] table replaces both, so uncomment them before you add one.
# [[access]]
# who = ["users"]
# allow = ["read"]
#
# [[access]]
# who = ["self"]
# attributes = ["userPassword"]
# allow = ["write"]
"#
        )
    }
}

/// Starts a cluster's folder, the only place for its CA's key.
pub(super) fn stage_cluster(dir: &Path, authority: &Authority) -> io::Result<Staging> {
    let (staging, ca) = (Staging::new(dir)?, authority.credentials());
    staging.write(Path::new(CA_CERTIFICATE_FILE), &ca.certificate)?;
    staging.write(Path::new(CA_KEY_FILE), &ca.key)?;
    Ok(staging)
}

impl Node {
    /// What its folder holds, by name, with a new key and certificate.
    pub(super) fn files(&self, authority: &Authority, config: String) -> Result<Vec<(String, String)>, InitError> {
        let own = authority.issue(&self.name, &self.certified_hosts())?;
        Ok(vec![
            (CONFIG_FILE.into(), config),
            (CERTIFICATE_FILE.into(), own.certificate),
            (KEY_FILE.into(), own.key),
            (CA_CERTIFICATE_FILE.into(), authority.credentials().certificate.clone()),
        ])
    }

    pub(super) fn check(&self) -> Result<(), InitError> {
        if self.host.parse::<IpAddr>().is_err() && DnsName::try_from(self.host.as_str()).is_err() {
            return Err(InitError::Host(self.host.clone()));
        }
        if self.name.contains('/') || ["", ".", "..", CA_CERTIFICATE_FILE, CA_KEY_FILE].contains(&self.name.as_str()) {
            return Err(InitError::Name(self.name.clone()));
        }
        if self.ldap_port == self.ldaps_port {
            return Err(InitError::SamePort(self.ldap_port));
        }
        Ok(())
    }

    pub(super) fn listen_urls(&self) -> [ListenUrl; 2] {
        let address = |port| Address { host: self.listen_host(), port };
        [ListenUrl::Ldap(address(self.ldap_port)), ListenUrl::Ldaps(address(self.ldaps_port))]
    }

    pub fn peer_url(&self) -> PeerUrl {
        PeerUrl(Address { host: self.host.clone(), port: self.ldaps_port })
    }

    /// A node named by loopback stays there. Any other listens everywhere, since its name may lead through NAT.
    fn listen_host(&self) -> String {
        match self.host.parse::<IpAddr>() {
            Ok(address) if address.is_loopback() => address.to_string(),
            Ok(IpAddr::V6(_)) => "::".into(),
            _ if self.host == "localhost" => "127.0.0.1".into(),
            _ => "0.0.0.0".into(),
        }
    }

    /// Loopback is included only for a node that lives there.
    fn certified_hosts(&self) -> Vec<String> {
        match self.listen_host().as_str() {
            "127.0.0.1" => vec!["127.0.0.1".into(), "localhost".into()],
            _ => vec![self.host.trim_end_matches('.').into()],
        }
    }
}

/// A TOML string, whatever the text holds.
fn toml_text(text: impl ToString) -> String {
    toml::Value::String(text.to_string()).to_string()
}

#[cfg(test)]
pub(crate) mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use tempfile::TempDir;

    use super::*;
    use crate::config::Config;

    pub(crate) fn cluster_of(hosts: &[&str]) -> Cluster {
        let node = |host: &&str| Node {
            name: (*host).into(),
            host: (*host).into(),
            ldap_port: 389,
            ldaps_port: 636,
            peers: None,
        };
        let admin_hash = "{SHA}AAAAAAAAAAAAAAAAAAAAAAAAAAA=".into();
        Cluster { suffix: "dc=example".into(), admin_hash, nodes: hosts.iter().map(node).collect() }
    }

    pub(crate) fn write(cluster: &Cluster) -> (TempDir, Vec<Config>) {
        let folder = tempfile::tempdir().unwrap();
        let files = cluster.write(&folder.path().join("cluster")).unwrap();
        (folder, files.iter().map(|file| Config::load(file).unwrap()).collect())
    }

    fn tree(path: &Path) -> Vec<PathBuf> {
        let children = fs::read_dir(path).into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path()));
        children.chain([path.into()]).collect()
    }

    #[test]
    fn every_node_gets_its_own_id_all_peers_and_private_files_but_not_the_ca_key() {
        let (folder, configs) = write(&cluster_of(&["a.example", "192.0.2.1", "2001:db8::1"]));
        for (id, config) in (1..).zip(&configs) {
            assert_eq!((config.server_id, config.replication.as_ref().unwrap().peers.len()), (id, 3));
        }
        let dir = folder.path().join("cluster");
        let ca_key = fs::read(dir.join(CA_KEY_FILE)).unwrap();
        assert_eq!(tree(&dir).iter().filter(|path| fs::read(path).is_ok_and(|bytes| bytes == ca_key)).count(), 1);
        assert!(tree(&dir).iter().all(|path| fs::metadata(path).unwrap().permissions().mode() & 0o077 == 0));
    }

    #[test]
    fn any_suffix_stays_text_and_a_single_node_does_not_replicate() {
        let suffix = "o=a\\, \\\"b\\\" 'c'\n[replication]\u{7f}é";
        let (_folder, configs) = write(&Cluster { suffix: suffix.into(), ..cluster_of(&["localhost"]) });
        assert_eq!(configs[0].suffix.get_ref(), suffix);
        assert!(configs[0].replication.is_none());
    }

    #[test]
    fn an_empty_folder_is_filled_and_a_used_one_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        cluster_of(&["a"]).write(folder.path()).unwrap();
        let before = tree(folder.path());
        assert_eq!(before.len(), 8);
        assert!(matches!(cluster_of(&["b"]).write(folder.path()), Err(InitError::NotEmpty(_))));
        assert_eq!(tree(folder.path()), before);
    }

    #[test]
    fn a_failure_leaves_nothing_behind() {
        let folder = tempfile::tempdir().unwrap();
        let mut fails_midway = cluster_of(&["a", "b"]);
        fails_midway.nodes[1].name = "x".repeat(300);
        let bad_hosts = [&["../a"][..], &["a", "a"], &["a:389"], &["ca.key"], &[""], &[]].map(cluster_of);
        for cluster in bad_hosts.iter().chain([&fails_midway]) {
            assert!(cluster.write(&folder.path().join("cluster")).is_err());
            assert_eq!(tree(folder.path()).len(), 1);
        }
    }
}
