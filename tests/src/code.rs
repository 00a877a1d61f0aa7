//! LDAP result codes (RFC 4511 section 4.1.9).

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Code(pub u32);

pub const SUCCESS: Code = Code(0);
pub const PROTOCOL_ERROR: Code = Code(2);
pub const SIZE_LIMIT_EXCEEDED: Code = Code(4);
pub const COMPARE_FALSE: Code = Code(5);
pub const COMPARE_TRUE: Code = Code(6);
pub const NO_SUCH_ATTRIBUTE: Code = Code(16);
pub const UNDEFINED_ATTRIBUTE_TYPE: Code = Code(17);
pub const CONSTRAINT_VIOLATION: Code = Code(19);
pub const ATTRIBUTE_OR_VALUE_EXISTS: Code = Code(20);
pub const INVALID_ATTRIBUTE_SYNTAX: Code = Code(21);
pub const NO_SUCH_OBJECT: Code = Code(32);
pub const INVALID_DN_SYNTAX: Code = Code(34);
pub const INVALID_CREDENTIALS: Code = Code(49);
pub const INSUFFICIENT_ACCESS_RIGHTS: Code = Code(50);
pub const UNAVAILABLE: Code = Code(52);
pub const UNWILLING_TO_PERFORM: Code = Code(53);
pub const OBJECT_CLASS_VIOLATION: Code = Code(65);
pub const NOT_ALLOWED_ON_NON_LEAF: Code = Code(66);
pub const ENTRY_ALREADY_EXISTS: Code = Code(68);

/// How an operation ended. It compares equal to its code, so that a failed `assert_eq!` shows the server's message.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub code: Code,
    pub matched_dn: String,
    pub message: String,
}

impl PartialEq<Code> for Outcome {
    fn eq(&self, code: &Code) -> bool {
        self.code == *code
    }
}

impl From<ldap3::LdapResult> for Outcome {
    fn from(result: ldap3::LdapResult) -> Self {
        Self { code: Code(result.rc), matched_dn: result.matched, message: result.text }
    }
}
