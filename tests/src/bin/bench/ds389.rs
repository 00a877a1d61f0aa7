//! 389 Directory Server as Debian packages it, tuned for speed, with dirmesh's indexes and dirmesh's durability.
//!
//! `dscreate` would write to /etc and start a service. So the instance is laid out here, from the package's template,
//! in folders of its own, and listens on loopback alone.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use dirmesh_tests::code::SUCCESS;
use dirmesh_tests::entry::ssha;
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Client, Daemon, Port, SUFFIX, Signal, Wire, run, wait_for};
use tempfile::TempDir;

use crate::corpus::Contents;
use crate::instance::Site;
use crate::turn::Late;

/// What lets users read all but passwords. It goes on the suffix entry.
pub const ACI: &str = r#"(targetattr != "userPassword")(version 3.0; acl "users"; allow (read, search, compare) userdn = "ldap:///all";)"#;
const DATABASE: &str = "cn=ldbm database,cn=plugins,cn=config";
/// The default level. Naming one keeps the server in the foreground.
const LOG_LEVEL: &str = "266354688";
const SHARED_MEMORY: &str = "/dev/shm";

pub struct Ds389 {
    // First, so that the process ends before its folders and its ports are given up.
    process: Option<Daemon>,
    /// By their TLS addresses.
    pub peers: Vec<SocketAddr>,
    id: usize,
    contents: Contents,
    /// `/` for an installed package, else the folder that it was unpacked into.
    root: PathBuf,
    ports: [Port; 2],
    folder: TempDir,
    database_home: TempDir,
}

pub fn binary() -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut usual = env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join("ns-slapd"));
    let found = usual.find(|file| file.is_file());
    Ok(found.context("389 DS is not installed; run tests/bench, or leave it out of `--servers`")?.canonicalize()?)
}

impl Ds389 {
    pub fn new(site: &Site, id: usize, contents: Contents) -> Result<Self> {
        let folder = TempDir::with_prefix_in(format!("389-{id}-"), &site.folder)?;
        site.authority.certify(folder.path());
        fs::write(folder.path().join("ca.crt"), site.authority.pem())?;
        let root = binary()?.ancestors().nth(3).context("ns-slapd is not in usr/sbin")?.to_owned();
        let database_home = TempDir::with_prefix_in("dirmesh-bench-", SHARED_MEMORY)?;
        let ports = [Port::reserve(), Port::reserve()];
        Ok(Self { process: None, peers: Vec::new(), id, contents, root, ports, folder, database_home })
    }

