//! Copies another server's entries, writing only what has changed there since the last copy of each.
//!
//! The difference becomes ordinary facts under this node's CSNs, so whatever clients wrote here to other values stands.
//! Nothing is refused: an entry that breaks the schema is kept, and so listed. The last copies are this node's own, and
//! commit with the facts that they gave rise to.

mod copy;
mod names;
mod values;

use replication::link::Holding;
use replication::{Author, Bytes, Csn, Fact, Head, Life, Record, Uuid};
use schema::Dn;

pub use self::copy::Strays;
use self::copy::{LastCopy, Progress};
use self::values::Content;
use crate::record::row::Stored;
use crate::upkeep::is_purged;
use crate::{Error, Result, Transaction};

/// Attribute descriptions with their values, as a server sent them.
pub type Attributes = Vec<(Bytes, Vec<Bytes>)>;

impl Transaction<'_> {
    /// If the store is still empty, it answers `unavailable` until [`Self::finish_refresh`].
    pub fn begin_following(&self) -> Result<()> {
        if self.totals.borrow().summary.holding == Holding::Empty {
            self.await_copy();
            self.put_progress(&Progress { withholds: true, ..self.progress()? });
        }
        Ok(())
    }

    /// Stores the cookie of a refresh. All that the refresh brought must have been written.
    pub fn finish_refresh(&self, cookie: Option<&[u8]>) -> Result<()> {
        self.stop_withholding()?;
        self.put_progress(&Progress {
            withholds: false,
            cookie: cookie.map(|cookie| (self.settings().keying(), cookie.into())),
        });
        Ok(())
    }

    /// Undoes [`Self::begin_following`]. Even an empty store then counts as whole, since peers may be waiting for it.
    pub fn stop_withholding(&self) -> Result<()> {
        let progress = self.progress()?;
        if progress.withholds {
            self.put_progress(&Progress { withholds: false, ..progress });
            // A copy from a peer that has begun meanwhile ends by itself.
            let holding = &mut self.totals.borrow_mut().summary.holding;
            if let Holding::Copying { after: None, .. } = holding {
                *holding = Holding::Whole;
            }
        }
        Ok(())
    }

    /// Takes the provider's entry at `dn`, which must be within the suffix. Without `attributes` it takes only the
    /// name, so that other entries can refer to it. Its parent must have been copied, or be glue.
    pub fn follow_entry(&self, uuid: Uuid, dn: &Dn, attributes: Option<Attributes>) -> Result<()> {
        let parent = self.parent_in_copy(dn)?.ok_or(Error::Damaged(copy::WHAT))?;
        let (before, rdn) = (self.last_copy(uuid)?, self.rdn_as_sent(dn));
        let mut copy = match &before {
            Some(copy) => copy.clone(),
            None => LastCopy::first(self.created(uuid)?.as_ref().map(|stored| &stored.record.head), parent, &rdn),
        };
        self.revive(uuid, &mut copy)?;
        self.rename_copy(uuid, &mut copy, parent, &rdn)?;
        if before.as_ref().is_none_or(|before| before.place != copy.place || before.gone.is_some()) {
            self.take_name(uuid, &copy.place, before.as_ref().map(|before| &before.place))?;
        }
        if let Some(attributes) = attributes {
            let content = self.read_content(attributes, copy.values.as_ref())?;
            let marks = content.marks();
            match self.created(uuid)? {
                Some(stored) => self.update_copy(&stored, &mut copy, content)?,
                None => {
                    let csn = self.issue_csn();
                    let head = Head {
                        created: Fact::some(csn, content.creator.clone()),
                        touched: Fact::some(csn, content.modifier.clone()).filter(|it| it.value != content.creator),
                        rdn: Fact::some(csn, rdn),
                        parent: Fact::some(csn, parent),
                        claim: Fact::some(csn, ()),
                        ..Head::default()
                    };
                    let modified = content.modifier.unix_seconds;
                    self.apply(uuid, Record { head, attributes: content.into_facts(csn) }, Some(modified))?;
                    self.bind_literals(dn, false, csn)?;
                }
            }
            copy.values = Some(marks);
        }
        if before.as_ref() != Some(&copy) {
            self.put_copy(uuid, &copy);
        }
        Ok(())
    }

    /// Moves a copied or imported entry into the recycle bin, and returns its DN. Any other entry is left alone.
    pub fn follow_delete(&self, uuid: Uuid) -> Result<Option<String>> {
        let stored = self.created(uuid)?;
        let copy = self.last_copy(uuid)?.or_else(|| LastCopy::imported(&stored.as_ref()?.record.head));
        let Some(mut copy) = copy.filter(|copy| copy.gone.is_none()) else { return Ok(None) };
        let mut dn = None;
        copy.gone = Some(Csn::ZERO);
        if let Some(stored) = stored.filter(|stored| stored.record.head.is_live()) {
            let csn = self.issue_csn();
            dn = self.dn_of_uuid(uuid)?;
            self.bind_literals_naming(uuid, false, csn)?;
            // The provider saw nothing that a client wrote here, so an entry with such a write is listed.
            let by = Author { dn: Bytes::default(), unix_seconds: self.now_unix_seconds() };
            let life = Fact::some(csn, Life::Deleted { seen: copy.seen(&stored.record), by });
            self.apply(uuid, Record { head: Head { life, ..Head::default() }, ..Record::default() }, None)?;
            copy.gone = Some(csn);
        }
        self.leave_name(uuid, &copy.place)?;
        self.put_copy(uuid, &copy);
        Ok(dn)
    }

    /// An entry that one provider lacked and another has comes back, unless it was someone else who deleted it here.
    fn revive(&self, uuid: Uuid, copy: &mut LastCopy) -> Result<()> {
        let Some(ours) = copy.gone.take() else { return Ok(()) };
        let Some(Stored { record, .. }) = self.created(uuid)? else { return Ok(()) };
        if record.head.deletion().is_some_and(|(csn, ..)| csn == ours) {
            if is_purged(&record.head) {
                copy.values = Some(Default::default());
            }
            let csn = self.issue_for(copy, &record);
            let head = Head { life: Fact::some(csn, Life::Undeleted), claim: Fact::some(csn, ()), ..Head::default() };
            self.apply(uuid, Record { head, ..Record::default() }, None)?;
        }
        Ok(())
    }

    /// A change to an entry that was deleted here goes into the deleted record, which is then listed.
    fn update_copy(&self, stored: &Stored, copy: &mut LastCopy, content: Content) -> Result<()> {
        let modifier = content.modifier.clone();
        let difference = content.since(copy.values.as_ref(), stored);
        let is_newer = modifier.unix_seconds > stored.modified_unix_seconds && stored.record.head.is_live();
        if difference.is_empty() && !is_newer || is_purged(&stored.record.head) {
            return Ok(());
        }
        let (csn, modified) = (self.issue_for(copy, &stored.record), modifier.unix_seconds);
        let head = Head { touched: Fact::some(csn, modifier), ..Head::default() };
        self.apply(stored.uuid, Record { head, attributes: difference.into_facts(csn) }, Some(modified)).map(drop)
    }

    /// The CSN for a change that came from the provider.
    fn issue_for(&self, copy: &mut LastCopy, record: &Record) -> Csn {
        let (seen, csn) = (copy.seen(record), self.issue_csn());
        if record.head.claim.iter().map(|fact| fact.csn).chain(record.attribute_writes()).all(|csn| seen.covers(csn)) {
            copy.undisturbed_until = csn;
        }
        csn
    }

    /// The whole record, live or deleted.
    fn created(&self, uuid: Uuid) -> Result<Option<Stored>> {
        let Some(id) = self.id_of(uuid)? else { return Ok(None) };
        let stored = self.row(id)?.map(|row| self.load_whole(id, &row)).transpose()?;
        Ok(stored.filter(|stored| stored.record.head.is_created()))
    }

    fn bind_literals_naming(&self, uuid: Uuid, below: bool, csn: Csn) -> Result<()> {
        let dn = self.dn_of_uuid(uuid)?.and_then(|dn| self.schema().parse_dn(dn.as_bytes()).ok());
        dn.map_or(Ok(()), |dn| self.bind_literals(&dn, below, csn))
    }
}
