//! Keeps slow hashes off the threads that serve clients, and bounds the CPU and memory that they take.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::{MAX_PASSWORD_BYTES, PasswordError};

/// Clones share their bounds.
#[derive(Clone, Debug)]
pub struct Pool {
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
}

impl Pool {
    /// Runs `threads` hashes at once, in order of arrival. Beyond `max_waiting` more, callers are told it is busy.
    pub fn new(threads: usize, max_waiting: usize) -> Self {
        let threads = threads.max(1);
        Self { admitted: Arc::new(Semaphore::new(threads + max_waiting)), running: Arc::new(Semaphore::new(threads)) }
    }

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
        let admitted = self.admitted.clone().try_acquire_owned().map_err(|_| PasswordError::Busy)?;
        let running = self.running.clone().acquire_owned().await.map_err(|_| PasswordError::Busy)?;
        let task = tokio::task::spawn_blocking(move || {
            // The work holds the permits, or a client could pass the bound by hanging up and asking again.
            let _permits = (admitted, running);
            work()
        });
        task.await.map_err(|error| PasswordError::Failed(error.to_string()))
    }
}

impl Default for Pool {
    /// Half the cores, so that searches keep the rest during a flood of binds.
    fn default() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2), 1024)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_full_pool_refuses_slow_work_but_still_checks_cheap_hashes() {
        let pool = Pool::new(1, 0);
        let (release, held) = std::sync::mpsc::channel();
        let (blocked, ()) = tokio::join!(biased; pool.run(move || held.recv()), async {
            assert!(matches!(pool.hash(b"pw").await, Err(PasswordError::Busy)));
            assert!(!pool.verify(b"{SSHA}AAAA", b"pw").await.unwrap());
            release.send(()).unwrap();
        });
        assert!(blocked.is_ok());
        let hash = pool.hash(b"pw").await.unwrap();
        assert!(pool.verify(hash.as_bytes(), b"pw").await.unwrap());
    }
}
