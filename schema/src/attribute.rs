//! Attribute types, and descriptions: a type with options (RFC 4512 2.5).

use std::fmt;
use std::sync::Arc;

use crate::names::{excerpt, same_name};
use crate::rule::Purpose;
use crate::syntax::Syntax;
use crate::{Rule, Schema};

pub const MAX_DESCRIPTION_BYTES: usize = 128;

/// Rules and syntax include those inherited from the supertype.
#[derive(Debug)]
pub struct AttributeType {
    /// The first name, as the schema spells it.
    pub name: String,
    pub aliases: Vec<String>,
    pub oid: String,
    pub(crate) syntax_oid: String,
    pub equality: Option<Rule>,
    pub ordering: Option<Rule>,
    pub substrings: Option<Rule>,
    pub single_value: bool,
    pub operational: bool,
    pub no_user_modification: bool,
    /// It holds passwords or keys, by one of its names or of its supertypes' names.
    pub secret: bool,
    pub usage: Usage,
    /// `name`, then the names of all subtypes.
    pub family: Vec<String>,
    pub(crate) supertype: Option<String>,
    pub(crate) remark: Option<String>,
    pub(crate) collective: bool,
    pub(crate) syntax: Syntax,
    /// Its place in the schema's list, and in the bitsets of classes.
    pub(crate) position: usize,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Usage {
    #[default]
    UserApplications,
    DirectoryOperation,
    DistributedOperation,
    DsaOperation,
}

impl Usage {
    pub(crate) const ALL: [Self; 4] =
        [Self::UserApplications, Self::DirectoryOperation, Self::DistributedOperation, Self::DsaOperation];

    pub(crate) fn keyword(self) -> &'static str {
        match self {
            Self::UserApplications => "userApplications",
            Self::DirectoryOperation => "directoryOperation",
            Self::DistributedOperation => "distributedOperation",
            Self::DsaOperation => "dSAOperation",
        }
    }
}

impl AttributeType {
    /// Whether values are DNs, with or without a UID.
    pub fn is_dn(&self) -> bool {
        matches!(self.syntax, Syntax::Dn | Syntax::NameAndUid)
    }

    pub fn is_object_class(&self) -> bool {
        self.oid == "2.5.4.0"
    }

    /// The rule to sort by when the client names none. Few types have an ordering rule, yet clients sort by `cn`.
    pub fn sort_rule(&self) -> Option<Rule> {
        self.ordering.or_else(|| self.equality?.sibling(Purpose::Ordering))
    }
}

/// Equal when their canonical texts are.
#[derive(Clone)]
pub struct Description {
    pub kind: Arc<AttributeType>,
    /// The whole text, if there are options.
    with_options: Option<Box<str>>,
}

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum DescriptionError {
    #[error("attribute `{0}` is unknown; check its spelling, or add its schema to `schema.files`")]
    UnknownType(String),
    #[error("attribute option `;{0}` is unknown; use a language tag such as `;lang-en`, or none")]
    UnknownOption(String),
    #[error("`{0}` does not hold certificates; remove `;binary`")]
    NotBinary(String),
    #[error("`{0}` with its options is over {MAX_DESCRIPTION_BYTES} bytes long; use fewer options")]
    TooLong(String),
}

impl Schema {
    /// Accepts language ranges too, which may be asked for but not stored: see [`Description::is_range`].
    pub fn description(&self, text: &[u8]) -> Result<Description, DescriptionError> {
        let (name, options) = split_options(text);
        let kind = self.attribute(name).ok_or_else(|| DescriptionError::UnknownType(excerpt(name)))?;
        let plain = options.is_empty() && kind.syntax != Syntax::Der;
        let with_options = if plain { None } else { Some(spell(kind, options)?) };
        Ok(Description { kind: Arc::clone(kind), with_options })
    }
}

impl Description {
    /// The spelling to store: the type's name, then the options in lower case and sorted.
    #[inline]
    pub fn text(&self) -> &str {
        self.with_options.as_deref().unwrap_or(&self.kind.name)
    }

    /// Whether an option is a language range such as `lang-en-` (RFC 3866 3).
    pub fn is_range(&self) -> bool {
        has_range(split_options(self.text().as_bytes()).1)
    }

    /// Whether a stored description is of this type or a subtype, and has all of these options.
    #[inline]
    pub fn selects(&self, stored: &[u8]) -> bool {
        self.kind.family.iter().any(|name| match stored.split_at_checked(name.len()) {
            Some((stored_name, options @ ([] | [b';', ..]))) => {
                // Most names of equal length already differ in their first letter.
                stored_name.first().map(|byte| byte | 0x20) == name.bytes().next().map(|byte| byte | 0x20)
                    && same_name(stored_name, name.as_bytes())
                    && (self.with_options.is_none() || self.selects_options(options))
            }
            _ => false,
        })
    }

