//! Matching rules (RFC 4517 4.2): their names, and what each is for. `form` does the normalizing.

use std::sync::LazyLock;

use crate::form::Form;
use crate::names::NameTable;
use crate::syntax::{Syntax, standard};
use crate::{AttributeType, Schema, ValueError};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Purpose {
    Equality,
    Ordering,
    Substrings,
    /// Only for extensible matches.
    Extension,
}

struct Facts {
    name: &'static str,
    oid: &'static str,
    assertion_syntax: &'static str,
    form: Form,
    purpose: Purpose,
}

macro_rules! rules {
    ($($rule:ident $name:literal $oid:literal $form:ident $purpose:ident $syntax:expr;)*) => {
        /// The certificate rules compare whole values, not issuer and serial number.
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
        pub enum Rule { $($rule),* }

        pub(crate) const RULES: &[Rule] = &[$(Rule::$rule),*];

        static FACTS: [Facts; RULES.len()] = [$(
            Facts { name: $name, oid: $oid, assertion_syntax: $syntax, form: Form::$form, purpose: Purpose::$purpose }
        ),*];
    };
}

rules! {
    ObjectIdentifier "objectIdentifierMatch" "2.5.13.0" Oid Equality standard!(38);
    DistinguishedName "distinguishedNameMatch" "2.5.13.1" Dn Equality standard!(12);
    CaseIgnore "caseIgnoreMatch" "2.5.13.2" Folded Equality standard!(15);
    CaseIgnoreOrdering "caseIgnoreOrderingMatch" "2.5.13.3" Folded Ordering standard!(15);
    CaseIgnoreSubstrings "caseIgnoreSubstringsMatch" "2.5.13.4" Folded Substrings standard!(58);
    CaseExact "caseExactMatch" "2.5.13.5" Exact Equality standard!(15);
    CaseExactOrdering "caseExactOrderingMatch" "2.5.13.6" Exact Ordering standard!(15);
    CaseExactSubstrings "caseExactSubstringsMatch" "2.5.13.7" Exact Substrings standard!(58);
    NumericString "numericStringMatch" "2.5.13.8" Numeric Equality standard!(36);
    NumericStringOrdering "numericStringOrderingMatch" "2.5.13.9" Numeric Ordering standard!(36);
    NumericStringSubstrings "numericStringSubstringsMatch" "2.5.13.10" Numeric Substrings standard!(58);
    CaseIgnoreList "caseIgnoreListMatch" "2.5.13.11" Lines Equality standard!(41);
    CaseIgnoreListSubstrings "caseIgnoreListSubstringsMatch" "2.5.13.12" Lines Substrings standard!(58);
    Boolean "booleanMatch" "2.5.13.13" Boolean Equality standard!(7);
    Integer "integerMatch" "2.5.13.14" Integer Equality standard!(27);
    IntegerOrdering "integerOrderingMatch" "2.5.13.15" Integer Ordering standard!(27);
    BitString "bitStringMatch" "2.5.13.16" Bits Equality standard!(6);
    OctetString "octetStringMatch" "2.5.13.17" Octets Equality standard!(40);
    OctetStringOrdering "octetStringOrderingMatch" "2.5.13.18" Octets Ordering standard!(40);
    OctetStringSubstrings "octetStringSubstringsMatch" "2.5.13.19" Octets Substrings standard!(40);
    TelephoneNumber "telephoneNumberMatch" "2.5.13.20" Telephone Equality standard!(50);
    TelephoneNumberSubstrings "telephoneNumberSubstringsMatch" "2.5.13.21" Telephone Substrings standard!(58);
    PresentationAddress "presentationAddressMatch" "2.5.13.22" Folded Equality standard!(43);
    UniqueMember "uniqueMemberMatch" "2.5.13.23" NameAndUid Equality standard!(34);
    ProtocolInformation "protocolInformationMatch" "2.5.13.24" Folded Equality standard!(42);
    GeneralizedTime "generalizedTimeMatch" "2.5.13.27" Time Equality standard!(24);
    GeneralizedTimeOrdering "generalizedTimeOrderingMatch" "2.5.13.28" Time Ordering standard!(24);
    IntegerFirstComponent "integerFirstComponentMatch" "2.5.13.29" FirstComponent Equality standard!(27);
    ObjectIdentifierFirstComponent "objectIdentifierFirstComponentMatch" "2.5.13.30" FirstComponent Equality standard!(38);
    Word "wordMatch" "2.5.13.32" Folded Extension standard!(15);
    Keyword "keywordMatch" "2.5.13.33" Folded Extension standard!(15);
    CertificateExact "certificateExactMatch" "2.5.13.34" Octets Equality standard!(8);
    CertificatePairExact "certificatePairExactMatch" "2.5.13.36" Octets Equality standard!(10);
    CertificateListExact "certificateListExactMatch" "2.5.13.38" Octets Equality standard!(9);
    AlgorithmIdentifier "algorithmIdentifierMatch" "2.5.13.40" Octets Equality standard!(49);
    AttributeCertificateExact "attributeCertificateExactMatch" "2.5.13.45" Octets Equality "1.3.6.1.4.1.4203.666.11.10.2.1";
    CaseExactIa5 "caseExactIA5Match" "1.3.6.1.4.1.1466.109.114.1" Exact Equality standard!(26);
    CaseIgnoreIa5 "caseIgnoreIA5Match" "1.3.6.1.4.1.1466.109.114.2" Folded Equality standard!(26);
    CaseIgnoreIa5Substrings "caseIgnoreIA5SubstringsMatch" "1.3.6.1.4.1.1466.109.114.3" Folded Substrings standard!(58);
    CaseExactIa5Substrings "caseExactIA5SubstringsMatch" "1.3.6.1.4.1.4203.1.2.1" Exact Substrings standard!(58);
    Uuid "UUIDMatch" "1.3.6.1.1.16.2" Uuid Equality "1.3.6.1.1.16.1";
    UuidOrdering "UUIDOrderingMatch" "1.3.6.1.1.16.3" Uuid Ordering "1.3.6.1.1.16.1";
    Csn "CSNMatch" "1.3.6.1.4.1.4203.666.11.2.2" Csn Equality "1.3.6.1.4.1.4203.666.11.2.1";
    CsnOrdering "CSNOrderingMatch" "1.3.6.1.4.1.4203.666.11.2.3" Csn Ordering "1.3.6.1.4.1.4203.666.11.2.1";
    Authz "authzMatch" "1.3.6.1.4.1.4203.666.4.12" Exact Equality "1.3.6.1.4.1.4203.666.2.7";
    IntegerBitAnd "integerBitAndMatch" "1.2.840.113556.1.4.803" Integer Extension standard!(27);
    IntegerBitOr "integerBitOrMatch" "1.2.840.113556.1.4.804" Integer Extension standard!(27);
    InChain "inChainMatch" "1.2.840.113556.1.4.1941" Dn Extension standard!(12);
}

