use super::*;

const HASH: &str = "{SHA}AAAAAAAAAAAAAAAAAAAAAAAAAAA=";
const WHOLE: &str = r#"server_id = 1
suffix = "dc=example,dc=com"
data_dir = "data"
listen = ["ldap://127.0.0.1:3891",
          "ldaps://127.0.0.1:6361"]
[admin]
dn = "cn=admin,dc=example,dc=com"
password = "{SHA}AAAAAAAAAAAAAAAAAAAAAAAAAAA="
[tls]
certificate = "node.crt"
key = "/keys/node.key"
[replication]
ca = "ca.crt"
peers = ["ldaps://127.0.0.1:6362"]
heartbeat = "1s"
[schema]
files = ["a.schema"]
[indexes]
equality = ["title"]
[limits]
message_size = "1MiB"
"#;

fn parse(text: &str) -> Result<Config, ConfigError> {
    check::config(Source::new(Path::new("/etc/dirmesh/dirmesh.toml"), text)?)
}

#[test]
fn paths_start_at_the_files_folder_and_defaults_fill_the_rest() {
    let config = parse(WHOLE).unwrap();
    assert_eq!(config.data_dir, Path::new("/etc/dirmesh/data"));
    assert_eq!(config.schema.files[0].get_ref(), Path::new("/etc/dirmesh/a.schema"));
    assert_eq!(config.tls.as_ref().unwrap().key.get_ref(), Path::new("/keys/node.key"));
    assert_eq!(config.replication.as_ref().unwrap().timeout, Duration::from_secs(10));
    assert_eq!(config.limits, Limits { message_bytes: 1 << 20, ..Limits::default() });
    assert_eq!(config.plaintext_binds, PlaintextBinds::Loopback);
    assert!(!format!("{config:?}").contains(HASH));
}

#[test]
fn later_faults_find_their_line_despite_a_bom_and_crlf() {
    let config = parse(&format!("\u{feff}{}", WHOLE.replace('\n', "\r\n"))).unwrap();
    let error = config.error_at(config.indexes.equality[0].span(), "no such attribute");
    assert_eq!(error.to_string(), "/etc/dirmesh/dirmesh.toml, line 19: no such attribute");
}

#[test]
fn every_fault_names_its_line_and_its_mend() {
    for (from, to, line, mend) in [
        ("server_id = 1", "server_id = 4096", 1, "1 to 4095"),
        ("server_id = 1", "", 1, "add it"),
        ("\"dc=example,dc=com\"", "\"\"", 2, "such as"),
        ("\"data\"", "data", 3, "syntax"),
        ("data_dir", "plaintext_binds = \"yes\"\ndata_dir", 3, "`loopback`"),
        ("data_dir", "log_level = \"loud\"\ndata_dir", 3, "debug"),
        ("6361", "3891", 5, "change or remove"),
        ("ldaps://127.0.0.1:6361", "ldap://127.0.0.1:6361", 4, "add an ldaps://"),
        ("[tls]\ncertificate = \"node.crt\"\nkey = \"/keys/node.key\"", "", 5, "[tls]"),
        (HASH, "hunter2", 8, "hash-password"),
        (HASH, "{ROT13}hunter2", 8, "hash-password"),
        ("key =", "kye =", 11, "`key`"),
        ("ldaps://127.0.0.1:6362", "ldap://127.0.0.1:6362", 14, "ldaps://"),
        ("\"1s\"", "1", 15, "\"10s\""),
        ("\"1s\"", "\"0s\"", 15, "\"1ms\""),
        ("\"1s\"", "\"1M\"", 15, "months"),
        ("\"1s\"", "\"1m\"", 15, "longer than"),
        ("[\"title\"]", "\"title\"", 19, "brackets"),
        ("1MiB", "lots", 21, "1KiB"),
    ] {
        let error = parse(&WHOLE.replacen(from, to, 1)).unwrap_err();
        assert_eq!(error.line, Some(line), "{error}");
        assert!(error.message.contains(mend) && !error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_admins_hash_can_come_from_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("dirmesh.toml");
    assert_eq!(Config::load(&file).unwrap_err().line, None);
    std::fs::write(&file, WHOLE.replace(&format!("password = \"{HASH}\""), "password_file = \"secret\"")).unwrap();
    assert_eq!(Config::load(&file).unwrap_err().line, Some(8));
    std::fs::write(folder.path().join("secret"), format!("{HASH}\r\n")).unwrap();
    assert_eq!(Config::load(&file).unwrap().admin.password_hash, HASH);
}

#[test]
fn mutated_configs_never_panic() {
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut text = WHOLE.to_owned();
        let at = rng.usize(..text.len());
        text.replace_range(at..=at, ["", "é", "\"", "[", "\n", "99999999999999999999", "-", ":"][rng.usize(..8)]);
        assert!(std::panic::catch_unwind(|| parse(&text).is_ok()).is_ok(), "seed {seed}");
    }
}
