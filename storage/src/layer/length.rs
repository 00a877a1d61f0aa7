//! Finds a data file that was cut off, which would end the process with SIGBUS once LMDB read past its end.
//!
//! A sound file can end before its last page too: LMDB never writes a page that one transaction both took and freed.
//! So a file is cut off only if it lacks a page that the free list does not name. That list may itself be cut off, so
//! it is read from the file, and not through the map. The offsets are those of `mdb.c` on a 64-bit machine.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::{Error, Result};

const CUT_OFF: Error = Error::Damaged("data.mdb, whose end is cut off");
const PAGE_FLAGS: u64 = 10;
const PAGE_LOWER: u64 = 12;
const PAGE_HEADER: u64 = 16;
const META_PAGE_BYTES: u64 = 40;
const META_FREE_ROOT: u64 = 80;
const META_LAST_PAGE: u64 = 136;
const META_TRANSACTION: u64 = 144;
const NODE_FLAGS: u64 = 4;
const NODE_KEY_BYTES: u64 = 6;
const NODE_HEADER: u64 = 8;
const IS_BRANCH: u64 = 1;
const IS_OVERFLOW: u64 = 1;

/// LMDB has accepted the file's two meta pages, and nobody is writing.
pub(super) fn check(file: &File) -> Result<()> {
    let file = Reader { file, length: file.metadata()?.len() };
    let page_bytes = file.u32(META_PAGE_BYTES)?;
    let meta = if file.u64(META_TRANSACTION)? < file.u64(page_bytes + META_TRANSACTION)? { page_bytes } else { 0 };
    let present = file.length.checked_div(page_bytes).ok_or(CUT_OFF)?;
    let missing = present..=file.u64(meta + META_LAST_PAGE)?;
    if missing.is_empty() {
        return Ok(());
    }

    let start = |page: u64| if page < present { Ok(page * page_bytes) } else { Err(CUT_OFF) };
    let (mut pages, mut visited, mut free) = (vec![file.u64(meta + META_FREE_ROOT)?], 0, 0);
    while let Some(page) = pages.pop() {
        visited += 1;
        // Only a damaged tree leads in a circle.
        if visited > present {
            return Err(CUT_OFF);
        }
        let page = start(page)?;
        let is_branch = file.u16(page + PAGE_FLAGS)? & IS_BRANCH != 0;
        for slot in (PAGE_HEADER..file.u16(page + PAGE_LOWER)?).step_by(2) {
            let node = page + file.u16(page + slot)?;
            let flags = file.u16(node + NODE_FLAGS)?;
            if is_branch {
                pages.push(file.u32(node)? | (flags << 32));
                continue;
            }
            let mut list = node + NODE_HEADER + file.u16(node + NODE_KEY_BYTES)?;
            if flags & IS_OVERFLOW != 0 {
                list = start(file.u64(list)?)? + PAGE_HEADER;
            }
            // A count, then the pages from the highest down.
            for index in 1..=file.u64(list)? {
                let page = file.u64(list + 8 * index)?;
                if page < present {
                    break;
                }
                free += u64::from(missing.contains(&page));
            }
        }
    }
    if free > missing.end() - present { Ok(()) } else { Err(CUT_OFF) }
}

struct Reader<'a> {
    file: &'a File,
    length: u64,
}

impl Reader<'_> {
    fn bytes<const N: usize>(&self, at: u64) -> Result<[u8; N]> {
        if at + N as u64 > self.length {
            return Err(CUT_OFF);
        }
        let mut bytes = [0; N];
        self.file.read_exact_at(&mut bytes, at)?;
        Ok(bytes)
    }

    fn u16(&self, at: u64) -> Result<u64> {
        Ok(u16::from_ne_bytes(self.bytes(at)?).into())
    }

    fn u32(&self, at: u64) -> Result<u64> {
        Ok(u32::from_ne_bytes(self.bytes(at)?).into())
    }

    fn u64(&self, at: u64) -> Result<u64> {
        Ok(u64::from_ne_bytes(self.bytes(at)?))
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Access, Base, DATA_FILE};
    use super::*;

    #[test]
    fn a_file_that_lacks_only_free_pages_is_sound() {
        let folder = tempfile::tempdir().unwrap();
        let base = Base::open(folder.path(), Access::Write).unwrap();
        let file = File::options().read(true).write(true).open(folder.path().join(DATA_FILE)).unwrap();
        let (env, table) = base.raw();
        let (mut short, page_bytes) = (0, Reader { file: &file, length: 100 }.u32(META_PAGE_BYTES).unwrap());
        // An old reader lets the free list grow branches.
        let mut reader = Some(env.read_txn().unwrap());
        for round in 0..130_u32 {
            reader.take_if(|_| round == 120);
            let mut txn = env.write_txn().unwrap();
            table.put(&mut txn, &round.to_be_bytes(), &[1; 500]).unwrap();
            if round > 123 {
                table.put(&mut txn, b"brief", &vec![2; (round as usize - 120) << 20]).unwrap();
                table.delete(&mut txn, b"brief").unwrap();
            }
            txn.commit().unwrap();
            short += u32::from(file.metadata().unwrap().len() / page_bytes <= env.info().last_page_number as u64);
            check(&file).unwrap();
        }
        assert!(short > 0, "LMDB wrote every page");
        file.set_len(4 * page_bytes).unwrap();
        assert!(matches!(check(&file), Err(Error::Damaged(_))));
    }
}
