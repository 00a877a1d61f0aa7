//! A directory with all that is worked out from it once for every server: its LDIF files and its read requests.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::thread;

use dirmesh_tests::Entry;
use dirmesh_tests::entry::{base, ldif};

use crate::data::Directory;
use crate::generator::{Request, encoded_bytes};
use crate::reads::Read;
use crate::usage::mebibytes;
use crate::wide::Wide;

/// What one thread turns into text at a time.
const ENTRIES_AT_ONCE: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contents {
    /// As it would come from outside any server.
    Plain,
    /// As a server would have dumped it, so that nodes which each import it agree on it.
    Stamped,
    /// With each user's `modifyTimestamp` and `memberOf`, which lets a peer search those with no plug-in.
    History,
    /// The entries of [`Wide`], in place of the usual ones.
    Wide,
}

pub struct Corpus {
    directory: Directory,
    folder: PathBuf,
    census: OnceCell<Census>,
    reads: RefCell<HashMap<Read, Rc<[Request]>>>,
}

/// Sums over entries, which tell whether a listing held each of them once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub entries: usize,
    pub bytes: usize,
    dn_sum: u64,
}

impl Census {
    pub fn count(&mut self, dn: &[u8], bytes: usize) {
        let mut hasher = DefaultHasher::new();
        hasher.write(dn);
        self.add(Self { entries: 1, bytes, dn_sum: hasher.finish() });
    }

    fn add(&mut self, other: Self) {
        self.entries += other.entries;
        self.bytes += other.bytes;
        self.dn_sum = self.dn_sum.wrapping_add(other.dn_sum);
    }

    pub fn shows(self, expected: Self) -> bool {
        (self.entries, self.dn_sum) == (expected.entries, expected.dn_sum) && self.bytes >= expected.bytes
    }
}

impl Deref for Corpus {
    type Target = Directory;

    fn deref(&self) -> &Directory {
        &self.directory
    }
}

impl Corpus {
    pub fn new(directory: Directory, folder: &Path) -> Self {
        Self { directory, folder: folder.to_owned(), census: OnceCell::new(), reads: RefCell::default() }
    }

    /// Of all users. It is taken while they are written to a file, which spares a pass over them.
    pub fn census(&self) -> Census {
        *self.census.get().expect("a node that is searched was loaded from this corpus")
    }

    pub fn requests(&self, read: Read) -> Rc<[Request]> {
        self.reads.borrow_mut().entry(read).or_insert_with(|| read.requests(self).into()).clone()
    }

    pub fn ldif(&self, contents: Contents) -> io::Result<PathBuf> {
        let path = self.folder.join(format!("{contents:?}-{}.ldif", self.size()));
        if !path.exists() || self.census.get().is_none() && contents != Contents::Wide {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            self.write(contents, file.as_file_mut())?;
            // Or the first server to sync anything would pay for it.
            file.persist(&path)?.sync_all()?;
            eprintln!("{} is {:.1} MiB", path.display(), mebibytes(fs::metadata(&path)?.len()));
        }
        Ok(path)
    }

    fn write(&self, contents: Contents, file: &mut File) -> io::Result<()> {
        let directory = &self.directory;
        if contents == Contents::Wide {
            return Wide::new(directory).entries().try_for_each(|entry| file.write_all(ldif([&entry]).as_bytes()));
        }
        let stamped = |place: usize, entry: Entry| {
            if contents != Contents::Stamped {
                return entry;
            }
            let random = directory.random(place).u64(..);
            let uuid = format!("{:08x}-{:04x}-4000-8000-{place:012x}", random >> 32, random as u16);
            let csn = format!("20240101000000.000000Z#{place:06x}#001#000000");
            entry.with("entryUUID", uuid).with("entryCSN", csn)
        };
        let with_history = |number: usize, user: Entry| {
            if contents != Contents::History {
                return user;
            }
            let groups = directory.groups_of(number).map(|group| directory.group_dn(group));
            user.with("modifyTimestamp", directory.modified(number)).with_all("memberOf", groups)
        };
        let (top, users) = (base(), directory.size());
        write_all(file, top.len(), |number, _| stamped(number, top[number].clone()))?;
        let census = write_all(file, users, |number, census| {
            let user = directory.user(number);
            census.count(user.dn.as_bytes(), encoded_bytes(&user));
            stamped(top.len() + number, with_history(number, user))
        })?;
        self.census.get_or_init(|| census);
        let group = |number, _: &mut Census| stamped(top.len() + users + number, directory.group(number));
        write_all(file, directory.group_count(), group).map(drop)
    }
}

/// Makes the entries on all cores, and writes them in order.
fn write_all(file: &mut File, count: usize, make: impl Fn(usize, &mut Census) -> Entry + Sync) -> io::Result<Census> {
    let text_of = &|numbers: Range<usize>| {
        let mut census = Census::default();
        let text: String = numbers.map(|number| ldif([&make(number, &mut census)])).collect();
        (text, census)
    };
    let pieces = (0..count).step_by(ENTRIES_AT_ONCE).map(|first| first..count.min(first + ENTRIES_AT_ONCE));
    let mut total = Census::default();
    for pieces in pieces.collect::<Vec<_>>().chunks(thread::available_parallelism()?.get()) {
        thread::scope(|scope| {
            let workers: Vec<_> = pieces.iter().map(|piece| scope.spawn(|| text_of(piece.clone()))).collect();
            workers.into_iter().try_for_each(|worker| {
                let (text, census) = worker.join().expect("making entries does not panic");
                total.add(census);
                file.write_all(text.as_bytes())
            })
        })?;
    }
    Ok(total)
}
