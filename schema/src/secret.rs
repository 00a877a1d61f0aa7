//! Which attributes hold passwords or keys. No schema format says so, which leaves their names to go by.

use std::sync::LazyLock;

use crate::Schema;
use crate::attribute::split_options;
use crate::names::NameTable;

const NAMES: &[&str] = &[
    // Standards
    "userPassword",
    "authPassword",
    "pwdHistory",
    "userPKCS12",
    "nisSecretKey",
    // dirmesh and OpenLDAP
    "pwdFailureLock",
    "oathSecret",
    "oathTokenPIN",
    "oathEncKey",
    "pKCS8PrivateKey",
    "cAPrivateKey",
    "userPrivateKey",
    // Samba
    "sambaNTPassword",
    "sambaLMPassword",
    "sambaPasswordHistory",
    "sambaClearTextPassword",
    "sambaPreviousClearTextPassword",
    "sambaTrustAuthIncoming",
    "sambaTrustAuthOutgoing",
    "ntPassword",
    "lmPassword",
    // Kerberos
    "krbPrincipalKey",
    "krbPwdHistory",
    "krbExtraData",
    "krbMKey",
    "krb5Key",
    "krb5ExtendedAttributes",
    // 389 Directory Server and FreeIPA
    "passwordHistory",
    "nsSymmetricKey",
    "nsDS5ReplicaCredentials",
    "nsMultiplexorCredentials",
    "nsDS5ReplicaBootstrapCredentials",
    "replicaCredentials",
    "cirBindCredentials",
    "dnaRemoteBindCred",
    "nsBindPassword",
    "nsslapd-rootdnpw",
    "netscapeReversiblePassword",
    "ntUserNtPassword",
    "mgrpApprovePassword",
    "ipaNTHash",
    "ipaNTTrustAuthIncoming",
    "ipaNTTrustAuthOutgoing",
    "ipatokenOTPkey",
    "ipatokenRadiusSecret",
    "ipaPrivateKey",
    "ipaSecretKey",
    // Active Directory
    "unicodePwd",
    "dBCSPwd",
    "ntPwdHistory",
    "lmPwdHistory",
    "supplementalCredentials",
    "unixUserPassword",
    "trustAuthIncoming",
    "trustAuthOutgoing",
    "ms-Mcs-AdmPwd",
    "msLAPS-Password",
    "msFVE-RecoveryPassword",
    "linkTrackSecret",
    "msDS-ExecuteScriptPassword",
    "msPKIAccountCredentials",
    "msPKIDPAPIMasterKeys",
    "msPKI-CredentialRoamingTokens",
    // Others
    "clearPassword",
    "radiusClientSecret",
    "radiusTunnelPassword",
    "cmusaslsecretCRAM-MD5",
    "cmusaslsecretDIGEST-MD5",
    "cmusaslsecretOTP",
    "cmusaslsecretSRP",
];

static TABLE: LazyLock<NameTable> = LazyLock::new(|| NameTable::new(NAMES.iter().copied().zip(0..)));

/// By the name alone. Where there is a schema, [`Schema::is_secret`] also knows aliases, OIDs and subtypes.
pub(crate) fn has_secret_name(description: &[u8]) -> bool {
    TABLE.find(split_options(description).0).is_some()
}

impl Schema {
    /// Whether the attribute holds passwords or keys. One that this schema lacks, as a peer may send, goes by its name.
    #[inline]
    pub fn is_secret(&self, description: &[u8]) -> bool {
        let (name, _) = split_options(description);
        self.attribute(name).map_or_else(|| has_secret_name(name), |kind| kind.secret)
    }

    /// Whether an attribute is a secret only by an alias or a supertype, so that another schema may have taken it for
    /// an ordinary one.
    pub fn has_secrets_of_its_own(&self) -> bool {
        self.has_own_secrets
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SchemaBuilder;
    use crate::testing::SCHEMA;

    #[test]
    fn a_secret_is_known_by_any_of_its_names_or_supertypes() {
        let text = "attributetype ( 1.2.1 NAME 'pin' SUP userPassword )\nattributetype ( 1.2.2 NAME 'puk' SUP pin )\n\
                    attributetype ( 1.2.3 NAME ( 'seed' 'OATHSECRET' ) SUP name )";
        let mut builder = SchemaBuilder::new(false);
        builder.add_file("site", text.as_bytes()).unwrap();
        let schema = builder.build().unwrap();
        for name in ["userpassword", "2.5.4.35", "pin", "PUK;lang-en", "seed", "1.2.3", "ipanthash;x"] {
            assert!(schema.is_secret(name.as_bytes()), "{name}");
        }
        for name in ["name", "cn", "pwdChangedTime", "unknown", ""] {
            assert!(!schema.is_secret(name.as_bytes()), "{name}");
        }
        assert!(schema.has_secrets_of_its_own() && !SCHEMA.has_secrets_of_its_own());
    }

    #[test]
    fn the_manual_lists_every_name() {
        let manual = include_str!("../../docs/access.md");
        NAMES.iter().for_each(|name| assert!(manual.contains(&format!("`{name}`")), "{name}"));
    }
}
