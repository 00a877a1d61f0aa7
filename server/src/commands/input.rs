//! The file that a command reads, which it may go through twice.

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use storage::bulk::BulkError;

pub(super) struct Input {
    pub(super) file: File,
    pub(super) name: String,
}

impl Input {
    /// `-` is standard input.
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        if path == "-" {
            return Self::spool(io::stdin().lock(), "standard input".into());
        }
        let name = path.display().to_string();
        let unreadable = |error: io::Error| {
            // As when root made a backup, and the node's own user restores it.
            let is_denied = error.kind() == io::ErrorKind::PermissionDenied;
            let mend = if is_denied { "give - as the file, and pipe it in from `sudo cat`" } else { "check the path" };
            format!("cannot read {name}: {error}; {mend}")
        };
        let file = File::open(path).map_err(unreadable)?;
        match file.metadata().map_err(unreadable)? {
            kind if kind.is_file() => Ok(Self { file, name }),
            kind if kind.is_dir() => Err(unreadable(io::ErrorKind::IsADirectory.into())),
            _ => Self::spool(file, name),
        }
    }

    /// The copy holds passwords, so it has no name and goes with the process.
    fn spool(mut pipe: impl Read, name: String) -> Result<Self, String> {
        let copied = tempfile::tempfile().and_then(|mut file| {
            file.set_permissions(Permissions::from_mode(0o600))?;
            io::copy(&mut pipe, &mut file).map(|_| file)
        });
        match copied {
            Ok(file) => Ok(Self { file, name }),
            Err(error) => {
                Err(format!("cannot copy {name} to a temporary file: {error}; set TMPDIR to a folder with room"))
            }
        }
    }

    /// Names the file, unless the store is at fault.
    pub(super) fn explain(&self, error: BulkError) -> String {
        match error {
            BulkError::Store(_) | BulkError::WouldOverwrite => error.to_string(),
            _ => format!("{}: {error}", self.name),
        }
    }
}
