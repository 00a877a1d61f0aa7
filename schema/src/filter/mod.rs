//! Search filters (RFC 4511 4.5.1.7), with names resolved and assertion values normalized once.
//!
//! Evaluating and dropping a filter recurse, so whoever builds one from parts must bound its depth.

mod assertion;
mod parse;
mod pattern;
mod sound;

pub use self::parse::{FilterError, escape_filter_value};
pub use self::pattern::Pattern;
use crate::attribute::split_options;
use crate::{Description, Rule, Schema};

/// Below this many values, comparing with each is as quick as searching among them.
const LONG_LIST: usize = 8;

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Filter {
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Not(Box<Filter>),
    Item(Item),
    Undefined,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Item {
    /// `None` only for an extensible match without a type.
    pub attribute: Option<Description>,
    pub test: Test,
    /// The types and values in the entry's DN count as well.
    pub dn_attributes: bool,
}

/// Each `value` is normalized by its `rule`.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Test {
    Present,
    Equal {
        rule: Rule,
        value: Vec<u8>,
    },
    /// What [`Filter::any`] makes of many items that test one attribute for equality. They are in order of value.
    OneOf {
        rule: Rule,
        items: Vec<Item>,
    },
    AtLeast {
        rule: Rule,
        value: Vec<u8>,
    },
    AtMost {
        rule: Rule,
        value: Vec<u8>,
    },
    /// An extensible match with an ordering rule.
    Less {
        rule: Rule,
        value: Vec<u8>,
    },
    Substrings {
        rule: Rule,
        pattern: Pattern,
    },
    /// `objectClass` equality: any of these normalized names.
    Class {
        family: Vec<String>,
    },
    /// Equal, or with words that sound alike.
    Approximate {
        rule: Rule,
        value: Vec<u8>,
    },
    /// Rule 1.2.840.113556.1.4.1941; `value` is a DN's key. [`Item::matches`] sees only the first link of a chain,
    /// and the caller follows the rest.
    InChain {
        value: Vec<u8>,
    },
    /// Rule 1.2.840.113556.1.4.803.
    AllBits {
        mask: i128,
    },
    /// Rule 1.2.840.113556.1.4.804.
    AnyBit {
        mask: i128,
    },
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Truth {
    True,
    False,
    Undefined,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl std::ops::Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::True => Self::False,
            Self::False => Self::True,
            Self::Undefined => Self::Undefined,
        }
    }
}

impl Filter {
    /// An `or`. Clients ask for thousands of names at once, and each entry found must not be compared with them all.
    pub fn any(mut parts: Vec<Self>) -> Self {
        if parts.len() < LONG_LIST {
            return Self::Or(parts);
        }
        parts.sort_by(|one, other| one.equality().cmp(&other.equality()));
        let is_alike = |one: &Self, next: &Self| one.equality().zip(next.equality()).is_some_and(|(a, b)| a.0 == b.0);
        let lengths: Vec<usize> = parts.chunk_by(is_alike).map(<[_]>::len).collect();
        let (mut parts, mut joined) = (parts.into_iter(), Vec::new());
        for length in lengths {
            let run = parts.by_ref().take(length);
            if length < LONG_LIST {
                joined.extend(run);
                continue;
            }
            let items: Vec<_> =
                run.filter_map(|part| if let Self::Item(item) = part { Some(item) } else { None }).collect();
            if let (attribute, Some(rule)) = (items[0].attribute.clone(), items[0].test.rule()) {
                joined.push(Self::Item(Item { attribute, test: Test::OneOf { rule, items }, dn_attributes: false }));
            }
        }
        Self::Or(joined)
    }

    /// For a plain test of equality: the attribute and rule, and then the value.
    fn equality(&self) -> Option<((&str, &str), &[u8])> {
        match self {
            Self::Item(Item {
                attribute: Some(attribute),
                test: Test::Equal { rule, value },
                dn_attributes: false,
            }) => Some(((attribute.text(), rule.name()), value)),
            _ => None,
        }
    }

