//! `security`, `require`, `disallow` and `restrict`, which refuse operations whatever the rules say.

use super::super::notes::Origin;
use super::facts::{About, Fact};
use super::logic::{ALWAYS, Condition, NEVER};
use super::parse::Term;
use super::terms::Terms;
use crate::access::Right;

pub const RIGHTS: [Right; 5] = [Right::Read, Right::Write, Right::Add, Right::Delete, Right::Rename];
const WRITES: &[Right] = RIGHTS.split_at(1).1;

pub struct Guards {
    /// By the right's place in [`RIGHTS`].
    passes: [Condition; 5],
    pub binds_need_tls: bool,
    /// Where slapd refuses every password.
    pub no_passwords: Option<Origin>,
}

impl Guards {
    pub fn new(terms: &Terms<'_>) -> Self {
        let (original, facts) = (terms.original, terms.facts);
        let mut guards = Self { passes: [ALWAYS; 5], binds_need_tls: false, no_passwords: None };
        let mut need = |rights: &[Right], condition| {
            for (pass, _) in guards.passes.iter_mut().zip(RIGHTS).filter(|(_, right)| rights.contains(right)) {
                *pass = facts.and(*pass, condition);
            }
        };
        for directive in ["security", "require", "disallow", "restrict"].into_iter().flat_map(|name| original.all(name))
        {
            let origin = &directive.origin;
            for term in directive.words.iter().map(|word| Term::parse(word)) {
                let said = format!("`{} {}`", directive.keyword, term.text);
                let unknown = || facts.unknown(About::Client, origin, &said);
                let bound = facts.of(Fact::Bound, origin);
                let is_security = directive.name == "security";
                guards.binds_need_tls |= is_security && term.value != "0" || term.key == "strong";
                if is_security && term.value.parse::<u32>().is_ok_and(|strength| strength > 128) {
                    original.notes.unenforced(origin, format_args!("{said}: a bind needs only TLS, of any strength"));
                }
                if ["bind_simple", "sasl"].contains(&&*term.key)
                    || directive.name == "restrict" && ["bind", "read", "all"].contains(&&*term.key)
                {
                    guards.no_passwords =
                        guards.no_passwords.take().or(Some(origin.clone())).filter(|_| term.value != "0");
                }
                match (directive.name.as_str(), term.key.as_str()) {
                    ("security", _) if term.value == "0" => {}
                    ("security", "ssf" | "tls") => need(&RIGHTS, terms.strength(&term, origin)),
                    ("security", "update_ssf" | "update_tls") => {
                        need(WRITES, terms.strength(&term, origin));
                        original.notes.lost(
                            origin,
                            format_args!("{said}: every bind needs TLS too, since no rule holds the admin"),
                        );
                    }
                    ("security", "update_sasl" | "update_transport") => need(WRITES, unknown()),
                    ("security", "simple_bind") | ("require", "ldapv3" | "none") | ("disallow", "bind_simple") => {}
                    ("require", "authc" | "strong") => need(&RIGHTS, bound),
                    ("require", "bind") | ("disallow", "bind_anon") => {
                        need(&RIGHTS, bound);
                        original.notes.lost(
                            origin,
                            format_args!("{said}: an anonymous bind succeeds, but anonymous clients get no access"),
                        );
                    }
                    ("security" | "require", _) => need(&RIGHTS, unknown()),
                    ("restrict", "bind") => {}
                    ("restrict", key) if !key.starts_with("extended") => {
                        let rights: &[Right] = match key {
                            "read" | "search" | "compare" => &[Right::Read],
                            "write" => WRITES,
                            "modify" => &[Right::Write],
                            "add" => &[Right::Add],
                            "delete" => &[Right::Delete],
                            "rename" | "modrdn" => &[Right::Rename],
                            _ => &RIGHTS,
                        };
                        need(rights, NEVER);
                        original.notes.unenforced(origin, format_args!("{said}: the admin is not held to it"));
                    }
                    _ => original.notes.unenforced(origin, format_args!("{said}: dirmesh has no such setting")),
                }
            }
        }
        need(WRITES, facts.of(Fact::Bound, &original.database.head.origin));
        for subordinate in original.subordinates() {
            need(&RIGHTS, facts.not(terms.subtree(&subordinate, &original.database.head.origin)));
        }
        guards
    }

    pub fn passes(&self, right: Right) -> Condition {
        RIGHTS.iter().zip(self.passes).find(|(known, _)| **known == right).map_or(NEVER, |(_, passes)| passes)
    }
}
