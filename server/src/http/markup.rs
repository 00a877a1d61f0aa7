//! Text on its way into HTML.

use std::fmt::{self, Write};

/// Shows as text in an element or a quoted attribute, whatever it holds. Every string on the page that is not a
/// literal goes through this.
pub(super) struct Text<'a>(pub(super) &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            _ => f.write_char(character),
        })
    }
}
