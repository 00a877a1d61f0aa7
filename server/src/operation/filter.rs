//! From a filter on the wire to one that the schema has resolved.

use schema::{Filter, Schema};

use crate::protocol::{self, AttributeValueAssertion, SubstringChoice};

/// The decoder has bounded the depth.
pub(super) fn resolve(schema: &Schema, filter: &protocol::Filter) -> Filter {
    use protocol::Filter as Wire;
    let item = |build: fn(&Schema, &[u8], &[u8]) -> Filter, assertion: &AttributeValueAssertion| {
        build(schema, assertion.attribute_desc.as_bytes(), &assertion.assertion_value)
    };
    match filter {
        Wire::And(parts) => Filter::And(parts.to_vec().into_iter().map(|part| resolve(schema, part)).collect()),
        Wire::Or(parts) => Filter::any(parts.to_vec().into_iter().map(|part| resolve(schema, part)).collect()),
        Wire::Not(inner) => Filter::Not(Box::new(resolve(schema, inner))),
        Wire::EqualityMatch(assertion) => item(Filter::equal, assertion),
        Wire::GreaterOrEqual(assertion) => item(Filter::at_least, assertion),
        Wire::LessOrEqual(assertion) => item(Filter::at_most, assertion),
        Wire::ApproxMatch(assertion) => item(Filter::approximate, assertion),
        Wire::Present(attribute) => Filter::present(schema, attribute.as_bytes()),
        Wire::Substrings(pattern) => {
            let (mut initial, mut any, mut last) = (None, Vec::new(), None);
            for piece in &pattern.substrings {
                match piece {
                    SubstringChoice::Initial(text) => initial = Some(&text[..]),
                    SubstringChoice::Any(text) => any.push(&text[..]),
                    SubstringChoice::Final(text) => last = Some(&text[..]),
                    _ => return Filter::Undefined,
                }
            }
            Filter::substrings(schema, pattern.r#type.as_bytes(), initial, &any, last)
        }
        Wire::ExtensibleMatch(assertion) => Filter::extensible(
            schema,
            assertion.matching_rule.as_ref().map(|rule| rule.as_bytes()),
            assertion.r#type.as_ref().map(|attribute| attribute.as_bytes()),
            &assertion.match_value,
            assertion.dn_attributes,
        ),
        _ => Filter::Undefined,
    }
}
