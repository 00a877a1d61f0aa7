//! The parsers of text: DNs, filters, schema files and LDIF.

use std::io::{BufReader, Cursor};
use std::path::Path;

use schema::{Filter, SchemaBuilder, ldif};
use storage::bulk::{Import, Password, Passwords};

use crate::sample::{self, SCHEMA, STORE};

pub fn dn(input: &[u8]) {
    let Ok(dn) = SCHEMA.parse_dn(input) else { return };
    assert_eq!(SCHEMA.parse_dn(dn.text().as_bytes()).ok().as_ref(), Some(&dn), "its text names another entry");
    for level in 0..dn.depth() {
        let _ = (dn.rdn_text(level), dn.rdn_key(level), dn.avas(level), dn.ancestor_key(level));
    }
    if let Some(parent) = dn.parent() {
        assert!(dn.is_within(&parent));
        let _ = parent.child(&dn);
    }
}

pub fn dn_seeds() -> Vec<Vec<u8>> {
    bytes(&[
        "uid=ada+cn=A\\, L\\c3\\a9 , OU=\"a;b\";dc=x",
        "2.5.4.3=#0c03616263,uidNumber=-12,telephoneNumber=\\+1 555",
        "member=cn\\=a\\,o\\=x,createTimestamp=20240612083000.5\\+0100,postalAddress=a$b,objectClass=top",
    ])
}

pub fn filter(input: &[u8]) {
    if let Ok(text) = str::from_utf8(input)
        && let Ok(filter) = Filter::parse(&SCHEMA, text)
    {
        sample::search(&STORE, &filter).unwrap();
    }
}

pub fn filter_seeds() -> Vec<Vec<u8>> {
    bytes(&[
        "(&(objectClass=person)(|(cn=A*d*\\c3\\a9)(sn~=l))(!(uidNumber>=10)))",
        "(|(cn:dn:caseExactMatch:=Ada)(:2.5.13.2:=x)(cn;lang-fr=*)(memberOf=cn=g,o=x))",
        "(|(createTimestamp<=2027061209+01)(uniqueMember=o=x#'01'B)(entryUUID=00000000-0000-0000-0000-000000000002))",
        "(|(entryCSN>=20240612083000.000000Z#000000#001#000000)(postalAddress=*a$b*)(telephoneNumber=1*))",
    ])
}

pub fn schema(input: &[u8]) {
    let mut builder = SchemaBuilder::new(input.len().is_multiple_of(2));
    if builder.add_file("input", input).is_ok() {
        let _ = builder.build();
    }
}

pub fn schema_seeds() -> Vec<Vec<u8>> {
    bytes(&[
        "objectidentifier a 1.2\nobjectidentifier b a:3\n# c\nldapsyntax ( b:9 DESC 'd' X-SUBST '1.3.6.1.4.1.1466.115.121.1.15' )\n\
         attributetype ( b:1 NAME ( 'p' 'q' ) DESC 'e\\27' EQUALITY caseIgnoreMatch\n SYNTAX b:9{8} SINGLE-VALUE )\n\
         objectclass ( b:2 NAME 'r' SUP top AUXILIARY MUST p MAY ( cn $ sn ) X-ORIGIN ( 'f' ) )\n",
        "dn: cn=a,cn=schema,cn=config\nolcAttributeTypes: {0}( 1.2.3 NAME 'p' SUP name USAGE userApplications )\n\
         olcObjectClasses: {0}( 1.2.4 NAME 'r' SUP person STRUCTURAL MAY p )\n",
        "dn: cn=schema\nattributeTypes: ( p-oid NAME 'p' OBSOLETE SYNTAX 1.3.6.1.4.1.1466.115.121.1.27 )\n",
    ])
}

const PASSWORDS: Passwords = Passwords { classify: |_| Ok(Password::Hashed), hash: |_, _| Ok(String::new()) };

pub fn ldif(input: &[u8]) {
    // A small buffer, so that lines straddle its ends.
    for entry in ldif::Reader::new(BufReader::with_capacity(7, input)).flatten() {
        entry.values().for_each(|value| ldif::write_value(&mut Vec::new(), value.description, value.bytes));
    }
    let import = Import { settings: &sample::settings(1), passwords: PASSWORDS, dry_run: true, on_progress: &|_| {} };
    let _ = import.run(&mut Cursor::new(input), Path::new("untouched"));
}

pub fn ldif_seeds() -> Vec<Vec<u8>> {
    let mut exported = Vec::new();
    storage::bulk::export(&STORE, &mut exported, &|_| {}).unwrap();
    let untidy =
        "\u{feff}version: 1\r\n# a\r\n b\r\ndn:: bz14\r\nchangetype: add\r\no\r\n : x\r\n\nsearch: 2\nresult: 0 ok\n";
    vec![exported, sample::LDIF.into(), untidy.into()]
}

fn bytes(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|&text| text.into()).collect()
}
