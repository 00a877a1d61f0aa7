//! What the conversion needs from the directory's entries: its password policies.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use schema::{Dn, Schema, ldif};

use super::notes::{Fault, Origin, Result};

#[derive(Default)]
pub struct Data {
    pub file: PathBuf,
    pub policies: BTreeMap<Dn, ldif::Entry>,
    /// For each policy that entries name as their own, the first line that does.
    pub own_policies: BTreeMap<Dn, Origin>,
}

impl Data {
    pub fn read(path: &Path, schema: &Schema, suffix: &Dn) -> Result<Self> {
        let unreadable =
            |error| Fault(format!("cannot read {} ({error}); give --data what slapcat writes", path.display()));
        let mut data = Self { file: path.into(), ..Self::default() };
        for entry in ldif::Reader::new(BufReader::new(File::open(path).map_err(unreadable)?)) {
            let entry = entry.map_err(|error| Origin::new(path, error.line).fault(error.cause))?;
            let Some(dn) = schema.parse_dn(&entry.dn).ok().filter(|dn| dn.is_within(suffix)) else { continue };
            for value in entry.values() {
                let bare = replication::Name::type_of(value.description);
                let name = schema.attribute(bare).map_or("", |kind| &kind.name);
                if name == "pwdAttribute" {
                    data.policies.insert(dn.clone(), entry.clone());
                } else if let ("pwdPolicySubentry", Ok(policy)) = (name, schema.parse_dn(value.bytes)) {
                    data.own_policies.entry(policy).or_insert_with(|| Origin::new(path, value.line));
                }
            }
        }
        Ok(data)
    }
}
