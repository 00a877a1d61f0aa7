//! The status page. It is drawn whole on the server and reloads itself, so it needs no script and no second request.

use std::fmt::{self, Write};

use bytesize::ByteSize;

use super::drawing::{self, Series};
use super::history::{GROUPS, History};
use super::markup::Text;
use crate::clock::{self, Timestamp};
use crate::setup::FollowReport;
use crate::status::{Peer, Status, state_name, trouble, verdict};

const STYLE: &str = include_str!("page.css");
const REFRESH_SECONDS: u8 = 2;

pub(super) fn html(status: &Status, connections: u64, history: &History) -> Result<String, fmt::Error> {
    let mut page = String::new();
    let out = &mut page;
    heading(out, status)?;
    alarms(out, &status.alarms)?;
    figures(out, status, connections)?;

    out.push_str(r#"<div class="columns"><section><h2>Links</h2>"#);
    drawing::mesh(out, status)?;
    out.push_str("</section><div>");
    let rates = |(group, name): (usize, &str)| Series { name: name.into(), values: history.rates(group) };
    drawing::plot(out, "Operations per second", &GROUPS.into_iter().enumerate().map(rates).collect::<Vec<_>>())?;
    let lags = |peer| Series { name: name(peer), values: history.lags(peer) };
    drawing::plot(out, "Lag in seconds", &status.peers.iter().map(lags).collect::<Vec<_>>())?;
    out.push_str("</div></div>");

    peers(out, &status.peers)?;
    status.follow.iter().try_for_each(|link| provider(out, link))?;
    let (version, now) = (env!("CARGO_PKG_VERSION"), Timestamp(clock::unix_micros()));
    write!(
        out,
        r#"<footer>dirmesh {version} · as of {now:.0} · <a href="metrics">metrics</a></footer></body></html>"#
    )?;
    Ok(page)
}

fn heading(out: &mut String, status: &Status) -> fmt::Result {
    let mood = if trouble(status).is_some() { "bad" } else { "good" };
    let verdict = format!("Server {} {}", status.server_id, verdict(status));
    let (verdict, suffix, digest) = (Text(&verdict), Text(&status.suffix), Text(&status.digest));
    let read_only = if status.read_only { " · read-only" } else { "" };
    write!(
        out,
        r#"<!doctype html><html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width"><meta http-equiv="refresh" content="{REFRESH_SECONDS}">
<link rel="icon" href="data:,"><title>{verdict} · dirmesh</title><style>{STYLE}</style></head>
<body><header class="{mood}"><h1>{verdict}</h1><p>{suffix}{read_only} · digest {digest}</p></header>"#
    )
}

fn alarms(out: &mut String, alarms: &[String]) -> fmt::Result {
    if alarms.is_empty() {
        return Ok(());
    }
    out.push_str(r#"<section id="alarms"><h2>Alarms</h2><ul>"#);
    alarms.iter().try_for_each(|alarm| write!(out, "<li>{}</li>", Text(alarm)))?;
    out.write_str("</ul></section>")
}

fn figures(out: &mut String, status: &Status, connections: u64) -> fmt::Result {
    out.push_str("<dl>");
    for (name, value) in [
        ("Entries", &status.entries as &dyn fmt::Display),
        ("Clients", &connections),
        ("Store", &ByteSize(status.store_bytes)),
        ("Conflicts", &status.conflicts),
        ("Repairs", &status.repairs),
        ("Alarms", &status.alarms.len()),
    ] {
        write!(out, "<div><dt>{name}</dt><dd>{value}</dd></div>")?;
    }
    out.write_str("</dl>")
}

fn peers(out: &mut String, peers: &[Peer]) -> fmt::Result {
    if peers.is_empty() {
        return Ok(());
    }
    out.push_str("<section><table><tr><th>Peer<th>URL<th>State<th>Lag<th>Disconnects<th>Received<th>Last error");
    for peer in peers {
        let (state, error) = (state_name(peer.state), Text(peer.error.as_deref().unwrap_or_default()));
        write!(out, r#"<tr><td>{}<td>{}<td class="{state}">{state}"#, Text(&name(peer)), Text(&peer.url))?;
        write!(
            out,
            "<td>{}<td>{}<td>{}<td>{error}",
            drawing::lag(peer),
            peer.disconnects,
            ByteSize(peer.received_bytes)
        )?;
    }
    out.write_str("</table></section>")
}

fn provider(out: &mut String, link: &FollowReport) -> fmt::Result {
    let FollowReport { disconnects, received, deleted, .. } = link;
    let (url, state) = (Text(&link.url), state_name(link.state));
    // An entry that was skipped is not named, since this page needs no password.
    let error = Text(link.error.as_deref().unwrap_or_default());
    out.push_str("<section><table><tr><th>Follows<th>State<th>Disconnects<th>Received<th>Deleted<th>Last error");
    write!(out, r#"<tr><td>{url}<td class="{state}">{state}<td>{disconnects}<td>{received}<td>{deleted}<td>{error}"#)?;
    out.write_str("</table></section>")
}

/// A peer that has never answered has only its URL.
fn name(peer: &Peer) -> String {
    peer.server_id.map_or_else(|| peer.url.clone(), |id| format!("server {id}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_config_or_a_peer_stays_text() {
        let text = "\"'><script>";
        let peer = serde_json::json!({
            "url": text, "state": "down", "lag_seconds": 0, "disconnects": 0, "received_bytes": 0, "error": text,
        });
        let status = serde_json::json!({
            "server_id": 1, "suffix": text, "read_only": false, "ready": true, "indexing": false, "entries": 0, "digest": text,
            "cookie": [], "conflicts": 0, "repairs": 0, "store_bytes": 0, "alarms": [text], "peers": [peer],
            "consumers": 0,
        });
        let page = html(&serde_json::from_value(status).unwrap(), 0, &History::default()).unwrap();
        assert!(!page.contains("<script") && page.contains("<li>&#34;&#39;&#62;&#60;script&#62;</li>"), "{page}");
    }
}
