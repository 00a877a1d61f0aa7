//! Turns one whole frame into a [`Request`], or says what the client is owed instead.

use super::allowance::Allowance;
use super::ber::{BOOLEAN, OCTET_STRING, SET};
use super::fields::{Element, Fields};
use super::filter::FilterDecoder;
use super::{
    Add, Attribute, Authentication, Bind, Change, ChangeKind, Compare, Control, Deref, Extended, Fault, MessageId,
    Modify, ModifyDn, Operation, Request, ResponseKind, Scope, Search, tag,
};

/// The two cases of RFC 4511 section 4.1.1.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum DecodeError {
    /// Answer with the fault, and carry on. A refused bind still ends the earlier one.
    #[error("{fault}")]
    Answer { id: MessageId, kind: ResponseKind, fault: Fault },
    /// Send a notice of disconnection with protocolError, and close.
    #[error("{0}")]
    Disconnect(#[from] Fault),
}

pub fn decode(frame: &[u8], max_filter_terms: usize) -> Result<Request, DecodeError> {
    let mut message = Fields::of_sequence(frame)?;
    let id = message.integer()?;
    if id == 0 {
        return Err(Fault::Invalid("message ID 0 is reserved for the server; number requests from 1").into());
    }
    let body = message.any()?;
    let fields = body.fields();
    let (kind, operation) = match body.tag {
        tag::BIND => (Some(ResponseKind::Bind), whole(fields, bind)),
        tag::UNBIND => (None, Ok(Operation::Unbind)),
        tag::SEARCH => (Some(ResponseKind::Search), whole(fields, |fields| search(fields, max_filter_terms))),
        tag::MODIFY => (Some(ResponseKind::Modify), whole(fields, modify)),
        tag::ADD => (Some(ResponseKind::Add), whole(fields, add)),
        tag::DELETE => (Some(ResponseKind::Delete), Ok(Operation::Delete { dn: body.contents.to_vec() })),
        tag::MODIFY_DN => (Some(ResponseKind::ModifyDn), whole(fields, modify_dn)),
        tag::COMPARE => (Some(ResponseKind::Compare), whole(fields, compare)),
        tag::ABANDON => (None, body.number().map(Operation::Abandon)),
        tag::EXTENDED => (Some(ResponseKind::Extended), whole(fields, extended)),
        _ => return Err(Fault::Encoding("the operation is not an LDAPv3 request").into()),
    };
    let request = operation.and_then(|operation| Ok(Request { id, operation, controls: whole(message, controls)? }));
    request.map_err(|fault| match (kind, fault) {
        (None, _) | (_, Fault::Encoding(_)) => DecodeError::Disconnect(fault),
        (Some(kind), _) => DecodeError::Answer { id, kind, fault },
    })
}

fn whole<T>(mut fields: Fields, read: impl FnOnce(&mut Fields) -> Result<T, Fault>) -> Result<T, Fault> {
    let value = read(&mut fields)?;
    fields.finish()?;
    Ok(value)
}

fn controls(message: &mut Fields) -> Result<Vec<Control>, Fault> {
    let Some(controls) = message.optional(0xa0)? else { return Ok(Vec::new()) };
    controls.fields().list(&mut Allowance::names("controls"), |controls| {
        whole(controls.sequence()?, |control| {
            Ok(Control {
                oid: control.string()?,
                critical: control.boolean_or(BOOLEAN, false)?,
                value: control.optional_bytes(OCTET_STRING)?,
            })
        })
    })
}

fn bind(fields: &mut Fields) -> Result<Operation, Fault> {
    if fields.integer()? != 3 {
        return Err(Fault::Invalid("only LDAP version 3 is served; set the client's protocol version to 3"));
    }
    let dn = fields.bytes()?;
    let choice = fields.any()?;
    let authentication = match choice.tag {
        0x80 => Authentication::Simple(choice.contents.to_vec()),
        0xa3 => whole(choice.fields(), |sasl| {
            Ok(Authentication::Sasl { mechanism: sasl.string()?, credentials: sasl.optional_bytes(OCTET_STRING)? })
        })?,
        _ => Authentication::Other,
    };
    Ok(Operation::Bind(Bind { dn, authentication }))
}

