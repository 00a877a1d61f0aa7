//! Bind: simple, SASL PLAIN and SASL EXTERNAL (RFC 4513).

use std::net::IpAddr;
use std::sync::Arc;

use super::controls::Controls;
use super::login::Advice;
use super::{Client, Failure, Result, budget, names};
use crate::access::{Identity, Route};
use crate::config::PlaintextBinds;
use crate::protocol::sasl::Plain;
use crate::protocol::{Authentication, Bind, Operation, Outcome, Request, ResponseKind, ResultCode, response};
use crate::setup::Setup;

/// What the transport says of a client.
pub struct Channel {
    /// TLS, or a Unix socket.
    pub is_private: bool,
    pub is_loopback: bool,
    /// None on a Unix socket.
    pub address: Option<IpAddr>,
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
    pub(super) fn route(&self) -> Route {
        Route { address: self.address, is_private: self.is_private }
    }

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
        let (mut advice, mut wants_advice) = (Advice::default(), false);
        let identity = match Controls::parse(setup, request).map(|controls| controls.password_policy) {
            Ok(wanted) => {
                wants_advice = wanted;
                self.authenticate(setup, bind, &mut advice).await
            }
            Err(failure) => Err(failure),
        };
        self.forget();
        let control = wants_advice.then(|| advice.control());
        match identity {
            Ok(identity) => {
                (self.identity, self.must_change) = (Arc::new(identity), advice.must_change());
                self.account = budget::Account::of(&self.identity);
                let outcome = Outcome { controls: control.as_slice(), ..Outcome::SUCCESS };
                response::result(out, request.id, ResponseKind::Bind, &outcome);
            }
            Err(failure) => control.into_iter().fold(failure, Failure::with).write(out, request.id, ResponseKind::Bind),
        }
    }

    async fn authenticate(&self, setup: &Setup, bind: &Bind, advice: &mut Advice) -> Result<Identity> {
        let (identity, act_as) = match &bind.authentication {
            Authentication::Simple(password) if password.is_empty() => {
                let text = "a name without a password proves nothing; give the password, or leave both empty";
                return if bind.dn.is_empty() { Ok(Identity::Anonymous) } else { Err(Failure::unwilling(text)) };
            }
            Authentication::Simple(password) => {
                self.channel.check_private(setup)?;
                return self.verify(setup, &setup.store.schema.parse_dn(&bind.dn)?, password, advice).await;
            }
            Authentication::Sasl { mechanism, credentials } if mechanism == "PLAIN" => {
                self.channel.check_private(setup)?;
                let Some(credentials) = credentials else {
                    return Err(Failure::new(ResultCode::SASL_BIND_IN_PROGRESS, "send the credentials"));
                };
                let plain = Plain::decode(credentials)?;
                let Some(dn) = names::dn_of(&self.node, setup, plain.user.as_bytes())? else {
                    return Err(Box::pin(self.refuse_unknown(setup, plain.user.as_bytes(), plain.password)).await);
                };
                (self.verify(setup, &dn, plain.password, advice).await?, plain.authorization.as_bytes())
            }
            Authentication::Sasl { mechanism, credentials } if mechanism == "EXTERNAL" => {
                let identity = self.external(setup)?;
                self.check_enabled(setup, &identity, advice)?;
                (identity, credentials.as_deref().unwrap_or_default())
            }
            Authentication::Sasl { .. } | Authentication::Other => {
                let text = "this way of binding is not supported; use a simple bind, or SASL PLAIN or EXTERNAL";
                return Err(Failure::new(ResultCode::AUTH_METHOD_NOT_SUPPORTED, text));
            }
        };
        if act_as.is_empty() {
            return Ok(identity);
        }
        names::assume(&self.node, setup, &identity, act_as).map_err(|failure| match failure.outcome().code {
            // RFC 4513 section 5. The other code is for the proxied authorization control.
            ResultCode::AUTHORIZATION_DENIED => Failure::new(ResultCode::INVALID_CREDENTIALS, failure),
            _ => failure,
        })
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
