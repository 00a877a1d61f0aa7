//! A synchronous LDAP client. A result code is an answer; a broken connection is a panic, except in `try_` methods.

use std::collections::HashSet;

use ldap3::{LdapConn, LdapConnSettings, LdapError, Mod, SearchEntry, SearchOptions, SearchResult};

use crate::code::{NO_SUCH_OBJECT, Outcome, SUCCESS};
use crate::request::Change;
use crate::wait::PATIENCE;
use crate::{ADMIN, ADMIN_PASSWORD, Entry, SUFFIX, Scope};

pub struct Client(LdapConn);

/// The writes whose effect a [`Ledger`](crate::Ledger) can foretell.
#[derive(Clone, Debug)]
pub enum Write {
    Add(Entry),
    Replace {
        dn: String,
        name: String,
        value: String,
    },
    Delete {
        dn: String,
    },
    /// Of a leaf, dropping the old RDN's value.
    Rename {
        dn: String,
        rdn: String,
    },
    /// Of a leaf.
    Move {
        dn: String,
        parent: String,
    },
    /// The ledger sees this and `Leave` in the entry's `memberOf`, so many nodes may change one group at once.
    Join {
        dn: String,
        group: String,
    },
    Leave {
        dn: String,
        group: String,
    },
}

impl Write {
    /// The entry whose state the write changes.
    pub fn dn(&self) -> &str {
        match self {
            Self::Add(Entry { dn, .. })
            | Self::Replace { dn, .. }
            | Self::Delete { dn }
            | Self::Rename { dn, .. }
            | Self::Move { dn, .. }
            | Self::Join { dn, .. }
            | Self::Leave { dn, .. } => dn,
        }
    }

    /// What the write makes of the entry at [`Self::dn`].
    pub fn applied_to(&self, before: Option<Entry>) -> Option<Entry> {
        match self {
            Self::Add(entry) => Some(entry.clone()),
            Self::Replace { name, value, .. } => Some(before?.with(name, value)),
            Self::Delete { .. } => None,
            Self::Rename { dn, rdn } => {
                let (name, value) = rdn.split_once('=').expect("a simple RDN");
                Some(Entry { dn: format!("{rdn},{}", split_dn(dn).1), ..before?.with(name, value) })
            }
            Self::Move { dn, parent } => Some(Entry { dn: format!("{},{parent}", split_dn(dn).0), ..before? }),
            Self::Join { group, .. } | Self::Leave { group, .. } => {
                let before = before?;
                let others = before.values("memberOf").into_iter().filter(|other| other != group).map(String::from);
                let groups: Vec<_> = others.chain(matches!(self, Self::Join { .. }).then(|| group.clone())).collect();
                Some(before.with_all("memberOf", groups))
            }
        }
    }
}

fn split_dn(dn: &str) -> (&str, &str) {
    dn.split_once(',').expect("a DN with a parent")
}

#[derive(Debug)]
pub struct Found {
    pub outcome: Outcome,
    /// Sorted, as are their attributes and values.
    pub entries: Vec<Entry>,
}

impl Found {
    #[track_caller]
    pub fn dns(&self) -> Vec<&str> {
        assert_eq!(self.outcome, SUCCESS);
        self.entries.iter().map(|entry| entry.dn.as_str()).collect()
    }
}

impl Client {
    #[track_caller]
    pub fn connect(url: &str) -> Self {
        Self::open(url, LdapConnSettings::new()).expect("a connection")
    }

    pub fn try_admin(url: &str) -> Result<Self, LdapError> {
        let mut client = Self::open(url, LdapConnSettings::new())?;
        client.ldap().simple_bind(ADMIN, ADMIN_PASSWORD)?.success()?;
        Ok(client)
    }

    pub(crate) fn open(url: &str, settings: LdapConnSettings) -> Result<Self, LdapError> {
        LdapConn::with_settings(settings.set_conn_timeout(PATIENCE), url).map(Self)
    }

    /// The library's connection, with a deadline on its next operation.
    pub fn ldap(&mut self) -> &mut LdapConn {
        self.0.with_timeout(PATIENCE)
    }

    #[track_caller]
    pub fn bind(&mut self, dn: &str, password: &str) -> Outcome {
        self.ldap().simple_bind(dn, password).expect("an answer to a bind").into()
    }

    #[track_caller]
    pub fn bound(mut self, dn: &str, password: &str) -> Self {
        assert_eq!(self.bind(dn, password), SUCCESS, "binding as {dn}");
        self
    }
}

/// Writing.
impl Client {
    #[track_caller]
    pub fn add(&mut self, entry: &Entry) -> Outcome {
        self.try_write(&Write::Add(entry.clone())).expect("an answer to an add")
    }

    #[track_caller]
    pub fn add_all(&mut self, entries: &[Entry]) {
        for entry in entries {
            assert_eq!(self.add(entry), SUCCESS, "adding {}", entry.dn);
        }
    }

