//! How far a node, or a write, has seen into each server's history.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Csn, ServerId};

/// The highest CSN per server id. As a node's cookie, it says that every fact up to there is held, or was overwritten.
#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(from = "Vec<Csn>")]
pub struct Cookie(SmallVec<[Csn; 3]>);

impl Cookie {
    pub fn of(&self, server: ServerId) -> Csn {
        self.find(server).map_or(Csn::ZERO, |at| self.0[at])
    }

    /// Imported facts count as covered: they travel by first copy and by digest, never by cookie.
    pub fn covers(&self, csn: Csn) -> bool {
        csn.is_import() || csn <= self.of(csn.server())
    }

    pub fn covers_all(&self, other: &Self) -> bool {
        other.iter().all(|csn| self.covers(csn))
    }

    pub fn raise(&mut self, csn: Csn) {
        if csn.is_import() {
            return;
        }
        match self.find(csn.server()) {
            Ok(at) => self.0[at] = self.0[at].max(csn),
            Err(at) => self.0.insert(at, csn),
        }
    }

    pub fn raise_all(&mut self, other: &Self) {
        other.iter().for_each(|csn| self.raise(csn));
    }

    /// What both cookies cover.
    pub fn common(&self, other: &Self) -> Self {
        self.iter().map(|csn| csn.min(other.of(csn.server()))).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = Csn> + '_ {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn find(&self, server: ServerId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&server, |csn| csn.server())
    }
}

impl FromIterator<Csn> for Cookie {
    fn from_iter<I: IntoIterator<Item = Csn>>(csns: I) -> Self {
        let mut cookie = Self::default();
        csns.into_iter().for_each(|csn| cookie.raise(csn));
        cookie
    }
}

impl From<Vec<Csn>> for Cookie {
    fn from(csns: Vec<Csn>) -> Self {
        csns.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn csn(time: u64, server: u16) -> Csn {
        Csn::new(time, 0, ServerId(server))
    }

    #[test]
    fn each_server_is_covered_on_its_own() {
        let cookie = Cookie::from(vec![csn(9, 2), csn(5, 1), csn(3, 2)]);
        assert!(cookie.covers(csn(5, 1)) && cookie.covers(csn(9, 2)));
        assert!(!cookie.covers(csn(6, 1)) && !cookie.covers(csn(1, 3)));
    }

    #[test]
    fn the_common_part_drops_servers_that_one_side_lacks() {
        let (a, b) = (Cookie::from(vec![csn(5, 1), csn(9, 2)]), Cookie::from(vec![csn(4, 2), csn(7, 3)]));
        assert_eq!(a.common(&b), Cookie::from(vec![csn(4, 2)]));
    }
}
