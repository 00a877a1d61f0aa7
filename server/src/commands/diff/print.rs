//! Shows the differences: as a listing for people, or as LDIF that applies from top to bottom.

use std::env;
use std::io::{self, Write};

use replication::Bytes;
use schema::ldif::write_value;

use super::compare::{Changed, Difference};
use crate::client::Entry;
use crate::spool::Spool;
use crate::wording::printable;

const MAX_SHOWN_BYTES: usize = 200;

/// Deletes free the values that must be unique, and adds bring the members that modifies name.
#[derive(Clone, Copy)]
enum Stage {
    Delete,
    Add,
    Modify,
}

pub(super) struct Printer<W> {
    out: W,
    /// LDIF's records wait here until they can be put in order.
    records: Option<Spool<Bytes>>,
}

impl<W: Write> Printer<W> {
    pub(super) fn new(out: W, ldif: bool) -> io::Result<Self> {
        Ok(Self { out, records: ldif.then(|| Spool::new(&env::temp_dir())).transpose()? })
    }

    /// Parents must come before their children.
    pub(super) fn print(&mut self, dn_key: &[u8], difference: &Difference) -> io::Result<()> {
        let Some(records) = &mut self.records else { return list(&mut self.out, difference) };
        let depth = dn_key.iter().filter(|&&byte| byte == 0).count() as u8;
        let mut push = |stage: Stage, entry: &Entry, attributes: &[Changed]| {
            let rank = if matches!(stage, Stage::Delete) { u8::MAX - depth } else { 0 };
            records.push(&[stage as u8, rank], &record(stage, entry, attributes)[..].into())
        };
        match difference {
            Difference::Missing(entry) => push(Stage::Add, entry, &[]),
            Difference::Extra(entry) => push(Stage::Delete, entry, &[]),
            Difference::Changed { first, must_add_anew: true, .. } => {
                push(Stage::Delete, first, &[]).and_then(|()| push(Stage::Add, first, &[]))
            }
            Difference::Changed { first, attributes, .. } => push(Stage::Modify, first, attributes),
        }
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        if let Some(mut records) = self.records.map(Spool::sorted).transpose()? {
            while let Some((_, record)) = records.pop()? {
                self.out.write_all(&record)?;
            }
        }
        self.out.flush()
    }
}

/// A modify replaces whole attributes. Removing one value would fail where there is no matching rule, or where an
/// earlier delete has already taken a member out of its groups.
fn record(stage: Stage, entry: &Entry, changed: &[Changed]) -> Vec<u8> {
    let mut out = Vec::new();
    write_value(&mut out, b"dn", &entry.dn);
    write_value(&mut out, b"changetype", ["delete", "add", "modify"][stage as usize].as_bytes());
    let write_values = |out: &mut Vec<u8>, wanted: Option<&[u8]>| {
        for (name, values) in entry.attributes.iter().filter(|it| wanted.is_none_or(|w| it.0.eq_ignore_ascii_case(w))) {
            values.iter().for_each(|value| write_value(out, text(name).as_bytes(), value));
        }
    };
    if let Stage::Add = stage {
        write_values(&mut out, None);
    }
    for Changed { name, .. } in changed {
        write_value(&mut out, b"replace", name);
        write_values(&mut out, Some(name));
        out.extend(b"-\n");
    }
    out.push(b'\n');
    out
}

fn list(out: &mut impl Write, difference: &Difference) -> io::Result<()> {
    match difference {
        Difference::Missing(entry) => writeln!(out, "< {}", entry.printable_dn()),
        Difference::Extra(entry) => writeln!(out, "> {}", entry.printable_dn()),
        Difference::Changed { first, attributes, .. } => {
            writeln!(out, "! {}", first.printable_dn())?;
            for Changed { name, is_secret, missing, extra } in attributes {
                for (side, value) in missing.iter().map(|it| ('<', it)).chain(extra.iter().map(|it| ('>', it))) {
                    writeln!(out, "    {side} {}: {}", text(name), shown(name, *is_secret, value))?;
                }
            }
            Ok(())
        }
    }
}

fn shown(name: &[u8], is_secret: bool, value: &[u8]) -> String {
    // Other servers have secrets under names that this one does not know.
    let lower = text(name).to_ascii_lowercase();
    if is_secret || ["password", "passwd", "secret", "credential"].iter().any(|it| lower.contains(it)) {
        return "(secret)".into();
    }
    match str::from_utf8(value) {
        Ok(value) if value.len() <= MAX_SHOWN_BYTES => printable(value),
        _ => format!("({} bytes)", value.len()),
    }
}

fn text(name: &[u8]) -> String {
    printable(&String::from_utf8_lossy(name))
}
