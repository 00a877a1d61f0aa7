//! Random access rules. `CONVERT_SEEDS=FROM..TO` tries other seeds.

use std::env;

use fastrand::Rng;

use super::pair::Pair;
use super::survey::survey;

// `%` stands for the suffix.
const PLACES: &str = "* * * * dn.subtree=% dn.base=% dn.children=% dn.subtree=ou=people,% dn.children=ou=people,% \
    dn.one=ou=people,% dn.one=% dn.base=ou=people,% dn.sub=ou=contractors,ou=people,% dn.subtree=ou=groups,% dn.base= \
    dn.subtree=ou=services,% dn.exact=uid=ada,ou=people,% dn.regex=^uid=([^,]+),ou=people,%$ \
    dn.regex=^(.+,)?ou=groups,%$ dn.regex=ou=services dn.regex=.*,ou=people,% filter=(employeeType=temp) \
    filter=(objectClass=person) filter=(!(uid=bob))";
const ATTRIBUTES: &str = "userPassword mail,mobile entry children entry,children member name sn,entry uid @person \
    !person objectClass,entry,uid,sn description;lang-en mail|val=ada@example.com name,entry shadowAccount";
const CLIENTS: &str = "* * * users users users anonymous self self dn=uid=ada,ou=people,% \
    dn.exact=uid=wiki,ou=services,% dn.subtree=ou=people,% dn.children=ou=contractors,ou=people,% dn.one=ou=people,% \
    dn.regex=^uid=.*b.*$$ group=cn=admins,ou=groups,% group=cn=staff,ou=groups,% \
    group/groupOfNames/member=cn=helpdesk,ou=groups,% dnattr=manager dnattr=owner dnattr=member \
    self|group=cn=admins,ou=groups,% users|ssf=64 peername.ip=127.0.0.1 users|peername.ip=10.0.0.1 \
    set=user/employeeType&[temp] self.level{-1} dn.regex=ou=people,% dn.subtree=ou=people,%|dnattr=manager";
const ACCESS: &str = "none none auth search read read read read write write write write manage add delete selfwrite \
    =rsc =wx =az +r +w +sc +0 -r -w -a";
const CONTROLS: &str = "stop stop stop stop stop stop break break continue";

fn rules(random: &mut Rng) -> String {
    let mut pick = |list: &str| random.choice(list.split(' ').collect::<Vec<_>>()).unwrap().replace('|', " ");
    let mut text = String::new();
    if pick("yes yes no") == "yes" {
        text += "access to attrs=userPassword by anonymous auth by * break\n";
    }
    for _ in 0..pick("2 3 4 6").parse().unwrap() {
        text += &format!("access to {}", pick(PLACES));
        if pick("yes no") == "yes" {
            text += &format!(" attrs={}", pick(ATTRIBUTES));
        }
        for _ in 0..pick("1 2 3").parse().unwrap() {
            text += &format!("\n  by {} {} {}", pick(CLIENTS), pick(ACCESS), pick(CONTROLS));
        }
        text += &format!("\n  by * {}\n", pick("none read break break"));
    }
    text += &format!("access to * by {} write by {} read by * auth", pick(CLIENTS), pick("* users"));
    text.replace('%', "dc=example,dc=com")
}

#[test]
fn the_node_never_grants_what_slapd_refuses() {
    let seeds = env::var("CONVERT_SEEDS").unwrap_or("0..12".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let (mut granted, mut kept) = (0, 0);
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let rules = rules(&mut Rng::with_seed(seed));
        let pair = Pair::of("", &rules, &[]);
        let ([slapd, node], report) = (survey(&pair), &pair.report);
        let story = format!("seed {seed}:\n{rules}\n{report}\n{}", pair.config());
        let beyond: Vec<_> = node.difference(&slapd).collect();
        assert!(beyond.is_empty(), "only the node grants {beyond:#?}\n{story}");
        let listed = report.split("Not carried over:").nth(1).unwrap_or_default().split("\n\n").next().unwrap();
        let is_explained = listed.lines().any(|line| line.contains(", line ") && !line.contains("userPKCS12"));
        let lost: Vec<_> = slapd.difference(&node).collect();
        assert!(lost.is_empty() || is_explained, "nothing tells of the loss of {lost:#?}\n{story}");
        (granted, kept) = (granted + slapd.len(), kept + slapd.intersection(&node).count());
    }
    assert!(kept * 2 > granted, "the node keeps only {kept} of {granted} grants");
    println!("the node keeps {kept} of {granted} grants");
}
