use super::*;
use crate::testing::{SCHEMA, damage, for_seeds, jumble};

fn parse(text: &str) -> Result<Dn, DnError> {
    SCHEMA.parse_dn(text.as_bytes())
}

fn dn(text: &str) -> Dn {
    parse(text).unwrap()
}

#[test]
fn the_text_is_tidied_and_keeps_the_case_of_values() {
    for (written, tidy) in [
        (" UserID = Ada , OU=PEOPLE; 2.5.4.10=x ", "uid=Ada,ou=PEOPLE,o=x"),
        (r"cn=Tarn\2c Kim", r"cn=Tarn\, Kim"),
        (r#"cn="Tarn, Kim" ,o=x"#, r"cn=Tarn\, Kim,o=x"),
        (r"cn=dir\\,o=\#1", r"cn=dir\\,o=\#1"),
        (r"cn=\ a\  ", r"cn=\ a\ "),
        (r"cn=ZO\C3\8B", "cn=ZOË"),
        ("1.2.840.113549.1.9.1=#1603614062", "email=a@b"),
        ("", ""),
    ] {
        assert_eq!(dn(written).text(), tidy);
    }
}

#[test]
fn each_value_is_compared_by_its_own_rule() {
    assert_eq!(dn("cn=pump+l=north"), dn("L=North + CN=Pump"));
    assert_eq!(dn("telephoneNumber=555 0100"), dn("telephoneNumber=555-01-00"));
    assert_eq!(dn("Unknown=Thing"), dn("unknown=thing"));
    assert_ne!(dn("memberUid=Ada"), dn("memberUid=ada"));
    assert_ne!(dn(r"cn=a\+l=b"), dn("cn=a+l=b"));
}

#[test]
fn the_key_runs_from_the_root_down() {
    let ada = dn("uid=Ada,ou=People,dc=x");
    assert_eq!(ada.key(), b"dc=x\0ou=people\0uid=ada\0");
    assert_eq!((ada.rdn_text(1), ada.rdn_key(1)), ("ou=People", &b"ou=people"[..]));
    assert!(ada.is_within(&ada) && ada.is_within(&dn("dc=x")) && ada.is_within(&Dn::root()));
    assert!(!ada.is_within(&dn("ou=peo,dc=x")) && !dn(r"cn=a\,dc=x").is_within(&dn("dc=x")));
}

#[test]
fn bad_names_say_why() {
    for (text, error) in [
        ("ada,dc=x", DnError::NoType("ada".into())),
        ("uid=ada,,dc=x", DnError::EmptyRdn),
        ("uid=ada,", DnError::EmptyRdn),
        ("cn=,dc=x", DnError::EmptyValue("cn".into())),
        (r"cn=a\", DnError::BadEscape),
        ("cn=a<b", DnError::Unescaped('<')),
        ("cn=#1", DnError::BadHex),
        ("cn=a+CN=A", DnError::Repeated),
        (&["o=x"; MAX_DN_DEPTH + 1].join(","), DnError::TooDeep),
        (&format!("o={}", "\t".repeat(MAX_DN_BYTES / 2)), DnError::TooLong),
    ] {
        assert_eq!(parse(text), Err(error));
    }
    assert!(parse(&("member=".repeat(2000) + "x")).is_err());
    assert_eq!(dn(&["o=x"; MAX_DN_DEPTH].join(",")).child(&dn("o=x")), Err(DnError::TooDeep));
}

#[test]
fn any_value_survives_escaping() {
    for_seeds(2000, |rng| {
        let text = jumble(rng, &["a", " ", "#", "\\", ",", "+", "\"", "\0", "é", "=", "\n"], 6) + " ";
        let value = damage(rng, &text);
        let name = dn(&format!("userPassword={},dc=x", escape_dn_value(&value)));
        assert_eq!(name.avas(0), [("userPassword".to_owned(), value)]);
        assert!(name.depth() == 2 && !name.rdn_key(0).contains(&0));
    });
}

#[test]
fn whatever_parses_can_be_taken_apart_and_put_together() {
    for_seeds(5000, |rng| {
        let text = damage(rng, r#"cn=Zoë\, K + uidNumber=-1,seeAlso="o=a,o=b"; l=#0c0161 ,ou=\ x\ ,dc=y"#);
        let Ok(whole) = SCHEMA.parse_dn(&text) else { return };
        let mut key = Vec::new();
        append_key(&SCHEMA, &text, 0, &mut key).unwrap();
        assert_eq!(key, whole.key());

        let parts =
            |dn: &Dn| (0..dn.depth()).map(|i| (dn.rdn_text(i).to_owned(), dn.rdn_key(i).to_vec())).collect::<Vec<_>>();
        assert_eq!(parts(&dn(whole.text())), parts(&whole));
        let Some(parent) = whole.parent() else { return };
        assert_eq!(parts(&parent), parts(&whole)[1..]);
        let rebuilt = parent.child(&dn(whole.rdn_text(0))).unwrap();
        assert_eq!((rebuilt.text(), parts(&rebuilt)), (whole.text(), parts(&whole)));
    });
}
