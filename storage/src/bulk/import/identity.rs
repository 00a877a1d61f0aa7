//! Which record an entry of the file is. Both passes ask here, so they agree.

use replication::Uuid;
use schema::{AttributeType, Dn, ldif};

use super::fault::{Cause, Fault};
use crate::Settings;
use crate::read::derived_uuid;

pub(super) struct Identity {
    pub(super) dn: Dn,
    pub(super) uuid: Uuid,
    pub(super) is_glue: bool,
}

impl Identity {
    pub(super) fn of(settings: &Settings, entry: &ldif::Entry) -> Result<Self, Fault> {
        let dn = settings.schema.parse_dn(&entry.dn).map_err(|error| Fault::at(entry.line, error))?;
        if !dn.is_within(&settings.suffix) {
            return Err(Fault::at(entry.line, Cause::OutsideSuffix(settings.suffix.text().into())));
        }
        let is_class = |value: &ldif::Value<'_>, name: &[u8]| value.bytes.trim_ascii().eq_ignore_ascii_case(name);
        let mut classes = values_of(settings, entry, "objectClass").filter(|class| !is_class(class, b"top"));
        let is_glue = classes.next().is_some_and(|class| is_class(&class, b"glue")) && classes.next().is_none();
        let uuid = match values_of(settings, entry, "entryUUID").next() {
            // The tombstone must not be the record that another file has, alive, at this DN.
            _ if is_glue => derived_uuid(b"imported glue", dn.key()),
            None => derived_uuid(b"imported entry", dn.key()),
            Some(given) => Uuid::try_parse_ascii(given.bytes.trim_ascii()).map_err(|_| {
                Fault::at(given.line, Cause::Malformed("entryUUID", "597ae2f6-16a6-1027-98f4-d28b5365dc14"))
            })?,
        };
        Ok(Self { dn, uuid, is_glue })
    }
}

/// Picks one attribute's lines, which is cheaper than looking up the name on each.
pub(super) fn values_of<'a>(
    settings: &'a Settings,
    entry: &'a ldif::Entry,
    name: &str,
) -> impl Iterator<Item = ldif::Value<'a>> + use<'a> {
    let kind = settings.schema.attribute(name.as_bytes());
    let names = |kind: &AttributeType, text: &[u8]| {
        text.eq_ignore_ascii_case(kind.name.as_bytes()) || text == kind.oid.as_bytes()
    };
    entry.values().filter(move |value| kind.is_some_and(|kind| names(kind, value.description)))
}
