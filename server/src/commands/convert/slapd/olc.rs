//! cn=config, as a slapd.d folder or as one LDIF file.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use schema::ldif;

use super::super::notes::{Origin, Result};
use super::{Directive, Slapd, read_text, unreadable};

/// Their whole value is one word, with no quoting.
const UNSPLIT: [&str; 6] = ["rootpw", "suffix", "rootdn", "ppolicydefault", "uniquebase", "accesslogdb"];
const MAX_DEPTH: usize = 8;

pub fn read_folder(slapd: &mut Slapd, path: &Path) -> Result<()> {
    Reader { slapd, databases: Vec::new() }.folder(path, 0)
}

pub fn read_file(slapd: &mut Slapd, path: &Path, text: &str) -> Result<()> {
    Reader { slapd, databases: Vec::new() }.file(path, text, "", 0)
}

struct Reader<'a> {
    slapd: &'a mut Slapd,
    /// The RDN of each, and its place.
    databases: Vec<(String, Option<usize>)>,
}

impl Reader<'_> {
    /// An entry is a file named by its RDN, and its children are in the folder of that name.
    fn folder(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let listed = fs::read_dir(folder).and_then(|items| items.map(|item| Ok(item?.path())).collect());
        let listed: io::Result<Vec<PathBuf>> = listed;
        let mut files = listed.map_err(|error| unreadable(folder, &error))?;
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        files.retain(|path| name(path).contains('=') && name(path).ends_with(".ldif") && !name(path).starts_with('.'));
        files.sort_by_key(|path| (name(path).split_once('=').and_then(|(_, value)| position(value).0), name(path)));
        for file in files {
            let text = read_text(&file).map_err(|error| unreadable(&file, &error))?;
            self.file(&file, &text, &name(folder), depth)?;
            if file.with_extension("").is_dir() && depth < MAX_DEPTH {
                self.folder(&file.with_extension(""), depth + 1)?;
            }
        }
        Ok(())
    }

    /// `above` is the RDN of the parent of an entry that gives only its own.
    fn file(&mut self, path: &Path, text: &str, above: &str, depth: usize) -> Result<()> {
        let mut entries = String::new();
        for (number, line) in (1..).zip(text.lines()) {
            // What slapadd takes, in the files that a new server is made from.
            if let Some(url) = line.strip_prefix("include:").filter(|_| depth < MAX_DEPTH) {
                let file = self.slapd.locate(url.trim().trim_start_matches("file://").trim_start_matches("file:"));
                let cause = |error| format!("cannot read {} ({error}); correct the path", file.display());
                let text = read_text(&file).map_err(|error| Origin::new(path, number).fault(cause(error)))?;
                self.file(&file, &text, "", depth + 1)?;
                entries.push('#');
            }
            entries.extend([line, "\n"]);
        }
        for entry in ldif::Reader::new(entries.as_bytes()) {
            self.entry(path, &entry.map_err(|error| Origin::new(path, error.line).fault(error.cause))?, above)?;
        }
        Ok(())
    }

    fn entry(&mut self, path: &Path, entry: &ldif::Entry, above: &str) -> Result<()> {
        let dn = String::from_utf8_lossy(&entry.dn).to_ascii_lowercase().replace(' ', "");
        let rdns: Vec<_> = dn.split(',').chain([above]).collect();
        let (rdn, origin) = (rdns[0], Origin::new(path, entry.line));
        let database = if let Some(kind) = rdn.strip_prefix("olcdatabase=").filter(|_| !is_in_overlay(&rdns)) {
            let kind = position(kind).1;
            let place = self.slapd.open_database(Directive::new(origin, "olcDatabase", kind, vec![kind.into()]));
            self.databases.push((rdn.into(), place));
            place
        } else if rdn.starts_with("olcoverlay=") && !is_in_overlay(&rdns) {
            let parent = self.databases.iter().rfind(|(rdn, _)| rdn == rdns[1]).or(self.databases.last());
            parent.ok_or_else(|| origin.fault("this overlay has no database above it; export all of cn=config"))?.1
        } else if is_in_overlay(&rdns) {
            // Such as the servers of a chain. The overlay itself is listed.
            return Ok(());
        } else {
            None
        };
        let mut directives = Vec::new();
        for value in entry.values() {
            let keyword = String::from_utf8_lossy(value.description).into_owned();
            let lower = keyword.to_ascii_lowercase();
            let text = String::from_utf8_lossy(value.bytes);
            let (place, rest) = if lower == "olcrootpw" { (None, &*text) } else { position(&text) };
            // There, the values with no number are slapd's own schema.
            let is_built_in = rdn == "cn=schema" && place.is_none();
            if !lower.starts_with("olc") || ["olcdatabase", "olcbackend"].contains(&&*lower) || is_built_in {
                continue;
            }
            let mut directive = Directive::new(Origin::new(path, value.line), &keyword, rest, words(rest));
            if directive.name == "rootpw" && text.contains('\u{fffd}') {
                return Err(directive.origin.fault("this password is not UTF-8; put a hash from slappasswd here"));
            }
            if UNSPLIT.contains(&directive.name.as_str()) && (directive.name == "rootpw" || !rest.starts_with('"')) {
                directive.words = vec![rest.into()];
            }
            let seen = directives.iter().filter(|(_, other): &&(_, Directive)| other.name == directive.name).count();
            directives.push((place.unwrap_or(seen as i64), directive));
        }
        directives.sort_by_key(|(place, _)| *place);
        directives.into_iter().for_each(|(_, directive)| self.slapd.push(database, directive));
        Ok(())
    }
}

