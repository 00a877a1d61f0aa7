//! Requests built byte by byte, and responses read back by rasn-ldap.

use rasn_ldap::{LdapMessage, ProtocolOp};

use super::*;

const UNKNOWN_FIELD: &[u8] = b"\x9e\x01x";

fn tlv(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::new();
    ber::primitive(&mut out, tag, &parts.concat());
    out
}

fn text(text: &str) -> Vec<u8> {
    tlv(4, &[text.as_bytes()])
}

fn message(body: &[u8]) -> Vec<u8> {
    tlv(0x30, &[b"\x02\x01\x07", body])
}

fn search(scope: u8, filter: &[u8], trailing: &[u8]) -> Vec<u8> {
    let options = [10, 1, scope, 10, 1, 3, 2, 1, 5, 2, 1, 6, 1, 1, 1];
    message(&tlv(0x63, &[&text("dc=x"), &options, filter, &tlv(0x30, &[&text("cn")]), trailing]))
}

fn attribute(values: &[&str]) -> Vec<u8> {
    tlv(0x30, &[&text("cn"), &tlv(0x31, &[&values.iter().flat_map(|value| text(value)).collect::<Vec<_>>()])])
}

fn modify(kind: u8, values: &[&str]) -> Vec<u8> {
    message(&tlv(0x66, &[&text("cn=a"), &tlv(0x30, &[&tlv(0x30, &[&[10, 1, kind], &attribute(values)])])]))
}

fn add(values: &[&str]) -> Vec<u8> {
    message(&tlv(0x68, &[&text("cn=a"), &tlv(0x30, &[&attribute(values)])]))
}

fn substrings(pieces: &[u8]) -> Vec<u8> {
    tlv(0xa4, &[&text("cn"), &tlv(0x30, &[pieces])])
}

fn rich_filter(trailing: &[u8]) -> Vec<u8> {
    let equal = tlv(0xa3, &[&text("uid"), &text("ada"), trailing]);
    let extensible = tlv(0xa9, &[b"\x82\x02ou\x83\x01x\x84\x01\xff", trailing]);
    tlv(0xa0, &[&tlv(0xa2, &[&equal]), b"\x87\x02sn\xa1\x00", &substrings(b"\x80\x01a\x81\x01b\x82\x01c"), &extensible])
}

fn operation(frame: &[u8]) -> Operation {
    decode(frame, 100).unwrap().operation
}

fn answer(frame: &[u8], max_terms: usize) -> ResultCode {
    match decode(frame, max_terms) {
        Err(DecodeError::Answer { id: 7, fault, .. }) => fault.code(),
        other => panic!("{other:?}"),
    }
}

fn one_of_each() -> Vec<Vec<u8>> {
    let control = tlv(0xa0, &[&tlv(0x30, &[&text("1.2"), b"\x01\x01\xff", &text("v")])]);
    vec![
        message(&tlv(0x60, &[b"\x02\x01\x03", &text("cn=a"), b"\x80\x06secret"])),
        message(&tlv(0x60, &[b"\x02\x01\x03", &text(""), &tlv(0xa3, &[&text("PLAIN"), &text("secret")])])),
        message(b"\x42\x00"),
        search(2, &rich_filter(b""), b""),
        modify(3, &["secret"]),
        add(&["secret"]),
        message(&[&b"\x4a\x02\xff\xfe"[..], &control].concat()),
        message(&tlv(0x6c, &[&text("cn=a"), &text("cn=b"), b"\x01\x01\x00\x80\x04dc=y"])),
        message(&tlv(0x6e, &[&text("cn=a"), &tlv(0x30, &[&text("cn"), &text("secret")])])),
        message(b"\x50\x01\x05"),
        message(&tlv(0x77, &[b"\x80\x031.2\x81\x06secret"])),
    ]
}

#[test]
fn every_operation_decodes_and_prints_no_secret() {
    let secret = format!("{:?}", b"secret");
    for frame in one_of_each() {
        assert!(!format!("{:?}", decode(&frame, 100).unwrap()).contains(&secret));
    }
    let delete = decode(&one_of_each()[6], 1).unwrap();
    assert_eq!(delete.operation, Operation::Delete { dn: vec![0xff, 0xfe] });
    assert_eq!(delete.controls, [Control { oid: "1.2".into(), critical: true, value: Some(b"v".into()) }]);
}

#[test]
fn a_search_keeps_all_its_fields() {
    let expected = Search {
        base: b"dc=x".into(),
        scope: Scope::Children,
        deref: Deref::Always,
        size_limit: 5,
        time_limit_seconds: 6,
        types_only: true,
        filter: Filter::Present("sn".into()),
        filter_terms: 1,
        attributes: vec!["cn".into()],
    };
    assert_eq!(operation(&search(3, b"\x87\x02sn", b"")), Operation::Search(expected));
}

#[test]
fn values_keep_their_order_and_duplicates() {
    let Operation::Add(add) = operation(&add(&["top", "zz", "top"])) else { panic!() };
    assert_eq!(add.attributes[0].values, [&b"top"[..], b"zz", b"top"]);
}

#[test]
fn unknown_trailing_fields_are_ignored_even_inside_a_filter() {
    let padded = search(2, &rich_filter(UNKNOWN_FIELD), UNKNOWN_FIELD);
    assert_eq!(operation(&padded), operation(&search(2, &rich_filter(b""), b"")));
    assert_eq!(operation(&message(&[b"\x42\x00", UNKNOWN_FIELD].concat())), Operation::Unbind);
}

