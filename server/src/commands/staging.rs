//! Writes a new folder of owner-only files, whole or not at all.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// Dropping it without [`Self::commit`] removes what was written.
pub(super) struct Staging {
    hidden: TempDir,
    target: PathBuf,
    target_exists: bool,
}

impl Staging {
    /// Fails with `DirectoryNotEmpty` if `target` holds anything.
    pub(super) fn new(target: &Path) -> io::Result<Self> {
        let target = std::path::absolute(target)?;
        let target_exists = match fs::read_dir(&target).map(|mut entries| entries.next()) {
            Ok(None) => true,
            Ok(Some(_)) => return Err(io::ErrorKind::DirectoryNotEmpty.into()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            Err(error) => return Err(error),
        };
        // A folder that exists may be a mount point or someone's working directory, so it is filled, not replaced.
        let place = target.parent().filter(|_| !target_exists).unwrap_or(&target);
        DirBuilder::new().recursive(true).mode(0o700).create(place)?;
        let hidden = tempfile::Builder::new()
            .prefix(".dirmesh-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(place)?;
        Ok(Self { hidden, target, target_exists })
    }

    /// `path` is relative to the target.
    pub(super) fn write(&self, path: &Path, contents: &str) -> io::Result<()> {
        let path = self.hidden.path().join(path);
        let folder = path.parent().unwrap_or(self.hidden.path());
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
        file.write_all(contents.as_bytes())?;
        file.sync_all()?;
        sync(folder)
    }

    pub(super) fn write_all(&self, folder: &Path, files: &[(String, String)]) -> io::Result<()> {
        files.iter().try_for_each(|(name, contents)| self.write(&folder.join(name), contents))
    }

    /// Where the files are until the commit.
    pub(super) fn path(&self) -> &Path {
        self.hidden.path()
    }

    pub(super) fn commit(mut self) -> io::Result<()> {
        if self.target_exists {
            return self.fill_target();
        }
        sync(self.hidden.path())?;
        fs::rename(self.hidden.path(), &self.target)?;
        self.hidden.disable_cleanup(true);
        self.target.parent().map_or(Ok(()), sync)
    }

    fn fill_target(self) -> io::Result<()> {
        // Of two commands that found the folder empty at once, neither may overwrite the other's files.
        if fs::read_dir(&self.target)?.count() > 1 {
            return Err(io::ErrorKind::DirectoryNotEmpty.into());
        }
        let names: Vec<_> =
            fs::read_dir(&self.hidden)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
        for (moved, name) in names.iter().enumerate() {
            if let Err(error) = fs::rename(self.hidden.path().join(name), self.target.join(name)) {
                for name in &names[..moved] {
                    let _ = fs::rename(self.target.join(name), self.hidden.path().join(name));
                }
                return Err(error);
            }
        }
        self.hidden.close()?;
        sync(&self.target)
    }
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
