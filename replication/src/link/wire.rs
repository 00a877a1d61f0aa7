//! Messages as bytes.
//!
//! Each direction opens with [`Decoder::preamble`]. A message is postcard, cut into frames: four bytes, big-endian,
//! holding the frame's length and two flags. An empty frame only shows that the sender is alive.
//!
//! One entry's facts apply only when whole, and may be more than a poor link carries before it breaks. So a node keeps
//! the message that was cut short, and offers its length and hash in the next preamble. If the other end then has a
//! message that starts the same, it sends only the rest.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_128;

use super::LinkError;

const MAGIC: &[u8; 8] = b"dirmesh\0";
const VERSION: u32 = 1;
/// More of the message follows.
const MORE: u32 = 1 << 31;
/// The message starts with what the receiver offered.
const RESUMED: u32 = 1 << 30;
const MAX_FRAME_BYTES: usize = 4 << 10;
/// One entry's facts travel in one message; this fits a group of 25 million.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

pub const KEEPALIVE: &[u8] = &[0; 4];

/// The start of a message that the other end already has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offer {
    length: usize,
    hash: u128,
}

pub fn encode(message: &impl Serialize, offer: Offer, out: &mut Vec<u8>) {
    let bytes = postcard::to_stdvec(message).expect("messages have no field that postcard cannot write");
    let known = (1..bytes.len()).contains(&offer.length) && xxh3_128(&bytes[..offer.length]) == offer.hash;
    let (mut resumed, rest) = if known { (RESUMED, &bytes[offer.length..]) } else { (0, &bytes[..]) };
    let mut frames = rest.chunks(MAX_FRAME_BYTES).peekable();
    while let Some(frame) = frames.next() {
        let more = if frames.peek().is_some() { MORE } else { 0 };
        out.extend((frame.len() as u32 | more | std::mem::take(&mut resumed)).to_be_bytes());
        out.extend_from_slice(frame);
    }
}

/// Turns one direction of a link back into messages.
#[derive(Default)]
pub struct Decoder {
    /// The other end's, once its preamble has come.
    offer: Option<Offer>,
    message: Vec<u8>,
    /// From an earlier connection.
    kept: Vec<u8>,
}

impl Decoder {
    /// Starts a new connection, and returns what to send first on it.
    pub fn preamble(&mut self) -> Vec<u8> {
        self.offer = None;
        let cut_short = std::mem::take(&mut self.message);
        if !cut_short.is_empty() {
            self.kept = cut_short;
        }
        let (length, hash) = (self.kept.len() as u32, xxh3_128(&self.kept));
        [&MAGIC[..], &VERSION.to_be_bytes(), &length.to_be_bytes(), &hash.to_be_bytes()].concat()
    }

    /// What to [`encode`] messages to the other end with.
    pub fn offer(&self) -> Offer {
        self.offer.unwrap_or_default()
    }

    /// Takes whole frames off the front of `input` until a message is complete.
    pub fn decode<M: DeserializeOwned>(&mut self, input: &mut &[u8]) -> Result<Option<M>, LinkError> {
        if self.offer.is_none() {
            let Some((magic, rest)) = input.split_first_chunk::<8>() else { return Ok(None) };
            let Some((version, rest)) = rest.split_first_chunk() else { return Ok(None) };
            match u32::from_be_bytes(*version) {
                _ if magic != MAGIC => return Err(LinkError::NotAPeer),
                VERSION => {}
                theirs => return Err(LinkError::Version { theirs, ours: VERSION }),
            }
            let Some((length, rest)) = rest.split_first_chunk() else { return Ok(None) };
            let Some((hash, rest)) = rest.split_first_chunk() else { return Ok(None) };
            self.offer = Some(Offer { length: u32::from_be_bytes(*length) as usize, hash: u128::from_be_bytes(*hash) });
            *input = rest;
        }
        while let Some((header, rest)) = input.split_first_chunk() {
            let header = u32::from_be_bytes(*header);
            let length = (header & !(MORE | RESUMED)) as usize;
            if length > MAX_FRAME_BYTES || self.message.len() + length > MAX_MESSAGE_BYTES {
                return Err(LinkError::Malformed("an oversized message"));
            }
            let Some((frame, rest)) = rest.split_at_checked(length) else { break };
            *input = rest;
            if header & RESUMED != 0 {
                // It stays kept for this connection, on which the same message could be sent again.
                self.message.clone_from(&self.kept);
            }
            self.message.extend_from_slice(frame);
            if header & MORE == 0 && length > 0 {
                let message = postcard::from_bytes(&std::mem::take(&mut self.message));
                return message.map(Some).map_err(|_| LinkError::Malformed("a message that cannot be read"));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bytes;

    fn large(fill: u8) -> Bytes {
        Bytes::from(&vec![fill; 20 * MAX_FRAME_BYTES][..])
    }

    /// One connection, which breaks after `limit` bytes.
    fn connect(receiver: &mut Decoder, message: &Bytes, limit: usize) -> Option<Bytes> {
        let mut sender = Decoder::default();
        let mut bytes = [&sender.preamble()[..], KEEPALIVE].concat();
        assert_eq!(sender.decode::<Bytes>(&mut &receiver.preamble()[..]), Ok(None));
        encode(message, sender.offer(), &mut bytes);
        receiver.decode(&mut &bytes[..limit.min(bytes.len())]).unwrap()
    }

    #[test]
    fn a_large_message_spans_frames_and_arrives_whole() {
        assert_eq!(connect(&mut Decoder::default(), &large(7), usize::MAX), Some(large(7)));
    }

    #[test]
    fn a_message_that_outlasts_every_connection_still_arrives() {
        let mut receiver = Decoder::default();
        let arrived = (0..12).find_map(|_| connect(&mut receiver, &large(7), 3 * MAX_FRAME_BYTES));
        assert_eq!(arrived, Some(large(7)));
    }

    #[test]
    fn a_message_that_has_changed_starts_again() {
        let mut receiver = Decoder::default();
        assert_eq!(connect(&mut receiver, &large(7), 3 * MAX_FRAME_BYTES), None);
        assert_eq!(connect(&mut receiver, &large(8), usize::MAX), Some(large(8)));
    }

    #[test]
    fn an_unknown_version_is_refused_by_number() {
        let bytes = [&MAGIC[..], &[0, 0, 0, 99]].concat();
        let refusal = Decoder::default().decode::<Bytes>(&mut &bytes[..]);
        assert_eq!(refusal, Err(LinkError::Version { theirs: 99, ours: VERSION }));
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_header() {
        let bytes = [&Decoder::default().preamble()[..], &[0x3f, 0, 0, 0]].concat();
        assert!(matches!(Decoder::default().decode::<Bytes>(&mut &bytes[..]), Err(LinkError::Malformed(_))));
    }
}
