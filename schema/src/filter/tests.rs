use super::*;
use crate::testing::{SCHEMA, damage, for_seeds, form, jumble};

const ENTRY: [(&str, &str); 9] = [
    ("objectClass", "inetOrgPerson"),
    ("cn", "Cléo   van Oddway"),
    ("sn", "Oddway"),
    ("title;lang-nl", "(ops) *"),
    ("uidNumber", "1001"),
    ("telephoneNumber", "+1 555 010-1001"),
    ("postalAddress", "1 Heron Lane $ Marlwick"),
    ("manager", "uid=ada,dc=x"),
    ("createTimestamp", "20240612083000Z"),
];

fn evaluate(filter: &Filter) -> Truth {
    filter.evaluate(&mut |item| {
        let mut selected = ENTRY.iter().filter(|(name, _)| item.selects(&SCHEMA, name.as_bytes()));
        selected.any(|(_, value)| item.matches(&SCHEMA, value.as_bytes(), &mut Vec::new())).into()
    })
}

fn assert_all(truth: Truth, filters: &[&str]) {
    for text in filters {
        assert_eq!(evaluate(&Filter::parse(&SCHEMA, text).unwrap()), truth, "{text}");
    }
}

#[test]
fn equality_follows_rules_subtypes_and_subclasses() {
    assert_all(Truth::True, &["name=oddway", r"(title=\28ops\29 \2a)", "(manager=UID=Ada, dc=x)", "(sn~=odway)"]);
    assert_all(Truth::True, &["(objectClass=person)", "(objectClass=top)", "(objectClass=2.5.6.7)", "(title=*)"]);
    assert_all(Truth::False, &["(objectClass=device)", "(title;lang-de=*)", "(sn~=zephyr)"]);
}

#[test]
fn ordering_is_by_value() {
    assert_all(Truth::True, &["(uidNumber>=999)", "(uidNumber<=1001)", "(createTimestamp>=2024061209+01)"]);
    assert_all(Truth::False, &["(uidNumber>=10000)", "(uidNumber<=-2000)"]);
}

#[test]
fn substrings_keep_their_order_and_their_word_edges() {
    assert_all(Truth::True, &["(cn=*ÉO*)", "(cn=*o v*)", "(cn=cléo * van *)", "(cn=* *)", "(telephoneNumber=*0101*)"]);
    assert_all(
        Truth::False,
        &["(cn=*odd*van*)", "(cn=* an*)", "(sn=oddw*dway)", "(sn=* *)", "(postalAddress=*lane marl*)"],
    );
}

#[test]
fn extensible_matches_use_the_rule_they_name() {
    assert_all(Truth::True, &["(:2.5.13.5:=Oddway)", "(sn:dn:=ODDWAY)", "(sn:caseIgnoreOrderingMatch:=p)"]);
    assert_all(
        Truth::True,
        &[r"(sn:caseExactSubstringsMatch:=O\2ay)", "(manager:1.2.840.113556.1.4.1941:=uid=ada,dc=x)"],
    );
    assert_all(Truth::True, &["(uidNumber:1.2.840.113556.1.4.803:=9)", "(uidNumber:1.2.840.113556.1.4.804:=3)"]);
    assert_all(
        Truth::False,
        &["(sn:caseExactMatch:=oddway)", "(:2.5.13.5:=1001)", "(uidNumber:1.2.840.113556.1.4.803:=3)"],
    );
}

#[test]
fn a_word_match_finds_whole_words() {
    assert_all(Truth::True, &["(cn:wordMatch:=VAN)", "(cn:wordMatch:=cléo)", "(:keywordMatch:=van oddway)"]);
    assert_all(Truth::False, &["(cn:wordMatch:=odd)", "(cn:wordMatch:=an)", r"(cn:wordMatch:=v\2an)"]);
    assert_all(Truth::Undefined, &["(cn:wordMatch:= )", "(uidNumber:wordMatch:=1001)"]);
}

#[test]
fn what_cannot_be_judged_is_undefined() {
    assert_all(
        Truth::Undefined,
        &["(odd=x)", "(uidNumber=abc)", "(sn>=a)", "(manager=uid=a*)", "(jpegPhoto=x)", "(sn=)"],
    );
    assert_all(Truth::Undefined, &["(sn:1.2.3:=x)", "(sn:integerMatch:=1)", "(objectClass=odd)", "(mail=é)"]);
    assert_all(
        Truth::Undefined,
        &[
            "(!(odd=x))",
            "(!(odd=*))",
            "(sn;x-odd=*)",
            "(structuralObjectClass=odd)",
            "(&(odd=x)(sn=*))",
            "(|(odd=x)(mail=*))",
        ],
    );
    assert_all(Truth::True, &["(&)", "(| (odd=x) (sn=*) )", "(!(&(odd=x)(mail=*)))"]);
    assert_all(Truth::False, &["(|)"]);
}

