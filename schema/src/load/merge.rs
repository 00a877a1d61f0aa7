//! Expands OID macros and settles repeats, leaving one definition for each name and OID.

use std::collections::HashMap;

use super::definition::{Definition, Subject, Terms};
use super::{Contents, Macro, SchemaCause, SchemaError};
use crate::Usage;
use crate::names::{excerpt, is_name, is_numeric_oid};

/// The server's own behaviour rests on these, as on every operational attribute.
const FIXED: [&str; 13] = [
    "objectClass",
    "aliasedObjectName",
    "distinguishedName",
    "member",
    "uniqueMember",
    "userPassword",
    "name",
    "top",
    "alias",
    "referral",
    "extensibleObject",
    "subschema",
    "glue",
];

/// Macros that slapd defines itself.
const SLAPD_MACROS: [(&str, &str); 8] = [
    ("OMsyn", "1.3.6.1.4.1.1466.115.121.1"),
    ("OMsBoolean", "OMsyn:7"),
    ("OMsDN", "OMsyn:12"),
    ("OMsDirectoryString", "OMsyn:15"),
    ("OMsIA5String", "OMsyn:26"),
    ("OMsInteger", "OMsyn:27"),
    ("OMsOID", "OMsyn:38"),
    ("OMsOctetString", "OMsyn:40"),
];

/// Ends a macro that is defined by way of itself.
const MAX_MACRO_DEPTH: usize = 32;

/// The result is sorted by subject, then by name.
pub(super) fn merge(built_in: Contents, files: Contents, rfc2307bis: bool) -> Result<Vec<Definition>, SchemaError> {
    let mut merged = expand_macros(built_in)?;
    let built_in_count = merged.len();
    let mut positions = HashMap::new();
    for (at, definition) in merged.iter().enumerate() {
        positions.extend(name_keys(definition).map(|key| (key, at)));
    }
    // What the files first said about each position, to compare with what they say later.
    let mut stated: HashMap<usize, Definition> = HashMap::new();
    for definition in expand_macros(files)? {
        let at = name_keys(&definition).find_map(|key| positions.get(&key).copied()).unwrap_or(merged.len());
        if at < built_in_count && is_fixed(&merged[at], rfc2307bis) {
            add_aliases(&mut merged[at], definition);
            continue;
        }
        match stated.get(&at) {
            Some(earlier) if meaning(earlier) == meaning(&definition) => continue,
            Some(earlier) => return Err(conflict(&definition, definition.name(), earlier)),
            None => {}
        }
        positions.extend(name_keys(&definition).map(|key| (key, at)));
        stated.insert(at, definition.clone());
        match merged.get_mut(at) {
            Some(built_in) => *built_in = replacement(built_in, definition),
            None => merged.push(definition),
        }
    }
    check_unique(&merged, &stated)?;
    merged.sort_by_cached_key(|definition| (definition.subject, definition.name().to_ascii_lowercase()));
    Ok(merged)
}

fn name_keys(definition: &Definition) -> impl Iterator<Item = (Subject, String)> {
    let names = definition.labels().take(definition.names.len().max(1));
    names.map(|name| (definition.subject, name.to_ascii_lowercase()))
}

fn is_fixed(built_in: &Definition, rfc2307bis: bool) -> bool {
    built_in.terms.usage != Usage::UserApplications
        || FIXED.contains(&built_in.name())
        // Whoever sets the switch and also lists a stock nis.schema means the switch.
        || (rfc2307bis && built_in.name() == "posixGroup")
}

/// The file's other names still have to resolve: 389 refers to `pwdHistory` as `passwordHistory`.
fn add_aliases(built_in: &mut Definition, repeat: Definition) {
    for name in repeat.names {
        if !built_in.names.iter().any(|old| old.eq_ignore_ascii_case(&name)) {
            built_in.names.push(name);
            built_in.names[1..].sort_unstable();
        }
    }
}