fn search(fields: &mut Fields, max_filter_terms: usize) -> Result<Operation, Fault> {
    let mut filters = FilterDecoder::new(max_filter_terms);
    Ok(Operation::Search(Search {
        base: fields.bytes()?,
        scope: match fields.enumerated()? {
            0 => Scope::Base,
            1 => Scope::OneLevel,
            2 => Scope::Subtree,
            3 => Scope::Children,
            _ => return Err(Fault::Invalid("the scope is unknown; use base, one, sub or children")),
        },
        deref: match fields.enumerated()? {
            0 => Deref::Never,
            1 => Deref::InSearching,
            2 => Deref::FindingBase,
            3 => Deref::Always,
            _ => return Err(Fault::Invalid("derefAliases is unknown; use never, search, find or always")),
        },
        size_limit: fields.integer()?,
        time_limit_seconds: fields.integer()?,
        types_only: fields.required(BOOLEAN)?.boolean()?,
        filter: filters.decode(fields.any()?)?,
        filter_terms: filters.terms(),
        attributes: fields.sequence()?.list(&mut Allowance::names("attribute names"), Fields::string)?,
    }))
}

fn modify(fields: &mut Fields) -> Result<Operation, Fault> {
    let dn = fields.bytes()?;
    let (mut names, mut values) = (Allowance::names("changes"), Allowance::values());
    let next = |changes: &mut Fields| whole(changes.sequence()?, |fields| change(fields, &mut values));
    let changes = fields.sequence()?.list(&mut names, next)?;
    Ok(Operation::Modify(Modify { dn, changes }))
}

fn change(fields: &mut Fields, values: &mut Allowance) -> Result<Change, Fault> {
    let (number, attribute) = (fields.enumerated()?, attribute(fields, values)?);
    let kind = match (number, attribute.values.len()) {
        (0, 0) => return Err(Fault::Invalid("a modification that adds needs at least one value")),
        (0, _) => ChangeKind::Add,
        (1, _) => ChangeKind::Delete,
        (2, _) => ChangeKind::Replace,
        (3, 1) => ChangeKind::Increment,
        (3, _) => return Err(Fault::Invalid("an increment needs exactly one value")),
        _ => return Err(Fault::Invalid("the modification is unknown; use add, delete, replace or increment")),
    };
    Ok(Change { kind, attribute })
}

fn add(fields: &mut Fields) -> Result<Operation, Fault> {
    let dn = fields.bytes()?;
    let (mut names, mut values) = (Allowance::names("attributes"), Allowance::values());
    let attributes = fields.sequence()?.list(&mut names, |fields| attribute(fields, &mut values))?;
    if attributes.iter().any(|attribute| attribute.values.is_empty()) {
        return Err(Fault::Invalid("an attribute of the new entry has no value; give it one, or leave it out"));
    }
    Ok(Operation::Add(Add { dn, attributes }))
}

fn attribute(fields: &mut Fields, values: &mut Allowance) -> Result<Attribute, Fault> {
    whole(fields.sequence()?, |fields| {
        let description = fields.string()?;
        Ok(Attribute { description, values: fields.required(SET)?.fields().list(values, Fields::bytes)? })
    })
}

fn modify_dn(fields: &mut Fields) -> Result<Operation, Fault> {
    Ok(Operation::ModifyDn(ModifyDn {
        dn: fields.bytes()?,
        new_rdn: fields.bytes()?,
        delete_old_rdn: fields.required(BOOLEAN).and_then(Element::boolean)?,
        new_superior: fields.optional_bytes(0x80)?,
    }))
}

fn compare(fields: &mut Fields) -> Result<Operation, Fault> {
    let dn = fields.bytes()?;
    whole(fields.sequence()?, |assertion| {
        Ok(Operation::Compare(Compare { dn, attribute: assertion.string()?, value: assertion.bytes()? }))
    })
}

fn extended(fields: &mut Fields) -> Result<Operation, Fault> {
    let oid = fields.required(0x80)?.text()?.to_owned();
    Ok(Operation::Extended(Extended { oid, value: fields.optional_bytes(0x81)? }))
}
