//! Builds filter items from their parts on the wire. What the server cannot judge (an unknown type or rule, a type
//! without the rule needed, a value outside the rule's syntax) is Undefined, never an error.

use super::{Filter, Item, Pattern, Test, parse_bits};
use crate::form::Form;
use crate::names::{hex_pair, is_numeric_oid};
use crate::rule::Purpose;
use crate::{AttributeType, Rule, Schema};

impl Filter {
    pub fn present(schema: &Schema, attr: &[u8]) -> Filter {
        typed(schema, attr, |_| Some(Test::Present))
    }

    pub fn equal(schema: &Schema, attr: &[u8], value: &[u8]) -> Filter {
        typed(schema, attr, |kind| equality_test(schema, kind, value))
    }

    pub fn at_least(schema: &Schema, attr: &[u8], value: &[u8]) -> Filter {
        typed(schema, attr, |kind| {
            let rule = kind.ordering?;
            Some(Test::AtLeast { rule, value: asserted(schema, rule, value)? })
        })
    }

    pub fn at_most(schema: &Schema, attr: &[u8], value: &[u8]) -> Filter {
        typed(schema, attr, |kind| {
            let rule = kind.ordering?;
            Some(Test::AtMost { rule, value: asserted(schema, rule, value)? })
        })
    }

    /// Plain equality for anything but text.
    pub fn approximate(schema: &Schema, attr: &[u8], value: &[u8]) -> Filter {
        typed(schema, attr, |kind| match equality_test(schema, kind, value)? {
            Test::Equal { rule, value } if matches!(rule.form(), Form::Folded | Form::Exact) => {
                Some(Test::Approximate { rule, value })
            }
            test => Some(test),
        })
    }

    pub fn substrings(
        schema: &Schema,
        attr: &[u8],
        initial: Option<&[u8]>,
        any: &[&[u8]],
        last: Option<&[u8]>,
    ) -> Filter {
        typed(schema, attr, |kind| {
            let rule = kind.substrings?;
            Some(Test::Substrings { rule, pattern: Pattern::new(schema, rule, initial, any, last)? })
        })
    }

    pub fn extensible(
        schema: &Schema,
        rule: Option<&[u8]>,
        attr: Option<&[u8]>,
        value: &[u8],
        dn_attributes: bool,
    ) -> Filter {
        let item = || {
            let attribute = attr.map(|attr| schema.description(attr)).transpose().ok()?;
            let kind = attribute.as_ref().map(|attribute| &*attribute.kind);
            let rule = match rule {
                Some(name) => Rule::named(name)?,
                None => kind?.equality?,
            };
            let test = match kind {
                Some(kind) if kind.equality == Some(rule) => equality_test(schema, kind, value)?,
                Some(kind) if !rule.applies_to(kind) => return None,
                None if rule == Rule::InChain => return None,
                _ => rule_test(schema, rule, value)?,
            };
            Some(Item { attribute, test, dn_attributes })
        };
        item().map_or(Filter::Undefined, Filter::Item)
    }
}

#[inline]
fn typed(schema: &Schema, attr: &[u8], test: impl FnOnce(&AttributeType) -> Option<Test>) -> Filter {
    let Ok(attribute) = schema.description(attr) else { return Filter::Undefined };
    let Some(test) = test(&attribute.kind) else { return Filter::Undefined };
    Filter::Item(Item { attribute: Some(attribute), test, dn_attributes: false })
}

fn equality_test(schema: &Schema, kind: &AttributeType, value: &[u8]) -> Option<Test> {
    if !kind.is_object_class() {
        let rule = kind.equality?;
        return Some(Test::Equal { rule, value: asserted(schema, rule, value)? });
    }
    match schema.class(value) {
        // Every class implies `top`; this spares the planner a union of them all.
        Some(class) if class.name == "top" => Some(Test::Present),
        Some(class) => Some(Test::Class { family: class.family.clone() }),
        None => {
            is_numeric_oid(value).then(|| Test::Class { family: vec![String::from_utf8_lossy(value).into_owned()] })
        }
    }
}

fn rule_test(schema: &Schema, rule: Rule, value: &[u8]) -> Option<Test> {
    Some(match (rule, rule.purpose()) {
        (Rule::IntegerBitAnd, _) => Test::AllBits { mask: parse_bits(value)? },
        (Rule::IntegerBitOr, _) => Test::AnyBit { mask: parse_bits(value)? },
        (Rule::InChain, _) => Test::InChain { value: asserted(schema, rule, value)? },
        (Rule::Word | Rule::Keyword, _) => {
            let word = asserted(schema, rule, value).filter(|word| !word.is_empty())?;
            let between_gaps = [b" ", &word[..], b" "].concat();
            Test::Substrings { rule, pattern: Pattern::new(schema, rule, None, &[&between_gaps], None)? }
        }
        (_, Purpose::Ordering) => Test::Less { rule, value: asserted(schema, rule, value)? },
        (_, Purpose::Substrings) => Test::Substrings { rule, pattern: substring_assertion(schema, rule, value)? },
        _ => Test::Equal { rule, value: asserted(schema, rule, value)? },
    })
}

/// The normalized value, if it is in the rule's assertion syntax.
fn asserted(schema: &Schema, rule: Rule, value: &[u8]) -> Option<Vec<u8>> {
    let valid = match (rule, rule.form()) {
        (Rule::CaseIgnoreIa5 | Rule::CaseExactIa5, _) => value.is_ascii(),
        (_, Form::Folded | Form::Exact | Form::Lines | Form::Telephone) => !value.is_empty(),
        // RFC 4517 4.2.26: an unknown name is Undefined, while an unknown OID can still be compared.
        (_, Form::Oid) => is_numeric_oid(value) || schema.oid_of(value).is_some(),
        _ => true,
    };
    let mut form = Vec::with_capacity(value.len() + 1);
    (valid && rule.normalize(schema, value, &mut form).is_ok()).then_some(form)
}

/// RFC 4517 3.3.30: parts between asterisks, in which `\2A` and `\5C` stand for `*` and `\`.
fn substring_assertion(schema: &Schema, rule: Rule, value: &[u8]) -> Option<Pattern> {
    let parts = value.split(|&byte| byte == b'*').map(unescape).collect::<Option<Vec<_>>>()?;
    let parts: Vec<&[u8]> = parts.iter().map(Vec::as_slice).collect();
    let [initial, any @ .., last] = &parts[..] else { return None };
    Pattern::new(schema, rule, Some(initial), any, Some(last))
}

/// Replaces each backslash and two hex digits by that byte.
pub(super) fn unescape(text: &[u8]) -> Option<Vec<u8>> {
    let mut pieces = text.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next()?.to_vec();
    for piece in pieces {
        bytes.push(hex_pair(piece)?);
        bytes.extend_from_slice(&piece[2..]);
    }
    Some(bytes)
}
