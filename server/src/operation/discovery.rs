//! The two entries that describe the server: the root DSE and the subschema (RFC 4512 sections 5.1 and 4.2).

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use schema::{Dn, Filter, Schema, format_time};
use storage::{SUBSCHEMA_DN, Selection, ber};

use super::controls::{self, Controls};
use super::{Client, Result};
use crate::protocol::{oid, response};
use crate::setup::Setup;

const EXTENSIONS: [&str; 5] =
    [oid::WHO_AM_I, oid::PASSWORD_MODIFY, oid::CANCEL, oid::START_TRANSACTION, oid::END_TRANSACTION];
const FEATURES: [&str; 6] = [
    oid::ALL_OPERATIONAL_ATTRIBUTES,
    oid::ATTRIBUTES_BY_CLASS,
    oid::ABSOLUTE_FILTERS,
    oid::LANGUAGE_TAGS,
    oid::LANGUAGE_RANGES,
    oid::MODIFY_INCREMENT,
];

/// Some clients read the whole subschema after every bind, so it is encoded once for each setup in use.
static SUBSCHEMAS: Mutex<Vec<(Weak<Setup>, Arc<Described>)>> = Mutex::new(Vec::new());

pub(super) struct Described {
    pub dn: &'static str,
    /// As they are sent.
    attributes: Vec<u8>,
}

pub(super) fn is_described(dn: &Dn) -> bool {
    dn.is_root() || dn.text().eq_ignore_ascii_case(SUBSCHEMA_DN)
}

pub(super) fn entry_at(client: &Client, setup: &Arc<Setup>, dn: &Dn) -> Option<Arc<Described>> {
    is_described(dn).then(|| if dn.is_root() { Arc::new(root_dse(client, setup)) } else { cached_subschema(setup) })
}

impl Described {
    pub fn matches(&self, schema: &Schema, filter: &Filter) -> bool {
        let mut scratch = Vec::new();
        let truth = filter.evaluate(&mut |item| {
            let selected = ber::attributes(&self.attributes).filter(|found| item.selects(schema, found.description));
            selected.flat_map(|found| found.values()).any(|value| item.matches(schema, value, &mut scratch)).into()
        });
        truth == schema::Truth::True
    }

    pub fn check_assertion(&self, schema: &Schema, controls: &Controls) -> Result<()> {
        controls::asserted(controls.assertion.as_ref().is_none_or(|assertion| self.matches(schema, assertion)))
    }

    pub fn write_attributes(&self, schema: &Schema, selection: &Selection, out: &mut Vec<u8>) {
        for attribute in ber::attributes(&self.attributes).filter(|found| selection.includes(schema, found.description))
        {
            match selection.is_types_only() {
                true => ber::write_attribute(out, attribute.description, std::iter::empty()),
                false => out.extend_from_slice(attribute.encoded),
            }
        }
    }
}

/// Clients choose by these lists, so they hold only what works on this connection.
fn root_dse(client: &Client, setup: &Setup) -> Described {
    let mut attributes = Vec::with_capacity(1024);
    let out = &mut attributes;
    response::attribute(out, "objectClass", ["top"]);
    response::attribute(out, "namingContexts", [setup.store.suffix.text()]);
    response::attribute(out, "subschemaSubentry", [SUBSCHEMA_DN]);
    response::attribute(out, "supportedLDAPVersion", ["3"]);
    response::attribute(out, "supportedControl", controls::SUPPORTED);
    let start_tls = setup.tls.is_some().then_some(oid::START_TLS);
    response::attribute(out, "supportedExtension", start_tls.into_iter().chain(EXTENSIONS));
    response::attribute(out, "supportedFeatures", FEATURES);
    let mechanisms = [
        client.channel.credential.is_some().then_some("EXTERNAL"),
        client.channel.may_carry_passwords(setup).then_some("PLAIN"),
    ];
    if mechanisms.iter().any(Option::is_some) {
        response::attribute(out, "supportedSASLMechanisms", mechanisms.into_iter().flatten());
    }
    response::attribute(out, "vendorName", ["dirmesh"]);
    response::attribute(out, "vendorVersion", [concat!("dirmesh ", env!("CARGO_PKG_VERSION"))]);
    Described { dn: "", attributes }
}

fn cached_subschema(setup: &Arc<Setup>) -> Arc<Described> {
    let mut cache = SUBSCHEMAS.lock();
    if let Some((_, entry)) = cache.iter().find(|(owner, _)| owner.as_ptr() == Arc::as_ptr(setup)) {
        return entry.clone();
    }
    let entry = Arc::new(subschema(setup));
    cache.retain(|(owner, _)| owner.strong_count() > 0);
    cache.push((Arc::downgrade(setup), entry.clone()));
    entry
}

fn subschema(setup: &Setup) -> Described {
    let (published, loaded) = (setup.store.schema.published(), format_time(setup.loaded_unix_seconds));
    let mut attributes = Vec::new();
    let out = &mut attributes;
    response::attribute(out, "objectClass", ["top", "subentry", "subschema", "extensibleObject"]);
    response::attribute(out, "cn", ["Subschema"]);
    response::attribute(out, "structuralObjectClass", ["subentry"]);
    response::attribute(out, "entryDN", [SUBSCHEMA_DN]);
    response::attribute(out, "subschemaSubentry", [SUBSCHEMA_DN]);
    response::attribute(out, "createTimestamp", [&loaded]);
    response::attribute(out, "modifyTimestamp", [&loaded]);
    response::attribute(out, "ldapSyntaxes", &published.syntaxes);
    response::attribute(out, "matchingRules", &published.matching_rules);
    response::attribute(out, "attributeTypes", &published.attribute_types);
    response::attribute(out, "objectClasses", &published.object_classes);
    Described { dn: SUBSCHEMA_DN, attributes }
}
