//! Loopback ports that stay a test's own while its server is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use rustix::net::{self, AddressFamily, SocketType};

/// Below the ports that Linux gives to outgoing connections, one of which could otherwise take a stopped node's.
const RANGE: Range<u16> = 20_000..32_000;

/// A TCP port, reserved by holding the UDP port of the same number: a lock that works across processes and users,
/// leaves the TCP port free for the server, and cannot outlive its holder.
pub struct Port {
    address: SocketAddr,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let mut candidates = RANGE.map(|_| SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(RANGE))));
        let reserve = |address| {
            let lock = UdpSocket::bind(address).ok()?;
            is_free(address).then_some(Self { address, _lock: lock })
        };
        candidates.find_map(reserve).expect("a free port on loopback")
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }
}

/// Binds without listening: a child that another thread is just starting holds a copy of this socket for a moment,
/// and a listening one would keep the server out.
fn is_free(address: SocketAddr) -> bool {
    let socket = net::socket_with(AddressFamily::INET, SocketType::STREAM, net::SocketFlags::CLOEXEC, None);
    let socket = socket.expect("a socket");
    net::sockopt::set_socket_reuseaddr(&socket, true).and_then(|()| net::bind(&socket, &address)).is_ok()
}
