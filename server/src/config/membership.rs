//! The keys of `[replication]` that say how a node proves that it belongs, and who no longer does.

use std::path::PathBuf;

use toml::Spanned;

use super::{ConfigError, Source, TlsFiles};
use crate::certificates::Fingerprint;

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Membership {
    /// What peers are shown, if not the certificate in `[tls]`.
    pub certificate_and_key: Option<[Spanned<PathBuf>; 2]>,
    pub revoked: Vec<Fingerprint>,
}

impl Membership {
    pub(super) fn check(
        certificate: Option<Spanned<PathBuf>>,
        key: Option<Spanned<PathBuf>>,
        revoked: &[Spanned<String>],
        source: &Source,
    ) -> Result<Self, ConfigError> {
        let certificate_and_key = match (certificate, key) {
            (Some(certificate), Some(key)) => Some([certificate, key]),
            (None, None) => None,
            (Some(alone), None) | (None, Some(alone)) => {
                let message = "`certificate` and `key` go together; set both, or neither to use those of [tls]";
                return Err(source.error_at(alone.span(), message));
            }
        };
        let parse = |text: &Spanned<String>| text.get_ref().parse().map_err(|why| source.error_at(text.span(), why));
        Ok(Self { certificate_and_key, revoked: revoked.iter().map(parse).collect::<Result<_, _>>()? })
    }

    /// `shown_to_clients`, with the certificate for peers in its place. `None` if they are shown the same.
    pub fn files(&self, shown_to_clients: &TlsFiles) -> Option<TlsFiles> {
        let mut files = shown_to_clients.clone();
        [files.certificate, files.key] = self.certificate_and_key.clone()?;
        Some(files)
    }
}
