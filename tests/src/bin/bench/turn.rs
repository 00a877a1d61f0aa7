//! One server's turn at one workload.

use std::time::Duration;
use std::{error, fmt};

#[derive(Clone, Copy)]
pub struct Turn {
    /// The same for all servers in a round, and never used again: it seeds the writes and names what they write.
    pub number: usize,
    /// Which of the workload's `rounds` this is, from 0.
    pub round: usize,
    pub rounds: usize,
    pub time: Duration,
}

/// A reply, a command or an agreement between nodes had not come by the deadline.
#[derive(Debug)]
pub struct Late;

impl error::Error for Late {}

impl fmt::Display for Late {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("not done by the deadline; `--deadline` sets it")
    }
}
