//! One real server in a temporary folder.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, thread};

use ldap3::LdapConnSettings;
use serde::Deserialize;
use tempfile::TempDir;

use crate::process::read_text;
use crate::{ADMIN_PASSWORD, Authority, Client, Daemon, Entry, Output, Port, SUFFIX, Server, Settings, Signal, Wire};
use crate::{entry, run, wait_for};

pub struct Node {
    // First, so that the process ends before its folder and its ports are given up.
    process: Option<Daemon>,
    server: Server,
    settings: Settings,
    authority: Authority,
    plain_port: Port,
    tls_port: Port,
    folder: TempDir,
}

/// The answer of `dirmesh status --json`.
#[derive(Debug, Deserialize)]
pub struct Status {
    pub server_id: usize,
    pub entries: usize,
    pub digest: String,
    pub cookie: Vec<String>,
    pub conflicts: usize,
    pub repairs: u64,
    pub alarms: Vec<serde_json::Value>,
    pub peers: Vec<PeerStatus>,
}

#[derive(Debug, Deserialize)]
pub struct PeerStatus {
    pub url: String,
    pub server_id: Option<usize>,
    pub state: String,
    pub disconnects: u64,
    pub error: Option<String>,
}

/// A stopped node's data folder, as it once was.
pub struct DataCopy(TempDir);

impl Node {
    /// A running node with no peers, which holds [`entry::base`].
    pub fn single() -> Self {
        let mut node = Self::stopped();
        node.start();
        node.admin().add_all(&entry::base());
        node
    }

    /// An empty node with no peers.
    pub fn stopped() -> Self {
        Self::new(Server::under_test(), 1, &Authority::generate(), &env::temp_dir())
    }

    /// An empty, stopped node with no peers, in a new folder inside `parent`.
    pub fn new(server: Server, server_id: usize, authority: &Authority, parent: &Path) -> Self {
        let folder = TempDir::with_prefix_in(format!("{server}-{server_id}-"), parent).expect("a temporary folder");
        authority.certify(folder.path());
        fs::write(folder.path().join("ca.crt"), authority.pem()).expect("a writable folder");
        let (plain_port, tls_port) = (Port::reserve(), Port::reserve());
        let settings = Settings {
            server_id,
            suffix: SUFFIX.to_owned(),
            listen: vec![format!("ldap://{}", plain_port.address()), format!("ldaps://{}", tls_port.address())],
            peers: Vec::new(),
            first_lines: Vec::new(),
            last_lines: Vec::new(),
        };
        let mut node =
            Self { process: None, server, settings, authority: authority.clone(), plain_port, tls_port, folder };
        node.configure(|_| {});
        node
    }

    /// Rewrites the config file. A running node is not told.
    pub fn configure(&mut self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.settings);
        fs::write(self.config(), self.server.config(&self.settings, self.folder())).expect("a writable folder");
    }

    pub fn id(&self) -> usize {
        self.settings.server_id
    }

    pub fn server(&self) -> Server {
        self.server
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config(&self) -> PathBuf {
        self.folder().join(self.server.config_name())
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder().join("data")
    }

    /// Everything that the node has logged, over all its starts.
    pub fn log(&self) -> String {
        read_text(&self.folder().join("server.log"))
    }

    /// Writes a file into the node's folder.
    pub fn write_file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, text).expect("a writable folder");
        path
    }
}

/// Starting and stopping.
impl Node {
    #[track_caller]
    pub fn start(&mut self) {
        self.spawn();
        self.wait_until_serving();
    }

    /// Starts the node as the last arguments of `wrapper`, which must become the server rather than fork it.
    #[track_caller]
    pub fn start_under(&mut self, wrapper: &mut Command) {
        let serve = self.server.serve(&self.settings, &self.config());
        self.spawn_command(wrapper.arg(serve.get_program()).args(serve.get_args()));
        self.wait_until_serving();
    }

