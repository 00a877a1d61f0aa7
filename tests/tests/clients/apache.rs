//! Apache's mod_authnz_ldap, with the settings of docs/clients.md.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use dirmesh_tests::{Daemon, GROUPS, Node, PEOPLE, Port, wait_until};

use crate::debian;
use crate::office::{self, READER, READER_PASSWORD};

#[test]
fn apache_logs_a_user_in_by_search_and_bind_and_admits_nested_members() {
    let (node, port) = (office::open(), Port::reserve());
    let _apache = start(&node, &port);
    assert_eq!(status(&port, "bob:bob-secret"), "200");
    assert_eq!(status(&port, "ada:ada-secret"), "200", "engineers are staff");
    assert_eq!(status(&port, "eve:eve-secret"), "403", "Eve is in no group");
    assert_eq!(status(&port, "bob:wrong"), "401");
    assert_eq!(status(&port, "stranger:bob-secret"), "401");
}

fn start(node: &Node, port: &Port) -> Daemon {
    let load = |name| {
        let file = debian::file(&format!("usr/lib/apache2/modules/mod_{name}.so"));
        format!("LoadModule {name}_module {}\n", file.display())
    };
    let modules = ["mpm_prefork", "authn_core", "authz_core", "auth_basic", "ldap", "authnz_ldap"].map(load).concat();
    let (address, url, folder) = (port.address(), node.url(), node.folder().display());
    let config = format!(
        r#"{modules}
ServerName localhost
ServerRoot {folder}
PidFile apache.pid
ErrorLog server.log
Listen {address}
User #65534
Group #65534
DocumentRoot {folder}
LDAPTrustedGlobalCert CA_BASE64 {folder}/ca.crt
<Location />
    AuthType Basic
    AuthName Staff
    AuthBasicProvider ldap
    AuthLDAPURL "{url}/{PEOPLE}?uid" STARTTLS
    AuthLDAPBindDN "{READER}"
    AuthLDAPBindPassword "{READER_PASSWORD}"
    AuthLDAPSubGroupClass groupOfNames
    AuthLDAPSubGroupClass posixGroup
    AuthzSendForbiddenOnFailure On
    Require ldap-group cn=staff,{GROUPS}
</Location>
"#
    );
    // Started by root, Apache becomes another user.
    for path in [node.folder().to_owned(), node.folder().join("ca.crt"), node.write_file("page", "Welcome")] {
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = Command::new(debian::file("usr/sbin/apache2"));
    // One process, which leaves no children when it is killed.
    command.args(["-X", "-f"]).arg(node.write_file("apache.conf", &config));
    // Its log goes into the node's, which a failing test prints.
    let mut apache = Daemon::spawn(&mut command, &node.folder().join("server.log"));
    wait_until("Apache listens", || {
        assert_eq!(apache.exit_status(), None, "Apache did not start");
        TcpStream::connect(address).is_ok()
    });
    apache
}

fn status(port: &Port, credentials: &str) -> String {
    let mut stream = TcpStream::connect(port.address()).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    write!(stream, "GET /page HTTP/1.0\r\nAuthorization: Basic {}\r\n\r\n", BASE64_STANDARD.encode(credentials))
        .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response.split(' ').nth(1).unwrap().to_owned()
}
