//! Parses one definition (RFC 4512 4.1). Like the servers that people's files were written for, it takes keywords
//! in any order and case, and names with or without quotes.

use super::{Place, SchemaCause, SchemaError};
use crate::names::{excerpt, is_name};
use crate::{ClassKind, Usage};

/// Leaves room for options within the limit on a description.
const MAX_NAME_BYTES: usize = 100;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum Subject {
    Syntax,
    Attribute,
    Class,
}

#[derive(Clone, Debug)]
pub(super) struct Definition {
    pub(super) subject: Subject,
    pub(super) place: Place,
    pub(super) oid: String,
    pub(super) names: Vec<String>,
    pub(super) remark: Option<String>,
    /// 389 gives an attribute that names no rules those that suit its syntax.
    pub(super) rules_from_syntax: bool,
    pub(super) terms: Terms,
}

/// What a definition says, with references still as text.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(super) struct Terms {
    pub(super) superiors: Vec<String>,
    /// Equality, ordering and substrings.
    pub(super) rules: [Option<String>; 3],
    /// For a syntax, the one that stands in for it.
    pub(super) syntax: Option<String>,
    pub(super) single_value: bool,
    pub(super) collective: bool,
    pub(super) no_user_modification: bool,
    pub(super) usage: Usage,
    pub(super) kind: ClassKind,
    pub(super) must: Vec<String>,
    pub(super) may: Vec<String>,
}

impl Definition {
    pub(super) fn parse(subject: Subject, place: Place, text: &str) -> Result<Self, SchemaError> {
        let mut definition = Self {
            subject,
            place,
            oid: String::new(),
            names: Vec::new(),
            remark: None,
            rules_from_syntax: false,
            terms: Terms::default(),
        };
        let mut tokens = Tokens { rest: text.trim_end() };
        if let Err(cause) = definition.read(&mut tokens) {
            let read = &text[..text.trim_end().len() - tokens.rest.len()];
            definition.place.line += read.matches('\n').count() as u64;
            return Err(definition.place.error(cause));
        }
        let terms = &mut definition.terms;
        for list in [&mut terms.superiors, &mut terms.must, &mut terms.may] {
            list.sort_by_key(|name| name.to_ascii_lowercase());
        }
        Ok(definition)
    }

    /// The first name, or failing that the OID.
    pub(super) fn name(&self) -> &str {
        self.names.first().unwrap_or(&self.oid)
    }

    /// Everything by which it can be referred to.
    pub(super) fn labels(&self) -> impl Iterator<Item = &str> {
        self.names.iter().chain([&self.oid]).map(String::as_str)
    }

    fn read(&mut self, tokens: &mut Tokens) -> Result<(), SchemaCause> {
        match tokens.next()? {
            Token::Open => self.oid = tokens.word()?,
            other => return Err(other.unexpected("`(`")),
        }
        loop {
            match tokens.next()? {
                Token::Word(keyword) => self.read_term(keyword, tokens)?,
                Token::Close => break,
                other => return Err(other.unexpected("a keyword or `)`")),
            }
        }
        match tokens.next()? {
            Token::End => Ok(()),
            other => Err(other.unexpected("nothing more")),
        }
    }

