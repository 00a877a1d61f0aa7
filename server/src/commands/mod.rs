//! The command line. Results go to standard output, and errors to standard error with exit code 1
//! (2 for `diff`).

mod add_node;
mod backup;
mod check;
mod cluster_folder;
mod conflicts;
mod convert;
mod demo;
mod diff;
mod explain;
mod export;
pub mod hash_password;
mod import;
pub mod init;
mod input;
mod manual;
mod output;
mod progress;
mod purge;
mod reload;
mod renew;
mod resolve;
mod restore;
mod serve;
mod staging;
pub mod status;
mod undelete;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Parser, Subcommand};

/// Commands only print their errors, each of which already names its cause and its mend.
pub type CommandResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
#[command(name = "dirmesh", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// What every command about one node takes. Being able to read the node's files is the credential.
#[derive(clap::Args)]
pub struct NodeArgs {
    /// The node's config file, or the folder that holds it as dirmesh.toml
    #[arg(long, short, value_name = "FILE", value_parser = PathBufValueParser::new().map(config_file))]
    pub config: PathBuf,
}

fn config_file(path: PathBuf) -> PathBuf {
    if path.is_dir() { path.join(init::CONFIG_FILE) } else { path }
}

impl NodeArgs {
    /// Carries the order out on the node, running or stopped, and prints the outcome.
    fn submit(&self, order: crate::order::Order) -> CommandResult {
        let outcome = crate::control::submit(&crate::setup::Setup::load(&self.config)?, order)?;
        Ok(writeln!(io::stdout(), "{outcome}")?)
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run a three-node TLS cluster on this machine, with sample data
    Demo(demo::Args),
    /// Write a cluster CA and, per host, a ready folder with config, key and certificate
    Init(init::Args),
    /// Write the folder for one more node, with a certificate from the cluster CA
    AddNode(add_node::Args),
    /// Renew nodes' certificates from the cluster CA
    Renew(renew::Args),
    /// Print what to list in `replication.revoked` to shut a node out
    Fingerprint(renew::FingerprintArgs),
    /// Turn an OpenLDAP config into a node's folder, and list what could not be carried over
    Convert(convert::Args),
    /// Compare two LDAP servers by content. Exits with 0 if they are the same, 1 if they differ, and 2 on trouble
    Diff(Box<diff::Args>),
    /// Run one node in the foreground
    Serve(NodeArgs),
    /// Show whether the running node is in sync with its peers
    Status(status::Args),
    /// Apply the config file to the running node
    Reload(NodeArgs),
    /// Load LDIF into a stopped, empty node: all of it or nothing
    Import(import::Args),
    /// Write the directory as LDIF to standard output
    Export(NodeArgs),
    /// Write a consistent copy of the node's store, running or stopped
    Backup(backup::Args),
    /// Put a backup into a stopped node
    Restore(restore::Args),
    /// Validate the config and the store
    Check(check::Args),
    /// Tell why the access rules let a client do something, or do not
    Explain(explain::Args),
    /// List what concurrent writes could not both keep, each with the commands that settle it
    Conflicts(conflicts::Args),
    /// Settle a conflict: dismiss it, merge a twin into the holder, or give the twin another name
    Resolve(resolve::Args),
    /// Bring an entry back from the recycle bin, with its memberships
    Undelete(undelete::Args),
    /// Erase a deleted entry's data now, on every node
    Purge(purge::Args),
    /// Hash a password for the config, read from the terminal or from standard input
    HashPassword,
    /// Write the man pages
    Man(manual::ManArgs),
    /// Print the completion script for a shell
    Completions(manual::CompletionArgs),
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Demo(args) => demo::run(&args),
        Command::Init(args) => init::run(&args),
        Command::AddNode(args) => add_node::run(&args),
        Command::Renew(args) => renew::run(&args),
        Command::Fingerprint(args) => renew::fingerprint(&args),
        Command::Convert(args) => convert::run(&args),
        Command::Diff(args) => return diff::run(&args).unwrap_or_else(|error| fail(&*error, diff::TROUBLE.into())),
        Command::Man(args) => manual::man(&args),
        Command::Completions(args) => manual::completions(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Reload(args) => reload::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Backup(args) => backup::run(&args),
        Command::Restore(args) => restore::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Conflicts(args) => conflicts::run(&args),
        Command::Resolve(args) => resolve::run(args),
        Command::Undelete(args) => undelete::run(args),
        Command::Purge(args) => purge::run(args),
        Command::HashPassword => hash_password::run(),
    };
    result.map_or_else(|error| fail(&*error, ExitCode::FAILURE), |()| ExitCode::SUCCESS)
}

fn fail(error: &dyn std::error::Error, code: ExitCode) -> ExitCode {
    // `eprintln!` would panic on a closed stream.
    let _ = writeln!(io::stderr(), "dirmesh: {error}");
    code
}
