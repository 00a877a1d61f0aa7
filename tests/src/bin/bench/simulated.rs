//! What a write costs on the wire in a cluster too large to run, by the simulator's count.

use anyhow::{Result, anyhow};
use dirmesh_tests::simulator::{Topology, traffic};

use crate::report::Sample;

/// Bytes and messages per write, and what all nodes together send in an idle second, in kB.
pub fn measure(nodes: usize, topology: Topology) -> Result<Sample> {
    let traffic = traffic(nodes, topology).map_err(|failure| anyhow!("{failure}"))?;
    Ok(Sample::of(traffic.bytes_per_write).and(traffic.messages_per_write).and(traffic.idle_bytes_per_second / 1e3))
}
