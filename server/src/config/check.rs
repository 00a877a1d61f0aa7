//! Fills in the defaults, and refuses values that cannot work alone or together.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use toml::{Spanned, Value};
use tracing::level_filters::LevelFilter;

use super::file::{self, File};
use super::value::{Check, DAY};
use super::{Admin, Config, ConfigError, ListenUrl, Mapping, PeerUrl, Replication, Schema, Source, TlsFiles};
use super::{Membership, ProxyProtocol};
use crate::password;

type Result<T> = std::result::Result<T, ConfigError>;

pub(super) fn config(source: Source) -> Result<Config> {
    let file: File = source.deserialize()?;
    let check = Check(&source);
    let listen = check.listen(&file)?;
    let replication = file.replication.as_ref().map(|table| check.replication(table, &file, &listen)).transpose()?;
    let tls = match &file.tls {
        Some(tls) => Some(TlsFiles {
            certificate: check.path(&tls.certificate)?,
            key: check.path(&tls.key)?,
            client_ca: tls.client_ca.as_ref().map(|ca| check.path(ca)).transpose()?,
            require_client_certificate: match tls.require_client_certificate.as_ref().filter(|it| *it.get_ref()) {
                Some(required) if tls.client_ca.is_none() => {
                    return Err(check.fault(required, "no client could connect; name their issuer in `client_ca`"));
                }
                required => required.is_some(),
            },
        }),
        None => None,
    };
    Mapping::check_all(&file.sasl_external, &source)?;
    let schema_files = file.schema.files.iter().map(|path| check.path(path)).collect::<Result<_>>()?;
    Ok(Config {
        server_id: check.server_id(&file.server_id)?,
        suffix: check.dn(&file.suffix, "dc=example,dc=com")?,
        data_dir: check.path(&file.data_dir)?.into_inner(),
        proxy_protocol: ProxyProtocol::check(file.proxy_protocol.as_ref(), &listen, &source)?,
        listen,
        recycle_bin: check.duration(&file.recycle_bin, Duration::ZERO, 30 * DAY)?,
        plaintext_binds: file.plaintext_binds,
        log_level: file.log_level.as_ref().map_or(Ok(LevelFilter::INFO), |level| check.log_level(level))?,
        log_format: file.log_format,
        log_operations: file.log_operations,
        http: file.http,
        follow: file.follow,
        admin: check.admin(&file.admin)?,
        tls,
        replication,
        schema: Schema { files: schema_files, ..file.schema },
        limits: check.limits(&file.limits)?,
        connections: check.connections(&file.limits)?,
        raised_limits: file.limits.raised.iter().map(|table| check.raised(table)).collect::<Result<_>>()?,
        audit_log: file.audit_log.as_ref().map(|path| check.path(path)).transpose()?,
        password_policy: file.password_policy.check(&check)?,
        unique_attributes: file.unique_attributes,
        link_attributes: file.link_attributes,
        sasl_external: file.sasl_external,
        access: file.access,
        indexes: file.indexes,
        source,
    })
}

