//! slapd.conf, split into directives and words as slapd splits it.

use std::path::{Path, PathBuf};

use super::super::notes::{Notes, Origin, Result};
use super::{Directive, Slapd, read_text};

const MAX_INCLUDE_DEPTH: usize = 32;
const BUILT_IN: [&str; 4] = ["core.schema", "cosine.schema", "inetorgperson.schema", "nis.schema"];
/// These are parsed from their text, in which a lone quote does no harm.
const DEFINITIONS: [&str; 4] = ["attributetype", "objectclass", "ldapsyntax", "ditcontentrule"];

pub fn read(slapd: &mut Slapd, path: &Path, text: &str, notes: &Notes) -> Result<()> {
    Reader { slapd, notes, database: None, open: Vec::new() }.file(path, text)
}

struct Reader<'a> {
    slapd: &'a mut Slapd,
    notes: &'a Notes,
    database: Option<usize>,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
}

impl Reader<'_> {
    fn file(&mut self, path: &Path, text: &str) -> Result<()> {
        self.open.push(path.into());
        for line in joined_lines(text) {
            if let Some(number) = line.swallowed.filter(|_| path.extension().is_none_or(|it| it != "schema")) {
                self.notes.unneeded(&Origin::new(path, number), "slapd takes this line as part of the comment above");
            }
            if !line.text.trim_start().starts_with('#') && !line.text.trim().is_empty() {
                self.directive(Origin::new(path, line.number), line.text.trim_start())?;
            }
        }
        self.open.pop();
        Ok(())
    }

    fn directive(&mut self, origin: Origin, line: &str) -> Result<()> {
        let (keyword, text) = line.split_at(line.find([' ', '\t', '(']).unwrap_or(line.len()));
        let (words, is_closed) = words(text);
        let directive = Directive::new(origin, &keyword.replace('"', ""), text, words);
        let refuse = |text| Err(directive.origin.fault(text));
        match directive.name.as_str() {
            name if DEFINITIONS.contains(&name) => self.slapd.push(None, directive),
            _ if !is_closed => return refuse("a quote is not closed; close it"),
            _ if line.contains('\u{fffd}') => return refuse("this is not UTF-8; save the file in that encoding"),
            name if ["by", "to"].contains(&name) || !name.chars().all(|c| c.is_ascii_alphanumeric()) => {
                return refuse("this is not a directive; indent it, with no blank line above, if it continues one");
            }
            "include" => self.include(&directive)?,
            "database" => self.database = self.slapd.open_database(directive),
            "backend" => self.database = None,
            _ => self.slapd.push(self.database, directive),
        }
        Ok(())
    }

    fn include(&mut self, directive: &Directive) -> Result<()> {
        let (origin, mut path) = (&directive.origin, self.slapd.locate(directive.value()));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_schema = name.ends_with(".schema");
        if is_schema && !path.exists() {
            // The config may have been copied from another host, with its schema files.
            let copies = [format!("schema/{name}"), name.clone()].map(|copy| self.slapd.folder.join(copy));
            path = copies.into_iter().find(|copy| copy.exists()).unwrap_or(path);
        }
        if self.open.contains(&path) || self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(origin.fault("this file includes itself; remove the line"));
        }
        match read_text(&path) {
            Ok(text) => return self.file(&path, &text),
            Err(_) if BUILT_IN.contains(&name.as_str()) => {
                self.notes.unneeded(origin, format_args!("{name} cannot be read, and is built in"));
            }
            Err(error) if is_schema => self.notes.lost(
                origin,
                format_args!("cannot read {} ({error}); put it beside the config, and convert again", path.display()),
            ),
            // It may hold the rules that refuse something.
            Err(error) => {
                let path = path.display();
                return Err(origin.fault(format_args!("cannot read {path} ({error}); correct the path or its mode")));
            }
        }
        Ok(())
    }
}

struct Line {
    number: u64,
    text: String,
    /// The first line that looks like a setting, but continues this comment.
    swallowed: Option<u64>,
}

/// Lines are joined before comments are dropped, so an indented line continues a comment too.
fn joined_lines(text: &str) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let is_include = |last: &Line| last.text.get(..7).is_some_and(|word| word.eq_ignore_ascii_case("include"));
        let is_escaped = |last: &Line| last.text.ends_with('\\') && !last.text.ends_with("\\\\");
        match lines.last_mut().filter(|last| !is_include(last)) {
            Some(last) if is_escaped(last) => {
                last.text.pop();
                last.text.push_str(line);
            }
            Some(last) if !last.text.is_empty() && line.starts_with([' ', '\t']) => {
                if last.text.starts_with('#') && line.trim_start().starts_with(|c| c != '#') {
                    last.swallowed.get_or_insert(number);
                }
                last.text.extend([" ", &line[1..]]);
            }
            _ => lines.push(Line { number, text: line.into(), swallowed: None }),
        }
    }
    lines
}

/// Also tells whether every quote is closed.
fn words(text: &str) -> (Vec<String>, bool) {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), None::<String>, false);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            ' ' | '\t' if !is_quoted => words.extend(word.take()),
            '"' => {
                is_quoted = !is_quoted;
                word.get_or_insert_default();
            }
            '\\' => word.get_or_insert_default().push(letters.next().unwrap_or('\\')),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    (words, !is_quoted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_join_and_a_backslash_escapes_inside_them_too() {
        let (words, is_closed) = words(r#" dn="o=a\\, b" "" x\ y "p\"q""#);
        assert_eq!(words, [r"dn=o=a\, b", "", "x y", "p\"q"]);
        assert!(is_closed);
    }

    #[test]
    fn a_comment_takes_the_indented_lines_below_it() {
        let lines = joined_lines("access to *\r\n\tby a\\\r\nb\r\n# by c\r\n  by d\r\ninclude x\r\n y");
        let found: Vec<_> = lines.iter().map(|line| (line.number, line.text.as_str(), line.swallowed)).collect();
        let comment = (4, "# by c  by d", Some(5));
        assert_eq!(found, [(1, "access to * by ab", None), comment, (6, "include x", None), (7, " y", None)]);
    }
}
