//! One key of a sort, and the bytes that order as its values do.

use schema::{Description, Rule, Schema};

use crate::protocol::ResultCode;
use crate::protocol::controls::SortKey;

pub(super) struct Key {
    pub attribute: Description,
    pub rule: Rule,
    reverse: bool,
}

impl Key {
    pub fn new(schema: &Schema, key: &SortKey) -> Result<Self, ResultCode> {
        let attribute = schema.description(key.attribute.as_bytes()).map_err(|_| ResultCode::NO_SUCH_ATTRIBUTE)?;
        let rule = match &key.ordering_rule {
            Some(name) => {
                Rule::named(name.as_bytes()).filter(|rule| rule.is_ordering() && rule.applies_to(&attribute.kind))
            }
            None => attribute.kind.sort_rule(),
        };
        Ok(Self { rule: rule.ok_or(ResultCode::INAPPROPRIATE_MATCHING)?, attribute, reverse: key.reverse })
    }

    /// No encoding starts with another, so keys can follow each other, and inverting the bits reverses the order.
    /// A missing value is greater than any other.
    pub fn encode(&self, form: Option<&[u8]>, out: &mut Vec<u8>) {
        let start = out.len();
        out.push(form.is_none().into());
        if let Some(form) = form {
            for piece in form.split_inclusive(|&byte| byte == 0) {
                out.extend_from_slice(piece);
                out.extend(piece.ends_with(&[0]).then_some(1));
            }
            out.extend_from_slice(&[0, 0]);
        }
        if self.reverse {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}
