//! `[[sasl_external]]`: whom a client certificate or a Unix user binds as.

use schema::{Dn, Schema, escape_dn_value};
use serde::Deserialize;
use toml::Spanned;

use super::{ConfigError, Source};

/// Has exactly one of `subject` and `uid`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[sasl_external]] table")]
pub struct Mapping {
    /// A `*` as the value of the first RDN stands for any value, which then replaces the `*` in that of `dn`.
    subject: Option<Spanned<String>>,
    uid: Option<u32>,
    dn: Spanned<String>,
}

impl Mapping {
    pub fn for_uid(&self, schema: &Schema, uid: u32) -> Option<Dn> {
        self.uid.filter(|&own| own == uid).and_then(|_| parse(schema, &self.dn))
    }

    /// A wildcard never yields the `admin`, whatever name a certificate is issued to.
    pub fn for_subject(&self, schema: &Schema, subject: &Dn, admin: &Dn) -> Option<Dn> {
        let (pattern, dn) = (parse(schema, self.subject.as_ref()?)?, parse(schema, &self.dn)?);
        if wildcard(&pattern).is_none() {
            return (pattern == *subject).then_some(dn);
        }
        let [(_, value)] = &subject.avas(0)[..] else { return None };
        let filled = |template: &Dn| match wildcard(template) {
            Some(kind) => {
                let rdn = schema.parse_dn(format!("{kind}={}", escape_dn_value(value)).as_bytes()).ok()?;
                template.parent()?.child(&rdn).ok()
            }
            None => Some(template.clone()),
        };
        filled(&dn).filter(|dn| dn != admin && filled(&pattern).as_ref() == Some(subject))
    }

    /// Only the syntax of the DNs is checked, for which the built-in schema is enough.
    pub(super) fn check_all(mappings: &[Self], source: &Source) -> Result<(), ConfigError> {
        let schema = std::cell::LazyCell::new(Schema::builtin);
        let checked = |dn: &Spanned<String>| {
            schema.parse_dn(dn.get_ref().as_bytes()).map_err(|error| source.error_at(dn.span(), error))
        };
        for mapping in mappings {
            let (subject, dn) = (mapping.subject.as_ref().map(checked).transpose()?, checked(&mapping.dn)?);
            let fault = if subject.is_some() == mapping.uid.is_some() {
                "give this table either `subject`, for a certificate, or `uid`, for a Unix user"
            } else if wildcard(&dn).is_some() && subject.as_ref().and_then(wildcard).is_none() {
                "nothing can replace this `*`; put one in the first RDN of `subject` too"
            } else {
                continue;
            };
            return Err(source.error_at(mapping.dn.span(), fault));
        }
        Ok(())
    }
}

fn parse(schema: &Schema, dn: &Spanned<String>) -> Option<Dn> {
    schema.parse_dn(dn.get_ref().as_bytes()).ok()
}

/// The type of the first RDN, if its value is `*`.
fn wildcard(dn: &Dn) -> Option<&str> {
    dn.rdn_text(0).strip_suffix("=*").filter(|kind| !kind.contains('='))
}
