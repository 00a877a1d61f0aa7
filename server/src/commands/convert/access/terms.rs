//! The terms of a rule as conditions. Whatever dirmesh cannot test becomes an unknown fact.

use std::net::IpAddr;

use ipnet::IpNet;
use schema::{Dn, Filter, Test};

use super::super::notes::Origin;
use super::super::original::Original;
use super::facts::{About, Fact, Facts};
use super::logic::{ALWAYS, Condition, NEVER};
use super::parse::Term;
use super::pattern::{self, Pattern, Scope};

/// The least strength of any cipher that dirmesh agrees to.
const TLS_STRENGTH: u32 = 128;

/// Which entry a rule is tested on. Adding, deleting and renaming also need a privilege on the parent.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Side {
    Entry,
    Parent,
}

pub struct Terms<'a> {
    pub original: &'a Original<'a>,
    pub facts: &'a Facts,
    root_dn: Option<Dn>,
    lacks_certificate_check: bool,
}

impl<'a> Terms<'a> {
    pub fn new(
        original: &'a Original<'a>,
        facts: &'a Facts,
        root_dn: Option<Dn>,
        lacks_certificate_check: bool,
    ) -> Self {
        Self { original, facts, root_dn, lacks_certificate_check }
    }

    pub fn what(&self, term: &Term, side: Side, origin: &Origin) -> Condition {
        let unknown = |why: &str| self.facts.unknown(About::Entry, origin, format_args!("`{}`{why}", term.text));
        match (term.key.as_str(), side) {
            ("dn", _) if pattern::matches_all(&term.style, &term.value) => ALWAYS,
            ("dn", _) => match Pattern::parse(self.original.schema, &term.style, &term.value) {
                Some(Pattern { scope: Scope::Subtree, dn, .. }) if dn.is_root() => ALWAYS,
                Some(Pattern { scope, dn, is_exact }) if !dn.is_root() || matches!(scope, Scope::Base) => {
                    let why = match side {
                        Side::Entry => " (it counts only one level)",
                        Side::Parent => " on an entry's parent (it counts only one level)",
                    };
                    let place = self.place(&scope, &dn, side, origin, &|| unknown(why));
                    if is_exact { place } else { self.facts.and(place, unknown("")) }
                }
                _ => {
                    let surely = pattern::surely_matched(self.original.schema, &term.style, &term.value);
                    let surely =
                        surely.map_or(NEVER, |it| self.place(&it.scope, &it.dn, side, origin, &|| unknown("")));
                    self.facts.or(surely, unknown(""))
                }
            },
            ("filter", _) if term.value.trim_matches(['(', ')']).eq_ignore_ascii_case("objectClass=*") => ALWAYS,
            ("filter", Side::Parent) => unknown(" on an entry's parent"),
            ("filter", Side::Entry) => match Filter::parse(self.original.schema, &term.value) {
                Ok(filter) if self.matches_alike(&filter) => {
                    let text = term.value.trim();
                    self.facts
                        .of(Fact::Filter(if text.starts_with('(') { text.into() } else { format!("({text})") }), origin)
                }
                _ => unknown(""),
            },
            _ => unknown(""),
        }
    }

    fn matches_alike(&self, filter: &Filter) -> bool {
        match filter {
            Filter::And(parts) | Filter::Or(parts) => parts.iter().all(|part| self.matches_alike(part)),
            Filter::Not(inner) => self.matches_alike(inner),
            Filter::Undefined => false,
            Filter::Item(item) => {
                let is_kept_alike = item.attribute.as_ref().is_some_and(|it| match it.kind.name.as_str() {
                    "memberOf" => self.original.overlay("memberof").is_some(),
                    "pwdAccountLockedTime" | "pwdReset" | "pwdPolicySubentry" => true,
                    _ => !it.kind.operational,
                });
                is_kept_alike
                    && !item.dn_attributes
                    && !matches!(item.test, Test::Approximate { .. } | Test::InChain { .. })
            }
        }
    }