    pub fn addresses(&self) -> [SocketAddr; 2] {
        self.ports.each_ref().map(Port::address)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Daemon::pid)
    }

    /// The server takes its name from this folder's.
    fn name(&self) -> String {
        format!("slapd-{}", self.ports[0].number())
    }

    fn config_dir(&self) -> PathBuf {
        self.folder.path().join(self.name())
    }

    fn run_dir(&self) -> PathBuf {
        self.folder.path().join("run")
    }

    fn libraries(&self) -> Result<PathBuf> {
        let mut folders = fs::read_dir(self.root.join("usr/lib"))?.flatten().map(|item| item.path().join("dirsrv"));
        folders.find(|folder| folder.join("plugins").is_dir()).context("389 DS's plug-ins are not in usr/lib")
    }

    fn command(&self, mode: Option<&str>) -> Result<Command> {
        let mut command = Command::new(self.root.join("usr/sbin/ns-slapd"));
        command.args(mode).arg("-D").arg(self.config_dir());
        // An unpacked package does not find its own libraries.
        let (libraries, inherited) = (self.libraries()?, env::var_os("LD_LIBRARY_PATH"));
        let folders =
            [libraries.join("plugins"), libraries].into_iter().chain(inherited.iter().flat_map(env::split_paths));
        command.env("LD_LIBRARY_PATH", env::join_paths(folders)?);
        // As the package's service does.
        command.env("LD_PRELOAD", "libjemalloc.so.2");
        Ok(command)
    }

    pub fn import_command(&mut self, ldif: &Path) -> Result<Command> {
        // The first start completes the config.
        self.start()?;
        self.stop();
        let mut command = self.command(Some("ldif2db"))?;
        command.args(["-n", "userRoot", "-i"]).arg(ldif);
        Ok(command)
    }

    pub fn start(&mut self) -> Result<()> {
        if !self.config_dir().exists() {
            self.lay_out()?;
        }
        let (mut command, log) = (self.command(None)?, self.folder.path().join("server.log"));
        command.args(["-d", LOG_LEVEL, "-i"]).arg(self.run_dir().join("pid"));
        let mut process = Daemon::spawn(&mut command, &log);
        let ended = wait_for("389 DS serves", || match process.exit_status() {
            None => Wire::bound(self.addresses()[0], "", "").map(|_| None).map_err(|error| error.to_string()),
            ended => Ok(ended),
        });
        ensure!(ended.is_none(), "389 DS ended by itself:\n{}", fs::read_to_string(log)?);
        self.process = Some(process);
        Ok(())
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.signal(Signal::TERM);
            process.wait();
        }
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Sends all entries to a peer, and returns when it has them. A busy peer refuses, so it is asked again.
    pub fn initialise(&self, peer: SocketAddr, deadline: Duration) -> Result<()> {
        let (mut admin, start) = (Client::try_admin(&format!("ldap://{}", self.addresses()[0]))?, Instant::now());
        let (agreement, begin, status) = (agreement_dn(peer), "nsds5BeginReplicaRefresh", "nsds5ReplicaLastInitStatus");
        let mut begun = false;
        loop {
            let state = admin.read(&agreement, &[begin, status]);
            if !state.has(begin) {
                if begun && state.values(status).concat().contains("succeeded") {
                    return Ok(());
                }
                begun = admin.replace(&agreement, begin, "start") == SUCCESS;
            }
            if start.elapsed() > deadline {
                return Err(Late).context(state.values(status).concat());
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Makes it a new, empty instance. The config holds the state of replication, so that goes too.
    pub fn lay_out(&self) -> Result<()> {
        let config = self.config_dir();
        for folder in [config.clone(), self.data_dir(), self.run_dir(), self.database_home.path().join("home")] {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir(folder)?;
        }
        fs::create_dir(config.join("schema"))?;
        let mut copies = vec![("etc/dirsrv/config", config.clone()), ("etc/dirsrv/schema", config.join("schema"))];
        // Only an installed package finds its stock schema by itself.
        copies.extend((self.root != Path::new("/")).then(|| ("usr/share/dirsrv/schema", config.join("schema"))));
        for (from, to) in copies {
            for file in fs::read_dir(self.root.join(from))?.flatten() {
                fs::copy(file.path(), to.join(file.file_name()))?;
            }
        }
        self.import_certificate();
        let entries = [self.template()?, self.backend(), self.replication()].concat();
        Ok(fs::write(config.join("dse.ldif"), entries.join("\n\n") + "\n\n")?)
    }

    fn import_certificate(&self) {
        let store = format!("sql:{}", self.name());
        let steps = [
            "openssl pkcs12 -export -in node.crt -inkey node.key -name Server-Cert -passout pass: -out node.p12".into(),
            format!("certutil -N -d {store} --empty-password"),
            format!("certutil -A -d {store} -n CA -t CT,, -i ca.crt"),
            // The last word is an empty password.
            format!("pk12util -i node.p12 -d {store} -W "),
        ];
        for step in steps {
            let words: Vec<&str> = step.split(' ').collect();
            run(Command::new(words[0]).args(&words[1..]).current_dir(self.folder.path())).success();
        }
    }

    /// The package's entries, filled in and tuned.
    fn template(&self) -> Result<Vec<String>> {
        let mut text = fs::read_to_string(self.root.join("usr/share/dirsrv/data/template-dse.ldif"))?;
        let user = run(Command::new("id").arg("-un")).success();
        let (config, scratch) = (self.config_dir(), self.run_dir());
        let shown = |path: &Path| path.display().to_string();
        let values = [
            ("lock_dir tmp_dir ldif_dir bak_dir run_dir inst_dir log_dir", shown(&scratch)),
            ("config_dir cert_dir", shown(&config)),
            ("schema_dir", shown(&config.join("schema"))),
            ("db_dir", shown(&self.data_dir())),
            ("db_home_dir", shown(&self.database_home.path().join("home"))),
            ("db_lib", "bdb".into()),
            ("ldapi", shown(&scratch.join("ldapi"))),
            ("ldapi_enabled ldapi_autobind", "off".into()),
            ("fqdn", "localhost".into()),
            ("ds_port", self.ports[0].number().to_string()),
            ("ds_user", user.trim().into()),
            ("ds_suffix", SUFFIX.into()),
            ("rootdn", ADMIN.into()),
            ("ds_passwd", ssha(ADMIN_PASSWORD)),
        ];
        for (names, value) in values {
            names.split(' ').for_each(|name| text = text.replace(&format!("%{name}%"), &value));
        }
        // The server would add these two itself, but looks for them only where a package is installed.
        for (name, kind) in [("entryuuid_syntax", "syntax"), ("entryuuid", "betxnpreoperation")] {
            if !text.contains(&format!("dn: cn={name},")) {
                text = format!("{}\n\n{}", text.trim(), plugin(name, kind));
            }
        }
        let plugins = shown(&self.libraries()?.join("plugins"));
        let locate = |line: &str| match line.to_lowercase().strip_prefix("nsslapd-pluginpath: ") {
            Some(library) => format!("nsslapd-pluginpath: {plugins}/{}.so", library.trim_end_matches(".so")),
            None => line.to_owned(),
        };
        let text = text.lines().map(locate).collect::<Vec<_>>().join("\n");
        Ok(text.trim().split("\n\n").map(|entry| entry.trim().to_owned() + &self.tuning(entry.trim())).collect())
    }

    /// The lines that one of the template's entries gets.
    fn tuning(&self, entry: &str) -> String {
        let dn = entry.lines().next().unwrap_or_default();
        if dn == "dn: cn=config" {
            let (host, tls_port) = (self.addresses()[1].ip(), self.addresses()[1].port());
            let threads = thread::available_parallelism().map_or(1, usize::from) + 2;
            // Its schema lets no user hold `memberOf` until a plug-in, which would slow its writes, adds a class.
            let schema_check = if matches!(self.contents, Contents::History | Contents::Wide) { "off" } else { "on" };
            format!(
                "
nsslapd-listenhost: {host}
nsslapd-securelistenhost: {host}
nsslapd-secureport: {tls_port}
nsslapd-security: on
nsslapd-accesslog-logging-enabled: off
nsslapd-securitylog-logging-enabled: off
nsslapd-enable-upgrade-hash: off
nsslapd-threadnumber: {threads}
nsslapd-enable-turbo-mode: off
nsslapd-sizelimit: -1
nsslapd-schemacheck: {schema_check}"
            )
        } else if dn == format!("dn: cn=config,{DATABASE}") {
            // A write to a large group takes a lock for each page of the index that it touches.
            "\nnsslapd-cache-autosize: 10\nnsslapd-db-locks: 200000".to_owned()
        } else if dn.starts_with("dn: cn=uid,cn=default indexes") {
            "\nnsindextype: sub".to_owned()
        } else {
            String::new()
        }
    }

    fn backend(&self) -> Vec<String> {
        let index = |name: &str| {
            let fields = format!("cn: {name}\nnsSystemIndex: false\nnsIndexType: eq");
            entry(&format!("cn={name},cn=default indexes,cn=config,{DATABASE}"), "nsIndex", &fields)
        };
        let instance = format!("cn: userRoot\nnsslapd-suffix: {SUFFIX}");
        let mapping = format!("cn: {SUFFIX}\nnsslapd-state: backend\nnsslapd-backend: userRoot");
        let mut entries = vec![index("entryUUID")];
        entries.extend((self.contents == Contents::History).then(|| index("modifyTimestamp")));
        entries.push(entry(&format!("cn=userRoot,{DATABASE}"), "nsBackendInstance", &instance));
        entries.push(entry(&mapping_dn(), "nsMappingTree", &mapping));
        entries
    }

    /// A supplier that pushes to each peer, tries again within a second, and soon lets another have its turn.
    fn replication(&self) -> Vec<String> {
        let replica = format!(
            "cn: replica
nsDS5ReplicaRoot: {SUFFIX}
nsDS5ReplicaId: {}
nsDS5ReplicaType: 3
nsDS5Flags: 1
nsDS5ReplicaBindDN: {ADMIN}
nsds5ReplicaBackoffMin: 1
nsds5ReplicaBackoffMax: 2
nsds5ReplicaReleaseTimeout: 1",
            self.id
        );
        let agreement = |peer: &SocketAddr| {
            let (host, port) = (peer.ip(), peer.port());
            let fields = format!(
                "cn: to-{port}
nsDS5ReplicaRoot: {SUFFIX}
nsDS5ReplicaHost: {host}
nsDS5ReplicaPort: {port}
nsDS5ReplicaTransportInfo: LDAPS
nsDS5ReplicaBindMethod: SIMPLE
nsDS5ReplicaBindDN: {ADMIN}
nsDS5ReplicaCredentials: {ADMIN_PASSWORD}
nsds5ReplicaBusyWaitTime: 1"
            );
            entry(&agreement_dn(*peer), "nsds5ReplicationAgreement", &fields)
        };
        let replica = entry(&format!("cn=replica,{}", mapping_dn()), "nsds5Replica", &replica);
        (!self.peers.is_empty()).then_some(replica).into_iter().chain(self.peers.iter().map(agreement)).collect()
    }
}

impl Drop for Ds389 {
    fn drop(&mut self) {
        self.kill();
        // Only a clean stop removes it, and it is not there if the server never ran.
        let _ = fs::remove_file(format!("{SHARED_MEMORY}/sem.{}.stats", self.name()));
    }
}

fn entry(dn: &str, class: &str, fields: &str) -> String {
    format!("dn: {dn}\nobjectClass: top\nobjectClass: extensibleObject\nobjectClass: {class}\n{fields}")
}

fn plugin(name: &str, kind: &str) -> String {
    let library = name.replace('_', "-");
    let fields = format!(
        "cn: {name}
nsslapd-pluginPath: lib{library}-plugin
nsslapd-pluginInitfunc: {name}_plugin_init
nsslapd-pluginType: {kind}
nsslapd-pluginEnabled: on"
    );
    entry(&format!("cn={name},cn=plugins,cn=config"), "nsSlapdPlugin", &fields)
}

fn mapping_dn() -> String {
    format!("cn={},cn=mapping tree,cn=config", SUFFIX.replace('=', r"\3D").replace(',', r"\2C"))
}

fn agreement_dn(peer: SocketAddr) -> String {
    format!("cn=to-{},cn=replica,{}", peer.port(), mapping_dn())
}
