//! `dirmesh diff`: compares two LDAP servers by content.
//!
//! Each server is read once into a sorted temporary file, and the two files are walked side by side. So memory depends
//! on the largest entry, not on the number of entries.

mod compare;
mod fetch;
mod print;

use std::cmp::Ordering;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use schema::Schema;

use self::compare::{Difference, Rules};
use self::fetch::Server;
use self::print::Printer;
use super::progress::{counted, note};
use crate::client::{Entry, Remote};
use crate::config::Credentials;
use crate::spool::Sorted;
use crate::tls::pem::Files;

/// As diff(1) has it. 1 means that the servers differ.
pub(super) const TROUBLE: u8 = 2;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(clap::Args)]
pub struct Args {
    /// The first server: an ldap://, ldaps:// or ldapi:// URL
    #[arg(value_name = "URL")]
    first: String,
    /// The second server
    #[arg(value_name = "URL")]
    second: String,
    /// The subtree to compare [default: the suffix that both servers have]
    #[arg(long, short, value_name = "DN")]
    base: Option<String>,
    /// Print the LDIF that makes the second server like the first. It holds password hashes
    #[arg(long)]
    ldif: bool,
    /// Leave these attributes out
    #[arg(long, value_name = "ATTRIBUTE", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Also compare these operational attributes
    #[arg(long, value_name = "ATTRIBUTE", value_delimiter = ',')]
    include: Vec<String>,
    /// Bind with this DN
    #[arg(long, short = 'D', value_name = "DN")]
    bind_dn: Option<String>,
    /// The file that holds its password
    #[arg(long, short = 'y', value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The CA of the servers' certificates [default: those of the system]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A client certificate. Without --bind-dn, it binds by SASL EXTERNAL
    #[arg(long, value_name = "FILE")]
    certificate: Option<PathBuf>,
    /// The certificate's key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// For the second server, in place of --bind-dn and --certificate
    #[arg(long, value_name = "DN")]
    second_bind_dn: Option<String>,
    /// For the second server, in place of --password-file
    #[arg(long, value_name = "FILE")]
    second_password_file: Option<PathBuf>,
    /// For the second server, in place of --ca
    #[arg(long, value_name = "FILE")]
    second_ca: Option<PathBuf>,
    /// For the second server, in place of --certificate and --bind-dn
    #[arg(long, value_name = "FILE")]
    second_certificate: Option<PathBuf>,
    /// For the second server, in place of --key
    #[arg(long, value_name = "FILE")]
    second_key: Option<PathBuf>,
}

