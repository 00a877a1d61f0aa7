//! Client certificates: who needs one, and whom one binds as.

use std::process::Command;

use dirmesh_tests::entry::person_dn;
use dirmesh_tests::{ADMIN, ADMIN_PASSWORD, Authority, run};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::pair::{Site, slapd_conf};

const MUTUAL: &str = r#"TLSCertificateFile @SITE@/node.crt
TLSCertificateKeyFile @SITE@/node.key
TLSCACertificateFile @SITE@/clients.crt
TLSVerifyClient demand
authz-regexp "^cn=([^,]+),o=staff$" "uid=$1,ou=people,dc=example,dc=com""#;

#[test]
fn a_certificate_is_demanded_and_binds_as_its_entry_where_no_password_does() {
    let (site, servers) = (Site::new(), Authority::generate());
    servers.certify(&site.path(""));
    site.write("servers.crt", &servers.pem());
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let clients = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    site.write("clients.crt", &clients.pem());
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name.remove(DnType::CommonName);
    params.distinguished_name.push(DnType::OrganizationName, "Staff");
    params.distinguished_name.push(DnType::CommonName, "Ada");
    site.write("ada.crt", &params.signed_by(&key, &clients).unwrap().pem());
    site.write("ada.key", &key.serialize_pem());
    site.write("slapd.conf", &slapd_conf(MUTUAL, "access to * by users read"));
    let pair = site.serve(["-f", "slapd.conf"], "slapd.conf", &[]);

    for url in pair.urls() {
        let who_am_i = |has_certificate, bind: &[&str]| {
            let mut command = Command::new("ldapwhoami");
            command.args(["-ZZ", "-H", &url]).args(bind).env("LDAPTLS_CACERT", pair.site.path("servers.crt"));
            if has_certificate {
                command.env("LDAPTLS_CERT", pair.site.path("ada.crt")).env("LDAPTLS_KEY", pair.site.path("ada.key"));
            }
            run(&mut command)
        };
        let (ada, as_admin) = (person_dn("ada"), ["-x", "-D", ADMIN, "-w", ADMIN_PASSWORD]);
        assert_eq!(who_am_i(true, &["-Q", "-Y", "EXTERNAL"]).success().trim(), format!("dn:{ada}"), "{url}");
        assert!(who_am_i(true, &["-x", "-D", &ada, "-w", super::PASSWORD]).failure().contains("(49)"), "{url}");
        who_am_i(true, &as_admin).success();
        who_am_i(false, &as_admin).failure();
    }
}
