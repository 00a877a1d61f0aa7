//! How far a long command is, on standard error: a bar on a terminal, and a plain line now and then elsewhere.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use storage::bulk::Progress;

const LINE_EVERY: Duration = Duration::from_secs(2);

/// Dropping it clears the bar.
pub(super) struct Meter {
    bar: ProgressBar,
    /// The stage that is shown, and when the last line was.
    shown: Mutex<(&'static str, Instant)>,
}

impl Meter {
    pub(super) fn new() -> Self {
        let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent:>3}%, {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, shown: Mutex::new(("", Instant::now())) }
    }

    pub(super) fn show(&self, Progress { stage, done, total }: Progress) {
        let (shown_stage, last_line) = &mut *self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(shown_stage, stage) != stage {
            self.bar.reset();
            self.bar.set_length(total);
            self.bar.set_message(stage);
        }
        self.bar.set_position(done);
        if self.bar.is_hidden() && last_line.elapsed() >= LINE_EVERY {
            *last_line = Instant::now();
            note(format_args!("{stage}: {}%", (done * 100 / total.max(1)).min(100)));
        }
    }
}

/// A closed standard error is no reason to give up the work.
pub(super) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(super) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
