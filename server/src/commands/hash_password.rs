//! `dirmesh hash-password`. The password is never an argument, where other users and the shell's history would see it.

use std::io::{self, IsTerminal, Read, Write};

use super::CommandResult;
use crate::password::{self, MAX_PASSWORD_BYTES};

pub fn run() -> CommandResult {
    let clear = if io::stdin().is_terminal() { prompt()? } else { read(io::stdin())? };
    if clear.is_empty() {
        return Err(
            "the password is empty, and LDAP allows no bind with an empty one; type or pipe in a password".into()
        );
    }
    Ok(writeln!(io::stdout(), "{}", password::hash(&clear)?)?)
}

fn prompt() -> io::Result<Vec<u8>> {
    let clear = rpassword::prompt_password("Password: ")?;
    if clear != rpassword::prompt_password("Once more: ")? {
        return Err(io::Error::other("the two passwords differ; try again"));
    }
    Ok(clear.into_bytes())
}

/// All of the input but one final line ending.
fn read(input: impl Read) -> io::Result<Vec<u8>> {
    let mut clear = Vec::new();
    // Enough to tell a password that is too long from the longest one and its CRLF.
    input.take(MAX_PASSWORD_BYTES as u64 + 3).read_to_end(&mut clear)?;
    if clear.pop_if(|byte| *byte == b'\n').is_some() {
        clear.pop_if(|byte| *byte == b'\r');
    }
    if clear.contains(&b'\n') {
        return Err(io::Error::other("the input has more than one line; pipe in the password alone"));
    }
    Ok(clear)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_line_ending_is_dropped() {
        for input in [" pw ", " pw \n", " pw \r\n"] {
            assert_eq!(read(input.as_bytes()).unwrap(), b" pw ");
        }
        assert!(read(&b"one\ntwo\n"[..]).is_err());
        assert!(read(io::repeat(b'x')).unwrap().len() > MAX_PASSWORD_BYTES);
    }
}
