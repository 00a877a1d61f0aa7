//! `dirmesh reload`: what SIGHUP does, and it says whether that worked.

use std::io::{self, Write};

use super::{CommandResult, NodeArgs};
use crate::config::Config;
use crate::control::{self, ControlError, Request};

pub fn run(args: &NodeArgs) -> CommandResult {
    match control::ask(&Config::load(&args.config)?.data_dir, &Request::Reload) {
        Ok(()) => Ok(writeln!(io::stdout(), "Reloaded.")?),
        // The node is found through `data_dir`, so it cannot report a change to that itself.
        Err(error @ ControlError::NotRunning(_)) => {
            Err(format!("{error}. If one runs on the old folder: `data_dir` cannot change without a restart").into())
        }
        Err(error) => Err(error.into()),
    }
}
