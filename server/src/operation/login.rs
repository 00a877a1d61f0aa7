//! A password offered for a name, under the password policy.
//!
//! With no policy, the right password takes no lock, reads no clock and writes nothing.

use std::net::IpAddr;

use schema::Dn;
use storage::{Entry, Note};

use super::passwords::find;
use super::{Client, Failure, Result, names};
use crate::access::{Identity, PASSWORD, is_password};
use crate::password::Share;
use crate::policy::{Account, Standing};
use crate::protocol::controls::{PolicyError, PolicyWarning, password_policy_response};
use crate::protocol::extended::PasswordModify;
use crate::protocol::{Control, Operation, Request, ResultCode, oid};
use crate::setup::Setup;
use crate::wording::printable;
use crate::{clock, password};

/// What the policy has to say of a bind, whether or not it succeeds.
#[derive(Default)]
pub(super) struct Advice {
    warning: Option<PolicyWarning>,
    error: Option<PolicyError>,
}

impl Advice {
    pub fn must_change(&self) -> bool {
        self.error == Some(PolicyError::ChangeAfterReset)
    }

    pub fn control(&self) -> Control {
        password_policy_response(self.warning, self.error)
    }
}

impl Client {
    pub(super) async fn verify(&self, setup: &Setup, dn: &Dn, clear: &[u8], advice: &mut Advice) -> Result<Identity> {
        let identity = match *dn == setup.admin {
            true => {
                let is_right = self.pool().verify(setup.config.admin.password_hash.as_bytes(), clear).await?;
                is_right.then(|| Identity::Admin(setup.admin.clone()))
            }
            false => self.verify_user(setup, dn, clear, advice).await?.map(Identity::User),
        };
        match identity {
            Some(identity) => Ok(identity),
            None => Err(Box::pin(self.refuse(setup, dn.key())).await),
        }
    }

    async fn verify_user(&self, setup: &Setup, dn: &Dn, clear: &[u8], advice: &mut Advice) -> Result<Option<Dn>> {
        let (policy, failures) = (&setup.config.password_policy, &self.node.failures);
        // A refused account is treated as a missing one, so its password can be neither guessed nor locked from there.
        let may_bind = setup.access.lets_bind(&self.node.store, dn, self.channel.route(), Some(PASSWORD))?;
        let found = self.account(dn)?.filter(|(account, _)| may_bind && !account.hashes.is_empty());
        let Some((mut account, respelled)) = found else {
            Box::pin(self.verify_decoy(setup, clear)).await?;
            return Ok(None);
        };
        let mut is_right = find(&account.hashes, self.pool(), clear).await?.is_some();
        // Other guesses may have locked the account while this one waited for the pool.
        if policy.max_failures.is_some() && account.hashes.iter().any(|hash| password::is_slow(hash)) {
            let Some((fresh, _)) = self.account(dn)? else { return Ok(None) };
            is_right &= fresh.hashes == account.hashes;
            account = fresh;
        }
        // Said for any password, or guessing could go on under the lock.
        if account.is_locked(policy, now) || failures.is_locked(&account, policy, now) {
            advice.error = Some(PolicyError::AccountLocked);
            return Ok(None);
        }
        if !is_right {
            Box::pin(self.count_failure(setup, dn, &account)).await;
            return Ok(None);
        }
        failures.forget(&account, policy);
        match account.standing(policy, now) {
            Standing::Good => {}
            Standing::Expiring { seconds_left } => {
                advice.warning = Some(PolicyWarning::SecondsBeforeExpiry(seconds_left));
            }
            Standing::MustChange => advice.error = Some(PolicyError::ChangeAfterReset),
            Standing::Expired => {
                advice.error = Some(PolicyError::PasswordExpired);
                let text = "the password has expired; ask an admin to reset it";
                return Err(Failure::new(ResultCode::INVALID_CREDENTIALS, text));
            }
        }
        if policy.last_login && !setup.is_read_only() && account.login(now()).is_some() {
            // The store reports its own faults, and a full disk must not stop logins.
            let _ = Box::pin(self.note(&account, |current| current.login(now()).into_iter().collect())).await;
        }
        Ok(Some(respelled.unwrap_or_else(|| dn.clone())))
    }

