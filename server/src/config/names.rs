//! Looks up in the schema a name that the config gives.

use std::sync::Arc;

use schema::{AttributeType, Schema};

use super::{Config, ConfigError, Spanned};

pub fn attribute(config: &Config, schema: &Schema, name: &Spanned<String>) -> Result<Arc<AttributeType>, ConfigError> {
    let unknown = || {
        format!("attribute {:?} is unknown; check its spelling, or add its schema to `schema.files`", name.get_ref())
    };
    schema.attribute(name.get_ref().as_bytes()).cloned().ok_or_else(|| config.error_at(name.span(), unknown()))
}
