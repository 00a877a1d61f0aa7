//! One pass over a file.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use xxhash_rust::xxh3::Xxh3Default;

use super::error::{BulkError, Result};
use super::{OnProgress, Progress};

/// Hashes what it reads, and says how far it is.
pub(super) struct Pass<'a, R> {
    input: &'a mut R,
    hasher: Xxh3Default,
    progress: Progress,
    on_progress: OnProgress<'a>,
}

impl<'a, R: Read + Seek> Pass<'a, R> {
    pub(super) fn start(input: &'a mut R, stage: &'static str, on_progress: OnProgress<'a>) -> Result<BufReader<Self>> {
        let total = input.seek(SeekFrom::End(0)).map_err(BulkError::Read)?;
        input.rewind().map_err(BulkError::Read)?;
        let progress = Progress { stage, done: 0, total };
        Ok(BufReader::with_capacity(128 << 10, Self { input, hasher: Xxh3Default::new(), progress, on_progress }))
    }

    pub(super) fn hash(&self) -> u64 {
        self.hasher.digest()
    }
}

impl<R: Read> Read for Pass<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        self.progress.done += count as u64;
        (self.on_progress)(self.progress);
        Ok(count)
    }
}
