//! Keeps slow hashes off the threads that serve clients, and bounds the CPU and memory that they take.

use std::hash::{BuildHasher, Hash, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::queue::{Asker, Queue};
use super::{MAX_PASSWORD_BYTES, PasswordError};

type Job = Box<dyn FnOnce() + Send>;

pub struct Pool {
    state: Arc<Mutex<State>>,
    hasher: RandomState,
}

struct State {
    idle_threads: usize,
    queue: Queue<Job>,
}

/// The pool, as one address or account uses it.
#[derive(Clone, Copy)]
pub struct Share<'a, K> {
    pool: &'a Pool,
    key: K,
}

impl Pool {
    /// Runs `threads` hashes at once. Beyond `max_waiting` more, whoever has the most waiting is told it is busy.
    pub fn new(threads: usize, max_waiting: usize) -> Self {
        let state = State { idle_threads: threads.max(1), queue: Queue::new(max_waiting, Instant::now()) };
        Self { state: Arc::new(Mutex::new(state)), hasher: RandomState::new() }
    }

    /// All who give the same key take turns as one.
    pub fn share<K: Hash>(&self, key: K) -> Share<'_, K> {
        Share { pool: self, key }
    }

    /// A job that is dropped has its caller told that the pool is busy.
    fn submit(&self, asker: Asker, job: Job) {
        let mut state = self.state.lock();
        if state.idle_threads == 0 {
            return state.queue.push(asker, job);
        }
        state.idle_threads -= 1;
        let shared = self.state.clone();
        tokio::task::spawn_blocking(move || work_off(&shared, (asker, job)));
    }
}

/// The thread stays taken whatever becomes of the caller, or a client could pass the bound by hanging up.
fn work_off(state: &Mutex<State>, first: (Asker, Job)) {
    let mut next = Some(first);
    while let Some((asker, job)) = next {
        let began = Instant::now();
        job();
        let mut state = state.lock();
        state.queue.charge(asker, began.elapsed(), Instant::now());
        next = state.queue.pop();
        state.idle_threads += usize::from(next.is_none());
    }
}

impl<K: Hash> Share<'_, K> {
    pub async fn verify(&self, stored: &[u8], clear: &[u8]) -> Result<bool, PasswordError> {
        if !super::is_slow(stored) || clear.len() > MAX_PASSWORD_BYTES {
            return Ok(super::verify(stored, clear));
        }
        let (stored, clear) = (stored.to_vec(), clear.to_vec());
        self.run(move || super::verify(&stored, &clear)).await
    }

    pub async fn hash(&self, clear: &[u8]) -> Result<String, PasswordError> {
        if clear.len() > MAX_PASSWORD_BYTES {
            return Err(PasswordError::TooLong);
        }
        let clear = clear.to_vec();
        self.run(move || super::hash(&clear)).await?
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, PasswordError> {
        let (answer, answered) = oneshot::channel();
        let job = move || {
            if !answer.is_closed() {
                let _ = answer.send(catch_unwind(AssertUnwindSafe(work)).ok());
            }
        };
        self.pool.submit(self.pool.hasher.hash_one(&self.key), Box::new(job));
        answered.await.map_err(|_| PasswordError::Busy)?.ok_or_else(|| PasswordError::Failed("it panicked".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_full_pool_refuses_slow_work_but_still_checks_cheap_hashes() {
        let pool = Pool::new(1, 1);
        let (share, (release, held)) = (pool.share("ada"), std::sync::mpsc::channel());
        let (blocked, hash, ()) = tokio::join!(biased; share.run(move || held.recv()), share.hash(b"pw"), async {
            assert!(matches!(share.hash(b"pw").await, Err(PasswordError::Busy)));
            assert!(!share.verify(b"{SSHA}AAAA", b"pw").await.unwrap());
            release.send(()).unwrap();
        });
        assert!(blocked.is_ok());
        assert!(share.verify(hash.unwrap().as_bytes(), b"pw").await.unwrap());
    }
}
