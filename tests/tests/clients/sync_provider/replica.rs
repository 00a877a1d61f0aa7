//! A stock slapd that replicates from a provider, as docs/syncrepl.md sets it up.

use std::env;

use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Authority, Entry, Node, SUFFIX, Server, wait_for};
use ldap3::controls::ManageDsaIt;

pub(crate) const PERSISTING: &str = "type=refreshAndPersist";
pub(crate) const POLLING: &str = "type=refreshOnly interval=00:00:00:01";

pub(crate) struct Replica(pub(crate) Node);

impl Replica {
    /// `options` come last in its `syncrepl` line, and so can name another account, base or filter.
    pub(crate) fn start(provider_url: &str, options: &str) -> Self {
        let mut replica = Self::stopped();
        replica.follow(provider_url, options);
        replica
    }

    /// Empty, and with no provider yet.
    pub(crate) fn stopped() -> Self {
        let mut node = Node::new(Server::Slapd, 99, &Authority::generate(), &env::temp_dir());
        node.configure(|settings| settings.first_lines.push("moduleload ppolicy".into()));
        Self(node)
    }

    /// Restarts it with this provider, and with the entries and the cookie that it has.
    pub(crate) fn follow(&mut self, provider_url: &str, options: &str) {
        if self.0.is_started() {
            self.0.stop();
        }
        let line = format!(
            "syncrepl rid=001 provider={provider_url} searchbase=\"{SUFFIX}\" retry=\"1 +\" \
             bindmethod=simple binddn=\"{ADMIN}\" credentials={ADMIN_PASSWORD} {options}"
        );
        self.0.configure(|settings| settings.last_lines = vec![line]);
        self.0.start();
    }

    /// Fails unless it comes to show all that the admin sees at `provider`.
    #[track_caller]
    pub(crate) fn await_copy_of(&self, provider: &Node) {
        self.await_entries(|| directory(provider));
    }

    #[track_caller]
    pub(crate) fn await_entries(&self, expected: impl Fn() -> Result<Vec<Entry>, String>) {
        wait_for("the replica equals its provider", || {
            let with_log = |fault| format!("{fault}\n{}", self.0.log());
            super::compare(&directory(&self.0)?, &expected()?).map_err(with_log)
        });
    }
}

/// Glue is there too, by its name alone, since slapd also makes its own.
fn directory(node: &Node) -> Result<Vec<Entry>, String> {
    let mut admin = node.admin();
    admin.ldap().with_controls(ManageDsaIt);
    let bare = |entry: Entry| if entry.values("objectClass").contains(&"glue") { Entry::new(entry.dn) } else { entry };
    Ok(admin.directory()?.into_iter().map(bare).collect())
}
