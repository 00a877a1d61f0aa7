//! What a client sends: framing, requests, and the values of controls and extended operations.

use dirmesh_fuzz::ber::{
    BOOLEAN, ENUMERATED, INTEGER, OCTET_STRING, SEQUENCE, SET, constructed, element, integer, string,
};
use dirmesh_fuzz::protocol::outline::Asked;
use dirmesh_fuzz::protocol::{
    Authentication, Control, Frame, Operation, controls, decode, extended, frame, sasl, sync, values_in,
};

const MAX_BYTES: usize = 1 << 20;
const MAX_TERMS: usize = 100;

pub fn run(mut input: &[u8]) {
    while let Frame::Whole(bytes) = frame(input, MAX_BYTES) {
        let (message, rest) = input.split_at(bytes);
        input = rest;
        if let Some(asked) = Asked::read(message) {
            let _ = (asked.target(), asked.write_filter_shape(&mut String::new()));
        }
        values_in(message);
        let Ok(request) = decode(message, MAX_TERMS) else { continue };
        request.controls.iter().for_each(read_control);
        match &request.operation {
            Operation::Extended(operation) => {
                let value = operation.value.as_deref();
                let _ = extended::PasswordModify::decode(value);
                let _ = (extended::cancel(value), extended::EndTransaction::decode(value));
            }
            Operation::Bind(bind) => {
                if let Authentication::Sasl { credentials: Some(credentials), .. } = &bind.authentication {
                    let _ = (sasl::Plain::decode(credentials), controls::AuthzId::parse(credentials));
                }
            }
            _ => {}
        }
    }
}

/// As every kind, so that the fuzzer need not find the OIDs.
fn read_control(control: &Control) {
    let _ = (controls::Paged::decode(control), controls::sort_keys(control), controls::Vlv::decode(control));
    let _ = (controls::assertion(control, MAX_TERMS), controls::matched_values(control, MAX_TERMS));
    let _ = (controls::read_attributes(control), controls::proxied_authorization(control));
    let _ = (controls::transaction(control), sync::Request::decode(control));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (name, yes, one) = (|| string("cn=a"), || element(BOOLEAN, &[255]), |tag| integer(tag, 1));
    let sequence = |parts: &[Vec<u8>]| constructed(SEQUENCE, parts);
    let pair = |tag| constructed(tag, &[string("cn"), string("a")]);
    let attribute = || sequence(&[string("cn"), constructed(SET, &[string("a")])]);
    let terms = [
        constructed(0xa2, &[element(0x87, b"cn")]),
        constructed(0xa1, &[0xa3, 0xa5, 0xa6, 0xa8].map(pair)),
        constructed(0xa4, &[string("cn"), sequence(&[0x80, 0x81, 0x82].map(|tag| element(tag, b"a")))]),
        constructed(0xa9, &[0x81, 0x82, 0x83, 0x84].map(|tag| element(tag, b"a"))),
    ];
    let search = [name(), one(ENUMERATED), one(ENUMERATED), one(INTEGER), one(INTEGER), yes()].concat();
    let extended = |value: Vec<u8>| constructed(0x77, &[element(0x80, b"1.2"), element(0x81, &value)]);
    let operations = [
        constructed(0x60, &[integer(INTEGER, 3), name(), element(0x80, b"pw")]),
        constructed(0x60, &[integer(INTEGER, 3), name(), constructed(0xa3, &[string("PLAIN"), string("\0a\0b")])]),
        constructed(0x63, &[search, constructed(0xa0, &terms), sequence(&[string("*")])]),
        constructed(0x66, &[name(), sequence(&[sequence(&[one(ENUMERATED), attribute()])])]),
        constructed(0x68, &[name(), sequence(&[attribute()])]),
        constructed(0x6c, &[name(), name(), yes(), element(0x80, b"o=x")]),
        constructed(0x6e, &[name(), pair(SEQUENCE)]),
        extended(sequence(&[0x80, 0x81, 0x82].map(|tag| element(tag, b"a")))),
        extended(sequence(&[yes(), name()])),
        one(0x50),
    ];
    let values = [
        sequence(&[one(INTEGER), string("cookie")]),
        sequence(&[sequence(&[string("cn"), element(0x80, b"2.5.13.3"), element(0x81, &[255])])]),
        sequence(&[one(INTEGER), one(INTEGER), constructed(0xa0, &[one(INTEGER), one(INTEGER)]), name()]),
        sequence(&[pair(0xa3)]),
        constructed(0xa0, &terms),
        b"dn:cn=a".into(),
    ];
    let controlled = values.map(|value| {
        let control = sequence(&[string("1.2"), yes(), element(OCTET_STRING, &value)]);
        [element(0x4a, b"cn=a"), constructed(0xa0, &[control])].concat()
    });
    operations.into_iter().chain(controlled).map(|body| sequence(&[one(INTEGER), body])).collect()
}
