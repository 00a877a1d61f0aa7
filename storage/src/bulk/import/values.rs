//! Sorts the lines of one entry: what is stored, what goes into the record's head, and what is dropped.

use replication::{Bytes, Uuid};
use schema::{Description, DescriptionError, ldif, parse_time};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::build::Builder;
use super::fault::{Cause, Fault};
use super::identity::Identity;
use super::{Password, Report};
use crate::bulk::SCHEMA_MARK;
use crate::write::{check_writable, normalize};
use crate::{Attribute, Derived};

/// Other servers' bookkeeping, dropped unless the schema defines it. An attribute that locks an account, such as
/// `nsAccountLock`, must never be here: dropping it would open the account.
const FOREIGN: [&str; 17] = [
    "aci",
    "authTimestamp",
    "ds-sync-generation-id",
    "ds-sync-hist",
    "ds-sync-state",
    "entryid",
    "entryusn",
    "etag",
    "nsParentUniqueId",
    "nsUniqueId",
    "numSubordinates",
    "parentid",
    "passwordGraceUserTime",
    "passwordRetryCount",
    "pwdUpdateTime",
    "retryCountResetTime",
    "tombstoneNumSubordinates",
];

#[derive(Default)]
pub(super) struct Sorted<'e> {
    pub(super) attributes: Vec<Attribute>,
    /// Of an entry that is marked as breaking the schema, the values that the schema cannot read.
    pub(super) unreadable: Vec<ldif::Value<'e>>,
    pub(super) is_marked: bool,
    pub(super) creator: Bytes,
    pub(super) modifier: Option<Bytes>,
    pub(super) created_unix_seconds: Option<i64>,
    pub(super) modified_unix_seconds: Option<i64>,
}

impl Builder<'_> {
    /// Leaves out each line that it reports a fault for.
    pub(super) fn sort<'e>(&self, entry: &'e ldif::Entry, identity: &Identity, report: &mut Report) -> Sorted<'e> {
        let is_mark = |value: &ldif::Value<'_>| value.description.eq_ignore_ascii_case(SCHEMA_MARK);
        let is_marked = entry.values().any(|value| is_mark(&value));
        let mut sorted =
            Sorted { attributes: Vec::with_capacity(entry.values().len().min(32)), is_marked, ..Sorted::default() };
        for value in entry.values().filter(|value| !is_mark(value)) {
            if let Err(cause) = self.sort_value(value, identity, &mut sorted, report) {
                report.faults.push(Fault::at(value.line, cause));
            }
        }
        sorted
    }

    fn sort_value<'e>(
        &self,
        value: ldif::Value<'e>,
        identity: &Identity,
        sorted: &mut Sorted<'e>,
        report: &mut Report,
    ) -> Result<(), Cause> {
        let description = match self.import.settings.schema.description(value.description) {
            Ok(description) => description,
            Err(error @ DescriptionError::UnknownType(_)) => {
                match FOREIGN.iter().find(|name| name.as_bytes().eq_ignore_ascii_case(value.description)) {
                    _ if sorted.is_marked && value.description.len() <= schema::MAX_DESCRIPTION_BYTES => {
                        sorted.unreadable.push(value)
                    }
                    Some(name) => *report.dropped.entry(name).or_default() += 1,
                    None => return Err(error.into()),
                }
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(derived) = Derived::of(&description.kind) {
            return sorted.keep(derived, value.bytes.trim_ascii_end());
        }
        check_writable(&description, true)?;
        let bytes = match self.without_stray_spaces(&description, value.bytes) {
            bytes if description.kind.name == "userPassword" => self.password(bytes, identity, report)?,
            bytes if description.kind.name == "pwdHistory" => self.earlier_password(bytes, identity)?,
            bytes if sorted.is_marked && self.check(&description, bytes).is_err() => {
                sorted.unreadable.push(value);
                return Ok(());
            }
            bytes => bytes.into(),
        };
        if bytes.ends_with(b" ") && description.kind.substrings.is_some() {
            report.first_trailing_space.get_or_insert(value.line);
        }
        match sorted.attributes.last_mut() {
            Some(last) if last.description == description => last.values.push(bytes),
            _ => sorted.attributes.push(Attribute { description, values: vec![bytes] }),
        }
        Ok(())
    }

    /// Finds the lines at fault once an entry is known to have a bad value, which spares the others a second check.
    pub(super) fn bad_values(&self, entry: &ldif::Entry) -> Vec<Fault> {
        let fault = |value: ldif::Value<'_>| {
            let description = self.import.settings.schema.description(value.description).ok()?;
            let error = self.check(&description, self.without_stray_spaces(&description, value.bytes)).err()?;
            Derived::of(&description.kind).is_none().then(|| Fault::at(value.line, error))
        };
        entry.values().filter_map(fault).collect()
    }

    fn check(&self, description: &Description, value: &[u8]) -> crate::Result<()> {
        normalize(self.import.settings, description, value, &mut Vec::new())
    }

    /// Spaces at the end are part of a text, but an editor's slip after a name or a number.
    fn without_stray_spaces<'v>(&self, description: &Description, value: &'v [u8]) -> &'v [u8] {
        let stray = matches!(value.last(), Some(b' ' | b'\t'))
            && (description.kind.is_object_class() || self.check(description, value).is_err());
        if stray { value.trim_ascii_end() } else { value }
    }

    fn password(&self, value: &[u8], identity: &Identity, report: &mut Report) -> Result<Bytes, Cause> {
        let passwords = &self.import.passwords;
        match (passwords.classify)(value).map_err(Cause::Password)? {
            Password::Clear if !self.import.dry_run => {
                let hash = (passwords.hash)(value, &salt(identity.uuid, self.survey.file_hash));
                return Ok(hash.map_err(Cause::Password)?.as_str().into());
            }
            Password::UnknownScheme => report.unknown_schemes.push(identity.dn.text().into()),
            Password::Clear | Password::Hashed => {}
        }
        Ok(value.into())
    }

    /// `time#syntax#length#password`, where OpenLDAP keeps the password as it was stored, even in clear.
    fn earlier_password(&self, value: &[u8], identity: &Identity) -> Result<Bytes, Cause> {
        let fields: Vec<_> = value.splitn(4, |&byte| byte == b'#').collect();
        let [time, syntax, _, password] = fields[..] else { return Ok(value.into()) };
        if (self.import.passwords.classify)(password) != Ok(Password::Clear) {
            return Ok(value.into());
        }
        let hash = self.password(password, identity, &mut Report::default())?;
        Ok(Bytes::concat(&[time, b"#", syntax, format!("#{}#", hash.len()).as_bytes(), &hash]))
    }
}

impl Sorted<'_> {
    /// The other derived attributes are worked out again from the records.
    fn keep(&mut self, derived: Derived, value: &[u8]) -> Result<(), Cause> {
        let time = || parse_time(value).ok_or(Cause::Malformed(derived.name(), "20240612083000Z"));
        match derived {
            Derived::CreatorsName => self.creator = value.into(),
            Derived::ModifiersName => self.modifier = Some(value.into()),
            Derived::CreateTimestamp => self.created_unix_seconds = Some(time()?),
            Derived::ModifyTimestamp => self.modified_unix_seconds = Some(time()?),
            _ => {}
        }
        Ok(())
    }
}

/// Not random, so that each node that imports the file stores the same hash.
fn salt(uuid: Uuid, file_hash: u64) -> [u8; 16] {
    xxh3_128_with_seed(uuid.as_bytes(), file_hash).to_be_bytes()
}
