//! The original's schema as one file, less the definitions that dirmesh cannot take.

use schema::{Schema, SchemaBuilder};

use super::notes::{Fault, Notes, Origin, Result};
use super::slapd::{self, Slapd};

pub const FILE: &str = "slapd.schema";
const HEADER: &str = "# The schema of the OpenLDAP server that this node was converted from.\n";

/// What a policy entry may hold, with the last arc of each OID. The ppolicy overlay defines these without a file.
const POLICY_NUMBERS: &str = "2:MinAge 3:MaxAge 4:InHistory 5:CheckQuality 6:MinLength 7:ExpireWarning \
    8:GraceAuthNLimit 10:LockoutDuration 11:MaxFailure 12:FailureCountInterval 24:MinDelay 25:MaxDelay 26:MaxIdle \
    30:GraceExpiry 31:MaxLength 32:MaxRecordedFailure";
const POLICY_SWITCHES: &str = "9:Lockout 13:MustChange 14:AllowUserChange 15:SafeModify";

pub struct Definitions {
    pub schema: Schema,
    /// Absent if the built-in schema is all.
    pub text: Option<String>,
}

pub fn convert(slapd: &Slapd, notes: &Notes) -> Result<Definitions> {
    // One to a line, so that a fault's line tells whose it is.
    let mut lines: Vec<(&Origin, String)> = Vec::new();
    for keyword in ["objectidentifier", "ldapsyntax", "attributetype", "objectclass"] {
        let line = |text: &str| format!("{keyword} {}\n", text.split_whitespace().collect::<Vec<_>>().join(" "));
        lines.extend(slapd::named(&slapd.global, keyword).map(|it| (&it.origin, line(&it.text))));
    }
    let mut all = slapd.databases.iter().flat_map(|database| &database.directives).chain(&slapd.global);
    if let Some(overlay) = all.find(|it| it.name == "overlay" && it.is("ppolicy"))
        && !lines.iter().any(|(_, line)| line.contains("'pwdPolicy'"))
    {
        lines.extend(policy_schema().into_iter().map(|line| (&overlay.origin, line)));
    }
    while !lines.is_empty() {
        let text: String = [HEADER].into_iter().chain(lines.iter().map(|(_, line)| line.as_str())).collect();
        let mut builder = SchemaBuilder::new(false);
        let error = match builder.add_file(FILE, text.as_bytes()).and_then(|()| builder.build()) {
            Ok(schema) => return Ok(Definitions { schema, text: Some(text) }),
            Err(error) => error,
        };
        let at = (error.line as usize).checked_sub(2).filter(|&at| error.file == FILE && at < lines.len());
        let at = at.ok_or_else(|| Fault(format!("the schema does not fit the built-in one: {error}")))?;
        notes.lost(lines.remove(at).0, format_args!("this definition: {}", error.cause));
    }
    Ok(Definitions { schema: Schema::builtin(), text: None })
}

fn policy_schema() -> Vec<String> {
    const ARC: &str = "1.3.6.1.4.1.42.2.27.8";
    let attribute =
        |arc: &str, name: &str, terms: &str| format!("attributetype ( {ARC}.1.{arc} NAME 'pwd{name}' {terms} )\n");
    let mut lines = vec![attribute("1", "Attribute", "EQUALITY objectIdentifierMatch SYNTAX OMsOID")];
    let mut names = Vec::new();
    for (list, terms) in [
        (POLICY_NUMBERS, "EQUALITY integerMatch ORDERING integerOrderingMatch SYNTAX OMsInteger SINGLE-VALUE"),
        (POLICY_SWITCHES, "EQUALITY booleanMatch SYNTAX OMsBoolean SINGLE-VALUE"),
    ] {
        for (arc, name) in list.split(' ').filter_map(|item| item.split_once(':')) {
            lines.push(attribute(arc, name, terms));
            names.push(format!("pwd{name}"));
        }
    }
    let names = names.join(" $ ");
    lines.push(format!(
        "objectclass ( {ARC}.2.1 NAME 'pwdPolicy' SUP top AUXILIARY MUST pwdAttribute MAY ( {names} ) )\n"
    ));
    lines
}
