use super::*;
use crate::testing::{SCHEMA, damage, for_seeds};
use crate::{ClassKind, Rule};

const BADGES: &str = "\
# A comment
  that goes on.
objectIdentifier Org 1.3.6.1.4.1.32473
objectIdentifier OrgAttribute Org:1
attributetype ( OrgAttribute:1 NAME ( 'badge' 'pass' )
\tDESC 'The holder's badge (worn)'
#\tSINGLE-VALUE
\tSUP name X-ORIGIN ( 'a' 'b' ) )

objectclass ( Org:2.1 NAME 'guard' SUP ( person $ device ) MUST pass
)
";

const BADGES_CN_CONFIG: &str = "\
dn: cn={4}badges,cn=schema,cn=config
objectClass: olcSchemaConfig
olcObjectIdentifier: {0}Org 1.3.6.1.4.1.32473
olcAttributeTypes: {0}( Org:1.1 NAME ( 'badge' 'pass' ) SU
 P name )
olcObjectClasses: {0}( Org:2.1 NAME 'guard' SUP ( device $ person ) STRUCTURAL MUST pass )
";

fn build(files: &[&str]) -> Result<Schema, SchemaError> {
    let mut builder = SchemaBuilder::new(false);
    for (number, text) in files.iter().enumerate() {
        builder.add_file(&format!("file{number}"), text.as_bytes())?;
    }
    builder.build()
}

#[test]
fn macros_aliases_and_several_superclasses_resolve() {
    let schema = build(&[BADGES]).unwrap();
    let badge = schema.attribute(b"1.3.6.1.4.1.32473.1.1").unwrap();
    assert_eq!((badge.name.as_str(), badge.equality, badge.single_value), ("badge", Some(Rule::CaseIgnore), false));
    assert!(schema.description(b"name").unwrap().selects(b"badge"));
    assert!(schema.class(b"device").unwrap().family.contains(&"guard".into()));
    let names: Vec<_> = schema.class(b"GUARD").unwrap().attribute_names().collect();
    assert!(["badge", "sn", "serialNumber", "objectClass"].iter().all(|name| names.contains(name)));
}

#[test]
fn the_fingerprint_follows_meaning_alone() {
    let chief = "objectclass ( Org:2.2 NAME 'chief' SUP guard )";
    let fingerprint = |files: &[&str]| build(files).unwrap().fingerprint();
    assert_eq!(fingerprint(&[BADGES, chief]), fingerprint(&[chief, BADGES_CN_CONFIG]));
    assert_eq!(fingerprint(&[BADGES]), fingerprint(&[BADGES, BADGES_CN_CONFIG]));
    assert_ne!(fingerprint(&[BADGES]), fingerprint(&[&BADGES.replace("MUST", "MAY")]));
}

#[test]
fn a_389_file_needs_no_oids_or_rules() {
    let text = "dn: cn=schema\nchangetype: modify\nadd: attributeTypes\n\
        attributeTypes: ( badge-oid NAME 'badge' SYNTAX 1.3.6.1.4.1.1466.115.121.1.15{64} )\n-\n";
    let badge = build(&[text]).unwrap().attribute(b"badge").unwrap().clone();
    assert_eq!((badge.equality, badge.substrings), (Some(Rule::CaseIgnore), Some(Rule::CaseIgnoreSubstrings)));
}

