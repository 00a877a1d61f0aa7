//! `rootdn` and `rootpw`.

use super::draft::Draft;
use super::notes::{Fault, Result};
use super::original::Original;
use crate::password;

const MEND: &str = "so nobody knows the admin's; put what `dirmesh hash-password` prints in [admin]";

pub fn convert(original: &Original<'_>, draft: &mut Draft) -> Result<()> {
    let (head, root_dn) = (&original.database.head.origin, original.root_dn()?);
    let given = original.database.all("rootpw").last().filter(|it| !it.value().is_empty() && root_dn.is_some());
    let hash = match given {
        Some(given) if given.words.len() > 1 => return Err(given.origin.fault("put a password with spaces in quotes")),
        Some(given) => hashed(given.value())?.ok_or((&given.origin, "dirmesh cannot check this kind of password")),
        None => Err((head, "the database has no `rootpw`")),
    };
    let hash = hash.or_else(|(origin, cause)| {
        original.notes.lost(origin, format_args!("{cause}, {MEND}"));
        password::generate()
            .and_then(|clear| password::hash(clear.as_bytes()))
            .map_err(|error| Fault(error.to_string()))
    })?;
    // A usual name such as cn=admin could be that of an entry, which would then be under no rule.
    draft.set(
        "admin",
        "dn",
        root_dn.map_or(format!("cn=dirmesh-admin,{}", original.suffix.text()), |dn| dn.text().into()),
    );
    draft.set("admin", "password", hash);
    Ok(())
}

fn hashed(value: &str) -> Result<Option<String>> {
    let marked = value.split_at_checked(11).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("{CLEARTEXT}"));
    let clear = match marked {
        Some((_, clear)) => clear,
        None if password::is_supported(value.as_bytes()) => return Ok(Some(value.into())),
        // slapd matches no password against a scheme that it does not know, so its text must not become one.
        None if value.starts_with('{') && value.find('}').is_some_and(|end| end > 1) => return Ok(None),
        None => value,
    };
    password::hash(clear.as_bytes()).map(Some).map_err(|error| Fault(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_password_is_hashed() {
        for clear in ["two words", "{cleartext}two words"] {
            assert!(password::verify(hashed(clear).unwrap().unwrap().as_bytes(), b"two words"));
        }
        assert_eq!(hashed("{SASL}root@EXAMPLE.COM").unwrap(), None);
        assert_eq!(hashed("{SHA}AAAAAAAAAAAAAAAAAAAAAAAAAAA=").unwrap().unwrap(), "{SHA}AAAAAAAAAAAAAAAAAAAAAAAAAAA=");
    }
}
