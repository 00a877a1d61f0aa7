//! Room for the tables that grow with the number of entries.
//!
//! A large one is the map of a file with no name. It is as quick as the heap while memory is plentiful, and otherwise
//! the kernel writes it out, where it would have to end a process that had no swap.

use std::alloc::Layout;
use std::io;
use std::path::Path;
use std::ptr::{self, NonNull};

use allocator_api2::alloc::{AllocError, Allocator, Global};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

const MAX_HEAP_BYTES: usize = if cfg!(test) { 64 } else { 24 << 20 };
const PAGE_BYTES: usize = 4096;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(super) type ScratchVec<'a, T> = allocator_api2::vec::Vec<T, Scratch<'a>>;

/// Keeps its files in this folder.
#[derive(Clone, Copy)]
pub(super) struct Scratch<'a>(pub(super) &'a Path);

fn is_mapped(layout: Layout) -> bool {
    layout.size() > MAX_HEAP_BYTES && layout.align() <= PAGE_BYTES
}

// SAFETY: each block is the global allocator's or a whole map of its own, which starts at a page, and `is_mapped` says
// which from the layout alone. No block depends on the value that allocated it.
#[allow(unsafe_code)]
unsafe impl Allocator for Scratch<'_> {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if !is_mapped(layout) {
            return Global.allocate(layout);
        }
        let in_file = || -> io::Result<_> {
            let file = tempfile::tempfile_in(self.0)?;
            // Writing to a hole in a map ends the process if the disk is full.
            fallocate(&file, FallocateFlags::empty(), 0, layout.size() as u64)?;
            // SAFETY: the kernel picks the address, and nothing else can open the file.
            Ok(unsafe { mmap(ptr::null_mut(), layout.size(), READ_WRITE, MapFlags::SHARED, &file, 0) }?)
        };
        // SAFETY: the kernel picks the address.
        let in_memory = |_| unsafe { mmap_anonymous(ptr::null_mut(), layout.size(), READ_WRITE, MapFlags::PRIVATE) };
        // A disk with no room is reported by the store, which needs far more.
        let start = in_file().or_else(in_memory).ok().and_then(|start| NonNull::new(start.cast())).ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller gives back a block from `allocate`, with its layout. Unmapping a whole map cannot fail.
        unsafe {
            if is_mapped(layout) {
                let _ = munmap(start.as_ptr().cast(), layout.size());
            } else {
                Global.deallocate(start, layout);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_outgrows_the_heap_moves_whole_into_a_file_with_no_name() {
        let folder = tempfile::tempdir().unwrap();
        let is_in_file =
            || std::fs::read_to_string("/proc/self/maps").unwrap().contains(folder.path().to_str().unwrap());
        for (path, usable) in [(folder.path(), true), (&folder.path().join("missing"), false)] {
            let mut table = ScratchVec::new_in(Scratch(path));
            (0..10_000).for_each(|number| table.push(number));
            assert!(table.iter().copied().eq(0..10_000));
            assert_eq!((is_in_file(), folder.path().read_dir().unwrap().count()), (usable, 0));
        }
        assert!(!is_in_file());
    }
}