    fn selects_options(&self, stored: &[u8]) -> bool {
        each_option(split_options(self.text().as_bytes()).1).all(|wanted| {
            wanted == b"binary"
                || each_option(stored).any(|option| match wanted.strip_suffix(b"-") {
                    Some(tag) => option == tag || option.starts_with(wanted),
                    None => option == wanted,
                })
        })
    }
}

impl PartialEq for Description {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Description {}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl fmt::Debug for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// The type's name, and the options with their first `;`.
#[inline]
pub(crate) fn split_options(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| byte == b';').unwrap_or(text.len()))
}

pub(crate) fn has_range(options: &[u8]) -> bool {
    each_option(options).any(|option| option.ends_with(b"-"))
}

fn each_option(options: &[u8]) -> impl Iterator<Item = &[u8]> {
    options.split(|&byte| byte == b';').skip(1)
}

fn spell(kind: &AttributeType, options: &[u8]) -> Result<Box<str>, DescriptionError> {
    let too_long = || DescriptionError::TooLong(kind.name.clone());
    if options.len() > MAX_DESCRIPTION_BYTES {
        return Err(too_long());
    }
    let lowered = String::from_utf8_lossy(options).to_ascii_lowercase();
    let mut parts = vec![kind.name.as_str()];
    for option in lowered.split(';').skip(1) {
        match option {
            "binary" if kind.syntax == Syntax::Der => {}
            "binary" => return Err(DescriptionError::NotBinary(kind.name.clone())),
            _ if option.starts_with("lang-") && crate::names::is_name(option.as_bytes()) => parts.push(option),
            _ => return Err(DescriptionError::UnknownOption(excerpt(option.as_bytes()))),
        }
    }
    if kind.syntax == Syntax::Der {
        parts.push("binary");
    }
    parts[1..].sort_unstable();
    parts.dedup();
    let text = parts.join(";");
    if text.len() > MAX_DESCRIPTION_BYTES { Err(too_long()) } else { Ok(text.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::SCHEMA;

    fn parse(text: &str) -> Result<Description, DescriptionError> {
        SCHEMA.description(text.as_bytes())
    }

    #[test]
    fn a_description_has_one_spelling() {
        assert_eq!(parse("2.5.4.3").unwrap().text(), "cn");
        assert_eq!(parse("SURNAME;lang-SV;lang-de;Lang-sv").unwrap().text(), "sn;lang-de;lang-sv");
        assert_eq!(parse("usercertificate").unwrap().text(), "userCertificate;binary");
        assert_eq!(parse("userCertificate;BINARY"), parse("userCertificate"));
    }

    #[test]
    fn bad_descriptions_say_why() {
        assert_eq!(parse("badge;lang-en"), Err(DescriptionError::UnknownType("badge".into())));
        assert_eq!(parse("sn;x-a"), Err(DescriptionError::UnknownOption("x-a".into())));
        assert_eq!(parse("sn;"), Err(DescriptionError::UnknownOption("".into())));
        assert_eq!(parse("sn;binary"), Err(DescriptionError::NotBinary("sn".into())));
        assert_eq!(parse(&format!("sn;lang-{}", "a".repeat(121))), Err(DescriptionError::TooLong("sn".into())));
    }

    #[test]
    fn subtypes_tags_and_ranges_select() {
        let stored = ["cn", "title", "title;lang-en", "title;lang-en-gb", "title;lang-enm;lang-nl", "titles", "uid"];
        let selected =
            |text| stored.into_iter().filter(|one| parse(text).unwrap().selects(one.as_bytes())).collect::<Vec<_>>();
        assert_eq!(selected("name"), stored[..5]);
        assert_eq!(selected("title;lang-EN"), ["title;lang-en"]);
        assert_eq!(selected("name;lang-en-"), stored[2..4]);
        assert_eq!(selected("title;lang-"), stored[2..5]);
        assert!(selected("title;lang-en;lang-nl").is_empty());
    }

    #[test]
    fn a_type_without_ordering_sorts_by_the_sibling_of_its_equality_rule() {
        let rules = ["cn", "mail", "shadowMax", "member"].map(|name| parse(name).unwrap().kind.sort_rule());
        assert_eq!(
            rules,
            [Some(Rule::CaseIgnoreOrdering), Some(Rule::CaseIgnoreOrdering), Some(Rule::IntegerOrdering), None]
        );
    }
}
