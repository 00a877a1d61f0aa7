//! Finds the definitions in an OpenLDAP `.schema` file, or in LDIF from cn=config or 389 Directory Server.

use std::sync::Arc;

use super::definition::{Definition, Subject};
use super::{Contents, Macro, Place, SchemaCause, SchemaError};
use crate::ldif;
use crate::names::excerpt;

pub(super) fn read(name: &str, content: &[u8]) -> Result<Contents, SchemaError> {
    let file: Arc<str> = name.into();
    // Old files have Latin-1 in comments and remarks, where a wrong character does no harm.
    let text = String::from_utf8_lossy(content);
    let text = text.trim_start_matches('\u{feff}');
    let first = text.lines().find(|line| line.starts_with(|c: char| c.is_ascii_alphabetic()));
    let is_ldif = first.and_then(|line| line.split_whitespace().next()).is_some_and(|word| word.contains(':'));
    let mut contents = Contents::default();
    if is_ldif {
        contents.read_ldif(&file, text)?;
    } else {
        for (line, directive) in directives(text) {
            contents.read_directive(Place { file: file.clone(), line }, &directive)?;
        }
    }
    // 389 ships an LDIF file with no definitions, for the admin's own.
    if contents.definitions.is_empty() && contents.macros.is_empty() && !text.to_ascii_lowercase().contains("cn=schema")
    {
        return Err(Place { file, line: 1 }.error(SchemaCause::Empty));
    }
    Ok(contents)
}

/// Joins each directive with its indented lines. Line breaks are kept, so that an error can name its own line.
fn directives(text: &str) -> Vec<(u64, String)> {
    let mut directives: Vec<(u64, String)> = Vec::new();
    let mut in_comment = false;
    for (number, line) in (1..).zip(text.lines()) {
        let indented = line.starts_with([' ', '\t', ')']);
        let open = directives.last().is_some_and(|(_, text)| text.matches('(').count() > text.matches(')').count());
        // As in slapd, an indented line continues a comment, unless that would cut a definition short.
        in_comment = line.starts_with('#') || (in_comment && indented && !open);
        let line = if in_comment || line.trim_start().starts_with('#') { "" } else { line.trim() };
        match directives.last_mut() {
            Some((_, text)) if indented || line.is_empty() => text.extend(["\n", line]),
            _ if line.is_empty() => {}
            _ => directives.push((number, line.to_owned())),
        }
    }
    directives
}

impl Contents {
    fn read_directive(&mut self, place: Place, text: &str) -> Result<(), SchemaError> {
        let (keyword, rest) = text.split_at(text.find(|c: char| c.is_whitespace() || c == '(').unwrap_or(text.len()));
        let subject = match keyword.to_ascii_lowercase().as_str() {
            "objectidentifier" => return self.add_macro(place, rest),
            "objectclass" | "objectclasses" => Subject::Class,
            "ldapsyntax" => Subject::Syntax,
            // Content rules only narrow what the classes allow, so all data that obeys them is valid without them.
            "ditcontentrule" => return Ok(()),
            "include" => return Err(place.error(SchemaCause::Include)),
            "attributeoptions" => return Err(place.error(SchemaCause::UnknownDirective(keyword.into()))),
            // slapd takes any word that starts this way, and a file that it ships has `attributeype`.
            other if other.starts_with("attribute") => Subject::Attribute,
            _ => return Err(place.error(SchemaCause::UnknownDirective(excerpt(keyword.as_bytes())))),
        };
        self.definitions.push(Definition::parse(subject, place, rest)?);
        Ok(())
    }

    fn read_ldif(&mut self, file: &Arc<str>, text: &str) -> Result<(), SchemaError> {
        let place = |line| Place { file: file.clone(), line };
        for entry in ldif::Reader::new(without_change_lines(text).as_bytes()) {
            let entry = entry.map_err(|error| place(error.line).error(SchemaCause::Ldif(error.cause.to_string())))?;
            for value in entry.values() {
                let text = String::from_utf8_lossy(value.bytes);
                let text = without_position(&text);
                let name = value.description.to_ascii_lowercase();
                let subject = match &name[..] {
                    b"olcattributetypes" | b"attributetypes" => Subject::Attribute,
                    b"olcobjectclasses" | b"objectclasses" => Subject::Class,
                    b"olcldapsyntaxes" | b"ldapsyntaxes" => Subject::Syntax,
                    b"olcobjectidentifier" => {
                        self.add_macro(place(value.line), text)?;
                        continue;
                    }
                    _ => continue,
                };
                let mut definition = Definition::parse(subject, place(value.line), text)?;
                definition.rules_from_syntax = name == b"attributetypes";
                self.definitions.push(definition);
            }
        }
        Ok(())
    }

    fn add_macro(&mut self, place: Place, text: &str) -> Result<(), SchemaError> {
        let [name, value] = text.split_whitespace().take_while(|word| !word.starts_with('#')).collect::<Vec<_>>()[..]
        else {
            let found = format!("`{}`", excerpt(text.trim().as_bytes()));
            return Err(place.error(SchemaCause::Unexpected { found, wanted: "a name and an OID" }));
        };
        self.macros.push(Macro { file: place.file, name: name.into(), value: value.into() });
        Ok(())
    }
}

/// Schemas are often handed out as a modify that adds them. Commenting out its own lines leaves a plain entry.
fn without_change_lines(text: &str) -> String {
    let commented = |line: &str| {
        let lower = line.trim_end().to_ascii_lowercase();
        let is_change = lower == "-" || lower.starts_with("add:") || lower.replace(' ', "") == "changetype:modify";
        format!("{}{line}\n", if is_change { "#" } else { "" })
    };
    text.lines().map(commented).collect()
}

/// cn=config numbers its values: `{3}( 1.2 ...`.
fn without_position(text: &str) -> &str {
    text.strip_prefix('{').and_then(|rest| rest.split_once('}')).map_or(text, |(_, rest)| rest)
}
