//! `dirmesh backup`.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use storage::Store;
use storage::bulk::{self, BulkError};

use super::progress::Meter;
use super::{CommandResult, NodeArgs, output};
use crate::control;
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// A new file, an older backup to replace once this one is whole, or - for standard output
    #[arg(value_name = "OUT")]
    file: PathBuf,
}

pub fn run(args: &Args) -> CommandResult {
    let setup = Setup::load(&args.node.config)?;
    let store = control::open_for_reading(&setup)?;
    if args.file == Path::new("-") {
        if io::stdout().is_terminal() {
            return Err("a backup is not text; name a file, or redirect standard output".into());
        }
        output::keep_private();
        return Ok(write(&store, io::stdout().lock())?);
    }
    let name = args.file.display();
    if fs::metadata(&args.file).is_ok_and(|existing| !existing.is_file()) {
        return Err(format!("{name} is not a plain file; name a file, or - for standard output").into());
    }
    if holds_something_else(&args.file).map_err(|error| format!("cannot read {name} ({error}); choose another name"))? {
        return Err(format!("{name} exists and is not a backup; choose another name, or remove it").into());
    }
    let size = write_file(&store, &args.file).map_err(|error| match error {
        BulkError::Write(_) => format!("{name}: {error}"),
        error => error.to_string(),
    })?;
    Ok(writeln!(io::stdout(), "Wrote {name} ({}).", ByteSize(size))?)
}

/// A slip of the name must not cost the config, a key or the store itself.
fn holds_something_else(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        file => file?.take(bulk::BACKUP_MAGIC.len() as u64).read_to_end(&mut start)?,
    };
    Ok(!bulk::BACKUP_MAGIC.starts_with(&start))
}

/// Returns its size. A temporary file is its owner's alone.
fn write_file(store: &Store, path: &Path) -> Result<u64, BulkError> {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let temporary = tempfile::Builder::new().prefix(".dirmesh-").tempfile_in(folder).map_err(BulkError::Write)?;
    write(store, temporary.as_file())?;
    let publish = || {
        temporary.as_file().sync_all()?;
        let file = temporary.persist(path)?;
        File::open(folder)?.sync_all()?;
        Ok(file.metadata()?.len())
    };
    publish().map_err(BulkError::Write)
}

fn write(store: &Store, out: impl Write) -> Result<(), BulkError> {
    let meter = Meter::new();
    bulk::backup(store, out, &|progress| meter.show(progress))
}
