//! A config file and all that it names, read and checked. A reload makes a new one.

mod follow;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use replication::link::{Identity, Timing};
use replication::{Name, ServerId, Uuid};
use schema::{AttributeType, Dn, Schema, SchemaBuilder};
use storage::{Derived, IndexKind, Settings};

pub use self::follow::{Follow, FollowReport};
use crate::access::Rules;
use crate::clock;
use crate::config::{Config, ConfigError, Spanned, attribute};
use crate::tls::Tls;

pub struct Setup {
    pub config: Config,
    pub store: Settings,
    pub admin: Dn,
    pub access: Arc<Rules>,
    pub tls: Option<Tls>,
    pub follow: Option<Arc<Follow>>,
    pub loaded_unix_seconds: i64,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Schema(#[from] schema::SchemaError),
}

impl Setup {
    pub fn load(file: &Path) -> Result<Self, SetupError> {
        Self::of(Config::load(file)?)
    }

    pub fn of(config: Config) -> Result<Self, SetupError> {
        let schema = Arc::new(read_schema(&config)?);
        let dn = |text: &Spanned<String>| match schema.parse_dn(text.get_ref().as_bytes()) {
            Ok(dn) if dn.is_root() => {
                Err(config.error_at(text.span(), "this DN is empty; write one like \"dc=example,dc=com\""))
            }
            parsed => parsed.map_err(|error| config.error_at(text.span(), error)),
        };
        let (suffix, admin) = (dn(&config.suffix)?, dn(&config.admin.dn)?);
        let mut store = Settings::new(ServerId(config.server_id), suffix, schema.clone());
        add_link_attributes(&config, &mut store)?;
        add_indexes(&config, &mut store)?;
        add_unique_attributes(&config, &mut store)?;
        let access = Rules::load(&config, &store)?;
        let tls = Tls::load(&config)?;
        let follow = Follow::load(&config)?;
        Ok(Self { config, store, admin, access, tls, follow, loaded_unix_seconds: clock::unix_millis() / 1000 })
    }

    /// Lets the link to the provider outlast a reload that does not concern it.
    pub fn carry_over(&mut self, old: &Self) {
        let same_keys = old.store.keying() == self.store.keying();
        if let (Some(old), Some(new)) = (&old.follow, &mut self.follow)
            && same_keys
            && old.remote == new.remote
        {
            *new = old.clone();
        }
    }

    pub fn identity(&self, instance: Uuid) -> Identity {
        let Settings { server, suffix, schema, .. } = &self.store;
        let (suffix, suffix_key) = (suffix.text().into(), suffix.key().into());
        Identity { server: *server, instance, suffix, suffix_key, schema_fingerprint: schema.fingerprint() }
    }

    pub fn timing(&self) -> Timing {
        self.config.replication.as_ref().map_or_else(Timing::default, |given| Timing {
            heartbeat: given.heartbeat,
            timeout: given.timeout,
            compare_every: given.compare_every,
        })
    }

    pub fn is_read_only(&self) -> bool {
        self.config.replication.as_ref().is_some_and(|replication| replication.read_only)
    }
}

fn read_schema(config: &Config) -> Result<Schema, SetupError> {
    let mut builder = SchemaBuilder::new(config.schema.rfc2307bis);
    for file in &config.schema.files {
        let path = file.get_ref();
        let unreadable = |error| {
            config.error_at(file.span(), format_args!("cannot read {}: {error}; check the path", path.display()))
        };
        builder.add_file(&path.display().to_string(), &fs::read(path).map_err(unreadable)?)?;
    }
    Ok(builder.build()?)
}

fn add_link_attributes(config: &Config, store: &mut Settings) -> Result<(), ConfigError> {
    for name in &config.link_attributes {
        let kind = attribute(config, &store.schema, name)?;
        if !kind.is_dn() || kind.operational {
            return Err(config
                .error_at(name.span(), "only a user attribute that holds DNs can follow an entry; remove this one"));
        }
        let name = Name::new(kind.name.as_bytes());
        if !store.link_attributes.contains(&name) {
            store.link_attributes.push(name);
        }
    }
    Ok(())
}

fn add_unique_attributes(config: &Config, store: &mut Settings) -> Result<(), ConfigError> {
    for name in &config.unique_attributes {
        let kind = attribute(config, &store.schema, name)?;
        let is_link = store.link_attributes.contains(&Name::new(kind.name.as_bytes()));
        if kind.equality.is_none() || kind.operational || is_link || kind.secret {
            let message = "a unique attribute must be a user attribute with an equality rule, and neither a secret \
                           nor a membership; remove this one";
            return Err(config.error_at(name.span(), message));
        }
        if !store.unique.iter().any(|other| other.name == kind.name) {
            store.indexes.push((kind.clone(), IndexKind::Equality));
            store.unique.push(kind);
        }
    }
    Ok(())
}

fn add_indexes(config: &Config, store: &mut Settings) -> Result<(), ConfigError> {
    let wanted = &config.indexes;
    type Fits = fn(&AttributeType) -> bool;
    let lists: [(_, _, Fits, _); 4] = [
        (&wanted.equality, IndexKind::Equality, |kind| kind.equality.is_some(), "equality"),
        // An equality index is in order.
        (&wanted.ordering, IndexKind::Equality, |kind| kind.ordering.is_some() && kind.equality.is_some(), "ordering"),
        (&wanted.substring, IndexKind::Substring, |kind| kind.substrings.is_some(), "substring"),
        (&wanted.presence, IndexKind::Presence, |_| true, "presence"),
    ];
    for (names, index, fits, list) in lists {
        for name in names {
            let kind = attribute(config, &store.schema, name)?;
            if !fits(&kind) {
                let message = format!(
                    "the schema gives `{}` no {list} rule, so no such search can match it; remove it here",
                    kind.name
                );
                return Err(config.error_at(name.span(), message));
            }
            // These are stored in no entry. Those that searches use are indexed already.
            if Derived::of(&kind).is_none() {
                store.indexes.push((kind, index));
            }
        }
    }
    Ok(())
}
