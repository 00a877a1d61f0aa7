//! The tags of requests (RFC 4511 sections 4.2 to 4.12).

pub(super) const BIND: u8 = 0x60;
pub(super) const UNBIND: u8 = 0x42;
pub(super) const SEARCH: u8 = 0x63;
pub(super) const MODIFY: u8 = 0x66;
pub(super) const ADD: u8 = 0x68;
pub(super) const DELETE: u8 = 0x4a;
pub(super) const MODIFY_DN: u8 = 0x6c;
pub(super) const COMPARE: u8 = 0x6e;
pub(super) const ABANDON: u8 = 0x50;
pub(super) const EXTENDED: u8 = 0x77;
