//! The credentials of SASL mechanisms.

use super::Fault;

/// PLAIN (RFC 4616). It holds a password in clear, so it has no `Debug`.
#[derive(Clone, Copy)]
pub struct Plain<'a> {
    /// Whom to act as. Empty for the user themselves.
    pub authorization: &'a str,
    pub user: &'a str,
    pub password: &'a [u8],
}

impl<'a> Plain<'a> {
    pub fn decode(credentials: &'a [u8]) -> Result<Self, Fault> {
        let mut parts = credentials.split(|&byte| byte == 0);
        let mut name = || parts.next().and_then(|part| str::from_utf8(part).ok());
        match (name(), name(), parts.next(), parts.next()) {
            (Some(authorization), Some(user), Some(password), None) if !user.is_empty() && !password.is_empty() => {
                Ok(Self { authorization, user, password })
            }
            _ => Err(Fault::Invalid("PLAIN takes an optional identity, a user and a password, with NULs between")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_needs_a_user_and_a_password_and_nothing_more() {
        let plain = Plain::decode(b"\0ada\0pw").unwrap();
        assert_eq!((plain.authorization, plain.user, plain.password), ("", "ada", &b"pw"[..]));
        for bad in [&b""[..], b"ada\0pw", b"\0\0pw", b"\0ada\0", b"\0ada\0pw\0", b"\0\xff\0pw"] {
            assert!(Plain::decode(bad).is_err());
        }
    }
}
