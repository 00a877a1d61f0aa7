//! `dirmesh convert`: a node's folder from an OpenLDAP config, and a list of all that could not be carried over.

mod access;
mod admin;
mod attributes;
mod cluster;
mod data;
mod definitions;
mod draft;
mod limits;
mod notes;
mod original;
mod policy;
mod slapd;
mod tls;

use std::fmt::Write as _;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::cluster::Member;
use self::data::Data;
use self::draft::Draft;
use self::notes::Notes;
use self::original::Original;
use self::slapd::Slapd;
use super::CommandResult;
use super::init::{self, CA_KEY_FILE, CONFIG_FILE, Cluster, InitError, Ports};
use super::staging::Staging;
use crate::certificates::Authority;
use crate::setup::{Setup, SetupError};
use crate::wording::{printable, quoted};

const NOTES_FILE: &str = "not-converted.txt";

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(clap::Args)]
pub struct Args {
    /// A slapd.conf, a slapd.d folder, or the output of `slapcat -n0`
    #[arg(value_name = "SLAPD-CONFIG")]
    original: PathBuf,
    /// A new or empty folder for the node
    dir: PathBuf,
    /// The output of slapcat, which holds the password policy
    #[arg(long, value_name = "LDIF")]
    data: Option<PathBuf>,
    /// The database to convert [default: the first]
    #[arg(long, value_name = "DN")]
    suffix: Option<String>,
    /// The node's host name or IP address [default: loopback, or this host if it has peers]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// [default: this host's serverID]
    #[arg(long, value_name = "ID", value_parser = clap::value_parser!(u16).range(1..=4095))]
    server_id: Option<u16>,
    /// A new or empty folder for the cluster CA [default: DIR-cluster]
    #[arg(long, value_name = "DIR")]
    cluster_dir: Option<PathBuf>,
    #[command(flatten)]
    ports: Ports,
}

pub fn run(args: &Args) -> CommandResult {
    let notes = Notes::default();
    let slapd = Slapd::read(&args.original, &notes)?;
    let definitions = definitions::convert(&slapd, &notes)?;
    let mut original = Original::new(&slapd, &definitions.schema, &notes, args.suffix.as_deref(), &args.original)?;
    original.data = args.data.as_ref().map(|path| Data::read(path, original.schema, &original.suffix)).transpose()?;
    let member = cluster::member(&original, args)?;
    member.node.check()?;
    let cluster_dir = cluster_dir(args)?;
    let authority = Authority::generate()?;

    let folder = Folder { dir: &args.dir, member: &member, authority: &authority };
    let mut draft = folder.draft(&original, definitions.text)?;
    let follow = cluster::follow(&original)?;
    original.list_the_rest();
    draft.config.set_trailing(follow);
    draft.files.push((NOTES_FILE.into(), notes.to_string().trim_start().into()));
    folder.write(&draft, &cluster_dir)?;

    let (from, config) = (args.original.display(), args.dir.join(CONFIG_FILE));
    let mut out = io::stdout().lock();
    writeln!(out, "{}", printable(&format!("Converted {} from {from} into {}.", original.suffix, config.display())))?;
    Ok(write!(out, "{notes}{}", next_steps(args, &member, &cluster_dir)?)?)
}

/// Beside the node's folder, which must never hold the CA's key.
fn cluster_dir(args: &Args) -> Outcome<PathBuf> {
    let dir = resolved(&args.dir)?;
    let mut beside = args.dir.file_name().map_or(dir.clone(), |name| args.dir.with_file_name(name)).into_os_string();
    beside.push("-cluster");
    let cluster_dir = args.cluster_dir.clone().unwrap_or(beside.into());
    if resolved(&cluster_dir).map(|it| it.starts_with(&dir) || dir.starts_with(it))? {
        return Err("the cluster CA's key must stay out of the node's folder; give a --cluster-dir beside it".into());
    }
    Ok(cluster_dir)
}

/// With the links of the part that exists followed.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let found =
        path.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    Ok(found.unwrap_or(path).components().collect())
}

struct Folder<'a> {
    dir: &'a Path,
    member: &'a Member,
    authority: &'a Authority,
}

