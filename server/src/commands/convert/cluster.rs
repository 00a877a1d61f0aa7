//! `serverID` and `syncrepl`: which node this is, its peers, and whom it could follow during the move.

use std::fs;
use std::path::Path;

use super::super::init::Node;
use super::Args;
use super::notes::Result;
use super::original::Original;
use super::slapd::Directive;
use crate::config::{Address, ListenUrl, PeerUrl};
use crate::wording::printable;

pub struct Member {
    pub node: Node,
    pub server_id: u16,
    pub is_read_only: bool,
    /// The other providers, each with its id in slapd if it has one.
    pub others: Vec<(PeerUrl, Option<u16>)>,
}

struct Server<'a> {
    id: u16,
    address: Option<Address>,
    directive: &'a Directive,
}

pub fn member(original: &Original<'_>, args: &Args) -> Result<Member> {
    let notes = original.notes;
    let servers: Vec<_> = original.all("serverid").map(Server::parse).collect::<Result<_>>()?;
    let providers: Vec<_> = original.all("syncrepl").collect();
    let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_ascii_lowercase();
    let is_here = |host: &str| match &args.host {
        Some(given) => host.eq_ignore_ascii_case(given),
        None => host.split('.').next() == machine.split('.').next(),
    };
    let own = servers.iter().find(|server| match (args.server_id, &server.address) {
        (Some(id), _) => server.id == id,
        (None, address) => address.as_ref().is_none_or(|address| is_here(&address.host)),
    });
    let own = own.or_else(|| {
        let first = servers.first().filter(|_| args.server_id.is_none())?;
        notes.lost(
            &first.directive.origin,
            "no URL names this host, so it takes the first id; see --host and --server-id",
        );
        Some(first)
    });
    let own_address = own.and_then(|own| own.address.as_ref());
    let host = args.host.as_ref().or(own_address.map(|address| &address.host));
    let mut node = match host.or(Some(&machine).filter(|_| !providers.is_empty())) {
        Some(host) => args.ports.node(host),
        None => args.ports.local_node(),
    };

    let is_consumer = !providers.is_empty() && !original.is_on("multiprovider");
    let is_read_only = original.all("readonly").any(Directive::is_on) || is_consumer;
    let mut others: Vec<(PeerUrl, _)> = Vec::new();
    for syncrepl in providers {
        let url = syncrepl.option("provider").and_then(parse_url);
        let Some((url, address)) = url.as_ref().and_then(|url| Some((url, url.address()?))) else {
            notes.lost(&syncrepl.origin, "this provider has no host to make a peer of");
            continue;
        };
        if !copies_all(original, syncrepl) {
            notes.lost(&syncrepl.origin, "a copy of part of the directory; a peer holds all of it, so this is none");
            continue;
        }
        let kept = Some(address.port).filter(|_| matches!(url, ListenUrl::Ldaps(_)));
        let port = args.ports.peer_port().or(kept).unwrap_or(node.ldaps_port);
        let peer = PeerUrl(Address { host: address.host.clone(), port });
        if Some(address) == own_address {
            continue;
        }
        if peer == node.peer_url() || others.iter().any(|(other, _)| *other == peer) {
            notes.lost(&syncrepl.origin, format_args!("{peer} is taken by another node; list this one's in `peers`"));
        } else {
            others.push((peer, servers.iter().find(|it| it.address.as_ref() == Some(address)).map(|it| it.id)));
        }
    }
    let own_url = Some(node.peer_url()).filter(|_| !is_read_only);
    if is_read_only || !others.is_empty() || super::tls::has_certificate(original) {
        node.peers = Some(own_url.into_iter().chain(others.iter().map(|(peer, _)| peer.clone())).collect());
    }
    // slapd's default of 0 is no id here, so it becomes the first that no other server has.
    let free = (1..).find(|id| servers.iter().all(|server| server.id != *id)).unwrap_or(1);
    let server_id = args.server_id.or(own.map(|own| own.id)).filter(|&id| id > 0).unwrap_or(free);
    Ok(Member { node, server_id, is_read_only, others })
}

impl<'a> Server<'a> {
    fn parse(directive: &'a Directive) -> Result<Self> {
        let text = directive.value().to_ascii_lowercase();
        let id = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u16::from_str_radix(digits, 16));
        let id =
            id.ok().filter(|&id| id <= 4095).ok_or_else(|| directive.origin.fault("write an id from 0 to 4095"))?;
        let address = directive.words.get(1).and_then(|url| parse_url(url)?.address().cloned());
        Ok(Self { id, address, directive })
    }
}

fn parse_url(text: &str) -> Option<ListenUrl> {
    ListenUrl::parse(text.split_whitespace().next()?, Path::new("/")).ok()
}

fn copies_all(original: &Original<'_>, syncrepl: &Directive) -> bool {
    let is = |key, whole: &[&str]| {
        syncrepl.option(key).is_none_or(|given| whole.contains(&&*given.to_ascii_lowercase().replace(' ', "")))
    };
    let base = syncrepl.option("searchbase").and_then(|base| original.parse_dn(base));
    base.is_none_or(|base| original.suffix.is_within(&base))
        && is("filter", &["(objectclass=*)", "objectclass=*"])
        && is("scope", &["sub", "subtree"])
        && is("attrs", &["*,+", "+,*", "*+", "*"])
        && is("exattrs", &["memberof"])
}

/// A `[follow]` table in comments, since a node should not start to copy a server unasked.
pub fn follow(original: &Original<'_>) -> Result<String> {
    let syncrepl = original.all("syncrepl").find(|syncrepl| copies_all(original, syncrepl));
    let option = |key| syncrepl.and_then(|syncrepl| syncrepl.option(key));
    let mut keys = vec![(
        "url",
        option("provider").and_then(|urls| urls.split_whitespace().next()).unwrap_or("ldap://127.0.0.1:389"),
    )];
    let root_dn = original.root_dn()?;
    let is_external = option("saslmech").is_some_and(|mechanism| mechanism.eq_ignore_ascii_case("EXTERNAL"));
    // syncrepl takes the server's own TLS files where it names none.
    let file = |key, name| option(key).or_else(|| syncrepl.and(original.last(name)).map(Directive::value));
    if is_external {
        keys.extend(file("tls_cert", "tlscertificatefile").map(|path| ("certificate", path)));
        keys.extend(file("tls_key", "tlscertificatekeyfile").map(|path| ("key", path)));
    } else if let Some(dn) = option("binddn").or(root_dn.as_ref().map(|dn| dn.text())) {
        keys.extend([("bind_dn", dn), ("password_file", "follow.secret")]);
    }
    if keys[0].1.starts_with("ldaps") || option("starttls").is_some() {
        keys.extend(file("tls_cacert", "tlscacertificatefile").map(|path| ("ca", path)));
    }
    let line = |(key, text): (&str, &str)| format!("# {key} = {}\n", toml_edit::Value::from(printable(text)));
    let secret = if is_external { "" } else { ", and put the password in follow.secret" };
    let keys: String = keys.into_iter().map(line).collect();
    Ok(format!("\n# To copy the OpenLDAP directory live, uncomment this on one node{secret}.\n# [follow]\n{keys}"))
}