    fn place(&self, scope: &Scope, dn: &Dn, side: Side, origin: &Origin, unknown: &dyn Fn() -> Condition) -> Condition {
        let facts = self.facts;
        let is_suffix = || self.entry(&self.original.suffix, origin);
        let levels = match (scope, side) {
            (Scope::Base, Side::Entry) => return self.entry(dn, origin),
            (Scope::Subtree, Side::Entry) => return self.subtree(dn, origin),
            (Scope::Children, Side::Entry) => return self.children(dn, origin),
            (Scope::Level(levels), Side::Entry) => *levels,
            // slapd takes the root DSE for the parent of the suffix.
            (Scope::Base, Side::Parent) if dn.is_root() => return is_suffix(),
            (Scope::Base, Side::Parent) => 1,
            (Scope::Level(levels), Side::Parent) => levels + 1,
            (Scope::Subtree, Side::Parent) => return facts.but(self.children(dn, origin), is_suffix()),
            (Scope::Children, Side::Parent) => {
                let deeper = facts.but(self.children(dn, origin), self.level(dn, 1, origin, unknown));
                return facts.but(deeper, is_suffix());
            }
        };
        let level = self.level(dn, levels, origin, unknown);
        if side == Side::Parent { facts.but(level, is_suffix()) } else { level }
    }

    fn level(&self, top: &Dn, levels: usize, origin: &Origin, unknown: &dyn Fn() -> Condition) -> Condition {
        let (facts, suffix) = (self.facts, &self.original.suffix);
        if !top.is_within(suffix) {
            return match (top.depth() + levels).checked_sub(suffix.depth()).filter(|_| suffix.is_within(top)) {
                None => NEVER,
                Some(0) => self.entry(suffix, origin),
                Some(levels) => self.level(suffix, levels, origin, unknown),
            };
        }
        let first = facts.of(Fact::Parent(top.clone()), origin);
        if levels == 1 { first } else { facts.and(facts.but(self.children(top, origin), first), unknown()) }
    }

    fn entry(&self, dn: &Dn, origin: &Origin) -> Condition {
        if dn.is_within(&self.original.suffix) { self.facts.of(Fact::Entry(dn.clone()), origin) } else { NEVER }
    }

    pub fn subtree(&self, top: &Dn, origin: &Origin) -> Condition {
        self.under(top, Fact::Subtree, ALWAYS, origin)
    }

    fn children(&self, top: &Dn, origin: &Origin) -> Condition {
        self.facts.but(self.subtree(top, origin), self.entry(top, origin))
    }

    fn under(&self, top: &Dn, fact: fn(Dn) -> Fact, all: Condition, origin: &Origin) -> Condition {
        match &self.original.suffix {
            suffix if suffix.is_within(top) => all,
            suffix if top.is_within(suffix) => self.facts.of(fact(top.clone()), origin),
            _ => NEVER,
        }
    }

    pub fn who(&self, term: &Term, side: Side, origin: &Origin) -> Condition {
        let (facts, schema) = (self.facts, self.original.schema);
        let unknown = |why: &str| facts.unknown(About::Client, origin, format_args!("`{}`{why}", term.text));
        let bound = facts.of(Fact::Bound, origin);
        let some_user = |why| facts.and(bound, unknown(why));
        match (term.key.as_str(), term.style.as_str(), side) {
            ("*", ..) => ALWAYS,
            ("users", ..) => bound,
            ("anonymous", ..) => facts.not(bound),
            ("self", "" | "level{0}", Side::Entry) => facts.of(Fact::Own, origin),
            ("self", "" | "level{0}", Side::Parent) => {
                facts.but(some_user(" on an entry's parent"), facts.of(Fact::Own, origin))
            }
            ("self", ..) => {
                facts.but(some_user(""), if side == Side::Entry { facts.of(Fact::Own, origin) } else { NEVER })
            }
            ("dnattr", _, Side::Entry) => match schema.attribute(term.value.as_bytes()).filter(|kind| kind.is_dn()) {
                Some(kind) if !kind.operational => facts.of(Fact::NamedIn(kind.name.clone()), origin),
                _ => some_user(""),
            },
            ("dnattr", _, Side::Parent) => some_user(" on an entry's parent"),
            ("dn", "regex", _)
                if term.value == "*" || [".+", "^.+", ".+$", "^.+$", ".+$$", "^.+$$"].contains(&&*term.value) =>
            {
                bound
            }
            ("dn", style, _) if pattern::matches_all(style, &term.value) => ALWAYS,
            ("dn", style, _) => match Pattern::parse(schema, style, &term.value) {
                Some(pattern) if !pattern.dn.is_root() => self.clients(&pattern, term, origin, &|| unknown("")),
                Some(Pattern { scope: Scope::Base, .. }) => facts.not(bound),
                _ => match pattern::surely_matched(schema, style, &term.value) {
                    Some(surely) => facts.or(self.clients(&surely, term, origin, &|| unknown("")), some_user("")),
                    None if pattern::needs_a_name(style, &term.value) => some_user(""),
                    None => unknown(""),
                },
            },
            ("group", ..) => match group(self.original, term) {
                Some(group) => facts.of(Fact::Group(group), origin),
                None => some_user(""),
            },
            ("peername", "ip" | "ipv6", _) => match network(&term.value) {
                Some((network, false)) => facts.of(Fact::Network(network), origin),
                Some((network, true)) => facts.and(facts.of(Fact::Network(network), origin), unknown("")),
                None => unknown(""),
            },
            ("ssf" | "tls_ssf", ..) => self.strength(term, origin),
            _ => unknown(""),
        }
    }