impl Args {
    fn remotes(&self) -> Result<[Remote; 2]> {
        let first = Credentials {
            bind_dn: self.bind_dn.clone(),
            password_file: self.password_file.clone(),
            ca: self.ca.clone(),
            certificate: self.certificate.clone(),
            key: self.key.clone(),
        };
        let (mut second, shared) = (Credentials::default(), first.clone());
        (second.bind_dn, second.certificate) = match (&self.second_bind_dn, &self.second_certificate) {
            (None, None) => (shared.bind_dn, shared.certificate),
            (dn, certificate) => (dn.clone(), certificate.clone()),
        };
        second.password_file = self.second_password_file.clone().or(second.bind_dn.as_ref().and(shared.password_file));
        second.key = self.second_key.clone().or(second.certificate.as_ref().and(shared.key));
        second.ca = self.second_ca.clone().or(shared.ca);
        let mut files = Files::default();
        let mut remote = |which, url, given| Remote::new(url, given, &mut files).map_err(|it| format!("{which}: {it}"));
        Ok([remote("the first server", &self.first, &first)?, remote("the second server", &self.second, &second)?])
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let remotes = args.remotes()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (rules, [mut first, mut second]) = runtime.block_on(read_both(args, &remotes))?;
    if args.ldif {
        super::output::keep_private();
    }
    let mut printer = Printer::new(BufWriter::new(io::stdout().lock()), args.ldif)?;
    match walk(&rules, &mut first, &mut second, &mut printer).and_then(|tally| printer.finish().map(|()| tally)) {
        Ok(Tally { same, missing: 0, extra: 0, changed: 0 }) => {
            note(format_args!("No difference in {}.", counted(same, "entry", "entries")));
            Ok(ExitCode::SUCCESS)
        }
        Ok(Tally { same, missing, extra, changed }) => {
            note(format_args!(
                "{missing} only on the first, {extra} only on the second, {changed} different, {same} the same."
            ));
            Ok(ExitCode::FAILURE)
        }
        // The reader, such as `head`, has seen a difference and wants no more.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::FAILURE),
        Err(error) => Err(error.into()),
    }
}

/// Both at once, so that few writes fall between the two readings of an entry.
async fn read_both(args: &Args, [first, second]: &[Remote; 2]) -> Result<(Rules, [Sorted<Entry>; 2])> {
    let (mut first, mut second) = tokio::try_join!(Server::open(first), Server::open(second))?;
    let schema = first.schema().await?;
    let base = match &args.base {
        Some(base) => base.clone(),
        None => common_suffix(&schema, &first.suffixes().await?, &second.suffixes().await?)?,
    };
    schema.parse_dn(base.as_bytes()).map_err(|error| format!("--base: {error}"))?;
    let rules = Rules::new(schema, &args.include, &args.ignore);
    let wanted: Vec<String> = args.include.iter().cloned().chain(["*".into()]).collect();
    let (first, second) = tokio::try_join!(first.read(&base, &wanted, &rules), second.read(&base, &wanted, &rules))?;
    if first.next_key().is_none() {
        // Its access rules may be all that hides them, and the LDIF would delete the whole of the second.
        return Err(format!("the first server shows no entry at {base:?}; check the base, and bind to it").into());
    }
    Ok((rules, [first, second]))
}

/// A server that names no suffix, or hides its root DSE, leaves the choice to the other.
fn common_suffix(schema: &Schema, first: &[String], second: &[String]) -> Result<String> {
    let key = |dn: &String| schema.parse_dn(dn.as_bytes()).ok();
    let in_both =
        |dn: &&String| [first, second].iter().all(|it| it.is_empty() || it.iter().any(|it| key(it) == key(dn)));
    match Vec::from_iter(if first.is_empty() { second } else { first }.iter().filter(in_both))[..] {
        [suffix] => Ok(suffix.clone()),
        _ => Err(format!("the servers have the suffixes {first:?} and {second:?}; choose one with --base").into()),
    }
}

#[derive(Default)]
struct Tally {
    same: u64,
    missing: u64,
    extra: u64,
    changed: u64,
}

fn walk(
    rules: &Rules,
    first: &mut Sorted<Entry>,
    second: &mut Sorted<Entry>,
    printer: &mut Printer<impl Write>,
) -> io::Result<Tally> {
    let mut tally = Tally::default();
    loop {
        let order = match (first.next_key(), second.next_key()) {
            (Some(one), Some(other)) => one.cmp(other),
            (one, _) if one.is_some() => Ordering::Less,
            _ => Ordering::Greater,
        };
        let one = if order.is_le() { take(first)? } else { None };
        let other = if order.is_ge() { take(second)? } else { None };
        let (key, difference, count) = match (one, other) {
            (None, None) => return Ok(tally),
            (Some((key, entry)), None) => (key, Difference::Missing(entry), &mut tally.missing),
            (None, Some((key, entry))) => (key, Difference::Extra(entry), &mut tally.extra),
            (Some((key, one)), Some((_, other))) => {
                let is_leaf = !second.next_key().is_some_and(|next| next.starts_with(&key));
                let Some(difference) = rules.compare(one, &other, is_leaf) else {
                    tally.same += 1;
                    continue;
                };
                (key, difference, &mut tally.changed)
            }
        };
        *count += 1;
        printer.print(&key, &difference)?;
    }
}

/// An entry that was written between two pages may have come twice. The later one counts.
fn take(entries: &mut Sorted<Entry>) -> io::Result<Option<(Vec<u8>, Entry)>> {
    let mut taken = entries.pop()?;
    while taken.as_ref().is_some_and(|(key, _)| entries.next_key() == Some(key)) {
        taken = entries.pop()?;
    }
    Ok(taken)
}
