//! PBKDF2 as OpenLDAP and 389 Directory Server store it.

use md5::Md5;
use pbkdf2::pbkdf2_hmac;
use sha1::Sha1;
use sha2::{Sha256, Sha384, Sha512};

use super::digest::Algorithm;
use super::{decode_base64, same};

/// Counted over all blocks of the key, since each takes the full number of rounds.
const MAX_ROUNDS: u64 = 2_000_000;

pub(super) struct Pbkdf2Hash {
    algorithm: Algorithm,
    rounds: u32,
    salt: Vec<u8>,
    key: Vec<u8>,
}

impl Pbkdf2Hash {
    /// `rounds$salt$key`. OpenLDAP writes base64 with `.` for `+` and no padding; 389 writes the standard kind.
    pub(super) fn parse(algorithm: Algorithm, text: &str) -> Option<Self> {
        let text = text.replace('.', "+");
        let (rounds, rest) = text.split_once('$')?;
        let (salt, key) = rest.split_once('$')?;
        Self { algorithm, rounds: rounds.parse().ok()?, salt: decode_base64(salt)?, key: decode_base64(key)? }.checked()
    }

    /// 389's older `{PBKDF2_SHA256}`: big-endian rounds, 64 bytes of salt and 256 of key, in one run of base64.
    pub(super) fn parse_packed(text: &str) -> Option<Self> {
        let bytes = decode_base64(text)?;
        let (rounds, rest) = bytes.split_first_chunk()?;
        let (salt, key) = rest.split_at_checked(64).filter(|(_, key)| key.len() == 256)?;
        Self { algorithm: Algorithm::Sha256, rounds: u32::from_be_bytes(*rounds), salt: salt.into(), key: key.into() }
            .checked()
    }

    fn checked(self) -> Option<Self> {
        let blocks = self.key.len().div_ceil(self.algorithm.output_bytes()) as u64;
        let sound = (16..=1024).contains(&self.key.len())
            && self.salt.len() <= 1024
            && (1..=MAX_ROUNDS).contains(&(u64::from(self.rounds) * blocks));
        sound.then_some(self)
    }

    pub(super) fn verify(&self, clear: &[u8]) -> bool {
        let derive = match self.algorithm {
            Algorithm::Md5 => pbkdf2_hmac::<Md5>,
            Algorithm::Sha1 => pbkdf2_hmac::<Sha1>,
            Algorithm::Sha256 => pbkdf2_hmac::<Sha256>,
            Algorithm::Sha384 => pbkdf2_hmac::<Sha384>,
            Algorithm::Sha512 => pbkdf2_hmac::<Sha512>,
        };
        let mut key = vec![0; self.key.len()];
        derive(clear, &self.salt, self.rounds, &mut key);
        same(&key, &self.key)
    }
}
