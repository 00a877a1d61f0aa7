//! The one database that is converted, with all else that its settings rest on.

use std::path::Path;

use schema::{Dn, Schema};

use super::data::Data;
use super::notes::{Fault, Notes, Result};
use super::slapd::{self, Database, Directive, Slapd};

/// The backends that hold a directory of their own.
const STORES: [&str; 7] = ["mdb", "hdb", "bdb", "wt", "ldif", "ldbm", "ndb"];
/// Each is the start of a name.
const TUNING: &str = "pidfile argsfile module threads toolthreads threadqueues listenerthreads concurrency db \
    directory maxsize maxreaders maxentrysize checkpoint envflags mode searchstack rtxnsize multival sortvals \
    cachesize idlcachesize idlexp index lastmod monitoring gentlehup configfile configdir connmaxpending tcpbuffer \
    maxderefdepth syncprov sp syncusesubentry reverselookup tlsdhparamfile tlsrandfile localssf passwordhash \
    passwordcryptsaltformat ppolicyhashcleartext ppolicyuselockout ppolicyforwardupdates memberofrefint memberofdn \
    refintmodifiersname updateref";
/// Values that leave a feature as it is with no line. `slaptest -F` writes them all out.
const DEFAULTS: [&str; 6] = ["false", "off", "none", "lang-", "cn=Subschema", "noplain,noanonymous"];
const OUT_OF_SERVICE: [&str; 2] = ["hidden", "disabled"];

pub struct Original<'a> {
    pub slapd: &'a Slapd,
    pub database: &'a Database,
    pub suffix: Dn,
    pub schema: &'a Schema,
    pub data: Option<Data>,
    pub notes: &'a Notes,
}

impl<'a> Original<'a> {
    pub fn new(
        slapd: &'a Slapd,
        schema: &'a Schema,
        notes: &'a Notes,
        wanted: Option<&str>,
        path: &Path,
    ) -> Result<Self> {
        let mut stores = Vec::new();
        for database in slapd.databases.iter().filter(|it| STORES.iter().any(|kind| it.head.is(kind))) {
            for suffix in database.all("suffix") {
                stores.push((database, dn(schema, suffix)?));
            }
        }
        let all = slapd.databases.iter().flat_map(|database| &database.directives).chain(&slapd.global);
        let logs: Vec<_> = all.filter(|it| ["logdb", "accesslogdb"].contains(&&*it.name)).collect();
        let is_main = |database: &Database, suffix: &Dn| {
            let mut switches = database.directives.iter().filter(|it| OUT_OF_SERVICE.contains(&&*it.name));
            !switches.any(Directive::is_on)
                && !stores.iter().any(|(_, other)| other != suffix && !other.is_root() && suffix.is_within(other))
                && !logs.iter().any(|log| dn(schema, log).is_ok_and(|log| log == *suffix))
        };
        let found = stores.iter().filter(|(_, suffix)| !suffix.is_root()).find(|(database, suffix)| match wanted {
            Some(wanted) => schema.parse_dn(wanted.as_bytes()).is_ok_and(|wanted| wanted == *suffix),
            None => is_main(database, suffix),
        });
        let Some((database, suffix)) = found.cloned() else {
            let known: Vec<_> = stores.iter().filter(|(_, it)| !it.is_root()).map(|(_, it)| it.text()).collect();
            let path = path.display();
            return Err(Fault(match known.join("; ") {
                known if known.is_empty() => format!(
                    "{path} has no database with a suffix; name a slapd.conf, the slapd.d folder, or the output of \
                     `slapcat -n0`"
                ),
                known => format!("{path} serves no such database; give --suffix one of: {known}"),
            }));
        };
        Ok(Self { slapd, database, suffix, schema, data: None, notes })
    }

    /// Those of the server, and then those of the database.
    pub fn all(&self, name: &'a str) -> impl Iterator<Item = &'a Directive> + use<'a> {
        slapd::named(&self.slapd.global, name).chain(self.database.all(name))
    }

    pub fn last(&self, name: &'a str) -> Option<&'a Directive> {
        self.all(name).last()
    }

    pub fn is_on(&self, name: &'a str) -> bool {
        self.last(name).is_some_and(Directive::is_on)
    }

    pub fn overlay(&self, name: &str) -> Option<&'a Directive> {
        self.all("overlay").find(|overlay| overlay.is(name))
    }

    pub fn dn(&self, directive: &Directive) -> Result<Dn> {
        dn(self.schema, directive)
    }

    pub fn parse_dn(&self, text: &str) -> Option<Dn> {
        self.schema.parse_dn(text.as_bytes()).ok()
    }

    pub fn root_dn(&self) -> Result<Option<Dn>> {
        let given = self.database.all("rootdn").last().map(|directive| self.dn(directive)).transpose()?;
        Ok(given.filter(|dn| !dn.is_root()))
    }

    /// The suffixes of other databases that lie inside this one's, and have rules of their own.
    pub fn subordinates(&self) -> Vec<Dn> {
        let suffixes = self.others().flat_map(|other| other.all("suffix")).filter_map(|it| self.dn(it).ok());
        suffixes.filter(|suffix| *suffix != self.suffix && suffix.is_within(&self.suffix)).collect()
    }

    fn others(&self) -> impl Iterator<Item = &'a Database> {
        self.slapd.databases.iter().filter(|other| !std::ptr::eq(*other, self.database))
    }

    /// Lists all that no part of the conversion has asked for.
    pub fn list_the_rest(&self) {
        let notes = self.notes;
        for Database { head, directives } in self.others() {
            let suffix = slapd::named(directives, "suffix").next();
            let name = format!(
                "the {} database{}",
                head.value(),
                suffix.map_or(String::new(), |it| format!(" {}", it.value()))
            );
            match suffix.and_then(|suffix| self.dn(suffix).ok()) {
                None => notes.unneeded(&head.origin, name),
                Some(suffix) if self.subordinates().contains(&suffix) => {
                    notes.lost(&head.origin, format_args!("{name}, with its rules; only the admin has access there"));
                }
                Some(_) => {
                    notes.lost(&head.origin, format_args!("{name}; a node serves one suffix, chosen by --suffix"))
                }
            }
        }
        for suffix in self.database.all("suffix").filter(|it| self.dn(it).is_ok_and(|dn| dn != self.suffix)) {
            notes.lost(&suffix.origin, "a second suffix; a node serves one, chosen by --suffix");
        }
        for directive in self.slapd.global.iter().chain(&self.database.directives).filter(|it| !it.is_taken()) {
            let Directive { origin, keyword, name, .. } = directive;
            let is_off = DEFAULTS.iter().any(|value| directive.is(value));
            if is_off || TUNING.split(' ').any(|start| name.starts_with(start)) {
                notes.unneeded(origin, format_args!("`{keyword}`"));
            } else if ["constraint", "ditcontentrule", "tlsciphersuite", "saslsecprops"]
                .iter()
                .any(|it| name.starts_with(it))
            {
                notes.unenforced(origin, format_args!("`{keyword}`: dirmesh has no such setting"));
            } else {
                notes.lost(origin, format_args!("`{keyword}`: dirmesh has no such setting"));
            }
        }
    }
}

fn dn(schema: &Schema, directive: &Directive) -> Result<Dn> {
    if directive.words.len() > 1 {
        return Err(directive.origin.fault(format_args!("`{}` takes one DN; put it in quotes", directive.keyword)));
    }
    schema.parse_dn(directive.value().as_bytes()).map_err(|error| directive.origin.fault(error))
}