#[test]
fn a_file_may_edit_a_standard_definition_but_not_one_the_server_rests_on() {
    let edited =
        build(&["attributetype ( 1.3.6.1.1.1.1.2 NAME 'GECOS' EQUALITY caseIgnoreMatch SYNTAX OMsyn:15 )"]).unwrap();
    let gecos = edited.attribute(b"gecos").unwrap();
    assert_eq!((gecos.name.as_str(), edited.validate(gecos, "Zoë".as_bytes())), ("gecos", Ok(())));

    let repeats = "attributetype ( 1.3.6.1.1.1.1.0 NAME 'uidNumber' EQUALITY integerMatch SYNTAX OMsyn:27 SINGLE-VALUE )\n\
        attributetype ( 1.2.3 NAME 'memberOf' SYNTAX OMsyn:15 )\nattributetype ( 2.5.4.31 NAME 'member' SUP name )";
    assert_eq!(build(&[repeats]).unwrap().fingerprint(), SCHEMA.fingerprint());

    let renamed = build(&["attributetype ( 1.2 NAME ( 'passwordHistory' 'pwdHistory' ) SUP name )"]).unwrap();
    assert!(renamed.attribute(b"passwordHistory").unwrap().operational);
}

#[test]
fn the_switch_makes_posix_group_auxiliary_whatever_the_files_say() {
    let mut builder = SchemaBuilder::new(true);
    builder.add_file("nis.schema", RFC2307.1.as_bytes()).unwrap();
    assert_eq!(builder.build().unwrap().class(b"posixGroup").unwrap().kind, ClassKind::Auxiliary);
    assert_eq!(SCHEMA.class(b"posixGroup").unwrap().kind, ClassKind::Structural);
}

#[test]
fn errors_name_file_line_and_cause() {
    for (text, start) in [
        ("", "line 1: the file defines nothing"),
        ("\nattribut ( 1.2 )", "line 2: `attribut` is not a directive"),
        ("attributetype ( 1.2 NAME 'a'\n# note\n SINGLE )", "line 3: found `SINGLE`"),
        ("attributetype ( 1.2 NAME 'a' SUP name\n\n", "line 1: found the end"),
        ("attributetype ( 1.2 NAME 'a b' SUP name )", "line 1: `a b` is not a valid name"),
        ("attributetype ( 1.2 NAME 'a' )", "line 1: `a` has neither"),
        ("attributetype ( 1.2 NAME 'a' SYNTAX 1.9 )", "line 1: syntax `1.9` is unknown"),
        ("attributetype ( 1.2 NAME 'a' SUP cn EQUALITY odd )", "line 1: `odd` is not a matching rule"),
        ("attributetype ( 2.5.4.3 NAME 'a' SUP name )", "line 1: `2.5.4.3` is defined differently in built-in core"),
        ("attributetype ( 1.2 NAME 'pass' SUP sn )", "line 1: `pass` is defined differently in file0, line 5"),
        ("objectidentifier A A:1\nobjectclass ( A:1 NAME 'a' )", "line 2: `A:1` is neither"),
        ("objectclass ( 1.2 NAME 'a' SUP b )\nobjectclass ( 1.3 NAME 'b' SUP a )", "line 1: `a` inherits from itself"),
        ("dn: cn=schema\nobjectClasses: ( 1.2 NAME 'a' MAY odd )", "line 2: attribute `odd` is unknown"),
    ] {
        let message = build(&[BADGES, text]).unwrap_err().to_string();
        assert!(message.starts_with(&format!("file1, {start}")), "{message}");
    }
}

#[test]
fn what_is_published_loads_as_the_same_schema() {
    let schema = build(&[BADGES]).unwrap();
    let attributes = schema.published().attribute_types.iter().map(|text| format!("attributetype {text}\n"));
    let classes = schema.published().object_classes.iter().map(|text| format!("objectclass {text}\n"));
    let again = build(&[&attributes.chain(classes).collect::<String>()]).unwrap();
    assert_eq!(again.published().attribute_types, schema.published().attribute_types);
    assert_eq!(again.fingerprint(), schema.fingerprint());
}

#[test]
fn damaged_files_cause_no_panic() {
    for_seeds(2000, |rng| {
        let sample = rng.choice([BADGES, BADGES_CN_CONFIG]).unwrap();
        let mut builder = SchemaBuilder::new(false);
        // Building is the slow part, so only some go that far.
        if builder.add_file("damaged", &damage(rng, sample)).is_ok() && rng.u8(..20) == 0 {
            let _ = builder.build();
        }
    });
}
