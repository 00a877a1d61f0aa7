//! Add.

use std::collections::BTreeMap;

use replication::{Author, Csn, Fact, Head, Name, Parent, Rdn, Record, Uuid, Values};
use schema::{Dn, parse_time};

use super::value::{Resolve, check_writable, keyed, normalize, rdn_fact};
use super::{Attribute, Options, refuse_first};
use crate::record::large::ValueRow;
use crate::tree::{Role, TOP};
use crate::{Derived, Refusal, Result, Settings, Transaction};

impl Transaction<'_> {
    /// `uuid` must be random. An add at a DN that is glue takes its place.
    pub fn add(&self, dn: &Dn, mut attributes: Vec<Attribute>, mut uuid: Uuid, options: Options<'_>) -> Result<()> {
        let settings = self.settings();
        let parent = match dn.parent().filter(|_| *dn != settings.suffix) {
            Some(parent) if dn.is_within(&settings.suffix) => self.parent_fact(&parent)?,
            None if !dn.is_root() => self.check_available().map(|()| Parent::None)?,
            _ => return Err(Refusal::Unwilling("this DN is outside the server's suffix; check its last RDNs").into()),
        };
        if self.holder(dn.key())?.is_some() {
            return Err(Refusal::AlreadyExists.into());
        }
        let mut author = self.author(options);
        if options.relax {
            self.take_given(&mut attributes, &mut uuid, &mut author)?;
        }
        attributes.iter().try_for_each(|attribute| check_writable(&attribute.description, options.relax))?;

        let (csn, rdn) = (self.issue_csn(), rdn_fact(settings, dn)?);
        let attributes = first_facts(settings, attributes, &rdn, csn, &|key| self.resolve_member(key))?;
        let head = Head {
            created: Fact::some(csn, author),
            rdn: Fact::some(csn, rdn),
            parent: Fact::some(csn, parent),
            claim: Fact::some(csn, ()),
            ..Head::default()
        };
        self.check_added_unique(uuid, &attributes)?;
        refuse_first(self.apply(uuid, Record { head, attributes }, None)?.violations)?;
        self.bind_literals(dn, false, csn)
    }

    /// What a new child of the entry at `dn` names as its parent.
    pub(super) fn parent_fact(&self, dn: &Dn) -> Result<Parent> {
        let parent = self.find(dn)?;
        // RFC 4512 section 2.6.
        if parent.has_class("alias") {
            return Err(Refusal::BelowAlias.into());
        }
        Ok(match parent.node.role {
            _ if parent.node.above == TOP => Parent::Suffix,
            Role::Glue => Parent::Entry(self.head(parent.id)?.0),
            _ => Parent::Entry(parent.uuid()),
        })
    }

    pub(super) fn resolve_member(&self, dn_key: &[u8]) -> Result<Option<Uuid>> {
        Ok(self.holder(dn_key)?.map(|id| self.row(id)).transpose()?.flatten().map(|row| row.uuid()))
    }

    /// Takes out the derived attributes, and keeps what can be kept of them.
    fn take_given(&self, attributes: &mut Vec<Attribute>, uuid: &mut Uuid, author: &mut Author) -> Result<()> {
        for attribute in attributes.extract_if(.., |attribute| Derived::of(&attribute.description.kind).is_some()) {
            let (Some(value), mut form) = (attribute.values.first(), Vec::new()) else { continue };
            normalize(self.settings(), &attribute.description, value, &mut form)?;
            match Derived::of(&attribute.description.kind) {
                Some(Derived::EntryUuid) => *uuid = Uuid::from_slice(&form).unwrap_or(*uuid),
                Some(Derived::CreateTimestamp) => {
                    author.unix_seconds = parse_time(value).unwrap_or(author.unix_seconds)
                }
                Some(Derived::CreatorsName) => author.dn = value.clone(),
                _ => {}
            }
        }
        if self.id_of(*uuid)?.map(|id| self.row(id)).transpose()?.flatten().is_some() {
            return Err(Refusal::Unwilling(
                "an entry, live or deleted, already has this entryUUID; leave it out, or undelete that entry",
            )
            .into());
        }
        Ok(())
    }
}

/// The attribute facts of a new entry, with any values of its RDN that were not given.
pub(crate) fn first_facts(
    settings: &Settings,
    attributes: Vec<Attribute>,
    rdn: &Rdn,
    csn: Csn,
    resolve: Resolve<'_>,
) -> Result<BTreeMap<Name, replication::Attribute>> {
    let (mut rows, mut form) = (Vec::<(Name, Vec<ValueRow>)>::with_capacity(attributes.len() + 1), Vec::new());
    for Attribute { description, values } in attributes {
        let name = Name::new(description.text().as_bytes());
        let link = settings.is_link(&name).then_some(resolve);
        let mut facts = Vec::with_capacity(values.len());
        for value in values {
            normalize(settings, &description, &value, &mut form)?;
            let (key, value) = keyed(link, &form, value, csn)?;
            facts.push((key, Fact { csn, value: Some(value) }));
        }
        rows.push((name, facts));
    }
    for value in &rdn.values {
        if !rows.iter().any(|(name, facts)| *name == value.name && facts.iter().any(|(key, _)| *key == value.key)) {
            rows.push((value.name.clone(), vec![(value.key.clone(), Fact { csn, value: Some(value.value.clone()) })]));
        }
    }
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    rows.dedup_by(|later, first| {
        let same = later.0 == first.0;
        if same {
            first.1.append(&mut later.1);
        }
        same
    });
    let attribute = |(name, facts): (Name, Vec<ValueRow>)| {
        let (count, values) = (facts.len(), Values::from(facts));
        if values.len() < count {
            return Err(Refusal::ValueExists(String::from_utf8_lossy(&name).into()).into());
        }
        Ok((name, replication::Attribute { cleared: None, values }))
    };
    rows.into_iter().map(attribute).collect()
}
