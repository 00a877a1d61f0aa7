//! `dirmesh convert`, judged by what the slapd with the same config answers.

mod certificates;
mod folders;
mod pair;
mod random;
mod survey;

use std::fs;

use dirmesh_tests::code::{CONSTRAINT_VIOLATION, INVALID_CREDENTIALS, SIZE_LIMIT_EXCEEDED, SUCCESS};
use dirmesh_tests::entry::{self, person, person_dn};
use dirmesh_tests::{Client, Entry, SUFFIX, Scope};
use ldap3::controls::{RefreshMode, SyncRequest};

use self::pair::{PASSWORD, Pair, Site, package_root, slapd_conf};
use self::survey::{assert_alike, compare};

const WITH_DATA: &[&str] = &["--data", "data.ldif"];

const OFFICE: &str = r#"
access to attrs=userPassword
	by self =wx
	by group="cn=helpdesk,ou=groups,dc=example,dc=com" =w
	by anonymous auth
access to *
	by group.exact="cn=admins,ou=groups,dc=example,dc=com" write
	by * break
access to dn.subtree="ou=services,dc=example,dc=com"
	by self read
access to dn.regex="^(.+,)?ou=groups,dc=example,dc=com$" attrs=member
	by dnattr=owner write
	by users read
access to filter=(employeeType=temp) attrs=mail,mobile
	by self write
access to attrs=mobile
	by self write
	by dnattr=manager read
	by dn.children="ou=services,dc=example,dc=com" none
	by peername.ip=10.0.0.0%255.0.0.0 read
	by users ssf=128 read
"#;
const FRONTEND: &str = "access to * by users read by anonymous peername.ip=127.0.0.1 =rsc continue by anonymous -r";

/// As the package's script makes it, in this site's folders.
fn debian() -> Site {
    let site = Site::new();
    let template = fs::read_to_string(package_root().join("usr/share/slapd/slapd.init.ldif")).unwrap();
    let config =
        [("@SUFFIX@", SUFFIX), ("@PASSWORD@", "@HASH@"), ("/var/lib/ldap", "@SITE@/mdb"), ("/var/run/slapd", "@SITE@")]
            .into_iter()
            .chain([("/usr/lib/ldap", "@ROOT@/usr/lib/ldap"), ("/etc/ldap", "@ROOT@/etc/ldap")])
            .fold(template, |text, (old, new)| text.replace(old, new));
    site.write("init.ldif", &config);
    fs::create_dir(site.path("slapd.d")).unwrap();
    site.slap("add", &["-F", "slapd.d", "-n0", "-l", "init.ldif"]);
    site.write("config.ldif", &site.slap("cat", &["-F", "slapd.d", "-n0"]));
    site
}

#[test]
fn debians_default_config_answers_alike_as_a_folder_and_as_ldif() {
    for original in ["slapd.d", "config.ldif"] {
        let kept = assert_alike(&debian().serve(["-F", "slapd.d"], original, &[]));
        assert!(
            kept.contains("anonymous reads mail of uid=ada") && kept.contains("ada writes userPassword of uid=ada")
        );
        assert!(!kept.contains("bob reads userpassword of uid=ada"));
    }
}