    /// Starts the node under libfaketime, with these variables, such as `FAKETIME=+2d`. Only its wall clock is faked.
    #[track_caller]
    pub fn start_with_faked_clock(&mut self, variables: &[&str]) {
        // The `faketime` program forks, so the node could not be signalled. Its library lies beside it.
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).flat_map(|bin| fs::read_dir(bin.join("../lib"))).flatten().flatten();
        let mut candidates = folders.map(|folder| folder.path().join("faketime/libfaketimeMT.so.1"));
        let library = candidates.find(|library| library.exists()).expect("libfaketime is installed; tests/run gets it");
        let preload = format!("LD_PRELOAD={}", library.display());
        self.start_under(Command::new("env").args(variables).args(["FAKETIME_DONT_FAKE_MONOTONIC=1", &preload]));
    }

    /// Starts the node without waiting for it.
    pub fn spawn(&mut self) {
        self.spawn_command(&mut self.server.serve(&self.settings, &self.config()));
    }

    fn spawn_command(&mut self, command: &mut Command) {
        assert!(!self.is_started(), "node {} is running already", self.id());
        self.process = Some(Daemon::spawn(command, &self.folder().join("server.log")));
    }

    #[track_caller]
    pub fn wait_until_serving(&mut self) {
        wait_for(&format!("node {} serves", self.id()), || {
            self.assert_alive();
            Wire::bound(self.address(), "", "").map_err(|error| error.to_string())
        });
    }

    /// Sends SIGTERM, and requires a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        let status = self.end_with(Signal::TERM);
        assert!(status.success(), "node {} answered SIGTERM with {status}", self.id());
    }

    #[track_caller]
    pub fn kill(&mut self) {
        self.end_with(Signal::KILL);
    }

    #[track_caller]
    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        self.assert_alive();
        let mut process = self.process.take().expect("a started node");
        process.signal(signal);
        process.wait()
    }

    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("a started node").pid()
    }

    /// Fails if the node has exited by itself, or if one of its threads has panicked.
    #[track_caller]
    pub fn assert_alive(&mut self) {
        if let Some(status) = self.process.as_mut().expect("a started node").exit_status() {
            panic!("node {} ended by itself, with {status}", self.id());
        }
        assert!(!self.log().contains("panicked at"), "node {} panicked", self.id());
    }
}

/// Connecting.
impl Node {
    pub fn address(&self) -> SocketAddr {
        self.plain_port.address()
    }

    pub fn tls_address(&self) -> SocketAddr {
        self.tls_port.address()
    }

    pub fn url(&self) -> String {
        format!("ldap://{}", self.address())
    }

    pub fn tls_url(&self) -> String {
        format!("ldaps://{}", self.tls_address())
    }

    #[track_caller]
    pub fn anonymous(&self) -> Client {
        Client::connect(&self.url())
    }

    #[track_caller]
    pub fn admin(&self) -> Client {
        self.anonymous().bound(&format!("cn=admin,{}", self.settings.suffix), ADMIN_PASSWORD)
    }

    #[track_caller]
    pub fn over_ldaps(&self) -> Client {
        Client::open(&self.tls_url(), self.trusting()).expect("an LDAPS connection")
    }

    #[track_caller]
    pub fn over_start_tls(&self) -> Client {
        Client::open(&self.url(), self.trusting().set_starttls(true)).expect("a StartTLS connection")
    }

    fn trusting(&self) -> LdapConnSettings {
        LdapConnSettings::new().set_config(self.authority.client_config())
    }
}

/// Commands and data.
impl Node {
    /// Runs `dirmesh COMMAND --config FILE ARGUMENTS`.
    #[track_caller]
    pub fn run(&self, command: &str, arguments: &[&str]) -> Output {
        run(self.server.command(command, &self.config()).args(arguments))
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        let json = self.run("status", &["--json"]).success();
        serde_json::from_str(&json).unwrap_or_else(|error| panic!("unexpected status: {error}\n{json}"))
    }

    #[track_caller]
    pub fn import(&self, entries: &[Entry]) {
        self.import_text(&entry::ldif(entries)).success();
    }

    #[track_caller]
    pub fn import_text(&self, ldif: &str) -> Output {
        run(&mut self.import_command(&self.write_file("import.ldif", ldif)))
    }

    pub fn import_command(&self, ldif: &Path) -> Command {
        let mut command = self.server.import(&self.settings, &self.config());
        command.arg(ldif);
        command
    }

    pub fn copy_data(&self) -> DataCopy {
        assert!(!self.is_started(), "a copy of a running node's files would be torn");
        let copy = DataCopy(TempDir::new_in(self.folder()).expect("a temporary folder"));
        copy_folder(&self.data_dir(), &copy.0.path().join("data"));
        copy
    }

    pub fn put_back(&self, copy: &DataCopy) {
        self.wipe_data();
        copy_folder(&copy.0.path().join("data"), &self.data_dir());
    }

    pub fn wipe_data(&self) {
        assert!(!self.is_started(), "node {} is still using its data", self.id());
        fs::remove_dir_all(self.data_dir()).expect("a data folder");
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "--- the log of node {} ends:\n{}",
                self.id(),
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
    }
}

/// `cp` keeps modes, and the holes of a sparse map.
fn copy_folder(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-a").arg(from).arg(to)).success();
}

/// Every path below `folder` that is not itself a folder, sorted.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).expect("a readable folder").map(|item| item.expect("a readable folder").path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}