    /// Asks `item` only until the outcome is settled.
    pub fn evaluate(&self, item: &mut impl FnMut(&Item) -> Truth) -> Truth {
        let (parts, decisive) = match self {
            Self::Item(leaf) => return item(leaf),
            Self::Not(inner) => return !inner.evaluate(item),
            Self::Undefined => return Truth::Undefined,
            Self::And(parts) => (parts, Truth::False),
            Self::Or(parts) => (parts, Truth::True),
        };
        let mut outcome = !decisive;
        for part in parts {
            match part.evaluate(item) {
                Truth::Undefined => outcome = Truth::Undefined,
                truth if truth == decisive => return decisive,
                _ => {}
            }
        }
        outcome
    }
}

impl Item {
    /// Whether the values stored under this description are to be tested.
    #[inline]
    pub fn selects(&self, schema: &Schema, stored_description: &[u8]) -> bool {
        match (&self.attribute, self.test.rule()) {
            (Some(attribute), _) => attribute.selects(stored_description),
            (None, Some(rule)) => {
                schema.attribute(split_options(stored_description).0).is_some_and(|kind| rule.applies_to(kind))
            }
            (None, None) => false,
        }
    }

    /// Tests one stored value. One that the rule cannot read does not match. `scratch` is overwritten.
    pub fn matches(&self, schema: &Schema, value: &[u8], scratch: &mut Vec<u8>) -> bool {
        let rule = match &self.test {
            Test::Present => return true,
            Test::Class { family } => return is_in_family(schema, family, value),
            Test::AllBits { mask } => return parse_bits(value).is_some_and(|bits| bits & mask == *mask),
            Test::AnyBit { mask } => return parse_bits(value).is_some_and(|bits| bits & mask != 0),
            test => test.rule(),
        };
        scratch.clear();
        if rule.is_none_or(|rule| rule.normalize(schema, value, scratch).is_err()) {
            return false;
        }
        let form = &*scratch;
        match &self.test {
            Test::Equal { value, .. } | Test::InChain { value } => form == value,
            Test::OneOf { items, .. } => {
                let before =
                    items.partition_point(|item| matches!(&item.test, Test::Equal { value, .. } if value < form));
                matches!(items.get(before), Some(Item { test: Test::Equal { value, .. }, .. }) if value == form)
            }
            Test::AtLeast { value, .. } => form >= value,
            Test::AtMost { value, .. } => form <= value,
            Test::Less { value, .. } => form < value,
            Test::Substrings { pattern, .. } => pattern.matches(form),
            Test::Approximate { value, .. } => sound::resembles(form, value),
            Test::Present | Test::Class { .. } | Test::AllBits { .. } | Test::AnyBit { .. } => false,
        }
    }
}

impl Test {
    /// `None` for a test of presence.
    #[inline]
    pub fn rule(&self) -> Option<Rule> {
        match self {
            Self::Present => None,
            Self::Equal { rule, .. }
            | Self::OneOf { rule, .. }
            | Self::AtLeast { rule, .. }
            | Self::AtMost { rule, .. }
            | Self::Less { rule, .. }
            | Self::Substrings { rule, .. }
            | Self::Approximate { rule, .. } => Some(*rule),
            Self::Class { .. } => Some(Rule::ObjectIdentifier),
            Self::InChain { .. } => Some(Rule::InChain),
            Self::AllBits { .. } => Some(Rule::IntegerBitAnd),
            Self::AnyBit { .. } => Some(Rule::IntegerBitOr),
        }
    }
}

fn is_in_family(schema: &Schema, family: &[String], value: &[u8]) -> bool {
    let name = schema.class(value).map_or(value, |class| class.normalized().as_bytes());
    family.iter().any(|member| member.as_bytes() == name)
}

fn parse_bits(value: &[u8]) -> Option<i128> {
    crate::syntax::split_integer(value)?;
    str::from_utf8(value).ok()?.parse().ok()
}

#[cfg(test)]
mod tests;
