//! The recycle bin: a deleted record keeps its data until it is purged.

use replication::{Attribute, Csn, Fact, Head, KeyKind, Life, Record, ServerId, Uuid};
use schema::Dn;

use super::Write;
use crate::keys::{self, Id};
use crate::layer::Table;
use crate::tree::TOP;
use crate::{Options, Refusal, Result, Snapshot, Transaction};

/// Few enough that clients' writes hardly wait.
const PURGES_PER_TURN: usize = 256;

/// An entry in the recycle bin.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Deleted {
    pub uuid: Uuid,
    pub dn: String,
    pub delete: Write,
}

impl Snapshot<'_> {
    /// The entries in the bin that would come back at `dn`, the last deleted first.
    pub fn find_deleted(&self, dn: &Dn) -> Result<Vec<Deleted>> {
        let mut found = Vec::new();
        for row in self.rows.rows(Table::Bin, &[], &[])? {
            let id = keys::id_at(&row?.0, 0)?;
            let (uuid, head) = self.head(id)?;
            let named = head.rdn.as_ref().is_some_and(|rdn| !dn.is_root() && *rdn.value.key == *dn.rdn_key(0));
            if (named || self.node(id)?.above == TOP)
                && let (Some((csn, ..)), Some(text)) = (head.deletion(), self.dn_of(id)?)
                && self.schema().parse_dn(&text).is_ok_and(|other| other == *dn)
            {
                let dn = String::from_utf8_lossy(&text).into_owned();
                let rank = (std::cmp::Reverse(csn), head.rank(uuid));
                found.push((rank, Deleted { uuid, dn, delete: Write::of(uuid, &head, csn) }));
            }
        }
        // A twin goes in the same write as its holder, and it is the holder that someone will want back.
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found.into_iter().map(|(_, deleted)| deleted).collect())
    }

    /// The DN of any record that is not held back: a twin or a deleted entry too.
    pub fn dn_of_uuid(&self, uuid: Uuid) -> Result<Option<String>> {
        let dn = self.id_of(uuid)?.map(|id| self.dn_of(id)).transpose()?.flatten();
        Ok(dn.map(|dn| String::from_utf8_lossy(&dn).into_owned()))
    }
}

impl Transaction<'_> {
    /// Brings a deleted entry back, under `new_rdn` if one is given. Links to it were only hidden, and show again.
    pub fn undelete(&self, uuid: Uuid, new_rdn: Option<&Dn>, options: Options<'_>) -> Result<()> {
        let id = self.known(uuid)?;
        let Record { head, mut attributes } = self.whole(id)?.record;
        if head.deletion().is_none() {
            return Err(Refusal::Unwilling("this entry is not deleted, so there is nothing to bring back").into());
        }
        if attributes.is_empty() || is_purged(&head) {
            return Err(Refusal::Unwilling("this entry has been purged, and its data is gone; add it again").into());
        }
        let dn = self.parsed_dn_of(id)?;
        let new_rdn = new_rdn.filter(|rdn| rdn.depth() != 1 || rdn.rdn_key(0) != dn.rdn_key(0));
        if new_rdn.is_none() && self.holder(dn.key())?.is_some() {
            return Err(Refusal::AlreadyExists.into());
        }

        // The values are written again, to outlast a concurrent purge. Passwords and members are not, since that would
        // undo a concurrent change of password or removal from the group.
        let csn = self.issue_csn();
        attributes.retain(|name, attribute| {
            let plain = attribute.values.present().filter(|(key, _)| matches!(key.kind(), KeyKind::Plain(_)));
            let values = plain.map(|(key, value)| (key.clone(), Fact { csn, value: Some(value.clone()) })).collect();
            let single = self.schema().attribute(name.base()).is_some_and(|kind| kind.single_value);
            *attribute = Attribute { cleared: single.then_some(csn), values };
            !attribute.values.is_empty() && !self.schema().is_secret(name) && !self.settings().is_link(name)
        });
        let life = Fact::some(csn, Life::Undeleted);
        let head = Head { life, claim: Fact::some(csn, ()), ..self.touched(csn, options) };
        self.apply(uuid, Record { head, attributes }, None)?;
        new_rdn.map_or(Ok(()), |rdn| self.give_rdn(id, rdn, options))?;
        self.check_all_unique(uuid, &self.whole(id)?.record.attributes)
    }

    /// Erases a deleted entry's data. Its name and place stay, so that no old copy can bring it back.
    pub fn purge(&self, uuid: Uuid) -> Result<()> {
        self.purge_record(self.known(uuid)?)
    }

    fn purge_record(&self, id: Id) -> Result<()> {
        let stored = self.whole(id)?;
        let Some((deleted, ..)) = stored.record.head.deletion() else {
            return Err(Refusal::Unwilling("only a deleted entry can be purged; delete it first").into());
        };
        let Some(newest) = stored.record.attributes.values().flat_map(Attribute::csns).max() else { return Ok(()) };
        // It voids just what this node holds, and writes no new delete, so a concurrent undelete still stands.
        let before = deleted.max(Csn::ZERO.observe(newest).next(0, ServerId(0)));
        let head = Head { purged: Fact::some(self.issue_csn(), before), ..Head::default() };
        self.apply(stored.uuid, Record { head, ..Record::default() }, None).map(drop)
    }

    /// Counts `elapsed_seconds` of running time, and purges some of the records that have been in the bin for
    /// `keep_seconds`. Returns how many; more may be due unless that is none. An idle node with an empty bin writes
    /// nothing.
    pub fn age_bin(&self, elapsed_seconds: u64, keep_seconds: u64) -> Result<usize> {
        let mut bin = self.rows.rows(Table::Bin, &[], &[])?.peekable();
        if bin.peek().is_none() || self.check_available().is_err() {
            return Ok(0);
        }
        let now = self.totals.borrow().running_seconds.saturating_add(elapsed_seconds);
        self.totals.borrow_mut().running_seconds = now;
        let mut due = Vec::new();
        while due.len() < PURGES_PER_TURN
            && let Some((id, entered)) = bin.next().transpose()?
        {
            if now.saturating_sub(u64::from_be_bytes(keys::array_at(&entered, 0)?)) >= keep_seconds {
                due.push(keys::id_at(&id, 0)?);
            }
        }
        due.iter().try_for_each(|&id| self.purge_record(id))?;
        Ok(due.len())
    }
}

/// Whether the record is deleted, and a purge has erased what it held then.
pub(crate) fn is_purged(head: &Head) -> bool {
    head.deletion().is_some_and(|(deleted, ..)| head.purged.as_ref().is_some_and(|purged| purged.value >= deleted))
}
