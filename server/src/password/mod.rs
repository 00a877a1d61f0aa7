//! Checks passwords against hashes in the `{SCHEME}...` form of RFC 2307, and makes new ones.
//!
//! Only a well-formed hash in a known scheme, at a cost within the caps, ever verifies: stored text is never compared
//! with a password as it stands. Digests are compared in constant time.

mod argon2;
mod crypt;
mod digest;
mod pbkdf2;
mod pool;
mod queue;
#[cfg(test)]
mod tests;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use subtle::ConstantTimeEq;

use self::argon2::Argon2Hash;
use self::crypt::CryptHash;
use self::digest::{Algorithm, DigestHash};
use self::pbkdf2::Pbkdf2Hash;
pub use self::pool::{Pool, Share};

/// A longer password is never hashed. Neither it nor a longer hash ever verifies.
pub const MAX_PASSWORD_BYTES: usize = 4096;

/// Other servers' schemes, which never verify here. Hashing such a value would make its text a working password.
const FOREIGN_SCHEMES: &str = "SASL KERBEROS K5KEY UNIX RADIUS APR1 BSDMD5 NS-MTA-MD5 LANMAN NT NTLM BCRYPT SCRYPT \
    PKCS5S2 GOST_YESCRYPT PBKDF2-HMAC-SHA256 PBKDF2-HMAC-SHA512 ARGON2I ARGON2D ARGON2ID SHA1 SSHA1 SHA224 SSHA224 \
    SHA-256 SHA-384 SHA-512 SSHA-256 SSHA-384 SSHA-512 SCRAM-SHA-1 SCRAM-SHA-256 SCRAM-SHA-512 TOTP1 TOTP256 TOTP512 \
    TOTP1ANDPW TOTP256ANDPW TOTP512ANDPW AES AES256 DES 3DES RC4 BLOWFISH";

/// Tools differ on padding, so it is optional when reading.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_encode_padding(false).with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

#[derive(Debug, thiserror::Error)]
pub enum PasswordError {
    #[error("the password is longer than {MAX_PASSWORD_BYTES} bytes; choose a shorter one")]
    TooLong,
    #[error("too many passwords are waiting to be checked; try again shortly")]
    Busy,
    #[error("the system gave no random bytes ({0}); allow this process to call getrandom")]
    Random(getrandom::Error),
    #[error("hashing failed ({0}); check that the machine has free memory")]
    Failed(String),
}

/// Whether `value` starts with a `{SCHEME}`, known or not.
pub fn is_hashed(value: &[u8]) -> bool {
    split_scheme(value).is_some()
}

/// Whether a client that sends `value` means a password, as with `{my}pass`, and not a scheme of some LDAP server.
pub fn is_clear(value: &[u8]) -> bool {
    let is_foreign = |name: &[u8]| FOREIGN_SCHEMES.split(' ').any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    split_scheme(value).is_none_or(|(name, _)| Scheme::named(name).is_none() && !is_foreign(name))
}

/// Whether some password could verify against `value`.
pub fn is_supported(value: &[u8]) -> bool {
    Hash::parse(value).is_some()
}

/// Whether verifying takes long enough to hold up other clients.
pub fn is_slow(stored: &[u8]) -> bool {
    split_scheme(stored).is_some_and(|(name, _)| !matches!(Scheme::named(name), None | Some(Scheme::Digest { .. })))
}

pub fn verify(stored: &[u8], clear: &[u8]) -> bool {
    clear.len() <= MAX_PASSWORD_BYTES
        && match Hash::parse(stored) {
            Some(Hash::Digest(hash)) => hash.verify(clear),
            Some(Hash::Argon2(hash)) => hash.verify(clear),
            Some(Hash::Pbkdf2(hash)) => hash.verify(clear),
            Some(Hash::Crypt(hash)) => hash.verify(clear),
            None => false,
        }
}

/// Argon2id with a random salt, as `{ARGON2}...`.
pub fn hash(clear: &[u8]) -> Result<String, PasswordError> {
    hash_with_salt(clear, &random()?)
}

