//! `dirmesh conflicts`: what happened, what stands, and the commands that settle it.

use std::io::{self, Write};

use replication::Uuid;
use serde::Serialize;
use storage::Snapshot;
use storage::upkeep::{self, Conflict, ConflictKind, Duplicate};

use super::{CommandResult, NodeArgs};
use crate::control;
use crate::setup::Setup;
use crate::wording::{describe_write, printable, quoted, time, verb};

/// A group that was emptied member by member has a write for each.
const MAX_WRITES_TOLD: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    uuid: Uuid,
    dn: String,
    kind: &'static str,
    holder: Option<Uuid>,
    attributes: Vec<String>,
    happened: String,
    writes: Vec<Told>,
    stands: String,
    remedies: Vec<Remedy>,
}

#[derive(Serialize)]
struct Told {
    uuid: Uuid,
    act: &'static str,
    server_id: Option<u16>,
    time: Option<String>,
    by: Option<String>,
    #[serde(skip)]
    sentence: String,
}

#[derive(Serialize)]
struct Remedy {
    purpose: &'static str,
    command: String,
}

pub fn run(args: &Args) -> CommandResult {
    let reports = {
        let store = control::open_for_reading(&Setup::load(&args.node.config)?)?;
        let (snapshot, config) = (store.snapshot()?, quoted(&args.node.config.to_string_lossy()));
        snapshot.check_available()?;
        let reports = snapshot.conflicts()?.into_iter().map(|conflict| report(&snapshot, conflict, &config));
        let mut reports = reports.collect::<storage::Result<Vec<_>>>()?;
        for kind in &snapshot.settings().unique {
            let Some(duplicates) = snapshot.duplicates(kind)? else {
                eprintln!("Duplicates of `{}` are not listed yet; let the running node finish its index.", kind.name);
                continue;
            };
            reports.extend(duplicates.iter().flat_map(|duplicate| report_duplicate(&kind.name, duplicate)));
        }
        reports
    };
    let mut out = io::stdout().lock();
    let printed = match args.json {
        true => writeln!(out, "{}", serde_json::to_string_pretty(&reports)?),
        false => print(&reports, &mut out),
    };
    match printed {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

fn print(reports: &[Report], out: &mut impl Write) -> io::Result<()> {
    for report in reports {
        writeln!(out, "{} ({})\n  {}", printable(&report.dn), report.uuid, report.happened)?;
        let untold = report.writes.len().saturating_sub(MAX_WRITES_TOLD);
        if untold > 0 {
            writeln!(out, "  - {untold} earlier writes, which `--json` lists.")?;
        }
        report.writes[untold..].iter().try_for_each(|write| writeln!(out, "  - {}", write.sentence))?;
        writeln!(out, "  {}", report.stands)?;
        for Remedy { purpose, command } in &report.remedies {
            writeln!(out, "  To {purpose}:\n    {command}")?;
        }
        writeln!(out)?;
    }
    match reports.len() {
        0 => writeln!(out, "No conflicts."),
        1 => writeln!(out, "1 conflict."),
        count => writeln!(out, "{count} conflicts."),
    }
}

fn report(snapshot: &Snapshot<'_>, conflict: Conflict, config: &str) -> storage::Result<Report> {
    let (kind, happened, stands) = explain(&conflict);
    let writes = conflict.writes.iter().map(|write| tell(snapshot, &conflict, write)).collect::<Result<_, _>>()?;
    let remedies = remedies(snapshot, &conflict, config)?;
    let Conflict { uuid, dn, holder, attributes, .. } = conflict;
    Ok(Report { uuid, dn, kind, holder, attributes, happened, writes, stands, remedies })
}

/// One for each entry after the first, so that there are as many as there are changes to make.
fn report_duplicate(attribute: &str, duplicate: &Duplicate) -> Vec<Report> {
    let Some(((first_dn, first), others)) = duplicate.entries.split_first() else { return Vec::new() };
    let (value, first_dn) = (printable(&duplicate.value), printable(first_dn));
    let report = |(dn, uuid): &(String, Uuid)| Report {
        uuid: *uuid,
        dn: dn.clone(),
        kind: "duplicate",
        holder: Some(*first),
        attributes: vec![attribute.into()],
        happened: format!("`{attribute}` must be unique, but both this entry and {first_dn} have \"{value}\"."),
        writes: Vec::new(),
        stands: "Both are served as they are. To settle this, change the value in one of them over LDAP.".into(),
        remedies: Vec::new(),
    };
    others.iter().map(report).collect()
}

/// The kind's name, what happened, and what stands.
fn explain(conflict: &Conflict) -> (&'static str, String, String) {
    let naming = |lead: &str| match conflict.attributes.is_empty() {
        true => String::new(),
        false => format!(" {lead} {}.", printable(&conflict.attributes.join(", "))),
    };
    match conflict.kind {
        ConflictKind::Twin => (
            "twin",
            format!(
                "Two entries took this DN, each before its node had heard of the other.{}",
                naming("They differ in")
            ),
            "The holder stands. Its twin is hidden from binds, searches and groups, and keeps its data.".into(),
        ),
        ConflictKind::Deleted => (
            "deleted",
            format!(
                "This entry was deleted by someone who had not seen a change to it.{}",
                naming("That change wrote")
            ),
            "The delete stands. The change is kept with the entry in the recycle bin.".into(),
        ),
        ConflictKind::Cycle => (
            "cycle",
            "Moves on different nodes put entries below each other.".into(),
            "This entry was moved last, so it stands directly under the suffix. Moving it settles this too.".into(),
        ),
        ConflictKind::Schema => {
            let faults: Vec<_> = conflict.violations.iter().map(|fault| printable(&fault.to_string())).collect();
            (
                "schema",
                format!(
                    "Writes that were each allowed left this entry breaking the schema: {}.",
                    faults.join(". Also, ")
                ),
                "The entry is served as it is. Mending or deleting it over LDAP settles this too.".into(),
            )
        }
    }
}

fn tell(snapshot: &Snapshot<'_>, conflict: &Conflict, write: &upkeep::Write) -> storage::Result<Told> {
    let subject = match conflict.holder {
        Some(holder) if holder == write.uuid => format!("The holder ({holder})"),
        Some(_) => "The twin".into(),
        None if write.uuid == conflict.uuid => "It".into(),
        None => printable(&snapshot.dn_of_uuid(write.uuid)?.unwrap_or_else(|| write.uuid.to_string())),
    };
    Ok(Told {
        uuid: write.uuid,
        act: verb(write.act),
        server_id: write.server().map(|server| server.0),
        time: write.author.as_ref().map(|author| time(author.unix_seconds)),
        by: write.author.as_ref().map(|author| String::from_utf8_lossy(&author.dn).into_owned()),
        sentence: format!("{subject} was {}.", describe_write(write)),
    })
}

fn remedies(snapshot: &Snapshot<'_>, conflict: &Conflict, config: &str) -> storage::Result<Vec<Remedy>> {
    let remedy = |purpose, command: &str, flags: &str| Remedy {
        purpose,
        command: format!("dirmesh {command} --config {config} {}{flags}", conflict.uuid),
    };
    let dn = snapshot.schema().parse_dn(conflict.dn.as_bytes()).ok();
    let rename = dn.as_ref().map(|dn| free_rdn(snapshot, dn)).transpose()?.flatten();
    let rename = rename.map(|rdn| format!(" --rename {}", quoted(&printable(&rdn))));
    let mut remedies = Vec::new();
    match conflict.kind {
        ConflictKind::Twin => {
            remedies.push(remedy("put the twin's values and memberships into the holder", "resolve", " --merge"));
            remedies.extend(rename.map(|flags| remedy("keep both, the twin under another name", "resolve", &flags)));
        }
        ConflictKind::Deleted => {
            let held = dn.map(|dn| snapshot.lookup(&dn)).transpose()?.flatten().is_some_and(|entry| !entry.is_glue());
            remedies.push(match rename.filter(|_| held) {
                Some(flags) => remedy("bring it back beside the entry that has its DN now", "undelete", &flags),
                None => remedy("bring it back with the change", "undelete", ""),
            });
        }
        ConflictKind::Cycle | ConflictKind::Schema => {}
    }
    remedies.push(remedy("leave it so", "resolve", " --dismiss"));
    Ok(remedies)
}

/// The RDN with a number after it, so that the command works as it is printed.
fn free_rdn(snapshot: &Snapshot<'_>, dn: &schema::Dn) -> storage::Result<Option<String>> {
    let Some(parent) = dn.parent().filter(|_| *dn != snapshot.settings().suffix) else { return Ok(None) };
    for number in 2..100 {
        let rdn = format!("{}-{number}", dn.rdn_text(0));
        if let Ok(target) = snapshot.schema().parse_dn(rdn.as_bytes()).and_then(|rdn| parent.child(&rdn))
            && snapshot.lookup(&target)?.is_none()
        {
            return Ok(Some(rdn));
        }
    }
    Ok(None)
}
