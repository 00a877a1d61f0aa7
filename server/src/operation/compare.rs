//! Compare.

use schema::Filter;
use storage::{Readable, Refusal};

use super::passwords::Hashes;
use super::{Client, Context, Failure, Result, Started, discovery, referrals};
use crate::access::{Denied, is_password};
use crate::password;
use crate::protocol::{Compare, MessageId, Outcome, ResponseKind, ResultCode, response};

impl Client {
    pub(super) fn compare(&self, context: Context<'_>, request: Compare, out: &mut Vec<u8>) -> Result<Started> {
        let Context { setup, id, identity, controls, .. } = context;
        let (schema, name) = (&*setup.store.schema, request.attribute.as_bytes());
        let (dn, description) = (schema.parse_dn(&request.dn)?, schema.description(name)?);
        let equal = Filter::equal(schema, name, &request.value);
        if description.kind.equality.is_none() {
            let text = format_args!("`{description}` has no equality rule; read it and compare the values yourself");
            return Err(Failure::new(ResultCode::INAPPROPRIATE_MATCHING, text));
        }
        if matches!(equal, Filter::Undefined) {
            let text = format_args!("the value is not valid for `{description}`; check its syntax");
            return Err(Failure::new(ResultCode::INVALID_ATTRIBUTE_SYNTAX, text));
        }
        if let Some(entry) = discovery::entry_at(self, setup, &dn) {
            entry.check_assertion(schema, &controls)?;
            answer(out, id, entry.matches(schema, &equal));
            return Ok(Started::Done);
        }

        identity.may_read()?;
        let snapshot = self.node.store.snapshot()?;
        if !controls.manage_referrals {
            referrals::check(&snapshot, &identity, &dn)?;
        }
        let entry = identity.find(&snapshot, &dn)?;
        let view = identity.view(&entry)?;
        if !view.allows(description.text().as_bytes()) {
            return Err(Denied::Read.into());
        }
        controls.check_assertion(&identity, || Ok(entry.clone()))?;
        let is_equal = entry.matches(&equal, &view)?;
        if !is_equal && !entry.matches(&Filter::present(schema, name), &view)? {
            return Err(Refusal::NoSuchAttribute(description.text().into()).into());
        }
        if is_equal || !is_password(&description) || !password::is_clear(&request.value) {
            answer(out, id, is_equal);
            return Ok(Started::Done);
        }

        let (hashes, node) = (Hashes::under(&entry, description.text())?, self.node.clone());
        let identity = identity.clone();
        Ok(Started::Task(Box::pin(async move {
            let mut out = Vec::new();
            match hashes.find(node.passwords.share(identity.dn()), &request.value).await {
                Ok(found) => answer(&mut out, id, found.is_some()),
                Err(failure) => failure.write(&mut out, id, ResponseKind::Compare),
            }
            out
        })))
    }
}

fn answer(out: &mut Vec<u8>, id: MessageId, is_equal: bool) {
    let code = if is_equal { ResultCode::COMPARE_TRUE } else { ResultCode::COMPARE_FALSE };
    response::result(out, id, ResponseKind::Compare, &Outcome::new(code, ""));
}
