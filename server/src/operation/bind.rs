//! Bind: simple, SASL PLAIN and SASL EXTERNAL (RFC 4513).

use std::sync::Arc;

use schema::Dn;

use super::passwords::Hashes;
use super::{Client, Failure, Result, names};
use crate::access::Identity;
use crate::config::PlaintextBinds;
use crate::protocol::sasl::Plain;
use crate::protocol::{Authentication, Bind, Operation, Outcome, Request, ResponseKind, ResultCode, response};
use crate::setup::Setup;

/// What the transport says of a client.
pub struct Channel {
    /// TLS, or a Unix socket.
    pub is_private: bool,
    pub is_loopback: bool,
    pub credential: Option<Credential>,
}

/// What SASL EXTERNAL goes by.
pub enum Credential {
    Unix {
        uid: u32,
    },
    /// The subject of a verified client certificate, as a DN.
    Subject(String),
}

impl Channel {
    pub(super) fn may_carry_passwords(&self, setup: &Setup) -> bool {
        self.is_private
            || match setup.config.plaintext_binds {
                PlaintextBinds::Anywhere => true,
                PlaintextBinds::Loopback => self.is_loopback,
                PlaintextBinds::Nowhere => false,
            }
    }

    pub(super) fn check_private(&self, setup: &Setup) -> Result<()> {
        let text =
            "a password may not be sent without TLS from here; use ldaps:// or StartTLS, or see `plaintext_binds`";
        if self.may_carry_passwords(setup) {
            Ok(())
        } else {
            Err(Failure::new(ResultCode::CONFIDENTIALITY_REQUIRED, text))
        }
    }
}

impl Client {
    /// The caller has let every earlier operation finish, and starts no other until this returns.
    pub async fn bind(&mut self, setup: &Setup, request: &Request, out: &mut Vec<u8>) {
        let Operation::Bind(bind) = &request.operation else { return };
        let identity = match Self::check_controls(setup, request) {
            Ok(()) => self.authenticate(setup, bind).await,
            Err(failure) => Err(failure),
        };
        self.forget();
        match identity {
            Ok(identity) => {
                self.identity = Arc::new(identity);
                response::result(out, request.id, ResponseKind::Bind, &Outcome::SUCCESS);
            }
            Err(failure) => failure.write(out, request.id, ResponseKind::Bind),
        }
    }

    async fn authenticate(&self, setup: &Setup, bind: &Bind) -> Result<Identity> {
        let (identity, act_as) = match &bind.authentication {
            Authentication::Simple(password) if password.is_empty() => {
                let text = "a name without a password proves nothing; give the password, or leave both empty";
                return if bind.dn.is_empty() { Ok(Identity::Anonymous) } else { Err(Failure::unwilling(text)) };
            }
            Authentication::Simple(password) => {
                self.channel.check_private(setup)?;
                return self.verify(setup, &setup.store.schema.parse_dn(&bind.dn)?, password).await;
            }
            Authentication::Sasl { mechanism, credentials } if mechanism == "PLAIN" => {
                self.channel.check_private(setup)?;
                let Some(credentials) = credentials else {
                    return Err(Failure::new(ResultCode::SASL_BIND_IN_PROGRESS, "send the credentials"));
                };
                let plain = Plain::decode(credentials)?;
                let dn = names::dn_of(&self.node, setup, plain.user.as_bytes())?.ok_or_else(wrong_credentials)?;
                (self.verify(setup, &dn, plain.password).await?, plain.authorization.as_bytes())
            }
            Authentication::Sasl { mechanism, credentials } if mechanism == "EXTERNAL" => {
                (self.external(setup)?, credentials.as_deref().unwrap_or_default())
            }
            Authentication::Sasl { .. } | Authentication::Other => {
                let text = "this way of binding is not supported; use a simple bind, or SASL PLAIN or EXTERNAL";
                return Err(Failure::new(ResultCode::AUTH_METHOD_NOT_SUPPORTED, text));
            }
        };
        if act_as.is_empty() { Ok(identity) } else { names::assume(&self.node, setup, &identity, act_as) }
    }

    async fn verify(&self, setup: &Setup, dn: &Dn, password: &[u8]) -> Result<Identity> {
        let pool = &self.node.passwords;
        if *dn == setup.admin {
            let is_right = pool.verify(setup.config.admin.password_hash.as_bytes(), password).await?;
            return is_right.then(|| Identity::Admin(setup.admin.clone())).ok_or_else(wrong_credentials);
        }
        let (hashes, respelled) = {
            let snapshot = self.node.store.snapshot()?;
            let entry = snapshot.lookup(dn)?.filter(|entry| !entry.is_glue()).ok_or_else(wrong_credentials)?;
            // The DN ends up in `modifiersName`, so it takes the entry's spelling.
            let [rdn, tail] = entry.dn_parts();
            let is_same = dn.text().as_bytes().strip_prefix(rdn) == Some(tail);
            (Hashes::of(&entry)?, if is_same { None } else { entry.parsed_dn() })
        };
        hashes.find(pool, password).await?.ok_or_else(wrong_credentials)?;
        Ok(Identity::User(respelled.unwrap_or_else(|| dn.clone())))
    }

    fn external(&self, setup: &Setup) -> Result<Identity> {
        let (schema, mappings) = (&setup.store.schema, &setup.config.sasl_external);
        let (mapped, who) = match &self.channel.credential {
            Some(Credential::Unix { uid }) if *uid == 0 || *uid == rustix::process::geteuid().as_raw() => {
                return Ok(Identity::Admin(setup.admin.clone()));
            }
            Some(Credential::Unix { uid }) => {
                (mappings.iter().find_map(|mapping| mapping.for_uid(schema, *uid)), format!("uid {uid}"))
            }
            Some(Credential::Subject(subject)) => {
                let subject = schema.parse_dn(subject.as_bytes())?;
                let mapped = mappings.iter().find_map(|mapping| mapping.for_subject(schema, &subject, &setup.admin));
                (mapped, format!("the subject \"{subject}\""))
            }
            None => {
                let text = "EXTERNAL has nothing to go by; use ldapi://, or a client certificate from `tls.client_ca`";
                return Err(Failure::new(ResultCode::INAPPROPRIATE_AUTHENTICATION, text));
            }
        };
        mapped.map(|dn| names::identity_at(&self.node, setup, &dn)).transpose()?.flatten().ok_or_else(|| {
            let text = format_args!("no [[sasl_external]] table maps {who} to an entry; add one to the config");
            Failure::new(ResultCode::INVALID_CREDENTIALS, text)
        })
    }
}

/// One answer for both, so that it does not tell which names exist.
fn wrong_credentials() -> Failure {
    Failure::new(ResultCode::INVALID_CREDENTIALS, "the name or the password is wrong")
}
