//! Checks one value from a client or a file, and gives it its key.

use replication::{Bytes, Csn, Name, Rdn, RdnValue, Uuid, ValueKey};
use schema::{Description, Dn};

use crate::{Derived, Refusal, Result, Settings};

/// Finds the entry that holds the DN with this key.
pub(crate) type Resolve<'a> = &'a dyn Fn(&[u8]) -> Result<Option<Uuid>>;

/// Leaves the value's normalized form in `form`.
pub(crate) fn normalize(
    settings: &Settings,
    description: &Description,
    value: &[u8],
    form: &mut Vec<u8>,
) -> Result<()> {
    form.clear();
    let (schema, kind) = (&settings.schema, &description.kind);
    let checked = schema.validate(kind, value).and_then(|()| schema.normalize(kind, value, form));
    checked.map_err(|cause| Refusal::Syntax { attribute: description.text().into(), cause }.into())
}

/// The key and the content of the fact that adds a value. A membership that resolves is a link, and has no text.
pub(crate) fn keyed(link: Option<Resolve<'_>>, form: &[u8], value: Bytes, csn: Csn) -> Result<(ValueKey, Bytes)> {
    Ok(match link.map(|resolve| resolve(form)).transpose()? {
        None => (ValueKey::plain(form), value),
        Some(None) => (ValueKey::literal(form, csn), value),
        Some(Some(target)) => (ValueKey::link(target), Bytes::default()),
    })
}

pub(crate) fn check_writable(description: &Description, relax: bool) -> Result<()> {
    if description.kind.no_user_modification && !relax || Derived::of(&description.kind).is_some() {
        return Err(Refusal::NotModifiable(description.text().into()).into());
    }
    if description.is_range() {
        return Err(Refusal::Unwilling(
            "a language range can be searched for but not stored; use a whole language tag",
        )
        .into());
    }
    Ok(())
}

/// What the first RDN of `dn` says. The suffix has only values, since its name comes from the config.
pub(crate) fn rdn_fact(settings: &Settings, dn: &Dn) -> Result<Rdn> {
    let (mut values, mut form) = (Vec::with_capacity(1), Vec::new());
    for (name, value) in dn.avas(0) {
        let description = settings.schema.description(name.as_bytes()).map_err(Refusal::from)?;
        let name = Name::new(description.text().as_bytes());
        // A DN is no secret, a membership would have to change its own entry's name, and names must be comparable.
        let kind = &description.kind;
        if kind.operational || kind.secret || settings.is_link(&name) || kind.equality.is_none() {
            return Err(Refusal::RdnAttribute(description.text().into()).into());
        }
        normalize(settings, &description, &value, &mut form)?;
        values.push(RdnValue { name, key: ValueKey::plain(&form), value: value[..].into() });
    }
    if *dn == settings.suffix {
        return Ok(Rdn { values, ..Rdn::default() });
    }
    Ok(Rdn { text: dn.rdn_text(0).into(), key: dn.rdn_key(0).into(), values })
}
