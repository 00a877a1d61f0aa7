//! Puts text that users chose, and the writes that they made, into lines that are safe to print and to paste.

use storage::upkeep::{Act, Write};

use crate::clock::Timestamp;

/// Control characters, and those that reorder or break a line, could forge output.
pub fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, needs_it: impl Fn(char) -> bool, lead: &str) -> String {
    let escape = |letter: char| match needs_it(letter) {
        true => letter.to_string().bytes().map(|byte| format!("{lead}{byte:02x}")).collect(),
        false => letter.to_string(),
    };
    text.chars().map(escape).collect()
}

/// It escapes as RFC 4514 does, so a DN stays the same DN.
pub fn printable(text: &str) -> String {
    escaped(text, is_unsafe, "\\")
}

/// One word for a shell.
pub fn quoted(text: &str) -> String {
    if text.chars().any(is_unsafe) {
        format!("$'{}'", escaped(text, |letter| is_unsafe(letter) || "'\\".contains(letter), "\\x"))
    } else if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-=".contains(&byte)) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// RFC 3339, in UTC.
pub fn time(unix_seconds: i64) -> String {
    format!("{:.0}", Timestamp(u64::try_from(unix_seconds).unwrap_or(0).saturating_mul(1_000_000)))
}

pub fn verb(act: Act) -> &'static str {
    match act {
        Act::Added => "added",
        Act::Renamed => "renamed",
        Act::Moved => "moved",
        Act::Modified => "modified",
        Act::Deleted => "deleted",
        Act::Undeleted => "undeleted",
    }
}

/// Such as "deleted on server 2 at 2027-01-15T08:00:00Z by cn=admin".
pub fn describe_write(write: &Write) -> String {
    let mut words =
        write.server().map_or("imported".into(), |server| format!("{} on server {}", verb(write.act), server.0));
    if let Some(author) = write.author.as_ref().filter(|_| write.server().is_some()) {
        words += &format!(" at {}", time(author.unix_seconds));
        if !author.dn.is_empty() {
            words += &format!(" by {}", printable(&String::from_utf8_lossy(&author.dn)));
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_neither_steer_the_terminal_nor_escape_its_quotes() {
        assert_eq!(printable("cn=é\x1b[2J\n\u{202e}"), r"cn=é\1b[2J\0a\e2\80\ae");
        assert_eq!(quoted("a/b.toml"), "a/b.toml");
        assert_eq!(quoted("it's $HOME"), r"'it'\''s $HOME'");
        assert_eq!(quoted("a\n'b"), r"$'a\x0a\x27b'");
    }

    #[test]
    fn any_time_that_a_peer_sends_can_be_printed() {
        assert_eq!(time(1_800_000_000), "2027-01-15T08:00:00Z");
        assert!([i64::MIN, -1, i64::MAX].into_iter().all(|seconds| time(seconds).len() == 20));
    }
}
