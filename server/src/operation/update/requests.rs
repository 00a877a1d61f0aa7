//! From each kind of write request to its action.

use std::collections::HashSet;

use schema::Schema;
use storage::{Attribute, Modification, Operation};

use super::{Action, Success};
use crate::access::Identity;
use crate::operation::{Client, Context, Failure, Result, Started, names};
use crate::password;
use crate::protocol::extended::{PasswordModify, generated_password};
use crate::protocol::{self, Add, ChangeKind, Modify, ModifyDn, ResponseKind, ResultCode};

impl Client {
    pub(in crate::operation) fn add(&mut self, context: Context<'_>, add: Add, out: &mut Vec<u8>) -> Result<Started> {
        let schema = &context.setup.store.schema;
        let dn = schema.parse_dn(&add.dn)?;
        let attributes = add.attributes.into_iter().map(|given| attribute(schema, given));
        let attributes: Vec<_> = attributes.collect::<Result<_>>()?;
        let mut seen = HashSet::with_capacity(attributes.len());
        if let Some(name) = attributes.iter().map(|given| given.description.text()).find(|name| !seen.insert(*name)) {
            let text = format_args!("`{name}` is given twice; put all its values under one name");
            return Err(Failure::new(ResultCode::ATTRIBUTE_OR_VALUE_EXISTS, text));
        }
        self.update(context, dn, Action::Add(attributes), Success::Plain(ResponseKind::Add), out)
    }

    pub(in crate::operation) fn modify(
        &mut self,
        context: Context<'_>,
        modify: Modify,
        out: &mut Vec<u8>,
    ) -> Result<Started> {
        let schema = &context.setup.store.schema;
        let dn = schema.parse_dn(&modify.dn)?;
        let changes = modify.changes.into_iter().map(|change| {
            let operation = match change.kind {
                ChangeKind::Add => Operation::Add,
                ChangeKind::Delete => Operation::Delete,
                ChangeKind::Replace => Operation::Replace,
                ChangeKind::Increment => Operation::Increment,
            };
            Ok(Modification { operation, attribute: attribute(schema, change.attribute)? })
        });
        let action = Action::Modify(changes.collect::<Result<_>>()?);
        self.update(context, dn, action, Success::Plain(ResponseKind::Modify), out)
    }

    pub(in crate::operation) fn delete(
        &mut self,
        context: Context<'_>,
        dn: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Started> {
        let dn = context.setup.store.schema.parse_dn(dn)?;
        self.update(context, dn, Action::Delete, Success::Plain(ResponseKind::Delete), out)
    }

    pub(in crate::operation) fn rename(
        &mut self,
        context: Context<'_>,
        request: &ModifyDn,
        out: &mut Vec<u8>,
    ) -> Result<Started> {
        let schema = &context.setup.store.schema;
        let (dn, rdn) = (schema.parse_dn(&request.dn)?, schema.parse_dn(&request.new_rdn)?);
        if rdn.depth() != 1 {
            let text = "the new RDN must have exactly one level; give any new parent as the new superior";
            return Err(Failure::new(ResultCode::INVALID_DN_SYNTAX, text));
        }
        let parent = match &request.new_superior {
            Some(superior) => schema.parse_dn(superior)?,
            None => dn.parent().unwrap_or_default(),
        };
        let action = Action::Rename { target: parent.child(&rdn)?, delete_old_rdn: request.delete_old_rdn };
        self.update(context, dn, action, Success::Plain(ResponseKind::ModifyDn), out)
    }

    /// RFC 3062.
    pub(in crate::operation) fn modify_password(
        &mut self,
        context: Context<'_>,
        value: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> Result<Started> {
        let PasswordModify { user, old, new } = PasswordModify::decode(value)?;
        context.identity.may_write_at_all()?;
        self.channel.check_private(context.setup)?;
        let dn = match (user.filter(|user| !user.is_empty()), &**context.identity) {
            (Some(user), _) => names::dn_seen_by(&context.identity, &self.node, context.setup, &user)?,
            (None, Identity::User(own) | Identity::Admin(own)) => Some(own.clone()),
            (None, Identity::Anonymous) => None,
        };
        let text = "no single entry has this `uid`; name the user by DN";
        let dn = dn.ok_or_else(|| Failure::new(ResultCode::NO_SUCH_OBJECT, text))?;
        if dn == context.setup.admin {
            let text = "the admin's password is in the config; set it to what `dirmesh hash-password` prints";
            return Err(Failure::unwilling(text));
        }
        let (new, reply) = match new {
            Some(new) if new.is_empty() => {
                return Err(Failure::unwilling("an empty password could never bind; give one, or leave it out"));
            }
            Some(new) => (new, None),
            None => {
                let new = password::generate()?.into_bytes();
                let reply = generated_password(&new);
                (new, Some(reply))
            }
        };
        self.update(context, dn, Action::SetPassword { old, new }, Success::Extended(reply), out)
    }
}

fn attribute(schema: &Schema, given: protocol::Attribute) -> Result<Attribute> {
    let description = schema.description(given.description.as_bytes())?;
    Ok(Attribute { description, values: given.values.into_iter().map(|value| value[..].into()).collect() })
}
