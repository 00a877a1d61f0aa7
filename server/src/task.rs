//! Tasks that must last as long as their node.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

const PAUSE: Duration = Duration::from_secs(1);

/// Runs a task until it returns, and starts it anew after a panic. Tokio would only end it, and the node would go on
/// without that link or chore.
pub async fn keep_running<F: Future<Output = ()> + Send + 'static>(name: String, start: impl Fn() -> F) {
    while AbortOnDropHandle::new(tokio::spawn(start())).await.is_err_and(|error| error.is_panic()) {
        tracing::error!("{name} failed, and starts again");
        tokio::time::sleep(PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_task_is_started_again_after_a_panic_and_not_after_it_returns() {
        let starts = Cell::new(0);
        let start = || {
            let earlier = starts.replace(starts.get() + 1);
            async move { assert!(earlier > 0) }
        };
        keep_running("a test".into(), start).await;
        assert_eq!(starts.get(), 2);
    }
}
