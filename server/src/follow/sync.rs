//! The consumer's side of RFC 4533 on the wire.

use rasn::prelude::*;
use rasn_ldap::SearchRequestScope;
use replication::{Bytes, Uuid};
use schema::Usage;
use storage::{Derived, Settings};

use super::FollowError;
use crate::client::{self, Client, ClientError, Entry, Message, Reply};
use crate::protocol::ResultCode;

const REQUEST: &str = "1.3.6.1.4.1.4203.1.9.1.1";
const STATE: &str = "1.3.6.1.4.1.4203.1.9.1.2";
const INFO: &str = "1.3.6.1.4.1.4203.1.9.1.4";
const REFRESH_AND_PERSIST: u8 = 3;
const REFRESH_REQUIRED: ResultCode = ResultCode(4096);

/// What one message says.
pub(super) enum Event {
    Entry(Uuid, Entry),
    Present(Vec<Uuid>),
    Deleted(Vec<Uuid>),
    /// A phase of the refresh has ended. After a present phase, whatever was not named is gone.
    PhaseEnded {
        was_present: bool,
        is_last: bool,
    },
    Nothing,
}

#[derive(AsnType, Encode)]
struct Request {
    #[rasn(tag(universal, 10))]
    mode: u8,
    cookie: Option<OctetString>,
    reload_hint: bool,
}

#[derive(AsnType, Decode)]
struct State {
    #[rasn(tag(universal, 10))]
    state: u8,
    uuid: OctetString,
    cookie: Option<OctetString>,
}

#[derive(AsnType, Decode)]
#[rasn(choice)]
enum Info {
    #[rasn(tag(0))]
    NewCookie(OctetString),
    #[rasn(tag(1))]
    RefreshDelete(PhaseEnd),
    #[rasn(tag(2))]
    RefreshPresent(PhaseEnd),
    #[rasn(tag(3))]
    IdSet(IdSet),
}

#[derive(AsnType, Decode)]
struct PhaseEnd {
    cookie: Option<OctetString>,
    done: Option<bool>,
}

#[derive(AsnType, Decode)]
struct IdSet {
    cookie: Option<OctetString>,
    deletes: Option<bool>,
    #[rasn(tag(universal, 17))]
    uuids: Vec<OctetString>,
}

pub(super) async fn request(client: &mut Client, store: &Settings, cookie: Option<&[u8]>) -> Result<(), ClientError> {
    let cookie = cookie.map(|cookie| as_ours(cookie).into());
    let control = client::control(REQUEST, true, &Request { mode: REFRESH_AND_PERSIST, cookie, reload_hint: true })?;
    // Operational attributes are asked for by name: that brings every lock that this server obeys, and none of the
    // provider's own bookkeeping.
    let wanted = store.schema.attributes().filter(|kind| match Derived::of(kind) {
        Some(derived) => matches!(
            derived,
            Derived::CreatorsName | Derived::CreateTimestamp | Derived::ModifiersName | Derived::ModifyTimestamp
        ),
        None => kind.operational && kind.usage != Usage::DsaOperation,
    });
    let attributes: Vec<String> = wanted.map(|kind| kind.name.clone()).chain(["*".into()]).collect();
    client.search(store.suffix.text(), SearchRequestScope::WholeSubtree, &attributes, Some(control)).await
}

/// OpenLDAP's cookie names its sender. A provider that got its own id back would take this node for the origin of its
/// own writes, and send none of them.
fn as_ours(cookie: &[u8]) -> Vec<u8> {
    let is_sender = |field: &&[u8]| cookie.starts_with(b"rid=") && field.starts_with(b"sid=");
    cookie.split(|&byte| byte == b',').filter(|field| !is_sender(field)).collect::<Vec<_>>().join(&b',')
}

/// Also gives the cookie that came with it.
pub(super) fn read(message: Message) -> Result<(Event, Option<Bytes>), FollowError> {
    let state = message.control::<State>(STATE)?;
    let (event, cookie) = match (message.reply, state) {
        (Reply::Entry(found), Some(State { state, uuid, cookie })) => {
            let uuid = read_uuid(&uuid)?;
            let event = match state {
                0 => Event::Present(vec![uuid]),
                1 | 2 => Event::Entry(uuid, found.into()),
                3 => Event::Deleted(vec![uuid]),
                _ => return Err(ClientError::Malformed("an entry's state").into()),
            };
            (event, cookie)
        }
        (Reply::Intermediate(info), _) if info.name.as_deref() == Some(INFO.as_bytes()) => {
            read_info(client::decode(info.value.as_deref().unwrap_or_default(), "a sync message")?)?
        }
        (Reply::Intermediate(_) | Reply::Reference(_), _) => (Event::Nothing, None),
        (Reply::Done(outcome), _) if outcome.code() == REFRESH_REQUIRED => {
            return Err(FollowError::Reload("the provider cannot go on from the last refresh"));
        }
        (Reply::Done(outcome), _) => return Err(ClientError::Search(outcome.into()).into()),
        _ => return Err(ClientError::Malformed("an answer").into()),
    };
    Ok((event, cookie.filter(|cookie| !cookie.is_empty()).map(|cookie| cookie[..].into())))
}

fn read_info(info: Info) -> Result<(Event, Option<OctetString>), ClientError> {
    let ended =
        |end: PhaseEnd, was_present| (Event::PhaseEnded { was_present, is_last: end.done != Some(false) }, end.cookie);
    Ok(match info {
        Info::NewCookie(cookie) => (Event::Nothing, Some(cookie)),
        Info::RefreshDelete(end) => ended(end, false),
        Info::RefreshPresent(end) => ended(end, true),
        Info::IdSet(IdSet { cookie, deletes, uuids }) => {
            let uuids = uuids.iter().map(|uuid| read_uuid(uuid)).collect::<Result<_, _>>()?;
            (if deletes == Some(true) { Event::Deleted(uuids) } else { Event::Present(uuids) }, cookie)
        }
    })
}

fn read_uuid(bytes: &[u8]) -> Result<Uuid, ClientError> {
    Uuid::from_slice(bytes).map_err(|_| ClientError::Malformed("an entryUUID"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_goes_back_without_the_id_of_its_sender_and_otherwise_as_it_came() {
        assert_eq!(as_ours(b"rid=000,sid=001,csn=a;b"), b"rid=000,csn=a;b");
        assert_eq!(as_ours(b"opaque,sid=1,,"), b"opaque,sid=1,,");
    }
}
