//! Where a connection comes from.

use std::fmt;
use std::net::SocketAddr;

#[derive(Clone, Copy, Debug)]
pub enum Origin {
    Tcp(SocketAddr),
    Unix { uid: u32 },
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix { uid } => write!(f, "uid {uid}"),
        }
    }
}