pub fn hash_with_salt(clear: &[u8], salt: &[u8; 16]) -> Result<String, PasswordError> {
    if clear.len() > MAX_PASSWORD_BYTES {
        return Err(PasswordError::TooLong);
    }
    argon2::hash(clear, salt).map_err(|error| PasswordError::Failed(error.to_string()))
}

/// A new password of 120 random bits, in characters that need no quoting and are hard to confuse.
pub fn generate() -> Result<String, PasswordError> {
    const CHARACTERS: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";
    Ok(random::<24>()?.iter().map(|byte| char::from(CHARACTERS[usize::from(byte % 32)])).collect())
}

fn random<const N: usize>() -> Result<[u8; N], PasswordError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(PasswordError::Random)?;
    Ok(bytes)
}

enum Hash<'a> {
    Digest(DigestHash),
    Argon2(Argon2Hash),
    Pbkdf2(Pbkdf2Hash),
    Crypt(CryptHash<'a>),
}

impl<'a> Hash<'a> {
    fn parse(stored: &'a [u8]) -> Option<Self> {
        let (name, rest) = split_scheme(stored).filter(|_| stored.len() <= MAX_PASSWORD_BYTES)?;
        // Scripts that encode a tool's output often keep its newline.
        let text = str::from_utf8(rest.trim_ascii_end()).ok()?;
        match Scheme::named(name)? {
            Scheme::Digest { algorithm, salted } => DigestHash::parse(algorithm, salted, text).map(Self::Digest),
            Scheme::Argon2 => Argon2Hash::parse(text).map(Self::Argon2),
            Scheme::Pbkdf2(algorithm) => Pbkdf2Hash::parse(algorithm, text).map(Self::Pbkdf2),
            Scheme::PackedPbkdf2 => Pbkdf2Hash::parse_packed(text).map(Self::Pbkdf2),
            Scheme::Crypt => CryptHash::parse(text).map(Self::Crypt),
        }
    }
}

#[derive(Clone, Copy)]
enum Scheme {
    Digest { algorithm: Algorithm, salted: bool },
    Argon2,
    Pbkdf2(Algorithm),
    PackedPbkdf2,
    Crypt,
}

impl Scheme {
    const ALL: &[(&str, Self)] = &[
        ("SSHA", Self::Digest { algorithm: Algorithm::Sha1, salted: true }),
        ("ARGON2", Self::Argon2),
        ("CRYPT", Self::Crypt),
        ("SHA", Self::Digest { algorithm: Algorithm::Sha1, salted: false }),
        ("SMD5", Self::Digest { algorithm: Algorithm::Md5, salted: true }),
        ("MD5", Self::Digest { algorithm: Algorithm::Md5, salted: false }),
        ("SSHA256", Self::Digest { algorithm: Algorithm::Sha256, salted: true }),
        ("SHA256", Self::Digest { algorithm: Algorithm::Sha256, salted: false }),
        ("SSHA384", Self::Digest { algorithm: Algorithm::Sha384, salted: true }),
        ("SHA384", Self::Digest { algorithm: Algorithm::Sha384, salted: false }),
        ("SSHA512", Self::Digest { algorithm: Algorithm::Sha512, salted: true }),
        ("SHA512", Self::Digest { algorithm: Algorithm::Sha512, salted: false }),
        ("PBKDF2", Self::Pbkdf2(Algorithm::Sha1)),
        ("PBKDF2-SHA1", Self::Pbkdf2(Algorithm::Sha1)),
        ("PBKDF2-SHA256", Self::Pbkdf2(Algorithm::Sha256)),
        ("PBKDF2-SHA512", Self::Pbkdf2(Algorithm::Sha512)),
        ("PBKDF2_SHA256", Self::PackedPbkdf2),
    ];

    fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes())).map(|&(_, scheme)| scheme)
    }
}

fn split_scheme(value: &[u8]) -> Option<(&[u8], &[u8])> {
    let value = value.strip_prefix(b"{")?;
    let end = value.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"-_.".contains(byte))?;
    let (name, rest) = value.split_at(end);
    Some((name, rest.strip_prefix(b"}")?)).filter(|_| !name.is_empty())
}

fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text).ok()
}

fn same(left: &[u8], right: &[u8]) -> bool {
    left.ct_eq(right).into()
}
