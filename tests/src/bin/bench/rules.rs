//! Ten access rules, as each server writes them. The user who searches may read through the last one, by group.

use dirmesh_tests::{GROUPS, SUFFIX, Server};

pub fn ten(server: Server, readers: &str) -> Vec<String> {
    let (hr, services) = (format!("ou=hr,{SUFFIX}"), format!("ou=services,{SUFFIX}"));
    let allow = |right: &str, who: &str, rest: &str| format!("allow = [{right:?}]\nwho = [{who:?}]\n{rest}");
    let hide = |unless: &str, rest: &str| format!("deny = ['read']\nwho = ['anyone']\nunless = [{unless:?}]\n{rest}");
    let rules = [
        (
            allow("write", "self", "attributes = ['userPassword']"),
            "attrs=userPassword by self =w by anonymous auth by * none".to_owned(),
        ),
        (
            hide(&format!("subtree:{hr}"), &format!("subtree = {hr:?}")),
            format!("dn.subtree={hr:?} by dn.subtree={hr:?} break by * none"),
        ),
        (
            hide("self", "attributes = ['homePhone', 'homePostalAddress']"),
            "attrs=homePhone,homePostalAddress by self break by * none".to_owned(),
        ),
        (
            hide("attribute:manager", "attributes = ['employeeNumber']"),
            "attrs=employeeNumber by dnattr=manager break by * none".to_owned(),
        ),
        (
            hide("self", "filter = '(employeeType=board)'"),
            "filter=(employeeType=board) by self break by * none".to_owned(),
        ),
        (
            allow("write", "attribute:owner", &format!("subtree = {GROUPS:?}\nattributes = ['member']")),
            format!("dn.subtree={GROUPS:?} attrs=member by dnattr=owner write by * break"),
        ),
        (allow("write", "self", "attributes = ['mobile']"), "attrs=mobile by self write by * break".to_owned()),
        (allow("read", &format!("subtree:{services}"), ""), format!("* by dn.subtree={services:?} read by * break")),
        (
            allow("read", "anyone", "from = ['10.0.0.0/8']"),
            "* by peername.ip=10.0.0.0%255.0.0.0 read by * break".to_owned(),
        ),
        (allow("read", &format!("group:{readers}"), ""), format!("* by group={readers:?} read by * auth")),
    ];
    let written = |(dirmesh, slapd)| match server {
        Server::Dirmesh => format!("[[access]]\n{dirmesh}"),
        Server::Slapd => format!("access to {slapd}"),
    };
    rules.map(written).into()
}