    fn read_term(&mut self, keyword: &str, tokens: &mut Tokens) -> Result<(), SchemaCause> {
        use Subject::{Attribute, Class, Syntax};
        let terms = &mut self.terms;
        match (self.subject, keyword.to_ascii_uppercase().as_str()) {
            (_, "NAME") => {
                self.names = tokens.list()?;
                if let Some(bad) =
                    self.names.iter().find(|name| !is_name(name.as_bytes()) || name.len() > MAX_NAME_BYTES)
                {
                    return Err(SchemaCause::BadName(excerpt(bad.as_bytes())));
                }
            }
            (_, "DESC") => {
                let text = tokens.word()?.replace('\n', " ");
                self.remark = Some(text.replace("\\27", "'").replace("\\5c", "\\5C").replace("\\5C", "\\"));
            }
            (_, "OBSOLETE") => {}
            (Attribute, "SUP") => terms.superiors = vec![tokens.word()?],
            (Attribute, "EQUALITY") => terms.rules[0] = Some(tokens.word()?),
            (Attribute, "ORDERING") => terms.rules[1] = Some(tokens.word()?),
            (Attribute, "SUBSTR" | "SUBSTRINGS") => terms.rules[2] = Some(tokens.word()?),
            // A length in braces is the least that a server should support, not a limit.
            (Attribute, "SYNTAX") | (Syntax, "X-SUBST") => {
                terms.syntax = tokens.word()?.split('{').next().map(str::to_owned)
            }
            (Attribute, "SINGLE-VALUE") => terms.single_value = true,
            (Attribute, "COLLECTIVE") => terms.collective = true,
            (Attribute, "NO-USER-MODIFICATION") => terms.no_user_modification = true,
            (Attribute, "USAGE") => {
                let word = tokens.word()?;
                let usage = Usage::ALL.into_iter().find(|usage| usage.keyword().eq_ignore_ascii_case(&word));
                terms.usage =
                    usage.ok_or_else(|| Token::Word(&word).unexpected("a usage such as directoryOperation"))?;
            }
            (Class, "SUP") => terms.superiors = tokens.list()?,
            (Class, "ABSTRACT") => terms.kind = ClassKind::Abstract,
            (Class, "STRUCTURAL") => terms.kind = ClassKind::Structural,
            (Class, "AUXILIARY") => terms.kind = ClassKind::Auxiliary,
            (Class, "MUST") => terms.must.extend(tokens.list()?),
            (Class, "MAY") => terms.may.extend(tokens.list()?),
            (_, extension) if extension.starts_with("X-") => drop(tokens.list()?),
            _ => return Err(Token::Word(keyword).unexpected("a keyword or `)`")),
        }
        Ok(())
    }
}

struct Tokens<'a> {
    rest: &'a str,
}

enum Token<'a> {
    Open,
    Close,
    Word(&'a str),
    Quoted(&'a str),
    End,
}

impl<'a> Tokens<'a> {
    fn next(&mut self) -> Result<Token<'a>, SchemaCause> {
        let is_gap = |c: char| c.is_whitespace() || c == '$';
        self.rest = self.rest.trim_start_matches(is_gap);
        let text = self.rest;
        let (token, length) = match text.chars().next() {
            None => (Token::End, 0),
            Some('(') => (Token::Open, 1),
            Some(')') => (Token::Close, 1),
            Some(quote @ ('\'' | '"')) => {
                // An apostrophe inside a word, as in a remark about a user's name, does not end the string.
                let mut quotes = text.match_indices(quote).skip(1).map(|(at, _)| at);
                let end = quotes.find(|&at| !text[at + 1..].starts_with(char::is_lowercase));
                let end = end.ok_or_else(|| Token::End.unexpected("a closing quote"))?;
                (Token::Quoted(&text[1..end]), end + 1)
            }
            Some(_) => {
                let end = text.find(|c| is_gap(c) || matches!(c, '(' | ')' | '\'')).unwrap_or(text.len());
                (Token::Word(&text[..end]), end)
            }
        };
        self.rest = &text[length..];
        Ok(token)
    }

    fn word(&mut self) -> Result<String, SchemaCause> {
        match self.next()? {
            Token::Word(text) | Token::Quoted(text) => Ok(text.to_owned()),
            other => Err(other.unexpected("a name, an OID or quoted text")),
        }
    }

    /// One word, or any number in parentheses.
    fn list(&mut self) -> Result<Vec<String>, SchemaCause> {
        let Some(rest) = self.rest.trim_start().strip_prefix('(') else { return Ok(vec![self.word()?]) };
        self.rest = rest;
        let mut words = Vec::new();
        loop {
            match self.next()? {
                Token::Word(text) | Token::Quoted(text) => words.push(text.to_owned()),
                Token::Close => return Ok(words),
                other => return Err(other.unexpected("a name or `)`")),
            }
        }
    }
}

impl Token<'_> {
    fn unexpected(&self, wanted: &'static str) -> SchemaCause {
        let found = match self {
            Self::Open => "`(`".into(),
            Self::Close => "`)`".into(),
            Self::Word(text) | Self::Quoted(text) => format!("`{}`", excerpt(text.as_bytes())),
            Self::End => "the end".into(),
        };
        SchemaCause::Unexpected { found, wanted }
    }
}