    fn clients(&self, pattern: &Pattern, term: &Term, origin: &Origin, unknown: &dyn Fn() -> Condition) -> Condition {
        let (facts, suffix, dn) = (self.facts, &self.original.suffix, &pattern.dn);
        let is_admin = self.root_dn.as_ref() == Some(dn);
        // The admin is under no rule, and any other client is an entry.
        let one = if dn.is_within(suffix) && !is_admin { facts.of(Fact::Client(dn.clone()), origin) } else { NEVER };
        let all = || self.under(dn, Fact::ClientUnder, facts.of(Fact::Bound, origin), origin);
        if !dn.is_within(suffix) && !suffix.is_within(dn) && !is_admin {
            let mend = match dn.text().to_ascii_lowercase().contains("peercred") {
                true => "add an ldapi:// URL to `listen`, where root is the admin",
                false => "give it an entry, map it in [[sasl_external]], and write a rule for that",
            };
            self.original.notes.lost(origin, format_args!("`{}` is outside the suffix; {mend}", term.text));
        }
        match pattern.scope {
            Scope::Base => one,
            Scope::Subtree => all(),
            Scope::Children if pattern.is_exact => facts.but(all(), one),
            Scope::Level(1) if dn.is_within(suffix) => facts.of(Fact::ClientParent(dn.clone()), origin),
            Scope::Children | Scope::Level(_) => facts.and(facts.but(all(), one), unknown()),
        }
    }

    /// For a term whose value is a least strength that TLS can give.
    pub fn strength(&self, term: &Term, origin: &Origin) -> Condition {
        let facts = self.facts;
        let unknown = |why: &str| facts.unknown(About::Client, origin, format_args!("`{}`{why}", term.text));
        let tls = facts.of(Fact::Tls, origin);
        match term.value.parse::<u32>() {
            Ok(0) => ALWAYS,
            Ok(1..=TLS_STRENGTH) if self.lacks_certificate_check => {
                let proved =
                    facts.or(facts.of(Fact::Bound, origin), unknown(" with the client certificate that slapd demands"));
                facts.and(tls, proved)
            }
            Ok(1..=TLS_STRENGTH) => tls,
            Ok(_) => facts.and(tls, unknown(" (its TLS may have a strength of 128)")),
            Err(_) => unknown(""),
        }
    }
}

/// The group that a term names, as a config writes it, if dirmesh can look it up.
pub fn group(original: &Original<'_>, term: &Term) -> Option<String> {
    let qualifier =
        |at: usize, default: &'static str| term.qualifiers.get(at).map_or(default, String::as_str).as_bytes();
    let class = original.schema.class(qualifier(0, "groupOfNames"))?;
    // slapd does not look into subtypes.
    let attribute = original.schema.attribute(qualifier(1, "member"));
    let attribute = attribute.filter(|kind| kind.is_dn() && !kind.operational && kind.family.len() == 1)?;
    let dn = original.parse_dn(&term.value).filter(|dn| dn.is_within(&original.suffix))?;
    let is_literal = ["", "exact", "base"].contains(&term.style.as_str());
    is_literal.then(|| format!("group/{}/{}:{}", class.name, attribute.name, dn.text()))
}

/// Reads `address[%mask][{port}]`, and tells whether it has a port.
fn network(text: &str) -> Option<(IpNet, bool)> {
    let (text, has_port) = text.split_once('{').map_or((text, false), |(text, _)| (text, true));
    let network = match text.split_once('%') {
        Some((address, mask)) => IpNet::with_netmask(address.parse().ok()?, mask.parse().ok()?).ok()?,
        None => text.parse::<IpAddr>().ok()?.into(),
    };
    // slapd masks only the client's address, so one with bits beyond the mask matches nobody.
    (network.trunc() == network).then_some((network, has_port))
}
