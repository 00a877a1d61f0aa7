//! The id of each record, and of each that has only been named. Ids are kept wherever they make sense.

use foldhash::HashMap;
use replication::Uuid;
use roaring::RoaringBitmap;

use crate::keys::{self, Id};
use crate::layer::Table;
use crate::record::row::Row;
use crate::tree::FIRST_ID;
use crate::{Result, Snapshot};

pub(super) struct Ids {
    pub(super) by_uuid: HashMap<Uuid, Id>,
    pub(super) next: Id,
}

impl Ids {
    pub(super) fn read(snapshot: &Snapshot<'_>) -> Result<Self> {
        let (mut by_uuid, mut used) = (HashMap::default(), RoaringBitmap::new());
        for row in snapshot.rows.rows(Table::Records, &[], &[])? {
            let (key, bytes) = row?;
            let id = keys::id_at(&key, 0)?;
            by_uuid.insert(Row::new(bytes)?.uuid(), id);
            used.insert(id);
        }
        let next = snapshot.totals()?.next_id().max(used.max().map_or(0, |id| id.saturating_add(1)));
        for row in snapshot.rows.rows(Table::Uuids, &[], &[])? {
            let (key, id) = row?;
            if let (Ok(uuid), Ok(id)) = (keys::array_at(&key, 2), keys::id_at(&id, 0))
                && (FIRST_ID..next).contains(&id)
                && used.insert(id)
            {
                by_uuid.entry(Uuid::from_bytes(uuid)).or_insert(id);
            }
        }
        Ok(Self { by_uuid, next })
    }

    pub(super) fn of(&mut self, uuid: Uuid) -> Id {
        *self.by_uuid.entry(uuid).or_insert_with(|| {
            let after = self.next.saturating_add(1);
            std::mem::replace(&mut self.next, after)
        })
    }
}
