//! `{CRYPT}`: the `$id$...` formats of crypt(3), computed here so that every node agrees whatever its C library.

use md5::{Digest, Md5};

use super::same;

/// libxcrypt's limit, so no longer password has a hash. The SHA variants take time in proportion to the length.
const MAX_PASSWORD_BYTES: usize = 512;
const MAX_SHA_ROUNDS: u32 = 1_000_000;
const MAX_BCRYPT_COST: u32 = 15;
const MAX_YESCRYPT_BYTES: u64 = 256 << 20;

const DIGITS: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub(super) enum CryptHash<'a> {
    Md5 { salt: &'a [u8], digest: Vec<u8> },
    Sha256 { rounds: sha_crypt::Params, salt: &'a [u8], digest: Vec<u8> },
    Sha512 { rounds: sha_crypt::Params, salt: &'a [u8], digest: Vec<u8> },
    Bcrypt(&'a str),
    Yescrypt { params: yescrypt::Params, salt: Vec<u8>, digest: Vec<u8> },
}

impl<'a> CryptHash<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let (id, rest) = text.strip_prefix('$')?.split_once('$')?;
        let (setting, encoded) = rest.rsplit_once('$')?;
        let digest = |bytes| decode(encoded).filter(|digest| digest.len() == bytes);
        match id {
            "1" if setting.len() <= 8 => Some(Self::Md5 { salt: setting.as_bytes(), digest: digest(16)? }),
            "5" => sha_setting(setting).zip(digest(32)).map(|((rounds, salt), digest)| Self::Sha256 {
                rounds,
                salt,
                digest,
            }),
            "6" => sha_setting(setting).zip(digest(64)).map(|((rounds, salt), digest)| Self::Sha512 {
                rounds,
                salt,
                digest,
            }),
            "2a" | "2b" | "2y" => {
                let sound = setting.len() == 2
                    && (4..=MAX_BCRYPT_COST).contains(&setting.parse().ok()?)
                    && encoded.len() == 53
                    && encoded.bytes().all(|digit| DIGITS.contains(&digit));
                sound.then_some(Self::Bcrypt(text))
            }
            "y" => {
                let (params, salt) = setting.split_once('$')?;
                Some(Self::Yescrypt { params: yescrypt_params(params)?, salt: decode(salt)?, digest: digest(32)? })
            }
            _ => None,
        }
    }

    pub(super) fn verify(&self, clear: &[u8]) -> bool {
        // crypt(3) takes a C string, so no hash was made from a password with a NUL.
        if clear.len() > MAX_PASSWORD_BYTES || clear.contains(&0) {
            return false;
        }
        match self {
            Self::Md5 { salt, digest } => same(&md5_crypt(clear, salt), digest),
            Self::Sha256 { rounds, salt, digest } => {
                same(&shuffle(sha_crypt::sha256_crypt(clear, salt, *rounds), 2, [30, 31]), digest)
            }
            Self::Sha512 { rounds, salt, digest } => {
                same(&shuffle(sha_crypt::sha512_crypt(clear, salt, *rounds), 1, [63]), digest)
            }
            Self::Bcrypt(text) => bcrypt::verify(clear, text).unwrap_or(false),
            Self::Yescrypt { params, salt, digest } => {
                let mut actual = [0; 32];
                yescrypt::yescrypt(clear, salt, params, &mut actual).is_ok() && same(&actual, digest)
            }
        }
    }
}

/// Parsed here because the library's own parser refuses salts that crypt(3) accepts.
fn sha_setting(setting: &str) -> Option<(sha_crypt::Params, &[u8])> {
    let (rounds, salt) = match setting.strip_prefix("rounds=") {
        Some(rest) => rest.split_once('$').and_then(|(rounds, salt)| Some((rounds.parse().ok()?, salt)))?,
        None => (5000, setting),
    };
    let sound = rounds <= MAX_SHA_ROUNDS && salt.len() <= 16 && !salt.contains('$');
    Some((sha_crypt::Params::new(rounds).ok()?, salt.as_bytes())).filter(|_| sound)
}

/// Only the three-digit form that crypt(3) generates. Longer ones carry a time cost that the library does not expose.
fn yescrypt_params(text: &str) -> Option<yescrypt::Params> {
    if text.len() != 3 || !text.starts_with('j') {
        return None;
    }
    let params: yescrypt::Params = text.parse().ok()?;
    let memory_bytes = params.n().checked_mul(128 * u64::from(params.r()))?;
    (params.n() >= 1024 && memory_bytes <= MAX_YESCRYPT_BYTES).then_some(params)
}

/// crypt's base64, which puts the least significant bits first.
fn decode(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for group in text.as_bytes().chunks(4) {
        let bits = group.iter().rev().try_fold(0u32, |bits, digit| {
            DIGITS.iter().position(|known| known == digit).map(|value| bits << 6 | value as u32)
        })?;
        bytes.extend_from_slice(&bits.to_le_bytes()[..group.len() - 1]);
    }
    Some(bytes)
}

/// Puts a SHA digest in the order in which it is stored. Each group of three takes one byte from each third of the
/// digest, rotated by `turn` more than the group before; the bytes left over come last.
fn shuffle<const N: usize, const L: usize>(digest: [u8; N], turn: usize, left_over: [usize; L]) -> Vec<u8> {
    let third = N / 3;
    let groups = (0..third).flat_map(|group| [2, 1, 0].map(|place| group + (place + group * turn) % 3 * third));
    groups.chain(left_over).map(|index| digest[index]).collect()
}

/// `$1$`, in stored order. The only crate that offers it is no longer maintained.
fn md5_crypt(clear: &[u8], salt: &[u8]) -> [u8; 16] {
    let alternate = Md5::new().chain_update(clear).chain_update(salt).chain_update(clear).finalize();
    let mut first = Md5::new().chain_update(clear).chain_update("$1$").chain_update(salt);
    for chunk in clear.chunks(16) {
        first.update(&alternate[..chunk.len()]);
    }
    let mut length = clear.len();
    while length > 0 {
        first.update([if length & 1 == 1 { 0 } else { clear[0] }]);
        length >>= 1;
    }
    let mut digest = first.finalize();
    for round in 0..1000 {
        let (head, tail) = if round % 2 == 1 { (clear, &digest[..]) } else { (&digest[..], clear) };
        let mut next = Md5::new().chain_update(head);
        if round % 3 != 0 {
            next.update(salt);
        }
        if round % 7 != 0 {
            next.update(clear);
        }
        digest = next.chain_update(tail).finalize();
    }
    [12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11].map(|index| digest[index])
}
