//! The text of a config file, and errors that point into it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::de::DeserializeOwned;

/// It never quotes the line at fault, which may hold a password.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{}{}: {message}", file.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct ConfigError {
    pub file: PathBuf,
    /// Absent only if the file could not be read.
    pub line: Option<usize>,
    pub message: String,
}

#[derive(Clone)]
pub(super) struct Source {
    file: PathBuf,
    folder: PathBuf,
    text: String,
}

impl Source {
    pub(super) fn read(file: &Path) -> Result<Self, ConfigError> {
        let bytes = fs::read(file).map_err(|error| unreadable(file, &error))?;
        match str::from_utf8(&bytes) {
            Ok(text) => Self::new(file, text),
            Err(error) => Err(ConfigError {
                file: file.into(),
                line: Some(line_of(&bytes, error.valid_up_to())),
                message: "this is not UTF-8; save the file in that encoding".into(),
            }),
        }
    }

    pub(super) fn new(file: &Path, text: &str) -> Result<Self, ConfigError> {
        let mut folder = std::path::absolute(file).map_err(|error| unreadable(file, &error))?;
        folder.pop();
        Ok(Self { file: file.into(), folder, text: text.trim_start_matches('\u{feff}').into() })
    }

    pub(super) fn file(&self) -> &Path {
        &self.file
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn deserialize<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text).map_err(|error: toml::de::Error| {
            let cause = error.message().trim_end();
            let mend = match cause {
                _ if cause.starts_with("missing field `admin`") => "add an [admin] table with `dn` and `password`",
                _ if cause.starts_with("missing field") => "add it (a top-level key goes above the first [table])",
                _ if cause.starts_with("unknown field") => "correct the name, or move the key to its own table",
                _ if cause.starts_with("unknown variant") => "write one of those",
                _ if cause.starts_with("invalid type") => "text goes in quotes, and a list in [brackets]",
                _ if cause.starts_with("invalid address") => "write one such as \"127.0.0.1:9389\"",
                _ if cause.starts_with("duplicate") => "keep only one",
                _ => "correct the TOML syntax",
            };
            self.error_at(error.span().unwrap_or(0..0), format_args!("{cause}; {mend}"))
        })
    }

    /// Line by line, so that a fault anywhere else does not matter, even one of syntax.
    pub(super) fn data_dir(&self) -> Option<PathBuf> {
        #[derive(serde::Deserialize)]
        struct Line {
            data_dir: PathBuf,
        }
        let line = self.text.lines().find_map(|line| toml::from_str::<Line>(line).ok())?;
        Some(self.folder.join(line.data_dir))
    }

    pub(super) fn line_at(&self, span: Range<usize>) -> usize {
        line_of(self.text.as_bytes(), span.start)
    }

    pub(super) fn error_at(&self, span: Range<usize>, message: impl fmt::Display) -> ConfigError {
        let line = Some(self.line_at(span));
        ConfigError { file: self.file.clone(), line, message: message.to_string() }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.file.fmt(f)
    }
}

fn line_of(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

fn unreadable(file: &Path, error: &std::io::Error) -> ConfigError {
    let message = format!("cannot read it ({error}); check the path, or write a config with `dirmesh init`");
    ConfigError { file: file.into(), line: None, message }
}
