//! The object identifiers of the protocol's extensions.

// Controls.

/// RFC 2696.
pub const PAGED_RESULTS: &str = "1.2.840.113556.1.4.319";
/// RFC 2891.
pub const SORT_REQUEST: &str = "1.2.840.113556.1.4.473";
/// RFC 2891.
pub const SORT_RESPONSE: &str = "1.2.840.113556.1.4.474";
/// draft-ietf-ldapext-ldapv3-vlv.
pub const VLV_REQUEST: &str = "2.16.840.1.113730.3.4.9";
/// draft-ietf-ldapext-ldapv3-vlv.
pub const VLV_RESPONSE: &str = "2.16.840.1.113730.3.4.10";
/// RFC 4528.
pub const ASSERTION: &str = "1.3.6.1.1.12";
/// RFC 4527.
pub const PRE_READ: &str = "1.3.6.1.1.13.1";
/// RFC 4527.
pub const POST_READ: &str = "1.3.6.1.1.13.2";
/// RFC 3876.
pub const MATCHED_VALUES: &str = "1.2.826.0.1.3344810.2.3";
/// RFC 4370.
pub const PROXIED_AUTHORIZATION: &str = "2.16.840.1.113730.3.4.18";
/// draft-behera-ldap-password-policy.
pub const PASSWORD_POLICY: &str = "1.3.6.1.4.1.42.2.27.8.5.1";
/// RFC 3296.
pub const MANAGE_DSA_IT: &str = "2.16.840.1.113730.3.4.2";
/// From Active Directory.
pub const PERMISSIVE_MODIFY: &str = "1.2.840.113556.1.4.1413";
/// draft-armijo-ldap-treedelete.
pub const SUBTREE_DELETE: &str = "1.2.840.113556.1.4.805";
/// draft-zeilenga-ldap-relax, under the OID that OpenLDAP's tools send.
pub const RELAX_RULES: &str = "1.3.6.1.4.1.4203.666.5.12";
/// RFC 5805.
pub const TRANSACTION_SPECIFICATION: &str = "1.3.6.1.1.21.2";
/// RFC 4533.
pub const SYNC_REQUEST: &str = "1.3.6.1.4.1.4203.1.9.1.1";
/// RFC 4533.
pub const SYNC_STATE: &str = "1.3.6.1.4.1.4203.1.9.1.2";
/// RFC 4533.
pub const SYNC_DONE: &str = "1.3.6.1.4.1.4203.1.9.1.3";

// Extended operations and notices.

/// RFC 4511.
pub const START_TLS: &str = "1.3.6.1.4.1.1466.20037";
/// RFC 4511.
pub const NOTICE_OF_DISCONNECTION: &str = "1.3.6.1.4.1.1466.20036";
/// RFC 4532.
pub const WHO_AM_I: &str = "1.3.6.1.4.1.4203.1.11.3";
/// RFC 3062.
pub const PASSWORD_MODIFY: &str = "1.3.6.1.4.1.4203.1.11.1";
/// RFC 3909.
pub const CANCEL: &str = "1.3.6.1.1.8";
/// RFC 5805.
pub const START_TRANSACTION: &str = "1.3.6.1.1.21.1";
/// RFC 5805.
pub const END_TRANSACTION: &str = "1.3.6.1.1.21.3";
/// RFC 4533.
pub const SYNC_INFO: &str = "1.3.6.1.4.1.4203.1.9.1.4";

// Features, for the root DSE.

/// RFC 3673.
pub const ALL_OPERATIONAL_ATTRIBUTES: &str = "1.3.6.1.4.1.4203.1.5.1";
/// RFC 4529.
pub const ATTRIBUTES_BY_CLASS: &str = "1.3.6.1.4.1.4203.1.5.2";
/// RFC 4526.
pub const ABSOLUTE_FILTERS: &str = "1.3.6.1.4.1.4203.1.5.3";
/// RFC 3866.
pub const LANGUAGE_TAGS: &str = "1.3.6.1.4.1.4203.1.5.4";
pub const LANGUAGE_RANGES: &str = "1.3.6.1.4.1.4203.1.5.5";
/// RFC 4525.
pub const MODIFY_INCREMENT: &str = "1.3.6.1.1.14";
