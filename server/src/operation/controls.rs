//! The controls of a request, decoded, and which operations take which.

use schema::{Filter, Item};
use storage::{Entry, Selection};

use super::{Failure, Result, filter};
use crate::access::Actor;
use crate::protocol::controls::{self, Paged, SortKey, Vlv};
use crate::protocol::{Control, Operation, Request, ResultCode, oid, sync};
use crate::setup::Setup;

pub(super) const SUPPORTED: [&str; 15] = [
    oid::PAGED_RESULTS,
    oid::SORT_REQUEST,
    oid::VLV_REQUEST,
    oid::MATCHED_VALUES,
    oid::ASSERTION,
    oid::PRE_READ,
    oid::POST_READ,
    oid::PERMISSIVE_MODIFY,
    oid::MANAGE_DSA_IT,
    oid::SUBTREE_DELETE,
    oid::PROXIED_AUTHORIZATION,
    oid::RELAX_RULES,
    oid::TRANSACTION_SPECIFICATION,
    oid::PASSWORD_POLICY,
    oid::SYNC_REQUEST,
];

#[derive(Default)]
pub(super) struct Controls {
    pub paged: Option<Paged>,
    /// The keys, and whether the control is critical.
    pub sort: Option<(Vec<SortKey>, bool)>,
    pub vlv: Option<Vlv>,
    pub sync: Option<sync::Request>,
    pub matched_values: Option<Vec<Item>>,
    pub assertion: Option<Box<Filter>>,
    pub pre_read: Option<Box<Selection>>,
    pub post_read: Option<Box<Selection>>,
    pub proxy: Option<Vec<u8>>,
    pub transaction: Option<Vec<u8>>,
    pub permissive: bool,
    pub manage_referrals: bool,
    pub subtree: bool,
    pub relax: bool,
    pub password_policy: bool,
}

impl Controls {
    pub fn parse(setup: &Setup, request: &Request) -> Result<Self> {
        let (mut parsed, mut seen) = (Self::default(), [false; SUPPORTED.len()]);
        for control in &request.controls {
            match SUPPORTED.iter().position(|&known| known == control.oid && applies(known, &request.operation)) {
                Some(at) if std::mem::replace(&mut seen[at], true) => {
                    let text = format_args!("control {} is given twice; send it once", control.oid);
                    return Err(Failure::new(ResultCode::PROTOCOL_ERROR, text));
                }
                Some(_) => parsed.take(setup, control)?,
                None if control.critical => {
                    return Err(Failure::new(
                        ResultCode::UNAVAILABLE_CRITICAL_EXTENSION,
                        format_args!(
                            "control {:.64} is not supported on this operation; leave it out, or mark it not critical",
                            control.oid
                        ),
                    ));
                }
                None => {}
            }
        }
        Ok(parsed)
    }

    fn take(&mut self, setup: &Setup, control: &Control) -> Result<()> {
        let (schema, max_terms) = (&*setup.store.schema, setup.config.limits.filter_terms);
        let selection = || -> Result<_> {
            let names = controls::read_attributes(control)?;
            Ok(Some(Box::new(Selection::new(schema, names.iter().map(String::as_bytes), false))))
        };
        match control.oid.as_str() {
            oid::PAGED_RESULTS => self.paged = Some(Paged::decode(control)?),
            oid::SORT_REQUEST => self.sort = Some((controls::sort_keys(control)?, control.critical)),
            oid::VLV_REQUEST => self.vlv = Some(Vlv::decode(control)?),
            oid::SYNC_REQUEST => self.sync = Some(sync::Request::decode(control)?),
            oid::MATCHED_VALUES => {
                let items = controls::matched_values(control, max_terms)?;
                let known = items.iter().filter_map(|item| match filter::resolve(schema, item) {
                    Filter::Item(item) => Some(item),
                    _ => None,
                });
                self.matched_values = Some(known.collect());
            }
            oid::ASSERTION => {
                self.assertion = Some(Box::new(filter::resolve(schema, &controls::assertion(control, max_terms)?)));
            }
            oid::PRE_READ => self.pre_read = selection()?,
            oid::POST_READ => self.post_read = selection()?,
            oid::PROXIED_AUTHORIZATION => {
                controls::proxied_authorization(control)?;
                self.proxy.clone_from(&control.value);
            }
            oid::TRANSACTION_SPECIFICATION => self.transaction = Some(controls::transaction(control)?.to_vec()),
            oid::PERMISSIVE_MODIFY => self.permissive = true,
            oid::MANAGE_DSA_IT => self.manage_referrals = true,
            oid::SUBTREE_DELETE => self.subtree = true,
            oid::RELAX_RULES => self.relax = true,
            oid::PASSWORD_POLICY => self.password_policy = true,
            _ => {}
        }
        Ok(())
    }

    /// RFC 4528. The entry is looked up only if there is an assertion.
    pub fn check_assertion<'s>(&self, who: &Actor, entry: impl FnOnce() -> storage::Result<Entry<'s>>) -> Result<()> {
        let Some(assertion) = &self.assertion else { return Ok(()) };
        let entry = entry()?;
        asserted(entry.matches(assertion, &who.view(&entry)?)?)
    }
}

pub(super) fn asserted(holds: bool) -> Result<()> {
    let text = "the entry does not match the assertion; read it again";
    if holds { Ok(()) } else { Err(Failure::new(ResultCode::ASSERTION_FAILED, text)) }
}

fn applies(control: &str, operation: &Operation) -> bool {
    use Operation::{Add, Compare, Delete, Modify, ModifyDn, Search};
    let is_extended = |name| matches!(operation, Operation::Extended(request) if request.oid == name);
    let is_update = matches!(operation, Add(_) | Modify(_) | Delete { .. } | ModifyDn(_));
    let has_entry = is_update || matches!(operation, Search(_) | Compare(_)) || is_extended(oid::PASSWORD_MODIFY);
    match control {
        oid::PAGED_RESULTS | oid::SORT_REQUEST | oid::VLV_REQUEST | oid::MATCHED_VALUES | oid::SYNC_REQUEST => {
            matches!(operation, Search(_))
        }
        oid::ASSERTION | oid::MANAGE_DSA_IT => has_entry,
        oid::PROXIED_AUTHORIZATION => has_entry || is_extended(oid::WHO_AM_I),
        oid::PRE_READ => is_update && !matches!(operation, Add(_)),
        oid::POST_READ => is_update && !matches!(operation, Delete { .. }),
        oid::PERMISSIVE_MODIFY => matches!(operation, Modify(_)),
        oid::SUBTREE_DELETE => matches!(operation, Delete { .. }),
        oid::RELAX_RULES => is_update,
        oid::TRANSACTION_SPECIFICATION => is_update || is_extended(oid::PASSWORD_MODIFY),
        oid::PASSWORD_POLICY => true,
        _ => false,
    }
}