fn meaning(definition: &Definition) -> (&str, &[String], Terms) {
    let mut terms = definition.terms.clone();
    let lists = terms.superiors.iter_mut().chain(&mut terms.must).chain(&mut terms.may);
    lists.chain(terms.rules.iter_mut().flatten()).for_each(|name| name.make_ascii_lowercase());
    (&definition.oid, &definition.names, terms)
}

/// Keeps the built-in names, under which values are stored, and the rules that the file leaves out: RFC 2307 gives
/// `uidNumber` no ordering, but clients need it.
fn replacement(built_in: &Definition, mut new: Definition) -> Definition {
    new.names.retain(|name| !built_in.names.iter().any(|old| old.eq_ignore_ascii_case(name)));
    new.names.splice(..0, built_in.names.iter().cloned());
    let (old, terms) = (&built_in.terms, &mut new.terms);
    let same_equality = terms.rules[0]
        .as_ref()
        .is_none_or(|rule| old.rules[0].as_ref().is_some_and(|old| old.eq_ignore_ascii_case(rule)));
    if terms.syntax == old.syntax && same_equality {
        for (rule, old) in terms.rules.iter_mut().zip(&old.rules) {
            *rule = rule.take().or_else(|| old.clone());
        }
    }
    new
}

fn check_unique(definitions: &[Definition], from_files: &HashMap<usize, Definition>) -> Result<(), SchemaError> {
    let mut owners = HashMap::new();
    for (at, definition) in definitions.iter().enumerate() {
        for label in definition.labels() {
            let first = *owners.entry((definition.subject, label.to_ascii_lowercase())).or_insert(at);
            if first != at {
                // Blame one that the admin can edit.
                let (blamed, other) = if from_files.contains_key(&at) { (at, first) } else { (first, at) };
                return Err(conflict(&definitions[blamed], label, &definitions[other]));
            }
        }
    }
    Ok(())
}

fn conflict(definition: &Definition, name: &str, other: &Definition) -> SchemaError {
    let (file, line) = (other.place.file.to_string(), other.place.line);
    definition.place.error(SchemaCause::Conflict { name: name.into(), file, line })
}

fn expand_macros(contents: Contents) -> Result<Vec<Definition>, SchemaError> {
    let Contents { macros, mut definitions } = contents;
    for definition in &mut definitions {
        let place = &definition.place;
        let bad = |text: &str| place.error(SchemaCause::BadOid(excerpt(text.as_bytes())));
        let oid = &mut definition.oid;
        // 389 lets `name-oid` stand where no OID has been assigned.
        if !(is_name(oid.as_bytes()) && oid.to_ascii_lowercase().ends_with("-oid")) {
            *oid = expand(&macros, &place.file, oid, 0).ok_or_else(|| bad(oid))?;
        }
        if let Some(syntax) = &mut definition.terms.syntax {
            *syntax = expand(&macros, &place.file, syntax, 0).ok_or_else(|| bad(syntax))?;
        }
    }
    Ok(definitions)
}

/// A file's own macros come first, since unrelated files may pick the same name.
fn expand(macros: &[Macro], file: &str, text: &str, depth: usize) -> Option<String> {
    if is_numeric_oid(text.as_bytes()) {
        return Some(text.to_owned());
    }
    if depth > MAX_MACRO_DEPTH {
        return None;
    }
    let name = text.split(':').next()?;
    let candidates = macros.iter().filter(|candidate| candidate.name.eq_ignore_ascii_case(name));
    let (file, value) = match candidates.min_by_key(|candidate| (&*candidate.file != file, &candidate.file)) {
        Some(found) => (&*found.file, found.value.as_str()),
        None => (file, SLAPD_MACROS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?.1),
    };
    let oid = expand(macros, file, value, depth + 1)? + &text[name.len()..].replace(':', ".");
    is_numeric_oid(oid.as_bytes()).then_some(oid)
}
