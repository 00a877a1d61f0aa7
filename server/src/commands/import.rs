//! `dirmesh import`.

use std::io::{self, Write};
use std::path::PathBuf;

use storage::bulk::{BulkError, Import, Password, Passwords, Report};

use super::input::Input;
use super::progress::{Meter, counted, note};
use super::{CommandResult, NodeArgs};
use crate::control;
use crate::password::{self, MAX_PASSWORD_BYTES, PasswordError};
use crate::setup::Setup;

const PASSWORDS: Passwords = Passwords {
    classify,
    hash: |clear, salt| password::hash_with_salt(clear, salt).map_err(|error| error.to_string()),
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// List every fault of the file, and import nothing
    #[arg(long)]
    dry_run: bool,
    /// The LDIF file, or - for standard input
    #[arg(value_name = "IN.ldif", default_value = "-")]
    file: PathBuf,
}

pub fn run(args: &Args) -> CommandResult {
    let setup = Setup::load(&args.node.config)?;
    if !args.dry_run {
        control::check_owner(&setup.config.data_dir)?;
    }
    let (mut input, meter) = (Input::open(&args.file)?, Meter::new());
    let on_progress = &|progress| meter.show(progress);
    let import = Import { settings: &setup.store, passwords: PASSWORDS, dry_run: args.dry_run, on_progress };
    let report = import.run(&mut input.file, &setup.config.data_dir).map_err(|error| match error {
        BulkError::Fault(_) => {
            input.explain(error) + "\nNothing was imported. With --dry-run, import lists every fault."
        }
        error => input.explain(error),
    })?;
    drop(meter);
    warn(&report);

    let mut out = io::stdout().lock();
    report.faults.iter().try_for_each(|fault| writeln!(out, "{}: {fault}", input.name))?;
    let entries = counted(report.entries, "entry", "entries");
    match report.faults.len() as u64 {
        0 if args.dry_run => Ok(writeln!(out, "No faults in {entries}. Nothing was imported.")?),
        0 => Ok(writeln!(out, "Imported {entries}.")?),
        faults => {
            Err(format!("{} has {}; mend each line listed", input.name, counted(faults, "fault", "faults")).into())
        }
    }
}

fn warn(report: &Report) {
    for (name, &count) in &report.dropped {
        let mend = if *name == "aci" { "write its rules as access rules in the config" } else { "dirmesh needs none" };
        let values = counted(count, "value", "values");
        note(format_args!("warning: dropped {values} of `{name}`, which belongs to another server; {mend}"));
    }
    for dn in &report.unknown_schemes {
        note(format_args!(
            "warning: {dn:?} has a password hash that is malformed or in an unknown scheme, so no bind matches it; \
             set a new password"
        ));
    }
    if report.more_unknown_schemes > 0 {
        let entries = counted(report.more_unknown_schemes, "more entry", "more entries");
        note(format_args!("warning: the same goes for {entries}"));
    }
    if let Some(line) = report.first_trailing_space {
        note(format_args!("warning: line {line} is the first with a value that ends in a space, which import keeps"));
    }
    if report.clear_passwords > 0 {
        let passwords = counted(report.clear_passwords, "password", "passwords");
        note(format_args!("note: the file has {passwords} in clear, which import stores as Argon2id"));
    }
}

fn classify(value: &[u8]) -> Result<Password, String> {
    match password::is_hashed(value) {
        true if password::is_supported(value) => Ok(Password::Hashed),
        true => Ok(Password::UnknownScheme),
        false if value.len() > MAX_PASSWORD_BYTES => Err(PasswordError::TooLong.to_string()),
        false => Ok(Password::Clear),
    }
}
