//! One binary for all fuzz targets, so that there is one build. `FUZZ_TARGET` picks one; `run` drives them all.
//!
//! A target passes unless it panics, hangs or outgrows its memory. Errors are the right answer to most inputs.

#![no_main]

mod files;
mod peer;
mod request;
mod sample;
mod text;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

struct Target {
    name: &'static str,
    run: fn(&[u8]),
    /// Valid inputs to start from. They are made afresh, so that they follow the formats.
    seeds: fn() -> Vec<Vec<u8>>,
}

const TARGETS: [Target; 8] = [
    Target { name: "request", run: request::run, seeds: request::seeds },
    Target { name: "dn", run: text::dn, seeds: text::dn_seeds },
    Target { name: "filter", run: text::filter, seeds: text::filter_seeds },
    Target { name: "schema", run: text::schema, seeds: text::schema_seeds },
    Target { name: "ldif", run: text::ldif, seeds: text::ldif_seeds },
    Target { name: "peer", run: peer::run, seeds: peer::seeds },
    Target { name: "log", run: files::log, seeds: files::log_seeds },
    Target { name: "backup", run: files::backup, seeds: files::backup_seeds },
];

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names no target; use tests/fuzz/run")
});

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| (TARGET.run)(input));

fn sow() {
    let Some(corpus) = env::var_os("FUZZ_CORPUS") else { return };
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).unwrap();
    }
}
