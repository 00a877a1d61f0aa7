//! `{SSHA}` and its kin: the base64 of one digest over password and salt, followed by the salt.

use base64::Engine;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};
use smallvec::{SmallVec, smallvec};

use super::{BASE64, same};

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    Md5,
    Sha1,
    Sha256,
    Sha384,
    Sha512,
}

impl Algorithm {
    pub(super) fn output_bytes(self) -> usize {
        match self {
            Self::Md5 => 16,
            Self::Sha1 => 20,
            Self::Sha256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }
}

pub(super) struct DigestHash {
    algorithm: Algorithm,
    /// On the stack for every salt seen in practice, since this is the hot path of a bind.
    digest_and_salt: SmallVec<[u8; 160]>,
}

impl DigestHash {
    pub(super) fn parse(algorithm: Algorithm, salted: bool, text: &str) -> Option<Self> {
        let mut digest_and_salt: SmallVec<_> = smallvec![0; base64::decoded_len_estimate(text.len())];
        let length = BASE64.decode_slice(text, &mut digest_and_salt).ok()?;
        digest_and_salt.truncate(length);
        let salt_bytes = length.checked_sub(algorithm.output_bytes())?;
        (salted || salt_bytes == 0).then_some(Self { algorithm, digest_and_salt })
    }

    pub(super) fn verify(&self, clear: &[u8]) -> bool {
        match self.algorithm {
            Algorithm::Md5 => self.verify_with::<Md5>(clear),
            Algorithm::Sha1 => self.verify_with::<Sha1>(clear),
            Algorithm::Sha256 => self.verify_with::<Sha256>(clear),
            Algorithm::Sha384 => self.verify_with::<Sha384>(clear),
            Algorithm::Sha512 => self.verify_with::<Sha512>(clear),
        }
    }

    fn verify_with<D: Digest>(&self, clear: &[u8]) -> bool {
        let (digest, salt) = self.digest_and_salt.split_at(self.algorithm.output_bytes());
        same(&D::new().chain_update(clear).chain_update(salt).finalize(), digest)
    }
}
