//! What the store needs to know from the node's config.

use std::sync::Arc;

use replication::{Name, Record, ServerId};
use schema::{AttributeType, Dn, Schema};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Settings {
    pub server: ServerId,
    pub suffix: Dn,
    pub schema: Arc<Schema>,
    /// The DN-valued attributes whose values follow their entry.
    pub link_attributes: Vec<Name>,
    pub indexes: Vec<(Arc<AttributeType>, IndexKind)>,
    /// No write may give an entry a value of these that another has. Each needs an equality index.
    pub unique: Vec<Arc<AttributeType>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum IndexKind {
    /// Its terms are in order, so it also serves ranges and a substring filter's initial part.
    Equality,
    Substring,
    Presence,
}

/// `entryUUID` and `memberOf` need no index of their own.
const EQUALITY: [&str; 13] = [
    "objectClass",
    "uid",
    "cn",
    "sn",
    "givenName",
    "mail",
    "member",
    "uniqueMember",
    "memberUid",
    "uidNumber",
    "gidNumber",
    "createTimestamp",
    "modifyTimestamp",
];
const SUBSTRING: [&str; 5] = ["cn", "sn", "givenName", "uid", "mail"];
const LINKS: [&str; 3] = ["member", "uniqueMember", "owner"];

impl Settings {
    /// With the default indexes and link attributes.
    pub fn new(server: ServerId, suffix: Dn, schema: Arc<Schema>) -> Self {
        let wanted = EQUALITY
            .map(|name| (name, IndexKind::Equality))
            .into_iter()
            .chain(SUBSTRING.map(|name| (name, IndexKind::Substring)));
        let indexes =
            wanted.filter_map(|(name, kind)| Some((schema.attribute(name.as_bytes())?.clone(), kind))).collect();
        let link_attributes = LINKS.map(|name| Name::new(name.as_bytes())).into();
        Self { server, suffix, schema, link_attributes, indexes, unique: Vec::new() }
    }

    /// An attribute with options holds plain values.
    pub fn is_link(&self, description: &[u8]) -> bool {
        self.link_attributes.iter().any(|name| name.eq_ignore_ascii_case(description))
    }

    /// Whether these facts, however few, can cost as much as a whole group or subtree.
    pub fn may_reach_far(&self, change: &Record) -> bool {
        let head = &change.head;
        let placed_anew = head.created.is_none() && (head.rdn.is_some() || head.parent.is_some());
        let clears_group =
            change.attributes.iter().any(|(name, attribute)| attribute.cleared.is_some() && self.is_link(name));
        placed_anew || clears_group || head.life.is_some() || head.purged.is_some()
    }
}
