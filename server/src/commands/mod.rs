//! The command line. Results go to standard output, and errors to standard error with exit code 1.

mod demo;
pub mod hash_password;
pub mod init;
mod reload;
mod serve;
mod staging;
mod status;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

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
    /// The node's config file
    #[arg(long, short, value_name = "FILE")]
    pub config: PathBuf,
}

#[derive(Subcommand)]
enum Command {
    /// Run a three-node TLS cluster on this machine, with sample data
    Demo(demo::Args),
    /// Write a cluster CA and, per host, a ready folder with config, key and certificate
    Init(init::Args),
    /// Run one node in the foreground
    Serve(NodeArgs),
    /// Show whether the running node is in sync with its peers
    Status(status::Args),
    /// Apply the config file to the running node
    Reload(NodeArgs),
    /// Hash a password for the config, read from the terminal or from standard input
    HashPassword,
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Demo(args) => demo::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Reload(args) => reload::run(&args),
        Command::HashPassword => hash_password::run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // `eprintln!` would panic on a closed stream.
            let _ = writeln!(io::stderr(), "dirmesh: {error}");
            ExitCode::FAILURE
        }
    }
}