    /// By address, since a name costs nothing to make up. One IPv6 host may have a whole /64.
    fn pool(&self) -> Share<'_, Option<IpAddr>> {
        self.node.passwords.share(self.channel.address.map(|address| match address {
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
            address => address,
        }))
    }

    /// With the entry's spelling of the DN if that differs, since it ends up in `modifiersName`.
    fn account(&self, dn: &Dn) -> Result<Option<(Account, Option<Dn>)>> {
        let snapshot = self.node.store.snapshot()?;
        let Some(entry) = snapshot.lookup(dn)?.filter(|entry| !entry.is_glue()) else { return Ok(None) };
        let [rdn, tail] = entry.dn_parts();
        let is_same = dn.text().as_bytes().strip_prefix(rdn) == Some(tail);
        Ok(Some((Account::of(&entry)?, if is_same { None } else { entry.parsed_dn() })))
    }

    async fn verify_decoy(&self, setup: &Setup, clear: &[u8]) -> Result<()> {
        let decoy = self.node.failures.decoy();
        let decoy = decoy.as_deref().unwrap_or(setup.config.admin.password_hash.as_bytes());
        std::hint::black_box(self.pool().verify(decoy, clear).await?);
        Ok(())
    }

    async fn count_failure(&self, setup: &Setup, dn: &Dn, account: &Account) {
        let (policy, failures) = (&setup.config.password_policy, &self.node.failures);
        if let Some(hash) = account.hashes.iter().max_by_key(|hash| password::is_slow(hash)) {
            failures.set_decoy(hash);
        }
        if failures.count(account, policy, now()) {
            tracing::warn!("locked {} after too many wrong passwords", printable(dn.text()));
            // Once the entry has the lock, only the entry counts, so that an admin can lift it from any node.
            if !setup.is_read_only() && self.note(account, |current| current.lock(account, now())).await.is_ok() {
                failures.forget(account, policy);
            }
        }
    }

    /// Decides again inside the transaction, where the entry may have changed or moved.
    async fn note(&self, account: &Account, notes: impl FnOnce(&Account) -> Vec<Note>) -> storage::Result<()> {
        let write = |txn: &storage::Transaction<'_>| {
            let entry = txn.lookup_uuid(account.uuid)?;
            match (&entry, entry.as_ref().and_then(Entry::parsed_dn)) {
                (Some(entry), Some(dn)) => txn.note(&dn, notes(&Account::of(entry)?)),
                _ => Ok(()),
            }
        };
        self.node.write(write).await
    }

    /// For a user name that leads to no DN.
    pub(super) async fn refuse_unknown(&self, setup: &Setup, name: &[u8], clear: &[u8]) -> Failure {
        match self.verify_decoy(setup, clear).await {
            Ok(()) => self.refuse(setup, name).await,
            Err(failure) => failure,
        }
    }

    /// One answer for every cause, so that it does not tell which names exist.
    async fn refuse(&self, setup: &Setup, name: &[u8]) -> Failure {
        if setup.config.password_policy.slow_failures {
            let delay = self.node.failures.delay(name, self.channel.address, self.node.uptime());
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
        }
        refusal()
    }

    /// For a bind that needs no password, and that others' wrong guesses therefore do not stop.
    pub(super) fn check_enabled(&self, setup: &Setup, identity: &Identity, advice: &mut Advice) -> Result<()> {
        let Identity::User(dn) = identity else { return Ok(()) };
        if !setup.access.lets_bind(&self.node.store, dn, self.channel.route(), None)? {
            return Err(refusal());
        }
        if self.account(dn)?.is_some_and(|(account, _)| account.is_disabled(now)) {
            advice.error = Some(PolicyError::AccountLocked);
            let text = "the account is locked; ask an admin to unlock it";
            return Err(Failure::new(ResultCode::INVALID_CREDENTIALS, text));
        }
        Ok(())
    }

    /// For a connection whose bind was told to change the password: until that is done, it can do nothing else.
    #[cold]
    pub(super) fn check_changed(&mut self, setup: &Setup, request: &Request, wants_control: bool) -> Result<()> {
        let names_password =
            |name: &str| setup.store.schema.description(name.as_bytes()).is_ok_and(|it| is_password(&it));
        let Identity::User(own) = &*self.identity else { return Ok(()) };
        let is_own = |dn: &[u8]| setup.store.schema.parse_dn(dn).is_ok_and(|dn| dn == *own);
        let is_allowed = match &request.operation {
            Operation::Extended(extended) if extended.oid == oid::PASSWORD_MODIFY => {
                match PasswordModify::decode(extended.value.as_deref())?.user.filter(|user| !user.is_empty()) {
                    Some(user) => names::dn_of(&self.node, setup, &user)?.as_ref() == Some(own),
                    None => true,
                }
            }
            Operation::Extended(extended) => extended.oid == oid::WHO_AM_I,
            Operation::Modify(modify) => {
                is_own(&modify.dn) && modify.changes.iter().all(|change| names_password(&change.attribute.description))
            }
            Operation::Search(search) => search.base.is_empty(),
            _ => false,
        };
        if is_allowed {
            return Ok(());
        }
        let standing = self.account(own)?.map(|(account, _)| account.standing(&setup.config.password_policy, now));
        if matches!(standing, Some(Standing::Good | Standing::Expiring { .. })) {
            self.must_change = false;
            return Ok(());
        }
        let text = "the password was reset or has expired; change it first";
        let failure = Failure::new(ResultCode::INSUFFICIENT_ACCESS_RIGHTS, text);
        Err(advised(failure, PolicyError::ChangeAfterReset, wants_control))
    }
}

pub(super) fn advised(failure: Failure, error: PolicyError, wants_control: bool) -> Failure {
    if wants_control { failure.with(password_policy_response(None, Some(error))) } else { failure }
}

fn refusal() -> Failure {
    Failure::new(ResultCode::INVALID_CREDENTIALS, "the name or the password is wrong, or the account is locked")
}

fn now() -> i64 {
    clock::unix_millis() / 1000
}
