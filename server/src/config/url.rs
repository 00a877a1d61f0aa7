//! The URLs that a node listens on and dials.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

/// A host name or an IP address (without brackets), and a port.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// The host may come back empty.
    pub(super) fn parse(text: &str, default_port: u16) -> Result<Self, &'static str> {
        let text = text.strip_suffix('/').unwrap_or(text);
        let (host, port) = match text.strip_prefix('[') {
            Some(rest) => rest
                .split_once(']')
                .filter(|(host, _)| host.parse::<Ipv6Addr>().is_ok())
                .ok_or("brackets must hold an IPv6 address, as in [::1]:636")?,
            None => Some(text.split_at(text.find(':').unwrap_or(text.len())))
                .filter(|(host, _)| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)))
                .ok_or("write only a host name or an IP address, and a port")?,
        };
        let port = match port {
            "" => Some(default_port),
            _ => port.strip_prefix(':').and_then(|digits| digits.parse().ok()),
        };
        let port = port.ok_or("end it with a port up to 65535, and put an IPv6 address in brackets")?;
        Ok(Self { host: host.to_ascii_lowercase(), port })
    }

    /// What tokio's `bind` and `connect` take.
    pub fn as_pair(&self) -> (&str, u16) {
        (&self.host, self.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum ListenUrl {
    Ldap(Address),
    Ldaps(Address),
    Ldapi(PathBuf),
}

impl ListenUrl {
    /// A URL with no host means every IPv4 address. A relative socket path starts at `folder`.
    pub(crate) fn parse(text: &str, folder: &Path) -> Result<Self, &'static str> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let address = |default_port| {
            let Address { host, port } = Address::parse(rest, default_port)?;
            Ok(Address { host: if host.is_empty() { "0.0.0.0".into() } else { host }, port })
        };
        match scheme.to_ascii_lowercase().as_str() {
            "ldap" => address(389).map(Self::Ldap),
            "ldaps" => address(636).map(Self::Ldaps),
            "ldapi" => match percent_decode_str(rest.trim_end_matches('/')).decode_utf8() {
                Ok(path) if !path.is_empty() && !path.contains('\0') => Ok(Self::Ldapi(folder.join(&*path))),
                // Where a bare ldapi:/// leads is chosen by whoever built the client.
                _ => Err("name the socket, as in ldapi://%2Frun%2Fslapd%2Fldapi, where Debian's clients look for it"),
            },
            _ => Err("start it with ldap://, ldaps:// or ldapi://"),
        }
    }

    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::Ldap(address) | Self::Ldaps(address) => Some(address),
            Self::Ldapi(_) => None,
        }
    }
}

impl fmt::Display for ListenUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
        match self {
            Self::Ldap(address) => write!(f, "ldap://{address}"),
            Self::Ldaps(address) => write!(f, "ldaps://{address}"),
            Self::Ldapi(path) => write!(f, "ldapi://{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED)),
        }
    }
}

/// A peer's ldaps:// URL.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct PeerUrl(pub Address);

impl FromStr for PeerUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rest = text.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("ldaps"));
        let address = Address::parse(rest.ok_or("peers talk over TLS only, so start it with ldaps://")?.1, 636)?;
        if address.host.is_empty() || address.port == 0 {
            return Err("name the peer's host and port, as in ldaps://ldap2.example.com:636");
        }
        Ok(Self(address))
    }
}

impl fmt::Display for PeerUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ldaps://{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listen(text: &str) -> Result<String, &'static str> {
        ListenUrl::parse(text, Path::new("/etc")).map(|url| url.to_string())
    }

    #[test]
    fn defaults_are_filled_in() {
        assert_eq!(listen("ldap:///").unwrap(), "ldap://0.0.0.0:389");
        assert_eq!(listen("LDAPS://[::1]/").unwrap(), "ldaps://[::1]:636");
        assert_eq!(listen("ldapi://%2Frun%2Fa.sock/").unwrap(), "ldapi://%2Frun%2Fa.sock");
        assert_eq!(listen("ldapi:///run/a.sock").unwrap(), "ldapi://%2Frun%2Fa.sock");
        assert_eq!(listen("ldapi://a.sock").unwrap(), "ldapi://%2Fetc%2Fa.sock");
    }

    #[test]
    fn anything_but_a_host_and_a_port_is_refused() {
        for text in ["", "a:1", "http://a", "ldap://a:65536", "ldap://::1", "ldap://[a]", "ldap://a/dc=x", "ldapi:///"]
        {
            assert!(listen(text).is_err(), "{text}");
        }
        for text in ["ldap://a", "ldaps://", "ldaps://a:0"] {
            assert!(text.parse::<PeerUrl>().is_err(), "{text}");
        }
    }
}
