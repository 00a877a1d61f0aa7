//! The header by which a load balancer names its client: versions 1 and 2 of HAProxy's PROXY protocol.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use ppp::{v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};

/// No header of either version is shorter.
const FIRST_BYTES: usize = 15;
const MAX_V1_BYTES: usize = 107;
/// Stands for a client that the balancer cannot name, so that it gets none of the trust that the balancer's address has.
const UNKNOWN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    /// Routine for health checks.
    #[error("the connection ended before its PROXY header: {0}")]
    Lost(#[from] io::Error),
    #[error("it sent no valid PROXY header; have the load balancer send one, or remove it from `proxy_protocol.from`")]
    Invalid,
}

/// Gives the client's address. Reads not a byte beyond the header, since what follows belongs to TLS or LDAP.
pub async fn read(stream: &mut (impl AsyncRead + Unpin), balancer: SocketAddr) -> Result<SocketAddr, HeaderError> {
    // Looked at alone, since a whole LDAP request can be shorter than any header.
    let mut header = vec![stream.read_u8().await?];
    let client = match header[0] {
        b'P' => {
            fill(stream, &mut header, FIRST_BYTES).await?;
            while !header.ends_with(b"\r\n") && header.len() < MAX_V1_BYTES {
                header.push(stream.read_u8().await?);
            }
            // The parser slices text by byte offsets, which is safe only in ASCII.
            let parsed = header.is_ascii().then(|| v1::Header::try_from(&header[..]).ok()).flatten();
            match parsed.ok_or(HeaderError::Invalid)?.addresses {
                v1::Addresses::Tcp4(ends) => (ends.source_address, ends.source_port).into(),
                v1::Addresses::Tcp6(ends) => (ends.source_address, ends.source_port).into(),
                v1::Addresses::Unknown => UNKNOWN,
            }
        }
        b'\r' => {
            fill(stream, &mut header, FIRST_BYTES + 1).await?;
            if let Err(v2::ParseError::Partial(_, more)) = v2::Header::try_from(&header[..]) {
                fill(stream, &mut header, FIRST_BYTES + 1 + more).await?;
            }
            let header = v2::Header::try_from(&header[..]).map_err(|_| HeaderError::Invalid)?;
            match (header.command, header.addresses) {
                (v2::Command::Local, _) => balancer,
                (_, v2::Addresses::IPv4(ends)) => (ends.source_address, ends.source_port).into(),
                (_, v2::Addresses::IPv6(ends)) => (ends.source_address, ends.source_port).into(),
                _ => UNKNOWN,
            }
        }
        _ => return Err(HeaderError::Invalid),
    };
    // The balancer's loopback is not this node's: what it relays may have crossed a network in the clear.
    Ok(if client.ip().to_canonical().is_loopback() { balancer } else { client })
}

async fn fill(stream: &mut (impl AsyncRead + Unpin), header: &mut Vec<u8>, length: usize) -> io::Result<()> {
    let filled = header.len();
    header.resize(length, 0);
    stream.read_exact(&mut header[filled..]).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    const V1: &[u8] = b"PROXY TCP6 2001:db8::7 ::1 4000 389\r\n";
    const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x10\xc0\0\x02\x07\x0a\0\0\x01\x0f\xa0\x01\x85\x04\0\x01\0";
    const BALANCER: &str = "10.0.0.5:1";

    async fn client(header: &[u8]) -> String {
        let bytes = [header, b"rest"].concat();
        let mut stream = &bytes[..];
        let client = read(&mut stream, BALANCER.parse().unwrap()).await.unwrap();
        assert_eq!(stream, b"rest");
        client.to_string()
    }

    #[tokio::test]
    async fn each_kind_of_header_gives_an_address_and_leaves_the_rest() {
        assert_eq!(client(V1).await, "[2001:db8::7]:4000");
        assert_eq!(client(V2).await, "192.0.2.7:4000");
        assert_eq!(client(b"PROXY UNKNOWN\r\n").await, "0.0.0.0:0");
        assert_eq!(client(b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0").await, BALANCER);
        assert_eq!(client(b"PROXY TCP4 127.0.0.1 127.0.0.1 4000 389\r\n").await, BALANCER);
    }

    #[tokio::test]
    async fn no_damaged_header_causes_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut bytes = [[V1, V2][random.usize(..2)], &[b'\r'; 120]].concat();
            for _ in 0..3 {
                bytes[random.usize(..40)] = [random.u8(..), b'\r', b' ', 0][random.usize(..4)];
            }
            let _ = read(&mut &bytes[..], UNKNOWN).await;
        }
    }
}
