use super::*;

const PASSWORD: &[u8] = "a pässword of some length".as_bytes();

/// Made from `PASSWORD` by Python's hashlib, crypt(3) and slappasswd.
const HASHES: &[&str] = &[
    "{SHA}QRLfyUGse8oRfe3Ieejum1z66VE=",
    "{SSHA}qEcZLiaOjFY6KUgPQpd5lGrepAjg8F0G",
    "{MD5}vs8a4Y6fzlcVs8xJliZwgw==",
    "{SMD5}1XUiOD4RMruUI1D2xEraMFpwRN8=",
    "{SHA256}uoLX+LUJqep0nFNTeRMO4ip36wAIqr0jKmq2RybUj4c=",
    "{SSHA256}LeTq5zc7ftdICetP4Ul0PO/xZmeALB1OWFyRIg0V/+pq4P9U",
    "{SHA384}bnumEzs5+lSydEC396urf1GNyAXc++/cyT1D8KiaC2tVt9m9ds7c+S3WAToFKTxn",
    "{SSHA384}U+C9Fzj38D5Sp5v6Iwjx+P9rKM0SXypIKTSS/D2dyfAiw4wR2+GHCF3Q1JY0gaFQPx85ag==",
    "{SHA512}tGazkPh3KwbNFcAhixirNZWZvSbu7PNqLZNR3wT3oVHIeX7X/vNVi23tWSl9X1D8+vOJPhtgT9/v84foqEXjIQ==",
    "{SSHA512}GX9prjac3KNfa7tKkJuCnSwbg7csWEy6vuN14igQiJrSZUAbEhXiGQxp4altT/NTJoo3skCpYcatf7xhZG6tB7Z638w=",
    "{PBKDF2}10$....ml5t5Lc8JLsUW25x0A$PuvtTke/2OF76cadsknXAs.Z4jY",
    "{PBKDF2-SHA256}10$....ml5t5Lc8JLsUW25x0A$hDAenIDRUrLMbhZs1.rff8fYmG4dtt7rrCZWY6Zs1Us",
    "{PBKDF2-SHA512}10$++++ml5t5Lc8JLsUW25x0A==$zuZjVPqJduFEiE24k79VoP7LGg7CHGJaO9Ba2fXGx0C4pX94Zg60u70bC1mdzzyI3SS\
     0pwG6jgC/Fe9wvq6+WA==",
    "{PBKDF2_SHA256}AAAABGfTTc9KFHvXAMaiDh9SlNPMNMzaTN0HoTqJePht7++058WcQpWXB1frowCbfQ7ID+5ZVg1NnEVo6cKYGX5fGNm7viT\
     zmKJ+6dfhy34SDxWaCDGv6bR8fObSqgsykujO5KABmPuZOGxjerRBNMzevd9d5dp57Z80QZcNHqfJWMbm+qgKw2359VUtpYxdTlg7BVcLjZBFL\
     t2NNRMbtkd1nGYJtFjCHvF2wcPffiYWHGyF5H31OfezyoxMLiVSKoVAfd4S6uBZMT5Zxi6pVXjxdcjM+vxvdlsicIiJ8CX1N9M17IXLIcHjDB3\
     nzqfpUbCpzq4TdNnwCZ5VH2y/qHCk0aQjQusmiIa9X0cJCG82CQ3YKouzARYx218CNVci5nWqK6nxmZVBX2BK8L9Q7Uv3Y4bg96LlQiQsgBCpm\
     ixvqrwU",
    "{CRYPT}$1$salty$ym.i5PUDHQUnDOnILeCyG1",
    "{CRYPT}$5$a_b-c$i56uAW3lea1NpwBfJqiP6NPLBY/ZIVcWnT7XZvmjqA/",
    "{CRYPT}$6$rounds=1000$saltsalt$daqsMaxTLBZ.6HJBHjg5zd6IPpGvRXxLvxKdlaVYovh7zFUWDrFujknq2a73ufDCq/L.QtB.Zn3VczW\
     .WHn3q.",
    "{CRYPT}$2a$04$abcdefghijklmnopqrstuu.U5vc7M6zNHiQAuO8OaHbpoXIUa2l3G",
    "{CRYPT}$2b$04$abcdefghijklmnopqrstuu.U5vc7M6zNHiQAuO8OaHbpoXIUa2l3G",
    "{CRYPT}$2y$04$abcdefghijklmnopqrstuu.U5vc7M6zNHiQAuO8OaHbpoXIUa2l3G",
    "{CRYPT}$y$j75$saltsaltsalt$Q.qbeySI80aWtRZ0tP2r2zxQWoxBr7qpwf/PSWXQdB4",
    "{ARGON2}$argon2i$v=19$m=4096,t=3,p=1$PyFbyjIfk9NDwku3Emlmvw$cuzrWgTJ3vuPYMWURZhmo+j7Tu0YwyaoXh4hVlkl3pQ",
];