#[test]
fn an_office_answers_alike_from_either_form_of_its_config() {
    let global = "access to * by users read";
    let pair = Pair::of(global, OFFICE, &[]);
    let kept = assert_alike(&pair);
    for grant in ["bob writes userPassword of uid=eve", "eve writes member of cn=helpdesk", "ada moves under ou=people"]
    {
        assert!(kept.contains(grant), "{grant}");
    }
    let site = Site::new();
    site.write(
        "slapd.conf",
        &slapd_conf(global, &format!("{OFFICE}overlay refint\nrefint_attributes manager seeAlso")),
    );
    fs::create_dir(site.path("slapd.d")).unwrap();
    site.slap("add", &["-f", "slapd.conf", "-l", "/dev/null"]);
    site.slap("test", &["-f", "slapd.conf", "-F", "slapd.d"]);
    let pair = site.serve(["-F", "slapd.d"], "slapd.d", &[]);
    assert_eq!(assert_alike(&pair), kept);
    assert!(pair.config().contains(r#"link_attributes = ["manager", "seeAlso"]"#));
}

#[test]
fn search_without_read_is_refused_and_listed() {
    let pair = Pair::of(FRONTEND, OFFICE, &[]);
    let [lost, _] = compare(&pair);
    assert!(lost.contains("anonymous compares mail of uid=ada") && lost.iter().all(|it| it.starts_with("anonymous")));
    assert!(pair.report.contains("slapd.conf, line 11: `by anonymous -r`"), "{}", pair.report);
}

#[test]
fn with_no_rules_all_read_and_nobody_changes_even_their_password() {
    let kept = assert_alike(&Pair::of("", "", &[]));
    assert!(kept.contains("anonymous reads mail of uid=ada") && !kept.iter().any(|grant| grant.contains("writes")));
}

#[test]
fn rules_that_grant_nothing_do_not_bring_back_the_defaults() {
    let [lost, kept] = compare(&Pair::of("", "access to * by anonymous auth", &[]));
    assert!(lost.is_empty() && kept.len() == 4 && kept.iter().all(|grant| grant.ends_with("binds")), "{kept:?}");
}

#[test]
fn a_refusal_that_cannot_be_expressed_stops_later_rules_from_granting() {
    let rules = "access to attrs=mobile by set=\"user/employeeType & [temp]\" none by users read\n\
                 access to attrs=mail by group=cn=staff,ou=groups,dc=example,dc=com read\n\
                 access to * by users read by * auth";
    let pair = Pair::of("", rules, &[]);
    let [lost, kept] = compare(&pair);
    assert!(lost.contains("ada reads mobile of uid=bob") && kept.contains("eve reads sn of uid=bob"));
    assert!(kept.contains("ada reads mail of uid=bob") && !kept.contains("bob reads mail of uid=ada"));
    assert!(pair.report.contains("slapd.conf, line 19: dirmesh cannot test `set="), "{}", pair.report);
}

#[test]
fn an_account_that_slapd_keeps_from_binding_cannot_bind() {
    for (rules, binders) in [
        ("dn.subtree=ou=services,% by users read\naccess to * by users read by * auth", "ada bob eve"),
        ("dn.one=ou=people,% attrs=userPassword by * auth\naccess to * by users read", "ada bob"),
        ("filter=(employeeType=temp) attrs=userPassword by ssf=128 auth\naccess to * by * read", "ada bob wiki"),
        ("attrs=userPassword by dn.regex=^uid=x.* =w by * auth", "ada bob eve wiki"),
        ("attrs=userPassword by peername.ip=10.0.0.1 auth\naccess to * by * read", ""),
    ] {
        let [lost, kept] = compare(&Pair::of("", &format!("access to {}", rules.replace('%', SUFFIX)), &[]));
        let found: Vec<_> = kept.iter().filter_map(|grant| grant.strip_suffix(" binds")).collect();
        assert_eq!((found.join(" "), lost), (binders.into(), [].into()), "{rules}");
    }
}

#[test]
fn a_group_counts_by_its_own_class_and_attribute() {
    let site = Site::new();
    let rules = "access to attrs=mobile by group/organizationalRole/roleOccupant=cn=role,% read\n\
                 access to attrs=mail by group/groupOfNames/owner=cn=helpdesk,ou=groups,% read\n\
                 access to attrs=description by group/team/member=cn=admins,ou=groups,% read\n\
                 access to attrs=shadowLastChange by group=cn=team,% read\n\
                 access to * by users read by * auth\n\
                 sizelimit 2\nlimits group=cn=staff,ou=groups,% size=unlimited";
    let class = "objectclass ( 1.3.6.1.4.1.32473.3 NAME 'team' SUP groupOfNames STRUCTURAL )";
    site.write("slapd.conf", &slapd_conf(class, &rules.replace('%', SUFFIX)));
    let holding = |cn, class, attribute| {
        Entry::new(format!("cn={cn},{SUFFIX}"))
            .with("objectClass", class)
            .with("cn", cn)
            .with(attribute, person_dn("bob"))
    };
    let groups = [holding("role", "organizationalRole", "roleOccupant"), holding("team", "team", "member")];
    site.write("data.ldif", &entry::ldif(pair::directory().iter().chain(&groups)));
    let pair = site.serve(["-f", "slapd.conf"], "slapd.conf", &[]);
    let [lost, kept] = compare(&pair);
    assert!(lost.is_empty(), "{lost:?}");
    assert!(kept.contains("bob reads mobile of uid=ada") && kept.contains("eve reads mail of uid=ada"));
    for url in pair.urls() {
        let search = |uid| Client::connect(&url).bound(&person_dn(uid), PASSWORD).find("(uid=*)").outcome.code;
        assert_eq!(["ada", "bob"].map(search), [SUCCESS, SIZE_LIMIT_EXCEEDED], "{url}");
    }
}

#[test]
fn one_level_and_the_children_of_one_entry_are_delegated_alike() {
    let rules = "access to attrs=userPassword by anonymous auth\n\
                 access to dn.base=ou=people,% attrs=children by group=cn=helpdesk,ou=groups,% write\n\
                 access to dn.one=ou=people,% by group=cn=helpdesk,ou=groups,% write by dn.one=ou=people,% read\n\
                 access to * by users read";
    let kept = assert_alike(&Pair::of("", &rules.replace('%', SUFFIX), &[]));
    for verb in ["adds", "deletes", "renames"] {
        assert!(kept.contains(&format!("bob {verb} under ou=people")), "{verb}");
        assert!(!kept.contains(&format!("bob {verb} under ou=contractors")), "{verb}");
    }
    assert!(kept.contains("ada sees uid=bob") && !kept.contains("eve sees uid=bob"));
}

#[test]
fn what_needs_tls_or_a_bind_in_slapd_needs_it_in_the_node() {
    for (line, binds) in [("security ssf=128", false), ("security simple_bind=128", false), ("require authc", true)] {
        let [slapd, node] = Pair::of(line, "", &[]).urls().map(|url| {
            let mut client = Client::connect(&url);
            (client.find("(uid=ada)").entries.len(), client.bind(&person_dn("ada"), PASSWORD) == SUCCESS)
        });
        assert_eq!((node, node.1), (slapd, binds), "{line}");
    }
}

#[test]
fn overlays_limits_and_the_sites_own_schema_work_alike() {
    let site = Site::new();
    site.write(
        "site.schema",
        "objectidentifier Site 1.3.6.1.4.1.32473\n# Badges\nattributetype ( Site:1 NAME 'badge' DESC 'A 3\" card'\n  \
         SUP name )\n\
         objectclass ( Site:2 NAME 'badged' AUXILIARY\n\tMAY badge )\n",
    );
    let database = "access to * by self write by * read\nindex default eq\nindex badge\nsizelimit 3\n\
        limits dn.exact=uid=bob,ou=people,dc=example,dc=com size=unlimited\n\
        overlay memberof\noverlay refint\nrefint_attributes member manager\n\
        overlay unique\nunique_uri ldap:///?badge?sub\n\
        overlay ppolicy\nppolicy_default cn=policy,dc=example,dc=com";
    site.write("slapd.conf", &slapd_conf("include site.schema", database));
    let rules = [
        ("pwdAttribute", "userPassword"),
        ("pwdLockout", "TRUE"),
        ("pwdMaxFailure", "2"),
        ("pwdCheckQuality", "2"),
        ("pwdMinLength", "10"),
    ];
    let policy =
        Entry::new(format!("cn=policy,{SUFFIX}")).with_all("objectClass", ["device", "pwdPolicy"]).with("cn", "policy");
    let policy = rules.into_iter().fold(policy, |policy, (name, value)| policy.with(name, value));
    site.write("data.ldif", &entry::ldif(pair::directory().iter().chain([&policy])));
    let pair = site.serve(["-f", "slapd.conf"], "slapd.conf", WITH_DATA);

    for (url, mut admin) in pair.urls().into_iter().zip(pair.admins()) {
        let as_user = |uid| Client::connect(&url).bound(&person_dn(uid), PASSWORD);
        assert_eq!(as_user("ada").find("(objectClass=*)").outcome, SIZE_LIMIT_EXCEEDED, "{url}");
        assert_eq!(as_user("bob").find("(objectClass=*)").entries.len(), 13);
        let badged = |uid| pair::with_class(person(uid), "badged").with("badge", "7");
        admin.add_all(&[badged("cy"), entry::group("new", &[&person_dn("cy")])]);
        assert_eq!(admin.add(&badged("di")), CONSTRAINT_VIOLATION);
        assert!(admin.read(&person_dn("cy"), &["memberOf"]).value("memberOf").starts_with("cn=new,"));
        assert_eq!(as_user("ada").replace(&person_dn("ada"), "userPassword", "short"), CONSTRAINT_VIOLATION);
        for password in ["wrong", "worse", PASSWORD] {
            assert_eq!(Client::connect(&url).bind(&person_dn("bob"), password), INVALID_CREDENTIALS);
        }
        assert_eq!(admin.rename(&person_dn("ada"), "uid=ann", None), SUCCESS);
        dirmesh_tests::wait_until("the manager follows", || {
            admin.read(&person_dn("bob"), &["manager"]).value("manager") == person_dn("ann")
        });
    }
    assert!(pair.config().contains("link_attributes = [\"manager\"]"));
    assert!(pair.config().contains("equality = [\"badge\"]"));
}

#[test]
fn paging_ends_where_it_does_in_slapd() {
    let rules = "access to * by * read\nsizelimit 2\n\
                 limits dn.exact=uid=bob,ou=people,% size.soft=2 size.hard=4\n\
                 limits dn.exact=uid=ada,ou=people,% size.prtotal=6";
    let pair = Pair::of("", &rules.replace('%', SUFFIX), &[]);
    for url in pair.urls() {
        let as_user = |uid| Client::connect(&url).bound(&person_dn(uid), PASSWORD);
        assert_eq!([Client::connect(&url), as_user("bob"), as_user("ada")].map(paged), [2, 4, 6], "{url}");
    }
}

#[test]
fn paging_that_slapd_refuses_gets_no_entry() {
    let pair = Pair::of("", "access to * by * read\nsizelimit size.prtotal=disabled", &[]);
    assert_eq!(pair.urls().map(|url| paged(Client::connect(&url))), [0, 0]);
}

#[test]
fn paged_and_sync_searches_each_end_where_they_do_in_slapd() {
    let rules = "access to * by * read\nsizelimit 2 size.prtotal=unlimited\n\
                 limits dn.exact=uid=bob,ou=people,% size=4\noverlay syncprov";
    let pair = Pair::of("moduleload syncprov", &rules.replace('%', SUFFIX), &[]);
    let all = pair::directory().len();
    for url in pair.urls() {
        let clients = || [Client::connect(&url), Client::connect(&url).bound(&person_dn("bob"), PASSWORD)];
        assert_eq!((clients().map(paged), clients().map(synced)), ([all, all], [2, 4]), "{url}");
    }
}

/// How many entries the refresh of a sync search gets.
fn synced(mut client: Client) -> usize {
    let sync = SyncRequest { mode: RefreshMode::RefreshOnly, cookie: None, reload_hint: false };
    let found = client.ldap().with_controls(sync).search(SUFFIX, Scope::Subtree, "(objectClass=*)", ["1.1"]);
    found.unwrap().0.len()
}

/// How many entries a paged search gets.
fn paged(mut client: Client) -> usize {
    let (paged, scope) = (ldap3::adapters::PagedResults::new(1), Scope::Subtree);
    let mut pages = client.ldap().streaming_search_with(paged, SUFFIX, scope, "(objectClass=*)", ["1.1"]).unwrap();
    std::iter::from_fn(|| pages.next().unwrap()).count()
}

#[test]
fn the_next_steps_tell_following_from_importing() {
    let site = Site::new();
    site.write("slapd.conf", &slapd_conf("", ""));
    let report = site.convert("slapd.conf", WITH_DATA).success();
    for step in ["set up [follow]", "To move at once", "import --config node/dirmesh.toml data.ldif"] {
        assert!(report.contains(step), "{report}");
    }
}
