//! Client libraries. Each script holds its own assertions.

use std::process::Command;

use dirmesh_tests::run;

use crate::{debian, office};

#[test]
fn python_ldap_works() {
    python("with_python_ldap.py");
}

#[test]
fn ldap3_works() {
    python("with_ldap3.py");
}

#[test]
fn jndi_works() {
    let node = office::open();
    let mut javac = Command::new("javac");
    run(javac.args(["-Xlint:all", "-Werror", "-d"]).arg(node.folder()).arg(debian::script("WithJndi.java"))).success();
    let mut java = Command::new("java");
    run(office::address(&mut java, &node).arg("-cp").arg(node.folder()).arg("WithJndi")).success();
}

fn python(script: &str) {
    let node = office::open();
    // Debian's own, since another on the path would not find Debian's modules.
    let mut python = Command::new(debian::file("usr/bin/python3"));
    python.env("PYTHONPATH", debian::unpacked().join("usr/lib/python3/dist-packages"));
    let output = run(office::address(&mut python, &node).arg("-B").arg(debian::script(script)));
    assert!(output.status.success() && !output.stderr.contains("Ran 0 tests"), "{}", output.stderr);
}
