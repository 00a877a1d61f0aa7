//! `{ARGON2}`, followed by a PHC string such as `$argon2id$v=19$m=19456,t=2,p=1$salt$tag`.

use argon2::{Algorithm, Argon2, Params, Version};
use base64::Engine;

use super::{BASE64, decode_base64, same};

// A user may store any hash as their own password, so its cost is not to be trusted.
const MAX_MEMORY_KIB: u32 = 256 * 1024;
const MAX_MEMORY_KIB_TIMES_PASSES: u32 = 4 * MAX_MEMORY_KIB;
const MAX_LANES: u32 = 64;

pub(super) struct Argon2Hash {
    hasher: Argon2<'static>,
    salt: Vec<u8>,
    tag: Vec<u8>,
}

impl Argon2Hash {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut fields = text.strip_prefix('$')?.split('$').peekable();
        let algorithm = Algorithm::new(fields.next()?).ok()?;
        let version = match fields.next_if(|field| field.starts_with("v=")) {
            None | Some("v=16") => Version::V0x10,
            Some("v=19") => Version::V0x13,
            Some(_) => return None,
        };
        let costs = fields.next()?;
        let cost = |name| costs.split(',').find_map(|cost| cost.strip_prefix(name))?.parse::<u32>().ok();
        let (memory_kib, passes, lanes) = (cost("m=")?, cost("t=")?, cost("p=")?);
        let (salt, tag) = (decode_base64(fields.next()?)?, decode_base64(fields.next()?)?);
        let sound = fields.next().is_none()
            && memory_kib <= MAX_MEMORY_KIB
            && memory_kib.checked_mul(passes)? <= MAX_MEMORY_KIB_TIMES_PASSES
            && lanes <= MAX_LANES
            && (8..=1024).contains(&salt.len())
            && (12..=1024).contains(&tag.len());
        if !sound {
            return None;
        }
        let params = Params::new(memory_kib, passes, lanes, Some(tag.len())).ok()?;
        Some(Self { hasher: Argon2::new(algorithm, version, params), salt, tag })
    }

    pub(super) fn verify(&self, clear: &[u8]) -> bool {
        let mut tag = vec![0; self.tag.len()];
        self.hasher.hash_password_into(clear, &self.salt, &mut tag).is_ok() && same(&tag, &self.tag)
    }
}

pub(super) fn hash(clear: &[u8], salt: &[u8]) -> Result<String, argon2::Error> {
    let params = Params::DEFAULT;
    let costs = format!("m={},t={},p={}", params.m_cost(), params.t_cost(), params.p_cost());
    let mut tag = [0; 32];
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params).hash_password_into(clear, salt, &mut tag)?;
    Ok(format!("{{ARGON2}}$argon2id$v=19${costs}${}${}", BASE64.encode(salt), BASE64.encode(tag)))
}
