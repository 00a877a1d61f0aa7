//! A real slapd, and the node that its config was converted into, with the same entries.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use dirmesh_tests::entry::{self, group, person, person_dn, person_under, ssha, unit};
use dirmesh_tests::{
    ADMIN, ADMIN_PASSWORD, Client, Daemon, Entry, Output, PEOPLE, Port, SUFFIX, Server, run, wait_for,
};
use tempfile::TempDir;

pub const PASSWORD: &str = "their-secret";
pub const SERVICES: &str = "ou=services,dc=example,dc=com";
pub const CONTRACTORS: &str = "ou=contractors,ou=people,dc=example,dc=com";

/// ada is an admin, and bob is on the help desk, which is itself among the staff. ada is bob's manager.
pub fn directory() -> Vec<Entry> {
    let account = |entry: Entry| {
        let mail = format!("{}@example.com", entry.value("uid"));
        entry.with("userPassword", ssha(PASSWORD)).with("mail", mail).with("mobile", "1 555").with("description", "x")
    };
    let (ada, bob, eve) = (person_dn("ada"), person_dn("bob"), format!("uid=eve,{CONTRACTORS}"));
    let help_desk = group("helpdesk", &[&bob]).with("owner", &eve);
    let mut entries = entry::base();
    entries.extend([unit("services", SUFFIX), unit("contractors", PEOPLE)]);
    entries.push(account(with_class(person("ada"), "shadowAccount")).with("shadowLastChange", "19000"));
    entries.push(account(person("bob")).with("manager", &ada));
    entries.push(account(person_under("eve", CONTRACTORS)).with("employeeType", "temp"));
    entries.push(account(person_under("wiki", SERVICES)));
    entries.extend([group("admins", &[&ada]), group("staff", &[&ada, &help_desk.dn]), help_desk]);
    entries
}

pub fn with_class(person: Entry, class: &str) -> Entry {
    person.without("objectClass").with_all("objectClass", ["inetOrgPerson", class])
}

pub struct Site {
    folder: TempDir,
    pub ports: [Port; 4],
}

pub struct Pair {
    _servers: [Daemon; 2],
    /// What `convert` printed.
    pub report: String,
    pub site: Site,
}

impl Site {
    pub fn new() -> Self {
        let site = Self { folder: TempDir::new().unwrap(), ports: std::array::from_fn(|_| Port::reserve()) };
        fs::create_dir(site.path("mdb")).unwrap();
        site.write("data.ldif", &entry::ldif(&directory()));
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `@ROOT@` is where slapd's package is, and `@SITE@` is this folder.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let text = text.replace("@ROOT@", &package_root().to_string_lossy()).replace("@HASH@", &ssha(ADMIN_PASSWORD));
        fs::write(self.path(name), text.replace("@SITE@", &self.folder.path().to_string_lossy())).unwrap();
        self.path(name)
    }

    pub fn slap(&self, tool: &str, arguments: &[&str]) -> String {
        self.run(Server::Slapd, &[&["-T", tool], arguments].concat()).success()
    }

    pub fn run(&self, server: Server, arguments: &[&str]) -> Output {
        run(self.command(server).args(arguments))
    }

    fn command(&self, server: Server) -> Command {
        let mut command = Command::new(server.binary());
        command.current_dir(self.folder.path());
        command
    }

    /// Into the folder `node`.
    pub fn convert(&self, original: &str, options: &[&str]) -> Output {
        let [ldap, ldaps] = [2, 3].map(|at| self.ports[at].number().to_string());
        let ports = ["--ldap-port", &ldap, "--ldaps-port", &ldaps];
        self.run(Server::Dirmesh, &[&["convert", original, "node"], &ports[..], options].concat())
    }

    /// `config` is how slapd is told of its config, and `original` is what is converted.
    pub fn serve(self, config: [&str; 2], original: &str, options: &[&str]) -> Pair {
        self.slap("add", &[config[0], config[1], "-b", SUFFIX, "-q", "-l", "data.ldif"]);
        let report = self.convert(original, options).success();
        self.run(Server::Dirmesh, &["import", "--config", "node/dirmesh.toml", "data.ldif"]).success();
        let urls = format!("ldap://{}", self.ports[0].address());
        let mut slapd = self.command(Server::Slapd);
        let slapd = self.start(slapd.args(["-d", "none", "-h", &urls]).args(config), 0);
        let node = self.start(self.command(Server::Dirmesh).args(["serve", "--config", "node/dirmesh.toml"]), 2);
        Pair { _servers: [slapd, node], report, site: self }
    }

    fn start(&self, command: &mut Command, port: usize) -> Daemon {
        let log = self.path(&format!("{port}.log"));
        let mut server = Daemon::spawn(command, &log);
        wait_for("the server listens", || {
            assert!(server.exit_status().is_none(), "{}", fs::read_to_string(&log).unwrap());
            TcpStream::connect(self.ports[port].address()).map_err(|error| error.to_string())
        });
        server
    }
}

impl Pair {
    /// From a slapd.conf with these lines above and below those of its database.
    pub fn of(global: &str, database: &str, options: &[&str]) -> Self {
        let site = Site::new();
        site.write("slapd.conf", &slapd_conf(global, database));
        site.serve(["-f", "slapd.conf"], "slapd.conf", options)
    }

    /// Of slapd, and of the node.
    pub fn urls(&self) -> [String; 2] {
        [0, 2].map(|at| format!("ldap://{}", self.site.ports[at].address()))
    }

    pub fn admins(&self) -> [Client; 2] {
        self.urls().map(|url| Client::connect(&url).bound(ADMIN, ADMIN_PASSWORD))
    }

    pub fn config(&self) -> String {
        fs::read_to_string(self.site.path("node/dirmesh.toml")).unwrap()
    }
}

pub fn slapd_conf(global: &str, database: &str) -> String {
    let include = |name| format!("include \"@ROOT@/etc/ldap/schema/{name}.schema\"\n");
    let schema = ["core", "cosine", "nis", "inetorgperson"].map(include).concat();
    let modules = ["back_mdb", "memberof", "refint", "unique", "ppolicy"].map(|name| format!("moduleload {name}\n"));
    format!(
        "{schema}modulepath \"@ROOT@/usr/lib/ldap\"\n{}{global}\n\ndatabase mdb\nsuffix \"{SUFFIX}\"\n\
         rootdn \"{ADMIN}\"\nrootpw @HASH@\ndirectory \"@SITE@/mdb\"\ndbnosync\n{database}\n",
        modules.concat()
    )
}

pub fn package_root() -> &'static Path {
    Server::Slapd.binary().ancestors().nth(3).unwrap()
}
