//! Messages as bytes.
//!
//! Each direction opens with [`preamble`]. A message is postcard, cut into frames: four bytes, big-endian, holding the
//! frame's length and, in the top bit, whether more of the message follows. An empty frame only shows that the sender
//! is alive.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::LinkError;

const MAGIC: &[u8; 8] = b"dirmesh\0";
const VERSION: u32 = 1;
const MORE: u32 = 1 << 31;
const MAX_FRAME_BYTES: usize = 1 << 20;
/// One entry's facts travel in one message; this fits a group of 25 million.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

pub const KEEPALIVE: &[u8] = &[0; 4];

pub fn preamble() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_be_bytes()].concat()
}

pub fn encode(message: &impl Serialize, out: &mut Vec<u8>) {
    let bytes = postcard::to_stdvec(message).expect("messages have no field that postcard cannot write");
    let mut frames = bytes.chunks(MAX_FRAME_BYTES).peekable();
    while let Some(frame) = frames.next() {
        let more = if frames.peek().is_some() { MORE } else { 0 };
        out.extend((frame.len() as u32 | more).to_be_bytes());
        out.extend_from_slice(frame);
    }
}

/// Turns one direction of one connection back into messages.
#[derive(Default)]
pub struct Decoder {
    opened: bool,
    message: Vec<u8>,
}

impl Decoder {
    /// Takes whole frames off the front of `input` until a message is complete.
    pub fn decode<M: DeserializeOwned>(&mut self, input: &mut &[u8]) -> Result<Option<M>, LinkError> {
        if !self.opened {
            let Some((magic, rest)) = input.split_first_chunk::<8>() else { return Ok(None) };
            let Some((version, rest)) = rest.split_first_chunk() else { return Ok(None) };
            match u32::from_be_bytes(*version) {
                _ if magic != MAGIC => return Err(LinkError::NotAPeer),
                VERSION => (self.opened, *input) = (true, rest),
                theirs => return Err(LinkError::Version { theirs, ours: VERSION }),
            }
        }
        while let Some((header, rest)) = input.split_first_chunk() {
            let header = u32::from_be_bytes(*header);
            let length = (header & !MORE) as usize;
            if length > MAX_FRAME_BYTES || self.message.len() + length > MAX_MESSAGE_BYTES {
                return Err(LinkError::Malformed("an oversized message"));
            }
            let Some((frame, rest)) = rest.split_at_checked(length) else { break };
            *input = rest;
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

    #[test]
    fn a_large_message_spans_frames_and_arrives_whole() {
        let message = Bytes::from(&vec![7; 3 * MAX_FRAME_BYTES][..]);
        let mut bytes = [&preamble()[..], KEEPALIVE].concat();
        encode(&message, &mut bytes);
        let (mut decoder, mut first) = (Decoder::default(), &bytes[..bytes.len() - 1]);
        assert_eq!(decoder.decode::<Bytes>(&mut first), Ok(None));
        let mut rest = &bytes[bytes.len() - 1 - first.len()..];
        assert_eq!(decoder.decode(&mut rest), Ok(Some(message)));
        assert!(rest.is_empty());
    }

    #[test]
    fn an_unknown_version_is_refused_by_number() {
        let bytes = [&MAGIC[..], &[0, 0, 0, 99]].concat();
        let refusal = Decoder::default().decode::<Bytes>(&mut &bytes[..]);
        assert_eq!(refusal, Err(LinkError::Version { theirs: 99, ours: VERSION }));
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_header() {
        let bytes = [&preamble()[..], &[0x7f, 0, 0, 0]].concat();
        assert!(matches!(Decoder::default().decode::<Bytes>(&mut &bytes[..]), Err(LinkError::Malformed(_))));
    }
}
