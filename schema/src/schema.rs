//! The schema in force. It never changes once built.

use std::fmt;
use std::sync::Arc;

use crate::names::{NameTable, excerpt};
use crate::{AttributeType, ObjectClass, Published, Rule, SchemaBuilder, ValueError};

pub struct Schema {
    /// Both lists are sorted by name, so that nothing depends on the order of files.
    pub(crate) attributes: Vec<Arc<AttributeType>>,
    pub(crate) classes: Vec<ObjectClass>,
    pub(crate) attribute_names: NameTable,
    pub(crate) class_names: NameTable,
    pub(crate) published: Published,
    pub(crate) fingerprint: u64,
    pub(crate) has_own_secrets: bool,
}

impl Schema {
    /// The built-in definitions alone, with `posixGroup` as RFC 2307 has it.
    pub fn builtin() -> Schema {
        SchemaBuilder::new(false).build().expect("a test builds the built-in schema")
    }

    #[inline]
    pub fn attribute(&self, name_or_oid: &[u8]) -> Option<&Arc<AttributeType>> {
        self.attribute_names.find(name_or_oid).map(|at| &self.attributes[at])
    }

    #[inline]
    pub fn class(&self, name_or_oid: &[u8]) -> Option<&ObjectClass> {
        self.class_names.find(name_or_oid).map(|at| &self.classes[at])
    }

    /// Of an attribute, a class or a matching rule.
    pub(crate) fn oid_of(&self, name_or_oid: &[u8]) -> Option<&str> {
        let class = || self.class(name_or_oid).map(|class| class.oid.as_str());
        let attribute = self.attribute(name_or_oid).map(|kind| kind.oid.as_str());
        attribute.or_else(class).or_else(|| Rule::named(name_or_oid).map(Rule::oid))
    }

    pub fn attributes(&self) -> impl Iterator<Item = &Arc<AttributeType>> {
        self.attributes.iter()
    }

    pub fn classes(&self) -> impl Iterator<Item = &ObjectClass> {
        self.classes.iter()
    }

    /// Checks the syntax, and that an `objectClass` value names a known class.
    pub fn validate(&self, kind: &AttributeType, value: &[u8]) -> Result<(), ValueError> {
        if kind.is_object_class() {
            return self.class(value).map(drop).ok_or_else(|| ValueError::UnknownClass(excerpt(value)));
        }
        kind.syntax.validate(self, value)
    }

    /// Appends the equality form, or the bytes themselves if there is no equality rule. Appends nothing on error.
    #[inline]
    pub fn normalize(&self, kind: &AttributeType, value: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
        kind.equality.unwrap_or(Rule::OctetString).normalize(self, value, out)
    }

    pub fn published(&self) -> &Published {
        &self.published
    }

    /// Equal for schemas that accept and normalize alike, whatever their files' order, format and remarks.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schema({:016x})", self.fingerprint)
    }
}