fn is_in_overlay(rdns: &[&str]) -> bool {
    rdns.iter().skip(1).any(|rdn| rdn.starts_with("olcoverlay="))
}

/// Splits `{3}text`.
fn position(text: &str) -> (Option<i64>, &str) {
    let split = text.strip_prefix('{').and_then(|rest| rest.split_once('}'));
    split.and_then(|(number, rest)| Some((Some(number.parse().ok()?), rest))).unwrap_or((None, text))
}

/// Here a backslash is a plain character, and only a quote that a space follows closes a word.
fn words(mut text: &str) -> Vec<String> {
    let mut words = Vec::new();
    loop {
        text = text.trim_ascii_start();
        let Some(at) = text.find(|c: char| c == '"' || c.is_ascii_whitespace()) else {
            words.extend(Some(text.to_owned()).filter(|word| !word.is_empty()));
            return words;
        };
        let (head, rest) = text.split_at(at);
        let Some(quoted) = rest.strip_prefix('"') else {
            words.push(head.into());
            text = rest;
            continue;
        };
        let closes = |at: &usize| quoted[at + 1..].chars().next().is_none_or(|next| next.is_ascii_whitespace());
        let end = quoted.match_indices('"').map(|(at, _)| at).find(closes).unwrap_or(quoted.len());
        words.push([head, &quoted[..end]].concat());
        text = quoted.get(end + 1..).unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backslash_stays_and_quotes_go() {
        let found = words(r#"to  dn.base="" by dn="o=a\, b" "x y" z="open"#);
        assert_eq!(found, ["to", "dn.base=", "by", r"dn=o=a\, b", "x y", "z=open"]);
    }

    #[test]
    fn values_are_ordered_by_their_numbers() {
        let text = "dn: olcDatabase={1}mdb,cn=config\nolcAccess: {10}c\nolcAccess:: ezJ9Yg==\nolcAccess: {0}\n a\n";
        let mut slapd = Slapd::default();
        read_file(&mut slapd, Path::new("x"), text).unwrap();
        assert_eq!(slapd.databases[0].all("access").map(Directive::value).collect::<String>(), "abc");
    }
}