impl Rule {
    pub fn named(name_or_oid: &[u8]) -> Option<Rule> {
        static NAMES: LazyLock<NameTable> = LazyLock::new(|| {
            NameTable::new(FACTS.iter().enumerate().flat_map(|(at, facts)| [(facts.name, at), (facts.oid, at)]))
        });
        NAMES.find(name_or_oid).map(|at| RULES[at])
    }

    pub fn name(self) -> &'static str {
        FACTS[self as usize].name
    }

    pub fn oid(self) -> &'static str {
        FACTS[self as usize].oid
    }

    /// Appends the form in which values compare as plain bytes, for equality and for order. Appends nothing on error.
    #[inline]
    pub fn normalize(self, schema: &Schema, value: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
        self.form().append(schema, value, 0, out)
    }

    /// Whether both rules normalize alike, so that an index built for one serves the other.
    #[inline]
    pub fn same_form(self, other: Rule) -> bool {
        self.form() == other.form()
    }

    pub fn is_ordering(self) -> bool {
        self.purpose() == Purpose::Ordering
    }

    /// Whether an extensible match or a sort may use this rule on values of `kind`.
    pub fn applies_to(self, kind: &AttributeType) -> bool {
        use Syntax::*;
        [kind.equality, kind.ordering, kind.substrings].iter().flatten().any(|own| own.same_form(self))
            || matches!(
                (self.form(), kind.syntax),
                (Form::Folded | Form::Exact, Directory | Printable | Country | Telephone | Ia5 | UtcTime)
                    | (Form::Dn, Dn | NameAndUid)
                    | (Form::Integer, Integer)
                    | (Form::Numeric, Numeric)
                    | (Form::Time, Time)
                    | (Form::Boolean, Boolean)
                    | (Form::Octets, Octets)
            )
    }

    /// The rule of the same form for another purpose.
    pub(crate) fn sibling(self, purpose: Purpose) -> Option<Rule> {
        RULES.iter().copied().find(|rule| rule.same_form(self) && rule.purpose() == purpose)
    }

    #[inline]
    pub(crate) fn form(self) -> Form {
        FACTS[self as usize].form
    }

    pub(crate) fn purpose(self) -> Purpose {
        FACTS[self as usize].purpose
    }

    pub(crate) fn assertion_syntax(self) -> &'static str {
        FACTS[self as usize].assertion_syntax
    }
}
