//! `dirmesh export`.

use std::io::{self, IsTerminal};

use storage::bulk::{self, BulkError};

use super::progress::Meter;
use super::{CommandResult, NodeArgs, output};
use crate::control;
use crate::setup::Setup;

pub fn run(args: &NodeArgs) -> CommandResult {
    let store = control::open_for_reading(&Setup::load(&args.config)?)?;
    output::keep_private();
    // A bar would be drawn between the entries.
    let meter = (!io::stdout().is_terminal()).then(Meter::new);
    let on_progress = &|progress| meter.iter().for_each(|meter| meter.show(progress));
    match bulk::export(&store, io::stdout().lock(), on_progress) {
        // The reader, such as `head`, has all that it wants.
        Err(BulkError::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome.map(drop)?),
    }
}
