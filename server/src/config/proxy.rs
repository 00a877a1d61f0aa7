//! The `[proxy_protocol]` table: who may say on whose behalf a connection comes.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use toml::Spanned;

use super::{ConfigError, ListenUrl, Source};

#[derive(Clone, Debug, Default)]
pub struct ProxyProtocol {
    listeners: Vec<ListenUrl>,
    balancers: Vec<IpNet>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [proxy_protocol] table")]
pub(super) struct Table {
    from: Vec<Spanned<String>>,
    listeners: Option<Vec<Spanned<String>>>,
}

impl ProxyProtocol {
    /// The header is never guessed at: a load balancer must send one, and nobody else can.
    pub fn expects_header(&self, listener: &ListenUrl, from: IpAddr) -> bool {
        self.balancers.iter().any(|balancer| balancer.contains(&from.to_canonical()))
            && self.listeners.contains(listener)
    }

    pub(super) fn check(table: Option<&Table>, listen: &[ListenUrl], source: &Source) -> Result<Self, ConfigError> {
        let Some(table) = table else { return Ok(Self::default()) };
        let balancer = |text: &Spanned<String>| {
            let network = text.get_ref().parse().or_else(|_| text.get_ref().parse::<IpAddr>().map(IpNet::from));
            let message = match network {
                Ok(network) if network.prefix_len() > 0 => return Ok(network),
                Ok(_) => "anyone could then claim any address; name only the load balancers",
                Err(_) => "this is not an IP address or a network; write one such as \"10.0.0.5\" or \"10.0.0.0/28\"",
            };
            Err(source.error_at(text.span(), message))
        };
        let listener = |text: &Spanned<String>| {
            let url = ListenUrl::parse(text.get_ref(), source.folder()).ok();
            let message = "this is not one of the ldap:// and ldaps:// URLs in `listen`; copy it from there";
            url.filter(|url| url.address().is_some() && listen.contains(url))
                .ok_or_else(|| source.error_at(text.span(), message))
        };
        Ok(Self {
            balancers: table.from.iter().map(balancer).collect::<Result<_, _>>()?,
            listeners: match &table.listeners {
                Some(urls) => urls.iter().map(listener).collect::<Result<_, _>>()?,
                None => listen.to_vec(),
            },
        })
    }
}
