mod backups;
mod baseline;
mod files;

use std::io::Cursor;
use std::sync::{Arc, LazyLock};

use replication::link::{Batch, Source, Summary};
use replication::{ServerId, Uuid};
use schema::{Dn, Schema};
use tempfile::TempDir;

use super::*;
use crate::{Attribute, Modification, Operation, Options, Settings, Store, Transaction};

static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| Arc::new(Schema::builtin()));

const ADA: &str = "uid=ada,ou=people,dc=x";
const STAFF: &str = "cn=staff,dc=x";
/// Eight lines.
const BASE: &str =
    "dn: dc=x\nobjectClass: domain\ndc: x\n\ndn: ou=people,dc=x\nobjectClass: organizationalUnit\nou: people\n\n";

/// Its hash shows the salt.
const PASSWORDS: Passwords = Passwords {
    classify: |value| match value {
        [b'{', b'T', b'}', ..] => Ok(Password::Hashed),
        [b'{', ..] => Ok(Password::UnknownScheme),
        _ => Ok(Password::Clear),
    },
    hash: |_, salt| Ok(format!("{{T}}{}", Uuid::from_bytes(*salt))),
};

fn dn(text: &str) -> Dn {
    SCHEMA.parse_dn(text.as_bytes()).unwrap()
}

fn settings(server: u16) -> Settings {
    Settings::new(ServerId(server), dn("dc=x"), SCHEMA.clone())
}

fn account(uid: &str, more_lines: &str) -> String {
    format!(
        "dn: uid={uid},ou=people,dc=x\nobjectClass: account\nobjectClass: extensibleObject\nuid: {uid}\n{more_lines}\n"
    )
}

fn staff(members: &[&str]) -> String {
    let members: String = members.iter().map(|member| format!("member: {member}\n")).collect();
    format!("dn: {STAFF}\nobjectClass: groupOfNames\ncn: staff\n{members}\n")
}

fn attribute(name: &str, value: &str) -> Attribute {
    Attribute { description: SCHEMA.description(name.as_bytes()).unwrap(), values: vec![value.into()] }
}

fn import(folder: &TempDir, ldif: &str, dry_run: bool) -> Result<Report, BulkError> {
    Import { settings: &settings(1), passwords: PASSWORDS, dry_run, on_progress: &|_| {} }
        .run(&mut Cursor::new(ldif), folder.path())
}

/// Its clock stands at the start of 1970, below any file's CSNs.
struct Node {
    store: Store,
    folder: TempDir,
}

impl Node {
    fn open(server: u16, folder: TempDir) -> Self {
        Self { store: Store::open(folder.path(), settings(server)).unwrap(), folder }
    }

    fn importing(server: u16, ldif: &str) -> Self {
        let folder = TempDir::new().unwrap();
        import(&folder, ldif, false).unwrap();
        let node = Self::open(server, folder);
        assert_eq!(node.store.snapshot().unwrap().verify().unwrap().len(), 0, "the check finds faults");
        node
    }

    /// With no checkpoint, so that its last writes are only in the log.
    fn crash(self) -> TempDir {
        self.folder
    }

    fn write(&self, work: impl FnOnce(&Transaction<'_>) -> crate::Result<()>) {
        self.store.write_now(1, work).unwrap();
    }

    fn add_ada(&self, uuid: Uuid) {
        self.write(|txn| txn.add(&dn(ADA), vec![attribute("objectClass", "account")], uuid, Options::default()));
    }

    fn replace(&self, entry: &str, name: &str, value: &str) {
        let change = Modification { operation: Operation::Replace, attribute: attribute(name, value) };
        self.write(|txn| txn.modify(&dn(entry), vec![change], Options::default()).map(drop));
    }

    fn delete(&self, entry: &str) {
        self.write(|txn| txn.delete(&dn(entry), Options::default()).map(drop));
    }

    fn pull(&self, provider: &Self) {
        let theirs = provider.store.snapshot().unwrap();
        let uuids = theirs.uuids_after(None, usize::MAX).unwrap();
        let changes = uuids.into_iter().map(|uuid| theirs.facts(uuid, None).unwrap()).collect();
        self.write(|txn| txn.receive(Batch::Repair { changes, last: true }).map(drop));
    }

    fn exchange(&self, other: &Self) {
        self.pull(other);
        other.pull(self);
        assert_eq!(self.summary().digest, other.summary().digest);
    }

    fn summary(&self) -> Summary {
        self.store.snapshot().unwrap().summary().unwrap()
    }

    fn values(&self, entry: &str, name: &str) -> Vec<String> {
        let snapshot = self.store.snapshot().unwrap();
        let values = snapshot.find(&dn(entry)).unwrap().values(&attribute(name, "").description).unwrap();
        values.iter().map(|value| String::from_utf8(value.to_vec()).unwrap()).collect()
    }

    fn export(&self) -> String {
        let mut out = Vec::new();
        export(&self.store, &mut out, &|_| {}).unwrap();
        String::from_utf8(out).unwrap()
    }
}
