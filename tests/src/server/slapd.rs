//! OpenLDAP as Debian packages it, tuned for speed, with dirmesh's indexes and dirmesh's durability.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, thread};

use super::Settings;
use crate::ADMIN_PASSWORD;
use crate::entry::ssha;

const DEFAULT_ACCESS: &str = "access to attrs=userPassword by self write by anonymous auth by * none
access to * by users read by * auth";

pub(super) static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut usual = env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join("slapd"));
    let found = env::var_os("SLAPD").map(PathBuf::from).or_else(|| usual.find(|file| file.is_file()));
    found.and_then(|file| file.canonicalize().ok()).expect("slapd is installed, or SLAPD names it; see tests/bench")
});

pub(super) fn serve(settings: &Settings, config: &Path) -> Command {
    let mut command = Command::new(&*BINARY);
    // Any debug level keeps it in the foreground, and this one prints only what stops it.
    command.args(["-d", "none", "-h", &settings.listen.join(" "), "-f"]).arg(config);
    with_data_folder(command, config)
}

pub(super) fn import(settings: &Settings, config: &Path) -> Command {
    let mut command = Command::new(&*BINARY);
    command.args(["-T", "add", "-q", "-S", &settings.server_id.to_string(), "-f"]).arg(config);
    if !settings.peers.is_empty() {
        command.arg("-w"); // Writes the contextCSN, without which it would serve no consumer.
    }
    command.arg("-l");
    with_data_folder(command, config)
}

fn with_data_folder(command: Command, config: &Path) -> Command {
    fs::create_dir_all(config.with_file_name("data")).expect("a writable folder");
    command
}

pub(super) fn config(settings: &Settings, folder: &Path) -> String {
    let Settings { server_id, suffix, peers, .. } = settings;
    // `/` for an installed package, else the folder that it was unpacked into.
    let root = BINARY.ancestors().nth(3).expect("slapd is in usr/sbin").display();
    let folder = folder.display();
    let cores = thread::available_parallelism().map_or(1, usize::from);
    // A refresh holds a thread for each peer, so with too few a large mesh would wait on itself.
    let threads = cores + peers.len().max(2);
    let password = ssha(ADMIN_PASSWORD);
    let (first_lines, last_lines) = (settings.first_lines.join("\n"), settings.last_lines.join("\n"));
    // The first rule that fits counts, so these would shut out any that follow.
    let access = if last_lines.contains("access to") { "" } else { DEFAULT_ACCESS };
    let replication = if peers.is_empty() { String::new() } else { replication(settings, &folder.to_string()) };
    format!(
        r#"include "{root}/etc/ldap/schema/core.schema"
include "{root}/etc/ldap/schema/cosine.schema"
include "{root}/etc/ldap/schema/inetorgperson.schema"
include "{root}/etc/ldap/schema/nis.schema"
modulepath "{root}/usr/lib/ldap"
moduleload back_mdb
moduleload syncprov
# Only to define memberOf. The overlay would slow its group writes, so it stays off.
moduleload memberof
serverID {server_id}
loglevel 0
# On few cores, the default of 16 searches about a fifth slower.
threads {threads}
tool-threads {cores}
sizelimit unlimited
sortvals member uniqueMember
TLSCACertificateFile "{folder}/ca.crt"
TLSCertificateFile "{folder}/node.crt"
TLSCertificateKeyFile "{folder}/node.key"
{first_lines}

database mdb
suffix "{suffix}"
rootdn "cn=admin,{suffix}"
rootpw {password}
directory "{folder}/data"
maxsize 17179869184
# Read-ahead makes large folios, which double the cost of writing a page.
envflags nordahead
index objectClass,member,uniqueMember,memberUid,memberOf,uidNumber,gidNumber,entryUUID eq
index cn,sn,givenName,uid,mail eq,sub
# Faster to change and slower to read. uniqueMember keeps the other layout, so that the benchmark has both.
multival member 1000,100
{access}
{replication}
{last_lines}
"#
    )
}

/// Plain syncrepl: delta-syncrepl syncs a second database for every change, and is slower for entries this small.
fn replication(Settings { suffix, peers, .. }: &Settings, folder: &str) -> String {
    let mut lines = vec!["index entryCSN eq".to_owned()];
    for (number, peer) in (1..).zip(peers) {
        lines.push(format!(
            "syncrepl rid={number:03} provider={peer} type=refreshAndPersist retry=\"1 +\" searchbase=\"{suffix}\" \
             bindmethod=simple binddn=\"cn=admin,{suffix}\" credentials={ADMIN_PASSWORD} \
             tls_cacert=\"{folder}/ca.crt\" tls_reqcert=demand"
        ));
    }
    // The session log spares a node that was stopped the present phase.
    let provider =
        ["multiprovider on", "overlay syncprov", "syncprov-checkpoint 1000 10", "syncprov-sessionlog 2000000"];
    lines.extend(provider.map(String::from));
    lines.join("\n")
}
