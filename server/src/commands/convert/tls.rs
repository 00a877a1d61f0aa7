//! The certificate that clients are shown, and those that they bind with.

use std::fs;

use schema::Dn;
use toml_edit::{Table, value};

use super::super::init::{CERTIFICATE_FILE, KEY_FILE};
use super::access::literal;
use super::draft::Draft;
use super::original::Original;
use super::slapd::Directive;

const CAPTURES: [&str; 4] = ["([^,]+)", "([^,]*)", "(.+)", "(.*)"];

pub fn has_certificate(original: &Original<'_>) -> bool {
    original.last("tlscertificatefile").is_some()
}

/// Copies the files in, since the node may not read slapd's. `check` tells why a node would not start with a draft.
/// Gives whether slapd demands a client certificate and the node cannot.
pub fn convert(original: &Original<'_>, draft: &mut Draft, check: &dyn Fn(&Draft) -> Result<(), String>) -> bool {
    let notes = original.notes;
    let read = |directive: &Directive| {
        let path = original.slapd.locate(directive.value());
        let text = if path.exists() && !path.is_file() {
            Err(std::io::Error::other("it is no file"))
        } else {
            fs::read(&path)
        };
        text.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    let mut attempt = |files: &[(&Directive, &str, &str)]| {
        let mut tried = draft.clone();
        for (directive, key, name) in files {
            tried.attach("tls", key, name, read(directive)?);
        }
        if files.iter().any(|(_, key, _)| *key == "key") {
            tried.set("replication", "certificate", CERTIFICATE_FILE);
            tried.set("replication", "key", KEY_FILE);
        }
        check(&tried).map(|()| *draft = tried)
    };
    if let Some(certificate) = original.last("tlscertificatefile") {
        let key = original.last("tlscertificatekeyfile").unwrap_or(certificate);
        if let Err(cause) = attempt(&[(certificate, "certificate", "tls.crt"), (key, "key", "tls.key")]) {
            let text = format_args!("the certificate ({cause}); clients are shown one from the cluster CA");
            notes.lost(&certificate.origin, text);
        }
    }
    if let Some(least) = original.last("tlsprotocolmin").filter(|least| least.value() > "3.3") {
        notes.unenforced(&least.origin, "dirmesh takes TLS 1.2 as well as 1.3");
    }

    let (verify, ca) =
        (original.last("tlsverifyclient").filter(|it| !it.is("never")), original.last("tlscacertificatefile"));
    let Some(verify) = verify else {
        ca.into_iter()
            .for_each(|ca| notes.unneeded(&ca.origin, format_args!("`{}`, with no client certificates", ca.keyword)));
        return false;
    };
    let is_demanded = ["demand", "hard", "true"].iter().any(|level| verify.is(level));
    let revocations = original.last("tlscrlfile").or(original.last("tlscrlcheck").filter(|it| !it.is("none")));
    let trusted = ca.ok_or("there is no TLSCACertificateFile".into());
    if let Err(cause) = trusted.and_then(|ca| attempt(&[(ca, "client_ca", "client-ca.crt")])) {
        notes.lost(&verify.origin, format_args!("binds with a client certificate ({cause}); see `tls.client_ca`"));
        if is_demanded {
            let mend = "set `tls.client_ca` and `tls.require_client_certificate`";
            notes.unenforced(&verify.origin, format_args!("TLS clients need no certificate; {mend}"));
        }
        return is_demanded;
    }
    if is_demanded {
        draft.set("tls", "require_client_certificate", true);
    }
    let Some(revocations) = revocations else {
        mappings(original, draft);
        return false;
    };
    notes.unenforced(&revocations.origin, "dirmesh reads no revocation list, so a revoked certificate can connect");
    notes.lost(&verify.origin, "binds with a client certificate, which may be revoked; see [[sasl_external]]");
    is_demanded
}

/// In both servers the first mapping that fits counts, so none is kept that an earlier one could have taken from.
fn mappings(original: &Original<'_>, draft: &mut Draft) {
    let mut earlier: Vec<String> = Vec::new();
    for directive in original.all("authzregexp") {
        let pattern = directive.value().to_ascii_lowercase();
        let body = pattern.trim_start_matches('^').trim_end_matches('$');
        let found = mapping(original, body, directive.words.get(1).map_or("", String::as_str));
        let is_shadowed = |(subject, _): &(String, String)| earlier.iter().any(|tail| subject.contains(tail.as_str()));
        match found.filter(|found| !is_shadowed(found)) {
            Some((subject, dn)) => {
                let mut table = Table::new();
                (table["subject"], table["dn"]) = (value(&subject), value(dn));
                draft.append("", "sasl_external", table);
                if pattern.starts_with('^') && pattern.ends_with('$') && !body.contains("(.") {
                    continue;
                }
            }
            None => original.notes.lost(&directive.origin, "this mapping; see what [[sasl_external]] can express"),
        }
        // What every subject that it takes must hold.
        let tail = body.rsplit(|c| "()[]{}*+?.\\".contains(c)).next().filter(|_| !body.contains('|'));
        earlier.push(tail.unwrap_or_default().into());
    }
}

/// For a whole subject, or for one whose first value becomes that of the DN.
fn mapping(original: &Original<'_>, pattern: &str, target: &str) -> Option<(String, String)> {
    let target = target.strip_prefix("dn:").unwrap_or(target);
    let starred = |text: &str, mark: &str| {
        let (kind, parent) = text.split_once(&format!("={mark},"))?;
        original.schema.attribute(kind.as_bytes())?;
        Some((format!("{kind}=*,{parent}"), parent.to_owned()))
    };
    let is_entry =
        |dn: &Dn| dn.is_within(&original.suffix) || original.root_dn().is_ok_and(|root| root.as_ref() == Some(dn));
    let is_target = |text: &str| !text.contains('$') && original.parse_dn(text).is_some_and(|dn| is_entry(&dn));
    if pattern.ends_with("cn=auth") {
        return None;
    }
    if let Some(subject) = literal(original.schema, pattern) {
        return is_target(target).then(|| (subject.text().into(), target.into()));
    }
    let (subject, parent) = CAPTURES.iter().find_map(|capture| starred(pattern, capture))?;
    let subject = subject.replace(&parent, literal(original.schema, &parent)?.text());
    let (dn, parent) = starred(target, "$1").unwrap_or((target.into(), target.into()));
    is_target(&parent).then_some((subject, dn))
}
