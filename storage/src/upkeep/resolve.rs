//! An admin's ways to settle a conflict. Each is an ordinary write, and replicates like one.

use std::collections::BTreeMap;

use replication::{Attribute, Bytes, Csn, Fact, Head, KeyKind, Name, Record, Uuid, ValueKey};
use schema::Dn;

use crate::keys::Id;
use crate::record::Before;
use crate::record::row::{Stored, is_operational};
use crate::tree::{Role, TOP};
use crate::write::rdn_fact;
use crate::{Error, Options, Refusal, Result, Transaction};

#[derive(Clone, Debug)]
pub enum Resolution {
    /// Leaves all as it stands, and takes the entry's conflicts off the list.
    Dismiss,
    /// Puts a twin's values and memberships into the holder, and deletes the twin.
    Merge,
    /// Gives a twin this RDN.
    Rename(Dn),
}

impl Transaction<'_> {
    pub fn resolve(&self, uuid: Uuid, resolution: Resolution, options: Options<'_>) -> Result<()> {
        let id = self.known(uuid)?;
        match resolution {
            Resolution::Dismiss => self.dismiss(id),
            _ if self.node(id)?.role != Role::Twin => Err(Refusal::Unwilling(
                "only a twin can be merged or renamed, and this entry is none; see `dirmesh conflicts`",
            )
            .into()),
            Resolution::Merge => self.merge_twin(id, options),
            Resolution::Rename(rdn) => self.give_rdn(id, &rdn, options),
        }
    }

    /// The id of a record that has a DN.
    pub(super) fn known(&self, uuid: Uuid) -> Result<Id> {
        self.check_available()?;
        match self.id_of(uuid)? {
            Some(id) if self.dn_of(id)?.is_some() => Ok(id),
            _ => Err(Refusal::Unwilling("no entry, live or deleted, has this UUID; check it for a typo").into()),
        }
    }

    pub(super) fn parsed_dn_of(&self, id: Id) -> Result<Dn> {
        self.schema().parse_dn(&self.dn_of(id)?.unwrap_or_default()).map_err(|_| {
            Refusal::Unwilling("this node cannot parse the entry's DN; use a node that has its schema").into()
        })
    }

    fn dismiss(&self, id: Id) -> Result<()> {
        let ((uuid, head), conflicts) = (self.head(id)?, self.conflicts_of(id)?);
        if conflicts.is_empty() {
            return Err(Refusal::Unwilling("this entry has no conflict to dismiss; see `dirmesh conflicts`").into());
        }
        let mut settled = head.settled.map(|fact| fact.value).unwrap_or_default();
        conflicts.iter().flat_map(|conflict| &conflict.writes).for_each(|write| settled.raise(write.csn));
        let head = Head { settled: Fact::some(self.issue_csn(), settled), ..Head::default() };
        self.apply(uuid, Record { head, ..Record::default() }, None).map(drop)
    }

    fn merge_twin(&self, id: Id, options: Options<'_>) -> Result<()> {
        let holder_id = self.holder_beside(id)?;
        let (twin, holder, csn) = (self.whole(id)?, self.whole(holder_id)?, self.issue_csn());
        let attributes = self.lacking(&holder, &twin, csn);
        if !attributes.is_empty() {
            let row = self.row(holder_id)?.ok_or(Error::Damaged("the tree"))?;
            self.apply_checked(
                &row,
                Before::whole(holder_id, &row)?,
                Record { head: self.touched(csn, options), attributes },
            )?;
        }
        for (name, group) in self.links_to(id)? {
            let link = (ValueKey::link(holder.uuid), Fact { csn, value: Some(Bytes::default()) });
            let attributes = [(name, Attribute { cleared: None, values: vec![link].into() })].into();
            self.apply(self.head(group)?.0, Record { head: self.touched(csn, options), attributes }, None)?;
        }
        self.delete_record(id, csn, options)
    }

    /// The facts that give the holder what only the twin has. The two may be different people, so no password comes.
    fn lacking(&self, holder: &Stored, twin: &Stored, csn: Csn) -> BTreeMap<Name, Attribute> {
        let (mut lacking, nothing) = (BTreeMap::new(), Attribute::default());
        for (name, theirs) in &twin.record.attributes {
            let ours = holder.record.attributes.get(name).unwrap_or(&nothing);
            let single = self.schema().attribute(name.base()).is_some_and(|kind| kind.single_value);
            let in_rdn = holder.record.head.rdn.iter().flat_map(|rdn| &rdn.value.values).any(|rdn| rdn.name == *name);
            let taken = single && (in_rdn || ours.values.present().next().is_some());
            if taken || self.schema().is_secret(name) || is_operational(self.schema(), name) {
                continue;
            }
            let values = theirs.values.present().filter_map(|(key, value)| match (theirs.target(key), key.kind()) {
                (Some(target), _) => Some((ValueKey::link(target), Bytes::default())),
                (None, KeyKind::Binding(_)) => None,
                (None, _) => Some((key.clone(), value.clone())),
            });
            let values: replication::Values = values
                .filter(|(key, _)| ours.values.get(key).is_none_or(|fact| fact.value.is_none()))
                .take(if single { 1 } else { usize::MAX })
                .map(|(key, value)| (key, Fact { csn, value: Some(value) }))
                .collect();
            if !values.is_empty() {
                lacking.insert(name.clone(), Attribute { cleared: single.then_some(csn), values });
            }
        }
        lacking
    }

    /// Renames one live record, with its own children, and leaves the others at its DN alone.
    pub(super) fn give_rdn(&self, id: Id, rdn: &Dn, options: Options<'_>) -> Result<()> {
        let (dn, at_top) = (self.parsed_dn_of(id)?, self.node(id)?.above == TOP);
        let Some(parent) = dn.parent().filter(|_| !at_top) else {
            return Err(Refusal::Unwilling("the suffix cannot be renamed; merge or dismiss this entry instead").into());
        };
        let Some(target) = parent.child(rdn).ok().filter(|_| rdn.depth() == 1) else {
            return Err(Refusal::Unwilling("the new name must be one RDN, such as `uid=ada2`").into());
        };
        if self.descend(target.key())?.is_ok() {
            return Err(Refusal::AlreadyExists.into());
        }
        let (rdn, csn) = (rdn_fact(self.settings(), &target)?, self.issue_csn());
        self.bind_literals(&dn, true, csn)?;
        // Two entries with one `uid` would break logins, so the old value goes where a new one takes its place.
        let old = self.head(id)?.1.rdn.map(|fact| fact.value.values).unwrap_or_default();
        let replaced = old.iter().all(|old| rdn.values.iter().any(|new| new.name == old.name));
        let head = Head { rdn: Fact::some(csn, rdn), claim: Fact::some(csn, ()), ..self.touched(csn, options) };
        self.rename_record(id, head, replaced, csn)
    }
}