#[test]
fn a_well_formed_but_invalid_request_is_answered() {
    for frame in [
        message(&tlv(0x60, &[b"\x02\x01\x02", &text(""), b"\x80\x00"])),
        search(4, b"\x87\x02sn", b""),
        search(2, b"\x4f\x00", b""),
        search(2, b"\x87\x01\xff", b""),
        search(2, &substrings(b""), b""),
        search(2, &substrings(b"\x82\x01a\x81\x01b"), b""),
        search(2, &substrings(b"\x81\x01a\x80\x01b"), b""),
        search(2, b"\xa9\x03\x83\x01x", b""),
        modify(0, &[]),
        modify(3, &["1", "2"]),
        modify(4, &["1"]),
        add(&[]),
    ] {
        assert_eq!(answer(&frame, 100), ResultCode::PROTOCOL_ERROR);
    }
}

#[test]
fn a_broken_envelope_or_encoding_ends_the_connection() {
    for frame in [
        tlv(0x30, &[b"\x02\x01\x00\x42\x00"]),
        tlv(0x30, &[b"\x02\x01\xff\x42\x00"]),
        tlv(0x30, &[b"\x02\x05\x00\x80\x00\x00\x00\x42\x00"]),
        message(b""),
        message(b"\x61\x00"),
        message(b"\x50\x01\xff"),
        message(b"\x4a\x05a"),
        search(2, b"\xa0\x80\x00\x00", b""),
        search(2, &tlv(0xa3, &[&text("cn"), &tlv(0x24, &[&text("a")])]), b""),
        message(&tlv(0x6c, &[&text("cn=a"), &text("cn=b"), b"\x01\x01\x00", &tlv(0xa0, &[&text("dc=y")])])),
    ] {
        assert!(matches!(decode(&frame, 100), Err(DecodeError::Disconnect(_))), "{frame:x?}");
    }
}

#[test]
fn filters_are_capped_in_terms_and_depth() {
    let wide = search(2, &tlv(0xa1, &[&b"\x87\x02sn".repeat(9)]), b"");
    assert!(decode(&wide, 10).is_ok());
    assert_eq!(answer(&wide, 9), ResultCode::ADMIN_LIMIT_EXCEEDED);
    let deep = |depth| search(2, &(0..depth).fold(substrings(b"\x80\x01a"), |inner, _| tlv(0xa0, &[&inner])), b"");
    assert!(decode(&deep(60), 100).is_ok());
    assert_eq!(answer(&deep(61), 100), ResultCode::ADMIN_LIMIT_EXCEEDED);
}

#[test]
fn mutated_requests_never_panic() {
    let samples = one_of_each();
    for seed in 0..30_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bytes = samples[rng.usize(..samples.len())].clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            bytes[at] = if rng.bool() { rng.u8(..) } else { bytes[at] ^ 1 << rng.u8(..8) };
        }
        let survived = std::panic::catch_unwind(|| (frame(&bytes, 1 << 20), decode(&bytes, 100)));
        assert!(survived.is_ok(), "seed {seed}");
    }
}

#[test]
fn responses_of_any_size_read_back() {
    for (seed, size) in [0, 1, 100, 127, 128, 255, 256, 65_535, 65_536].into_iter().enumerate() {
        let id = fastrand::Rng::with_seed(seed as u64).u32(1..1 << 31) >> (3 * seed);
        let long = "x".repeat(size);
        let urls = [long.clone()];
        let controls = [controls::Paged { size: 0, cookie: long.clone().into() }.to_control()];
        let outcome = Outcome {
            matched_dn: "dc=x",
            referrals: &urls,
            controls: &controls,
            ..Outcome::new(ResultCode(10), &long)
        };
        let mut out = Vec::new();
        response::search_entry(&mut out, id, b"cn=a", |out| response::attribute(out, "cn", [&long]), |_| {});
        response::search_reference(&mut out, id, &urls, |_| {});
        response::intermediate(&mut out, id, Some("1.2"), Some(long.as_bytes()));
        response::result(&mut out, id, ResponseKind::Search, &outcome);
        response::notice_of_disconnection(&mut out, ResultCode::PROTOCOL_ERROR, &long);

        let mut rest = &out[..];
        let [entry, reference, intermediate, done, notice] = std::array::from_fn(|_| {
            let message;
            (message, rest) = rasn::ber::decode_with_remainder::<LdapMessage>(rest).unwrap();
            message
        });
        assert!(rest.is_empty());
        assert_eq!((entry.message_id, done.message_id, notice.message_id), (id, id, 0));
        let ProtocolOp::SearchResEntry(entry) = entry.protocol_op else { panic!() };
        assert_eq!(entry.attributes[0].vals.to_vec()[0][..], *long.as_bytes());
        assert!(matches!(reference.protocol_op, ProtocolOp::SearchResRef(_)));
        assert!(matches!(intermediate.protocol_op, ProtocolOp::IntermediateResponse(_)));
        assert!(matches!(notice.protocol_op, ProtocolOp::ExtendedResp(_)));
        assert_eq!(done.controls.unwrap().len(), 1);
        let ProtocolOp::SearchResDone(done) = done.protocol_op else { panic!() };
        assert_eq!((&done.0.diagnostic_message.0, &done.0.referral.unwrap()[0].0), (&long, &long));
    }
}
