//! What a node does by the clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::node::Node;
use crate::status;

const ALARM_INTERVAL: Duration = Duration::from_secs(1);
const ACQUITTAL_INTERVAL: Duration = Duration::from_secs(60);
const MAX_BIN_INTERVAL: Duration = Duration::from_secs(60);

/// Logs each alarm when it is raised, and when it is over.
pub async fn log_alarms(node: Arc<Node>) {
    let mut raised = Vec::new();
    loop {
        let now = status::alarms(&node);
        now.iter().filter(|alarm| !raised.contains(*alarm)).for_each(|alarm| tracing::error!("alarm: {alarm}"));
        raised.iter().filter(|alarm| !now.contains(alarm)).for_each(|alarm| tracing::info!("alarm over: {alarm}"));
        raised = now;
        sleep(ALARM_INTERVAL).await;
    }
}

/// Judges again the groups whose members have come or gone.
pub async fn acquit_suspects(node: Arc<Node>) {
    loop {
        sleep(ACQUITTAL_INTERVAL).await;
        let mut next = Some(0);
        while let Some(first) = next {
            // After a failure they stay suspects, which only makes `status` slower.
            next = node.write_long(|txn| txn.acquit_suspects(first)).await.unwrap_or_default();
        }
    }
}

/// Purges what has been in the recycle bin for its time. That is this node's running time, so that no step of the wall
/// clock empties the bin.
pub async fn empty_bin(node: Arc<Node>) {
    loop {
        let interval = (node.setup().config.recycle_bin / 10).clamp(Duration::from_secs(1), MAX_BIN_INTERVAL);
        sleep(interval).await;
        let setup = node.setup();
        // No peer pulls from a read-only node, so its purges come from the others.
        if setup.is_read_only() {
            continue;
        }
        let mut elapsed = interval.as_secs();
        loop {
            match node
                .write_long(|txn| txn.age_bin(std::mem::take(&mut elapsed), setup.config.recycle_bin.as_secs()))
                .await
            {
                Ok(0) => break,
                Ok(count) => tracing::info!("purged {count} entries from the recycle bin"),
                Err(error) => break tracing::debug!("cannot empty the recycle bin: {error}"),
            }
        }
    }
}