    #[track_caller]
    pub fn modify(&mut self, dn: &str, changes: &[(Change, &str, &[&str])]) -> Outcome {
        let changes = changes.iter().map(|&(change, name, values)| {
            let values = values.iter().copied().collect();
            match change {
                Change::Add => Mod::Add(name, values),
                Change::Delete => Mod::Delete(name, values),
                Change::Replace => Mod::Replace(name, values),
            }
        });
        self.ldap().modify(dn, changes.collect()).expect("an answer to a modify").into()
    }

    #[track_caller]
    pub fn replace(&mut self, dn: &str, name: &str, value: &str) -> Outcome {
        self.modify(dn, &[(Change::Replace, name, &[value])])
    }

    #[track_caller]
    pub fn delete(&mut self, dn: &str) -> Outcome {
        self.ldap().delete(dn).expect("an answer to a delete").into()
    }

    /// Drops the old RDN's value.
    #[track_caller]
    pub fn rename(&mut self, dn: &str, rdn: &str, new_parent: Option<&str>) -> Outcome {
        self.ldap().modifydn(dn, rdn, true, new_parent).expect("an answer to a modify DN").into()
    }

    pub fn try_write(&mut self, write: &Write) -> Result<Outcome, LdapError> {
        let result = match write {
            Write::Add(entry) => {
                let attributes = entry.attributes.iter().map(|(name, values)| (name, values.iter().collect()));
                self.ldap().add(&entry.dn, attributes.collect())
            }
            Write::Replace { dn, name, value } => {
                self.ldap().modify(dn, vec![Mod::Replace(name, HashSet::from([value]))])
            }
            Write::Delete { dn } => self.ldap().delete(dn),
            Write::Rename { dn, rdn } => self.ldap().modifydn(dn, rdn, true, None),
            Write::Move { dn, parent } => self.ldap().modifydn(dn, split_dn(dn).0, true, Some(parent)),
            Write::Join { dn, group } => self.ldap().modify(group, vec![Mod::Add("member", [dn.as_str()].into())]),
            Write::Leave { dn, group } => self.ldap().modify(group, vec![Mod::Delete("member", [dn.as_str()].into())]),
        };
        result.map(Outcome::from)
    }
}

/// Reading.
impl Client {
    #[track_caller]
    pub fn compare(&mut self, dn: &str, name: &str, value: &str) -> Outcome {
        self.ldap().compare(dn, name, value).expect("an answer to a compare").0.into()
    }

    /// Applies to the next search alone.
    pub fn with_size_limit(&mut self, entries: i32) -> &mut Self {
        self.0.with_search_options(SearchOptions::new().sizelimit(entries));
        self
    }

    #[track_caller]
    pub fn search(&mut self, base: &str, scope: Scope, filter: &str, attributes: &[&str]) -> Found {
        self.try_search(base, scope, filter, attributes).expect("an answer to a search")
    }

    /// Searches the whole directory.
    #[track_caller]
    pub fn find(&mut self, filter: &str) -> Found {
        self.search(SUFFIX, Scope::Subtree, filter, &[])
    }

    /// The entry must exist. With no `attributes`, it has its user attributes.
    #[track_caller]
    pub fn read(&mut self, dn: &str, attributes: &[&str]) -> Entry {
        let mut found = self.search(dn, Scope::Base, "(objectClass=*)", attributes);
        assert!(found.outcome == SUCCESS && found.entries.len() == 1, "reading {dn}: {found:?}");
        found.entries.remove(0)
    }

    #[track_caller]
    pub fn has(&mut self, dn: &str) -> bool {
        !self.search(dn, Scope::Base, "(objectClass=*)", &["1.1"]).entries.is_empty()
    }

    /// Every entry, with all that nodes must agree on. The error is for a node that cannot say yet.
    pub fn directory(&mut self) -> Result<Vec<Entry>, String> {
        let found = self.try_search(SUFFIX, Scope::Subtree, "(objectClass=*)", &["*", "entryUUID", "memberOf"]);
        match found.map_err(|error| error.to_string())? {
            Found { outcome, entries } if outcome == SUCCESS || outcome == NO_SUCH_OBJECT => Ok(entries),
            Found { outcome, .. } => Err(format!("{outcome:?}")),
        }
    }

    pub fn try_search(
        &mut self,
        base: &str,
        scope: Scope,
        filter: &str,
        attributes: &[&str],
    ) -> Result<Found, LdapError> {
        let SearchResult(entries, result) = self.ldap().search(base, scope, filter, attributes)?;
        let mut entries: Vec<Entry> = entries.into_iter().map(SearchEntry::construct).map(sorted).collect();
        entries.sort_by(|a, b| a.dn.cmp(&b.dn));
        Ok(Found { outcome: result.into(), entries })
    }
}

fn sorted(entry: SearchEntry) -> Entry {
    let escape = |values: Vec<Vec<u8>>| values.iter().map(|value| value.escape_ascii().to_string()).collect();
    let binary = entry.bin_attrs.into_iter().map(|(name, values)| (name, escape(values)));
    let mut attributes: Vec<(String, Vec<String>)> = entry.attrs.into_iter().chain(binary).collect();
    attributes.iter_mut().for_each(|(_, values)| values.sort());
    attributes.sort();
    Entry { dn: entry.dn, attributes }
}
