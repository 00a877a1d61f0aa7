//! What a node counts as it works. Counting takes no lock and allocates nothing.
//!
//! These are plain atomics because the Prometheus library's own histograms and labelled families take a lock.

use std::array;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use crate::protocol::{ResponseKind, ResultCode};

/// Threads count apart, so that they do not pass a cache line back and forth at each request.
const SHARDS: usize = 8;
/// Every code that this server sends is below it.
const CODES: usize = 128;
const BOUNDS_MICROS: [u64; 15] =
    [10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 100_000, 250_000, 1_000_000, 10_000_000];
const KINDS: [(ResponseKind, &str); 8] = [
    (ResponseKind::Search, "search"),
    (ResponseKind::Bind, "bind"),
    (ResponseKind::Compare, "compare"),
    (ResponseKind::Add, "add"),
    (ResponseKind::Modify, "modify"),
    (ResponseKind::ModifyDn, "modify_dn"),
    (ResponseKind::Delete, "delete"),
    (ResponseKind::Extended, "extended"),
];

pub struct Metrics {
    wanted: AtomicBool,
    shards: Vec<[Tally; KINDS.len()]>,
    opened: AtomicU64,
    open: AtomicU64,
    syncs: Histogram,
}

#[repr(align(128))]
struct Tally {
    results: [AtomicU64; CODES],
    time: Histogram,
}

#[derive(Default)]
struct Histogram {
    /// One for each bound, and one for all that is slower.
    buckets: [AtomicU64; BOUNDS_MICROS.len() + 1],
    sum_nanos: AtomicU64,
}

/// All the operations of one kind so far.
#[derive(Debug)]
pub struct Operations {
    pub kind: ResponseKind,
    /// Success, and every other code that has been sent.
    pub results: Vec<(ResultCode, u64)>,
    pub time: Times,
}

#[derive(Debug)]
pub struct Times {
    /// Upper bounds in seconds, each with the count between it and the one before.
    pub buckets: Vec<(f64, u64)>,
    pub sum_seconds: f64,
}

/// Counts a client's connection as open until it is dropped.
pub struct Connection<'a>(&'a Metrics);

impl Default for Metrics {
    fn default() -> Self {
        let tally = |_| Tally { results: array::from_fn(|_| AtomicU64::new(0)), time: Histogram::default() };
        Self {
            wanted: AtomicBool::new(false),
            shards: (0..SHARDS).map(|_| array::from_fn(tally)).collect(),
            opened: AtomicU64::new(0),
            open: AtomicU64::new(0),
            syncs: Histogram::default(),
        }
    }
}

impl Metrics {
    /// Whether anyone can read them. If not, operations need not be timed or counted.
    pub fn are_wanted(&self) -> bool {
        self.wanted.load(Relaxed)
    }

    pub fn set_wanted(&self, wanted: bool) {
        self.wanted.store(wanted, Relaxed);
    }

    pub fn count_operation(&self, kind: ResponseKind, code: ResultCode, took: Duration) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
        let tally = &self.shards[SHARD.with(|shard| *shard)][place_of(kind)];
        let result = tally.results.get(code.0 as usize).unwrap_or(&tally.results[ResultCode::OTHER.0 as usize]);
        result.fetch_add(1, Relaxed);
        tally.time.count(took);
    }

    pub fn count_sync(&self, took: Duration) {
        self.syncs.count(took);
    }

    pub fn count_connection(&self) -> Connection<'_> {
        self.opened.fetch_add(1, Relaxed);
        self.open.fetch_add(1, Relaxed);
        Connection(self)
    }

    pub fn operations(&self) -> Vec<Operations> {
        let of_kind = |&(kind, _): &(ResponseKind, _)| {
            let tallies = self.shards.iter().map(|shard| &shard[place_of(kind)]);
            let total = |code: usize| tallies.clone().map(|tally| tally.results[code].load(Relaxed)).sum();
            let results = (0..CODES).map(|code| (ResultCode(code as u32), total(code)));
            let results = results.filter(|&(code, count)| count > 0 || code == ResultCode::SUCCESS).collect();
            Operations { kind, results, time: Times::of(tallies.map(|tally| &tally.time)) }
        };
        KINDS.iter().map(of_kind).collect()
    }

    pub fn syncs(&self) -> Times {
        Times::of([&self.syncs].into_iter())
    }

    pub fn open_connections(&self) -> u64 {
        self.open.load(Relaxed)
    }

    pub fn opened_connections(&self) -> u64 {
        self.opened.load(Relaxed)
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
    }
}

impl Histogram {
    fn count(&self, took: Duration) {
        let nanos = took.as_nanos() as u64;
        self.buckets[BOUNDS_MICROS.iter().take_while(|&&bound| bound * 1000 < nanos).count()].fetch_add(1, Relaxed);
        self.sum_nanos.fetch_add(nanos, Relaxed);
    }
}

impl Times {
    fn of<'a>(parts: impl Iterator<Item = &'a Histogram> + Clone) -> Self {
        let bounds = BOUNDS_MICROS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::INFINITY]);
        let total = |place: usize| parts.clone().map(|part| part.buckets[place].load(Relaxed)).sum();
        let buckets = bounds.enumerate().map(|(place, bound)| (bound, total(place))).collect();
        Self { buckets, sum_seconds: parts.map(|part| part.sum_nanos.load(Relaxed) as f64 / 1e9).sum() }
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }
}

/// What metrics and the log call an operation.
pub fn name_of(kind: ResponseKind) -> &'static str {
    KINDS[place_of(kind)].1
}

fn place_of(kind: ResponseKind) -> usize {
    KINDS.iter().position(|&(known, _)| known == kind).unwrap_or(KINDS.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_from_all_threads_add_up_and_a_bound_belongs_to_its_bucket() {
        let metrics = Metrics::default();
        std::thread::scope(|scope| {
            for (code, micros) in [(0, 10), (0, 11), (4096, 60_000_000)] {
                let (metrics, took) = (&metrics, Duration::from_micros(micros));
                scope.spawn(move || metrics.count_operation(ResponseKind::Search, ResultCode(code), took));
            }
        });
        let Operations { results, time, .. } = metrics.operations().remove(0);
        assert_eq!(results, [(ResultCode::SUCCESS, 2), (ResultCode::OTHER, 1)]);
        let used: Vec<_> = time.buckets.into_iter().filter(|&(_, count)| count > 0).collect();
        assert_eq!(used, [(10e-6, 1), (25e-6, 1), (f64::INFINITY, 1)]);
    }
}