impl Folder<'_> {
    fn draft(&self, original: &Original<'_>, schema: Option<String>) -> Outcome<Draft> {
        let Member { node, server_id, is_read_only, .. } = self.member;
        let cluster =
            Cluster { suffix: original.suffix.text().into(), admin_hash: String::new(), nodes: vec![node.clone()] };
        let mut draft = Draft { config: cluster.config(*server_id, node).parse()?, files: Vec::new() };
        admin::convert(original, &mut draft)?;
        if *is_read_only {
            draft.set("replication", "read_only", true);
        }
        for directive in original.all("loglevel") {
            for level in &directive.words {
                match level.to_ascii_lowercase().as_str() {
                    "stats" | "256" => draft.set("", "log_operations", true),
                    "none" | "0" => {}
                    _ => original.notes.lost(&directive.origin, format_args!("the log level {level}; see `log_level`")),
                }
            }
        }
        if let Some(text) = schema {
            draft.set_list("schema", "files", [definitions::FILE.into()]);
            draft.files.push((definitions::FILE.into(), text));
        }
        // So that a fault of the folder itself is not blamed on a certificate.
        self.stage(&draft)?;
        let lacks_certificate_check =
            tls::convert(original, &mut draft, &|tried| self.stage(tried).map(drop).map_err(|it| it.to_string()));
        attributes::convert(original, &mut draft);
        limits::convert(original, &mut draft)?;
        let users_change_passwords = policy::convert(original, &mut draft);
        let access = access::convert(original, access::Context { lacks_certificate_check, users_change_passwords })?;
        draft.set("", "plaintext_binds", if access.binds_need_tls { "nowhere" } else { "anywhere" });
        access.tables.into_iter().for_each(|table| draft.append("", "access", table));
        Ok(draft)
    }

    /// Writes the node's files out of sight, and loads them as `serve` would.
    fn stage(&self, draft: &Draft) -> Outcome<(Staging, Vec<(String, String)>)> {
        let failed = |error| InitError::writing(self.dir, error);
        let mut files = self.member.node.files(self.authority, draft.config.to_string())?;
        files.extend(draft.files.iter().cloned());
        let staging = Staging::new(self.dir).map_err(failed)?;
        staging.write_all(Path::new(""), &files).map_err(failed)?;
        match Setup::load(&staging.path().join(CONFIG_FILE)) {
            Ok(_) => Ok((staging, files)),
            Err(SetupError::Config(error)) => {
                Err(error.message.replace(&format!("{}/", staging.path().display()), "").into())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The cluster's folder gets a copy of the node's, for `add-node` to start from.
    fn write(&self, draft: &Draft, cluster_dir: &Path) -> Outcome<()> {
        let (node, files) = self.stage(draft)?;
        let (name, existed) = (Path::new(&self.member.node.name), cluster_dir.exists());
        let failed = |error| InitError::writing(cluster_dir, error);
        let cluster = init::stage_cluster(cluster_dir, self.authority).map_err(failed)?;
        cluster.write_all(name, &files).and_then(|()| cluster.commit()).map_err(failed)?;
        Ok(node.commit().map_err(|error| {
            // It was new or empty a moment ago.
            let _ = fs::remove_dir_all(cluster_dir);
            let _ = existed.then(|| fs::create_dir(cluster_dir));
            InitError::writing(self.dir, error)
        })?)
    }
}

fn next_steps(args: &Args, member: &Member, cluster_dir: &Path) -> Outcome<String> {
    let word = |path: &Path| quoted(&path.to_string_lossy());
    let (config, cluster) = (word(&args.dir.join(CONFIG_FILE)), word(cluster_dir));
    let mut text = format!("\nThis list is kept in {}.\n", word(&args.dir.join(NOTES_FILE)));
    let [ldap, ldaps] = member.node.listen_urls();
    let data = args.data.as_deref().map_or_else(|| "data.ldif".into(), word);
    writeln!(text, "The node listens on {ldap} and {ldaps}. Give it its entries in one of two ways.")?;
    writeln!(text, "To follow slapd while it still takes writes, set up [follow] in {config}.")?;
    writeln!(text, "To move at once, stop writes to slapd, and load what slapcat then prints:")?;
    writeln!(text, "  dirmesh import --config {config} {data}")?;
    writeln!(text, "Then start the node:")?;
    writeln!(text, "  dirmesh serve --config {config}")?;
    if member.is_read_only && !member.others.is_empty() {
        let step = "Convert a provider's config instead, and make this node with `dirmesh add-node --read-only`";
        writeln!(text, "It is read-only, and its peers must have the same cluster CA. {step}.")?;
    } else if !member.others.is_empty() {
        writeln!(
            text,
            "Do not convert the other providers' configs, since all need one cluster CA. Make their folders:"
        )?;
        let ports_differ = member.others.iter().any(|(peer, _)| peer.0.port != member.node.ldaps_port);
        for (peer, id) in &member.others {
            let port = ports_differ.then(|| format!(" --ldaps-port {}", peer.0.port));
            let id = id.filter(|&id| id > 0).map(|id| format!(" --server-id {id}"));
            let (host, port, id) = (quoted(&peer.0.host), port.unwrap_or_default(), id.unwrap_or_default());
            writeln!(text, "  dirmesh add-node {cluster} --host {host}{id}{port}")?;
        }
    }
    let key = word(&cluster_dir.join(CA_KEY_FILE));
    writeln!(text, "Keep {key} off the nodes: whoever holds it can join the cluster.")?;
    Ok(text)
}
