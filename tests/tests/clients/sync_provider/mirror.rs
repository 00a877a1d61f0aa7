//! python-ldap's RFC 4533 client, keeping a copy in a file.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Daemon, Entry, Node, SUFFIX, Scope, run, wait_for};
use serde::Deserialize;
use tempfile::TempDir;

use crate::debian;

type Attributes = Vec<(String, Vec<String>)>;

pub struct Mirror {
    /// A DN and its password.
    pub account: [String; 2],
    pub base: &'static str,
    pub filter: String,
    process: Option<Daemon>,
    folder: TempDir,
}

#[derive(Default, Deserialize)]
pub struct State {
    entries: BTreeMap<String, (String, Attributes)>,
    /// The DNs of the entries that the last run was sent.
    pub sent: Vec<String>,
    /// Every UUID that it was told.
    pub named: Vec<String>,
}

impl Mirror {
    pub fn of(filter: &str) -> Self {
        let account = [ADMIN, ADMIN_PASSWORD].map(String::from);
        Self { account, base: SUFFIX, filter: filter.into(), process: None, folder: TempDir::new().unwrap() }
    }

    /// One refresh, which must leave it equal to the provider.
    #[track_caller]
    pub fn poll(&mut self, provider: &Node) -> State {
        self.stop();
        run(&mut self.command(provider, "refreshOnly")).success();
        self.compare(provider).unwrap();
        self.state()
    }

    #[track_caller]
    pub fn persist(&mut self, provider: &Node) {
        self.stop();
        self.process =
            Some(Daemon::spawn(&mut self.command(provider, "refreshAndPersist"), &self.folder.path().join("log")));
        self.await_copy_of(provider);
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    #[track_caller]
    pub fn await_copy_of(&self, provider: &Node) -> State {
        let log = || fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        wait_for("the mirror equals its provider", || self.compare(provider).map_err(|fault| fault + &log()));
        self.state()
    }

    fn compare(&self, provider: &Node) -> Result<(), String> {
        let mut copy = Vec::new();
        for (uuid, (dn, attributes)) in self.state().entries {
            let entry = Entry { dn, attributes };
            assert_eq!(entry.value("entryUUID"), uuid);
            copy.push(entry);
        }
        copy.sort_by(|a, b| a.dn.cmp(&b.dn));
        let mut client = provider.anonymous().bound(&self.account[0], &self.account[1]);
        let found = client.search(self.base, Scope::Subtree, &self.filter, &["*", "entryUUID", "memberOf"]);
        super::compare(&copy, &found.entries)
    }

    fn state(&self) -> State {
        let text = fs::read(self.folder.path().join("state"));
        text.map_or_else(|_| State::default(), |text| serde_json::from_slice(&text).unwrap())
    }

    fn command(&self, provider: &Node, mode: &str) -> Command {
        let mut python = Command::new(debian::file("usr/bin/python3"));
        python.env("PYTHONPATH", debian::unpacked().join("usr/lib/python3/dist-packages"));
        python.arg("-B").arg(debian::script("sync_mirror.py")).arg(self.folder.path().join("state"));
        python.args([&provider.url(), mode]).args(&self.account).args([self.base, &self.filter]);
        python
    }
}
