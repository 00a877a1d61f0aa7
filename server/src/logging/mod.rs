//! The node's log, on standard error: one line for each event, for people or as JSON.

mod line;
pub mod operations;
mod queue;
mod seldom;
#[cfg(test)]
mod tests;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, io, panic, thread};

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, reload};

use self::line::Line;
pub use self::seldom::Seldom;
use crate::clock;
use crate::config::Config;

/// How long an exit or a panic waits for the reader of the log.
const PATIENCE: Duration = Duration::from_secs(3);

static LEVEL: OnceLock<reload::Handle<LevelFilter, Registry>> = OnceLock::new();

pub fn start(config: &Config) -> io::Result<()> {
    install(config.log_level)?;
    follow(config);
    Ok(())
}

fn install(level: LevelFilter) -> io::Result<()> {
    queue::start()?;
    let (level, handle) = reload::Layer::new(level);
    tracing_subscriber::registry().with(level).with(Lines).try_init().map_err(io::Error::other)?;
    LEVEL.get_or_init(|| handle);
    // The default report has several lines, and is never JSON.
    let default_report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if LevelFilter::current() == LevelFilter::OFF {
            return default_report(panic);
        }
        let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        tracing::error!(backtrace = trace.map(display), "dirmesh {panic}; please report this bug");
        queue::wait_until_written(Instant::now() + PATIENCE);
    }));
    Ok(())
}

/// Before an exit: gets the lines out that are still waiting, unless nobody reads them.
pub fn finish() {
    let (deadline, (done, is_done)) = (Instant::now() + PATIENCE, mpsc::channel());
    // Without a thread the sender is dropped, which ends the wait too.
    let _ = thread::Builder::new().spawn(move || done.send(operations::flush()));
    let _ = is_done.recv_timeout(PATIENCE);
    queue::wait_until_written(deadline);
}

/// Applies a reloaded config, if this process logs at all.
pub fn follow(config: &Config) {
    let Some(level) = LEVEL.get() else { return };
    line::set_format(config.log_format);
    if let Err(error) = level.reload(config.log_level) {
        tracing::warn!("the log level stays as it was: {error}");
    }
    if let Err(error) = operations::set_wanted(config.log_operations) {
        tracing::error!("operations are not logged: {error}; raise the limit on threads, and restart the node");
    }
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let (mut fields, mut text) = (Fields::default(), String::new());
        event.record(&mut fields);
        let mut line = Line::begin(&mut text, clock::unix_micros(), *event.metadata().level(), &fields.message);
        for (name, value) in &fields.others {
            line.text(name, value);
        }
        line.end();
        queue::push(&text);
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    others: Vec<(&'static str, String)>,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.others.push((name, value.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