#[test]
fn hashes_from_other_tools_verify_with_their_password_alone() {
    for hash in HASHES {
        let (name, rest) = hash.split_once('}').unwrap();
        let lower_case = format!("{}}}{rest}", name.to_lowercase());
        assert!(verify(lower_case.as_bytes(), PASSWORD), "{hash}");
        assert!(is_hashed(hash.as_bytes()) && is_supported(hash.as_bytes()), "{hash}");
        assert!(!verify(hash.as_bytes(), b""), "{hash}");
        assert_eq!(
            is_slow(hash.as_bytes()),
            ["{PBKDF2", "{CRYPT", "{ARGON2"].iter().any(|slow| hash.starts_with(slow))
        );
    }
}

#[test]
fn ssha_takes_a_salt_of_any_length() {
    use sha1::{Digest, Sha1};
    for length in 0..300 {
        let salt = vec![length as u8; length];
        let digest = Sha1::digest([PASSWORD, &salt].concat());
        let hash = format!("{{SSHA}}{}", BASE64.encode([&digest[..], &salt].concat()));
        assert!(verify(hash.as_bytes(), PASSWORD));
    }
}

#[test]
fn new_hashes_are_salted_argon2id() {
    let first = hash(PASSWORD).unwrap();
    assert!(first.starts_with("{ARGON2}$argon2id$v=19$m=19456,t=2,p=1$"));
    assert!(verify(first.as_bytes(), PASSWORD));
    assert_ne!(first, hash(PASSWORD).unwrap());
    assert!(matches!(hash(&[b'x'; MAX_PASSWORD_BYTES + 1]), Err(PasswordError::TooLong)));
}

#[test]
fn stored_text_never_works_as_a_password() {
    for value in ["secret", "", "{}x", "{a b}x", "{SASL}ada@EXAMPLE", "{CLEARTEXT}x", "{SSHA}", "{CRYPT}!", "{CRYPT}"] {
        let after_scheme = value.rsplit('}').next().unwrap();
        assert!(!is_supported(value.as_bytes()));
        assert!(!verify(value.as_bytes(), value.as_bytes()) && !verify(value.as_bytes(), after_scheme.as_bytes()));
    }
    assert!(is_hashed(b"{SASL}ada") && !is_hashed(b"{}x") && !is_hashed(b"{a b}x") && !is_hashed(b"secret"));
}

#[test]
fn costs_are_capped() {
    let (key, crypt) = ("A".repeat(43), ".".repeat(43));
    for (pattern, within, beyond) in [
        (format!("{{ARGON2}}$argon2id$v=19$m=#,t=1,p=1${key}${key}"), "262144", "262145"),
        (format!("{{ARGON2}}$argon2id$v=19$m=65536,t=#,p=1${key}${key}"), "16", "17"),
        (format!("{{PBKDF2-SHA256}}#${key}${key}"), "2000000", "2000001"),
        (format!("{{CRYPT}}$5$rounds=#$salt${crypt}"), "1000000", "1000001"),
        (format!("{{CRYPT}}$2b$#${}", ".".repeat(53)), "15", "16"),
        (format!("{{CRYPT}}$y$j#T$salt${crypt}"), "D", "E"),
    ] {
        assert!(is_supported(pattern.replace('#', within).as_bytes()), "{pattern}");
        assert!(!is_supported(pattern.replace('#', beyond).as_bytes()), "{pattern}");
    }
}

#[test]
fn damaged_hashes_never_panic() {
    for seed in 0..20_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut hash = HASHES[rng.usize(..HASHES.len())].as_bytes().to_vec();
        let at = rng.usize(..hash.len());
        match rng.u8(..3) {
            0 => hash.truncate(at),
            1 => hash[at] = rng.u8(..128),
            _ => hash.insert(at, b"$=09,"[rng.usize(..5)]),
        }
        let verified = std::panic::catch_unwind(|| is_supported(&hash) && !is_slow(&hash) && verify(&hash, b"wrong"));
        assert!(matches!(verified, Ok(false)), "seed {seed}");
    }
}
