//! Sets of entry ids. The overlay and the log hold only what changed, so a write to a large set is cheap.
//!
//! In LMDB, a set of up to [`FEW`] ids is those ids in order, 4 bytes each. A larger one is its size in 4 bytes and then
//! a Roaring bitmap, padded to a length that the first kind cannot have.

use replication::Bytes;
use roaring::RoaringBitmap;
use smallvec::SmallVec;

use super::overlay::{Op, Visible};
use super::{Reader, Table};
use crate::{Error, Result};

const FEW: usize = 16;

/// A set as of one snapshot. Nothing is decoded until its members are asked for.
pub(crate) struct Set<'r> {
    pub(super) reader: &'r Reader<'r>,
    pub(super) table: Table,
    pub(super) stored: &'r [u8],
    /// The key and the number of marks, if the overlays have any for it.
    pub(super) marks: Option<(Bytes, usize)>,
}

impl Set<'_> {
    /// No less than its size.
    pub(crate) fn estimate(&self) -> u64 {
        let stored = match Stored::of(self.stored) {
            Stored::Few(ids) => ids.len() as u64,
            Stored::Many { count, .. } => u64::from(count),
        };
        stored + self.marks.as_ref().map_or(0, |&(_, count)| count as u64)
    }

    pub(crate) fn load(&self) -> Result<RoaringBitmap> {
        let mut ids = decode(self.stored)?;
        if let Some((key, _)) = &self.marks {
            self.reader.histories(self.table, key, |history| apply(&mut ids, history));
        }
        Ok(ids)
    }

    /// For sets that are nearly always tiny: it allocates nothing for them.
    pub(crate) fn load_few(&self) -> Result<SmallVec<[u32; 4]>> {
        match (Stored::of(self.stored), &self.marks) {
            (Stored::Few(ids), None) => Ok(ids.iter().copied().map(u32::from_le_bytes).collect()),
            _ => Ok(self.load()?.iter().collect()),
        }
    }

    /// As LMDB would hold it; nothing if it is empty.
    pub(super) fn encode<'a>(&'a self, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        if self.marks.is_none() {
            return Ok(self.stored);
        }
        buffer.clear();
        encode(self.load()?, buffer).map(|()| &buffer[..])
    }

    pub(crate) fn add_to(&self, union: &mut RoaringBitmap) -> Result<()> {
        match (Stored::of(self.stored), &self.marks) {
            (Stored::Few(ids), None) => union.extend(ids.iter().copied().map(u32::from_le_bytes)),
            _ if union.is_empty() => *union = self.load()?,
            _ => *union |= self.load()?,
        }
        Ok(())
    }
}

enum Stored<'a> {
    Few(&'a [[u8; 4]]),
    Many { count: u32, bitmap: &'a [u8] },
}

impl<'a> Stored<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        match bytes.split_first_chunk() {
            Some((count, bitmap)) if bytes.len() > FEW * 4 => Self::Many { count: u32::from_le_bytes(*count), bitmap },
            _ => Self::Few(bytes.as_chunks().0),
        }
    }
}

fn decode(bytes: &[u8]) -> Result<RoaringBitmap> {
    match Stored::of(bytes) {
        Stored::Few(ids) => Ok(ids.iter().copied().map(u32::from_le_bytes).collect()),
        Stored::Many { bitmap, .. } => {
            RoaringBitmap::deserialize_from(bitmap).map_err(|_| Error::Damaged("a set of entries"))
        }
    }
}

fn apply(ids: &mut RoaringBitmap, history: &Visible) {
    let added = |(_, op): &(u64, Op<_>)| if let Op::Mark(id, true) = *op { Some(id) } else { None };
    // `extend` finds a container once for a run of ids.
    for run in history.chunk_by(|one, next| added(one).is_some() && added(next).is_some()) {
        match run[0].1 {
            Op::Mark(_, true) => ids.extend(run.iter().filter_map(added)),
            Op::Mark(id, false) => drop(ids.remove(id)),
            Op::Put(_) | Op::Delete => ids.clear(),
        }
    }
}

/// Encodes `old` with `history` applied into `out`, which stays empty if the set is.
pub(super) fn rewrite(old: Option<&[u8]>, history: &Visible, out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    if let (None, [(_, Op::Mark(id, true))]) = (old, history) {
        out.extend(id.to_le_bytes());
        return Ok(());
    }
    let mut ids = decode(old.unwrap_or_default())?;
    apply(&mut ids, history);
    encode(ids, out)
}

/// Sets `out` to the stored form of these ids, which rise.
pub(crate) fn encode_set(ids: &[u32], out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    if ids.len() <= FEW {
        ids.iter().for_each(|id| out.extend(id.to_le_bytes()));
        return Ok(());
    }
    encode(RoaringBitmap::from_sorted_iter(ids.iter().copied()).map_err(|_| Error::Damaged("a set of entries"))?, out)
}

fn encode(mut ids: RoaringBitmap, out: &mut Vec<u8>) -> Result<()> {
    if ids.len() <= FEW as u64 {
        out.extend(ids.iter().flat_map(u32::to_le_bytes));
    } else {
        ids.optimize();
        out.extend((ids.len() as u32).to_le_bytes());
        ids.serialize_into(&mut *out)?;
        out.resize(out.len().max(FEW * 4 + 1), 0);
    }
    Ok(())
}
