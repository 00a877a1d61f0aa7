//! The sets of DNs that an access rule can name, and what a regular expression tells of its set.

use schema::{Dn, Schema};

pub enum Scope {
    Base,
    Subtree,
    Children,
    /// Exactly this many levels below.
    Level(usize),
}

pub struct Pattern {
    pub scope: Scope,
    pub dn: Dn,
    /// Otherwise it matches only some of the DNs in the scope.
    pub is_exact: bool,
}

impl Pattern {
    /// `None` if nothing is known of what it matches.
    pub fn parse(schema: &Schema, style: &str, text: &str) -> Option<Self> {
        let scope = match style {
            "" | "base" | "baseobject" | "exact" => Scope::Base,
            "sub" | "subtree" => Scope::Subtree,
            "children" => Scope::Children,
            "one" | "onelevel" => Scope::Level(1),
            "regex" => return Self::of_regex(schema, text),
            _ if style.ends_with("expand") && !style.starts_with("regex") => {
                let tail = text.rsplit_once('$')?.1.split_once(',')?.1;
                return Some(Self { scope: Scope::Children, dn: literal(schema, tail)?, is_exact: false });
            }
            _ => match style.strip_prefix("level{")?.strip_suffix('}')?.parse().ok().filter(|&levels| levels < 128)? {
                0 => Scope::Base,
                levels => Scope::Level(levels),
            },
        };
        Some(Self { scope, dn: schema.parse_dn(text.as_bytes()).ok()?, is_exact: true })
    }

    /// Only an expression that is anchored at its end says where its DNs lie.
    fn of_regex(schema: &Schema, text: &str) -> Option<Self> {
        let exact = |scope, tail| Some(Self { scope, dn: literal(schema, tail)?, is_exact: true });
        let text =
            text.split(',').enumerate().map(|(at, part)| if at == 0 { part } else { part.trim_start_matches(' ') });
        let text = text.collect::<Vec<_>>().join(",");
        let body = text.strip_suffix("$$").or(text.strip_suffix('$'))?;
        let heads = [
            (Scope::Subtree, &["^(.+,)?", "^(.*,)?", "(^|,)", "(,|^)"][..]),
            (Scope::Children, &["^.+,", "^.*,", ".+,", ".*,", "^(.+),", "^(.*),", "(.+),", "(.*),", ","]),
            (Scope::Level(1), &["^[^,]+,", "^([^,]+),"]),
            (Scope::Base, &["^"]),
        ];
        for (scope, heads) in heads {
            let mut tails = heads.iter().filter_map(|head| body.strip_prefix(head));
            if let Some(tail) = tails.find(|tail| literal(schema, tail).is_some()) {
                return exact(scope, tail);
            }
        }
        let mut tails = body.match_indices(',').filter(|_| !body.contains('|')).map(|(at, _)| &body[at + 1..]);
        Some(Self { scope: Scope::Children, dn: tails.find_map(|tail| literal(schema, tail))?, is_exact: false })
    }
}

/// The DNs that an expression with no anchor at its end surely matches. It matches others too.
pub fn surely_matched(schema: &Schema, style: &str, text: &str) -> Option<Pattern> {
    let anchored = if literal(schema, text).is_some() { format!("(^|,){text}$") } else { format!("{text}$") };
    Pattern::of_regex(schema, &anchored).filter(|pattern| style == "regex" && pattern.is_exact)
}

pub fn matches_all(style: &str, text: &str) -> bool {
    style == "regex" && ["*", ".*", ".*$", "^.*", "^.*$", ".*$$", "^.*$$"].contains(&text)
}

/// Whether an expression starts with a letter that it cannot do without, and so never fits an anonymous client.
pub fn needs_a_name(style: &str, text: &str) -> bool {
    let start = text.trim_start_matches('^').as_bytes().first_chunk::<2>();
    style == "regex" && !text.contains('|') && start.is_some_and(|start| start.iter().all(u8::is_ascii_alphabetic))
}

/// The DN that is all that an expression matches. slapd matches it against DNs in their normal form.
pub fn literal(schema: &Schema, text: &str) -> Option<Dn> {
    let plain = text.replace(r"\.", ".");
    let is_plain = text.replace(r"\.", "").chars().all(|c| c.is_ascii_alphanumeric() || "=,-_ @".contains(c));
    let is_normal = |rdn: &str| {
        rdn.split_once('=').is_some_and(|(name, value)| {
            schema.attribute(name.as_bytes()).is_some_and(|kind| kind.name.eq_ignore_ascii_case(name))
                && value.split(' ').all(|word| !word.is_empty() && !word.contains('='))
        })
    };
    schema.parse_dn(plain.as_bytes()).ok().filter(|_| is_plain && plain.split(',').all(is_normal))
}
