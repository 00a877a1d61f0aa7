//! Finds where a message ends, before any of it is decoded or more of it is buffered.

use super::ber::{self, HeaderError, SEQUENCE};

/// What the start of a connection's input holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Frame {
    /// Read on: the buffer must hold at least `total_bytes`, which is within the cap once the header is whole.
    Incomplete { total_bytes: usize },
    /// The first so many bytes are one message.
    Whole(usize),
    /// Known from the header alone.
    TooLarge { total_bytes: usize },
    /// The cause, fit for a notice of disconnection.
    Malformed(&'static str),
}

/// Looks at the first message in `buffer`. `max_bytes` counts its header too.
pub fn frame(buffer: &[u8], max_bytes: usize) -> Frame {
    const TLS_HANDSHAKE: u8 = 0x16;
    match buffer.first() {
        None | Some(&SEQUENCE) => {}
        Some(&TLS_HANDSHAKE) => {
            return Frame::Malformed("a TLS handshake arrived where LDAP was due; use the ldaps:// port, or StartTLS");
        }
        Some(_) => return Frame::Malformed("this is not an LDAP message; connect with an LDAPv3 client"),
    }
    match ber::header(buffer) {
        Err(HeaderError::Short) => Frame::Incomplete { total_bytes: buffer.len() + 1 },
        Err(HeaderError::Malformed(cause)) => Frame::Malformed(cause),
        Ok(header) => match header.total_bytes() {
            total_bytes if total_bytes > max_bytes => Frame::TooLarge { total_bytes },
            total_bytes if total_bytes > buffer.len() => Frame::Incomplete { total_bytes },
            total_bytes => Frame::Whole(total_bytes),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNBIND: &[u8] = &[0x30, 0x84, 0, 0, 0, 5, 2, 1, 7, 0x42, 0];

    #[test]
    fn a_message_is_whole_only_with_its_last_byte() {
        for cut in 0..UNBIND.len() {
            assert!(matches!(frame(&UNBIND[..cut], 99), Frame::Incomplete { total_bytes } if total_bytes > cut));
        }
        assert_eq!(frame(&UNBIND.repeat(2), 99), Frame::Whole(11));
    }

    #[test]
    fn the_cap_applies_before_the_body_arrives() {
        assert_eq!(frame(UNBIND, 11), Frame::Whole(11));
        assert_eq!(frame(&UNBIND[..6], 10), Frame::TooLarge { total_bytes: 11 });
        assert!(matches!(frame(b"\x30\x88\xff\xff\xff\xff\xff\xff\xff\xff", 1 << 30), Frame::TooLarge { .. }));
    }

    #[test]
    fn other_protocols_and_indefinite_lengths_are_malformed() {
        for input in [&b"GET / HTTP/1.1"[..], b"\x16\x03\x01", b"\x30\x80", b"\x30\xff"] {
            assert!(matches!(frame(input, 99), Frame::Malformed(_)));
        }
    }
}
