//! The node's log, on standard error.

use std::io;
use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::util::TryInitError;
use tracing_subscriber::{Registry, fmt, reload};

use crate::config::Config;

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

pub fn start(config: &Config) -> Result<(), TryInitError> {
    let (level, handle) = reload::Layer::new(config.log_level);
    LEVEL.get_or_init(|| handle);
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(level).with(lines).try_init()
}

/// Applies a reloaded config, if this process logs at all.
pub fn follow(config: &Config) {
    if let Some(Err(error)) = LEVEL.get().map(|level| level.reload(config.log_level)) {
        tracing::warn!("the log level stays as it was: {error}");
    }
}
