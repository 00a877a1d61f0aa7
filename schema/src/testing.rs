//! What the unit tests share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use fastrand::Rng;

use crate::{Rule, Schema};

pub(crate) static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::builtin);

/// Checks a property once for each seed, and names the seed that breaks it.
pub(crate) fn for_seeds(count: u64, property: impl Fn(&mut Rng)) {
    for seed in 0..count {
        assert!(catch_unwind(AssertUnwindSafe(|| property(&mut Rng::with_seed(seed)))).is_ok(), "seed {seed}");
    }
}

/// Up to `max` random pieces, joined.
pub(crate) fn jumble(rng: &mut Rng, pieces: &[&str], max: usize) -> String {
    (0..rng.usize(..=max)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

/// `text` with a few bytes changed, dropped or repeated.
pub(crate) fn damage(rng: &mut Rng, text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes.insert(at, bytes[rng.usize(..bytes.len())]),
            2 if bytes.len() > 1 => drop(bytes.remove(at)),
            _ => bytes.truncate(at + 1),
        }
    }
    bytes
}

pub(crate) fn form(rule: Rule, value: &str) -> Vec<u8> {
    let mut out = Vec::new();
    rule.normalize(&SCHEMA, value.as_bytes(), &mut out).unwrap();
    out
}