impl Check<'_> {
    fn server_id(&self, id: &Spanned<Value>) -> Result<u16> {
        match id.get_ref() {
            &Value::Integer(id @ 1..=4095) => Ok(id as u16),
            _ => Err(self.fault(id, "`server_id` must be a number from 1 to 4095; give each node its own")),
        }
    }

    fn dn(&self, dn: &Spanned<String>, example: &str) -> Result<Spanned<String>> {
        if dn.get_ref().trim().is_empty() {
            return Err(self.fault(dn, format_args!("the DN is empty; write one such as \"{example}\"")));
        }
        Ok(dn.clone())
    }

    fn path(&self, path: &Spanned<PathBuf>) -> Result<Spanned<PathBuf>> {
        if path.get_ref().as_os_str().is_empty() {
            return Err(self.fault(path, "the path is empty; write one, absolute or from this file's folder"));
        }
        Ok(Spanned::new(path.span(), self.0.folder().join(path.get_ref())))
    }

    fn log_level(&self, level: &Spanned<String>) -> Result<LevelFilter> {
        let parsed = level.get_ref().parse().ok().filter(|_| !level.get_ref().is_empty());
        parsed.ok_or_else(|| self.fault(level, "`log_level` is unknown; write error, warn, info, debug, trace or off"))
    }

    fn listen(&self, file: &File) -> Result<Vec<ListenUrl>> {
        let mut urls: Vec<ListenUrl> = Vec::new();
        for text in file.listen.get_ref() {
            let refuse = |mend| self.fault(text, format_args!("cannot listen on {:?}; {mend}", text.get_ref()));
            let url = ListenUrl::parse(text.get_ref(), self.0.folder()).map_err(refuse)?;
            if matches!(url, ListenUrl::Ldaps(_)) && file.tls.is_none() {
                return Err(refuse("ldaps:// needs a [tls] table with `certificate` and `key`"));
            }
            let taken = match url.address() {
                Some(address) => address.port != 0 && urls.iter().any(|other| other.address() == Some(address)),
                None => urls.contains(&url),
            };
            if taken {
                return Err(refuse("an earlier listener has that address, so change or remove one"));
            }
            urls.push(url);
        }
        if urls.is_empty() {
            return Err(self.fault(&file.listen, "`listen` is empty; add a URL such as \"ldap://127.0.0.1:389\""));
        }
        Ok(urls)
    }

    fn admin(&self, admin: &file::Admin) -> Result<Admin> {
        let (hash, span) = match (&admin.password, &admin.password_file) {
            (Some(password), None) => (password.get_ref().as_str().unwrap_or_default().to_owned(), password.span()),
            (None, Some(file)) => {
                let path = self.path(file)?.into_inner();
                let text = fs::read_to_string(&path).map_err(|error| {
                    self.fault(file, format_args!("cannot read {} ({error}); correct `password_file`", path.display()))
                })?;
                (text.trim_start_matches('\u{feff}').trim().to_owned(), file.span())
            }
            (Some(_), Some(file)) => return Err(self.fault(file, "`password` is set too; keep only one of the two")),
            (None, None) => {
                let message = "the admin has no password; set `password` to what `dirmesh hash-password` prints";
                return Err(self.fault(&admin.dn, message));
            }
        };
        if !password::is_supported(hash.as_bytes()) {
            let cause = match password::is_hashed(hash.as_bytes()) {
                true => "the admin's password hash is damaged, too costly or in an unknown scheme",
                false => "the admin's password is not a hash",
            };
            return Err(self.0.error_at(span, format_args!("{cause}; use what `dirmesh hash-password` prints")));
        }
        Ok(Admin { dn: self.dn(&admin.dn, "cn=admin,dc=example,dc=com")?, password_hash: hash })
    }

    fn replication(&self, table: &file::Replication, file: &File, listen: &[ListenUrl]) -> Result<Replication> {
        if file.tls.is_none() {
            let message = "replication needs this node's certificate; add a [tls] table with `certificate` and `key`";
            return Err(self.fault(&table.ca, message));
        }
        if !table.read_only && !listen.iter().any(|url| matches!(url, ListenUrl::Ldaps(_))) {
            let message = "peers could never fetch this node's writes; add an ldaps:// URL to `listen`";
            return Err(self.fault(&file.listen, message));
        }
        let mut peers: Vec<PeerUrl> = Vec::new();
        for text in &table.peers {
            let refuse = |mend| self.fault(text, format_args!("{:?} cannot be a peer; {mend}", text.get_ref()));
            let peer = text.get_ref().parse().map_err(refuse)?;
            if peers.contains(&peer) {
                return Err(refuse("it is listed twice, so remove one"));
            }
            peers.push(peer);
        }
        let heartbeat = self.period(&table.heartbeat, 1)?;
        let timeout = self.period(&table.timeout, 10)?;
        if let Some(written) = table.timeout.as_ref().or(table.heartbeat.as_ref()).filter(|_| timeout <= heartbeat) {
            return Err(self.fault(written, "idle links would be dropped; make `timeout` longer than `heartbeat`"));
        }
        let compare_every = self.period(&table.compare_every, 30)?;
        let [certificate, key] = [&table.certificate, &table.key].map(|path| path.as_ref().map(|path| self.path(path)));
        Ok(Replication {
            membership: Membership::check(certificate.transpose()?, key.transpose()?, &table.revoked, self.0)?,
            ca: self.path(&table.ca)?,
            peers,
            read_only: table.read_only,
            heartbeat,
            timeout,
            compare_every,
        })
    }
}
