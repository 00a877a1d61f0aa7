//! Paged searches between their pages (RFC 2696). A cookie is good once, on the connection that got it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use super::Running;
use crate::access::Identity;
use crate::operation::{Failure, Result};
use crate::protocol::{ResultCode, Search};

/// Clients often walk away from a paged search, so one more than this pushes out the one unused the longest.
const MAX_OPEN: usize = 16;

#[derive(Default)]
pub(super) struct Pages(VecDeque<Parked>);

struct Parked {
    cookie: [u8; 8],
    running: Running,
}

impl Pages {
    pub fn park(&mut self, mut running: Running) -> Result<Vec<u8>> {
        if self.0.len() == MAX_OPEN {
            self.0.pop_front();
        }
        running.message_lease = None;
        running.charge()?;
        let cookie = RandomState::new().hash_one(running.id()).to_be_bytes();
        self.0.push_back(Parked { cookie, running });
        Ok(cookie.to_vec())
    }

    pub fn take(&mut self, cookie: &[u8], request: &Search, identity: &Identity) -> Result<Running> {
        let at = self.0.iter().position(|parked| parked.cookie == cookie);
        let Some(Parked { running, .. }) = at.and_then(|at| self.0.remove(at)) else {
            let text = "this paging cookie is not one that the connection has open; start the search again";
            return Err(Failure::new(ResultCode::PROTOCOL_ERROR, text));
        };
        let is_same = |first: &Search| {
            (&first.base, first.scope, &first.filter) == (&request.base, request.scope, &request.filter)
        };
        if running.identity() != identity || !running.paged_request.as_deref().is_some_and(is_same) {
            return Err(Failure::unwilling("this paging cookie belongs to another search; start the search again"));
        }
        Ok(running)
    }
}
