//! The files of Debian packages, whether installed or only unpacked by `tests/run`.

use std::env::{self, consts::ARCH};
use std::path::{Path, PathBuf};

/// `path` is where the package would install it, without the first slash.
#[track_caller]
pub fn file(path: &str) -> PathBuf {
    let found = [unpacked(), "/".into()].into_iter().map(|root| root.join(path)).find(|file| file.exists());
    found.unwrap_or_else(|| panic!("/{path} is neither installed nor unpacked; tests/run gets it"))
}

#[track_caller]
pub fn library(folder: &str, name: &str) -> PathBuf {
    file(&format!("{folder}/{ARCH}-linux-gnu/{name}"))
}

/// May not exist, if everything is installed.
pub fn unpacked() -> PathBuf {
    env::var_os("UNPACKED").map_or_else(|| crate_folder().join("../target/debian/root"), PathBuf::from)
}

pub fn script(name: &str) -> PathBuf {
    crate_folder().join("tests/clients/scripts").join(name)
}

fn crate_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}
