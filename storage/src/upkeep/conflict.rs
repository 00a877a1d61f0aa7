//! What concurrent writes could not both keep. Like the directory, the list is a function of the records.

use std::collections::BTreeSet;

use replication::{Author, Bytes, Csn, Head, KeyKind, Name, Record, ServerId, Uuid, bounded};
use schema::Violation;

use crate::keys::{Id, Mark};
use crate::record::row::{Stored, is_operational};
use crate::record::unseen_writes;
use crate::tree::Role;
use crate::{Error, Result, Snapshot};

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Conflict {
    pub uuid: Uuid,
    pub dn: String,
    pub kind: ConflictKind,
    /// The writes that met, oldest first.
    pub writes: Vec<Write>,
    /// For a twin, the entry that holds the DN.
    pub holder: Option<Uuid>,
    /// Those in which a twin differs from the holder, or that were written while the entry was being deleted.
    pub attributes: Vec<String>,
    pub violations: Vec<Violation>,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum ConflictKind {
    /// Another entry took the same DN first.
    Twin,
    /// Changed by someone whom the deleter had not heard from.
    Deleted,
    /// Its move closed a cycle, so it stands directly under the suffix.
    Cycle,
    /// The merged entry breaks the schema.
    Schema,
}

/// One write, as far as its record remembers it.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Write {
    pub(super) csn: Csn,
    pub act: Act,
    /// The entry that was written.
    pub uuid: Uuid,
    /// A record names only the authors of its creation, its delete and its latest other write.
    pub author: Option<Author>,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Act {
    Added,
    Renamed,
    Moved,
    Modified,
    Deleted,
    Undeleted,
}

impl Write {
    pub(super) fn of(uuid: Uuid, head: &Head, csn: Csn) -> Self {
        let deleter = head.deletion().filter(|deletion| deletion.0 == csn).map(|(_, _, by)| by);
        let writer = [&head.created, &head.touched].into_iter().flatten().find(|fact| fact.csn == csn);
        let acts = [
            (head.created.as_ref().map(|fact| fact.csn), Act::Added),
            (head.life.as_ref().map(|fact| fact.csn), if deleter.is_some() { Act::Deleted } else { Act::Undeleted }),
            (head.parent.as_ref().map(|fact| fact.csn), Act::Moved),
            (head.claim.as_ref().map(|fact| fact.csn), Act::Renamed),
        ];
        let act = acts.into_iter().find(|&(at, _)| at == Some(csn)).map_or(Act::Modified, |(_, act)| act);
        Self { csn, act, uuid, author: deleter.or(writer.map(|fact| &fact.value)).cloned() }
    }

    /// The node that took it; none for an import.
    pub fn server(&self) -> Option<ServerId> {
        (!self.csn.is_import()).then(|| self.csn.server())
    }
}

impl Snapshot<'_> {
    /// In an order that is the same on every node. One entry can have conflicts of several kinds.
    pub fn conflicts(&self) -> Result<Vec<Conflict>> {
        let mut all = Vec::new();
        for id in self.candidates_for_conflict()? {
            all.extend(self.conflicts_of(id)?);
        }
        all.sort_by(|a, b| (&a.dn, a.uuid, a.kind).cmp(&(&b.dn, b.uuid, b.kind)));
        Ok(all)
    }

    /// Looks only at marked records, so the size of the directory does not matter.
    pub fn conflict_count(&self) -> Result<usize> {
        self.candidates_for_conflict()?.into_iter().map(|id| Ok(self.conflicts_of(id)?.len())).sum()
    }

    fn candidates_for_conflict(&self) -> Result<roaring::RoaringBitmap> {
        Ok(self.marked(Mark::Twin)? | self.marked(Mark::Displaced)? | self.marked(Mark::Suspect)?)
    }

    pub(super) fn conflicts_of(&self, id: Id) -> Result<Vec<Conflict>> {
        let (Some(row), Some(dn)) = (self.row(id)?, self.dn_of(id)?) else { return Ok(Vec::new()) };
        let (node, head, mut found) = (self.node(id)?, row.head()?, Vec::new());
        let blank = |kind| Conflict {
            uuid: row.uuid(),
            dn: String::from_utf8_lossy(&dn).into_owned(),
            kind,
            writes: Vec::new(),
            holder: None,
            attributes: Vec::new(),
            violations: Vec::new(),
        };
        match node.role {
            Role::Twin => found.extend(self.judge_twin(id, blank(ConflictKind::Twin))?),
            Role::Holder => {
                let violations = self.violations(id, &row)?;
                if !violations.is_empty() {
                    found.push(self.explain_violations(id, Conflict { violations, ..blank(ConflictKind::Schema) })?);
                }
            }
            _ => found.extend(judge_deleted(&self.whole(id)?.record, blank(ConflictKind::Deleted))),
        }
        // A cycle of which nothing is left to see needs no one's attention.
        if node.displaced && node.role != Role::Absent {
            found.push(Conflict { writes: self.moves_in_cycle(&head)?, ..blank(ConflictKind::Cycle) });
        }
        found.retain_mut(|conflict| {
            conflict.writes.sort();
            conflict.writes.dedup();
            let settled = head.settled.as_ref().map(|fact| &fact.value);
            !settled.is_some_and(|settled| conflict.writes.iter().all(|write| settled.covers(write.csn)))
        });
        Ok(found)
    }

    pub(super) fn whole(&self, id: Id) -> Result<Stored> {
        self.load_whole(id, &self.row(id)?.ok_or(Error::Damaged("the tree"))?)
    }

    pub(super) fn holder_beside(&self, twin: Id) -> Result<Id> {
        Ok(self.shown_in(&self.group_of(twin)?)?.ok_or(Error::Damaged("the tree"))?.0)
    }

    /// A twin that would bring nothing, as when one file is loaded on both sides of a partition, is no conflict.
    fn judge_twin(&self, id: Id, conflict: Conflict) -> Result<Option<Conflict>> {
        let (twin, holder) = (self.whole(id)?, self.whole(self.holder_beside(id)?)?);
        let (ours, theirs) = (self.user_values(&twin.record)?, self.user_values(&holder.record)?);
        let mut attributes: Vec<_> = ours.symmetric_difference(&theirs).map(|(name, _)| text(name)).collect();
        attributes.dedup();
        let mut matters = !attributes.is_empty();
        for (_, group) in self.links_to(id)? {
            matters = matters || self.node(group)?.role != Role::Twin;
        }
        let claim = |Stored { uuid, record: Record { head, .. }, .. }: &Stored| {
            let csn = head.claim.as_ref().map(|fact| fact.csn).or(head.created.as_ref().map(|fact| fact.csn));
            csn.map(|csn| Write::of(*uuid, head, csn))
        };
        let writes = [&holder, &twin].into_iter().filter_map(claim).collect();
        Ok(matters.then_some(Conflict { writes, holder: Some(holder.uuid), attributes, ..conflict }))
    }

    /// In normalized form. A link counts as its target's DN, also where that target is a twin itself.
    fn user_values<'r>(&self, record: &'r Record) -> Result<BTreeSet<(&'r Name, Bytes)>> {
        let mut values = BTreeSet::new();
        for value in record.head.rdn.iter().flat_map(|rdn| &rdn.value.values) {
            if let KeyKind::Plain(form) = value.key.kind() {
                values.insert((&value.name, form.into()));
            }
        }
        for (name, attribute) in record.attributes.iter().filter(|(name, _)| !is_operational(self.schema(), name)) {
            values.extend(attribute.texts().map(|(form, _)| (name, form.into())));
            for (_, target) in attribute.links() {
                if let Some(target) = self.id_of(target)?
                    && self.node(target)?.role.is_live()
                    && let Some(dn) = self.dn_of(target)?
                {
                    values.insert((name, self.schema().parse_dn(&dn).map_or(dn, |dn| bounded(dn.key()))));
                }
            }
        }
        Ok(values)
    }

    fn moves_in_cycle(&self, displaced: &Head) -> Result<Vec<Write>> {
        let Some(replication::Parent::Entry(parent)) = displaced.parent.as_ref().map(|fact| fact.value) else {
            return Err(Error::Damaged("the tree"));
        };
        let mut moves = Vec::new();
        for member in self.ancestry(self.id_of(parent)?.ok_or(Error::Damaged("the tree"))?)? {
            let (uuid, head) = self.head(member)?;
            moves.extend(head.parent.as_ref().map(|fact| Write::of(uuid, &head, fact.csn)));
        }
        Ok(moves)
    }

    /// The causes are the writes to the classes and to the attributes at fault, and whatever hid their members. Once
    /// those are dismissed, a write to another attribute does not list the entry again.
    fn explain_violations(&self, id: Id, mut conflict: Conflict) -> Result<Conflict> {
        let Stored { uuid, record, .. } = self.whole(id)?;
        let mut at_fault = vec!["objectClass"];
        at_fault.extend(conflict.violations.iter().filter_map(|violation| match violation {
            Violation::Missing { attribute, .. }
            | Violation::NotAllowed(attribute)
            | Violation::UnknownAttribute(attribute)
            | Violation::SingleValue(attribute) => attribute.split(';').next(),
            _ => None,
        }));
        for (name, attribute) in &record.attributes {
            if at_fault.iter().any(|other| other.as_bytes().eq_ignore_ascii_case(name.base())) {
                conflict.writes.extend(attribute.csns().map(|csn| Write::of(uuid, &record.head, csn)));
                for (_, target) in attribute.links() {
                    let Some(row) = self.id_of(target)?.map(|id| self.row(id)).transpose()?.flatten() else { continue };
                    let head = row.head()?;
                    conflict.writes.extend(head.deletion().map(|(csn, ..)| Write::of(target, &head, csn)));
                }
            }
        }
        Ok(conflict)
    }
}

fn judge_deleted(record: &Record, mut conflict: Conflict) -> Option<Conflict> {
    let (deleted, seen, _) = record.head.deletion()?;
    conflict.writes.extend(unseen_writes(record).map(|csn| Write::of(conflict.uuid, &record.head, csn)));
    conflict.writes.first()?;
    conflict.writes.push(Write::of(conflict.uuid, &record.head, deleted));
    let written = record.attributes.iter().filter(|(_, attribute)| attribute.csns().any(|csn| !seen.covers(csn)));
    conflict.attributes = written.map(|(name, _)| text(name)).collect();
    Some(conflict)
}

fn text(name: &Name) -> String {
    String::from_utf8_lossy(name).into_owned()
}
