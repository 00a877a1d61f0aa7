//! From the `[[access]]` tables of a config to rules. Whatever could not work as it reads is refused.

use std::fmt;
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use ipnet::IpNet;
use schema::{Dn, Filter};
use storage::Settings;

use super::PASSWORD;
use super::group::{Group, Groups};
use super::raise::{Raise, SearchLimits};
use super::rule::{Attributes, Place, Right, Rule, RuleSet, Rules, Subject};
use crate::config::{AccessTable, Config, ConfigError, Raised, Spanned, attribute};

type Text = Spanned<String>;
type Result<T> = std::result::Result<T, ConfigError>;

const DIRECT: &str = "group/";

impl Rules {
    pub fn load(config: &Config, store: &Settings) -> Result<Arc<Self>> {
        let mut loader = Loader { config, store, groups: Groups::default() };
        if let Some(extra) = config.access.get(RuleSet::CAPACITY) {
            let text = format_args!("there may be at most {} access rules; join some by a group", RuleSet::CAPACITY);
            return Err(config.error_at(extra.span(), text));
        }
        let list: Vec<_> = match &config.access[..] {
            [] => built_in(),
            tables => tables.iter().map(|table| loader.rule(table.get_ref(), table.span())).collect::<Result<_>>()?,
        };
        let raises = config.raised_limits.iter().map(|table| loader.raise(table)).collect::<Result<_>>()?;
        let (schema, suffix) = (store.schema.clone(), store.suffix.clone());
        let refuses_binds = list.iter().any(|rule| rule.rights.contains(&Right::Bind));
        Ok(Arc::new(Self { list, refuses_binds, schema, suffix, groups: loader.groups, raises }))
    }
}

fn built_in() -> Vec<Rule> {
    let allow = |who, right, named: Vec<String>| Rule {
        line: None,
        who: vec![who],
        unless: Vec::new(),
        networks: Vec::new(),
        tls: None,
        place: Place::Everywhere,
        filter: None,
        filter_text: None,
        attributes: Attributes { wildcard: named.is_empty(), named, except: Vec::new() },
        denies: false,
        rights: vec![right],
    };
    vec![allow(Subject::Users, Right::Read, Vec::new()), allow(Subject::Own, Right::Write, vec![PASSWORD.into()])]
}

struct Loader<'a> {
    config: &'a Config,
    store: &'a Settings,
    groups: Groups,
}

