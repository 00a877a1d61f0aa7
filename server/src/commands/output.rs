//! Standard output, when password hashes are about to go there.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;

use super::progress::note;

/// A shell makes the file of a redirection readable by everyone, under the usual umask. This makes such a file its
/// owner's alone. One that only a group may read was meant so.
pub(super) fn keep_private() {
    let Ok(file) = io::stdout().as_fd().try_clone_to_owned().map(File::from) else { return };
    let mode = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.permissions().mode());
    if let Some(mode) = mode.filter(|mode| mode & 0o004 != 0)
        && file.set_permissions(Permissions::from_mode(mode & 0o700)).is_err()
    {
        note("warning: every user can read the output file, which gets password hashes; run `chmod 600` on it");
    }
}