#[test]
fn malformed_text_is_an_error() {
    for text in
        ["", "(sn=a", "(sn=a))", "(sn)", "(=a)", "(sn=a(b)", r"(sn=\4)", "(sn>=a*)", "(:dn:=a)", "(!)", "(s n=a)"]
    {
        assert!(Filter::parse(&SCHEMA, text).is_err(), "{text}");
    }
    assert_eq!(Filter::parse(&SCHEMA, &"(!".repeat(100_000)), Err(FilterError::TooDeep));
}

#[test]
fn damaged_filters_cause_no_panic_and_any_value_survives_escaping() {
    for_seeds(3000, |rng| {
        let bytes = damage(rng, r"(&(cn=é*\2a* o)(|(sn:dn:2.5.13.4:=a\2a)(!(uidNumber>=1)))(sn~=x))");
        let _ = Filter::parse(&SCHEMA, &String::from_utf8_lossy(&bytes)).map(|filter| evaluate(&filter));
        let escaped = Filter::parse(&SCHEMA, &format!("(userPassword={})", escape_filter_value(&bytes)));
        assert_eq!(escaped, Ok(Filter::equal(&SCHEMA, b"userPassword", &bytes)));
    });
}

/// RFC 4518 2.6.1 to the letter, for ASCII parts that are not all spaces.
fn padded_match(value: &str, initial: &str, any: &[String], last: &str) -> bool {
    let pad = |text: &str, before: bool, after: bool| {
        let edge = |wanted: bool| if wanted && !text.is_empty() { " " } else { "" };
        let words = text.split_whitespace().collect::<Vec<_>>().join("  ").to_lowercase();
        [edge(before || text.starts_with(' ')), &words, edge(after || text.ends_with(' '))].concat()
    };
    let value = pad(value, true, true);
    let ends =
        value.strip_prefix(&pad(initial, true, false)).and_then(|rest| rest.strip_suffix(&pad(last, false, true)));
    ends.and_then(|rest| any.iter().try_fold(rest, |rest, part| Some(rest.split_once(&pad(part, false, false))?.1)))
        .is_some()
}

fn pattern(rule: Rule, initial: &str, any: &[String], last: &str) -> Option<Pattern> {
    let any: Vec<_> = any.iter().map(String::as_bytes).collect();
    Pattern::new(&SCHEMA, rule, Some(initial.as_bytes()), &any, Some(last.as_bytes()))
}

#[test]
fn substrings_agree_with_the_padded_strings_of_the_rfc() {
    for_seeds(30_000, |rng| {
        let mut text = |max| {
            Some(jumble(rng, &["a", "A", "b", " "], max)).filter(|text| !text.trim().is_empty()).unwrap_or_default()
        };
        let (value, initial, any, last) = (text(10), text(2), [text(3), text(2)], text(2));
        let pattern = pattern(Rule::CaseIgnoreSubstrings, &initial, &any, &last).unwrap();
        assert_eq!(pattern.matches(&form(Rule::CaseIgnore, &value)), padded_match(&value, &initial, &any, &last));
    });
}

#[test]
fn every_match_has_the_prefix_and_the_fragments() {
    let matched = std::cell::Cell::new(0);
    for_seeds(10_000, |rng| {
        let rule = rng
            .choice(
                crate::rule::RULES
                    .iter()
                    .filter(|rule| rule.purpose() == crate::rule::Purpose::Substrings)
                    .collect::<Vec<_>>(),
            )
            .unwrap();
        let mut text = |max| jumble(rng, &["1", "1", "s", "ß", " ", "-", "$", "e", "\u{301}"], max);
        let (initial, any, last) = (text(2), [text(2), text(1)], text(2));
        let value = [&*initial, &text(2), &any[0], &text(1), &any[1], &last].concat();
        let mut form = Vec::new();
        if let Some(pattern) = pattern(*rule, &initial, &any, &last)
            && rule.normalize(&SCHEMA, value.as_bytes(), &mut form).is_ok()
            && pattern.matches(&form)
        {
            matched.set(matched.get() + 1);
            assert!(form.starts_with(pattern.prefix()));
            assert!(pattern.fragments().all(|fragment| memchr::memmem::find(&form, fragment).is_some()));
        }
    });
    assert!(matched.get() > 3000);
}

#[test]
fn a_long_list_of_values_matches_just_what_its_items_do() {
    for_seeds(300, |rng| {
        let names = ["uid", "UID", "cn", "cn;lang-de", "uidNumber", "nosuch"];
        let part = |_| Filter::equal(&SCHEMA, names[rng.usize(..6)].as_bytes(), rng.u8(..99).to_string().as_bytes());
        let parts: Vec<_> = (0..60).map(part).collect();
        let (stored, value) = (names[rng.usize(..5)], rng.u8(..99).to_string());
        let mut test = |item: &Item| {
            Truth::from(
                item.selects(&SCHEMA, stored.as_bytes()) && item.matches(&SCHEMA, value.as_bytes(), &mut vec![]),
            )
        };
        let joined = Filter::any(parts.clone());
        assert!(matches!(&joined, Filter::Or(fewer) if fewer.len() < parts.len()));
        assert_eq!(joined.evaluate(&mut test), Filter::Or(parts).evaluate(&mut test));
    });
}