impl Loader<'_> {
    fn rule(&mut self, table: &AccessTable, span: Range<usize>) -> Result<Rule> {
        let (denies, rights) = match (&table.allow, &table.deny) {
            (Some(rights), None) => (false, rights),
            (None, Some(rights)) => (true, rights),
            _ => return Err(self.config.error_at(span, "give this rule either `allow` or `deny`, such as [\"read\"]")),
        };
        let from = table.from.as_ref().map(|from| self.filled(from)).transpose()?.unwrap_or_default();
        let rule = Rule {
            line: Some(self.config.line_at(span)),
            who: self.filled(&table.who)?.iter().map(|text| self.subject(text)).collect::<Result<_>>()?,
            unless: table.unless.iter().map(|text| self.subject(text)).collect::<Result<_>>()?,
            networks: from.iter().map(|text| self.network(text)).collect::<Result<_>>()?,
            tls: table.tls,
            place: self.place(table)?,
            filter: table.filter.as_ref().map(|text| self.filter(text)).transpose()?,
            filter_text: table.filter.as_ref().map(|text| text.get_ref().clone()),
            attributes: self.attributes(table)?,
            denies,
            rights: self.filled(rights)?.to_vec(),
        };
        if let Some(text) = bind_fault(&rule) {
            return Err(self.fault(rights, text));
        }
        let is_open = rule.who.iter().any(|who| matches!(who, Subject::Anyone | Subject::Anonymous));
        if is_open && !denies && rule.rights.iter().any(|&right| right != Right::Read) {
            return Err(self.fault(rights, "anonymous clients never write; give these rights to \"users\""));
        }
        if rule.rights.contains(&Right::Delete) && !rule.attributes.is_all() {
            let text = "\"delete\" removes whole entries, but this rule is about some attributes; \
                        write \"write\" to delete values, or give \"delete\" a rule of its own";
            return Err(self.fault(rights, text));
        }
        Ok(rule)
    }

    fn subject(&mut self, text: &Text) -> Result<Subject> {
        let (kind, rest) = text.get_ref().split_once(':').unwrap_or((text.get_ref(), ""));
        let rest = Spanned::new(text.span(), rest.trim().to_owned());
        Ok(match (kind, rest.get_ref().is_empty()) {
            ("anyone", true) => Subject::Anyone,
            ("anonymous", true) => Subject::Anonymous,
            ("users", true) => Subject::Users,
            ("self", true) => Subject::Own,
            // SASL EXTERNAL can give a client a DN outside the suffix.
            ("dn", false) => Subject::Dn(self.dn(&rest)?),
            ("subtree", false) => Subject::Subtree(self.dn(&rest)?),
            ("parent", false) => Subject::Parent(self.dn(&rest)?),
            ("group", false) => Subject::Group(self.group(&rest)?),
            (_, false) if kind.starts_with(DIRECT) => Subject::Group(self.group(text)?),
            ("attribute", false) => match attribute(self.config, &self.store.schema, &rest)? {
                kind if kind.is_dn() => Subject::NamedIn(kind),
                _ => return Err(self.fault(text, "this attribute holds no DNs; name one such as owner or manager")),
            },
            _ => {
                let mend = "write anyone, anonymous, users, self, dn:DN, subtree:DN, parent:DN, group:DN, \
                            group/CLASS/ATTRIBUTE:DN or attribute:NAME";
                return Err(self.fault(text, format_args!("{:?} names nobody; {mend}", text.get_ref())));
            }
        })
    }

    /// A DN, or `group/CLASS/ATTRIBUTE:DN`.
    fn group(&mut self, text: &Text) -> Result<usize> {
        let Some(rest) = text.get_ref().strip_prefix(DIRECT) else {
            return Ok(self.groups.place(Group { dn: self.dn_in_suffix(text)?, direct: None }));
        };
        let part = |part: &str| Spanned::new(text.span(), part.trim().to_owned());
        let parts = rest.split_once(':').and_then(|(names, dn)| Some((names.split_once('/')?, dn)));
        let ((class, name), dn) = parts
            .ok_or_else(|| self.fault(text, "name the class and the attribute, as in group/groupOfNames/member:DN"))?;
        let unknown =
            || self.fault(text, format_args!("the class {class:?} is unknown; name one such as groupOfNames"));
        let class = self.store.schema.class(class.as_bytes()).ok_or_else(unknown)?.name.clone();
        let kind = attribute(self.config, &self.store.schema, &part(name))?;
        if !kind.is_dn() || kind.operational {
            return Err(self.fault(text, "this is no user attribute that holds DNs; name one such as member"));
        }
        Ok(self.groups.place(Group { dn: self.dn_in_suffix(&part(dn))?, direct: Some((class, kind)) }))
    }

    fn raise(&mut self, table: &Raised) -> Result<Raise> {
        Ok(Raise {
            accounts: table.accounts.iter().map(|text| self.dn(text)).collect::<Result<_>>()?,
            groups: table.groups.iter().map(|text| self.group(text)).collect::<Result<_>>()?,
            limits: SearchLimits {
                size: table.search_size,
                total: table.search_total,
                sync_total: table.sync_total,
                time: table.search_time,
            },
        })
    }

    fn network(&self, text: &Text) -> Result<IpNet> {
        let network = text.get_ref().parse().or_else(|_| text.get_ref().parse::<IpAddr>().map(IpNet::from));
        network.map_err(|_| self.fault(text, "this is not an IP address or a network; write one like \"10.0.0.0/8\""))
    }

    fn place(&self, table: &AccessTable) -> Result<Place> {
        match (&table.subtree, &table.parent, &table.entry) {
            (None, None, None) => Ok(Place::Everywhere),
            (Some(top), None, None) => {
                let top = self.dn_in_suffix(top)?;
                Ok(if top == self.store.suffix { Place::Everywhere } else { Place::Subtree(top) })
            }
            (None, Some(parent), None) => self.dn_in_suffix(parent).map(Place::Parent),
            (None, None, Some(entry)) => self.dn_in_suffix(entry).map(Place::Entry),
            (_, _, Some(extra)) | (_, Some(extra), _) => {
                Err(self.fault(extra, "a rule has only one of `subtree`, `parent` and `entry`; remove the others"))
            }
        }
    }

    fn filter(&self, text: &Text) -> Result<Filter> {
        let filter = Filter::parse(&self.store.schema, text.get_ref()).map_err(|error| self.fault(text, error))?;
        let undefined = "a part of this filter can never match; check its attribute names, values and matching rules";
        if is_defined(&filter) { Ok(filter) } else { Err(self.fault(text, undefined)) }
    }

    fn attributes(&self, table: &AccessTable) -> Result<Attributes> {
        let listed = table.attributes.as_ref().map(|names| self.filled(names)).transpose()?.unwrap_or_default();
        let (stars, named): (Vec<_>, Vec<_>) = listed.iter().partition(|name| name.get_ref() == "*");
        let families = |names: Vec<&Text>| {
            let mut all = Vec::new();
            for name in names {
                all.extend_from_slice(&attribute(self.config, &self.store.schema, name)?.family);
            }
            Ok(all)
        };
        let wildcard = listed.is_empty() || !stars.is_empty();
        Ok(Attributes { wildcard, named: families(named)?, except: families(table.except.iter().collect())? })
    }

    fn dn(&self, text: &Text) -> Result<Dn> {
        self.store.schema.parse_dn(text.get_ref().as_bytes()).map_err(|error| self.fault(text, error))
    }

    fn dn_in_suffix(&self, text: &Text) -> Result<Dn> {
        let (dn, suffix) = (self.dn(text)?, &self.store.suffix);
        let outside = || self.fault(text, format_args!("this DN is outside the suffix; end it with {suffix}"));
        if dn.is_within(suffix) { Ok(dn) } else { Err(outside()) }
    }

    /// An empty list could be taken for "all" as well as for "none".
    fn filled<'t, T>(&self, list: &'t Spanned<Vec<T>>) -> Result<&'t [T]> {
        match &list.get_ref()[..] {
            [] => Err(self.fault(list, "this list is empty; fill it, or remove the rule")),
            items => Ok(items),
        }
    }

    fn fault<T>(&self, value: &Spanned<T>, message: impl fmt::Display) -> ConfigError {
        self.config.error_at(value.span(), message)
    }
}

fn bind_fault(rule: &Rule) -> Option<&'static str> {
    if !rule.rights.contains(&Right::Bind) {
        None
    } else if !rule.denies {
        Some("every account may bind unless a rule denies it; write `deny`, and name the exceptions in `unless`")
    } else if rule.who.iter().chain(&rule.unless).any(|who| matches!(who, Subject::Anonymous)) {
        Some("for \"bind\", the client is the account that binds, and never anonymous; write \"anyone\" for all")
    } else if !rule.attributes.is_all() && (rule.attributes.wildcard || rule.attributes.named != [PASSWORD]) {
        Some("a bind checks only userPassword; name just that, or no attributes to refuse certificates too")
    } else {
        None
    }
}

fn is_defined(filter: &Filter) -> bool {
    match filter {
        Filter::And(parts) | Filter::Or(parts) => parts.iter().all(is_defined),
        Filter::Not(inner) => is_defined(inner),
        Filter::Item(_) => true,
        Filter::Undefined => false,
    }
}
