//! Builds a schema from the built-in definitions and the admin's files.
//!
//! Nothing is resolved until every file is in, so their order does not matter. `file` finds the definitions in a
//! file, `definition` parses one, `merge` settles repeats, and `resolve` links what remains.

mod definition;
mod file;
mod merge;
mod resolve;

use std::sync::Arc;

use self::definition::Definition;
use crate::Schema;

const BUILT_IN: [(&str, &str); 6] = [
    ("built-in system.schema", include_str!("../../builtin/system.schema")),
    ("built-in core.schema", include_str!("../../builtin/core.schema")),
    ("built-in cosine.schema", include_str!("../../builtin/cosine.schema")),
    ("built-in inetorgperson.schema", include_str!("../../builtin/inetorgperson.schema")),
    ("built-in nis.schema", include_str!("../../builtin/nis.schema")),
    ("built-in applications.schema", include_str!("../../builtin/applications.schema")),
];
const RFC2307: (&str, &str) = ("built-in rfc2307.schema", include_str!("../../builtin/rfc2307.schema"));
const RFC2307BIS: (&str, &str) = ("built-in rfc2307bis.schema", include_str!("../../builtin/rfc2307bis.schema"));

/// A file's definition replaces the built-in one of the same name, since sites do edit the standard files. The
/// exceptions are those that the server itself depends on: they stay as built in.
#[derive(Clone, Debug)]
pub struct SchemaBuilder {
    rfc2307bis: bool,
    files: Contents,
}

#[derive(Clone, Debug, Default)]
struct Contents {
    macros: Vec<Macro>,
    definitions: Vec<Definition>,
}

/// An `objectidentifier` line: a name for an OID, or for another macro with a suffix.
#[derive(Clone, Debug)]
struct Macro {
    file: Arc<str>,
    name: String,
    value: String,
}

#[derive(Clone, Debug)]
struct Place {
    file: Arc<str>,
    line: u64,
}

impl Place {
    fn error(&self, cause: SchemaCause) -> SchemaError {
        SchemaError { file: self.file.to_string(), line: self.line, cause }
    }
}

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{file}, line {line}: {cause}")]
pub struct SchemaError {
    pub file: String,
    pub line: u64,
    pub cause: SchemaCause,
}

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum SchemaCause {
    #[error("{0}")]
    Ldif(String),
    #[error("the file defines nothing; give an OpenLDAP .schema file, or a schema .ldif from cn=config or 389")]
    Empty,
    #[error(
        "`{0}` is not a directive; start with attributetype, objectclass, objectidentifier or ldapsyntax, and indent the lines that continue one"
    )]
    UnknownDirective(String),
    #[error("`include` is not followed; list the other file in `schema.files`")]
    Include,
    #[error("found {found} where the definition needs {wanted}; correct it as in RFC 4512 section 4.1")]
    Unexpected { found: String, wanted: &'static str },
    #[error("`{0}` is not a valid name; use a letter, then up to 99 letters, digits and hyphens")]
    BadName(String),
    #[error(
        "`{0}` is neither an OID nor a macro for one; correct it, or add the file with its `objectidentifier` line"
    )]
    BadOid(String),
    #[error("{what} `{name}` is unknown; check its spelling, or add the file that defines it to `schema.files`")]
    Unknown { what: &'static str, name: String },
    #[error("`{name}` is not a matching rule for {keyword}; name one that is, such as `{example}`")]
    BadRule { name: String, keyword: &'static str, example: &'static str },
    #[error("`{0}` has neither SYNTAX nor SUP; give it one")]
    NoSyntax(String),
    #[error("`{0}` inherits from itself; correct its SUP")]
    Cycle(String),
    #[error("`{name}` is defined differently in {file}, line {line}; remove or rename one of the two")]
    Conflict { name: String, file: String, line: u64 },
}

impl SchemaBuilder {
    /// With `rfc2307bis`, `posixGroup` is auxiliary, so that one entry can be a `groupOfNames` too.
    pub fn new(rfc2307bis: bool) -> Self {
        Self { rfc2307bis, files: Contents::default() }
    }

    /// Tells the format from the content; `name` is for messages. A file with an error adds nothing.
    pub fn add_file(&mut self, name: &str, content: &[u8]) -> Result<(), SchemaError> {
        let contents = file::read(name, content)?;
        self.files.macros.extend(contents.macros);
        self.files.definitions.extend(contents.definitions);
        Ok(())
    }

    pub fn build(self) -> Result<Schema, SchemaError> {
        let mut built_in = Self::new(self.rfc2307bis);
        for (name, text) in BUILT_IN.into_iter().chain([if self.rfc2307bis { RFC2307BIS } else { RFC2307 }]) {
            built_in.add_file(name, text.as_bytes())?;
        }
        resolve::resolve(merge::merge(built_in.files, self.files, self.rfc2307bis)?)
    }
}

#[cfg(test)]
mod tests;
