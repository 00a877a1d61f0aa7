//! The schema as text (RFC 4512 4.1), for the subschema entry and for the fingerprint.

use xxhash_rust::xxh3::Xxh3;

use crate::rule::RULES;
use crate::{AttributeType, ClassKind, FORMS_VERSION, ObjectClass, Rule, Schema};

/// The values of the subschema entry.
#[derive(Clone, Debug, Default)]
pub struct Published {
    pub attribute_types: Vec<String>,
    pub object_classes: Vec<String>,
    pub syntaxes: Vec<String>,
    pub matching_rules: Vec<String>,
}

impl Published {
    /// `syntaxes` are OIDs with their names.
    pub(crate) fn new<'a>(schema: &Schema, syntaxes: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let rule =
            |rule: &Rule| format!("( {} NAME '{}' SYNTAX {} )", rule.oid(), rule.name(), rule.assertion_syntax());
        Self {
            attribute_types: schema.attributes().map(|kind| attribute_text(kind, kind.remark.as_deref())).collect(),
            object_classes: schema.classes().map(|class| class_text(schema, class, class.remark.as_deref())).collect(),
            syntaxes: syntaxes.map(|(oid, name)| format!("( {oid} DESC {} )", quote(name))).collect(),
            matching_rules: RULES.iter().map(rule).collect(),
        }
    }
}

pub(crate) fn fingerprint(schema: &Schema) -> u64 {
    let mut hash = Xxh3::new();
    // Case folding comes from the standard library, so its Unicode version counts too.
    let versions = (FORMS_VERSION, char::UNICODE_VERSION, unicode_normalization::UNICODE_VERSION);
    hash.update(format!("{versions:?}").as_bytes());
    for kind in schema.attributes() {
        hash.update(format!("{}{:?}", attribute_text(kind, None), kind.syntax).as_bytes());
    }
    for class in schema.classes() {
        hash.update(class_text(schema, class, None).as_bytes());
    }
    hash.digest()
}

/// Inherited rules and syntax are spelled out, since some clients do not follow `SUP`.
fn attribute_text(kind: &AttributeType, remark: Option<&str>) -> String {
    let mut text = opening(&kind.oid, &kind.name, &kind.aliases, remark);
    for (keyword, value) in [
        ("SUP", kind.supertype.as_deref()),
        ("EQUALITY", kind.equality.map(Rule::name)),
        ("ORDERING", kind.ordering.map(Rule::name)),
        ("SUBSTR", kind.substrings.map(Rule::name)),
        ("SYNTAX", Some(&kind.syntax_oid)),
    ] {
        text.extend(value.map(|value| format!(" {keyword} {value}")));
    }
    text.extend(kind.single_value.then_some(" SINGLE-VALUE"));
    text.extend(kind.collective.then_some(" COLLECTIVE"));
    text.extend(kind.no_user_modification.then_some(" NO-USER-MODIFICATION"));
    text.extend(kind.operational.then(|| format!(" USAGE {}", kind.usage.keyword())));
    text + " )"
}

fn class_text(schema: &Schema, class: &ObjectClass, remark: Option<&str>) -> String {
    let attributes = |list: &[usize]| list.iter().map(|&at| schema.attributes[at].name.as_str()).collect();
    let mut text = opening(&class.oid, &class.name, &class.aliases, remark);
    text += &list("SUP", class.superclasses.iter().map(|&at| schema.classes[at].name.as_str()).collect());
    text += match class.kind {
        ClassKind::Abstract => " ABSTRACT",
        ClassKind::Structural => " STRUCTURAL",
        ClassKind::Auxiliary => " AUXILIARY",
    };
    text + &list("MUST", attributes(&class.must)) + &list("MAY", attributes(&class.may)) + " )"
}

fn opening(oid: &str, name: &str, aliases: &[String], remark: Option<&str>) -> String {
    let mut text = match aliases {
        [] if name == oid => format!("( {oid}"),
        [] => format!("( {oid} NAME '{name}'"),
        _ => format!("( {oid} NAME ( '{name}' '{}' )", aliases.join("' '")),
    };
    text.extend(remark.filter(|remark| !remark.is_empty()).map(|remark| format!(" DESC {}", quote(remark))));
    text
}

fn list(keyword: &str, names: Vec<&str>) -> String {
    match names[..] {
        [] => String::new(),
        [name] => format!(" {keyword} {name}"),
        _ => format!(" {keyword} ( {} )", names.join(" $ ")),
    }
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\5C").replace('\'', "\\27"))
}
