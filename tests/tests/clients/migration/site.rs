//! The guide's hosts: three providers and a replica, each with a loopback address, a folder and a certificate.

use std::process::Command;
use std::{env, fs, thread};

use dirmesh_tests::{ADMIN_PASSWORD, Authority, Daemon, Node, Output, Port, SUFFIX, Server, run, wait_for};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};

pub(super) const REPLICA: usize = 3;
pub(super) const REPLICATOR: &str = "cn=replicator,dc=example,dc=com";

pub(super) struct Site {
    pub(super) hosts: [Host; 4],
    /// What stands for 636, 1389 and 1636 on every host.
    ports: [Port; 3],
}

pub(super) struct Host {
    pub(super) name: String,
    /// Its folder is both `/etc/ldap` and where commands are run.
    pub(super) slapd: Node,
}

impl Site {
    pub(super) fn new() -> Self {
        let host = |id| Host {
            name: format!("127.0.0.{id}"),
            slapd: Node::new(Server::Slapd, id, &Authority::generate(), &env::temp_dir()),
        };
        let mut site = Self { hosts: [1, 2, 3, 4].map(host), ports: std::array::from_fn(|_| Port::reserve()) };
        site.certify();
        (0..4).for_each(|at| site.configure(at));
        site
    }

    fn certify(&self) {
        let subject = |mut params: CertificateParams, name: &str| {
            params.distinguished_name = DistinguishedName::new();
            params.distinguished_name.push(DnType::OrganizationName, "example");
            params.distinguished_name.push(DnType::CommonName, name);
            params
        };
        let mut params = subject(CertificateParams::default(), "Site CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        for Host { name, slapd } in &self.hosts {
            let (params, key) = (CertificateParams::new([name.clone()]).unwrap(), KeyPair::generate().unwrap());
            slapd.write_file("node.crt", &subject(params, name).signed_by(&key, &issuer).unwrap().pem());
            slapd.write_file("node.key", &key.serialize_pem());
            slapd.write_file("ca.crt", &issuer.pem());
            slapd.write_file("admin.secret", ADMIN_PASSWORD);
        }
    }

    fn configure(&mut self, at: usize) {
        let url = |at: usize| format!("ldaps://{}:{}", self.hosts[at].name, self.ports[0].number());
        let folder = self.hosts[at].slapd.folder().display();
        let syncrepl = |provider: usize| {
            format!(
                "syncrepl rid=00{provider} provider={} type=refreshAndPersist retry=\"1 +\" searchbase=\"{SUFFIX}\" \
                 bindmethod=sasl saslmech=EXTERNAL exattrs=memberOf tls_reqcert=demand tls_cacert=\"{folder}/ca.crt\" \
                 tls_cert=\"{folder}/node.crt\" tls_key=\"{folder}/node.key\"",
                url(provider)
            )
        };
        let global = format!(
            "moduleload refint\nthreads 8\nTLSVerifyClient demand\nauthz-regexp \"^cn=([^,]+),o=example$\" \"{REPLICATOR}\""
        );
        let mut lines = vec![format!(
            "dbnosync\nindex entryCSN eq\n\
             access to attrs=userPassword by dn.exact=\"{REPLICATOR}\" read by self write by anonymous auth\n\
             access to * by users read by * auth"
        )];
        if at == REPLICA {
            lines.extend([syncrepl(0), format!("updateref {}", url(0))]);
        } else {
            lines.extend((0..3).filter(|&other| other != at).map(syncrepl));
            lines.push("multiprovider on\noverlay syncprov\nsyncprov-sessionlog 10000".into());
        }
        lines.push("overlay memberof\noverlay refint\nrefint_attributes member".into());
        let own = url(at);
        self.hosts[at].slapd.configure(|settings| {
            settings.listen[1] = own;
            (settings.first_lines, settings.last_lines) = (vec![global], lines);
        });
    }

    pub(super) fn start_slapds(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.slapd.start());
    }

    pub(super) fn node_url(&self, at: usize) -> String {
        format!("ldap://{}:{}", self.hosts[at].name, self.ports[1].number())
    }

    pub(super) fn run(&self, at: usize, commands: &str) -> Output {
        run(&mut self.shell(at, commands))
    }

    #[track_caller]
    pub(super) fn repeat(&self, at: usize, commands: &str) {
        wait_for(&format!("`{commands}` passes on host {at}"), || {
            let output = self.run(at, commands);
            if output.status.success() { Ok(()) } else { Err(format!("{output:#?}")) }
        });
    }

    pub(super) fn spawn(&self, at: usize, command: &str) -> Daemon {
        Daemon::spawn(&mut self.shell(at, &format!("exec {command}")), &self.hosts[at].slapd.folder().join("node.log"))
    }

    /// Only the names of hosts, ports and files differ from the guide's.
    fn shell(&self, at: usize, commands: &str) -> Command {
        let Host { name, slapd } = &self.hosts[at];
        let [old, ldap, ldaps] = [0, 1, 2].map(|at| self.ports[at].number());
        let mut text = commands.replace("$(hostname -f)", name);
        for (number, host) in (1..).zip(&self.hosts) {
            text = text.replace(&format!("ldap{number}.example.com"), &host.name);
        }
        // By whole numbers, since one port's stand-in may hold the digits of another.
        let is_digit = |c: char| c.is_ascii_digit();
        let port = |piece: &str| {
            let (number, rest) = piece.split_at(piece.trim_end_matches(|c| !is_digit(c)).len());
            let stand_in = [("636", old), ("1389", ldap), ("1636", ldaps)].into_iter().find(|it| it.0 == number);
            stand_in.map_or(piece.to_owned(), |(_, port)| format!("{port}{rest}"))
        };
        let text: String = text.split_inclusive(|c| !is_digit(c)).map(port).collect();
        let text = text.replace("/slapd.crt", "/node.crt").replace("/slapd.key", "/node.key");
        let programs = [Server::Dirmesh, Server::Slapd].map(|server| server.binary().parent().unwrap().to_owned());
        let path = env::join_paths(programs.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
        let mut shell = Command::new("sh");
        shell.args(["-ec", &text.replace("/etc/ldap", &slapd.folder().to_string_lossy())]);
        shell.current_dir(slapd.folder()).env("PATH", path.unwrap());
        shell
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for Host { name, slapd } in self.hosts.iter().filter(|_| thread::panicking()) {
            let log = fs::read_to_string(slapd.folder().join("node.log")).unwrap_or_default();
            eprintln!("--- the node on {name} logged:\n{log}");
        }
    }
}
