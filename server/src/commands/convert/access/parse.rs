//! One `access` directive, as slapd.access(5) has it.

use super::super::notes::{Origin, Result};
use super::super::slapd::Directive;

pub const AUTH: u8 = 1;
pub const COMPARE: u8 = 2;
pub const SEARCH: u8 = 4;
pub const READ: u8 = 8;
pub const ADD: u8 = 16;
pub const DELETE: u8 = 32;
pub const MANAGE: u8 = 64;
pub const READING: u8 = COMPARE | SEARCH | READ;
pub const WRITING: u8 = ADD | DELETE;

const WHO: &str = "dn dnattr group peername sockname domain sockurl set ssf transport_ssf tls_ssf sasl_ssf dynacl aci";

pub struct Acl {
    pub origin: Origin,
    /// All of them must fit.
    pub what: Vec<Term>,
    /// Empty for all.
    pub attributes: Vec<String>,
    pub clauses: Vec<Clause>,
}

/// `key[/qualifier]...[.style][=value]`
pub struct Term {
    pub text: String,
    pub key: String,
    pub qualifiers: Vec<String>,
    pub style: String,
    pub value: String,
}

pub struct Clause {
    pub text: String,
    pub who: Vec<Term>,
    /// As with `selfwrite`.
    pub is_for_own_dn: bool,
    pub sets: u8,
    pub clears: u8,
    pub control: Control,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Control {
    Stop,
    Continue,
    Break,
}

impl Acl {
    pub fn parse(directive: &Directive) -> Result<Self> {
        let wrong = |word: &str| {
            directive.origin.fault(format_args!("`{word}` does not belong here in an access rule; see slapd.access(5)"))
        };
        let mut parts = directive.words.split(|word| word.eq_ignore_ascii_case("by"));
        let mut acl = Self { origin: directive.origin.clone(), what: vec![], attributes: vec![], clauses: vec![] };
        if !directive.is("to") {
            return Err(wrong(directive.value()));
        }
        for word in parts.next().unwrap_or_default().iter().skip(1).filter(|word| *word != "*") {
            let term = Term::parse(word);
            match term.key.as_str() {
                _ if !word.contains('=') => return Err(wrong(word)),
                "attr" | "attrs" if !term.value.is_empty() => {
                    acl.attributes.extend(term.value.split(',').map(|name| name.trim().to_owned()));
                }
                "dn" | "filter" | "val" | "value" | "op" | "control" => acl.what.push(term),
                _ => return Err(wrong(word)),
            }
        }
        acl.clauses = parts.map(|words| Clause::parse(words).map_err(wrong)).collect::<Result<_>>()?;
        Ok(acl)
    }
}

impl Term {
    pub fn parse(word: &str) -> Self {
        let (left, value) = word.split_once('=').unwrap_or((word, ""));
        let left = left.to_ascii_lowercase();
        let (path, style) = left.split_once('.').unwrap_or((&left, ""));
        let mut path = path.split('/').map(String::from);
        // dirmesh lets only the admin act as someone else, so the real identity is the identity.
        let key = path.next().unwrap_or_default().trim_start_matches("real").into();
        Self { text: word.into(), key, qualifiers: path.collect(), style: style.into(), value: value.into() }
    }

    fn names_clients(&self) -> bool {
        ["*", "anonymous", "users", "self"].contains(&self.key.as_str()) && !self.text.contains('=')
            || WHO.split(' ').any(|key| key == self.key)
    }
}

impl Clause {
    /// Fails with the word at fault.
    fn parse(words: &[String]) -> std::result::Result<Self, &str> {
        let who: Vec<_> = words.iter().map(|word| Term::parse(word)).take_while(Term::names_clients).collect();
        let mut rest = &words[who.len()..];
        if who.is_empty() {
            return Err(rest.first().map_or("by", String::as_str));
        }
        let text = format!("by {}", words.join(" "));
        let mut clause = Self { text, who, is_for_own_dn: false, sets: 0, clears: 0, control: Control::Stop };
        if let [access, others @ ..] = rest {
            let access = access.to_ascii_lowercase();
            let bare = access.strip_prefix("realself").or(access.strip_prefix("self"));
            if let Some(change) = change(bare.unwrap_or(&access)) {
                (clause.is_for_own_dn, (clause.sets, clause.clears), rest) = (bare.is_some(), change, others);
            }
        }
        clause.control = match rest {
            [] => Control::Stop,
            [word] if word.eq_ignore_ascii_case("stop") => Control::Stop,
            [word] if word.eq_ignore_ascii_case("continue") => Control::Continue,
            [word] if word.eq_ignore_ascii_case("break") => Control::Break,
            [word, ..] => return Err(word),
        };
        Ok(clause)
    }
}

/// The privileges that it sets, and those that it clears.
fn change(access: &str) -> Option<(u8, u8)> {
    let letters = |letters: &str| {
        letters.chars().try_fold(0, |all, letter| {
            let known = [('x', AUTH), ('c', COMPARE), ('s', SEARCH), ('r', READ), ('a', ADD), ('z', DELETE)];
            let mut known = known.into_iter().chain([('w', WRITING), ('m', MANAGE), ('d', 0), ('i', 0), ('0', 0)]);
            Some(all | known.find(|&(known, _)| known == letter)?.1)
        })
    };
    let level = match access {
        "none" | "disclose" => "0",
        "auth" => "x",
        "compare" => "xc",
        "search" => "xcs",
        "read" | "increment" => "xcsr",
        "add" => "xcsra",
        "delete" => "xcsrz",
        "write" => "xcsrw",
        "manage" => "xcsrwm",
        _ => match access.split_at_checked(1)? {
            ("=", given) => given,
            ("+", given) => return Some((letters(given)?, 0)),
            // In slapd 2.5, taking away one half of write takes the other too.
            ("-", given) => {
                return Some((0, letters(given)? | if given.contains(['a', 'z', 'i']) { WRITING } else { 0 }));
            }
            _ => return None,
        },
    };
    letters(level).map(|sets| (sets, !sets))
}
