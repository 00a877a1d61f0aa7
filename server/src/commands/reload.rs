//! `dirmesh reload`: what SIGHUP does, and it says whether that worked.

use std::io::{self, Write};

use super::{CommandResult, NodeArgs};
use crate::config::Config;
use crate::control::{self, Request};

pub fn run(args: &NodeArgs) -> CommandResult {
    control::ask::<()>(&Config::load(&args.config)?.data_dir, &Request::Reload)?;
    Ok(writeln!(io::stdout(), "Reloaded.")?)
}
