use std::io::{BufRead, BufReader};

use super::*;
use crate::testing::{damage, for_seeds};

/// Each entry as `dn|name=value|...`, and each error as its message.
fn outline(reader: Reader<impl BufRead>) -> Vec<String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let entry = |entry: Entry| {
        entry
            .values()
            .fold(text(&entry.dn), |line, value| format!("{line}|{}={}", text(value.description), text(value.bytes)))
    };
    reader.map(|result| result.map_or_else(|error| error.to_string(), entry)).collect()
}

const UNTIDY: &str = "\u{feff}version: 1\r\n# folded\r\n dn: comment\r\ndn:: bz14\r\nchangetype: add\r\nc\r\n n:\r\n  Zoë \r\n\
    # between\nsn:: w6\n k=\ntitle:\n\n\nref: ldap://elsewhere\n\nsearch: 2\nresult: 0 Success\ncontrol: 1.2 false\n\ndn: o=y\no:y";

#[test]
fn files_are_read_as_tools_and_editors_write_them() {
    for capacity in [1, 2, 7, 4096] {
        let reader = Reader::new(BufReader::with_capacity(capacity, UNTIDY.as_bytes()));
        assert_eq!(outline(reader), ["o=x|cn=Zoë |sn=é|title=", "o=y|o=y"]);
    }
    let entry = Reader::new(UNTIDY.as_bytes()).next().unwrap().unwrap();
    assert_eq!((entry.line, entry.values().map(|value| value.line).collect()), (4, vec![6, 10, 12]));
}

#[test]
fn an_error_names_its_line_and_spares_the_next_entry() {
    for (record, start) in [
        (&b"dn: o=x\ncn:: plain text\nsn: a"[..], "line 2: the value of `cn` is not base64"),
        (b"dn: o=x\ncn: a\nlost fold", "line 3: the line has no colon"),
        (b"dn: o=x\nlost fold: a", "line 2: the text before the colon"),
        (b"dn: o=x\ncn: a\ndn: o=z", "line 3: a second `dn`"),
        (b"dn: o=x\ncn: Zo\xeb", "line 2: the value of `cn` is not UTF-8"),
        (b"dn: o=x\ncn:< file:///a", "line 2: the value of `cn` is a URL"),
        (b"dn: o=x\nchangetype: modify\nadd: cn\n-", "line 2: this is a change record"),
        (b"search: 2\nresult: 4 Size limit exceeded", "line 2: the search ended with code 4"),
        (b"cn: a", "line 1: the entry starts with `cn`"),
        (b"\n cn: a", "line 2: the line starts with a space"),
        (b"version: 2", "line 1: LDIF version `2`"),
    ] {
        let read = outline(Reader::new(&[record, b"\n\ndn: o=y\no: y\n"].concat()[..]));
        assert!(read[0].starts_with(start), "{read:?}");
        assert_eq!(read[1..], ["o=y|o=y"]);
    }
}

#[test]
fn an_entry_is_bounded_in_bytes_and_in_lines() {
    for body in [format!("cn: {}\r\n", "a".repeat(300)), "a:\r\n".repeat(20)] {
        let text = format!("dn: o=x\r\n{body}sn: a\r\n\r\ndn: o=y\r\no: y\r\n");
        let mut reader = Reader::new(text.as_bytes());
        reader.max_entry_bytes = 200;
        let read = outline(reader);
        assert!(read[0].contains("the entry is over"), "{read:?}");
        assert_eq!(read[1..], ["o=y|o=y"]);
    }
}

#[test]
fn any_value_reads_back_as_written() {
    for_seeds(3000, |rng| {
        let value: Vec<u8> = (0..rng.usize(..5)).map(|_| *rng.choice(b"aaa :<#\r\n\0\xff").unwrap()).collect();
        let mut text = b"dn: o=x\n".to_vec();
        write_value(&mut text, b"cn", &value);
        let entry = Reader::new(&text[..]).next().unwrap().unwrap();
        assert_eq!(entry.values().map(|value| value.bytes).collect::<Vec<_>>(), [value]);
    });
}

#[test]
fn a_damaged_file_reads_the_same_however_it_is_buffered() {
    for_seeds(3000, |rng| {
        let text = damage(rng, UNTIDY);
        assert_eq!(
            outline(Reader::new(BufReader::with_capacity(rng.usize(1..9), &text[..]))),
            outline(Reader::new(&text[..]))
        );
    });
}
