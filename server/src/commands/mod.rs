//! The command line. Results go to standard output, and errors to standard error with exit code 1.

pub mod hash_password;
pub mod init;
mod staging;

use std::io::{self, Write};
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

#[derive(Subcommand)]
enum Command {
    /// Write a cluster CA and, per host, a ready folder with config, key and certificate
    Init(init::Args),
    /// Hash a password for the config, read from the terminal or from standard input
    HashPassword,
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Init(args) => init::run(&args),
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
