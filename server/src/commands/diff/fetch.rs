//! Reads one server: all of a subtree, or an error.

use std::{env, io};

use rasn::prelude::*;
use rasn_ldap::SearchRequestScope;
use schema::{Schema, SchemaBuilder, ldif};

use super::compare::Rules;
use crate::client::{self, Client, ClientError, Entry, Remote, Reply};
use crate::commands::progress::note;
use crate::protocol::{ResultCode, oid};
use crate::spool::{Sorted, Spool};

/// OpenLDAP's usual size limit, which also bounds its pages.
const PAGE_ENTRIES: u32 = 500;

#[derive(AsnType, Decode, Encode)]
struct Page {
    size: u32,
    cookie: OctetString,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("cannot keep the entries in a temporary file ({0}); set TMPDIR to a folder with room")]
    Spool(#[from] io::Error),
}

pub(super) struct Server<'a> {
    remote: &'a Remote,
    client: Client,
}

impl<'a> Server<'a> {
    pub(super) async fn open(remote: &'a Remote) -> Result<Self, String> {
        Ok(Self { remote, client: Client::open(remote).await.map_err(|error| blame(remote, error))? })
    }

    pub(super) async fn suffixes(&mut self) -> Result<Vec<String>, String> {
        self.values("", "namingContexts").await
    }

    /// The built-in schema, and those of the server's own attribute types that can be read.
    pub(super) async fn schema(&mut self) -> Result<Schema, String> {
        let builtin = Schema::builtin();
        let Some(dn) = self.values("", "subschemaSubentry").await?.pop() else { return Ok(builtin) };
        let mut file = b"dn: cn=schema\n".to_vec();
        for definition in
            self.values(&dn, "attributeTypes").await?.iter().filter_map(|it| plain_definition(&builtin, it))
        {
            ldif::write_value(&mut file, b"attributeTypes", definition.as_bytes());
        }
        let mut builder = SchemaBuilder::new(false);
        Ok(builder.add_file("", &file).and_then(|()| builder.build()).unwrap_or(builtin))
    }

    /// None if the server refuses to say.
    async fn values(&mut self, dn: &str, name: &str) -> Result<Vec<String>, String> {
        let read = async {
            let mut values = Vec::new();
            self.client.search(dn, SearchRequestScope::BaseObject, &[name.into()], None).await?;
            while let Reply::Entry(found) = self.client.next().await?.reply {
                values = Entry::from(found).values(name).map(|it| String::from_utf8_lossy(it).into_owned()).collect();
            }
            Ok::<_, ClientError>(values)
        };
        read.await.map_err(|error| blame(self.remote, error))
    }

    /// The entries in an order that has each parent before its children.
    pub(super) async fn read(&mut self, base: &str, wanted: &[String], rules: &Rules) -> Result<Sorted<Entry>, String> {
        self.read_pages(base, wanted, rules).await.map_err(|error| blame(self.remote, error))
    }

    async fn read_pages(&mut self, base: &str, wanted: &[String], rules: &Rules) -> Result<Sorted<Entry>, Cause> {
        let (mut spool, mut cookie) = (Spool::new(&env::temp_dir())?, OctetString::default());
        loop {
            let is_first = cookie.is_empty();
            let paging = client::control(oid::PAGED_RESULTS, false, &Page { size: PAGE_ENTRIES, cookie })?;
            self.client.search(base, SearchRequestScope::WholeSubtree, wanted, Some(paging)).await?;
            cookie = loop {
                let message = self.client.next().await?;
                let page = message.control::<Page>(oid::PAGED_RESULTS)?;
                match message.reply {
                    Reply::Entry(found) => {
                        if let Some(entry) = Some(Entry::from(found)).filter(|entry| !entry.is_glue()) {
                            spool.push(&rules.dn_key(&entry.dn), &rules.trimmed(entry))?;
                        }
                    }
                    Reply::Reference(_) => {
                        note(format_args!("warning: {} refers to another server, which is not read", self.remote.url))
                    }
                    Reply::Done(outcome) => match outcome.code() {
                        ResultCode::SUCCESS => break page.map(|page| page.cookie).unwrap_or_default(),
                        ResultCode::NO_SUCH_OBJECT if is_first => break OctetString::default(),
                        _ => return Err(ClientError::Search(outcome.into()).into()),
                    },
                    _ => return Err(ClientError::Malformed("an answer").into()),
                }
            };
            if cookie.is_empty() {
                return Ok(spool.sorted()?);
            }
        }
    }
}

fn blame(remote: &Remote, error: impl std::fmt::Display) -> String {
    format!("{}: {error}", remote.url)
}

/// All that matters of a type that is not built in is whether it holds DNs. Its other traits, which may name rules and
/// syntaxes that this server lacks, are left out.
fn plain_definition(builtin: &Schema, definition: &str) -> Option<String> {
    let words: Vec<&str> = definition.split([' ', '(', ')', '\'']).filter(|word| !word.is_empty()).collect();
    let after = |keyword| words.iter().rposition(|word| *word == keyword).and_then(|at| words.get(at + 1));
    let (oid, name) = (words.first()?, words.get(2).filter(|_| words[1] == "NAME")?);
    let is_known = [oid, name].iter().any(|it| builtin.attribute(it.as_bytes()).is_some());
    let holds_dns = after("EQUALITY") == Some(&"distinguishedNameMatch")
        || after("SUP").and_then(|above| builtin.attribute(above.as_bytes())).is_some_and(|above| above.is_dn());
    (holds_dns && !is_known).then(|| format!("( {oid} NAME '{name}' SUP distinguishedName )"))
}
